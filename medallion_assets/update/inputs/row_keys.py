"""Working out the `RowKey` of rows in quarantine, by which a fix or a dismissal finds its row again."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.analysis.identity import values_digest
from medallion_assets.catalog.decisions import RowKey
from medallion_assets.catalog.layout.quarantine_columns import SCHEMA_NUMBER
from medallion_assets.catalog.layout.state_fields import State
from medallion_assets.model.run import Run
from medallion_assets.update.inputs.bronze_ids import BronzeIds, SourceRow
from medallion_quality.spelling import INTERNAL, identifier
from medallion_resources.delta.protocol.row_ids import (
    BATCH,
    PLACE_BITS,
    ROW_ID,
    SOURCE_POSITION,
    SOURCE_ROW,
    SOURCE_TABLE,
)
from medallion_resources.sources.column_names import ROW_NUMBER
from medallion_resources.sources.source_ids import has_digest, is_source_id

_DIGEST, _LOCAL_DIGEST = f"{INTERNAL}digest", f"{INTERNAL}local_digest"


class RowKeys:
    """The keys of the `rows` in the quarantine of a table with this `state`."""

    def __init__(self, run: Run, rows: DataFrame, state: State, bronze_ids: BronzeIds) -> None:
        self._timezone, self._rows, self._state, self._bronze_ids = run.engine.timezone, rows, state, bronze_ids

    @property
    def columns(self) -> dict[str, Column]:
        """The expressions, by name, that `of` needs the values of."""
        if self._state.kind_name == "bronze":
            position = F.shiftleft(BATCH, PLACE_BITS).bitwiseOR(F.col(ROW_NUMBER))
            return {SOURCE_TABLE: F.lit(self._state.loads.table_number), SOURCE_POSITION: position}
        bronze_row = [F.col(name) for name in SOURCE_ROW]
        columns = {name: F.coalesce(F.col(name), F.lit(0)) for name in SOURCE_ROW}
        for name, by_local_time in ((_DIGEST, False), (_LOCAL_DIGEST, True)):
            digests = [F.lit(None).cast("string")]
            for number, schema in enumerate(self._state.progress.quarantine_schemas):
                values = [
                    (T.StructField(input_name, self._rows.schema[stored].dataType), F.col(identifier(stored)))
                    for input_name, stored, _ in schema.columns
                    if stored in self._rows.columns
                ]
                digest = values_digest(bronze_row, values, by_local_time)
                digests.append(F.when(F.col(SCHEMA_NUMBER) == number, digest))
            columns[name] = F.coalesce(*digests)
        return columns

    def of(self, rows: Sequence[Mapping[str, Any]]) -> list[tuple[SourceRow, RowKey]]:
        """The bronze row and the key of each row, given its `columns`, its id and the number of its schema."""
        source_rows = [(row[SOURCE_TABLE], row[SOURCE_POSITION]) for row in rows]
        bronze_ids = self._bronze_ids.of_rows(source_rows)
        names = [[name for name, _, _ in schema.columns] for schema in self._state.progress.quarantine_schemas]
        keys = []
        for row, source_row in zip(rows, source_rows, strict=True):
            bronze_id = bronze_ids.get(source_row)
            if bronze_id is None and is_source_id(row[ROW_ID]):  # Its bronze table has been dropped since.
                bronze_id = "-".join(row[ROW_ID].split("-")[:2])
            key = RowKey(bronze_id, self._bronze_ids.first_size(source_row))
            if has_digest(row[ROW_ID]):
                key = replace(
                    key,
                    digest=row[_DIGEST],
                    local_digest=row[_LOCAL_DIGEST],
                    timezone=self._timezone,
                    columns=names[row[SCHEMA_NUMBER]],
                )
            keys.append((source_row, key))
        return keys
