"""The rows that a table of snapshots holds in its own quarantine, with their keys and snapshots where it knows them."""

import functools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_schema

from medallion_assets.catalog.layout.quarantine_columns import DISMISSED_AT, RELEASED_AT, SHAPE, key_column_name
from medallion_assets.catalog.layout.state_fields import KnownSnapshot
from medallion_assets.model.fingerprint import Fingerprint
from medallion_assets.update.writers.snapshots.series import by_delivery, names_of
from medallion_quality.changes.versions import SEQUENCE
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.protocol.row_ids import ORIGIN, ROW_ID

_INSTANT = pa.timestamp("us", "UTC")


@dataclass(frozen=True)
class Held:
    """Arrow `rows` with the `keys`, the sequence, the origin and when each was dismissed. None is released."""

    rows: Any
    keys: Sequence[str]

    @classmethod
    def of(
        cls, noted: Sequence[T.StructField], files: Sequence[StagedFile], fixed: Collection[str], aside: Sequence[int]
    ) -> Self:
        """From a quarantine's files, without the rows of the shapes that are set `aside`.

        A row that is `fixed` and still held may have another key than it was first judged with, so that is not known.
        """
        own = {DISMISSED_AT: _INSTANT, RELEASED_AT: _INSTANT, ROW_ID: pa.string(), SHAPE: pa.int32()}
        judged = to_arrow_schema(T.StructType(list(noted)), timezone="UTC")
        schema = pa.schema([*judged, *((name, pa.int64()) for name in ORIGIN), *own.items()])
        sources = {name: key_column_name(name) if name in judged.names else name for name in schema.names}
        rows = pa.Table.from_batches(_batches(files, sources, schema), schema)
        rows = rows.filter(pc.and_not(rows[RELEASED_AT].is_null(), pc.is_in(rows[SHAPE], pa.array(aside, pa.int32()))))
        is_fixed = pc.is_in(rows[ROW_ID], pa.array(list(fixed), pa.string()))
        keys = [name for name in judged.names if name != SEQUENCE]
        for key in keys:
            rows = rows.set_column(schema.get_field_index(key), key, pc.if_else(is_fixed, None, rows[key]))
        return cls(rows, keys)

    @property
    def sightings(self) -> Any:
        """The key and the sequence of the rows that have both, also if they are dismissed."""
        return self.rows.filter(self._is_known).select([*self.keys, SEQUENCE])

    def counts(self) -> Counter[str | None]:
        """How many of the `sightings` each snapshot has."""
        counts: Counter[str | None] = Counter()
        for (name, _), count in self._by_delivery(self._is_known).items():
            counts[name] += count
        return counts

    def partial_keys(self) -> list[Any]:
        """The open rows that have a part of their key: a table for each set of known key columns, with the sequence."""
        rows, tables = self.rows.filter(self._is_partial), []
        while len(rows):
            known = [key for key in self.keys if rows[key][0].is_valid]
            is_alike = functools.reduce(pc.and_, [pc.equal(rows[key].is_valid(), key in known) for key in self.keys])
            tables.append(rows.filter(is_alike).select([*known, SEQUENCE]))
            rows = rows.filter(pc.invert(is_alike))
        return tables

    def partial_key_digests(self) -> dict[str | None, str]:
        """For each snapshot that has `partial_keys`, a digest that changes when those rows do."""
        rows = self.rows.filter(self._is_partial)
        ids: dict[str | None, list[str]] = defaultdict(list)
        for name, row_id in zip(names_of(rows[SEQUENCE]), rows[ROW_ID].to_pylist(), strict=True):
            ids[name].append(row_id or "")
        return {name: Fingerprint.of(*sorted(of_snapshot)).digest for name, of_snapshot in ids.items()}

    def unplaced(self, snapshots: Mapping[str, KnownSnapshot]) -> set[str]:
        """The deliveries of open rows that may stand for any key.

        Such a row has no part of a key, or no snapshot, or a snapshot that is none of these although its delivery has
        fed one.
        """
        is_open = self.rows[DISMISSED_AT].is_null()
        unknown = {delivery for _, delivery in self._by_delivery(pc.and_not(is_open, self._is_placed))}
        astray = {each for name, each in self._by_delivery(pc.and_(is_open, self._is_placed)) if name not in snapshots}
        return unknown | (astray & {delivery for snapshot in snapshots.values() for delivery in snapshot.rows})

    @property
    def _is_known(self) -> Any:
        return functools.reduce(pc.and_, [self.rows[name].is_valid() for name in (*self.keys, SEQUENCE)])

    @property
    def _is_placed(self) -> Any:
        """Whether a row has its snapshot, and at least a part of its key."""
        return pc.and_(self.rows[SEQUENCE].is_valid(), has_part_of_key(self.rows, self.keys))

    @property
    def _is_partial(self) -> Any:
        return pc.and_(self.rows[DISMISSED_AT].is_null(), pc.and_not(self._is_placed, self._is_known))

    def _by_delivery(self, mask: Any) -> Counter[tuple[str | None, str]]:
        return by_delivery(*self.rows.filter(mask).select([SEQUENCE, *ORIGIN]).columns)


def has_part_of_key(rows: Any, keys: Sequence[str]) -> Any:
    """For each of these Arrow rows, whether any of its key columns has a value."""
    return functools.reduce(pc.or_, [rows[key].is_valid() for key in keys])


def _batches(files: Sequence[StagedFile], sources: Mapping[str, str], schema: Any) -> Iterator[Any]:
    """The rows in `schema`. A column is NULL if the file lacks its source."""
    for file in files:
        present = {name: source for name, source in sources.items() if file.has([source])}
        for rows in file.batches(list(present.values()) or None):
            columns = [rows[present[f.name]] if f.name in present else pa.nulls(len(rows)) for f in schema]
            yield pa.record_batch([column.cast(f.type) for column, f in zip(columns, schema, strict=True)], schema)
