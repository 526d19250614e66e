"""Whether text plainly sorts as the time or the count that it stands for. Any other text is no sequence."""

import re

from pyspark.sql import Column
from pyspark.sql import functions as F

# Spellings that sort right whenever two of them have their digits in the same places. Eight digits may be ddMMyyyy.
_USUAL = r"\A(?:[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9:.]+Z?)?|[0-9]{1,7}|[0-9]{9,}|[0-9]+\.[0-9]+)\z"

_PIECES = re.compile(r"[0-9]+|[^0-9]+")
_GAP = r"[^0-9]{0,7}"
_YEAR = r"(?:19|20)[0-9]{2}"
# A year and a month, then perhaps a day and a clock. One that another year follows may be 2026/01-02-2026.
_YEAR_FIRST = re.compile(
    rf"(?<![0-9]){_YEAR}{_GAP}(?:0[1-9]|1[0-2])(?:{_GAP}[0-3][0-9](?![-./_]{_YEAR}(?![0-9]))(?:{_GAP}[0-9]+){{0,4}})?"
)
_YEAR_LAST = re.compile(rf"[0-3][0-9][0-3][0-9]{_YEAR}")
_CLOCK = re.compile(r"[0-9]{2}:[0-9]{2}(?::[0-9]{2})?")
_HALF_DAY = re.compile(r"[0-9] ?[AaPp]\.?[Mm](?![A-Za-z])")
_ZONE = re.compile(r"[0-9]:[0-9]{2}(?:[.,][0-9]+)?\s*(Z|[+-][0-9:]{2,5}|[A-Z][A-Za-z/_]+)\s*\Z")
_DECIMAL = re.compile(r"[0-9]+\.[0-9]+")
_HEXADECIMAL = re.compile(r"(?=.*[0-9])(?:0x)?(?:[0-9A-F:/]+|[0-9a-f:/]+)")


def are_usual(low: Column, high: Column) -> Column:
    """A quick test for most of the pairs that are `plainly_ordered`, so that only the others have to be looked at."""
    same_shape = F.translate(low, "123456789", "0" * 9) == F.translate(high, "123456789", "0" * 9)
    return same_shape & low.rlike(_USUAL)


def plainly_ordered(low: str, high: str) -> bool:
    """Whether `low`, which sorts before `high` as text, plainly stands for the earlier of the two."""
    if _HALF_DAY.search(low) or _HALF_DAY.search(high) or _zone(low) != _zone(high):
        return False
    is_lettered = any(map(str.isalpha, low + high))
    if len(low) == len(high) and is_lettered and _HEXADECIMAL.fullmatch(low) and _HEXADECIMAL.fullmatch(high):
        return True
    pieces = zip(_PIECES.finditer(low), _PIECES.finditer(high), strict=False)
    first, second = next(((a, b) for a, b in pieces if a[0] != b[0]), (None, None))
    if first is None or second is None:  # One goes on where the other ends, as a time does after its date.
        return _YEAR_FIRST.fullmatch(low) is not None
    at = first.start()
    if not (first[0].isdigit() and second[0].isdigit()) or low[:at] == "-":
        return False
    if len(first[0]) != len(second[0]):
        is_fraction = _CLOCK.fullmatch(low[max(0, at - 9) : at - 1]) and low[at - 1] in ".,"
        return bool(is_fraction) and float(f"0.{first[0]}") <= float(f"0.{second[0]}")
    if _is_within(_YEAR_FIRST, low, at) and _is_within(_YEAR_FIRST, high, at):
        return True
    if _YEAR_LAST.fullmatch(first[0]) and _YEAR_LAST.fullmatch(second[0]) and not first[0].startswith("00"):
        return False
    # Numbers of equal width decide. That is right if nothing after them, such as a month, can count for more.
    if low[first.end() :] == high[second.end() :] or len(first[0]) > 2:
        return True
    return bool(_DECIMAL.fullmatch(low) and _DECIMAL.fullmatch(high)) or _is_closing_clock(low, at)


def _zone(text: str) -> str | None:
    found = _ZONE.search(text)
    return found[1] if found else None


def _is_within(pattern: re.Pattern[str], text: str, position: int) -> bool:
    return any(found.start() <= position < found.end() for found in pattern.finditer(text))


def _is_closing_clock(text: str, position: int) -> bool:
    """Whether the position is in a time of day that no date follows."""
    return any(
        clock.start() <= position < clock.end() and re.fullmatch(r"[.,]?[0-9]*Z?", text[clock.end() :])
        for clock in _CLOCK.finditer(text)
    )
