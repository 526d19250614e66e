"""Finding the rows that fixes or dismissals are about, among rows that are read again.

A decision's `RowKey` names its bronze row and, for a row that a query has made, has a digest of its values. The rows
are joined to the decisions on the bronze row's address and that digest.

A row can be the same although its digest is not. So each row is also looked up, if any decision calls for it:

- under the column names that the decision knew, after a column has been renamed;
- by its local times, after a change of the time zone has made other instants of the same text;
- by the id that format 2 gave it.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.analysis.identity import RowValues, address_of, values_digest
from medallion_assets.catalog.decisions import Decision
from medallion_assets.catalog.layout.state_fields import AlteredColumns
from medallion_assets.catalog.migrations.row_ids_format_2 import old_derived_id
from medallion_assets.update.inputs.bronze_ids import BronzeIds
from medallion_assets.update.inputs.column_history import present_names
from medallion_quality.spelling import INTERNAL
from medallion_resources.delta.protocol.row_ids import address
from medallion_resources.delta.update import Update
from medallion_resources.engines.engine import Engine
from medallion_resources.pyspark_internals import from_arrow_schema

# The row id of the decision that a row has, or NULL.
DECIDED_ID = f"{INTERNAL}decided_id"
_KEY, _FOUND_ID = f"{INTERNAL}decided_key", f"{INTERNAL}found_id"


def as_frame(update: Update, engine: Engine, rows: Any) -> DataFrame:
    """A DataFrame of an Arrow table's rows. They are staged as files, so that the engine's workers can read them."""
    return engine.read([file.location for file in update.stage_arrow(rows)], from_arrow_schema(rows.schema))


class DecidedRows:
    """Finds the rows of these `decisions`, which are given by row id. `alterations` tell of renamed columns."""

    def __init__(
        self,
        update: Update,
        engine: Engine,
        decisions: Mapping[str, Decision],
        bronze_ids: BronzeIds,
        alterations: Sequence[AlteredColumns],
    ) -> None:
        self._update, self._engine, self._decisions, self._bronze_ids = update, engine, decisions, bronze_ids
        self._alterations = alterations
        self._row_keys = {row_id: each.row_key for row_id, each in decisions.items() if each.row_key}
        # The decisions from another time zone that have found their rows by instants, and so need no local times.
        self._found_by_instants: set[str] = set()

    def marked(self, rows: DataFrame, bronze_row: list[Column], values: RowValues | None) -> DataFrame:
        """The rows with the column `DECIDED_ID`. `values` are None for rows that are read from a bronze table."""
        rows = rows.withColumn(DECIDED_ID, F.lit(None).cast("string"))
        if values is None:
            return _looked_up(rows, address_of(bronze_row), self._keys)
        spellings = self._spellings(values)
        for spelling in spellings:
            rows = _looked_up(rows, _key(bronze_row, spelling), self._keys)
        if len(self._row_keys) < len(self._decisions):
            rows = _looked_up(rows, old_derived_id(bronze_row, values), self._keys)
        if (local_keys := self._keys_by_local_time(rows)) is not None:
            for spelling in spellings:
                rows = _looked_up(rows, _key(bronze_row, spelling, by_local_time=True), local_keys)
        return rows

    def _spellings(self, values: RowValues) -> list[RowValues]:
        """The values under their present names, and under each other set of names that a decision may know them by."""
        names = [field.name for field, _ in values]
        earlier_names = {tuple(key.columns) for key in self._row_keys.values() if key.digest}
        renamings = {tuple(present_names(earlier, names, self._alterations).items()) for earlier in earlier_names}
        spellings = [values]
        for renaming in sorted(renamings - {()}):
            old_names = {new: old for old, new in renaming}
            spellings.append([(T.StructField(old_names.get(f.name, f.name), f.dataType), v) for f, v in values])
        return spellings

    @cached_property
    def _keys(self) -> DataFrame:
        """One row for each decision: what its row is joined on, and its row id."""
        ids_by_key = {}
        for row_id, decision in self._decisions.items():
            if decision.row_key is None:
                ids_by_key[row_id] = row_id
            else:
                ids_by_key |= dict.fromkeys(self._keys_of(decision, decision.row_key.digest), row_id)
        return self._frame(ids_by_key)

    def _keys_by_local_time(self, rows: DataFrame) -> DataFrame | None:
        """Like `_keys`, for the decisions from another time zone that none of the marked `rows` has. None if none."""
        from_other_zones = {
            row_id: key
            for row_id, key in self._row_keys.items()
            if key.local_digest != key.digest and key.timezone != self._engine.timezone
        }
        if not from_other_zones:
            return None
        self._found_by_instants |= ids_in(rows)
        ids_by_key: dict[str, str] = {}
        for row_id in sorted(from_other_zones.keys() - self._found_by_instants):
            keys = self._keys_of(self._decisions[row_id], from_other_zones[row_id].local_digest)
            ids_by_key |= dict.fromkeys(keys, row_id)
        return self._frame(ids_by_key) if ids_by_key else None

    def _keys_of(self, decision: Decision, digest: str | None) -> list[str]:
        addresses = [address(*source_row) for source_row in self._bronze_ids.rows_of(decision)]
        return [f"{each}-{digest}" for each in addresses] if digest else addresses

    def _frame(self, ids_by_key: Mapping[str, str]) -> DataFrame:
        keys, ids = pa.array(ids_by_key.keys(), pa.string()), pa.array(ids_by_key.values(), pa.string())
        return as_frame(self._update, self._engine, pa.table({_KEY: keys, _FOUND_ID: ids}))


def ids_in(rows: DataFrame) -> set[str]:
    """The row ids of the decisions that these marked rows have."""
    return set(rows.select(DECIDED_ID).dropna().distinct().toArrow()[DECIDED_ID].to_pylist())


def _key(bronze_row: list[Column], values: RowValues, by_local_time: bool = False) -> Column:
    return F.concat_ws("-", address_of(bronze_row), values_digest(bronze_row, values, by_local_time))


def _looked_up(rows: DataFrame, key: Column, keys: DataFrame) -> DataFrame:
    """The rows, with the id that `keys` has for the `key` of each row that had no `DECIDED_ID` yet."""
    joined = rows.join(keys, key == F.col(_KEY), "left")
    return joined.withColumn(DECIDED_ID, F.coalesce(DECIDED_ID, _FOUND_ID)).drop(_KEY, _FOUND_ID)
