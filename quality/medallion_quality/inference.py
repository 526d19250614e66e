"""Drafting a column's type and settings from its values, and naming the setting that failed values lack."""

import datetime as dt
import functools
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal

from pyspark.sql import types as T

from medallion_quality.date_patterns import fitting_formats
from medallion_quality.options import ISO, Options
from medallion_quality.spelling import type_name
from medallion_quality.values.numbers import plain_pattern as number_pattern
from medallion_quality.values.text import WHITE_SPACE
from medallion_quality.values.times import DATE, ISO_INSTANT

_NULL_WORDS = {"na", "n/a", "#n/a", "null", "none", "nil", "nan", "-", "--", "?", "\\n"}
_TRUTH_PAIRS = [("ja", "nei"), ("ja", "nein"), ("ja", "nej"), ("oui", "non"), ("si", "no"), ("on", "off"), ("j", "n")]
_NUMBER_STYLES = [
    Options(decimal=decimal, thousands=thousands)
    for thousands in (None, ",", ".", " ", "'")
    for decimal in (".", ",")
    if decimal != thousands
]
_MOST = 0.8


@dataclass(frozen=True)
class Draft:
    """`example` is a value that fits. `doubts` are what a person has to decide."""

    kind: T.DataType
    example: str | None
    options: Options = field(default_factory=Options)
    doubts: tuple[str, ...] = ()


def plain_type(values: Iterable[str], nested: bool = False) -> T.DataType:
    """The narrowest type to which every value converts with no settings. Leading zeros mean an identifier."""
    texts = _filled(values)
    for kind in (T.IntegerType(), T.LongType(), T.DoubleType(), T.DateType(), T.TimestampType()):
        if texts and all(_fits(text, kind, Options()) and not _is_identifier(text) for text in texts):
            return kind
    if texts and {text.lower() for text in texts} <= {"true", "false"}:
        return T.BooleanType()
    if nested and texts and all(text[0] in "[{" for text in texts):
        try:
            return _json_type([json.loads(text) for text in texts])
        except ValueError:
            pass  # Text that only starts like JSON.
    return T.StringType()


def draft(counts: Mapping[str, int]) -> Draft:
    """The type that most values have, given how often each occurs, with the settings that they need."""
    tally: Counter[str] = Counter()
    for value, count in counts.items():
        tally[value.strip(WHITE_SPACE)] += count
    nulls = tuple(sorted(text for text in tally if text.lower() in _NULL_WORDS))
    texts = [text for text in tally if text and text not in nulls]
    if not texts:
        return Draft(T.StringType(), next(iter(nulls), None), doubts=("the sample has no values, so this is text",))

    def most(fits: Callable[[str], object]) -> list[str]:
        fitting = [text for text in texts if fits(text)]
        return fitting if sum(map(tally.__getitem__, fitting)) >= _MOST * sum(map(tally.__getitem__, texts)) else []

    def drafted(kind: T.DataType, fitting: Sequence[str], options: Options, *doubts: str) -> Draft:
        if odd := sorted(set(texts) - set(fitting)):
            doubts = (*doubts, f"rows with values such as {odd[0][:40]!r} do not fit, and go to quarantine")
        return Draft(kind, fitting[0], replace(options, null_values=nulls), doubts)

    if times := most(lambda text: _fits(text, T.TimestampType(), Options()) or _spelled_date(text)):
        kind: T.DataType = T.TimestampType() if any(":" in text or len(text) > 18 for text in times) else T.DateType()
        others = [text for text in times if not _fits(text, kind, Options())]
        choices = fitting_formats(others, isinstance(kind, T.TimestampType)) if others else [[]]
        if len(choices) > 1:
            return Draft(T.StringType(), texts[0], doubts=(f"this is text until you choose: {_both(choices)}",))
        if choices:
            return drafted(kind, times, Options(formats=(*[ISO] * (0 < len(others) < len(times)), *choices[0])))
    numbers = most(lambda text: any(_fits(text, T.DoubleType(), style) for style in _NUMBER_STYLES))
    if numbers and not any(map(_is_identifier, numbers)) and (styles := _number_styles(numbers, T.DoubleType())):
        if len(styles) > 1 and styles[0] != Options():
            return Draft(T.StringType(), texts[0], doubts=(f"this is text until you choose: {_either(styles)}",))
        unsure = [f"if the point marks thousands, use {_settings(styles[1])}"] if len(styles) > 1 else []
        whole = all(_fits(text, T.LongType(), styles[0]) and styles[0].decimal not in text for text in numbers)
        return drafted(T.LongType() if whole else T.DoubleType(), numbers, styles[0], *unsure)
    words = {text.lower() for text in texts}
    if words <= {"true", "false"} or words == {"yes", "no"}:
        return drafted(T.BooleanType(), texts, Options())
    if pair := next((pair for pair in _TRUTH_PAIRS if words == set(pair)), None):
        return drafted(T.BooleanType(), texts, Options(true_values=pair[:1], false_values=pair[1:]))
    return Draft(T.StringType(), texts[0])


