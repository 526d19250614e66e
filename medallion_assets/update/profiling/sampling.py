"""Counting and sampling the rows of each delivery in one staged file, with Arrow.

A row says which delivery it is of by two hidden columns: the number of its bronze table, and its position there. Where
a whole row group is of one delivery, the file's footer has the counts, and only the start of the group is read.

A row is in the sample if a hash of its place in its landed file is small enough. So the same delivery gives the same
sample on each engine, and rows that repeat in a fixed rhythm do not bias it.
"""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from medallion_assets.catalog.profiles.delivery import DeliveryKey
from medallion_quality.stability.figures import as_numbers
from medallion_quality.stability.profile import kind_of
from medallion_resources.delta.protocol.files import STREAMING, StagedFile
from medallion_resources.delta.protocol.row_ids import NO_BRONZE, PLACE_BITS

# Stands for the rows that name no bronze row.
UNTRACED: DeliveryKey = (NO_BRONZE, 0)
# Of a delivery's rows in one row group, only the first so many are candidates for its sample.
_MOST_CANDIDATES = 65_536
_BATCH_ROWS = 32_768


@dataclass(frozen=True)
class Wanted:
    """What to read from the files.

    The deliveries are those after the `last_batches` of each bronze table, and those that are `returned`. NULLs are
    counted in all `columns`. About `sample_rows` rows of each delivery are taken, with the `sampled_columns`.
    """

    source_row: tuple[str, str]
    last_batches: Mapping[int, int]
    returned: frozenset[DeliveryKey]
    columns: Sequence[str]
    sampled_columns: Sequence[str]
    sample_rows: int

    def includes(self, key: DeliveryKey) -> bool:
        source, batch = key
        return key == UNTRACED or key in self.returned or batch > self.last_batches.get(source, batch)


@dataclass(frozen=True)
class GroupSample:
    """What one row group has of each delivery in `keys`.

    `rows`, `candidates` and `nulls` have an entry for each key, which in `nulls` is a count for each column. For each
    row of the `sample`, `owners` has the place of its delivery in `keys`, and `draws` its hash, between 0 and 1.

    If the group has only one delivery, and more rows than its sample, `bounds` has the footer's range of each number
    and time.
    """

    keys: list[DeliveryKey]
    rows: Any
    candidates: Any
    nulls: Any
    sample: Any
    owners: Any
    draws: Any
    bounds: dict[str, tuple[float, float]]


def sample_file(staged: StagedFile, wanted: Wanted) -> list[GroupSample]:
    """Return the counts and the sample of each row group that has rows of a wanted delivery."""
    with staged.location.open() as stream:
        file = pq.ParquetFile(stream, metadata=staged.footer, **STREAMING)
        groups = (_RowGroup(staged, file, number) for number in range(file.num_row_groups))
        return [sample for group in groups if (sample := _sample_group(group, wanted))]


@dataclass(frozen=True)
class _RowGroup:
    staged: StagedFile
    file: Any
    number: int

    @property
    def rows(self) -> int:
        return int(self.staged.footer.row_group(self.number).num_rows)

    def statistics(self, column: str) -> Any:
        """The footer's statistics of the column, or None unless they have a count of NULLs."""
        found = self.staged.group_statistics(self.number, column)
        return found if found is not None and found.has_null_count else None

    def batches(self, columns: Sequence[str], rows: int) -> Iterator[tuple[int, Any]]:
        """Yield the batches that have the first `rows` rows, each with the number of its own first row."""
        start = 0
        for batch in self.file.iter_batches(_BATCH_ROWS, [self.number], list(columns), use_threads=False):
            yield start, batch
            start += len(batch)
            if start >= rows:
                return

    def numbers(self, column: str, rows: int) -> Any:
        """The first values of a column of whole numbers, with 0 for NULL."""
        chunks = [batch.column(0).fill_null(0).to_numpy() for _, batch in self.batches([column], rows)]
        return np.concatenate(chunks)[:rows]

    def constant(self, column: str, shift: int = 0) -> int | None:
        """The number that the footer shows all rows to have, without its last `shift` bits. 0 if all are NULL."""
        found = self.statistics(column)
        if found is not None and found.null_count == self.rows:
            return 0
        if found is None or found.null_count or not found.has_min_max or found.min >> shift != found.max >> shift:
            return None
        return int(found.min >> shift)


