"""Which date and time formats would read some values."""

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Iterable

_MONTHS = ("january february march april may june july august september october november december").split()
_MONTH_NUMBERS = {spelling: number for number, name in enumerate(_MONTHS, 1) for spelling in (name, name[:3])}
_DAY, _CLOCK = r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])", r"([01]\d|2[0-3])[0-5]\d"
_WITHOUT_SEPARATORS = {"yyyyMMdd": _DAY, "yyyyMMddHHmm": _DAY + _CLOCK, "yyyyMMddHHmmss": _DAY + _CLOCK + r"[0-5]\d"}
_SHAPE = re.compile(
    r"(\d{1,4}|[A-Za-z]{3,9})([-./ ])(\d{1,2}|[A-Za-z]{3,9})([-./ ]|, )(\d{4}|\d{1,2})"
    r"(?:(, | |T)(\d{1,2})([:.])(\d\d)(?:\8(\d\d)(?:\.(\d{1,9}))?)?( ?[AaPp][Mm])?)?",
    re.ASCII,
)


def fitting_formats(values: Iterable[str], with_time: bool) -> list[list[str]]:
    """The lists of formats that each read all the values. There are two when day first and month first both fit."""
    values = list(values)
    for pattern, digits in _WITHOUT_SEPARATORS.items():
        if values and (with_time or "H" not in pattern) and all(re.fullmatch(digits, value) for value in values):
            return [[pattern]]
    matches = [_SHAPE.fullmatch(value) for value in values]
    quarantine_schemas = [match for match in matches if match and (with_time or not match[7])]
    if not quarantine_schemas or len(quarantine_schemas) < len(matches):
        return []
    options = []
    for order in ("dMy", "Mdy"):
        patterns = [
            _pattern(shape, order) or _pattern(shape, "yMd") or _named_month(shape) for shape in quarantine_schemas
        ]
        if None not in patterns and (merged := _merge(filter(None, patterns))) not in options:
            options.append(merged)
    return options


def _named_month(shape: re.Match[str]) -> str | None:
    if shape[1].isalpha():
        return _pattern(shape, "Mdy")
    return _pattern(shape, "dMy") if shape[3].isalpha() else None


def _pattern(shape: re.Match[str], order: str) -> str | None:
    """The format of a value whose day, month and year stand in this order, if it is a real date that way."""
    parts = dict(zip(order, shape.group(1, 3, 5), strict=True))
    before_clock, hours, colon, minutes, seconds, fraction, am_pm = shape.groups()[5:]
    year, month, day = parts["y"], parts["M"], parts["d"]
    if not (year.isdigit() and day.isdigit()) or len(day) > 2 or len(year) not in ((4,) if order == "yMd" else (2, 4)):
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
    pattern = letters[order[0]] + shape[2] + letters[order[1]] + shape[4] + letters[order[2]]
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
    """The fewest patterns for these. `d` reads one digit or two, so it stands for both unless all are padded."""
    groups: dict[str, set[str]] = defaultdict(set)
    for pattern in patterns:
        groups[re.sub(r"(?<!M)MM(?!M)|dd|HH|hh", lambda letters: letters[0][0], pattern)].add(pattern)
    return [members.pop() if len(members) == 1 and _padded(members) else loose for loose, members in groups.items()]


def _padded(members: set[str]) -> bool:
    return not any(re.search(r"(?<!M)M(?!M)|(?<!d)d(?!d)", pattern) for pattern in members)
