"""Putting the counts and samples of all staged files together, to get the figures of each delivery."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from medallion_assets.catalog.profiles.delivery import DeliveryKey
from medallion_assets.update.profiling.sampling import Wanted, sample_file
from medallion_quality.stability.profile import ColumnProfile, Quantiles, measure_column
from medallion_resources.delta.protocol.file_jobs import map_files
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.engines.engine import Engine

_MOST_SAMPLE_ROWS, _FEWEST_SAMPLE_ROWS = 2000, 200
# Values are rows times columns. Samples get smaller to stay within these.
_VALUES_PER_DELIVERY, _VALUES_PER_UPDATE = 200_000, 8_000_000
_VALUES_PER_CHUNK = 16_000


@dataclass(frozen=True)
class Measured:
    """A delivery's number of rows, and the figures of its columns."""

    rows: int
    columns: tuple[ColumnProfile, ...]


def sample_rows(deliveries: int, columns: int) -> int:
    """How many rows of each delivery to sample. A wide table and a load of many files take fewer."""
    values = min(_VALUES_PER_DELIVERY, _VALUES_PER_UPDATE // max(deliveries, 1))
    return max(_FEWEST_SAMPLE_ROWS, min(_MOST_SAMPLE_ROWS, values // max(columns, 1)))


def measure(engine: Engine, files: Sequence[StagedFile], wanted: Wanted) -> dict[DeliveryKey, Measured]:
    """Return the figures of each wanted delivery that has rows in the files."""
    by_file = map_files(engine, partial(sample_file, wanted=wanted), files, wanted.source_row)
    groups = [group for in_file in by_file for group in in_file]
    if not groups:
        return {}
    keys = sorted({key for group in groups for key in group.keys})
    numbers = {key: number for number, key in enumerate(keys)}
    rows, candidates = np.zeros(len(keys), np.int64), np.zeros(len(keys), np.int64)
    nulls = np.zeros((len(keys), len(wanted.columns)), np.int64)
    owners_by_group = []
    for group in groups:
        in_group = np.array([numbers[key] for key in group.keys])
        rows[in_group] += group.rows
        candidates[in_group] += group.candidates
        nulls[in_group] += group.nulls
        owners_by_group.append(in_group[group.owners])

    # Each row group has drawn as if it had all of a delivery's rows. Keep what a draw from all rows would have taken.
    owners, draws = np.concatenate(owners_by_group), np.concatenate([group.draws for group in groups])
    chosen = np.flatnonzero(draws * candidates[owners] < wanted.sample_rows)
    chosen = chosen[np.argsort(owners[chosen], kind="stable")]
    # Rows that were made of one source row are drawn together, and there may be very many.
    rank = np.arange(len(chosen)) - np.searchsorted(owners[chosen], owners[chosen])
    chosen = chosen[rank < 2 * wanted.sample_rows]
    sizes = np.bincount(owners[chosen], minlength=len(keys)).tolist()

    sample, order = pa.concat_tables([group.sample for group in groups]), pa.array(chosen)
    sampled, by_column = set(wanted.sampled_columns), []
    for name, counts in zip(wanted.columns, nulls.T.tolist(), strict=True):
        if name in sampled:
            by_column.append(_measure_in_chunks(name, sample[name].take(order), sizes, counts))
        else:
            by_column.append([ColumnProfile(name, "other", count) for count in counts])
    columns = {key: [column[number] for column in by_column] for key, number in numbers.items()}
    for group in (group for group in groups if group.bounds):
        columns[group.keys[0]] = [_widened(each, group.bounds.get(each.name)) for each in columns[group.keys[0]]]
    return {key: Measured(int(rows[numbers[key]]), tuple(columns[key])) for key in keys if wanted.includes(key)}


def _measure_in_chunks(name: str, sample: Any, sizes: Sequence[int], nulls: Sequence[int]) -> list[ColumnProfile]:
    """Measure a few deliveries at a time. Distinct values are found much faster while they fit the CPU's cache."""
    step, starts = max(1, _VALUES_PER_CHUNK // max(1, *sizes)), [0, *itertools.accumulate(sizes)]
    measured = []
    for first in range(0, len(sizes), step):
        end = min(first + step, len(sizes))
        measured += measure_column(name, sample[starts[first] : starts[end]], sizes[first:end], nulls[first:end])
    return measured


def _widened(column: ColumnProfile, bounds: tuple[float, float] | None) -> ColumnProfile:
    """Return the figures with a range that includes these bounds, which the sample may have missed."""
    if column.quantiles is None or bounds is None:
        return column
    minimum, *inner, maximum = column.quantiles
    return replace(column, quantiles=Quantiles(*[min(minimum, bounds[0]), *inner, max(maximum, bounds[1])]))
