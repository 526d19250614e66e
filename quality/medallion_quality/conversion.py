"""Spark SQL that converts one column, and never guesses.

Engines' own casts are lax in different ways: one takes `2026-01-15 junk` as a date, another refuses `1e2` as a
decimal. So a pattern decides what is acceptable, and the cast only ever sees a spelling that all engines agree on.
The usual spelling is cast at once; trimming and rewriting happen only to values that are not in it.
"""

import re
from collections.abc import Sequence

from pyspark.sql import types as T

from medallion_quality.options import ISO, Options
from medallion_quality.spelling import INTERNAL, identifier, literal, type_name

WHITE_SPACE = " \t\n\r\v\f\x85\u00a0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(
    map(chr, range(0x2000, 0x200C))
)
DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
ISO_DATE = DATE + r"(?:[T ]00:00(?::00(?:\.0+)?)?)?"
_CLOCK = r"[T ](?:[01][0-9]|2[0-3]):[0-9]{2}"
_SECONDS = r":[0-5][0-9](?:[.,][0-9]{1,9})?"
_OFFSET = r"(?:Z| ?[+-](?:0[0-9]|1[0-7])(?::?[0-5][0-9])?)"
ISO_LOCAL_TIME = f"{DATE}(?:{_CLOCK}(?:{_SECONDS})?)?"
ISO_INSTANT = f"{DATE}(?:{_CLOCK}(?:{_SECONDS})?{_OFFSET}?)?"
_FIELD_SHAPES = {
    "[": "(?:",
    "]": ")?",
    "yy": "[0-9]{2}",
    "y+": "[1-9][0-9]{3}",
    **dict.fromkeys("Mdh", "[0-9]{1,2}"),
    **dict.fromkeys(("MM", "dd", "hh"), "[0-9]{2}"),
    "MMM": "[A-Za-z]{3}",
    "MMMM": "(?:[A-Za-z]{4,9}|[Mm][Aa][Yy])",
    "H": "(?:[01]?[0-9]|2[0-3])",
    "HH": "(?:[01][0-9]|2[0-3])",
    **dict.fromkeys("ms", "[0-5]?[0-9]"),
    **dict.fromkeys(("mm", "ss"), "[0-5][0-9]"),
    "S+": "[0-9]{1,9}",
    "a": "[AaPp][Mm]",
    **dict.fromkeys(("X+", "x+", "Z+"), "(?:Z|[+-](?:0[0-9]|1[0-7])(?::?[0-5][0-9])?)"),
}


class Steps:
    """Named intermediate values for one column. Step n of every column goes into the same projection."""

    def __init__(self, number: int) -> None:
        self._prefix = f"{INTERNAL}c{number}_"
        self.expressions: list[str] = []

    def add(self, expression: str) -> str:
        name = f"{self._prefix}{len(self.expressions)}"
        self.expressions.append(f"{expression} AS {name}")
        return name


def convert(
    steps: Steps, sources: Sequence[T.StructField], kind: T.DataType, options: Options, trim: bool
) -> tuple[str, str]:
    """SQL for the converted value, and for the text of a value that did not convert (NULL for any other)."""
    names = [identifier(source.name) for source in sources]
    given = {type_name(source.dataType): source.dataType for source in sources}
    only = next(iter(given.values())) if len(given) == 1 else None
    first = names[0] if len(names) == 1 else f"coalesce({', '.join(names)})"
    if not sources or isinstance(only, T.NullType):
        return f"CAST(NULL AS {type_name(kind)})", "CAST(NULL AS STRING)"
    is_text = isinstance(only, T.StringType)
    if only and type_name(only) == type_name(kind) and not options.null_values and not (is_text and trim):
        return first, "CAST(NULL AS STRING)"
    if only and not is_text and not options.null_values and (cast := _cast(first, only, kind)):
        value = steps.add(cast)
        return value, f"CASE WHEN {value} IS NULL THEN CAST({first} AS STRING) END"

    if is_text and len(names) == 1 and not options.null_values:
        text = first
    else:
        text = steps.add(f"coalesce({', '.join(_filled(f'CAST({name} AS STRING)', options) for name in names)}, NULL)")
    if isinstance(kind, T.StringType):
        return _trimmed(text) if text == first else text, "CAST(NULL AS STRING)"
    usual = steps.add(_usual(text, kind, options) or f"CAST(NULL AS {type_name(kind)})")
    rest = steps.add(f"CASE WHEN {usual} IS NULL THEN nullif(btrim({text}, {literal(WHITE_SPACE)}), '') END")
    value = steps.add(f"coalesce({usual}, {_unusual(steps, rest, kind, options)})")
    return value, f"CASE WHEN {value} IS NULL THEN {rest} END"


