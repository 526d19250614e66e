"""Measuring one column in the samples of many deliveries at once.

The values are laid out as a matrix with one row for each delivery. NumPy then sorts and counts all of them in a few
calls, so a load of thousands of small files costs little more than one file with as many rows.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_LONGEST_TEXT = 100
_ROWS_FOR_PATTERN = 5
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_SECONDS_PER_DAY = 86_400


class Samples:
    """Where the rows of some deliveries are in one array: they follow each other, and have these `sizes`."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self._is_filled = np.arange(max([1, *sizes])) < np.array(sizes)[:, None]

    def sorted_matrix(self, numbers: Any) -> Any:
        """Return each delivery's numbers as a sorted row. NaN stands for no number, and comes last."""
        matrix = np.full(self._is_filled.shape, np.nan, numbers.dtype)
        matrix[self._is_filled] = numbers
        matrix.sort(axis=1)
        return matrix


def quantiles(column: Any, samples: Samples, shares: Sequence[float]) -> list[list[float] | None]:
    """Return each delivery's quantiles of `as_numbers`, or None if it has no finite number."""
    numbers = as_numbers(column)
    matrix = samples.sorted_matrix(np.where(np.isfinite(numbers), numbers, np.nan))
    counts = np.count_nonzero(~np.isnan(matrix), axis=1)
    places = np.rint(np.outer(np.maximum(counts - 1, 0), shares)).astype(int)
    found = np.take_along_axis(matrix, places, axis=1).tolist()
    return [row if count else None for row, count in zip(found, counts, strict=True)]


def shared_patterns(column: Any, sizes: Sequence[int]) -> list[str | None]:
    """Return for each delivery the pattern of its first few texts, or None if they do not have the same pattern."""
    shared, start = [], 0
    for size in sizes:
        texts = [text for text in column.slice(start, min(size, _ROWS_FOR_PATTERN)).to_pylist() if text is not None]
        patterns = {pattern_of(text[:_LONGEST_TEXT]) for text in texts}
        shared.append(patterns.pop() if len(texts) >= 3 and len(patterns) == 1 else None)
        start += size
    return shared


@lru_cache(maxsize=4096)
def pattern_of(text: str) -> str:
    """Return how a text is written: a number becomes 9, and any other word becomes A, a or Aa by its case."""

    def form(match: re.Match[str]) -> str:
        word = match[0]
        return "9" if word.isdigit() else "A" if word.isupper() else "a" if word.islower() else "Aa"

    return re.sub(r"[^\W_]+", form, text)


def as_numbers(column: Any) -> Any:
    """Return the values as floats, with NaN for NULL. A time is its seconds since 1970, and a text its length."""
    scale = 1.0
    if pa.types.is_timestamp(column.type):
        column, scale = column.cast(pa.int64()), 1 / _PER_SECOND[column.type.unit]
    elif pa.types.is_date(column.type):
        column, scale = column.cast(pa.date32()).cast(pa.int32()), _SECONDS_PER_DAY
    elif pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        column = pc.utf8_length(column)
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False) * scale


def frequencies(column: Any, samples: Samples, most: int) -> list[tuple[int, int, list[tuple[str, int]]]]:
    """Return for each delivery: how many values it has, how many distinct ones, and the `most` common with counts.

    Among more than `most` distinct values, one that occurs only once is not common. A long text is cut short.
    """
    encoded = column.dictionary_encode()
    matrix = samples.sorted_matrix(encoded.indices.cast(pa.float64()).to_numpy(zero_copy_only=False))
    deliveries, width = matrix.shape
    has_value = ~np.isnan(matrix)

    # A run is a stretch of equal values in a sorted row. Its length is how often that value occurs.
    starts, ends = has_value.copy(), has_value.copy()
    differs = matrix[:, 1:] != matrix[:, :-1]
    starts[:, 1:] &= differs
    ends[:, :-1] &= differs
    first = np.flatnonzero(starts)
    lengths, delivery = np.flatnonzero(ends) - first + 1, first // width
    distinct = np.bincount(delivery, minlength=deliveries)

    runs = np.flatnonzero((lengths > 1) | (distinct[delivery] <= most))
    runs = runs[np.argsort(delivery[runs] * (width + 1) - lengths[runs], kind="stable")]
    rank = np.arange(len(runs)) - np.searchsorted(delivery[runs], delivery[runs])
    runs = runs[rank < most]
    values = encoded.dictionary.take(matrix.ravel()[first[runs]].astype(np.int64))
    texts = pc.utf8_slice_codeunits(values.cast(pa.string()), 0, _LONGEST_TEXT).to_pylist()

    pairs = list(zip(texts, lengths[runs].tolist(), strict=True))
    bounds = np.searchsorted(delivery[runs], np.arange(deliveries + 1)).tolist()
    common = [pairs[bounds[number] : bounds[number + 1]] for number in range(deliveries)]
    return list(zip(has_value.sum(axis=1).tolist(), distinct.tolist(), common, strict=True))
