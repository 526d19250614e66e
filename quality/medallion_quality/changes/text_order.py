"""Checking that a `sequence_by` column of text sorts in the order that its values mean.

"2026-01-31" sorts before "2026-02-01", which is right. But "01/02/2026" sorts before "31/01/2026", and "10" before "9".
Text is accepted as a sequence only where its order is clearly right.
"""

import re

from pyspark.sql import Column
from pyspark.sql import functions as F

# ISO dates and times, whole numbers and decimals. Two of these sort correctly if their digits are in the same places.
# Numbers of eight digits are left out, because they may be dates written as ddMMyyyy.
_USUAL = r"\A(?:[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9:.]+Z?)?|[0-9]{1,7}|[0-9]{9,}|[0-9]+\.[0-9]+)\z"

_DIGITS_OR_OTHER = re.compile(r"[0-9]+|[^0-9]+")
_SEPARATOR = r"[^0-9]{0,7}"
_YEAR = r"(?:19|20)[0-9]{2}"
# A year and a month, then perhaps a day and a time. The day must not be followed by another year, because in
# "2026/01-02-2026" the first year is only a folder.
_YEAR_FIRST = re.compile(
    rf"(?<![0-9]){_YEAR}{_SEPARATOR}(?:0[1-9]|1[0-2])(?:{_SEPARATOR}[0-3][0-9](?![-./_]{_YEAR}(?![0-9]))(?:{_SEPARATOR}[0-9]+){{0,4}})?"
)
_YEAR_LAST = re.compile(rf"[0-3][0-9][0-3][0-9]{_YEAR}")
_CLOCK = re.compile(r"[0-9]{2}:[0-9]{2}(?::[0-9]{2})?")
_AM_OR_PM = re.compile(r"[0-9] ?[AaPp]\.?[Mm](?![A-Za-z])")
_ZONE = re.compile(r"[0-9]:[0-9]{2}(?:[.,][0-9]+)?\s*(Z|[+-][0-9:]{2,5}|[A-Z][A-Za-z/_]+)\s*\Z")
_DECIMAL = re.compile(r"[0-9]+\.[0-9]+")
_HEXADECIMAL = re.compile(r"(?=.*[0-9])(?:0x)?(?:[0-9A-F:/]+|[0-9a-f:/]+)")


def are_usual(low: Column, high: Column) -> Column:
    """A quick test, run by the engine, that two texts sort correctly. Pairs that fail it need `plainly_ordered`."""
    same_shape = F.translate(low, "123456789", "0" * 9) == F.translate(high, "123456789", "0" * 9)
    return same_shape & low.rlike(_USUAL)


def plainly_ordered(low: str, high: str) -> bool:
    """Whether `low`, which sorts before `high` as text, clearly stands for the earlier time or the smaller number.

    Both are split into runs of digits and runs of other characters, and the first run that differs is examined.
    """
    if _AM_OR_PM.search(low) or _AM_OR_PM.search(high) or _zone(low) != _zone(high):
        return False
    has_letters = any(map(str.isalpha, low + high))
    if len(low) == len(high) and has_letters and _HEXADECIMAL.fullmatch(low) and _HEXADECIMAL.fullmatch(high):
        return True
    pieces = zip(_DIGITS_OR_OTHER.finditer(low), _DIGITS_OR_OTHER.finditer(high), strict=False)
    low_piece, high_piece = next(((a, b) for a, b in pieces if a[0] != b[0]), (None, None))
    if low_piece is None or high_piece is None:  # `high` continues where `low` ends, as a time does after its date.
        return _YEAR_FIRST.fullmatch(low) is not None
    position = low_piece.start()
    if not (low_piece[0].isdigit() and high_piece[0].isdigit()) or low[:position] == "-":
        return False
    # Digits of different lengths sort correctly only as fractions of a second, such as 10:00:00.25 and 10:00:00.5.
    if len(low_piece[0]) != len(high_piece[0]):
        is_fraction = _CLOCK.fullmatch(low[max(0, position - 9) : position - 1]) and low[position - 1] in ".,"
        return bool(is_fraction) and float(f"0.{low_piece[0]}") <= float(f"0.{high_piece[0]}")
    if _is_within(_YEAR_FIRST, low, position) and _is_within(_YEAR_FIRST, high, position):
        return True
    if _YEAR_LAST.fullmatch(low_piece[0]) and _YEAR_LAST.fullmatch(high_piece[0]) and not low_piece[0].startswith("00"):
        return False
    # Two numbers of equal width decide. That is right unless something after them matters more, as the month does in
    # "01/02" and "31/01".
    if low[low_piece.end() :] == high[high_piece.end() :] or len(low_piece[0]) > 2:
        return True
    return bool(_DECIMAL.fullmatch(low) and _DECIMAL.fullmatch(high)) or _is_in_final_time_of_day(low, position)


def _zone(text: str) -> str | None:
    """The time zone or offset that the text ends in, if any."""
    found = _ZONE.search(text)
    return found[1] if found else None


def _is_within(pattern: re.Pattern[str], text: str, position: int) -> bool:
    return any(found.start() <= position < found.end() for found in pattern.finditer(text))


def _is_in_final_time_of_day(text: str, position: int) -> bool:
    """Whether the position is in a time of day that no date follows."""
    return any(
        clock.start() <= position < clock.end() and re.fullmatch(r"[.,]?[0-9]*Z?", text[clock.end() :])
        for clock in _CLOCK.finditer(text)
    )
