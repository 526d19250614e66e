"""Whether a delivery has too few or too many rows for its place in the calendar."""

import math
from calendar import SATURDAY
from datetime import datetime, timedelta
from itertools import combinations, pairwise
from statistics import median

from medallion_quality.stability.anomaly import Anomaly
from medallion_quality.stability.history import PEERS, History, turn_of_month
from medallion_quality.stability.profile import Profile
from medallion_quality.stability.wording import number, usual_range

# A delivery may always have this many times more, or fewer, rows than expected.
SMALLEST_FACTOR = 1.7
# The months and days on which much of the world does not work.
HOLIDAYS = {(12, 24), (12, 25), (12, 26), (12, 31), (1, 1)}


def row_count_anomaly(profile: Profile, history: History, tolerance: float) -> Anomaly | None:
    """Return an anomaly if the number of rows is far from every number that the history makes plausible."""
    peers = _peers(history, profile.moment)
    expected = _expected_rows(peers, profile.moment)
    floor = tolerance * math.log(SMALLEST_FACTOR)
    if any(_ratio(profile.rows, count) <= floor for count in (expected, *_latest_counts(history, peers))):
        return None
    ranges = _plausible_ranges(history, peers, expected)
    nearest = min((min(max(profile.rows, low), high) for low, high in ranges), key=lambda n: _ratio(n, profile.rows))
    if _ratio(profile.rows, nearest) <= max(floor, tolerance * 2.5 * _usual_change(history, expected)):
        return None
    # A small count varies by chance, unless the table has shown that it does not.
    is_fixed = len(history.profiles) >= 10 and len({each.rows for each in history.profiles[:20]}) == 1
    if not is_fixed and abs(math.sqrt(profile.rows) - math.sqrt(nearest)) <= tolerance * 1.8:
        return None
    rows = "1 row" if profile.rows == 1 else f"{profile.rows:,} rows"
    sentence = f"{profile.delivery} has {rows}; usually {usual_range((peer.rows for peer in peers), number)}"
    return Anomaly(None, "rows", sentence, sentence)


def _ratio(rows: float, other: float) -> float:
    """Return how far apart two counts are, as the logarithm of their ratio."""
    return abs(math.log((rows + 0.5) / (other + 0.5)))


def _peers(history: History, moment: datetime, before: datetime | None = None) -> list[Profile]:
    """Return the few deliveries that are most like one at `moment`: of its weekday and hour, if there are enough."""

    def usable(profiles: list[Profile]) -> list[Profile]:
        earlier = profiles if before is None else [each for each in profiles if each.moment < before]
        ordinary = [each for each in earlier[: 3 * PEERS] if not turn_of_month(each.moment)]
        return (ordinary or earlier)[:PEERS]

    if len(peers := usable(history.at_slot(moment))) >= 2:
        return peers
    return usable(history.on_like_days(moment)) or usable(history.profiles)


def _expected_rows(peers: list[Profile], moment: datetime) -> float:
    """Return the median of the peers' rows, after carrying each forward to `moment` at their median rate of growth."""
    days = [(moment - peer.moment) / timedelta(days=1) for peer in peers]
    levels = [math.log(peer.rows + 0.5) for peer in peers]
    pairs = combinations(zip(days, levels, strict=True), 2)
    rates = [(level - other) / (other_age - age) for (age, level), (other_age, other) in pairs if age != other_age]
    # Growth counts only if nearly every pair of peers agrees on its direction, and never for more than a factor of 3.
    is_steady = len(rates) >= 3 and abs(sum((rate > 0) - (rate < 0) for rate in rates)) >= 0.8 * len(rates)
    rate = median(rates) if is_steady else 0
    growth = max(-1.1, min(1.1, rate * median(days)))
    return max(0, math.exp(median(levels) + growth) - 0.5)


def _latest_counts(history: History, peers: list[Profile]) -> list[int]:
    """Return the rows of the nearest peer, and of any others that share its moment, as files of several shops do."""
    same_slot = history.at_slot(history.moment)
    latest = [peers[0], *same_slot[:1], *(each for each in same_slot[:30] if each.moment == peers[0].moment)]
    if history.is_new_slot:
        latest += history.profiles[:2]
    return [each.rows for each in latest]


def _plausible_ranges(history: History, peers: list[Profile], expected: float) -> list[tuple[float, float]]:
    """Return the ranges of rows that would be no surprise. Most are a single number."""
    moment = history.moment
    counts = [expected, median(peer.rows for peer in peers)]
    if history.is_continuous:
        counts += [each.rows for each in history.profiles[:20]]
    for accepted in history.accepted:
        counts += _at_level_of(accepted, history)
    ranges = [(count, count) for count in counts]
    is_first_weekend = moment.weekday() >= SATURDAY and not history.at_slot(moment)
    if history.is_new_slot and (is_first_weekend or not history.on_like_days(moment)):
        ranges.append(_range_at_new_slot(history))
    if history.has_weekdays and not history.is_continuous and turn_of_month(moment):
        ranges.append((expected, expected * _rise_at_turn_of_month(history)))
    if (moment.month, moment.day) in HOLIDAYS and history.has_weekdays and not history.is_continuous:
        ranges.append((expected / 5, expected))
    return ranges


def _range_at_new_slot(history: History) -> tuple[float, float]:
    """Return the wide range for a time that the table hardly knows, such as its first Saturday or its first noon."""
    counts = [each.rows for each in history.profiles]
    # In its first three days, a table with several deliveries a day may not have seen a busy hour of a workday.
    if history.has_hours and abs(history.moment - history.profiles[-1].moment) < timedelta(days=3):
        return 0, math.inf
    return min(counts) / 30, max(counts) * 2


def _at_level_of(accepted: Profile, history: History) -> list[float]:
    """Return the rows to expect if the change that was accepted has lasted: in proportion, or the very same number."""
    then = _peers(history, accepted.moment, before=accepted.moment)
    now = _peers(history, history.moment, before=accepted.moment)
    if not then or not now:
        return [accepted.rows]
    change = (accepted.rows + 0.5) / (median(each.rows for each in then) + 0.5)
    return [accepted.rows, change * median(each.rows for each in now)]


def _rise_at_turn_of_month(history: History) -> float:
    """Return how many times the expected rows this day of the month may have, going by earlier months."""
    day = turn_of_month(history.moment)
    rises = [1.0]
    earlier = [each for each in history.at_turn_of_month if turn_of_month(each.moment) == day][:6]
    for profile in earlier or history.at_turn_of_month[:6]:
        around = sorted(history.at_slot(profile.moment), key=lambda each: abs(each.moment - profile.moment))
        ordinary = [each for each in around if not turn_of_month(each.moment)][:3] or _peers(history, profile.moment)
        rises.append((profile.rows + 0.5) / (median(each.rows for each in ordinary) + 0.5))
    # The table has to see such a day in two months before it can tell that the day is an ordinary one.
    if len({each.moment.month for each in earlier}) < 2:
        rises.append(2.3 if earlier or day == "closing day" else 5)
    return max(rises)


def _usual_change(history: History, expected: float) -> float:
    """Return the ratio that three in four deliveries of about this size keep to the previous one of their slot."""
    changes: list[float] = []
    for moment in {history.slot(each.moment): each.moment for each in history.profiles[:48]}.values():
        same_slot = history.at_slot(moment)
        peers = same_slot if len(same_slot) >= 3 else history.on_like_days(moment)
        counts = [each.rows for each in peers[:12]]
        changes += [_ratio(one, other) for one, other in pairwise(counts) if max(one, other) > expected / 4]
    return sorted(changes)[len(changes) * 3 // 4] if changes else 0
