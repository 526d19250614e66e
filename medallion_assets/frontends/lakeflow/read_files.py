"""Lakeflow's reads of files, such as `read_files(…)` and Auto Loader, as inputs of a table.

Each read becomes a bronze table that loads the files as text and, if needed, a view that gives the columns their types.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pyspark.sql.types import StructType

from medallion_assets.analysis.sql.tokens import Tokens
from medallion_assets.frontends.column_lists import read_columns
from medallion_assets.frontends.lakeflow.project.declarations import FileRead, Reference
from medallion_assets.frontends.lakeflow.project.paths import Paths
from medallion_assets.frontends.lakeflow.sql.file_metadata import RESCUED_DATA
from medallion_assets.frontends.lakeflow.sql.query import SqlQuery
from medallion_assets.frontends.lakeflow.sql.references import PLACEHOLDER
from medallion_assets.model.builder import build_table
from medallion_assets.model.kinds import Loaded
from medallion_assets.model.source_location import SourceLocation
from medallion_assets.model.tables import FileTypes, Flow, Input, View
from medallion_quality.errors import DefinitionError
from medallion_quality.rules.expectations import ColumnRule
from medallion_resources.sources.column_names import clean_name
from medallion_resources.sources.file_settings import TYPED_FORMATS, FileSettings

_FORMATS = {
    "csv": "csv",
    "json": "json",
    "jsonl": "json",
    "parquet": "parquet",
    "avro": "avro",
    "orc": "orc",
    "text": "text",
    "excel": "xlsx",
    "xlsx": "xlsx",
}
_ALIASES = {"delimiter": "sep", "charset": "encoding", "inferschema": "infercolumntypes"}
# Our reader does what these ask for whatever they say, or they only tell Databricks how to find files and keep state.
_WITHOUT_EFFECT = (
    "multiline mergeschema recursivefilelookup partitioncolumns samplingratio schemalocation checkpointlocation "
    "maxfilespertrigger maxbytespertrigger useincrementallisting backfillinterval usenotifications "
    "usemanagedfileevents validateoptions columnnameofcorruptrecord"
).split()
# Options that are accepted only with this value.
_ONLY_VALUE = {"includeexistingfiles": "true", "cleansource": "off"}


class Options:
    """The options of one read, by their keys in lower case.

    Asking for an option removes it, so that `finish` can refuse any that nothing has asked for.
    """

    def __init__(self, files: FileRead, source_location: SourceLocation) -> None:
        self._source_location = source_location
        self._given: dict[str, tuple[str, str]] = {}
        for spelling, value in files.options:
            key = spelling.lower().removeprefix("cloudfiles.")
            if key not in _WITHOUT_EFFECT:
                self._given[_ALIASES.get(key, key)] = spelling, value

    def __contains__(self, key: str) -> bool:
        return key in self._given

    def text(self, key: str) -> str | None:
        return self._given.pop(key)[1] if key in self._given else None

    def choice(self, key: str, *allowed: str) -> str:
        """Take an option that must be one of `allowed`, and return it in lower case. The first is the default."""
        spelling, value = self._given.pop(key, (key, allowed[0]))
        if value.lower() not in map(str.lower, allowed):
            raise DefinitionError(f"{spelling} => {value!r} is not supported. It can be {', '.join(allowed)}.")
        return value.lower()

    def flag(self, key: str, default: bool) -> bool:
        allowed = ("true", "false") if default else ("false", "true")
        return self.choice(key, *allowed) == "true"

    def columns(self, key: str) -> StructType:
        return read_columns(Tokens.of(self.text(key) or "", self._source_location)).schema

    def finish(self) -> None:
        if left := [spelling for spelling, _ in self._given.values()]:
            raise DefinitionError(f"The option {', '.join(left)} is not supported.")


def written_path(files: FileRead) -> str:
    """Return the path as the pipeline wrote it, with its `pathGlobFilter` added as a pattern."""
    patterns = [value for key, value in files.options if key.lower() == "pathglobfilter" and value]
    return f"{files.path.rstrip('/')}/**/{patterns[-1]}" if patterns else files.path


def files_input(
    reference: Reference, names: Sequence[str], catalog: str | None, reader: str, paths: Paths, details: bool
) -> Input:
    """Return the input through which the table `reader` reads these files.

    `names` are the name of their bronze table, which is in `catalog`, and then any that it had before. `details` says
    whether the query asks for a file's size or a row's index, which the view then adds.
    """
    files, source_location, stream = reference.files, reference.source_location, reference.stream
    assert files
    options = Options(files, source_location)
    options.text("pathglobfilter")
    for key, value in _ONLY_VALUE.items():
        options.choice(key, value)
    kind = _format(options, written_path(files))
    schema, hints = options.columns("schema"), options.columns("schemahints")
    is_header_stated = "header" in options
    has_header = options.flag("header", default=kind == "xlsx" or (files.reader != "spark" and not schema))
    may_have_header = kind == "csv" and (has_header or not is_header_stated)
    infers_by_default = {"read_files": True, "auto_loader": kind in TYPED_FORMATS, "spark": kind != "csv"}[files.reader]
    infer = options.flag("infercolumntypes", infers_by_default)
    fail_fast = options.choice("mode", "PERMISSIVE", "DROPMALFORMED", "FAILFAST") == "failfast"
    evolution = options.choice("schemaevolutionmode", "addNewColumns", "failOnNewColumns", "rescue", "none")
    allows_overwrites = options.flag("allowoverwrites", default=False)
    rescued_column = options.text("rescueddatacolumn")
    header: bool | tuple[str, ...] = True
    if kind in ("csv", "xlsx") and not has_header:
        header = tuple(schema.names) or False
    on_change = "reload"
    if stream:
        on_change = "append" if allows_overwrites else "hold"
    settings: dict[str, Any] = _reading(options, kind) | {
        "header": header,
        "declared_columns": tuple(map(clean_name, schema.names)) if may_have_header else (),
        "on_change": on_change,
        "on_repeat": "load",
        "on_new_columns": "fail" if evolution == "failonnewcolumns" else "add",
        "on_malformed": "fail" if fail_fast else "drop",
    }
    options.finish()
    try:
        source = FileSettings(paths.resolve(written_path(files)), str(paths.base), **settings)
    except ValueError as error:
        raise DefinitionError(f"{error}.") from None
    bronze = build_table(
        names[0], "bronze", source_location, Loaded(source), {"renamed_from": names[1:]}, loads_for=reader
    )
    bronze = replace(bronze, catalog=catalog)

    frozen = evolution in ("rescue", "none")
    has_own_rescued = rescued_column and (frozen or schema or rescued_column != RESCUED_DATA)
    rescued_in = (rescued_column or RESCUED_DATA) if evolution == "rescue" or has_own_rescued else None
    if not (schema or hints or infer or frozen or rescued_in or details):
        return Input(bronze, stream)
    rule = ColumnRule(
        name="column_types",
        action="fail" if fail_fast else "drop",
        text="each value in the files converts to its column's type",
        condition="",
        column="",
        kind="type",
        where=str(source_location),
    )
    types = FileTypes(rule, schema or hints, bool(schema), infer, kind == "json", frozen, rescued_in, details)
    flow = Flow(
        "files", (Input(bronze, stream),), SqlQuery(f"SELECT * FROM {PLACEHOLDER}0", source_location), source_location
    )
    return Input(View(f"{bronze.name}_typed", flow, types), stream)


def _format(options: Options, path: str) -> str:
    if "format" in options:
        return _FORMATS[options.choice("format", *_FORMATS)]
    suffix = Path(path.lower().removesuffix(".gz")).suffix[1:]
    if suffix not in _FORMATS:
        raise DefinitionError("name the files' format, like format => 'csv'.")
    return _FORMATS[suffix]


def _reading(options: Options, kind: str) -> dict[str, Any]:
    """The settings that say how the files are written."""
    skip_rows, separator = options.text("skiprows"), options.text("sep")
    settings: dict[str, Any] = {
        "format": kind,
        "encoding": options.text("encoding") or "utf-8",
        "delimiter": "\t" if separator == r"\t" else separator,
        "skip_rows": int(skip_rows) if skip_rows and skip_rows.isdigit() else skip_rows,
        "null_values": tuple(filter(None, [options.text("nullvalue")])),
    }
    if kind == "csv":  # An empty one of these turns it off.
        settings |= {key: options.text(key) or None for key in ("quote", "escape", "comment") if key in options}
    return settings
