"""Building the Spark SQL that converts one column to its declared type. An ambiguous value becomes NULL.

The engines' own casts are lax in different ways: one takes `2026-01-15 junk` as a date, another refuses `1e2` as a
decimal. So a regular expression decides which texts are acceptable, and the cast only sees a spelling that all engines
agree on. The most common spelling is cast as it is, and the others are first trimmed and rewritten.

The SQL for each type is in scalars.py and nested.py. The usual spellings get the same values faster from
shortcuts.py on Spark, and from sail_shortcuts.py on Sail.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from pyspark.sql import types as T

from medallion_quality.conversion import sail_shortcuts, shortcuts
from medallion_quality.conversion.base64_decimals import base64_decimal
from medallion_quality.conversion.local_times import LocalTimes
from medallion_quality.conversion.nested import has_timestamp, nested
from medallion_quality.conversion.options import Options
from medallion_quality.conversion.scalars import SCALARS, TIMES, scalar
from medallion_quality.conversion.steps import Conversion
from medallion_quality.conversion.text import first_of, trimmed, without_excel_quotes
from medallion_quality.conversion.typed.nested import typed_nested
from medallion_quality.sail import casts
from medallion_quality.spelling import identifier, literal, type_name


def convert(
    sources: Sequence[T.StructField],
    kind: T.DataType,
    options: Options,
    trim: bool,
    local_times: LocalTimes,
    prefix: str,
) -> Conversion:
    """The conversion that makes one column of type `kind` from the input columns `sources`.

    With several sources, the first that has a value is used. With `trim`, a text column loses its surrounding white
    space. The names of any intermediate columns start with `prefix`.
    """
    source_type = _common_type(sources)
    if not sources or isinstance(source_type, T.NullType):
        return Conversion(f"CAST(NULL AS {type_name(kind)})")
    names = [identifier(source.name) for source in sources]
    value = first_of(names)
    is_text = isinstance(source_type, T.StringType)
    needs_cleaning = bool(options.null_values) or (options.excel_text and is_text)

    has_the_type = source_type is not None and type_name(source_type) == type_name(kind)
    if has_the_type and not needs_cleaning and not (is_text and trim):
        return Conversion(value)
    if isinstance(source_type, T.TimestampType) and isinstance(kind, T.TimestampType):
        # Only `null_values` has to be applied. As text, an instant would become a local time, which may occur twice.
        texts = {name: _unless_null_word(f"CAST({name} AS STRING)", options) for name in names}
        return Conversion(first_of([f"CASE WHEN {text} IS NOT NULL THEN {name} END" for name, text in texts.items()]))
    if source_type and not is_text and not needs_cleaning:
        conversion = _from_typed_value(value, source_type, kind, options, local_times, prefix)
        if conversion:
            return conversion

    # Everything else is converted by way of text.
    if is_text and len(names) == 1 and not needs_cleaning:
        if isinstance(kind, T.StringType):
            return Conversion(_trimmed(value, local_times))
        text, first_steps = value, []
    else:
        cleaned = _cleaned_text(names, source_type, kind, options, local_times)
        if isinstance(kind, T.StringType):
            return Conversion(cleaned)
        text, first_steps = prefix, [{prefix: cleaned}]
    conversion = _from_text(text, _trimmed(text, local_times), kind, options, local_times, prefix)
    return replace(conversion, text=text, steps=[*first_steps, *conversion.steps])


def _common_type(sources: Sequence[T.StructField]) -> T.DataType | None:
    """The type of the sources, if they all have the same."""
    types = {type_name(source.dataType): source.dataType for source in sources}
    return next(iter(types.values())) if len(types) == 1 else None


def _from_typed_value(
    value: str, source_type: T.DataType, kind: T.DataType, options: Options, local_times: LocalTimes, prefix: str
) -> Conversion | None:
    """The conversion of a value that is not text, or None if it has to go by way of text."""
    text = f"CAST({value} AS STRING)"
    cast = _direct_cast(value, source_type, kind, options, local_times.on_sail)
    if cast is None:
        return None
    if isinstance(kind, T.TimestampType) and local_times.may_be_skipped_or_repeated(options):
        return local_times.checked(cast, text, Options(ambiguous=options.ambiguous), prefix)
    return Conversion(cast, text)


def _cleaned_text(
    names: Sequence[str], source_type: T.DataType | None, kind: T.DataType, options: Options, local_times: LocalTimes
) -> str:
    """SQL: the trimmed text of the first of these columns that is neither blank nor one of the `null_values`."""
    if isinstance(source_type, T.BinaryType) and options.base64:
        texts = [f"base64({name})" for name in names]
    elif isinstance(kind, T.StringType):
        texts = [_as_string(name, source_type, local_times.on_sail) for name in names]
    else:
        texts = [f"CAST({name} AS STRING)" for name in names]
    if options.excel_text:
        texts = [without_excel_quotes(text) for text in texts]
    cleaned = [_unless_null_word(_trimmed(text, local_times), options) for text in texts]
    return f"coalesce({', '.join(cleaned)}, NULL)"


def _from_text(
    text: str, trimmed_text: str, kind: T.DataType, options: Options, local_times: LocalTimes, prefix: str
) -> Conversion:
    """The conversion of `text` to any type but STRING. `trimmed_text` is that text without surrounding white space."""
    if not isinstance(kind, SCALARS):
        if has_timestamp(kind) and local_times.may_be_skipped_or_repeated(options):
            return local_times.checked_in_json(nested(trimmed_text, kind), text, prefix)
        return Conversion(nested(trimmed_text, kind))
    if options.base64 and isinstance(kind, T.DecimalType):
        return base64_decimal(trimmed_text, kind, prefix)
    attempts = [scalar(text, trimmed_text, kind, options)]
    find_shortcut = sail_shortcuts.shortcut if local_times.on_sail else shortcuts.shortcut
    if shortcut := find_shortcut(text, kind, options):
        attempts.insert(0, shortcut)
    if isinstance(kind, T.TimestampType) and local_times.may_be_skipped_or_repeated(options):
        return local_times.checked(first_of(attempts), text, options, prefix)
    return Conversion(first_of(attempts))


def _trimmed(text: str, local_times: LocalTimes) -> str:
    """SQL: the text without surrounding white space, or NULL for a blank. On Spark, a cheap test skips most texts."""
    if local_times.on_sail:
        return trimmed(text)
    return f"CASE WHEN {shortcuts.is_trimmed(text)} THEN {text} ELSE {trimmed(text)} END"


def _unless_null_word(text: str, options: Options) -> str:
    """SQL: the text, or NULL if it is empty or one of the column's `null_values`."""
    nulls = ", ".join(literal(word.strip()) for word in ("", *options.null_values))
    return f"CASE WHEN {text} NOT IN ({nulls}) THEN {text} END"


