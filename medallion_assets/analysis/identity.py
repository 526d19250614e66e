"""Expressions for what identifies a row: the bronze row that it goes back to, and a digest of its values.

`bronze_row` is always the two columns that `SOURCE_ROW` names: the number of the bronze table, and the row's position.
"""

from collections.abc import Sequence

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_resources.delta.protocol.row_ids import NO_BRONZE, PLACE_BITS
from medallion_resources.sources.column_names import FILE_PATH, PROVENANCE

# A row's values, each with its name and its type.
RowValues = Sequence[tuple[T.StructField, Column]]

_DIGEST_DIGITS = 16
# Engines add up doubles in different orders, so the last few of a double's 53 bits are left out of a digest.
_DOUBLE_BITS = 48
_LOCAL_TIME = "yyyy-MM-dd HH:mm:ss.SSSSSS"


def address_parts(bronze_row: Sequence[Column]) -> list[Column]:
    """The table number, the batch and the place of a bronze row, as text. All are 0 if the row is not known."""
    table, position = (F.coalesce(part, F.lit(0)).cast("long") for part in bronze_row)
    parts = [table, F.shiftright(position, PLACE_BITS), position.bitwiseAND(F.lit(2**PLACE_BITS - 1))]
    return [part.cast("string") for part in parts]


def address_of(bronze_row: Sequence[Column]) -> Column:
    """The address of a bronze row, as in `812-3-17`. `row_ids.address` spells it alike."""
    return F.concat_ws("-", *address_parts(bronze_row))


def values_digest(bronze_row: Sequence[Column], values: RowValues, by_local_time: bool = False) -> Column:
    """A digest of a row's values, which is the same on each engine and in each time zone.

    It tells apart the rows that a query has made of one bronze row, or of none. A NULL adds nothing to it, so it stays
    the same when a column is added. With `by_local_time`, a timestamp counts by what the clock of the session's zone
    shows, and not as an instant.
    """
    has_no_bronze_row = F.coalesce(bronze_row[0], F.lit(NO_BRONZE)) == NO_BRONZE
    has_path = any(field.name == FILE_PATH for field, _ in values)
    texts = []
    for field, value in sorted(values, key=lambda pair: pair[0].name):
        text = F.concat(F.lit(f"{field.name}="), _canonical_text(value, field.dataType, by_local_time))
        # Where and when a row landed differs from load to load. It counts only if nothing else may tell rows apart.
        if field.name not in PROVENANCE:
            texts.append(text)
        elif field.name == FILE_PATH or not has_path:
            texts.append(F.when(has_no_bronze_row, text))
    return F.substring(F.md5(F.concat_ws("\x1f", F.lit(""), *texts).cast("binary")), 1, _DIGEST_DIGITS)


def _canonical_text(value: Column, kind: T.DataType, by_local_time: bool) -> Column:
    """A value as text that Spark and Sail spell alike, also after its type has been widened. It is NULL for NULL."""

    def member(inner: Column, inner_kind: T.DataType) -> Column:
        """A part of a nested value. Its length comes first, so that no text can pass for two parts."""
        text = _canonical_text(inner, inner_kind, by_local_time)
        return F.concat(F.length(text).cast("string"), F.lit(":"), text)

    match kind:
        case T.TimestampType() if not by_local_time:
            return F.unix_micros(value).cast("string")
        case T.TimestampType():
            return F.date_format(value, _LOCAL_TIME)
        case T.TimestampNTZType():  # Midnight is spelled as the date that it may have been.
            # Spark's `date_format` would move a time that the clocks of the session's zone skip.
            return F.regexp_replace(value.cast("string"), " 00:00:00$", "")
        case T.DoubleType() | T.FloatType():
            return _double_text(value.cast("double"))
        case T.DecimalType() if kind.scale:  # Without the zeros at the end, which depend on the type.
            return F.regexp_replace(value.cast("string"), r"\.?0+$", "")
        case T.BinaryType():
            return F.hex(value)
        case T.ArrayType():
            return F.array_join(F.transform(value, lambda item: member(item, kind.elementType)), ",", "null")
        case T.MapType():
            entry_kind = T.StructType().add("key", kind.keyType).add("value", kind.valueType)
            entries = F.transform(F.map_entries(value), lambda entry: member(entry, entry_kind))
            return F.array_join(F.sort_array(entries), ",")
        case T.StructType():
            fields = sorted(kind.fields, key=lambda field: field.name)
            members = [F.concat(F.lit(f"{each.name}="), member(value[each.name], each.dataType)) for each in fields]
            return F.when(value.isNotNull(), F.concat_ws(",", F.lit(""), *members))
    return value.cast("string")


def _double_text(value: Column) -> Column:
    """A double as a whole number and a power of two. The engines' own texts differ, as for `1.0E10`.

    A double that may have been an INT is spelled as that.
    """
    nearest_int = F.when(F.abs(value) <= 2.0**31, F.floor(value + 0.5).cast("long"))
    is_int = F.abs(value - nearest_int) <= F.abs(value) / float(2**_DOUBLE_BITS)
    # With 0.3 added, the exponent does not step at a power of two, where a logarithm may round either way.
    exponent = F.least(F.floor(F.log2(F.abs(value)) + 0.3), F.lit(1023)).cast("long")
    digits = F.floor(value / F.pow(F.lit(2.0), exponent.cast("double")) * float(2**_DOUBLE_BITS) + 0.5).cast("long")
    return (
        F.when(F.isnan(value), "NaN")
        .when(F.abs(value) == float("inf"), F.when(value > 0, "Infinity").otherwise("-Infinity"))
        .when(value == 0, "0")
        .when(is_int, nearest_int.cast("string"))
        .when(value.isNotNull(), F.concat_ws("p", digits.cast("string"), exponent.cast("string")))
    )


def is_plain(kind: T.DataType) -> bool:
    """Whether a value of the type can be cast to text and back."""
    return not isinstance(kind, T.ArrayType | T.MapType | T.StructType | T.BinaryType)


def as_text(value: Column, kind: T.DataType) -> Column:
    """Return a value of any type as text: bytes in hexadecimal, and arrays, maps and structs as JSON."""
    if is_plain(kind):
        return value.cast("string")
    return F.hex(value) if isinstance(kind, T.BinaryType) else F.to_json(value)
