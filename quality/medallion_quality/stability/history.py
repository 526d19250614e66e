"""The deliveries that a new delivery is compared with."""

from typing import NamedTuple

from medallion_quality.stability.profile import Profile

# The number of deliveries that a history needs at most. That is over two weeks of hourly deliveries.
HISTORY_LENGTH = 360


class Precedent(NamedTuple):
    """A delivery in a table's history: one that had no anomaly, or whose anomalies a person accepted."""

    profile: Profile
    accepted: bool = False
