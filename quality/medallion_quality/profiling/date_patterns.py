"""Finding the Spark date patterns, such as `dd.MM.yyyy HH:mm`, that would read some example values."""

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Iterable

_MONTHS = ("january february march april may june july august september october november december").split()
_MONTH_NUMBERS = {spelling: number for number, name in enumerate(_MONTHS, 1) for spelling in (name, name[:3])}
_DAY, _CLOCK = r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])", r"([01]\d|2[0-3])[0-5]\d"
_WITHOUT_SEPARATORS = {"yyyyMMdd": _DAY, "yyyyMMddHHmm": _DAY + _CLOCK, "yyyyMMddHHmmss": _DAY + _CLOCK + r"[0-5]\d"}
# The three parts of a date in any order, with their two separators, and then perhaps a time of day.
_DATE_AND_TIME = re.compile(
    r"(?P<first>\d{1,4}|[A-Za-z]{3,9})(?P<after_first>[-./ ])"
    r"(?P<second>\d{1,2}|[A-Za-z]{3,9})(?P<after_second>[-./ ]|, )"
    r"(?P<third>\d{4}|\d{1,2})"
    r"(?:(?P<before_clock>, | |T)(?P<hours>\d{1,2})(?P<colon>[:.])(?P<minutes>\d\d)"
    r"(?:(?P=colon)(?P<seconds>\d\d)(?:\.(?P<fraction>\d{1,9}))?)?(?P<am_pm> ?[AaPp][Mm])?)?",
    re.ASCII,
)


def fitting_formats(values: Iterable[str], with_time: bool) -> list[list[str]]:
    """The possible choices of `formats=` for these values. Each choice is a list of patterns that reads all of them.

    There are two choices if day first and month first both fit, and none if some value is no date. A time of day is
    accepted only `with_time`.
    """
    values = list(values)
    for pattern, digits in _WITHOUT_SEPARATORS.items():
        if values and (with_time or "H" not in pattern) and all(re.fullmatch(digits, value) for value in values):
            return [[pattern]]
    matches = [_DATE_AND_TIME.fullmatch(value) for value in values]
    dates = [match for match in matches if match and (with_time or not match["hours"])]
    if not dates or len(dates) < len(values):
        return []
    choices = []
    for order in ("dMy", "Mdy"):
        patterns = [_pattern(date, order) or _pattern(date, "yMd") or _pattern_with_month_name(date) for date in dates]
        if None in patterns:
            continue
        merged = _merge(filter(None, patterns))
        if merged not in choices:
            choices.append(merged)
    return choices


def _pattern_with_month_name(date: re.Match[str]) -> str | None:
    """The pattern of a date such as `Jan 5, 2026` or `5 Jan 2026`, in which the month's name decides the order."""
    if date["first"].isalpha():
        return _pattern(date, "Mdy")
    if date["second"].isalpha():
        return _pattern(date, "dMy")
    return None


def _pattern(date: re.Match[str], order: str) -> str | None:
    """The pattern of a value whose parts are in this `order`, such as "dMy", or None if that gives no real date."""
    parts = dict(zip(order, date.group("first", "second", "third"), strict=True))
    before_clock, colon = date.group("before_clock", "colon")
    hours, minutes, seconds, fraction, am_pm = date.group("hours", "minutes", "seconds", "fraction", "am_pm")
    year, month, day = parts["y"], parts["M"], parts["d"]
    year_lengths = (4,) if order == "yMd" else (2, 4)
    if not (year.isdigit() and day.isdigit()) or len(day) > 2 or len(year) not in year_lengths:
        return None
    full_year = int(f"20{year}" if len(year) == 2 else year)
    month_number = int(month) if month.isdigit() else _MONTH_NUMBERS.get(month.lower(), 0)
    hour = int(hours or 0)
    try:
        dt.datetime(full_year, month_number, int(day), hour, int(minutes or 0), int(seconds or 0))
    except ValueError:
        return None
    if (month.isdigit() and len(month) > 2) or (am_pm and not 1 <= hour <= 12):
        return None
    letters = {"y": "y" * len(year), "d": "d" * len(day), "M": "M" * min(len(month), 4)}
    pattern = letters[order[0]] + date["after_first"] + letters[order[1]] + date["after_second"] + letters[order[2]]
    if hours:
        pattern += before_clock.replace("T", "'T'") + ("h" if am_pm else "H") * len(hours) + colon + "mm"
    if seconds:
        pattern += colon + "ss"
    if fraction:
        pattern += "." + "S" * len(fraction)
    if am_pm:
        pattern += am_pm[:-2] + "a"
    return pattern


def _merge(patterns: Iterable[str]) -> list[str]:
    """The fewest patterns that read everything that these patterns read.

    `d` and `M` read one digit or two, so `d.M.yyyy` replaces both `d.MM.yyyy` and `dd.MM.yyyy`. Two letters are kept
    only if every value has two digits there.
    """
    by_short_form: dict[str, set[str]] = defaultdict(set)
    for pattern in patterns:
        short_form = re.sub(r"(?<!M)MM(?!M)|dd|HH|hh", lambda letters: letters[0][0], pattern)
        by_short_form[short_form].add(pattern)
    merged = []
    for short_form, members in by_short_form.items():
        if len(members) == 1 and _padded(members):
            merged.append(members.pop())
        else:
            merged.append(short_form)
    return merged


def _padded(members: set[str]) -> bool:
    """Whether none of the patterns has a day or a month of one letter."""
    return not any(re.search(r"(?<!M)M(?!M)|(?<!d)d(?!d)", pattern) for pattern in members)
