"""The profile of a delivery: its number of rows, and a few figures for each column."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, NamedTuple

import pyarrow as pa

from medallion_quality.stability import figures

ColumnKind = Literal["number", "time", "text", "boolean", "other"]

COMMON_VALUES = 10
QUANTILE_SHARES = (0.0, 0.05, 0.25, 0.5, 0.75, 0.95, 1.0)


class Quantiles(NamedTuple):
    """The range, the centre and the spread of some numbers."""

    minimum: float
    p05: float
    p25: float
    median: float
    p75: float
    p95: float
    maximum: float


class CommonValue(NamedTuple):
    """A frequent value as text, and its share of the sampled values. The value is None in a sensitive column."""

    value: str | None
    share: float


@dataclass(frozen=True)
class ColumnProfile:
    """The figures of one column in one delivery.

    `nulls` counts all rows. The other figures describe `sampled` values, none of which is NULL.

    `quantiles` are those of the finite values of a number, of a date's or timestamp's seconds since 1970, and of a
    text's length. `common` has the most frequent values, the commonest first. A column of the kind "other", such
    as a struct, has only `nulls`. `pattern` says how text is written, such as "A-9" for AB-1234, if the first few
    values agree.
    """

    name: str
    kind: ColumnKind
    nulls: int
    sampled: int = 0
    distinct: int = 0
    quantiles: Quantiles | None = None
    common: tuple[CommonValue, ...] = ()
    sensitive: bool = False
    pattern: str | None = None

    def without_values(self) -> "ColumnProfile":
        """Return the figures that a sensitive column may have: those that give away no value."""
        shares = tuple(CommonValue(None, common.share) for common in self.common)
        return replace(self, quantiles=None, common=shares, sensitive=True, pattern=None)


@dataclass(frozen=True)
class Profile:
    """A delivery's rows as they reached a table's rules, the kept and the rejected alike.

    `delivery` is the name that users know, such as a file's path. `moment` is the time that the delivery is about.
    """

    delivery: str
    moment: datetime
    rows: int
    columns: tuple[ColumnProfile, ...] = ()

    def column(self, name: str) -> ColumnProfile | None:
        """Return the figures of the column `name`, or None if the delivery had no such column."""
        return next((column for column in self.columns if column.name == name), None)


def profile_of(rows: pa.Table, delivery: str, moment: datetime, sensitive: Collection[str] = ()) -> Profile:
    """Return the profile of a delivery that has these rows."""
    columns = [
        measure_column(name, rows[name], [rows.num_rows], [rows[name].null_count])[0] for name in rows.column_names
    ]
    shown = tuple(column.without_values() if column.name in sensitive else column for column in columns)
    return Profile(delivery, moment, rows.num_rows, shown)


def measure_column(
    name: str, sample: pa.ChunkedArray, sizes: Sequence[int], nulls: Sequence[int]
) -> list[ColumnProfile]:
    """Return a column's figures for each of some deliveries.

    `sample` has rows of the first delivery, then rows of the second and so on, and `sizes` says how many of each.
    `nulls` has each delivery's exact number of NULLs. That is the only figure if Arrow cannot work with the values.
    """
    kind = kind_of(sample.type)
    only_nulls = [ColumnProfile(name, kind, count) for count in nulls]
    if kind == "other" or sample.null_count == len(sample):
        return only_nulls
    samples = figures.Samples(sizes)
    try:
        values = sample.combine_chunks()
        frequencies = figures.frequencies(values, samples, COMMON_VALUES)
        quantiles = [None] * len(sizes) if kind == "boolean" else figures.quantiles(values, samples, QUANTILE_SHARES)
        patterns = figures.shared_patterns(values, sizes) if kind == "text" else [None] * len(sizes)
    except (pa.ArrowException, ValueError):
        return only_nulls
    measured = []
    for null_count, frequency, numbers, pattern in zip(nulls, frequencies, quantiles, patterns, strict=True):
        sampled, distinct, counts = frequency
        common = tuple([CommonValue(value, count / sampled) for value, count in counts])
        spread = Quantiles(*numbers) if numbers else None
        measured.append(ColumnProfile(name, kind, null_count, sampled, distinct, spread, common, pattern=pattern))
    return measured


def kind_of(type_: pa.DataType) -> ColumnKind:
    if pa.types.is_integer(type_) or pa.types.is_floating(type_) or pa.types.is_decimal(type_):
        return "number"
    if pa.types.is_date(type_) or pa.types.is_timestamp(type_):
        return "time"
    if pa.types.is_string(type_) or pa.types.is_large_string(type_):
        return "text"
    return "boolean" if pa.types.is_boolean(type_) else "other"
