"""The ways to write a value of a contract's column, each with examples, for whoever makes the file."""

from collections.abc import Iterator
from dataclasses import dataclass

from pyspark.sql import types as T

from medallion_quality.contracts.contract import Column
from medallion_quality.conversion import time_formats
from medallion_quality.conversion.options import ISO, Options

# Every example is of 25 January 2026, at 14:30:45 if the column has a time. A day over 12 shows which part is the day.
_DATE_FIELDS = {"yy": "26", "y": "2026", "M": "1", "MM": "01", "MMM": "Jan", "MMMM": "January", "d": "25"}
_TIME_FIELDS = {"H": "14", "h": "2", "hh": "02", "m": "30", "s": "45", "a": "PM"}
_MIDNIGHT_FIELDS = {"H": "0", "HH": "00", "h": "12", "m": "0", "mm": "00", "s": "0", "ss": "00", "a": "AM"}
_OFFSETS = {"X": "+00", "XX": "+0000", "XXX": "+00:00", "XXXX": "+0000", "XXXXX": "+00:00", "Z": "+0000"}
_OFFSETS |= {"ZZZZ": "GMT+00:00", "ZZZZZ": "+00:00"}
_EPOCHS = {
    "days": ("days", "20478"),
    "seconds": ("seconds", "1769299200"),
    "millis": ("milliseconds", "1769299200000"),
    "micros": ("microseconds", "1769299200000000"),
}
_SERIAL_DATES = {1900: "46047", 1904: "44585"}


@dataclass(frozen=True)
class Spelling:
    """One way to write a value, in `words`. The `examples` convert, to NULL if the spelling `means_no_value`."""

    words: str
    examples: tuple[str, ...]
    means_no_value: bool = False


def spellings_of(column: Column) -> list[Spelling]:
    """The spellings that the column's type and options accept. Plain text, JSON and Spark's readers have none."""
    if column.reader:
        return []
    options = column.options
    found = [*_of_type(column.kind, options)]
    if options.excel_text:
        example = found[0].examples[0] if found else "007"
        found.append(Spelling("As a spreadsheet protects text", (f'="{example}"',)))
    if options.null_values:
        found.append(Spelling("For no value", options.null_values, means_no_value=True))
    return found


def _of_type(kind: T.DataType | None, options: Options) -> Iterator[Spelling]:
    if options.base64:
        yield Spelling("The digits without the decimal point, as bytes in base64", ("AQ==",))
    elif isinstance(kind, T.NumericType):
        yield from _of_number(kind, options)
    elif isinstance(kind, T.DateType | T.TimestampType | T.TimestampNTZType):
        yield from _of_time(kind, options)
    elif isinstance(kind, T.BooleanType):
        for meaning in (True, False):
            words = tuple(word for word, value in options.truth.items() if value is meaning)
            yield Spelling(f"For {str(meaning).lower()}, in capitals or not", words)
    elif isinstance(kind, T.BinaryType):
        yield Spelling("In base64", ("dG9hZA==",))


def _of_number(kind: T.NumericType, options: Options) -> Iterator[Spelling]:
    if isinstance(kind, T.DecimalType):
        digits, has_decimals = kind.precision - kind.scale, kind.scale > 0
    else:
        digits, has_decimals = 2 if kind == T.ByteType() else 4, isinstance(kind, T.FractionalType)
    mark = "comma" if options.decimal == "," else "point"
    if options.percent == "fraction":
        number, unit = "50%" if has_decimals else "100%", "%"
        yield Spelling("As a percentage, always with its sign", (number,))
    else:
        unit, whole = "", "12"[:digits] or "0"
        number = f"{whole}{options.decimal}5" if has_decimals else whole
        if has_decimals:
            yield Spelling(f"In digits, with a {mark} before any decimals", (whole, number))
        else:
            yield Spelling("In digits", (whole,))
        if options.percent:
            yield Spelling("With a percent sign", (f"{number}%",))
        if options.currency:
            signs = [f"{number} {each}" if each.isalpha() else f"{each}{number}" for each in options.currency]
            yield Spelling("With the currency before or after", tuple(signs))
    if options.thousands and digits >= 4:
        yield Spelling("With a mark between thousands", (f"1{options.thousands}200{unit}",))
    if options.trailing_minus:
        yield Spelling("Negative, with the minus last", (f"{number}-",))
    if options.parentheses:
        yield Spelling("Negative, in parentheses", (f"({number})",))


def _of_time(kind: T.DataType, options: Options) -> Iterator[Spelling]:
    is_date = kind == T.DateType()
    examples: tuple[str, ...]
    for pattern in options.formats or (ISO,):
        if pattern != ISO:
            examples = tuple(_in_format(variant, is_date) for variant in time_formats.variants(pattern))
            yield Spelling(f"In the form {pattern}", examples)
        elif is_date:
            examples = ("2026-01-25",)
            yield Spelling("Year, month and day", examples)
        else:
            examples = ("2026-01-25 14:30:45", "2026-01-25T14:30:45")
            yield Spelling("Year, month and day, and then the time", examples)
            if kind == T.TimestampType():
                yield Spelling("With its offset from UTC", ("2026-01-25T14:30:45+01:00", "2026-01-25T13:30:45Z"))
        if options.zone_names and not (time_formats.has_offset(pattern) or time_formats.spelled_offset(pattern)):
            yield Spelling("With the name of its time zone", (f"{examples[0]} Europe/Oslo",))
    if options.epoch:
        unit, example = _EPOCHS[options.epoch]
        yield Spelling(f"As {unit} since the start of 1970", (example,))
    if options.serial_dates:
        yield Spelling("As a spreadsheet's number for the day", (_SERIAL_DATES[options.serial_dates],))


def _in_format(pattern: str, is_date: bool) -> str:
    """The example's date and time, written in a Spark date pattern that has no optional parts."""
    fields = _DATE_FIELDS | (_MIDNIGHT_FIELDS if is_date else _TIME_FIELDS) | _OFFSETS
    fields |= {token.lower(): text for token, text in _OFFSETS.items() if token[0] == "X"}

    def written(token: str) -> str:
        if not time_formats.is_field(token):
            return time_formats.literal_text(token)
        return "0" * len(token) if token[0] == "S" else fields.get(token) or fields[token[0]]

    return "".join(map(written, time_formats.tokens(pattern)))
