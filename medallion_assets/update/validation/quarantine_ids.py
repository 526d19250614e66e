"""Giving rejected rows their `_row_id`.

A row that is held as it is in bronze has its bronze row's id, such as `9f2c41d07be3a5c8104e-17`. A row that a query has
made also has a digest of its values. A row that goes back to no known bronze row has `0-0-0` and that digest.
"""

from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from medallion_assets.analysis.identity import RowValues, address_of, address_parts, values_digest
from medallion_assets.update.inputs.bronze_ids import BronzeIds
from medallion_assets.update.inputs.decided_rows import as_frame
from medallion_quality.spelling import INTERNAL
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.protocol.row_ids import NO_BRONZE, PLACE_BITS, ROW_ID, SOURCE_ROW, address
from medallion_resources.delta.update import Update
from medallion_resources.engines.engine import Engine

# Up to this many ids are written into the query. That spares a small update a join.
_MOST_LITERALS = 20
_KEY, _FOUND = f"{INTERNAL}id_key", f"{INTERNAL}id_found"


def with_row_ids(
    update: Update,
    engine: Engine,
    bronze_ids: BronzeIds,
    rows: DataFrame,
    files: Sequence[StagedFile],
    values: RowValues | None,
) -> DataFrame:
    """The rows, which are read from these staged `files`, with `_row_id`. `values` are None for rows of bronze."""
    bronze_row = [F.col(name) for name in SOURCE_ROW]
    table_number, batch, place = address_parts(bronze_row)
    delivery_ids, record_ids = _ids_in_files(bronze_ids, files)

    rows = rows.withColumn(ROW_ID, address_of(bronze_row))
    if record_ids:
        rows, found = _looked_up(update, engine, rows, address_of(bronze_row), record_ids)
        rows = rows.withColumn(ROW_ID, F.coalesce(found, F.col(ROW_ID))).drop(_KEY, _FOUND)
    if delivery_ids:
        rows, found = _looked_up(update, engine, rows, F.concat_ws("-", table_number, batch), delivery_ids)
        rows = rows.withColumn(ROW_ID, F.coalesce(F.concat(found, F.lit("-"), place), F.col(ROW_ID))).drop(_KEY, _FOUND)
    if values is None:
        return rows
    return rows.withColumn(ROW_ID, F.concat_ws("-", F.col(ROW_ID), values_digest(bronze_row, values)))


def _ids_in_files(bronze_ids: BronzeIds, files: Sequence[StagedFile]) -> tuple[dict[str, str], dict[str, str]]:
    """The ids of the files' deliveries by table number and batch, and of their rows from other sources by address."""
    delivery_ids, records = {}, set()
    for rows in (rows for file in files if file.has(SOURCE_ROW) for rows in file.batches(SOURCE_ROW)):
        numbers, positions = (rows[name].cast(pa.int64()) for name in SOURCE_ROW)
        for number in set(numbers.unique().to_pylist()) - {None, NO_BRONZE}:
            own_positions = positions.filter(pc.equal(numbers, number)).drop_null()
            if not bronze_ids.has_ledger(number):
                records |= {(number, position) for position in own_positions.to_pylist()}
                continue
            for batch in pc.shift_right(own_positions, PLACE_BITS).unique().to_pylist():
                if delivery_id := bronze_ids.of_delivery(number, batch):
                    delivery_ids[f"{number}-{batch}"] = delivery_id
    return delivery_ids, {address(*row): row_id for row, row_id in bronze_ids.of_rows(records).items()}


def _looked_up(
    update: Update, engine: Engine, rows: DataFrame, key: Column, ids: Mapping[str, str]
) -> tuple[DataFrame, Column]:
    """The rows, and an expression on them for what `ids` has for each row's `key`."""
    if len(ids) <= _MOST_LITERALS:
        return rows, F.coalesce(*[F.when(key == each, found) for each, found in ids.items()])
    frame = as_frame(update, engine, pa.table({_KEY: list(ids), _FOUND: list(ids.values())}))
    return rows.join(frame, key == F.col(_KEY), "left"), F.col(_FOUND)
