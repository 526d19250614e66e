"""The one test that all figures of a column go through: is this delivery far from every comparable one?"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice, pairwise
from statistics import median
from typing import NamedTuple

from medallion_quality.stability.anomaly import Anomaly
from medallion_quality.stability.history import History
from medallion_quality.stability.profile import ColumnProfile, Profile
from medallion_quality.stability.settings import AnomalyKind, Stability


class Observation(NamedTuple):
    """A column's figures in one delivery."""

    profile: Profile
    column: ColumnProfile


# How far the first observation is from the second, or None if the two cannot be compared.
Distance = Callable[[Observation, Observation], float | None]


def share_distance(share: float, other: float) -> float:
    """Return how far `share` is above `other`, on a scale on which chance moves every share by the same amount.

    That is the arcsine of the square root. From 0% to 4% is 0.2, and so is from 40% to 60%.
    """
    return math.asin(math.sqrt(min(share, 1))) - math.asin(math.sqrt(min(other, 1)))


def hides_values(column: ColumnProfile) -> bool:
    """Return whether a profile lacks the column's values, because they are sensitive or a row has been erased."""
    return column.sensitive or (bool(column.common) and column.common[0].value is None)


class Comparison:
    """The column at a position in a delivery, with the same column in the comparable deliveries."""

    def __init__(self, profile: Profile, position: int, history: History, settings: Stability) -> None:
        self.position = position
        self.column = profile.columns[position]
        self.now = Observation(profile, self.column)
        self.history = history
        self.settings = settings
        # The more columns there are, the further one of them strays by chance: 3.3 standard errors for 2, 4 for 20.
        self.standard_errors = math.sqrt(2 * math.log(150 * len(profile.columns)))

    def each_earlier(self) -> Iterator[Observation]:
        """Yield the column in each comparable delivery that has rows, the nearest in time first."""
        name, position = self.column.name, self.position
        for profile in self.history.comparable:
            has_not_moved = position < len(profile.columns) and profile.columns[position].name == name
            column = profile.columns[position] if has_not_moved else profile.column(name)
            if column and profile.rows and column.kind == self.column.kind:
                yield Observation(profile, column)

    @cached_property
    def earlier(self) -> list[Observation]:
        """The column in the comparable deliveries, in the order of time."""
        return sorted(self.each_earlier(), key=lambda each: each.profile.moment)

    @cached_property
    def with_values(self) -> list[Observation]:
        """Those of `earlier` in which the column is not all NULL."""
        return [each for each in self.earlier if each.column.sampled]

    @cached_property
    def is_label(self) -> bool:
        """Whether the column usually has one value for all the rows of a delivery, as a month or a batch number has."""
        counts = list(islice((each.column.distinct for each in self.each_earlier() if each.column.sampled > 1), 10))
        return bool(counts) and counts.count(1) >= 0.6 * len(counts)

    def is_far(self, distance: Distance, *, smallest: float, chance: float, size: int | None = None) -> bool:
        """Return whether the delivery is further than a margin from every comparable delivery.

        The margin is the largest of three: the `smallest` change that matters, what sampling explains, and a multiple
        of the usual change between one delivery and the next. `chance` is the standard error of the distance for one
        value, and `size` the number of values, if that is not the size of the column's sample.
        """
        size = self.column.sampled if size is None else size
        margin = self.settings.tolerance * max(smallest, self.standard_errors * chance / math.sqrt(size))
        distances = []
        for other in self.each_earlier():
            if (apart := distance(self.now, other)) is not None:
                # Nearly every call ends here, at the first delivery that it looks at.
                if apart <= margin:
                    return False
                distances.append(apart)
        if len(distances) < self.settings.min_history:
            return False
        margin = max(margin, self.settings.tolerance * self._margin_of_usual_change(distance))
        return min(distances) > margin * (2 if self.history.is_new_slot else 1)

    def anomaly(self, kind: AnomalyKind, finding: str, without_values: str | None = None) -> Anomaly:
        """Return an anomaly of this column. `finding` is the sentence after the column's name."""
        name = self.column.name
        return Anomaly(name, kind, f"{name} {finding}", f"{name} {without_values or finding}")

    def _margin_of_usual_change(self, distance: Distance) -> float:
        steps = (distance(later, earlier) for earlier, later in pairwise(self.earlier))
        changes = sorted(abs(step) for step in steps if step is not None)
        if not changes:
            return 0
        for_short_history = 1 + 3 / len(changes)
        usual_rows = median(each.profile.rows for each in self.earlier)
        for_small_delivery = min(2, max(1, math.sqrt(usual_rows / self.now.profile.rows)))
        return 0.5 * self.standard_errors * changes[len(changes) * 3 // 4] * for_short_history * for_small_delivery
