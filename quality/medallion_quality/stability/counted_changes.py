"""Anomalies in what is counted of a column: its NULLs, its distinct values, and its commonest values."""

from statistics import median

from medallion_quality.stability.anomaly import Anomaly
from medallion_quality.stability.comparison import Comparison, Observation, hides_values, share_distance
from medallion_quality.stability.profile import COMMON_VALUES, ColumnProfile
from medallion_quality.stability.wording import number, percent, quoted, usual_range

_TIME_NAMES = set("jan feb mar apr may jun jul aug sep oct nov dec mon tue wed thu fri sat sun".split())


def null_anomaly(comparison: Comparison) -> Anomaly | None:
    """Find a share of NULLs that has jumped or dropped."""

    def share(observation: Observation) -> float:
        return observation.column.nulls / observation.profile.rows

    def distance(one: Observation, other: Observation) -> float:
        return abs(share_distance(share(one), share(other)))

    now = comparison.now
    # However much the share varies, a column that is usually half full or more does not become empty by chance.
    is_emptied = (
        share(now) == 1
        and now.profile.rows >= 10
        and all(share(each) < 0.95 for each in comparison.each_earlier())
        and len(comparison.earlier) >= comparison.settings.min_history
        and median(map(share, comparison.earlier)) <= 0.5
    )
    if not is_emptied and not comparison.is_far(distance, smallest=0.2, chance=0.55, size=now.profile.rows):
        return None
    usual = usual_range(map(share, comparison.earlier), percent)
    return comparison.anomaly("nulls", f"is NULL in {percent(share(now))} of {now.profile.delivery}; usually {usual}")


def duplicate_anomaly(comparison: Comparison) -> Anomaly | None:
    """Find repeated values in a column whose values are usually unique."""

    def share(observation: Observation) -> float:
        return 1 - observation.column.distinct / observation.column.sampled

    def distance(one: Observation, other: Observation) -> float | None:
        return share_distance(share(one), share(other)) if one.column.sampled and other.column.sampled else None

    now = comparison.now
    if now.column.distinct == 1 or not comparison.is_far(distance, smallest=0.1, chance=0.35):
        return None
    shares = [share(each) for each in comparison.with_values if each.column.sampled > 1]
    if not shares or median(shares) > 0.002:
        return None
    finding = f"repeats an earlier value in {percent(share(now))} of {now.profile.delivery}"
    return comparison.anomaly("duplicates", f"{finding}; usually {usual_range(shares, percent)}")


def constant_anomaly(comparison: Comparison) -> Anomaly | None:
    """Find a column that has collapsed to one value."""
    column, delivery = comparison.column, comparison.now.profile.delivery
    if column.distinct != 1 or any(
        each.column.distinct == 1 < each.column.sampled for each in comparison.each_earlier()
    ):
        return None
    if not comparison.is_far(_rise_of_top_share, smallest=0.2, chance=0.55):
        return None
    usual = usual_range((each.column.distinct for each in comparison.with_values), number)
    value = column.common[0].value if column.common else None
    without_values = f"has only one value in {delivery}; usually {usual} values"
    finding = without_values if value is None else f"is always {quoted(value)} in {delivery}; usually {usual} values"
    return comparison.anomaly("constant", finding, without_values)


def takeover_anomaly(comparison: Comparison) -> Anomaly | None:
    """Find a value that is far more common than usual. In a sensitive column, only the top share can be compared."""
    column, delivery = comparison.column, comparison.now.profile.delivery
    for value, share in column.common[:3]:
        if share < 0.15:
            break
        if value is None:
            if not comparison.is_far(_rise_of_top_share, smallest=0.3, chance=0.6):
                break
            usual = usual_range((_top_share(each.column) for each in comparison.with_values), percent)
            return comparison.anomaly("values", f"has one value in {percent(share)} of {delivery}; usually {usual}")
        if _has_moved(comparison, value, share):
            usual = _usual_share(comparison, value)
            figures = f"in {percent(share)} of {delivery}; usually {usual}"
            return comparison.anomaly("values", f"is {quoted(value)} {figures}", f"has one value {figures}")
    return None


def vanished_anomaly(comparison: Comparison) -> Anomaly | None:
    """Find a value that was common in every comparable delivery, and is now missing or nearly so."""
    column, delivery = comparison.column, comparison.now.profile.delivery
    earlier = (each.column for each in comparison.each_earlier())
    nearest = next((each for each in earlier if each.sampled and not hides_values(each)), None)
    if nearest is None or hides_values(column) or (nearest.distinct == 1 and comparison.is_label):
        return None
    listed = {common.value for common in column.common}
    at_most = _unlisted_share(column)
    for value, share in nearest.common:
        if value is None or value in listed or share < max(0.03, 4 * at_most):
            continue
        shares = _earlier_shares(comparison, value)
        chance_of_none = (1 - median(shares)) ** (column.sampled / comparison.settings.tolerance)
        is_chance = chance_of_none > 1 / (100 * len(comparison.now.profile.columns))
        is_always_common = min(shares) > max(3 * at_most, median(shares) / 10)
        is_known = len(shares) >= comparison.settings.min_history and not comparison.history.is_new_slot
        if is_known and is_always_common and not is_chance and not comparison.is_label:
            seen = f"at most {percent(at_most)}" if at_most else "0%"
            figures = f"in {seen} of {delivery}; usually {usual_range(shares, percent)}"
            return comparison.anomaly("values", f"is {quoted(value)} {figures}", f"has a common value {figures}")
    return None


def _has_moved(comparison: Comparison, value: str, share: float) -> bool:
    """Return whether `value` has a share far above its usual one, in a column whose common values usually last."""

    def distance(one: Observation, other: Observation) -> float | None:
        if not one.column.common or not other.column.sampled or hides_values(one.column) or hides_values(other.column):
            return None
        # Between earlier deliveries, the change of their own commonest value shows how much values come and go.
        text, own = (value, share) if one is comparison.now else one.column.common[0]
        return share_distance(own, _listed_share(other.column, text) or _unlisted_share(other.column))

    # A date, a month or a batch number that labels a delivery is bound to change. A currency or a country is not.
    may_name_a_time = any(map(str.isdigit, value)) or value[:3].lower() in _TIME_NAMES
    if comparison.column.kind == "time" or (may_name_a_time and comparison.is_label):
        return False
    return comparison.is_far(distance, smallest=0.3, chance=0.6)


def _rise_of_top_share(one: Observation, other: Observation) -> float | None:
    if not one.column.sampled or other.column.sampled < 2:
        return None
    return share_distance(_top_share(one.column), _top_share(other.column))


def _top_share(column: ColumnProfile) -> float:
    return column.common[0].share if column.common else 1 / column.sampled


def _earlier_shares(comparison: Comparison, value: str) -> list[float]:
    return [_listed_share(each.column, value) for each in comparison.with_values if not hides_values(each.column)]


def _listed_share(column: ColumnProfile, value: str | None) -> float:
    for common in column.common:
        if common.value == value:
            return common.share
    return 0


def _unlisted_share(column: ColumnProfile) -> float:
    """Return the largest share that a value can have without being among the column's common values."""
    if column.distinct == len(column.common):
        return 0
    # A list that is not full leaves out only values that occur once.
    return column.common[-1].share if len(column.common) == COMMON_VALUES else 1 / column.sampled


def _usual_share(comparison: Comparison, value: str) -> str:
    shares = _earlier_shares(comparison, value)
    at_most = median(_unlisted_share(each.column) for each in comparison.with_values)
    return f"at most {percent(at_most)}" if at_most > median(shares) else usual_range(shares, percent)