def number_pattern(options: Options) -> str:
    whole = "[0-9]+"
    if options.group_marks:
        whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{options.group_marks}][0-9]{{3}})+)"
    point = re.escape(options.decimal)
    return f"[+\u2212-]?(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][+-]?[0-9]{{1,3}})?"


def _matches(text: str, pattern: str) -> str:
    # $ would also match before a final line break.
    return f"{text} RLIKE " + literal(rf"\A(?:{pattern})\z")


def _trimmed(text: str) -> str:
    """Trimming a set of characters is slow, so text that starts and ends with visible ASCII skips it."""
    ends = (f"substring(CAST({text} AS BINARY), {end}, 1) BETWEEN X'21' AND X'7E'" for end in (1, -1))
    return f"CASE WHEN {' AND '.join(ends)} THEN {text} ELSE nullif(btrim({text}, {literal(WHITE_SPACE)}), '') END"


def _filled(text: str, options: Options) -> str:
    nulls = ", ".join(literal(word.strip()) for word in ("", *options.null_values))
    trimmed = f"btrim({text}, {literal(WHITE_SPACE)})"
    return f"CASE WHEN {trimmed} NOT IN ({nulls}) THEN {trimmed} END"


def _cast(value: str, source: T.DataType, kind: T.DataType) -> str | None:
    """Between types of one family. Anything else goes by way of text, so that 45123 is never a date."""
    cast = f"try_cast({value} AS {type_name(kind)})"
    if isinstance(source, T.NumericType) and isinstance(kind, T.NumericType):
        return f"CASE WHEN {cast} = {value} THEN {cast} END" if isinstance(kind, T.IntegralType) else cast
    times = (T.DateType, T.TimestampType, T.TimestampNTZType)
    nested = (T.ArrayType, T.MapType, T.StructType)
    if isinstance(source, nested) and type(source) is type(kind):
        return cast
    return cast if isinstance(source, times) and isinstance(kind, times) else None


def _usual(text: str, kind: T.DataType, options: Options) -> str | None:
    iso_first = options.formats[:1] in ((), (ISO,))
    point = options.decimal == "."
    match kind:
        case T.IntegralType():
            pattern = "-?[0-9]{1,18}"
        case T.DecimalType():
            pattern = "-?[0-9]{1,38}" + (rf"(?:\.[0-9]{{1,{kind.scale}}})?" if point and kind.scale else "")
        case T.FractionalType():
            pattern = "-?[0-9]{1,30}" + (r"(?:\.[0-9]+)?" if point else "")
        case T.DateType() if iso_first:
            pattern = "[1-9]" + DATE.replace("{4}", "{3}")
        case T.TimestampType() | T.TimestampNTZType() if iso_first:
            zulu = "Z?" if isinstance(kind, T.TimestampType) else ""
            pattern = rf"[1-9]{DATE.replace('{4}', '{3}')}[T ][0-9]{{2}}:[0-9]{{2}}:[0-5][0-9](?:\.[0-9]{{1,6}})?{zulu}"
        case _:
            return None
    return f"CASE WHEN {_matches(text, pattern)} THEN try_cast({text} AS {type_name(kind)}) END"


def _unusual(steps: Steps, text: str, kind: T.DataType, options: Options) -> str:
    match kind:
        case T.NumericType():
            return _number(steps, text, kind, options)
        case T.DateType() | T.TimestampType() | T.TimestampNTZType():
            attempts = [_time(text, kind, pattern) for pattern in options.formats or (ISO,)]
            return f"CASE WHEN {text} IS NOT NULL THEN coalesce({', '.join(attempts)}, NULL) END"
        case T.BooleanType():
            cases = " ".join(f"WHEN {literal(word)} THEN {literal(value)}" for word, value in options.truth.items())
            return f"CASE lower({text}) {cases} END"
        case T.BinaryType():
            is_base64 = f"length({text}) % 4 = 0 AND {_matches(text, '[A-Za-z0-9+/]+={0,2}')}"
            return f"CASE WHEN {is_base64} THEN unbase64({text}) END"
    # from_json makes NULL of the parts that do not fit, so the values are counted before and after.
    wide = re.sub(r"(?<=[< ])(TINYINT|SMALLINT|INT)(?=[,>])", "BIGINT", type_name(kind))  # Sail would wrap around.
    read = f"try_cast(from_json({text}, {literal(wide)}) AS {type_name(kind)})"
    opening = literal("[" if isinstance(kind, T.ArrayType) else "{")
    parsed = steps.add(f"CASE WHEN startswith({text}, {opening}) THEN {read} END")
    return f"CASE WHEN {_json_values(text)} = {_json_values(f'to_json({parsed})')} THEN {parsed} END"


