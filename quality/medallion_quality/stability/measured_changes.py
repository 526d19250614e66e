"""Anomalies in what is measured of a column: its numbers, its dates, and the length and form of its text."""

import math
import re
from collections.abc import Callable
from itertools import pairwise

from medallion_quality.stability.anomaly import Anomaly
from medallion_quality.stability.comparison import Comparison, Distance, Observation, hides_values
from medallion_quality.stability.figures import pattern_of
from medallion_quality.stability.profile import ColumnProfile, Quantiles
from medallion_quality.stability.wording import day, number, quoted, usual_range

YEAR_IN_SECONDS = 366 * 24 * 3600


def scale_anomaly(comparison: Comparison) -> Anomaly | None:
    """Find numbers that are several times larger or smaller than usual, as after a change of unit."""
    quantiles = comparison.column.quantiles
    if comparison.column.kind != "number" or quantiles is None:
        return None
    size = abs(quantiles.p05) + abs(quantiles.p95)
    chance = 0.8 * _width(quantiles) / size if size else 0
    if not comparison.is_far(_between(_scale_distance), smallest=math.log(1.4), chance=min(chance, 1)):
        return None
    # A day of the month falls from 31 to 1, and a counter can be far ahead after a gap in the history.
    if _advances(comparison) and not comparison.is_far(_between(_scale_distance), smallest=math.log(60), chance=0):
        return None
    without_values = f"has values of another size than usual in {comparison.now.profile.delivery}"
    return comparison.anomaly("scale", _quantile_finding(comparison, quantiles, "", number), without_values)


def shift_anomaly(comparison: Comparison) -> Anomaly | None:
    """Find numbers that have moved up or down, or dates that are more than a year from the usual ones."""
    column, delivery = comparison.column, comparison.now.profile.delivery
    if column.quantiles is None:
        return None
    if column.kind == "time" and comparison.is_far(_between(_years_apart), smallest=1.5, chance=0):
        finding = _quantile_finding(comparison, column.quantiles, "", day)
        return comparison.anomaly("shift", finding, f"has dates far from the usual ones in {delivery}")
    if column.kind != "number" or (column.distinct == 1 and comparison.is_label):
        return None
    if not comparison.is_far(_between(_shift_distance), smallest=0.25, chance=0.45) or _advances(comparison):
        return None
    finding = _quantile_finding(comparison, column.quantiles, "", number)
    return comparison.anomaly("shift", finding, f"has higher or lower values than usual in {delivery}")


def length_anomaly(comparison: Comparison) -> Anomaly | None:
    """Find text that is longer or shorter than usual."""
    column = comparison.column
    if column.kind != "text" or column.quantiles is None:
        return None
    if not comparison.is_far(_between(_length_distance), smallest=0.3, chance=0.6):
        return None
    # A label such as a month's name changes its length by itself, and so does a counter.
    if comparison.is_label or _has_gained_digits(comparison, column.quantiles):
        return None
    without_values = f"has text of another length than usual in {comparison.now.profile.delivery}"
    return comparison.anomaly(
        "format", _quantile_finding(comparison, column.quantiles, " length", number), without_values
    )


def pattern_anomaly(comparison: Comparison) -> Anomaly | None:
    """Find text that is written in a new way, such as 03/04/2013 for 2013-03-04, or jfk for JFK."""

    def distance(one: Observation, other: Observation) -> float | None:
        patterns, known = _patterns(one.column), _patterns(other.column)
        if not patterns or not known:
            return None
        return sum(share for pattern, share in patterns.items() if pattern not in known) / sum(patterns.values())

    column, delivery = comparison.column, comparison.now.profile.delivery
    if column.kind != "text" or not _patterns(column) or not comparison.is_far(distance, smallest=0.6, chance=0.45):
        return None
    usual = next(each.column for each in comparison.each_earlier() if _patterns(each.column))
    new = next(pattern for pattern in _patterns(column) if pattern not in _patterns(usual))
    finding = f"is written like {_example(column, new)} in {delivery}"
    usually = f"usually like {_example(usual, next(iter(_patterns(usual))))}"
    return comparison.anomaly("format", f"{finding}; {usually}", f"is written in another way than usual in {delivery}")


def _between(distance: Callable[[Quantiles, Quantiles], float | None]) -> Distance:
    """Return the distance between two observations that is `distance` between their quantiles."""

    def between(one: Observation, other: Observation) -> float | None:
        if one.column.quantiles is None or other.column.quantiles is None:
            return None
        return distance(one.column.quantiles, other.column.quantiles)

    return between


