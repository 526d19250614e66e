"""Hints for the user about values that did not convert: examples of them, and the options that would convert them.

For example: "3 values such as '31.01.2026' would convert with formats=['dd.MM.yyyy']". Each `…_remedy` function
gives the second half of such a sentence, or None if it has nothing to suggest.
"""

import datetime as dt
import re
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from pyspark.sql import types as T

from medallion_quality.contracts.local_time_rules import CAUSE_MARK
from medallion_quality.conversion import time_formats
from medallion_quality.conversion.counted_times import MICROS_IN, SERIAL_DAY_ZERO, UNIX_DAY_ZERO
from medallion_quality.conversion.options import ISO, Options
from medallion_quality.conversion.scalars import TIMES
from medallion_quality.conversion.text import EXCEL_TEXT, WHITE_SPACE
from medallion_quality.profiling import readings
from medallion_quality.profiling.date_patterns import fitting_formats
from medallion_quality.spelling import counted, type_name

# A number is suggested as a time only if that falls between about 1973 and 2100, or 1927 and 2119 for a serial date.
_LIKELY_SECONDS = (100_000_000, 4_102_444_800)
_LIKELY_SERIALS = (10_000, 80_000)
# Days since 1970 are suggested from 1900 to 2100, unless all of the numbers are so small that they could be years.
_LIKELY_DAYS = (-25_567, 47_482)
_GREATEST_YEAR = 3_000


def hint(values: Sequence[str], count: int, kind: T.DataType, options: Options, some_converted: bool) -> str:
    """The hint for a column of type `kind` in which `count` values did not convert.

    `values` are distinct examples of them. `some_converted` says whether other values of the column did convert.
    """
    amount = counted(count, "value")
    if explained := next((value for value in values if CAUSE_MARK in value), None):
        text, _, cause = explained.rpartition(CAUSE_MARK)
        shown = [f"{text[:60]!r}, which {cause}", *(repr(each[:60]) for each in values if CAUSE_MARK not in each)]
        return f"{amount} did not convert, such as {'; '.join(shown[:3])}"
    subject = f"{amount} such as {values[0][:60]!r}"
    if all(value.lower() in readings.NULL_WORDS for value in values):
        return f"{subject} would be read as NULL with null_values={[*options.null_values, *sorted(values)]}"
    if isinstance(kind, T.StructType | T.ArrayType | T.MapType):
        return (
            f"{subject} would lose a field or a value as {type_name(kind)}. Widen the type (in SQL, with schemaHints)"
        )
    if remedy := _remedy(values, kind, options, some_converted):
        return f"{subject} {remedy}"
    examples = ", ".join(repr(value[:60]) for value in values[:3])
    return f"{amount} did not convert, such as {examples}"


def either_style(styles: Sequence[Options]) -> str:
    """The options for each way of reading some numbers, as text such as `decimal=',', thousands='.'`."""
    choices = " or, which gives other numbers, ".join(map(_number_settings, styles))
    if styles[0].percent == "points":
        return f"{choices} (12% is then 12; with percent='fraction' it is 0.12)"
    return choices


def both_orders(choices: Sequence[list[str]]) -> str:
    """Text that says that the dates can be read with the day first and with the month first."""
    return f"both day first, formats={choices[0]}, and month first, formats={choices[1]}, fit"


def century_advice(formats: Sequence[str]) -> str:
    """A note to add when these formats are suggested, if one of them has a two-digit year."""
    if any(map(time_formats.has_short_year, formats)):
        return " (yy is 2000 to 2099; with century_start=1950 it is 1950 to 2049)"
    return ""


def _remedy(values: Sequence[str], kind: T.DataType, options: Options, some_converted: bool) -> str | None:
    if not options.excel_text and any(re.fullmatch(EXCEL_TEXT, value) for value in values):
        return _excel_remedy(values, kind, options, some_converted)
    if isinstance(kind, TIMES):
        return _format_remedy(values, kind, options, some_converted) or _counted_time_remedy(values, kind, options)
    if isinstance(kind, T.NumericType):
        return _number_remedy(values, kind, options) or _base64_remedy(values, kind)
    if isinstance(kind, T.BooleanType):
        for true, false in readings.TRUTH_PAIRS:
            if {value.lower() for value in values} <= {true, false}:
                return f"would convert with true_values={[true]}, false_values={[false]}"
    return None


def _excel_remedy(values: Sequence[str], kind: T.DataType, options: Options, some_converted: bool) -> str:
    """The remedy for values such as `="007"`, followed by any that the text inside the quotes needs."""
    inner = [value[2:-1].strip(WHITE_SPACE) if re.fullmatch(EXCEL_TEXT, value) else value for value in values]
    if isinstance(kind, T.BooleanType):
        still_failing = [text for text in inner if text and text.lower() not in options.truth]
    else:
        still_failing = [text for text in inner if text and not readings.fits(text, kind, options)]
    if not still_failing:
        return "would convert with excel_text=True"
    if further := _remedy(still_failing, kind, replace(options, excel_text=True), some_converted):
        return f"would lose Excel's quotes with excel_text=True, and then {further}"
    return "would lose Excel's quotes with excel_text=True"


def _base64_remedy(values: Sequence[str], kind: T.NumericType) -> str | None:
    # Any word of four letters is valid base64 too.
    if not isinstance(kind, T.DecimalType) or all(re.fullmatch("[A-Za-z][a-z]*|[A-Z]+", value) for value in values):
        return None
    decimals = [readings.base64_decimal(value, kind) for value in values]
    if None in decimals:
        return None
    return f"would become {decimals[0]:f} with base64=True, if the source's scale is {kind.scale} too"


