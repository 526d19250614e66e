"""Putting rows from quarantine back into the flow that rejected them, for a replay or a fix."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructField, StructType

from medallion_assets.analysis.branches import OUTPUT
from medallion_assets.analysis.trace import FILE, SOURCE_ID, traced
from medallion_assets.catalog.layout.quarantine_columns import LANDED_FILE
from medallion_assets.catalog.layout.state_fields import AlteredColumns, QuarantineSchema
from medallion_assets.catalog.quarantine import replay_key
from medallion_assets.model.errors import Refused, rebuild_remedy
from medallion_assets.model.node import Node
from medallion_assets.update.flows.evaluation import Entry, output_columns
from medallion_assets.update.inputs.column_history import names_today
from medallion_assets.update.inputs.tables import StoredInputs
from medallion_quality.contracts.widening import holds_all_values
from medallion_quality.spelling import identifier
from medallion_resources.delta.protocol.row_ids import SOURCE_ROW
from medallion_resources.sources.column_names import FILE_PATH, INGESTED_AT


def replayed_entry(node: Node, inputs: StoredInputs, schema: QuarantineSchema, rows: DataFrame) -> Entry:
    """Turn held rows back into the input of their flow, with a trace column like that of new rows.

    All `rows` have this quarantine `schema`. It names their flow, and says whether they are source rows, which go
    through the query again, or the query's output, which is only validated again.

    The id in each row's trace is its `replay_key`, so that the row can be marked as released if the table keeps it.
    """
    flow = next((flow for flow in node.reads if flow.name == schema.flow), None)
    read = next((read for read in node.all_reads(flow) if read.key == schema.key), None)
    if flow is None or (read is None and schema.key != OUTPUT):
        raise Refused(
            f"has quarantined rows from {schema.key.partition('#')[0]} in the flow {schema.flow!r}, which is gone. "
            + rebuild_remedy(node.name)
        )
    # A column that the source or the transform has gained since the rows were rejected is NULL, as in stored rows.
    if read and not read.view:
        current_columns = inputs.no_rows(read).schema
        alterations = inputs.alterations(read.name)
    else:
        current_columns = output_columns(node, inputs, flow, schema.key)
        alterations = inputs.corrections.alterations
    held_values = _held_values(schema, current_columns, alterations)
    if read and read.view:
        _require_no_unknown_rename(node, read.name, list(held_values), current_columns.names)
    values = {field.name: F.lit(None).cast(field.dataType) for field in current_columns} | held_values
    file = values.get(FILE_PATH, F.col(LANDED_FILE)).cast("string")
    bronze_row = [F.col(name) for name in SOURCE_ROW]
    labels = [replay_key().alias(SOURCE_ID), file.alias(FILE), *bronze_row]
    frame = rows.select(*[value.alias(name) for name, value in values.items()], *labels)
    # A row keeps its place in the order of arrival. Its `_entry` starts with two numbers of 19 digits: the id of the
    # update that rejected it, which is a time in nanoseconds, and its position in that update.
    update_id = F.substring(SOURCE_ID, 1, 19).try_cast("long")
    position = F.substring(SOURCE_ID, 21, 19).try_cast("long")
    landed = (update_id / 1000).cast("long")
    if read and not (schema.output or read.view) and inputs.is_bronze(read.name):
        landed = F.unix_micros(F.col(INGESTED_AT))
    return Entry(
        flow,
        schema.key,
        traced(frame, list(values), F.col(SOURCE_ID), position, landed, F.col(FILE), bronze_row),
        schema.output,
    )


def _require_no_unknown_rename(node: Node, view: str, held: Sequence[str], current: Sequence[str]) -> None:
    """Raise `Refused` if a view has both lost and gained columns since its rows were held.

    One may be the other under a new name, which no stored table has recorded. The rows would enter without its values.
    """
    lost, gained = [name for name in held if name not in current], [name for name in current if name not in held]
    if lost and gained:
        raise Refused(
            f"has quarantined rows from the view {view} with the column {lost[0]}, and the view now gives {gained[0]} "
            f"instead. {rebuild_remedy(node.name)}"
        )


def _held_values(
    schema: QuarantineSchema, current_columns: StructType, alterations: Sequence[AlteredColumns]
) -> dict[str, Column]:
    """The columns of held rows, with the names and the wider types that they have got since the rows were rejected."""
    names = names_today([name for name, _, _ in schema.columns], current_columns.names, alterations)
    values = {}
    for name, (_, stored_name, type_json) in zip(names, schema.columns, strict=True):
        values[name] = F.col(identifier(stored_name))
        held_type = StructField.fromJson({"name": name, "type": type_json}).dataType
        current_type = current_columns[name].dataType if name in current_columns.names else held_type
        if current_type != held_type and holds_all_values(current_type, held_type):
            values[name] = values[name].cast(current_type)
    return values