def _sample_group(group: _RowGroup, wanted: Wanted) -> GroupSample | None:
    table_column, position_column = wanted.source_row
    source, batch = group.constant(table_column), group.constant(position_column, PLACE_BITS)
    if source is not None and batch is not None:
        keys = [(source, batch)]
        if not wanted.includes(keys[0]):
            return None
        positions = group.numbers(position_column, min(group.rows, _MOST_CANDIDATES))
        owners, rows = np.zeros(len(positions), np.int32), np.array([group.rows])
    else:
        positions = group.numbers(position_column, group.rows)
        sources = group.numbers(table_column, group.rows) if source is None else np.full(group.rows, source)
        keys, owners = _deliveries(sources, positions >> PLACE_BITS)
        rows = np.bincount(owners)
    is_wanted = np.array([wanted.includes(key) for key in keys])
    if not is_wanted.any():
        return None

    is_candidate = is_wanted[owners]
    for large in np.flatnonzero(rows > _MOST_CANDIDATES):
        is_candidate[np.flatnonzero(owners == large)[_MOST_CANDIDATES:]] = False
    candidates = np.minimum(rows, _MOST_CANDIDATES)
    chosen = np.flatnonzero(is_candidate)
    draws = _draws(np.where(positions[chosen] > 0, positions[chosen] % 2**PLACE_BITS, chosen))
    is_drawn = draws * candidates[owners[chosen]] < wanted.sample_rows
    chosen = chosen[is_drawn]

    nulls = _count_nulls(group, wanted.columns, owners, rows)
    sample = _take(group, wanted.sampled_columns, chosen)
    bounds = _bounds(group, wanted.sampled_columns) if len(keys) == 1 and len(chosen) < group.rows else {}
    return GroupSample(keys, rows, candidates, nulls, sample, owners[chosen], draws[is_drawn], bounds)


def _deliveries(sources: Any, batches: Any) -> tuple[list[DeliveryKey], Any]:
    """Return the distinct deliveries of some rows, and for each row the place of its delivery among those."""
    starts = np.flatnonzero(np.r_[True, (sources[1:] != sources[:-1]) | (batches[1:] != batches[:-1])])
    numbers, of_source = np.unique(sources[starts], return_inverse=True)
    codes, of_run = np.unique(batches[starts] * len(numbers) + of_source, return_inverse=True)
    keys = list(zip(numbers[codes % len(numbers)].tolist(), (codes // len(numbers)).tolist(), strict=True))
    return keys, np.repeat(of_run, np.diff(np.r_[starts, len(sources)]))


def _draws(places: Any) -> Any:
    """Return a number between 0 and 1 for each place, which looks random and is always the same."""
    mixed = places.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return (mixed >> np.uint64(11)) / 2.0**53


def _count_nulls(group: _RowGroup, columns: Sequence[str], owners: Any, rows: Any) -> Any:
    """Return each delivery's NULLs in each column. A column is read only if the footer does not tell."""
    nulls, unknown = np.zeros((len(rows), len(columns)), np.int64), {}
    for place, name in enumerate(columns):
        found = group.statistics(name)
        if found is not None and found.null_count == group.rows:
            nulls[:, place] = rows
        elif found is not None and (len(rows) == 1 or not found.null_count):
            nulls[:, place] = found.null_count
        else:
            unknown[name] = place
    for start, batch in group.batches(list(unknown), group.rows) if unknown else ():
        for name, place in unknown.items():
            if len(rows) == 1:
                nulls[0, place] += batch[name].null_count
            else:
                is_null = batch[name].is_null().to_numpy(zero_copy_only=False)
                nulls[:, place] += np.bincount(owners[start : start + len(batch)][is_null], minlength=len(rows))
    return nulls


def _bounds(group: _RowGroup, columns: Sequence[str]) -> dict[str, tuple[float, float]]:
    """Return the least and the greatest value of each number and time, where the footer has two finite ones."""
    bounds = {}
    for name in columns:
        found, type_ = group.statistics(name), group.staged.schema.field(name).type
        if found is not None and found.has_min_max and kind_of(type_) in ("number", "time"):
            with contextlib.suppress(OverflowError, ValueError, pa.ArrowException):  # Python has no year 10000.
                low, high = as_numbers(pa.array([found.min, found.max], type_)).tolist()
                if math.isfinite(low) and math.isfinite(high):
                    bounds[name] = low, high
    return bounds


def _take(group: _RowGroup, columns: Sequence[str], chosen: Any) -> Any:
    """Return the rows with these ascending numbers, as an Arrow table."""
    schema = pa.schema([group.staged.schema.field(name) for name in columns])
    taken = []
    for start, batch in group.batches(columns, chosen[-1] + 1) if columns and len(chosen) else ():
        first, end = np.searchsorted(chosen, [start, start + len(batch)])
        plain = batch.select(columns).cast(schema)
        taken.append(plain if end - first == len(batch) else plain.take(chosen[first:end] - start))
    return pa.Table.from_batches(taken, schema)