def _number_remedy(values: Sequence[str], kind: T.NumericType, options: Options) -> str | None:
    if options.base64:
        return None
    if options.percent == "fraction" and any("%" not in value for value in values):
        if all(readings.number(value, replace(options, percent="points")) is not None for value in values):
            return "did not convert: percent='fraction' needs the % sign, and percent='points' does not"
        return None
    marks = readings.with_number_marks(values, options)
    has_separators = options.decimal != "." or options.thousands
    if has_separators and marks != options and all(readings.fits(value, kind, marks) for value in values):
        return _as_numbers(values[0], [marks])
    styles = readings.number_styles(values, kind, marks)
    if not styles and marks.percent == "points" and isinstance(kind, T.FractionalType):
        styles = readings.number_styles(values, kind, replace(marks, percent="fraction"))
    return _as_numbers(values[0], styles) if styles else None


def _as_numbers(value: str, styles: Sequence[Options]) -> str:
    """Text that says which number the value would become with each of these options."""
    suggestions = [f"{readings.number(value, style):f} with {either_style([style])}" for style in styles]
    return f"would become {', or '.join(suggestions)}"


def _number_settings(style: Options) -> str:
    """The number options that differ from their defaults, as a user would write them."""
    settings = []
    for name in ("decimal", "thousands", "trailing_minus", "parentheses", "currency", "percent"):
        value = getattr(style, name)
        if value != getattr(Options(), name):
            shown = list(value) if isinstance(value, tuple) else value
            settings.append(f"{name}={shown!r}")
    return ", ".join(settings) or "decimal='.'"


def _format_remedy(values: Sequence[str], kind: T.DataType, options: Options, some_converted: bool) -> str | None:
    """The remedy for dates and times that need `formats` or `zone_names`."""
    times, zone_setting = list(values), ""
    if isinstance(kind, T.TimestampType):
        times = [readings.without_zone_name(value) for value in values]
    if times != list(values):
        if options.zone_names:
            return None  # The engine may not know the zone.
        zone_setting = ", zone_names=True"
    if all(readings.fits(time, kind, Options()) for time in times):
        choices = [[ISO]]
    else:
        choices = fitting_formats(times, with_time=not isinstance(kind, T.DateType))
    if not choices:
        return None
    current_formats = options.formats or (ISO,)
    if zone_setting and any(set(choice) <= set(current_formats) for choice in choices):
        return "would convert with zone_names=True"
    century = "" if options.century_start else century_advice(choices[0])
    if len(choices) > 1:
        return f"did not convert, and {both_orders(choices)}{zone_setting}{century}"
    others = f"; for the others too, use formats={[*current_formats, *choices[0]]}" if some_converted else ""
    return f"would convert with formats={choices[0]}{zone_setting}{century}{others}"


def _counted_time_remedy(values: Sequence[str], kind: T.DataType, options: Options) -> str | None:
    """The remedy for numbers in a date or time column, which may be epochs or a spreadsheet's serial dates."""
    separators = Options(decimal=options.decimal, thousands=options.thousands)
    if any("," in value for value in values) and not options.thousands:
        separators = Options(decimal=",")
    numbers = [number for value in values if (number := readings.number(value, separators)) is not None]
    if len(numbers) < len(values):
        return None
    decimal = ", decimal=','" if separators.decimal != options.decimal else ""
    suggestions = [*_as_epoch_days(numbers, kind), *_as_serial_date(numbers, kind), *_as_epoch(numbers, kind)]
    return "would become " + ", or ".join(suggestion + decimal for suggestion in suggestions) if suggestions else None


def _as_epoch_days(numbers: Sequence[Decimal], kind: T.DataType) -> list[str]:
    if not _all_within(numbers, _LIKELY_DAYS) or any(number % 1 for number in numbers):
        return []
    if all(abs(number) <= _GREATEST_YEAR for number in numbers):
        return []
    as_type = "" if isinstance(kind, T.DateType) else " as a DATE"
    return [f"{UNIX_DAY_ZERO + dt.timedelta(days=int(numbers[0]))}{as_type} with epoch='days'"]


def _as_serial_date(numbers: Sequence[Decimal], kind: T.DataType) -> list[str]:
    if not _all_within(numbers, _LIKELY_SERIALS):
        return []
    has_clock = any(number % 1 for number in numbers)
    as_type = " as a TIMESTAMP" if isinstance(kind, T.DateType) and has_clock else ""
    elapsed = dt.timedelta(seconds=round(numbers[0] * 86_400))
    times = {system: dt.datetime.combine(zero, dt.time()) + elapsed for system, zero in SERIAL_DAY_ZERO.items()}
    from_1900, from_1904 = (times[system] if has_clock else times[system].date() for system in (1900, 1904))
    return [f"{from_1900}{as_type} ({from_1904} if the workbook counts from 1904) with serial_dates=1900"]


def _as_epoch(numbers: Sequence[Decimal], kind: T.DataType) -> list[str]:
    for unit, micros in MICROS_IN.items():
        seconds = [number * micros / 1_000_000 for number in numbers]
        if not _all_within(seconds, _LIKELY_SECONDS):
            continue
        time = dt.datetime.combine(UNIX_DAY_ZERO, dt.time()) + dt.timedelta(microseconds=int(numbers[0] * micros))
        if isinstance(kind, T.DateType) and not any(second % 86_400 for second in seconds):
            return [f"{time.date()} with epoch={unit!r}"]
        as_type = "" if isinstance(kind, T.TimestampType) else " as a TIMESTAMP"
        return [f"{time} UTC{as_type} with epoch={unit!r}"]
    return []


def _all_within(numbers: Sequence[Decimal], bounds: tuple[int, int]) -> bool:
    return bounds[0] <= min(numbers) and max(numbers) <= bounds[1]
