"""The view that gives types to the columns of a Lakeflow read of files, which its bronze table holds as text."""

from pyspark.sql.types import StructType

from medallion_assets.frontends.lakeflow.file_options import Options
from medallion_assets.frontends.lakeflow.project.declarations import Reference
from medallion_assets.frontends.lakeflow.sql.file_metadata import RESCUED_DATA
from medallion_assets.frontends.lakeflow.sql.query import SqlQuery
from medallion_assets.frontends.lakeflow.sql.references import PLACEHOLDER
from medallion_assets.model.tables import FileTypes, Flow, Input, Table, View
from medallion_quality.rules.expectations import ColumnRule
from medallion_resources.sources.file_settings import TYPED_FORMATS


class TypedFiles:
    """How one read of files types its columns. Making one takes the options about types from `options`.

    `kind` is the files' format, `schema` is what the read declares, and `mode` is its parser mode in lower case.
    """

    def __init__(self, reference: Reference, options: Options, kind: str, schema: StructType, mode: str) -> None:
        assert reference.files
        self._reference, self._kind, self._schema, self._mode = reference, kind, schema, mode
        self._hints = options.columns("schemahints")
        by_default = {"read_files": True, "auto_loader": kind in TYPED_FORMATS, "spark": kind != "csv"}
        infers = options.flag("inferschema", by_default[reference.files.reader])
        self._infers = options.flag("infercolumntypes", infers)
        self._evolution = options.choice("schemaevolutionmode", "addNewColumns", "failOnNewColumns", "rescue", "none")
        self._rescued_column = options.text("rescueddatacolumn")

    @property
    def fails_on_new_columns(self) -> bool:
        return self._evolution == "failonnewcolumns"

    def input(self, bronze: Table, details: bool) -> Input:
        """Return the typed rows of `bronze`. `details` says whether to add a file's size and a row's index."""
        source_location, stream = self._reference.source_location, self._reference.stream
        schema, hints, infer, rescued_column = self._schema, self._hints, self._infers, self._rescued_column
        evolution, kind, fail_fast = self._evolution, self._kind, self._mode == "failfast"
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
            "files",
            (Input(bronze, stream),),
            SqlQuery(f"SELECT * FROM {PLACEHOLDER}0", source_location),
            source_location,
        )
        return Input(View(f"{bronze.name}_typed", flow, types), stream)
