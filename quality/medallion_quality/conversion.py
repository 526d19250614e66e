"""Spark SQL that converts one column, and never guesses.

Engines' own casts are lax in different ways: one takes `2026-01-15 junk` as a date, another refuses `1e2` as a
decimal. So a pattern decides what is acceptable, and the cast only ever sees a spelling that all engines agree on.
The usual spelling is cast as it is; only the others are trimmed and rewritten. On Spark, `shortcuts` reaches the same
values sooner.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import types as T

from medallion_quality import shortcuts
from medallion_quality.options import ISO, Options
from medallion_quality.spelling import identifier, literal, type_name

WHITE_SPACE = " \t\n\r\v\f\x85\u00a0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(
    map(chr, range(0x2000, 0x200C))
)
_SPACES = f"[{WHITE_SPACE}]*"
_NEGATIVE = f"^{_SPACES}[\u2212-]"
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


@dataclass(frozen=True)
class Conversion:
    """SQL for the converted `value` and, unless converting cannot fail, for the `text` that it is made from.

    Both may name a column that has to be computed first, from `gathered`: the text occurs in them dozens of times.
    """

    value: str
    text: str | None = None
    gathered: str | None = None


def convert(
    sources: Sequence[T.StructField], kind: T.DataType, options: Options, trim: bool, quickly: bool, spare: str
) -> Conversion:
    """`quickly` takes Spark's shortcuts. `spare` is a free name for the gathered column."""
    names = [identifier(source.name) for source in sources]
    given = {type_name(source.dataType): source.dataType for source in sources}
    only = next(iter(given.values())) if len(given) == 1 else None
    first = names[0] if len(names) == 1 else f"coalesce({', '.join(names)})"
    if not sources or isinstance(only, T.NullType):
        return Conversion(f"CAST(NULL AS {type_name(kind)})")
    is_text = isinstance(only, T.StringType)
    if only and type_name(only) == type_name(kind) and not options.null_values and not (is_text and trim):
        return Conversion(first)
    if only and not is_text and not options.null_values and (cast := _cast(first, only, kind)):
        return Conversion(cast, f"CAST({first} AS STRING)")

    strip, gathered = _quickly_trimmed if quickly else trimmed, None
    if not is_text or len(names) > 1 or options.null_values:
        gathered = f"coalesce({', '.join(_filled(strip(f'CAST({name} AS STRING)'), options) for name in names)}, NULL)"
    if isinstance(kind, T.StringType):
        return Conversion(gathered or strip(first))
    text = spare if gathered else first
    if isinstance(kind, T.NumericType):
        ways = [_number(text, kind, options)]
    elif isinstance(kind, T.DateType | T.TimestampType | T.TimestampNTZType):
        ways = [_time(text, kind, each) for each in options.formats or (ISO,)]
    else:
        ways = [_other(strip(text), kind, options)]
    if quickly and (test := shortcuts.casts_right(text, kind, options)):
        ways.insert(0, f"CASE WHEN {test} THEN try_cast({text} AS {type_name(kind)}) END")
    return Conversion(ways[0] if len(ways) == 1 else f"coalesce({', '.join(ways)})", text, gathered)


def trimmed(text: str) -> str:
    return f"nullif(btrim({text}, {literal(WHITE_SPACE)}), '')"


def number_pattern(options: Options) -> str:
    whole = "[0-9]+"
    if options.group_marks:
        whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{options.group_marks}][0-9]{{3}})+)"
    point = re.escape(options.decimal)
    return f"[+\u2212-]?(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][+-]?[0-9]{{1,3}})?"


def _matches(text: str, pattern: str) -> str:
    # $ would also match before a final line break.
    return f"{text} RLIKE " + literal(rf"\A(?:{pattern})\z")


def _padded(text: str, pattern: str) -> str:
    return _matches(text, f"{_SPACES}(?:{pattern}){_SPACES}")


def _quickly_trimmed(text: str) -> str:
    return f"CASE WHEN {shortcuts.is_trimmed(text)} THEN {text} ELSE {trimmed(text)} END"


def _filled(text: str, options: Options) -> str:
    nulls = ", ".join(literal(word.strip()) for word in ("", *options.null_values))
    return f"CASE WHEN {text} NOT IN ({nulls}) THEN {text} END"


def _cast(value: str, source: T.DataType, kind: T.DataType) -> str | None:
    """Between types of one family. Anything else goes by way of text, so that 45123 is never a date."""
    cast = f"try_cast({value} AS {type_name(kind)})"
    if isinstance(source, T.NumericType) and isinstance(kind, T.NumericType):
        return f"CASE WHEN {cast} = {value} THEN {cast} END" if isinstance(kind, T.IntegralType) else cast
    if isinstance(source, T.TimestampType) and isinstance(kind, T.TimestampNTZType):
        return f"to_timestamp_ntz({value})"  # A cast on Sail would give the time in UTC, not in the pipeline's zone.
    times = (T.DateType, T.TimestampType, T.TimestampNTZType)
    nested = (T.ArrayType, T.MapType, T.StructType)
    if isinstance(source, nested) and type(source) is type(kind):
        return cast
    return cast if isinstance(source, times) and isinstance(kind, times) else None


