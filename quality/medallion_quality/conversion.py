"""Spark SQL that converts one column, and never guesses.

Engines' own casts are lax in different ways: one takes `2026-01-15 junk` as a date, another refuses `1e2` as a
decimal. So a pattern decides what is acceptable, and the cast only ever sees a spelling that all engines agree on.
The usual spelling is cast as it is; only the others are trimmed and rewritten. On Spark, `shortcuts` reaches the same
values sooner. The SQL for each type is in `values`.
"""

from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import types as T

from medallion_quality import shortcuts
from medallion_quality.options import Options
from medallion_quality.sail import casts
from medallion_quality.spelling import identifier, literal, type_name
from medallion_quality.values.base64_decimals import base64_decimal
from medallion_quality.values.nested import nested
from medallion_quality.values.numbers import with_point
from medallion_quality.values.scalars import SCALARS, TIMES, scalar
from medallion_quality.values.steps import Conversion
from medallion_quality.values.text import WHITE_SPACE, first_of, trimmed, without_excel_quotes

__all__ = ["WHITE_SPACE", "Conversion", "convert", "trimmed"]


def convert(
    sources: Sequence[T.StructField], kind: T.DataType, options: Options, trim: bool, quickly: bool, spare: str
) -> Conversion:
    """`quickly` takes Spark's shortcuts. `spare` is a free name, with which those of the steps start."""
    names = [identifier(source.name) for source in sources]
    given = {type_name(source.dataType): source.dataType for source in sources}
    only = next(iter(given.values())) if len(given) == 1 else None
    if not sources or isinstance(only, T.NullType):
        return Conversion(f"CAST(NULL AS {type_name(kind)})")
    first = first_of(names)
    is_text = isinstance(only, T.StringType)
    needs_cleaning = bool(options.null_values) or (options.excel_text and is_text)
    if only and type_name(only) == type_name(kind) and not needs_cleaning and not (is_text and trim):
        return Conversion(first)
    if isinstance(only, casts.FLOATS) and isinstance(kind, T.DecimalType) and not needs_cleaning and not quickly:
        # Sail's own cast would round 1.005 down.
        return Conversion(casts.cast(first, only, kind, "TRY_CAST"), f"CAST({first} AS STRING)")
    if only and not is_text and not needs_cleaning and (cast := _cast(first, only, kind, options)):
        return Conversion(cast, f"CAST({first} AS STRING)")

    strip, gathered = _quickly_trimmed if quickly else trimmed, None
    if not is_text or len(names) > 1 or needs_cleaning:
        texts = [f"CAST({name} AS STRING)" for name in names]
        if isinstance(only, casts.FLOATS) and isinstance(kind, T.StringType) and not quickly:
            texts = [casts.cast(name, only, kind) for name in names]  # Sail would print 1.0E7 in full.
        if isinstance(only, T.BinaryType) and options.base64:
            texts = [f"base64({name})" for name in names]
        if options.excel_text:
            texts = [without_excel_quotes(text) for text in texts]
        gathered = f"coalesce({', '.join(_filled(strip(text), options) for text in texts)}, NULL)"
    if isinstance(kind, T.StringType):
        return Conversion(gathered or strip(first))
    text, steps = (spare, [{spare: gathered}]) if gathered else (first, [])
    if not isinstance(kind, SCALARS):
        return Conversion(nested(strip(text), kind), text, steps)
    if options.base64 and isinstance(kind, T.DecimalType):
        decoded = base64_decimal(strip(text), kind, spare)
        return replace(decoded, steps=[*steps, *decoded.steps])
    ways = [scalar(text, strip(text), kind, options)]
    if quickly and (test := shortcuts.casts_right(text, kind, options)):
        castable = with_point(text, options) if isinstance(kind, T.NumericType) else text
        ways.insert(0, f"CASE WHEN {test} THEN try_cast({castable} AS {type_name(kind)}) END")
    return Conversion(first_of(ways), text, steps)


def _quickly_trimmed(text: str) -> str:
    return f"CASE WHEN {shortcuts.is_trimmed(text)} THEN {text} ELSE {trimmed(text)} END"


def _filled(text: str, options: Options) -> str:
    nulls = ", ".join(literal(word.strip()) for word in ("", *options.null_values))
    return f"CASE WHEN {text} NOT IN ({nulls}) THEN {text} END"


def _cast(value: str, source: T.DataType, kind: T.DataType, options: Options) -> str | None:
    """Between types of one family. Anything else goes by way of text, so that 45123 is never a date."""
    cast = f"try_cast({value} AS {type_name(kind)})"
    if isinstance(source, T.NumericType) and isinstance(kind, T.NumericType):
        return f"CASE WHEN {cast} = {value} THEN {cast} END" if isinstance(kind, T.IntegralType) else cast
    if isinstance(source, T.TimestampType) and isinstance(kind, T.TimestampNTZType):
        return f"to_timestamp_ntz({value})"  # A cast on Sail would give the time in UTC, not in the pipeline's zone.
    if isinstance(source, T.ArrayType | T.MapType | T.StructType) and type(source) is type(kind):
        return cast
    if options.timezone:
        return None  # A cast would put a local time in the pipeline's zone.
    return cast if isinstance(source, TIMES) and isinstance(kind, TIMES) else None
