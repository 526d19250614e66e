"""Proposing a type and options for a column from a sample of its values, for a generated contract.

A proposed type never changes a value of the sample. Where it might, as 007 would become 7, the column stays text. A
draft can carry `todos`: comments that tell the user what is left to decide. They quote no values, because they are
written into the user's source code.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal

from pyspark.sql import types as T

from medallion_quality.conversion.options import ISO, Options
from medallion_quality.conversion.text import EXCEL_TEXT, WHITE_SPACE
from medallion_quality.profiling import readings
from medallion_quality.profiling.date_patterns import fitting_formats
from medallion_quality.profiling.hints import both_orders, century_advice, either_style

_SHARE_THAT_MUST_FIT = 0.8
_USUAL_PRECISION = 18
MAX_PRECISION = 38
FINER_THAN_MICROSECONDS = re.compile(r"[:.][0-9]{2}[.,][0-9]{6}0*[1-9]")


@dataclass(frozen=True)
class Draft:
    """A proposed type for a column, with the settings that it needs. `todos` say what a person has to decide."""

    kind: T.DataType
    options: Options = field(default_factory=Options)
    todos: tuple[str, ...] = ()


def draft(counts: Mapping[str, int]) -> Draft:
    """Propose the type that fits most values. `counts` says how often each value occurs in the sample."""
    text_counts: Counter[str] = Counter()
    for value, count in counts.items():
        text_counts[value.strip(WHITE_SPACE)] += count
    nulls = tuple(sorted(text for text in text_counts if text.lower() in readings.NULL_WORDS))
    for no_value in ("", *nulls):
        del text_counts[no_value]
    if not text_counts:
        return Draft(T.StringType(), todos=("the sample has no values, so this is text",))
    if any(re.fullmatch(EXCEL_TEXT, text) for text in text_counts):
        return Draft(T.StringType(), todos=("""excel_text=True would take the ="…" off its values""",))
    found = (
        _draft_time(text_counts)
        or _draft_number(text_counts)
        or _draft_boolean(text_counts)
        or _draft_marked_number(text_counts)
        or Draft(T.StringType())
    )
    if isinstance(found.kind, T.StringType):
        return found
    return replace(found, options=replace(found.options, null_values=nulls))


def text_because(reason: str) -> Draft:
    """A draft of STRING, with a TODO that gives the reason."""
    return Draft(T.StringType(), todos=(f"this is text {reason}",))


def _fitting_if_most(text_counts: Counter[str], fits: Callable[[str], bool]) -> list[str]:
    """The texts for which `fits` is true, if they make up most of the rows. Otherwise none."""
    fitting = [text for text in text_counts if fits(text)]
    return fitting if sum(text_counts[text] for text in fitting) >= _SHARE_THAT_MUST_FIT * text_counts.total() else []


def _misfit_todo(text_counts: Counter[str], fitting: Sequence[str]) -> tuple[str, ...]:
    """A TODO that says how many rows the proposed type would quarantine, if any."""
    refused = text_counts.total() - sum(text_counts[text] for text in fitting)
    if not refused:
        return ()
    total = text_counts.total()
    return (f"this type does not fit {refused:,} of the sample's {total:,} values, whose rows go to quarantine",)


def _draft_time(text_counts: Counter[str]) -> Draft | None:
    """A draft for a column of dates or timestamps, or None if most values are neither."""
    fitting = _fitting_if_most(text_counts, _is_time)
    if not fitting:
        return None
    times = [readings.without_zone_name(text) for text in fitting]
    zone_names = times != fitting
    has_clock = zone_names or not all(map(_is_date, times))
    kind = T.TimestampType() if has_clock else T.DateType()
    if any(FINER_THAN_MICROSECONDS.search(text) for text in times):
        return text_because("because TimestampType would cut its times to microseconds")
    not_iso = [text for text in times if not readings.fits(text, kind, Options())]
    if not not_iso:
        return Draft(kind, Options(zone_names=zone_names), _misfit_todo(text_counts, fitting))
    choices = fitting_formats(not_iso, has_clock)
    if not choices:
        return text_because("because no one order of day and month fits all its dates")
    century = century_advice(choices[0])
    if len(choices) > 1:
        return text_because(f"until you choose: {both_orders(choices)}{century}")
    if undecided := _ambiguous_formats(not_iso, has_clock):
        return text_because(f"until you choose: for some of its dates, {both_orders(undecided)}")
    formats = [ISO, *choices[0]] if len(not_iso) < len(times) else choices[0]
    if century:
        return text_because(f"until you choose the century: {type(kind).__name__} fits with formats={formats}{century}")
    return Draft(kind, Options(formats=tuple(formats), zone_names=zone_names), _misfit_todo(text_counts, fitting))


def _ambiguous_formats(times: Sequence[str], has_clock: bool) -> list[list[str]] | None:
    """The day-first and month-first formats, if both fit all the dates that have some separator.

    Each separator is looked at alone, because 25.03.2026 says nothing about the order in 01/02/2026.
    """
    by_separator: dict[str, list[str]] = {}
    for text in times:
        separator = re.sub("[A-Za-z0-9]", "", text)[:1]
        by_separator.setdefault(separator, []).append(text)
    for texts in by_separator.values():
        choices = fitting_formats(texts, has_clock)
        if len(choices) > 1:
            return choices
    return None


def _is_date(text: str) -> bool:
    return readings.fits(text, T.DateType(), Options()) or bool(fitting_formats([text], with_time=False))


def _is_time(text: str) -> bool:
    time = readings.without_zone_name(text)
    if readings.fits(time, T.TimestampType(), Options()):
        return True
    return not time.isdigit() and bool(fitting_formats([time], with_time=True))


def _draft_number(text_counts: Counter[str]) -> Draft | None:
    """A draft for a column of numbers, or None if most values are not numbers."""
    fitting = _fitting_if_most(text_counts, _is_number)
    if not fitting:
        return None
    if any(re.match(r"[\u2212-]?0\d", text) or readings.is_identifier(text) for text in fitting):
        return Draft(T.StringType())
    if any(text.startswith("+") for text in fitting):
        return text_because("because a number would lose its plus sign")
    styles = readings.number_styles(fitting, T.DoubleType(), Options())
    if not styles or any(re.search(r"\d", text) for text in text_counts.keys() - fitting):
        return text_because("because most values are numbers, but some look like codes or are spelled another way")
    style = styles[0]
    if len(styles) > 1 and style != Options():
        return text_because(f"until you choose: {either_style(styles)}")
    rows_with_comma = sum(text_counts[text] for text in fitting if "," in text)
    if style.decimal == "," and rows_with_comma <= text_counts.total() / 2:
        return text_because(f"because its commas may separate items; if they mark decimals, use {either_style(styles)}")
    kind = _exact_type(fitting, style)
    if kind is None:
        return text_because("because a number type would change some digits, as from 1.10 to 1.1")
    todos = _misfit_todo(text_counts, fitting)
    if len(styles) > 1:
        todos += (f"if the point marks thousands, use {either_style(styles[1:2])}",)
    return Draft(kind, style, todos)


def _is_number(text: str) -> bool:
    if re.fullmatch(r"\d+[eE]\d+", text):  # More often a code, such as 12E3.
        return False
    return any(readings.fits(text, T.DoubleType(), style) for style in readings.NUMBER_STYLES)


def _exact_type(texts: Sequence[str], style: Options) -> T.DataType | None:
    """The number type that keeps every digit of every text, if there is one."""
    values = [value for text in texts if (value := readings.number(text, style)) is not None]
    if all(readings.fits(text, T.LongType(), style) for text in texts):
        return T.LongType()
    if all(map(_survives_as_double, values)):
        return T.DoubleType()
    scales = {_scale(value) for value in values}
    if len(scales) > 1 or min(scales) < 0:
        return None
    scale = scales.pop()
    digits = scale + max(max(value.adjusted() + 1, 0) for value in values)
    if digits > MAX_PRECISION:
        return None
    # Later files need room for larger numbers.
    return T.DecimalType(_USUAL_PRECISION if digits + 4 <= _USUAL_PRECISION else MAX_PRECISION, scale)


def _survives_as_double(value: Decimal) -> bool:
    """Whether a DOUBLE prints the same digits as the value. 12.0 for 12 counts as the same, but not 1.1 for 1.10."""
    shown = Decimal(repr(float(value)))
    return shown == value and _scale(value) <= max(_scale(shown), 0)


def _scale(value: Decimal) -> int:
    return -int(value.as_tuple().exponent)


def _draft_boolean(text_counts: Counter[str]) -> Draft | None:
    words = {text.lower() for text in text_counts}
    if words <= {"true", "false"} or words == {"yes", "no"}:
        return Draft(T.BooleanType())
    for true, false in readings.TRUTH_PAIRS:
        if words == {true, false}:
            return Draft(T.BooleanType(), Options(true_values=(true,), false_values=(false,)))
    return None


def _draft_marked_number(text_counts: Counter[str]) -> Draft | None:
    """A draft for numbers such as `$3`, `12%` or `(5)`: text, with a TODO that names the options which read them."""
    texts = list(text_counts)
    marks = readings.with_number_marks(texts, Options())
    if marks.marks_numbers and (styles := readings.number_styles(texts, T.DoubleType(), marks)):
        return text_because(f"until you choose: a number type fits with {either_style(styles)}")
    return None