def hint(values: Sequence[str], count: int, kind: T.DataType, options: Options, some_converted: bool) -> str:
    """Describe `count` values that did not convert, from the distinct ones among them."""
    subject = f"{count:,} value{'s' * (count != 1)} such as {values[0][:60]!r}"
    if all(value.lower() in _NULL_WORDS for value in values):
        return f"{subject} would be read as NULL with null_values={[*options.null_values, *sorted(values)]}"
    if isinstance(kind, T.DateType | T.TimestampType | T.TimestampNTZType):
        iso = all(_fits(value, kind, Options()) for value in values)
        choices = [[ISO]] if iso else fitting_formats(values, not isinstance(kind, T.DateType))
        if len(choices) > 1:
            return f"{subject} did not convert, and {_both(choices)}"
        if choices:
            together = [*(options.formats or (ISO,)), *choices[0]]
            others = f"; for the others too, use formats={together}" if some_converted else ""
            return f"{subject} would convert with formats={choices[0]}{others}"
    if isinstance(kind, T.NumericType) and (styles := _number_styles(values, kind)):
        return f"{subject} would convert with {_either(styles)}"
    for true, false in _TRUTH_PAIRS if isinstance(kind, T.BooleanType) else ():
        if {value.lower() for value in values} <= {true, false}:
            return f"{subject} would convert with true_values={[true]}, false_values={[false]}"
    if isinstance(kind, T.StructType | T.ArrayType | T.MapType):
        return (
            f"{subject} would lose a field or a value as {type_name(kind)}. Widen the type (in SQL, with schemaHints)"
        )
    examples = ", ".join(repr(value[:60]) for value in values[:3])
    return f"{count:,} value{'s' * (count != 1)} did not convert, such as {examples}"


def _filled(values: Iterable[str]) -> list[str]:
    return [text for value in values if (text := value.strip(WHITE_SPACE))]


def _spelled_date(text: str) -> bool:
    return not text.isdigit() and bool(fitting_formats([text], with_time=True))


def _is_identifier(text: str) -> bool:
    """Leading zeros, or more digits than a number type holds exactly."""
    return re.fullmatch(r"[+-]?0\d+|\d{20,}", text) is not None or (
        text.isdigit() and text.isascii() and int(text) >= 2**63
    )


@functools.cache
def _number_regex(options: Options) -> re.Pattern[str]:
    return re.compile(number_pattern(options))


def _number(text: str, options: Options) -> Decimal | None:
    if not _number_regex(options).fullmatch(text):
        return None
    return Decimal(text.translate(str.maketrans(f"\u2212{options.decimal}", "-.", options.group_marks)))


def _fits(text: str, kind: T.DataType, options: Options) -> bool:
    if isinstance(kind, T.NumericType):
        number = _number(text, options)
        if number is None or isinstance(kind, T.DoubleType | T.FloatType):
            return number is not None and abs(number) < Decimal("1e308")
        if isinstance(kind, T.DecimalType):
            scaled = number.scaleb(kind.scale)
            return scaled == scaled.to_integral_value() and abs(scaled) < 10**kind.precision
        limit = 2**63 if isinstance(kind, T.LongType) else 2**31
        return options.decimal not in text and "e" not in text.lower() and -limit <= number < limit
    if not re.fullmatch(DATE if isinstance(kind, T.DateType) else ISO_INSTANT, text):
        return False
    try:
        dt.datetime.fromisoformat(text[:19].rstrip("Z+- ") if len(text) >= 19 and text[16] == ":" else text[:16])
    except ValueError:
        return False
    return True


def _number_styles(texts: Sequence[str], kind: T.DataType) -> list[Options]:
    """The simplest style for each different way of reading all the texts."""
    readings: dict[tuple[Decimal | None, ...], Options] = {}
    for style in _NUMBER_STYLES:
        if all(_fits(text, kind, style) for text in texts):
            readings.setdefault(tuple(_number(text, style) for text in texts), style)
    return list(readings.values())


def _settings(style: Options) -> str:
    decimal = [f"decimal={style.decimal!r}"] if style.decimal != "." or not style.thousands else []
    return ", ".join(decimal + ([f"thousands={style.thousands!r}"] if style.thousands else []))


def _either(styles: Sequence[Options]) -> str:
    return " or, as other numbers, with ".join(map(_settings, styles))


def _both(choices: Sequence[list[str]]) -> str:
    return f"both day first, formats={choices[0]}, and month first, formats={choices[1]}, fit"


def _json_type(values: Sequence[object]) -> T.DataType:
    present = [value for value in values if value is not None]
    objects = [value for value in present if isinstance(value, dict)]
    lists = [value for value in present if isinstance(value, list)]
    kinds = {type(value) for value in present}
    if kinds == {dict} and (keys := dict.fromkeys(key for value in objects for key in value)):
        return T.StructType([T.StructField(key, _json_type([value.get(key) for value in objects])) for key in keys])
    if kinds == {list}:
        return T.ArrayType(_json_type([item for value in lists for item in value]))
    if kinds == {int} and all(isinstance(value, int) and abs(value) < 2**63 for value in present):
        return T.LongType()
    return (
        T.DoubleType()
        if float in kinds and kinds <= {int, float}
        else T.BooleanType()
        if kinds == {bool}
        else T.StringType()
    )