def _as_string(value: str, source: T.DataType | None, on_sail: bool) -> str:
    """SQL: the value as Spark prints it. Sail's own cast would print 1.0E7 in full."""
    if on_sail and isinstance(source, casts.FLOATS):
        return casts.cast(value, source, T.StringType())
    return f"CAST({value} AS STRING)"


def _inner_value(value: str, source: T.DataType, kind: T.DataType, on_sail: bool) -> str:
    """SQL: a value inside an array, a map or a struct as `kind`, or NULL. A column's settings do not apply to it."""
    if isinstance(kind, T.StringType):
        return _as_string(value, source, on_sail)
    text = f"CAST({value} AS STRING)"
    if not isinstance(kind, SCALARS):
        return nested(trimmed(text), kind)
    return _direct_cast(value, source, kind, Options(), on_sail) or scalar(text, trimmed(text), kind, Options())


def _direct_cast(value: str, source: T.DataType, kind: T.DataType, options: Options, on_sail: bool) -> str | None:
    """SQL: a cast between related types, such as two number types, or None if the types are not related.

    Unrelated types are converted by way of text, so that the number 45123 never becomes a date by accident.
    """
    if on_sail and isinstance(source, casts.FLOATS) and isinstance(kind, T.DecimalType):
        return casts.cast(value, source, kind, "TRY_CAST")  # Sail's own cast would round 1.005 down.
    cast = f"try_cast({value} AS {type_name(kind)})"
    if isinstance(source, T.NumericType) and isinstance(kind, T.NumericType):
        if isinstance(kind, T.IntegralType):
            return f"CASE WHEN {cast} = {value} THEN {cast} END"  # A cast alone would cut 1.5 to 1.
        return cast
    if isinstance(source, T.TimestampType) and isinstance(kind, T.TimestampNTZType):
        return f"to_timestamp_ntz({value})"  # A cast on Sail would give the time in UTC, not in the pipeline's zone.
    if isinstance(source, T.ArrayType | T.MapType | T.StructType) and type(source) is type(kind):
        return typed_nested(value, source, kind, partial(_inner_value, on_sail=on_sail))
    if options.timezone:
        return None  # A cast would put a local time in the pipeline's zone.
    return cast if isinstance(source, TIMES) and isinstance(kind, TIMES) else None
