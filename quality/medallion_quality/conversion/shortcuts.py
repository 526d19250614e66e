"""Cheap tests that let most values skip the regular expressions on Apache Spark, where those cost more than the cast.

A value that passes its test is cast directly. A value that fails the test, or whose cast gives NULL, goes through the
full conversion. So a shortcut never changes a result, as long as its test rules out every text that Spark's cast would
wrongly accept. Sail is faster without these tests, and has shortcuts of its own in sail_shortcuts.py.
"""

import re

from pyspark.sql import types as T

from medallion_quality.conversion.numbers import with_point
from medallion_quality.conversion.options import ISO, Options
from medallion_quality.spelling import literal, type_name

_LONGEST_NUMBER = 38  # As many digits as a FLOAT holds.
_ISO_FORMAT = re.compile(r"yyyy-MM-dd(?:('T'| )HH:mm:ss)?")


def is_trimmed(text: str) -> str:
    """SQL: the text starts and ends with a visible ASCII character, and so needs no trimming."""
    return f"{text} >= '!' AND {text} < '~' AND {_between(_byte(text, -1), '!', '~')}"


def shortcut(text: str, kind: T.DataType, options: Options) -> str | None:
    """SQL: the right value of the text, or NULL. Returns None if Spark has no shortcut for this column."""
    test = casts_right(text, kind, options)
    if test is None:
        return None
    castable = with_point(text, options) if isinstance(kind, T.NumericType) else text
    return f"CASE WHEN {test} THEN try_cast({castable} AS {type_name(kind)}) END"


def casts_right(text: str, kind: T.DataType, options: Options) -> str | None:
    """SQL: a condition under which Spark's cast of the text to `kind` gives either the right value or NULL.

    The caller replaces the decimal mark by a point before the cast. Returns None if there is no such condition.
    """
    if options.percent or options.timezone:  # The settings that change what a usual value means.
        return None
    if isinstance(kind, T.NumericType):
        tests = [] if options.thousands else _number_tests(text, kind, options.decimal)
    elif isinstance(kind, T.DateType | T.TimestampType | T.TimestampNTZType):
        tests = _time_tests(text, kind, options.formats[0] if options.formats else ISO)
    else:
        tests = []
    return " AND ".join(tests) or None


def _number_tests(text: str, kind: T.NumericType, mark: str) -> list[str]:
    """Conditions that rule out what Spark's casts to numbers wrongly accept.

    They skip control characters at the ends, and accept NaN, 1d and 0x1p3. A cast to DECIMAL also rounds.
    """
    size = f"octet_length({text})"
    # In ASCII, the characters from "-" up to ":" are "-", ".", "/" and the digits.
    tests = [f"{text} >= '-' AND {text} < ':' AND {size} <= {_LONGEST_NUMBER}", _between(_byte(text, -1), "0", "9")]
    if mark != ".":
        tests.append(_lacks(text, "."))
    if isinstance(kind, T.IntegralType):
        return [*tests, _lacks(text, mark)]  # Spark would refuse 12.0 too, but with a slow exception.
    if isinstance(kind, T.DecimalType):
        is_exact = f"(instr({text}, {literal(mark)}) >= {size} - {kind.scale} OR {_lacks(text, mark)})"
        is_ascii = f"length({text}) = {size}"  # Java's decimals take the digits of any script.
        return [*tests, _lacks(text, "eE"), is_ascii, is_exact]
    return [*tests, _lacks(text, "eExX")]


def _time_tests(text: str, kind: T.DataType, pattern: str) -> list[str]:
    """Conditions that rule out what Spark's casts to dates and times wrongly accept, or none for another `pattern`.

    The casts accept fields with too few digits, and any trailing text or zone. A text of the right length, with its
    separators in the right positions, has no room for those.
    """
    size, is_date = f"octet_length({text})", isinstance(kind, T.DateType)
    # The separator at each position, counted from 1, of yyyy-MM-dd or of yyyy-MM-dd HH:mm:ss.
    separators = {5: "-", 8: "-"} if is_date else {5: "-", 14: ":", 17: ":"}
    length = 10 if is_date else 19
    has_right_length = f"{size} = {length}"
    if pattern != ISO:
        iso_format = _ISO_FORMAT.fullmatch(pattern)
        if not iso_format:
            return []
        before_time_of_day = iso_format[1]
        if is_date != (before_time_of_day is None):
            return []
        if not is_date:
            separators[11] = before_time_of_day.strip("'")
    elif isinstance(kind, T.TimestampType):
        has_right_length = f"({has_right_length} OR {size} = {length + 1} AND endswith({text}, 'Z'))"
    return [
        f"{has_right_length} AND {text} >= '1' AND {text} < ':'",
        *(f"{_byte(text, position)} = {literal(mark.encode())}" for position, mark in separators.items()),
        _between(_byte(text, length), "0", "9"),
    ]


def _byte(text: str, position: int) -> str:
    """SQL: the byte at this position. That is faster than a character, for which Spark counts all those before it."""
    return f"substring(CAST({text} AS BINARY), {position}, 1)"


def _between(byte: str, low: str, high: str) -> str:
    return f"{byte} >= {literal(low.encode())} AND {byte} <= {literal(high.encode())}"


def _lacks(text: str, characters: str) -> str:
    return " AND ".join(f"NOT contains({text}, {literal(each)})" for each in characters)
