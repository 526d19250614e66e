"""Cheap tests that spare most values a regular expression on Apache Spark, where one costs more than the cast.

A shortcut only ever repeats what `conversion` would give: a value that fails its test, or its cast, goes the long way.
So each test has to rule out just what Spark's cast would wrongly take. Sail is quicker without them.
"""

import re

from pyspark.sql import types as T

from medallion_quality.conversion.options import ISO, Options
from medallion_quality.spelling import literal

_LONGEST_NUMBER = 38  # As many digits as a FLOAT holds.
_ISO_FORMAT = re.compile(r"yyyy-MM-dd(?:('T'| )HH:mm:ss)?")


def is_trimmed(text: str) -> str:
    """SQL: the text starts and ends with visible ASCII."""
    return f"{text} >= '!' AND {text} < '~' AND {_between(_byte(text, -1), '!', '~')}"


def casts_right(text: str, kind: T.DataType, options: Options) -> str | None:
    """SQL: if Spark casts this text, with a point as decimal mark, to `kind` at all, it gives the right value.

    None if there is no such test.
    """
    if options.percent or options.timezone:  # The settings that change what a usual value means.
        return None
    if isinstance(kind, T.NumericType):
        tests = [] if options.thousands else _number(text, kind, options.decimal)
    elif isinstance(kind, T.DateType | T.TimestampType | T.TimestampNTZType):
        tests = _time(text, kind, options.formats[0] if options.formats else ISO)
    else:
        tests = []
    return " AND ".join(tests) or None


def _number(text: str, kind: T.NumericType, mark: str) -> list[str]:
    """Spark's casts skip control characters at the ends, and take NaN, 1d and 0x1p3. A decimal's also rounds."""
    size = f"octet_length({text})"
    tests = [f"{text} >= '-' AND {text} < ':' AND {size} <= {_LONGEST_NUMBER}", _between(_byte(text, -1), "0", "9")]
    tests += [_lacks(text, ".")] if mark != "." else []
    if isinstance(kind, T.IntegralType):
        return [*tests, _lacks(text, mark)]  # Spark would refuse 12.0, but by way of an exception.
    if isinstance(kind, T.DecimalType):
        is_exact = f"(instr({text}, {literal(mark)}) >= {size} - {kind.scale} OR {_lacks(text, mark)})"
        is_ascii = f"length({text}) = {size}"  # Java's decimals take the digits of any script.
        return [*tests, _lacks(text, "eE"), is_ascii, is_exact]
    return [*tests, _lacks(text, "eExX")]


def _time(text: str, kind: T.DataType, pattern: str) -> list[str]:
    """Spark's casts take short fields, and any tail or zone. With the separators in place, no room is left for them."""
    size, is_date = f"octet_length({text})", isinstance(kind, T.DateType)
    separators = {5: "-", 8: "-"} if is_date else {5: "-", 14: ":", 17: ":"}
    last = 10 if is_date else 19
    fits = f"{size} = {last}"
    if pattern != ISO:
        spelled = _ISO_FORMAT.fullmatch(pattern)
        if not spelled or is_date != (spelled[1] is None):
            return []
        separators |= {} if is_date else {11: spelled[1].strip("'")}
    elif isinstance(kind, T.TimestampType):
        fits = f"({fits} OR {size} = {last + 1} AND endswith({text}, 'Z'))"
    return [
        f"{fits} AND {text} >= '1' AND {text} < ':'",
        *(f"{_byte(text, position)} = {literal(mark.encode())}" for position, mark in separators.items()),
        _between(_byte(text, last), "0", "9"),
    ]


def _byte(text: str, position: int) -> str:
    """Finding a character means counting those before it, and finding a byte does not."""
    return f"substring(CAST({text} AS BINARY), {position}, 1)"


def _between(byte: str, low: str, high: str) -> str:
    return f"{byte} >= {literal(low.encode())} AND {byte} <= {literal(high.encode())}"


def _lacks(text: str, characters: str) -> str:
    return " AND ".join(f"NOT contains({text}, {literal(each)})" for each in characters)
