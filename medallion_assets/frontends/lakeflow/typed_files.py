"""The view that gives types to the columns of a Lakeflow read of files, which its bronze table holds as text.

An option applies only to the readers and formats that have it on Databricks. Elsewhere it has no effect, there as here.
"""

from dataclasses import replace
from typing import Literal

from pyspark.sql.types import StructField, StructType

from medallion_assets.analysis.sql.tokens import Tokens
from medallion_assets.frontends.column_lists import read_schema_hints
from medallion_assets.frontends.lakeflow.file_options import Options
from medallion_assets.frontends.lakeflow.project.declarations import Reference
from medallion_assets.frontends.lakeflow.sql.file_metadata import rescued_column
from medallion_assets.frontends.lakeflow.sql.query import SqlQuery
from medallion_assets.frontends.lakeflow.sql.references import PLACEHOLDER
from medallion_assets.model.tables import RESCUED_DATA, FileTypes, Flow, Input, Table, View
from medallion_quality.conversion import time_formats
from medallion_quality.conversion.readers.reader import Reader
from medallion_quality.errors import DefinitionError
from medallion_quality.rules.expectations import ColumnRule
from medallion_quality.rules.rule import Action
from medallion_resources.sources.file_settings import TYPED_FORMATS

# What each parser mode does with a row that has a value which does not fit, if the read cannot rescue that value.
_ACTIONS: dict[str, Action] = {"permissive": "warn", "dropmalformed": "drop", "failfast": "fail"}


class TypedFiles:
    """How one read of files types its columns. Making one takes the options about types from `options`.

    `kind` is the files' format, `schema` is what the read declares, and `mode` is its parser mode in lower case.
    """

    def __init__(self, reference: Reference, options: Options, kind: str, schema: StructType, mode: str) -> None:
        assert reference.files
        self._reference = reference
        is_spark = reference.files.reader == "spark"
        hints = read_schema_hints(Tokens.of(options.text("schemahints") or "", reference.source_location))
        evolution = options.choice("schemaevolutionmode", "addNewColumns", "failOnNewColumns", "rescue", "none")
        if is_spark:
            hints, evolution = [], "addnewcolumns"
        self.fails_on_new_columns = evolution == "failonnewcolumns"
        self._states_inference = "inferschema" in options
        options.text("rescueddatacolumn")  # Only marks the option as supported. `rescued_column` reads its value.
        rescued_in = rescued_column(reference.files)
        rule = ColumnRule(
            name="column_types",
            action="warn" if rescued_in else _ACTIONS[mode],
            text="each value in the files converts to its column's type",
            condition="",
            column="",
            kind="type",
            where=str(reference.source_location),
        )
        self._types = FileTypes(
            rule,
            declared=schema or StructType([StructField(path[0], hinted) for path, hinted in hints if len(path) == 1]),
            only_declared=bool(schema),
            infer=_infers(options, reference.files.reader, kind),
            reader=_reader(options, kind, rescues=bool(rescued_in)),
            frozen=evolution in ("rescue", "none"),
            rescued_in=rescued_in,
            field_hints=() if schema else tuple((path, hinted) for path, hinted in hints if len(path) > 1),
            infers_from_all_loads=not reference.stream,
            types_folder_columns=is_spark or bool(schema and options.peek("partitioncolumns")),
        )

    def input(self, bronze: Table, details: bool, corrupt_in: str | None) -> Input:
        """Return the typed rows of `bronze`. `details` says whether to add a file's size and a row's index.

        `corrupt_in` is the column that gets the text of a record with a value that does not fit, if there is one.
        """
        source_location, stream = self._reference.source_location, self._reference.stream
        if not (details or self._needs_view):
            return Input(bronze, stream)
        query = SqlQuery(f"SELECT * FROM {PLACEHOLDER}0", source_location)
        flow = Flow("files", (Input(bronze, stream),), query, source_location)
        return Input(
            View(f"{bronze.name}_typed", flow, replace(self._types, details=details, corrupt_in=corrupt_in)), stream
        )

    @property
    def _needs_view(self) -> bool:
        """Whether the read may give anything but bronze's columns of text, with a `_rescued_data` that is NULL.

        A table can have stored inferred types under an `inferSchema` that has no effect now. The view keeps those.
        """
        types = self._types
        has_types = types.declared or types.field_hints or types.infer or types.types_folder_columns
        return bool(has_types or types.frozen or types.rescued_in not in (None, RESCUED_DATA) or self._states_inference)


def _infers(options: Options, reader: str, kind: str) -> bool:
    """Whether columns that are not declared get a type. If not, they are text."""
    infer_schema = options.flag("inferschema", default=reader == "read_files" or kind == "xlsx")
    by_default = reader == "read_files" and (infer_schema or kind == "json")
    infer_column_types = options.flag("infercolumntypes", by_default)
    if kind in TYPED_FORMATS:
        return True
    if reader == "spark":
        return infer_schema or kind == "json"
    return infer_column_types


def _reader(options: Options, kind: str, rescues: bool) -> Reader:
    formats = [_time_format(options, name) for name in ("dateFormat", "timestampFormat", "timestampNTZFormat")]
    if kind in TYPED_FORMATS:
        return Reader("typed", rescues=rescues)
    text_format: Literal["csv", "json"] = "json" if kind == "json" else "csv"
    date_format, timestamp_format, timestamp_ntz_format = formats
    return Reader(text_format, date_format, timestamp_format, timestamp_ntz_format, rescues)


def _time_format(options: Options, name: str) -> str | None:
    pattern = options.text(name.lower())
    if pattern and (problem := time_formats.problem(pattern)):
        reason = problem.partition("; leave that out")[0]  # The rest names an option of ma.column.
        raise DefinitionError(f"{name} => {pattern!r} {reason}. A format looks like 'dd.MM.yyyy HH:mm:ss'.")
    return pattern or None