def _centre(quantiles: Quantiles) -> float:
    return (quantiles.p05 + quantiles.p25 + quantiles.median + quantiles.p75 + quantiles.p95) / 5


def _width(quantiles: Quantiles) -> float:
    return (quantiles.p95 - quantiles.p05) or (quantiles.maximum - quantiles.minimum)


def _scale_distance(one: Quantiles, other: Quantiles) -> float | None:
    """Return the logarithm of the factor by which both the quartiles and the tails differ.

    The tails alone count for a fifth, as they are all that moves when only some rows have another unit.
    """
    tails, other_tails = abs(one.p05) + abs(one.p95), abs(other.p05) + abs(other.p95)
    if not tails or not other_tails:
        return None
    of_tails = abs(math.log(tails) - math.log(other_tails))
    middle, other_middle = (abs(each.p25) + abs(each.median) + abs(each.p75) for each in (one, other))
    of_middle = abs(math.log(middle) - math.log(other_middle)) if middle and other_middle else 0
    return max(min(of_middle, of_tails), of_tails / 5)


def _shift_distance(one: Quantiles, other: Quantiles) -> float:
    """Return the distance between the centres, in widths of the wider of the two."""
    width = max(_width(one), _width(other)) or max(abs(one.median), abs(other.median))
    return abs(_centre(one) - _centre(other)) / width if width else 0


def _length_distance(one: Quantiles, other: Quantiles) -> float:
    return abs(_centre(one) - _centre(other)) / max(min(_width(one), _width(other)), 2)


def _years_apart(one: Quantiles, other: Quantiles) -> float:
    return abs(one.median - other.median) / max(YEAR_IN_SECONDS, _width(other))


def _advances(comparison: Comparison) -> bool:
    """Return whether the column changes by itself: it labels each delivery, or it rises with nearly every one."""
    medians = [each.column.quantiles.median for each in comparison.with_values if each.column.quantiles]
    rises = sum(later > earlier for earlier, later in pairwise(medians))
    return comparison.is_label or rises >= 0.85 * (len(medians) - 1)


def _has_gained_digits(comparison: Comparison, lengths: Quantiles) -> bool:
    """Return whether the text ends in a counter, as order-1003 does, that has gained a digit or two."""
    nearest = next(each for each in comparison.each_earlier() if each.column.quantiles)
    gained = lengths.median - (nearest.column.quantiles or lengths).median
    if nearest.profile.moment > comparison.now.profile.moment:
        gained = -gained
    values = [common.value or "" for common in comparison.column.common + nearest.column.common]
    counters = [re.fullmatch(r"(|.*[^0-9])[1-9][0-9]*", value) for value in values]
    prefixes = {counter[1] if counter else None for counter in counters}
    # A unique column has no common values to go by, and is given the benefit of the doubt.
    return 0 <= gained <= 2 and len(prefixes) <= 1 and None not in prefixes


def _patterns(column: ColumnProfile) -> dict[str, float]:
    """Return the shares of a column's patterns. That of the first rows stands for all uncommon values."""
    if hides_values(column):
        return {}
    shares: dict[str, float] = {}
    for value, share in column.common:
        pattern = pattern_of(value or "")
        shares[pattern] = shares.get(pattern, 0) + share
    if column.pattern is not None and (rest := 1 - sum(shares.values())) > 0.01:
        shares[column.pattern] = shares.get(column.pattern, 0) + rest
    return shares if sum(shares.values()) >= 0.1 else {}


def _example(column: ColumnProfile, pattern: str) -> str:
    """Return a common value with this pattern in quotes, or the pattern itself if there is no such value."""
    values = (value for value, _ in column.common if value is not None and pattern_of(value) == pattern)
    return quoted(next(values, pattern))


def _quantile_finding(comparison: Comparison, now: Quantiles, of_what: str, written: Callable[[float], str]) -> str:
    """Return a finding about the median, or about an outer percentile if the median is within its usual range."""
    earlier = [each.column.quantiles for each in comparison.with_values if each.column.quantiles]
    findings = []
    for name, field in (("median", "median"), ("95th percentile", "p95"), ("5th percentile", "p05")):
        figure, figures = getattr(now, field), [getattr(each, field) for each in earlier]
        usual = usual_range(figures, written)
        findings.append(
            f"has a {name}{of_what} of {written(figure)} in {comparison.now.profile.delivery}; usually {usual}"
        )
        if not min(figures) <= figure <= max(figures):
            return findings[-1]
    return findings[0]
