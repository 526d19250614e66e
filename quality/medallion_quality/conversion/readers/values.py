"""Spark SQL that reads text as a single value, as Spark's CSV and JSON readers do.

A regular expression decides which texts are accepted, so that all engines agree. Inference uses the same expressions.
"""

from pyspark.sql import types as T

from medallion_quality.conversion import times
from medallion_quality.conversion.options import Options
from medallion_quality.conversion.readers.reader import Reader
from medallion_quality.conversion.scalars import TIMES, scalar
from medallion_quality.conversion.text import matches
from medallion_quality.exponents import with_exponent_applied
from medallion_quality.spelling import literal, type_name

INTEGER = "[+-]?[0-9]+"
BOOLEAN = "(?i:true|false)"
_NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?"
# Java reads a floating-point number with white space around it, and with the suffix of a literal, as in 1.5f.
_SPACE = r"[ \t\r\n]*"
_FINITE = f"{_SPACE}{_NUMBER}[dDfF]?{_SPACE}"
_NOT_FINITE = {"NaN": "NaN", "Infinity": r"Inf|\+?Infinity|\+INF", "-Infinity": "-Inf|-Infinity|-INF"}
FLOATING = "|".join([_FINITE, *_NOT_FINITE.values()])
# How Arrow spells those three, in the text of a typed format.
_ARROW_NOT_FINITE = {"NaN": "nan", "Infinity": "inf", "-Infinity": "-inf"}

# What a cast accepts: fields may have one digit, and any may be missing from the end. Each field is a group.
# The `%s` is the place for what may follow a whole date, or a whole time of day.
_DAY = r"([0-9]{4})(?:-(0?[1-9]|1[0-2])(?:-(0?[1-9]|[12][0-9]|3[01])%s)?)?"
_ZONE = f"Z|[+-](?:0?[0-9]|1[0-7])(?::?[0-5][0-9])?|{times.ZONE_NAME}"
_CLOCK = r"(?:[T ]([01]?[0-9]|2[0-3])(?::([0-5]?[0-9])(?::([0-5]?[0-9])(?:\.([0-9]*))?%s)?)?)?"
_ANY_DATE = _SPACE + _DAY % "(?:[T ].*)?" + _SPACE
_ANY_LOCAL_TIME = _SPACE + _DAY % (_CLOCK % "") + _SPACE
ANY_TIMESTAMP = _SPACE + _DAY % (_CLOCK % f" ?({_ZONE})?") + _SPACE
USUAL_DATE = "[0-9]{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12][0-9]|3[01])"
_USUAL_CLOCK = r"[T ](?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](?:\.[0-9]{1,6})?"


def value(text: str, kind: T.DataType, reader: Reader) -> str:
    """SQL: the value of type `kind` that the reader makes of the text, or NULL if the text does not fit."""
    if isinstance(kind, T.IntegralType):
        return f"try_cast(CASE WHEN {matches(text, INTEGER)} THEN {text} END AS {type_name(kind)})"
    if isinstance(kind, T.DecimalType):
        return _decimal(text, kind)
    if isinstance(kind, T.DoubleType | T.FloatType):
        return _floating(text, kind, reader)
    if isinstance(kind, T.BooleanType):
        return f"CASE lower({text}) WHEN 'true' THEN TRUE WHEN 'false' THEN FALSE END"
    if isinstance(kind, TIMES):
        return _time(text, kind, reader)
    if isinstance(kind, T.BinaryType) and reader.format != "csv":
        return f"CASE WHEN {text} = '' THEN CAST('' AS BINARY) ELSE {scalar(text, text, kind, Options())} END"
    return f"try_cast({text} AS {type_name(kind)})"


def _floating(text: str, kind: T.DataType, reader: Reader) -> str:
    space_and_suffixes = literal(" \t\r\ndDfF")
    bare = f"btrim({text}, {space_and_suffixes})"
    cases = [f"WHEN {matches(text, _FINITE)} THEN {bare}"]
    for word, spellings in _NOT_FINITE.items():
        pattern = f"{spellings}|{_ARROW_NOT_FINITE[word]}" if reader.format == "typed" else spellings
        cases.append(f"WHEN {matches(text, pattern)} THEN {literal(word)}")
    return f"try_cast(CASE {' '.join(cases)} END AS {type_name(kind)})"


