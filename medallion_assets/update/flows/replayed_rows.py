"""Putting rows from quarantine back into the flow that rejected them."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from medallion_assets.analysis.branches import OUTPUT
from medallion_assets.analysis.trace import FILE, SOURCE_ID, traced
from medallion_assets.catalog.layout.quarantine_columns import ENTRY, LANDED_FILE
from medallion_assets.catalog.layout.state_fields import QuarantineSchema
from medallion_assets.model.errors import Refused, rebuild_remedy
from medallion_assets.model.node import Node
from medallion_assets.update.flows.evaluation import Entry, output_columns
from medallion_assets.update.inputs.tables import StoredInputs
from medallion_quality.spelling import identifier
from medallion_resources.delta.protocol.row_ids import ORIGIN
from medallion_resources.sources.column_names import FILE_PATH, INGESTED_AT


def replayed_entry(node: Node, inputs: StoredInputs, schema: QuarantineSchema, rows: DataFrame) -> Entry:
    """Held rows of one quarantine schema, traced, at the place in their flow that they were rejected from.

    Each row's id is its entry in quarantine, so that it can be marked as released if the table keeps it.
    """
    flow = next((flow for flow in node.reads if flow.name == schema.flow), None)
    read = next((read for read in node.all_reads(flow) if read.key == schema.key), None)
    if flow is None or (read is None and schema.key != OUTPUT):
        raise Refused(
            f"has quarantined rows from {schema.key.partition('#')[0]} in the flow {schema.flow!r}, which is gone. "
            + rebuild_remedy(node.name)
        )
    today = StructType()  # Columns that the source or the transform has gained since are NULL, as in stored rows.
    if read is None:
        today = output_columns(node, inputs, flow)
    elif not schema.output and not read.view:
        today = inputs.all_rows(read.name).schema
    values = {field.name: F.lit(None).cast(field.dataType) for field in today}
    values |= {name: F.col(identifier(stored)) for name, stored, _ in schema.columns}
    file = values.get(FILE_PATH, F.col(LANDED_FILE)).cast("string")
    origin = [F.col(name) for name in ORIGIN]
    labels = [F.col(ENTRY).alias(SOURCE_ID), file.alias(FILE), *origin]
    frame = rows.select(*[value.alias(name) for name, value in values.items()], *labels)
    # A row keeps its place in the order of arrival. Its entry starts with the update that judged it, and its position.
    update, position = (F.substring(SOURCE_ID, start, 19).try_cast("long") for start in (1, 21))
    landed = (update / 1000).cast("long")
    if read and not (schema.output or read.view) and inputs.is_bronze(read.name):
        landed = F.unix_micros(F.col(INGESTED_AT))
    return Entry(
        flow,
        schema.key,
        traced(frame, list(values), F.col(SOURCE_ID), position, landed, F.col(FILE), origin),
        schema.output,
    )
