"""A table's columns as Dagster shows them: their schema, a tag on the sensitive ones, and their lineage."""

from collections.abc import Container, Iterable, Mapping

import dagster as dg
from pyspark.sql.types import StructField

from medallion_assets.catalog.layout.columns import shown
from medallion_assets.catalog.lineage.graph import Lineage
from medallion_assets.catalog.marks.sensitive import marks_of
from medallion_assets.model.marks.columns import column_key
from medallion_assets.model.tables import asset_key
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.marks import OWN_STEP, Source
from medallion_resources.delta.table_version import TableVersion

_SENSITIVE_TAG = {"sensitive": "true"}


def column_metadata(lake: Lake, table: TableVersion) -> dict[str, dg.TableSchema | dg.TableColumnLineage]:
    """The metadata of a materialization that describes the table's columns."""
    fields = shown(table.schema).fields
    comments = {field.name: field.metadata.get("comment") for field in fields}
    schema = column_schema(fields, comments, marks_of(lake).marked(lake.names.full_name(table.name)))
    dependencies = _dependencies(lake, table.name, [field.name for field in fields])
    lineage = {"dagster/column_lineage": dg.TableColumnLineage(dependencies)} if dependencies else {}
    return {"dagster/column_schema": schema, **lineage}


def column_schema(
    fields: Iterable[StructField], comments: Mapping[str, str | None], sensitive: Container[str]
) -> dg.TableSchema:
    columns = []
    for each in fields:
        constraints = dg.TableColumnConstraints(nullable=each.nullable)
        tags = _SENSITIVE_TAG if each.name in sensitive else None
        columns.append(
            dg.TableColumn(each.name, each.dataType.simpleString(), comments.get(each.name), constraints, tags)
        )
    return dg.TableSchema(columns)


def _dependencies(lake: Lake, table: str, columns: Iterable[str]) -> dict[str, list[dg.TableColumnDep]]:
    """For each column whose sources the lake's record knows, those columns of the table's inputs."""
    entry = Lineage(lake).entry(table)
    lineage = entry.column_lineage
    if lineage is None or lineage.reads != entry.reads:
        return {}
    of_inputs: dict[Source, dg.TableColumnDep] = {}
    for full_name in entry.reads:
        if stored := lake.open(lake.names.local_name(full_name)):
            for name in reversed(shown(stored.schema).names):
                of_inputs[Source(column_key(name), full_name)] = dg.TableColumnDep(asset_key(stored.name), name)
    dependencies = {}
    for column in columns:
        sources = dict.fromkeys(lineage.input_columns(Source(column_key(column), step=OWN_STEP), set()))
        if known := [of_inputs[source] for source in sources if source in of_inputs]:
            dependencies[column] = known
    return dependencies