def _decimal(text: str, kind: T.DecimalType) -> str:
    """SQL: the number, rounded to the type's scale. Commas are passed over, wherever they are."""
    number = f"replace({text}, ',', '')"

    def digits_before(marks: str) -> str:
        return f"regexp_replace({number}, {literal(f'[{marks}].*|[^0-9]')}, '')"

    sign = f"CASE WHEN startswith({number}, '-') THEN '-' ELSE '' END"
    pointed = with_exponent_applied(number, digits_before("eE"), digits_before(".eE"))
    # One more decimal than the scale decides the rounding.
    kept = literal(rf"\A0*([0-9]+\.[0-9]{{{kind.scale + 1}}})")
    shortened = f"regexp_extract({pointed}, {kept}, 1)"
    usual = r"-?[0-9]{1,18}(?:\.[0-9]{1,18})?"
    cases = f"WHEN {matches(text, usual)} THEN {text} WHEN {matches(number, _NUMBER)} THEN concat({sign}, {shortened})"
    return f"try_cast(CASE {cases} END AS {type_name(kind)})"


def _time(text: str, kind: T.DataType, reader: Reader) -> str:
    cases = ""
    if reader.format == "json" and isinstance(kind, T.TimestampType):  # A whole number counts seconds since 1970.
        is_number = matches(text, "-?[0-9]{1,10}")
        instant = (
            f"CAST(timestamp_micros(try_cast(CASE WHEN {is_number} THEN {text} END AS BIGINT) * 1000000) AS TIMESTAMP)"
        )
        cases = f"WHEN {is_number} THEN {instant} "
    if pattern := reader.time_format(kind):
        parsed = times.parsed(text, kind, pattern, Options())
        return f"CASE {cases}WHEN {matches(text, times.format_regex(pattern))} THEN {parsed} END"
    if isinstance(kind, T.DateType):
        usual, accepted = USUAL_DATE, _ANY_DATE
    elif isinstance(kind, T.TimestampType):
        usual, accepted = f"{USUAL_DATE}{_USUAL_CLOCK}Z?", ANY_TIMESTAMP
    else:
        usual, accepted = USUAL_DATE + _USUAL_CLOCK, _ANY_LOCAL_TIME
    in_full = _in_full(text, kind, accepted)
    spelled = f"CASE WHEN {matches(text, usual)} THEN {text} WHEN {matches(text, accepted)} THEN {in_full} END"
    cast = f"try_cast({spelled} AS {type_name(kind)})"
    return f"CASE {cases}ELSE {cast} END" if cases else cast


def _in_full(text: str, kind: T.DataType, accepted: str) -> str:
    """SQL: a time that matches the expression `accepted`, with all of its fields and all of their digits."""
    pattern = literal(rf"\A{accepted}\z")

    def group(number: int) -> str:
        return f"regexp_extract({text}, {pattern}, {number})"

    def padded(number: int, default: str) -> str:
        """The field with two digits. With the default `01`, a month `3` becomes `03`, and a missing month `01`."""
        return f"lpad({group(number)}, 2, '{default}')"

    year, month, day = group(1), padded(2, "01"), padded(3, "01")
    parts = [year, "'-'", month, "'-'", day]
    if not isinstance(kind, T.DateType):
        hour, minute, second = padded(4, "0"), padded(5, "0"), padded(6, "0")
        microseconds = f"rpad({group(7)}, 6, '0')"
        parts += ["' '", hour, "':'", minute, "':'", second, "'.'", microseconds]
    if isinstance(kind, T.TimestampType):
        zone = f"regexp_replace({group(8)}, '^[+]([0-9](:|$))', '+0$1')"  # +1:00 becomes +01:00.
        zone = f"regexp_replace({zone}, '^-([0-9](:|$))', '-0$1')"
        parts.append(f"regexp_replace({zone}, '^([A-Y])', ' $1')")  # A zone's name follows a space.
    return f"concat({', '.join(parts)})"
