"""Hints about values that did not fit in a Lakeflow project. They name only what such a project can write."""

from collections.abc import Sequence

from pyspark.sql import types as T

from medallion_quality.contracts.local_time_rules import CAUSE_MARK
from medallion_quality.conversion.options import ISO
from medallion_quality.conversion.readers.reader import Reader
from medallion_quality.conversion.scalars import TIMES
from medallion_quality.profiling import readings
from medallion_quality.profiling.date_patterns import fitting_formats
from medallion_quality.spelling import counted, type_name

_FORMAT_OPTIONS: dict[type, str] = {
    T.DateType: "dateFormat",
    T.TimestampType: "timestampFormat",
    T.TimestampNTZType: "timestampNTZFormat",
}


def query_hint(values: Sequence[str], count: int, kind: T.DataType) -> str:
    """The hint for a column of a table's column list, in which `count` of the query's values did not convert."""
    text, _, cause = values[0].partition(CAUSE_MARK)
    subject = f"{counted(count, 'value')} such as {text[:60]!r}"
    if cause:
        return f"{subject} did not convert, since it {cause}"
    if patterns := _patterns(values, kind):
        function = "to_date" if isinstance(kind, T.DateType) else "to_timestamp"
        return f"{subject} would convert with {' or '.join(f'{function}(…, {each})' for each in patterns)} in the query"
    return f"{subject} did not convert to {type_name(kind)}. Convert the column in the query, as with try_cast"


def _patterns(values: Sequence[str], kind: T.DataType) -> list[str]:
    """For a date or a time: each date pattern, in quotes, that reads all of the values."""
    if not isinstance(kind, TIMES):
        return []
    choices = fitting_formats(values, with_time=not isinstance(kind, T.DateType))
    return [repr(choice[0]) for choice in choices if len(choice) == 1 and choice[0] != ISO]


def reader_hint(values: Sequence[str], count: int, kind: T.DataType, reader: Reader) -> str:
    """The hint for a column of files in which `count` values did not fit. `values` are distinct examples."""
    subject = f"{counted(count, 'value')} such as {values[0][:60]!r}"
    if reader.format == "csv" and len(values) == 1 and values[0].lower() in readings.NULL_WORDS:
        return f"{subject} would be read as NULL with nullValue => {values[0]!r}"
    if reader.format != "typed" and (patterns := _patterns(values, kind)):
        return f"{subject} would fit with {_FORMAT_OPTIONS[type(kind)]} => {' or '.join(patterns)}"
    remedy = "Give the column a wider type in schemaHints or in the schema, and refresh the table in full"
    return f"{subject} did not fit {type_name(kind)}. {remedy}"