def _json_values(text: str) -> str:
    string, key_or_null, value = map(literal, (r'"[^"\\]*(?:\\.[^"\\]*)*"', r"s\s*:|null", r"[^\s\[\]{},]+"))
    return f"regexp_count(regexp_replace(regexp_replace({text}, {string}, 's'), {key_or_null}, ''), {value})"


def _number(steps: Steps, text: str, kind: T.NumericType, options: Options) -> str:
    marks = literal(f"\u2212{options.decimal}{options.group_marks}")
    plain = steps.add(f"CASE WHEN {_matches(text, number_pattern(options))} THEN translate({text}, {marks}, '-.') END")
    if isinstance(kind, T.DoubleType | T.FloatType):
        value = steps.add(f"try_cast({plain} AS {type_name(kind)})")
        return f"CASE WHEN abs({value}) < {literal(float('inf'))} THEN {value} END"
    # Apply the exponent by moving the point in the text, which is exact at any length.
    scale = kind.scale if isinstance(kind, T.DecimalType) else 0
    exponent = f"CAST(nullif(regexp_extract({plain}, '[eE](.*)', 1), '') AS INT)"
    point = steps.add(f"length(regexp_extract({plain}, '^[+-]?([0-9]*)', 1)) + coalesce({exponent}, 0)")
    digits = f"regexp_replace({plain}, '[eE].*|[^0-9]', '')"
    padded = steps.add(
        f"concat(repeat('0', greatest(-{point}, 0)), {digits}, repeat('0', greatest({point}, 0) + {scale}))"
    )
    cut = f"greatest({point}, 0)"
    whole = f"regexp_replace(substr({padded}, 1, {cut}), '^0+', '')"
    fraction = f", '.', substr({padded}, {cut} + 1, {scale})" if scale else ""
    spelled = f"concat(CASE WHEN startswith({plain}, '-') THEN '-0' ELSE '0' END, {whole}{fraction})"
    nothing_lost = f"replace(substr({padded}, {cut} + {scale + 1}), '0', '') = ''"
    return f"CASE WHEN {nothing_lost} THEN try_cast({spelled} AS {type_name(kind)}) END"


def _shape_of(pattern: str) -> str:
    """A regular expression for what a date format spells. It also spares Spark an exception for each misfit."""
    shape = ""
    for part in re.finditer(r"'([^']*)'|([A-Za-z])\2*|.", pattern, re.DOTALL):
        if part[1] is not None or not (part[2] or part[0] in "[]"):
            shape += re.sub(r"[\\.^$|?*+(){}\[\]]", r"\\\g<0>", part[1] or part[0][0])
        else:
            shape += _FIELD_SHAPES.get(part[0]) or _FIELD_SHAPES.get(part[0][0] + "+", "[0-9]+")
    return shape


def _time(text: str, kind: T.DataType, pattern: str) -> str:
    target = type_name(kind)
    if pattern != ISO:
        parsed = f"CAST(try_to_timestamp({text}, {literal(pattern)}) AS {target})"
        return f"CASE WHEN {_matches(text, _shape_of(pattern))} THEN {parsed} END"
    if isinstance(kind, T.DateType):
        accepted, spelled = ISO_DATE, f"substr({text}, 1, 10)"
    else:
        accepted = ISO_INSTANT if isinstance(kind, T.TimestampType) else ISO_LOCAL_TIME
        after_minutes = f"translate(substr({text}, 17), ', ', '.')"
        seconds = f"CASE WHEN length({text}) > 10 AND substr({text}, 17, 1) != ':' THEN ':00' ELSE '' END"
        spelled = f"concat(substr({text}, 1, 16), {seconds}, {after_minutes})"
    return f"CASE WHEN {_matches(text, accepted)} AND {text} >= '0001' THEN try_cast({spelled} AS {target}) END"
