"""Describing the values that did not convert, and naming the settings that would convert them."""

import re
from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import types as T

from medallion_quality import readings, time_formats
from medallion_quality.date_patterns import fitting_formats
from medallion_quality.options import ISO, Options
from medallion_quality.spelling import counted, type_name
from medallion_quality.values.counted_times import MICROS_IN
from medallion_quality.values.scalars import TIMES
from medallion_quality.values.text import EXCEL_TEXT, WHITE_SPACE

# A number is suggested as a time only if that falls between about 1973 and 2100, or 1927 and 2119 for a serial date.
_LIKELY_SECONDS = (100_000_000, 4_102_444_800)
_LIKELY_SERIALS = (10_000, 80_000)


def hint(values: Sequence[str], count: int, kind: T.DataType, options: Options, some_converted: bool) -> str:
    """Describe `count` values that did not convert, from the distinct ones among them."""
    amount = counted(count, "value")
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
    """The settings of each way to read some numbers."""
    choices = " or, as other numbers, with ".join(map(_number_settings, styles))
    if styles[0].percent == "points":
        return f"{choices} (12% is then 12; with percent='fraction' it is 0.12)"
    return choices


def both_orders(choices: Sequence[list[str]]) -> str:
    return f"both day first, formats={choices[0]}, and month first, formats={choices[1]}, fit"


def century_advice(formats: Sequence[str]) -> str:
    """What to add to a suggestion of these formats if they leave the century open."""
    if any(map(time_formats.has_short_year, formats)):
        return " (yy is 2000 to 2099; with century_start=1950 it is 1950 to 2049)"
    return ""


def _remedy(values: Sequence[str], kind: T.DataType, options: Options, some_converted: bool) -> str | None:
    if not options.excel_text and any(re.fullmatch(EXCEL_TEXT, value) for value in values):
        return _excel_remedy(values, kind, options, some_converted)
    if isinstance(kind, TIMES):
        return _format_remedy(values, kind, options, some_converted) or _counted_time_remedy(values, kind, options)
    if isinstance(kind, T.NumericType):
        return _number_remedy(values, kind, options)
    if isinstance(kind, T.BooleanType):
        for true, false in readings.TRUTH_PAIRS:
            if {value.lower() for value in values} <= {true, false}:
                return f"would convert with true_values={[true]}, false_values={[false]}"
    return None


def _excel_remedy(values: Sequence[str], kind: T.DataType, options: Options, some_converted: bool) -> str:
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


def _number_remedy(values: Sequence[str], kind: T.NumericType, options: Options) -> str | None:
    if options.percent == "fraction" and any("%" not in value for value in values):
        if all(readings.number(value, replace(options, percent="points")) is not None for value in values):
            return "did not convert: percent='fraction' needs the % sign, and percent='points' does not"
        return None
    marks = readings.with_number_marks(values, options)
    has_separators = options.decimal != "." or options.thousands
    if has_separators and marks != options and all(readings.fits(value, kind, marks) for value in values):
        return f"would convert with {either_style([marks])}"
    styles = readings.number_styles(values, kind, marks)
    if not styles and marks.percent == "points" and isinstance(kind, T.FractionalType):
        styles = readings.number_styles(values, kind, replace(marks, percent="fraction"))
    return f"would convert with {either_style(styles)}" if styles else None


def _number_settings(style: Options) -> str:
    settings = []
    for name in ("decimal", "thousands", "trailing_minus", "parentheses", "currency", "percent"):
        value = getattr(style, name)
        if value != getattr(Options(), name):
            shown = list(value) if isinstance(value, tuple) else value
            settings.append(f"{name}={shown!r}")
    return ", ".join(settings) or "decimal='.'"


def _format_remedy(values: Sequence[str], kind: T.DataType, options: Options, some_converted: bool) -> str | None:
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
    own = options.formats or (ISO,)
    if zone_setting and any(set(choice) <= set(own) for choice in choices):
        return "would convert with zone_names=True"
    century = "" if options.century_start else century_advice(choices[0])
    if len(choices) > 1:
        return f"did not convert, and {both_orders(choices)}{zone_setting}{century}"
    others = f"; for the others too, use formats={[*own, *choices[0]]}" if some_converted else ""
    return f"would convert with formats={choices[0]}{zone_setting}{century}{others}"


def _counted_time_remedy(values: Sequence[str], kind: T.DataType, options: Options) -> str | None:
    separators = Options(decimal=options.decimal, thousands=options.thousands)
    if any("," in value for value in values) and not options.thousands:
        separators = Options(decimal=",")
    counts = [count for value in values if (count := readings.number(value, separators)) is not None]
    if len(counts) < len(values):
        return None
    decimal = ", decimal=','" if separators.decimal != options.decimal else ""
    is_date = isinstance(kind, T.DateType)
    if _LIKELY_SERIALS[0] <= min(counts) and max(counts) <= _LIKELY_SERIALS[1]:
        as_type = " as a TIMESTAMP" if is_date and any(count % 1 for count in counts) else ""
        return f"would convert{as_type} with serial_dates=1900{decimal} (or 1904, if the workbook counts from then)"
    for unit, micros in MICROS_IN.items():
        seconds = [count * micros / 1_000_000 for count in counts]
        if _LIKELY_SECONDS[0] <= min(seconds) and max(seconds) <= _LIKELY_SECONDS[1]:
            has_clock = any(second % 86_400 for second in seconds)
            as_type = " as a TIMESTAMP" if isinstance(kind, T.TimestampNTZType) or (is_date and has_clock) else ""
            return f"would convert{as_type} with epoch={unit!r}{decimal}"
    return None
