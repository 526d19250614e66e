"""Translates a Quartz cron expression, as Databricks takes it, into a schedule that Dagster can follow.

Quartz's fields are: second, minute, hour, day of the month, month, day of the week, and optionally year. Its days of
the week count from 1 for Sunday, where Unix cron counts from 0. A step such as 5/20 runs from 5 to the field's end,
and a range such as 22-2 wraps around. Each field is spelled out as a list, so that no dialect can misread it.
"""

import calendar
import re
from dataclasses import dataclass

from medallion_assets.model.bundles.triggers import Schedule
from medallion_quality.errors import DefinitionError


@dataclass(frozen=True)
class _Field:
    """One field of an expression: the least and greatest number that it takes, and the words for its numbers."""

    name: str
    first: int
    last: int
    words: str = ""

    def values(self, text: str) -> list[int]:
        """The numbers that the field's text stands for. For hours, "22-1,6" is 0, 1, 6, 22 and 23."""
        return sorted({value for part in text.split(",") for value in self._values_of_part(part)})

    def number(self, text: str) -> int:
        if text in self.words.split():
            return self.first + self.words.split().index(text)
        if not re.fullmatch("[0-9]+", text) or not self.first <= int(text) <= self.last:
            raise DefinitionError(f"{text!r} is not supported as the {self.name} ({self.first} to {self.last})")
        return int(text)

    def in_cron(self, text: str, shift: int = 0) -> str:
        """The field as Unix cron spells it: `*`, or a list of its numbers, each with `shift` added."""
        values = self.values(text)
        if len(values) == self.last - self.first + 1:
            return "*"
        return ",".join(str(each + shift) for each in values)

    def _values_of_part(self, part: str) -> list[int]:
        span, has_step, step = part.partition("/")
        start, has_end, end = span.partition("-")
        # Versions of Quartz differ on a step after a name, as in MON/2: some ignore the step.
        if has_step and (not re.fullmatch("0*[1-9][0-9]*", step) or re.search("[A-Z]", span)):
            raise DefinitionError(f"the step in {part!r} is not supported as the {self.name}")
        if span == "*" or (has_step and not span):
            low, high = self.first, self.last
        elif has_end:
            low, high = self.number(start), self.number(end)
        else:
            low = self.number(start)
            high = self.last if has_step else low
        if low <= high:
            values = list(range(low, high + 1))
        else:  # The range wraps around.
            values = [*range(low, self.last + 1), *range(self.first, high + 1)]
        return values[:: int(step or 1)]


_SECOND = _Field("second", 0, 59)
_MINUTE = _Field("minute", 0, 59)
_HOUR = _Field("hour", 0, 23)
_DAY = _Field("day of the month", 1, 31)
_MONTH = _Field("month", 1, 12, "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC")
_WEEKDAY = _Field("day of the week", 1, 7, "SUN MON TUE WED THU FRI SAT")
_YEAR = _Field("year", 1970, 2199)
_LEAP_YEAR = 2000


def schedule_of(expression: str, timezone: str) -> Schedule:
    """The schedule with exactly the expression's times. Raises `DefinitionError` if Dagster cannot follow those."""
    fields = expression.upper().split()
    if len(fields) not in (6, 7):
        raise DefinitionError("Quartz takes six or seven fields, of which the first is the second")
    second, minute, hour, day, month, weekday, year = [*fields, "*"][:7]
    first_second, *more_seconds = _SECOND.values(second)
    if more_seconds:
        raise DefinitionError(f"the seconds {second!r} ask for several runs in a minute")
    if day not in ("?", "*") and weekday not in ("?", "*"):
        raise DefinitionError("either the day of the month or the day of the week has to be ?")
    parts = [_MINUTE.in_cron(minute), _HOUR.in_cron(hour), _days(day, month), _MONTH.in_cron(month), _weekdays(weekday)]
    return Schedule(" ".join(parts), timezone, first_second, None if year == "*" else frozenset(_YEAR.values(year)))


def _days(text: str, month: str) -> str:
    if text == "?":
        return "*"
    if text == "L":
        return "L"
    longest_month = max(calendar.monthrange(_LEAP_YEAR, each)[1] for each in _MONTH.values(month))
    if _DAY.values(text)[0] > longest_month:
        raise DefinitionError(f"the month {month} has no day {text}")
    return _DAY.in_cron(text)


def _weekdays(text: str) -> str:
    """The days of the week in cron. 6L is the month's last Friday, 6#3 its third, and L alone is Saturday."""
    if text == "?":
        return "*"
    if last := re.fullmatch(r"(\w+)L", text):
        return f"L{_WEEKDAY.number(last[1]) - 1}"
    if nth := re.fullmatch(r"(\w+)#([1-5])", text):
        return f"{_WEEKDAY.number(nth[1]) - 1}#{nth[2]}"
    return _WEEKDAY.in_cron("SAT" if text == "L" else text, shift=-1)
