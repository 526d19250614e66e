"""Spark SQL that converts one column, and never guesses.

Engines' own casts are lax in different ways: one takes `2026-01-15 junk` as a date, another refuses `1e2` as a
decimal. So a pattern decides what is acceptable, and the cast only ever sees a spelling that all engines agree on.
The usual spelling is cast as it is; only the others are trimmed and rewritten. On Spark, `shortcuts` reaches the same
values sooner. The SQL for each type is in `values`.
"""

from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import types as T

from medallion_quality.conversion import shortcuts
from medallion_quality.conversion.base64_decimals import base64_decimal
from medallion_quality.conversion.local_times import LocalTimes
from medallion_quality.conversion.nested import has_timestamp, nested
from medallion_quality.conversion.numbers import with_point
from medallion_quality.conversion.options import Options
from medallion_quality.conversion.scalars import SCALARS, TIMES, scalar
from medallion_quality.conversion.steps import Conversion
from medallion_quality.conversion.text import WHITE_SPACE, first_of, trimmed, without_excel_quotes
from medallion_quality.sail import casts
from medallion_quality.spelling import identifier, literal, type_name

__all__ = ["WHITE_SPACE", "Conversion", "convert", "trimmed"]


def convert(
    sources: Sequence[T.StructField], kind: T.DataType, options: Options, trim: bool, local: LocalTimes, spare: str
) -> Conversion:
    """How to make one column of its sources. `spare` is a free name, with which those of the steps start."""
    names = [identifier(source.name) for source in sources]
    given = {type_name(source.dataType): source.dataType for source in sources}
    only = next(iter(given.values())) if len(given) == 1 else None
    if not sources or isinstance(only, T.NullType):
        return Conversion(f"CAST(NULL AS {type_name(kind)})")
    first, quickly = first_of(names), not local.on_sail
    is_text = isinstance(only, T.StringType)
    needs_cleaning = bool(options.null_values) or (options.excel_text and is_text)
    if only and type_name(only) == type_name(kind) and not needs_cleaning and not (is_text and trim):
        return Conversion(first)
    if isinstance(only, T.TimestampType) and isinstance(kind, T.TimestampType):
        # By way of text, an instant would turn into a local time, which may occur twice.
        filled = {name: _filled(f"CAST({name} AS STRING)", options) for name in names}
        return Conversion(first_of([f"CASE WHEN {text} IS NOT NULL THEN {name} END" for name, text in filled.items()]))
    if isinstance(only, casts.FLOATS) and isinstance(kind, T.DecimalType) and not needs_cleaning and not quickly:
        # Sail's own cast would round 1.005 down.
        return Conversion(casts.cast(first, only, kind, "TRY_CAST"), f"CAST({first} AS STRING)")
    if only and not is_text and not needs_cleaning and (cast := _cast(first, only, kind, options)):
        text = f"CAST({first} AS STRING)"
        if isinstance(kind, T.TimestampType) and local.may_be_unclear(options):
            return local.checked(cast, text, Options(ambiguous=options.ambiguous), spare)
        return Conversion(cast, text)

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
    conversion = _of_text(text, strip(text), kind, options, local, spare)
    return replace(conversion, text=text, steps=[*steps, *conversion.steps])


def _of_text(text: str, bare: str, kind: T.DataType, options: Options, local: LocalTimes, spare: str) -> Conversion:
    """`bare` is the text without the white space around it."""
    if not isinstance(kind, SCALARS):
        if has_timestamp(kind) and local.may_be_unclear(options):
            return local.checked_in_json(nested(bare, kind), text, spare)
        return Conversion(nested(bare, kind))
    if options.base64 and isinstance(kind, T.DecimalType):
        return base64_decimal(bare, kind, spare)
    ways = [scalar(text, bare, kind, options)]
    if not local.on_sail and (test := shortcuts.casts_right(text, kind, options)):
        castable = with_point(text, options) if isinstance(kind, T.NumericType) else text
        ways.insert(0, f"CASE WHEN {test} THEN try_cast({castable} AS {type_name(kind)}) END")
    if isinstance(kind, T.TimestampType) and local.may_be_unclear(options):
        return local.checked(first_of(ways), text, options, spare)
    return Conversion(first_of(ways))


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
