"""Building the Spark SQL that converts one column of text as a file reader would, and says what is lost on the way."""

from dataclasses import replace

from pyspark.sql import types as T

from medallion_quality.conversion import shortcuts
from medallion_quality.conversion.local_times import LocalTimes
from medallion_quality.conversion.nested import parsed_without_loss
from medallion_quality.conversion.options import Options
from medallion_quality.conversion.readers import json_parts, values
from medallion_quality.conversion.readers.reader import Reader
from medallion_quality.conversion.steps import Conversion
from medallion_quality.conversion.text import first_of
from medallion_quality.spelling import type_name


def read(text: str, kind: T.DataType, reader: Reader, local_times: LocalTimes, prefix: str) -> Conversion:
    """The conversion of a column of text to `kind`. The names of any intermediate columns start with `prefix`."""
    if isinstance(kind, T.StringType):
        return Conversion(text)
    if isinstance(kind, json_parts.CONTAINERS):
        return _container(text, kind, reader, prefix)

    pattern = reader.time_format(kind)
    options = Options(formats=(pattern,) if pattern else ())
    attempts = [values.value(text, kind, reader)]
    if not local_times.on_sail and (test := shortcuts.casts_right(text, kind, options)):
        attempts.insert(0, f"CASE WHEN {test} THEN try_cast({text} AS {type_name(kind)}) END")
    conversion = Conversion(first_of(attempts))
    if isinstance(kind, T.TimestampType) and local_times.may_be_skipped_or_repeated(options):
        conversion = local_times.checked(conversion.value, text, options, prefix, moves_skipped=True)
    return replace(conversion, lost=f"CASE WHEN {conversion.value} IS NULL THEN {text} END")


def _container(text: str, kind: T.DataType, reader: Reader, prefix: str) -> Conversion:
    """The conversion of JSON text. It is taken apart, which is slower, only if `from_json` loses something."""
    parsed = parsed_without_loss(text, kind)
    if parsed is None:
        return json_parts.in_parts(text, kind, reader, prefix)
    whole, remaining = f"{prefix}_whole", f"{prefix}_remaining"
    first_steps = [{whole: parsed}, {remaining: f"CASE WHEN {whole} IS NULL THEN {text} END"}]
    in_parts = json_parts.in_parts(remaining, kind, reader, prefix)
    return replace(in_parts, value=f"coalesce({whole}, {in_parts.value})", steps=[*first_steps, *in_parts.steps])
