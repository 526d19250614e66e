"""Hints about values that did not fit in a Lakeflow read of files. They name the options that such a read has."""

from collections.abc import Sequence

from pyspark.sql import types as T

from medallion_quality.conversion.readers.reader import Reader
from medallion_quality.conversion.scalars import TIMES
from medallion_quality.profiling import readings
from medallion_quality.profiling.date_patterns import fitting_formats
from medallion_quality.spelling import counted, type_name

_FORMAT_OPTIONS = {
    T.DateType: "dateFormat",
    T.TimestampType: "timestampFormat",
    T.TimestampNTZType: "timestampNTZFormat",
}


def reader_hint(values: Sequence[str], count: int, kind: T.DataType, reader: Reader) -> str:
    """The hint for a column of type `kind` in which `count` values did not fit. `values` are distinct examples."""
    subject = f"{counted(count, 'value')} such as {values[0][:60]!r}"
    if reader.format == "csv" and len(values) == 1 and values[0].lower() in readings.NULL_WORDS:
        return f"{subject} would be read as NULL with nullValue => {values[0]!r}"
    if isinstance(kind, TIMES) and reader.format != "typed":
        choices = fitting_formats(values, with_time=not isinstance(kind, T.DateType))
        if patterns := [repr(choice[0]) for choice in choices if len(choice) == 1]:
            return f"{subject} would fit with {_FORMAT_OPTIONS[type(kind)]} => {' or '.join(patterns)}"
    remedy = "Give the column a wider type in schemaHints or in the schema, and refresh the table in full"
    return f"{subject} did not fit {type_name(kind)}. {remedy}"
