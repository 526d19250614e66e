"""The rows that a table of snapshots holds in its own quarantine, with their keys and snapshots where it knows them."""

import functools
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_schema

from medallion_assets.quarantine.table import DISMISSED_AT, RELEASED_AT, SHAPE, noted_name
from medallion_assets.refresh.snapshots.series import by_delivery
from medallion_assets.refresh.state import KnownSnapshot
from medallion_quality.versions import SEQUENCE
from medallion_resources.delta.files import StagedFile
from medallion_resources.delta.row_ids import ORIGIN, ROW_ID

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
        sources = {name: noted_name(name) if name in judged.names else name for name in schema.names}
        rows = pa.Table.from_batches(_batches(files, sources, schema), schema)
        rows = rows.filter(pc.and_not(rows[RELEASED_AT].is_null(), pc.is_in(rows[SHAPE], pa.array(aside, pa.int32()))))
        is_fixed, key = pc.is_in(rows[ROW_ID], pa.array(list(fixed), pa.string())), judged.names[0]
        rows = rows.set_column(0, key, pc.if_else(is_fixed, None, rows[key]))
        return cls(rows, [name for name in judged.names if name != SEQUENCE])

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

    def unplaced(self, snapshots: Mapping[str, KnownSnapshot]) -> set[str]:
        """The deliveries of open rows that may stand for any key.

        Such a row's key or snapshot is not known, or its snapshot is none of these although its delivery has fed one.
        """
        is_open = self.rows[DISMISSED_AT].is_null()
        unknown = {delivery for _, delivery in self._by_delivery(pc.and_not(is_open, self._is_known))}
        astray = {each for name, each in self._by_delivery(pc.and_(is_open, self._is_known)) if name not in snapshots}
        return unknown | (astray & {delivery for snapshot in snapshots.values() for delivery in snapshot.rows})

    @property
    def _is_known(self) -> Any:
        return functools.reduce(pc.and_, [self.rows[name].is_valid() for name in (*self.keys, SEQUENCE)])

    def _by_delivery(self, mask: Any) -> Counter[tuple[str | None, str]]:
        return by_delivery(*self.rows.filter(mask).select([SEQUENCE, *ORIGIN]).columns)


def _batches(files: Sequence[StagedFile], sources: Mapping[str, str], schema: Any) -> Iterator[Any]:
    """The rows in `schema`. A column is NULL if the file lacks its source."""
    for file in files:
        present = {name: source for name, source in sources.items() if file.has([source])}
        for rows in file.batches(list(present.values()) or None):
            columns = [rows[present[f.name]] if f.name in present else pa.nulls(len(rows)) for f in schema]
            yield pa.record_batch([column.cast(f.type) for column, f in zip(columns, schema, strict=True)], schema)