def _other(text: str, kind: T.DataType, options: Options) -> str:
    if isinstance(kind, T.BooleanType):
        cases = " ".join(f"WHEN {literal(word)} THEN {literal(value)}" for word, value in options.truth.items())
        return f"CASE lower({text}) {cases} END"
    if isinstance(kind, T.BinaryType):
        is_base64 = f"length({text}) % 4 = 0 AND {_matches(text, '[A-Za-z0-9+/]+={0,2}')}"
        return f"CASE WHEN {is_base64} THEN unbase64({text}) END"
    wide = re.sub(r"(?<=[< ])(TINYINT|SMALLINT|INT)(?=[,>])", "BIGINT", type_name(kind))  # Sail would wrap around.
    parsed = f"try_cast(from_json({text}, {literal(wide)}) AS {type_name(kind)})"
    opens = f"startswith({text}, {literal('[' if isinstance(kind, T.ArrayType) else '{')})"
    # from_json makes NULL of the parts that do not fit, so the values are counted before and after.
    return f"CASE WHEN {opens} AND {_json_values(text)} = {_json_values(f'to_json({parsed})')} THEN {parsed} END"


def _json_values(text: str) -> str:
    string, key_or_null, value = map(literal, (r'"[^"\\]*(?:\\.[^"\\]*)*"', r"s\s*:|null", r"[^\s\[\]{},]+"))
    return f"regexp_count(regexp_replace(regexp_replace({text}, {string}, 's'), {key_or_null}, ''), {value})"


def _number(text: str, kind: T.NumericType, options: Options) -> str:
    point = options.decimal == "."
    if isinstance(kind, T.DoubleType | T.FloatType):
        usual = "-?[0-9]{1,30}" + r"(?:\.[0-9]+)?" * point
        marks = literal(f"\u2212{options.decimal}{options.group_marks}{WHITE_SPACE}")
        plain = f"translate({text}, {marks}, '-.')"
        spelled = f"CASE WHEN abs(try_cast({plain} AS {type_name(kind)})) < {literal(float('inf'))} THEN {plain} END"
    else:
        scale = kind.scale if isinstance(kind, T.DecimalType) else 0
        usual = "-?[0-9]{1,18}" + rf"(?:\.[0-9]{{1,{scale}}})?" * bool(point and scale)
        spelled = _exactly(text, scale, options)
    cases = f"WHEN {_matches(text, usual)} THEN {text} WHEN {_padded(text, number_pattern(options))} THEN {spelled}"
    return f"try_cast(CASE {cases} END AS {type_name(kind)})"


def _exactly(text: str, scale: int, options: Options) -> str:
    """A valid number in plain digits with `scale` decimals, or no number at all if that would lose a digit.

    The exponent is applied by moving the point in the text, which is exact at any length.
    """

    def digits_before(marks: str) -> str:
        return f"regexp_replace({text}, {literal(f'(?s)[{marks}].*|[^0-9]')}, '')"

    exponent = f"least(greatest(CAST(regexp_extract(concat({text}, 'e0'), '[eE]([+-]?[0-9]+)', 1) AS INT), -99), 99)"
    digits = f"concat(repeat('0', 100), {digits_before('eE')}, repeat('0', 140))"
    pointed = f"overlay({digits}, '.', 101 + length({digits_before(options.decimal + 'eE')}) + {exponent}, 0)"
    kept = rf"\A0*([0-9]+\.[0-9]{{{scale}}})0*\z" if scale else r"\A0*([0-9]+)\.0*\z"
    sign = f"CASE WHEN {text} RLIKE {literal(_NEGATIVE)} THEN '-' ELSE '' END"
    return f"concat({sign}, regexp_extract({pointed}, {literal(kept)}, 1))"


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
    target, bare = type_name(kind), f"btrim({text}, {literal(WHITE_SPACE)})"
    if pattern != ISO:
        parsed = f"CAST(try_to_timestamp({bare}, {literal(pattern)}) AS {target})"
        return f"CASE WHEN {_padded(text, _shape_of(pattern))} THEN {parsed} END"
    usual = "[1-9]" + DATE.replace("{4}", "{3}")
    if isinstance(kind, T.DateType):
        accepted, spelled = ISO_DATE, f"substr({bare}, 1, 10)"
    else:
        zoned = isinstance(kind, T.TimestampType)
        usual += r"[T ][0-9]{2}:[0-9]{2}:[0-5][0-9](?:\.[0-9]{1,6})?" + "Z?" * zoned
        accepted = ISO_INSTANT if zoned else ISO_LOCAL_TIME
        with_seconds = f"regexp_replace({bare}, '^(.{{16}})([^:].*)?$', '$1:00$2')"
        spelled = f"replace(regexp_replace({with_seconds}, ' ([+-])', '$1'), ',', '.')"
    unusual = f"{_padded(text, accepted)} AND NOT startswith({bare}, '0000')"
    return f"try_cast(CASE WHEN {_matches(text, usual)} THEN {text} WHEN {unusual} THEN {spelled} END AS {target})"
