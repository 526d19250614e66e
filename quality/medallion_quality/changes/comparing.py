"""Comparing whole rows, whatever the types of their columns, by writing each row as JSON text."""

from collections.abc import Sequence

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_quality.spelling import identifier

# Options for `to_json`, which by default would cut timestamps to milliseconds.
FULL_TIMES = {
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}


def comparable(fields: Sequence[T.StructField]) -> Column:
    """A text column that is equal for two rows exactly when they have equal values in these fields."""
    return F.to_json(F.struct(*[_normalised(field).alias(field.name) for field in fields]), FULL_TIMES)


def _normalised(field: T.StructField) -> Column:
    """The field's value, prepared so that equal values give the same JSON and different values do not."""
    value, kind = F.col(identifier(field.name)), field.dataType
    if isinstance(kind, T.DoubleType | T.FloatType):
        value = F.when(value == 0, F.lit(0).cast(kind)).otherwise(value)  # -0.0 equals 0.0.
    if _with_text_numbers(kind) != kind:
        value = value.cast(_with_text_numbers(kind))
    if isinstance(kind, T.MapType) and "map<" not in kind.valueType.simpleString():
        return F.sort_array(F.map_entries(value))  # A map's entries have no order.
    return value


def _with_text_numbers(kind: T.DataType) -> T.DataType:
    """The type with STRING in place of each FLOAT, DOUBLE and DECIMAL.

    JSON has no NaN or infinity, and Sail writes wide decimals to JSON with too few digits.
    """
    match kind:
        case T.FractionalType():
            return T.StringType()
        case T.ArrayType():
            return T.ArrayType(_with_text_numbers(kind.elementType), kind.containsNull)
        case T.MapType():
            return T.MapType(kind.keyType, _with_text_numbers(kind.valueType), kind.valueContainsNull)
        case T.StructType():
            return T.StructType([T.StructField(f.name, _with_text_numbers(f.dataType), f.nullable) for f in kind])
    return kind
