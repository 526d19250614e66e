"""Giving ids to the rows that a quarantine has held since format 1, which had none."""

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.analysis.identity import bronze_row_id, derived_row_id
from medallion_assets.analysis.trace import TRACE
from medallion_assets.catalog.layout.columns import shown
from medallion_assets.catalog.layout.state_fields import QuarantineSchema
from medallion_assets.catalog.quarantine import ENTRY, SHAPE, is_held, read_quarantine, replacing_write
from medallion_assets.catalog.state import state_of
from medallion_assets.model.graph import Node
from medallion_assets.model.outcome import Run
from medallion_assets.update.commit import commit_write
from medallion_assets.update.inputs.tables import traced_bronze
from medallion_quality.spelling import INTERNAL, identifier
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.protocol.row_ids import ORIGIN, ROW_ID
from medallion_resources.delta.update import Update, Write
from medallion_resources.engines.frames import union

_CONTENT, _TURN = f"{INTERNAL}content", f"{INTERNAL}turn"


def give_missing_ids(update: Update, run: Run, node: Node) -> None:
    """A commit of its own, if any is missing. It changes no value that the rows had."""
    stored, quarantine = update.before, run.lake.open(node.quarantine_name)
    if not (stored and quarantine and SHAPE in quarantine.schema.names):
        return
    if not any(StagedFile.at(quarantine.locate(file)).nulls(ROW_ID) for file in quarantine.files):
        return
    rows, state = read_quarantine(run.engine, quarantine), state_of(stored)
    lacks_id = F.col(ROW_ID).isNull() & is_held() & F.col(SHAPE).isNotNull()
    numbers = [number for (number,) in rows.filter(lacks_id).select(SHAPE).distinct().collect()]
    if numbers:
        parts = [
            _with_ids(run, rows.filter(lacks_id & (F.col(SHAPE) == n)), state.progress.quarantine_schemas[n])
            for n in numbers
        ]
        write = replacing_write(update, run.engine, quarantine, union([rows.filter(~lacks_id), *parts]))
        commit_write(update, run.engine, Write(node.name, stored.schema), state, [write])


def _with_ids(run: Run, rows: DataFrame, shape: QuarantineSchema) -> DataFrame:
    """A row from bronze is found there by its values. Of equal rows, the last ones are taken to be those held."""
    nowhere = [F.lit(None), F.lit(None)]
    values = [
        (T.StructField(own, rows.schema[name].dataType), F.col(identifier(name))) for own, name, _ in shape.columns
    ]
    name = shape.key.partition("#")[0]
    bronze = run.lake.open(name) if name in run.pipeline.bronze and not shape.output else None
    if bronze is None:
        return rows.withColumn(ROW_ID, derived_row_id(nowhere, values))

    columns = shown(bronze.schema)
    rows = rows.withColumn(
        _CONTENT, derived_row_id(nowhere, [each for each in values if each[0].name in columns.names])
    )
    rows = rows.withColumn(_TURN, F.row_number().over(Window.partitionBy(_CONTENT).orderBy(F.desc(ENTRY))))
    sources = traced_bronze(name, bronze.read(run.engine), columns.names).select(
        derived_row_id(nowhere, [(field, F.col(identifier(field.name))) for field in columns]).alias(_CONTENT),
        *[F.col(TRACE)[part].alias(part) for part in ORIGIN],
    )
    sources = sources.join(rows.select(_CONTENT), _CONTENT, "left_semi")
    sources = sources.withColumn(_TURN, F.row_number().over(Window.partitionBy(_CONTENT).orderBy(F.desc(ORIGIN[1]))))
    found = rows.drop(*ORIGIN).join(sources, [_CONTENT, _TURN], "left")
    row_id = F.when(F.col(ORIGIN[0]).isNotNull(), bronze_row_id([F.col(part) for part in ORIGIN]))
    return found.withColumn(ROW_ID, F.coalesce(row_id, F.col(_CONTENT))).drop(_CONTENT, _TURN)
