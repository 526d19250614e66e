"""The rows that a table of snapshots has in its own quarantine, and what they mean for its deletes.

A snapshot is a full extract, and deletes the keys that it lacks. But a key whose row was rejected is not missing from
the source. So quarantine keeps the key and the snapshot of each rejected row, and there are three cases:

- The key and the snapshot are known. The row counts as a row of that snapshot, so its key is not deleted.
- The snapshot is known, and only some of the key columns. The snapshot deletes no key that agrees with this *partial
  key*.
- The snapshot or all of the key is unknown. The row is *unplaced* and may stand for any key, so the snapshots that its
  landed file belongs to delete nothing.

A dismissed row still counts in the first case, and no longer in the other two.
"""

import functools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import types as T

from medallion_assets.catalog.layout.quarantine_columns import DISMISSED_AT, RELEASED_AT, SCHEMA_NUMBER, key_column_name
from medallion_assets.catalog.layout.state_fields import KnownSnapshot
from medallion_assets.model.fingerprint import Fingerprint
from medallion_assets.update.writers.snapshots.deliveries import count_by_delivery
from medallion_assets.update.writers.snapshots.series import names_of
from medallion_quality.changes.versions import SEQUENCE
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.protocol.row_ids import ROW_ID, SOURCE_ROW
from medallion_resources.pyspark_internals import to_arrow_schema

_INSTANT = pa.timestamp("us", "UTC")


@dataclass(frozen=True)
class QuarantinedKeys:
    """The quarantine's rows that have not been released, as an Arrow table.

    `rows` has the `keys` columns, the value of `snapshot_by` (as `SEQUENCE`), the id of the bronze row, and the row's
    status.
    """

    rows: Any
    keys: Sequence[str]

    @classmethod
    def of(
        cls,
        key_columns: Sequence[T.StructField],
        files: Sequence[StagedFile],
        fixed_ids: Collection[str],
        ignored_schemas: Sequence[int],
    ) -> Self:
        """Read a quarantine's files, leaving out the rows whose schema number is among `ignored_schemas`.

        `key_columns` are the table's keys and `SEQUENCE`. A fix may have changed the key that quarantine has for a row,
        so the rows with the `fixed_ids` count as having an unknown key.
        """
        status = {DISMISSED_AT: _INSTANT, RELEASED_AT: _INSTANT, ROW_ID: pa.string(), SCHEMA_NUMBER: pa.int32()}
        key_schema = to_arrow_schema(T.StructType(list(key_columns)))
        schema = pa.schema([*key_schema, *((name, pa.int64()) for name in SOURCE_ROW), *status.items()])
        stored_names = {name: key_column_name(name) if name in key_schema.names else name for name in schema.names}
        rows = pa.Table.from_batches(_batches(files, stored_names, schema), schema)

        is_ignored = pc.is_in(rows[SCHEMA_NUMBER], pa.array(ignored_schemas, pa.int32()))
        rows = rows.filter(pc.and_not(rows[RELEASED_AT].is_null(), is_ignored))
        is_fixed = pc.is_in(rows[ROW_ID], pa.array(list(fixed_ids), pa.string()))
        keys = [name for name in key_schema.names if name != SEQUENCE]
        for key in keys:
            rows = rows.set_column(schema.get_field_index(key), key, pc.if_else(is_fixed, None, rows[key]))
        return cls(rows, keys)

    @property
    def known_keys(self) -> Any:
        """The key and the snapshot of each row that has both, also if it is dismissed, as an Arrow table."""
        return self.rows.filter(self._has_full_key).select([*self.keys, SEQUENCE])

    def counts(self) -> Counter[str | None]:
        """By each snapshot's name, how many of the `known_keys` it has."""
        counts: Counter[str | None] = Counter()
        for (name, _), count in self._count_by_delivery(self._has_full_key).items():
            counts[name] += count
        return counts

    def partial_keys(self) -> list[Any]:
        """The partial keys with their snapshots: one Arrow table for each combination of key columns that are known."""
        rows = self.rows.filter(self._has_partial_key)
        tables = []
        while len(rows):  # Each round takes the rows that have the same key columns as the first that is left.
            known = [key for key in self.keys if rows[key][0].is_valid]
            is_alike = functools.reduce(pc.and_, [pc.equal(rows[key].is_valid(), key in known) for key in self.keys])
            tables.append(rows.filter(is_alike).select([*known, SEQUENCE]))
            rows = rows.filter(pc.invert(is_alike))
        return tables

    def partial_key_digests(self) -> dict[str | None, str]:
        """For each snapshot that has `partial_keys`, a digest that changes when those rows do."""
        rows = self.rows.filter(self._has_partial_key)
        ids: dict[str | None, list[str]] = defaultdict(list)
        for name, row_id in zip(names_of(rows[SEQUENCE]), rows[ROW_ID].to_pylist(), strict=True):
            ids[name].append(row_id or "")
        return {name: Fingerprint.of(*sorted(of_snapshot)).digest for name, of_snapshot in ids.items()}

    def unplaced(self, snapshots: Mapping[str, KnownSnapshot]) -> set[str]:
        """The deliveries (loads of landed files) that have a held row which may stand for any key.

        Such a row has no part of a key, or no snapshot. Or it names a snapshot that is none of the known `snapshots`
        although its delivery has rows in one of them, so its value of `snapshot_by` is probably wrong.
        """
        is_held = self.rows[DISMISSED_AT].is_null()
        without_place = self._count_by_delivery(pc.and_not(is_held, self._is_placed))
        deliveries = {delivery for _, delivery in without_place}

        in_known_snapshots = {delivery for snapshot in snapshots.values() for delivery in snapshot.rows}
        for name, delivery in self._count_by_delivery(pc.and_(is_held, self._is_placed)):
            if name not in snapshots and delivery in in_known_snapshots:
                deliveries.add(delivery)
        return deliveries

    @property
    def _has_full_key(self) -> Any:
        """For each row, whether its snapshot and all of its key are known."""
        return functools.reduce(pc.and_, [self.rows[name].is_valid() for name in (*self.keys, SEQUENCE)])

    @property
    def _is_placed(self) -> Any:
        """For each row, whether its snapshot and at least a part of its key are known."""
        return pc.and_(self.rows[SEQUENCE].is_valid(), has_part_of_key(self.rows, self.keys))

    @property
    def _has_partial_key(self) -> Any:
        """For each row, whether it is not dismissed, and its snapshot and some but not all of its key are known."""
        return pc.and_(self.rows[DISMISSED_AT].is_null(), pc.and_not(self._is_placed, self._has_full_key))

    def _count_by_delivery(self, mask: Any) -> Counter[tuple[str | None, str]]:
        return count_by_delivery(*self.rows.filter(mask).select([SEQUENCE, *SOURCE_ROW]).columns)


def has_part_of_key(rows: Any, keys: Sequence[str]) -> Any:
    """For each of these Arrow rows, whether any of its key columns has a value."""
    return functools.reduce(pc.or_, [rows[key].is_valid() for key in keys])


def _batches(files: Sequence[StagedFile], stored_names: Mapping[str, str], schema: Any) -> Iterator[Any]:
    """The files' rows in `schema`. Each column is read from its stored name, and is NULL if a file lacks that."""
    for file in files:
        present = {name: stored for name, stored in stored_names.items() if file.has([stored])}
        for rows in file.batches(list(present.values()) or None):
            columns = []
            for field in schema:
                column = rows[present[field.name]] if field.name in present else pa.nulls(len(rows))
                columns.append(column.cast(field.type))
            yield pa.record_batch(columns, schema)
