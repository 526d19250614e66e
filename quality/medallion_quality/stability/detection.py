"""Finding the anomalies of one delivery, or of many that arrive together."""

from collections import deque
from collections.abc import Collection, Sequence

from medallion_quality.stability.anomaly import Anomaly
from medallion_quality.stability.history import HISTORY_LENGTH, Precedent
from medallion_quality.stability.profile import Profile
from medallion_quality.stability.settings import Stability


def find_anomalies(profile: Profile, history: Sequence[Precedent], settings: Stability) -> tuple[Anomaly, ...]:
    """Return the anomalies of a delivery, the main ones first. `history` may be in any order."""
    if len(history) < settings.min_history:
        return ()
    found = []
    counts = [precedent.profile.rows for precedent in history]
    if "rows" not in settings.skip and not min(counts) / 2 <= profile.rows <= max(counts) * 2:
        sentence = f"{profile.delivery} has {profile.rows:,} rows; usually {min(counts):,} to {max(counts):,}"
        found.append(Anomaly(None, "rows", sentence, sentence))
    for column in profile.columns:
        if "nulls" in settings.skip or column.name in settings.ignore or not profile.rows:
            continue
        earlier = [(each.profile.column(column.name), each.profile.rows) for each in history]
        shares = [figures.nulls / rows for figures, rows in earlier if figures and rows]
        if shares and (share := column.nulls / profile.rows) > max(shares) + 0.2:
            usual = f"{min(shares):.0%} to {max(shares):.0%}"
            sentence = f"{column.name} is NULL in {share:.0%} of {profile.delivery}; usually {usual}"
            found.append(Anomaly(column.name, "nulls", sentence, sentence))
    return tuple(found)


def find_anomalies_in_order(
    profiles: Sequence[Profile], history: Sequence[Precedent], settings: Stability, accepted: Collection[str] = ()
) -> list[tuple[Anomaly, ...]]:
    """Return the anomalies of each of `profiles`, which are compared in the order of their moments.

    A delivery joins the history of the later ones if it has no anomaly, or if `accepted` has its name. The anomalies
    of an accepted delivery are returned too.
    """
    precedents = deque(sorted(history, key=lambda precedent: precedent.profile.moment), maxlen=HISTORY_LENGTH)
    found: list[tuple[Anomaly, ...]] = [()] * len(profiles)
    for index, profile in sorted(enumerate(profiles), key=lambda pair: pair[1].moment):
        found[index] = find_anomalies(profile, precedents, settings)
        if not found[index] or profile.delivery in accepted:
            precedents.append(Precedent(profile, profile.delivery in accepted))
    return found
