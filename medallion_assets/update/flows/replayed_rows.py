"""Putting rows from quarantine back into the flow that rejected them, for a replay or a fix."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructField, StructType

from medallion_assets.analysis.branches import OUTPUT
from medallion_assets.analysis.trace import FILE, SOURCE_ID, traced
from medallion_assets.catalog.layout.quarantine_columns import ENTRY, LANDED_FILE
from medallion_assets.catalog.layout.state_fields import AlteredColumns, QuarantineSchema
from medallion_assets.catalog.state import state_of
from medallion_assets.model.errors import Refused, rebuild_remedy
from medallion_assets.model.node import Node
from medallion_assets.update.flows.evaluation import Entry, output_columns
from medallion_assets.update.inputs.tables import StoredInputs
from medallion_quality.contracts.widening import holds_all_values
from medallion_quality.spelling import identifier
from medallion_resources.delta.protocol.row_ids import SOURCE_ROW
from medallion_resources.sources.column_names import FILE_PATH, INGESTED_AT


def replayed_entry(node: Node, inputs: StoredInputs, schema: QuarantineSchema, rows: DataFrame) -> Entry:
    """Turn held rows back into the input of their flow, with a trace column like that of new rows.

    All `rows` have this quarantine `schema`. It names their flow, and says whether they are source rows, which go
    through the query again, or the query's output, which is only validated again.

    The id in each row's trace is its `_entry` in quarantine, so that the row can be marked as released if the table
    keeps it.
    """
    flow = next((flow for flow in node.reads if flow.name == schema.flow), None)
    read = next((read for read in node.all_reads(flow) if read.key == schema.key), None)
    if flow is None or (read is None and schema.key != OUTPUT):
        raise Refused(
            f"has quarantined rows from {schema.key.partition('#')[0]} in the flow {schema.flow!r}, which is gone. "
            + rebuild_remedy(node.name)
        )
    # A column that the source or the transform has gained since the rows were rejected is NULL, as in stored rows.
    current_columns = StructType()
    alterations: list[AlteredColumns] = []
    if read is None:
        current_columns = output_columns(node, inputs, flow)
        alterations = [each for name in node.data_inputs for each in inputs.alterations(name)]
        alterations = sorted([*alterations, *state_of(inputs.stored).alterations], key=lambda each: each.update)
    elif not schema.output and not read.view:
        current_columns = inputs.all_rows(read.name).schema
        alterations = inputs.alterations(read.name)
    values = {field.name: F.lit(None).cast(field.dataType) for field in current_columns}
    values |= _held_values(schema, current_columns, alterations)
    file = values.get(FILE_PATH, F.col(LANDED_FILE)).cast("string")
    bronze_row = [F.col(name) for name in SOURCE_ROW]
    labels = [F.col(ENTRY).alias(SOURCE_ID), file.alias(FILE), *bronze_row]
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


def _held_values(
    schema: QuarantineSchema, current_columns: StructType, alterations: Sequence[AlteredColumns]
) -> dict[str, Column]:
    """The columns of held rows, with the names and the wider types that they have got since the rows were rejected."""
    names = _names_today([name for name, _, _ in schema.columns], current_columns.names, alterations)
    values = {}
    for name, (_, stored_name, type_json) in zip(names, schema.columns, strict=True):
        values[name] = F.col(identifier(stored_name))
        held_type = StructField.fromJson({"name": name, "type": type_json}).dataType
        current_type = current_columns[name].dataType if name in current_columns.names else held_type
        if current_type != held_type and holds_all_values(current_type, held_type):
            values[name] = values[name].cast(current_type)
    return values


def _names_today(held: list[str], current: list[str], alterations: Sequence[AlteredColumns]) -> list[str]:
    """The name that each of the `held` columns has among the `current` ones, or its own name if it is not there.

    A column keeps its place when it is renamed, and new columns come last. So the held columns are the first columns of
    their time, which tells which of the `alterations` came later, also if a name has been used again.
    """
    if current[: len(held)] == held:
        return held
    times_with_these_names = [n for n, each in enumerate(alterations) if each.former_names[: len(held)] == held]
    names = held
    for altered in alterations[max(times_with_these_names, default=0) :]:
        renamed = {old: new for old, new in altered.renamed.items() if new not in names}
        names = [renamed.get(name, name) for name in names]
    return [name if name in current else own_name for name, own_name in zip(names, held, strict=True)]
