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

from medallion_assets.quarantine.table import DISMISSED_AT, RELEASED_AT, noted_name
from medallion_assets.refresh.judgement import Judgement
from medallion_assets.refresh.snapshots.series import by_delivery
from medallion_quality.versions import SEQUENCE
from medallion_resources.delta.files import StagedFile
from medallion_resources.delta.row_ids import ORIGIN


@dataclass(frozen=True)
class Held:
    """Arrow `rows` with the `keys`, the sequence, the origin and when each was dismissed. None is released."""

    rows: Any
    keys: Sequence[str]

    @classmethod
    def of(cls, noted: Sequence[T.StructField], stored: Sequence[StagedFile], judged: Judgement | None) -> Self:
        """`stored` are the quarantine's files that stay, and `judged` has the rows that are about to join them."""
        times = [(name, pa.timestamp("us", "UTC")) for name in (DISMISSED_AT, RELEASED_AT)]
        schema = pa.schema(
            [*to_arrow_schema(T.StructType(list(noted)), timezone="UTC"), *((n, pa.int64()) for n in ORIGIN), *times]
        )
        names = {field.name: field.name for field in schema}
        batches = [*_batches(stored, names | {field.name: noted_name(field.name) for field in noted}, schema)]
        for stage in judged.stages if judged else ():
            own = [*ORIGIN, *(field.name for field in noted if judged and stage is judged.table)]
            batches += _batches(stage.rejected, {name: name for name in own}, schema)
        rows = pa.Table.from_batches(batches, schema)
        return cls(rows.filter(rows[RELEASED_AT].is_null()), [field.name for field in noted if field.name != SEQUENCE])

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

    def unplaced(self, snapshots: Collection[str]) -> set[str]:
        """The deliveries of rows that may stand for any key: theirs is not known, or is in none of these snapshots."""
        is_open = self.rows[DISMISSED_AT].is_null()
        unknown = self._by_delivery(pc.and_not(is_open, self._is_known))
        known = self._by_delivery(pc.and_(is_open, self._is_known))
        return {delivery for _, delivery in unknown} | {delivery for name, delivery in known if name not in snapshots}

    @property
    def _is_known(self) -> Any:
        return functools.reduce(pc.and_, [self.rows[name].is_valid() for name in (*self.keys, SEQUENCE)])

    def _by_delivery(self, mask: Any) -> Counter[tuple[str | None, str]]:
        return by_delivery(*self.rows.filter(mask).select([SEQUENCE, *ORIGIN]).columns)


def _batches(files: Sequence[StagedFile], sources: Mapping[str, str], schema: Any) -> Iterator[Any]:
    """The rows in `schema`. A column is NULL unless it has a source, and the file has that."""
    for file in files:
        present = {name: source for name, source in sources.items() if file.has([source])}
        for rows in file.batches(list(present.values()) or None):
            columns = [rows[present[f.name]] if f.name in present else pa.nulls(len(rows)) for f in schema]
            yield pa.record_batch([column.cast(f.type) for column, f in zip(columns, schema, strict=True)], schema)
