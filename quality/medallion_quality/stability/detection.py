"""Finding the anomalies of one delivery, or of many that arrive together."""

from collections import deque
from collections.abc import Collection, Sequence

from medallion_quality.stability import counted_changes, measured_changes
from medallion_quality.stability.anomaly import Anomaly
from medallion_quality.stability.comparison import Comparison
from medallion_quality.stability.history import HISTORY_LENGTH, History, Precedent
from medallion_quality.stability.profile import Profile
from medallion_quality.stability.row_counts import row_count_anomaly
from medallion_quality.stability.settings import KINDS, Stability

# One fault moves many figures of a column, so a column reports only the first of these that finds something.
_VALUE_TESTS = (
    counted_changes.constant_anomaly,
    measured_changes.scale_anomaly,
    measured_changes.shift_anomaly,
    measured_changes.pattern_anomaly,
    measured_changes.length_anomaly,
    counted_changes.takeover_anomaly,
    counted_changes.vanished_anomaly,
    counted_changes.duplicate_anomaly,
)


def find_anomalies(profile: Profile, history: Sequence[Precedent], settings: Stability) -> tuple[Anomaly, ...]:
    """Return the anomalies of a delivery, the main ones first. `history` may be in any order."""
    if not history or len(history) < settings.min_history:
        return ()
    seen_from_here = History(history, profile.moment)
    found = [] if "rows" in settings.skip else [row_count_anomaly(profile, seen_from_here, settings.tolerance)]
    for position, column in enumerate(profile.columns):
        if profile.rows and column.name not in settings.ignore:
            found.append(_column_anomaly(Comparison(profile, position, seen_from_here, settings)))
    return tuple(sorted(filter(None, found), key=lambda anomaly: KINDS.index(anomaly.kind)))


def find_anomalies_in_order(
    profiles: Sequence[Profile], history: Sequence[Precedent], settings: Stability, accepted: Collection[str] = ()
) -> list[tuple[Anomaly, ...]]:
    """Return the anomalies of each of `profiles`, which are compared in the order of their moments.

    A delivery joins the history of the later ones if it has no anomaly, or if `accepted` has its name. The anomalies
    of an accepted delivery are returned too. A table's very first deliveries have too little history, so they are
    compared with those that follow them.
    """
    order = sorted(range(len(profiles)), key=lambda index: profiles[index].moment)
    precedents = deque(sorted(history, key=lambda precedent: precedent.profile.moment), maxlen=HISTORY_LENGTH)
    found: list[tuple[Anomaly, ...]] = [()] * len(profiles)
    for position, index in enumerate(order):
        profile = profiles[index]
        if len(precedents) >= settings.min_history:
            found[index] = find_anomalies(profile, precedents, settings)
        else:
            following = [profiles[later] for later in order[position + 1 : position + 4 * settings.min_history + 1]]
            found[index] = _anomalies_at_start(profile, list(precedents), following, settings)
        if not found[index] or profile.delivery in accepted:
            precedents.append(Precedent(profile, profile.delivery in accepted))
    return found


def _column_anomaly(comparison: Comparison) -> Anomaly | None:
    skip = comparison.settings.skip
    if "nulls" not in skip and (anomaly := counted_changes.null_anomaly(comparison)):
        return anomaly
    if not comparison.column.sampled:
        return None
    for test in _VALUE_TESTS:
        if anomaly := test(comparison):
            # A change of a kind that is skipped must not come back as another kind.
            return None if anomaly.kind in skip else anomaly
    return None


def _anomalies_at_start(
    profile: Profile, earlier: list[Precedent], following: list[Profile], settings: Stability
) -> tuple[Anomaly, ...]:
    """Return the anomalies of one of a table's first deliveries.

    The two deliveries that follow it may share its fault, so they are left out if there are enough without them.
    A fault is then an anomaly even if it lasts for the first three deliveries. What lasts longer is the baseline.
    """
    others = [Precedent(each) for each in following]
    if len(earlier) + len(others) - 2 >= 2 * settings.min_history:
        others = others[2:]
    return find_anomalies(profile, earlier + others, settings)
