"""Reading a text in Python as the conversion SQL would read it, so that profiling needs no engine."""

import base64
import datetime as dt
import functools
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from pyspark.sql import types as T

from medallion_quality.conversion import numbers
from medallion_quality.conversion.base64_decimals import BASE64_NUMBER
from medallion_quality.conversion.options import Options
from medallion_quality.conversion.text import WHITE_SPACE
from medallion_quality.conversion.times import DATE, ISO_INSTANT, ZONE_NAME

# Words that often mean NULL, and pairs that often mean true and false. They are suggested to users, never assumed.
NULL_WORDS = {"na", "n/a", "#n/a", "null", "none", "nil", "nan", "-", "--", "?", "\\n"}
TRUTH_PAIRS = [("ja", "nei"), ("ja", "nein"), ("ja", "nej"), ("oui", "non"), ("si", "no"), ("on", "off"), ("j", "n")]
# A style is one choice of decimal and thousands separators. The simplest come first.
NUMBER_STYLES = [
    Options(decimal=decimal, thousands=thousands)
    for thousands in (None, ",", ".", " ", "'")
    for decimal in (".", ",")
    if decimal != thousands
]
_CURRENCY_WORDS = {
    *"kr kr. zł kč ft lei rs rs. fr fr. rp".split(),
    *"usd eur gbp jpy cny chf cad aud nzd nok sek dkk isk pln czk huf ron try inr brl mxn zar sgd hkd krw".split(),
}


def number(text: str, options: Options) -> Decimal | None:
    """The number that a trimmed text spells, with all its digits."""
    plain, marked = _number_patterns(options)
    if plain.fullmatch(text):
        return Decimal(text.translate(str.maketrans(f"\u2212{options.decimal}", "-.", options.group_marks)))
    if not options.marks_numbers or not marked.fullmatch(text):
        return None
    digits = re.sub(numbers.marks_pattern(options), "", text).replace(options.decimal, ".")
    sign = "-" if re.search(numbers.MARKED_NEGATIVE, text) else ""
    exponent = "e-2" if options.percent == "fraction" and "%" in text else ""
    return Decimal(sign + digits + exponent)


def base64_decimal(text: str, kind: T.DecimalType) -> Decimal | None:
    """The decimal that a trimmed text gives with `base64=True`, if it fits the type."""
    if not re.fullmatch(BASE64_NUMBER, text):
        return None
    unscaled = int.from_bytes(base64.b64decode(text), signed=True)
    return Decimal(f"{unscaled}e-{kind.scale}") if abs(unscaled) < 10**kind.precision else None


def fits(text: str, kind: T.DataType, options: Options) -> bool:
    """Whether a trimmed text is a number of this type, or a date or time in ISO 8601. `1.0` is not an integer here."""
    if isinstance(kind, T.NumericType):
        return _fits_number(text, kind, options)
    if not re.fullmatch(DATE if isinstance(kind, T.DateType) else ISO_INSTANT, text):
        return False
    has_seconds = len(text) >= 19 and text[16] == ":"
    try:
        dt.datetime.fromisoformat(text[:19].rstrip("Z+- ") if has_seconds else text[:16])
    except ValueError:
        return False
    return True


def is_identifier(text: str) -> bool:
    """Whether a text of digits is a code rather than a number: it has leading zeros, or is too long for a BIGINT."""
    if re.fullmatch(r"[+-]?0\d+|\d{20,}", text):
        return True
    return text.isdigit() and text.isascii() and int(text) >= 2**63


def number_styles(texts: Sequence[str], kind: T.DataType, marks: Options) -> list[Options]:
    """The choices of separators with which all the texts are numbers, each added to the options `marks`.

    Of several choices that give the same numbers, only the simplest is returned. `1,234` has two: `decimal=','` and
    `thousands=','`.
    """
    style_by_numbers: dict[tuple[Decimal | None, ...], Options] = {}
    for separators in NUMBER_STYLES:
        style = replace(marks, decimal=separators.decimal, thousands=separators.thousands)
        if all(fits(text, kind, style) for text in texts):
            style_by_numbers.setdefault(tuple(number(text, style) for text in texts), style)
    return list(style_by_numbers.values())


def with_number_marks(texts: Sequence[str], options: Options) -> Options:
    """`options`, extended to accept the currencies, percent signs, parentheses and trailing minuses in the texts."""
    units = {unit for text in texts for unit in re.findall(rf"[^\d()%+\u2212{WHITE_SPACE}-]+", text)}
    currencies = sorted(unit for unit in units if _is_currency(unit) and unit not in options.currency)
    has_percent = any("%" in text for text in texts)
    return replace(
        options,
        trailing_minus=options.trailing_minus or any(re.search(r"\d\D*[\u2212-]\D*$", text) for text in texts),
        parentheses=options.parentheses or any("(" in text for text in texts),
        currency=(*options.currency, *currencies),
        percent=options.percent or ("points" if has_percent else None),
    )


def without_zone_name(text: str) -> str:
    return re.sub(f" (?:{ZONE_NAME})$", "", text)


def _is_currency(unit: str) -> bool:
    return unit.lower() in _CURRENCY_WORDS or any(unicodedata.category(letter) == "Sc" for letter in unit)


@functools.cache
def _number_patterns(options: Options) -> tuple[re.Pattern[str], re.Pattern[str]]:
    return re.compile(numbers.plain_pattern(options)), re.compile(numbers.marked_pattern(options))


def _fits_number(text: str, kind: T.NumericType, options: Options) -> bool:
    value = number(text, options)
    if value is None:
        return False
    if isinstance(kind, T.DoubleType | T.FloatType):
        return abs(value) < Decimal("1e308")
    if isinstance(kind, T.DecimalType):
        scaled = value.scaleb(kind.scale)
        return bool(scaled == scaled.to_integral_value() and abs(scaled) < 10**kind.precision)
    limit = 2**63 if isinstance(kind, T.LongType) else 2**31
    if options.marks_numbers:
        return value == value.to_integral_value() and -limit <= value < limit
    return options.decimal not in text and "e" not in text.lower() and -limit <= value < limit
