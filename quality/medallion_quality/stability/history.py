"""The deliveries that a new delivery is compared with, and their places in the calendar."""

import calendar
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import cached_property, lru_cache
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from medallion_quality.stability.profile import Profile

# The number of deliveries that a history needs at most. That is over two weeks of hourly deliveries.
HISTORY_LENGTH = 360
NEAREST_DELIVERIES = 60
PEERS = 5


class Precedent(NamedTuple):
    """A delivery in a table's history: one that had no anomaly, or whose anomalies a person accepted."""

    profile: Profile
    accepted: bool = False


@lru_cache(maxsize=4 * HISTORY_LENGTH)
def turn_of_month(moment: datetime) -> str | None:
    """Return the name of a day on which months are closed or opened, or None for any other day."""
    days_left = calendar.monthrange(moment.year, moment.month)[1] - moment.day
    if days_left == 0:
        return "last day"
    if days_left <= 4:
        weekdays_left = sum((moment.weekday() + ahead) % 7 < calendar.SATURDAY for ahead in range(1, days_left + 1))
        if weekdays_left == 0 and moment.weekday() == calendar.FRIDAY:
            return "last weekday"
        return "closing day" if weekdays_left <= 2 else None
    if moment.day == 1:
        return "first day"
    return "first weekday" if moment.day <= 3 and moment.weekday() == calendar.MONDAY else None


class History:
    """A table's history as seen from one moment. Every list has the deliveries nearest to that moment first.

    The usual time between deliveries decides which parts of the calendar count. The hour counts if there are several
    deliveries a day, and the weekday and the turn of the month count if there are several a week.
    """

    def __init__(self, precedents: Iterable[Precedent], moment: datetime) -> None:
        nearest_first = sorted(precedents, key=lambda precedent: abs(precedent.profile.moment - moment))
        self.moment = moment
        self.profiles = [precedent.profile for precedent in nearest_first]
        self.accepted = [precedent.profile for precedent in nearest_first if precedent.accepted][:20]
        moments = sorted({profile.moment for profile in self.profiles[:20]})
        self.interval = median_low([later - earlier for earlier, later in pairwise(moments)] or [timedelta(0)])
        self.has_hours = self.interval < timedelta(hours=18)
        self.has_weekdays = self.interval < timedelta(days=5)
        self.is_continuous = self.interval < timedelta(minutes=10)

    def slot(self, moment: datetime) -> tuple[int, int]:
        """Return the weekday and the hour of a moment, with 0 for a part that does not count."""
        return moment.weekday() if self.has_weekdays else 0, moment.hour if self.has_hours else 0

    def at_slot(self, moment: datetime) -> list[Profile]:
        """Return the deliveries with the weekday and hour of `moment`."""
        return self._by_slot.get(self.slot(moment), [])

    def on_like_days(self, moment: datetime) -> list[Profile]:
        """Return the deliveries with the hour of `moment`: those of weekends for a weekend, else those of workdays."""
        weekday, hour = self.slot(moment)
        days = range(5) if weekday < calendar.SATURDAY else range(5, 7)
        profiles = [profile for day in days for profile in self._by_slot.get((day, hour), [])[:PEERS]]
        return sorted(profiles, key=lambda profile: abs(profile.moment - self.moment))

    @cached_property
    def at_turn_of_month(self) -> list[Profile]:
        """The deliveries at this hour around the turns of months. There are none unless the moment is at a turn."""
        if not self.has_weekdays or turn_of_month(self.moment) is None:
            return []
        hour = self.slot(self.moment)[1]
        return [each for each in self.profiles if turn_of_month(each.moment) and self.slot(each.moment)[1] == hour]

    @cached_property
    def is_new_slot(self) -> bool:
        """Whether the history cannot yet tell what is usual at this hour on this kind of day."""
        # Files that were copied in within minutes of each other have no rhythm, even if the clock strikes meanwhile.
        has_rhythm = abs(self.moment - self.profiles[-1].moment) > timedelta(minutes=30)
        return has_rhythm and len(self.on_like_days(self.moment)) < 2

    @cached_property
    def comparable(self) -> list[Profile]:
        """The deliveries that columns are compared with."""
        same_time = self.at_slot(self.moment)[:PEERS] + self.at_turn_of_month[:15]
        chosen = {id(each): each for each in self.profiles[:NEAREST_DELIVERIES] + same_time + self.accepted}
        return list(chosen.values())

    @cached_property
    def _by_slot(self) -> dict[tuple[int, int], list[Profile]]:
        by_slot: dict[tuple[int, int], list[Profile]] = {}
        for profile in self.profiles:
            by_slot.setdefault(self.slot(profile.moment), []).append(profile)
        return by_slot
