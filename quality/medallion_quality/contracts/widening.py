"""Which changes of a column's type lose nothing, so that stored values can be converted in place."""

from pyspark.sql import types as T

# The decimal digits that the largest value of each integer type has.
_DIGITS: dict[T.DataType, int] = {T.ByteType(): 3, T.ShortType(): 5, T.IntegerType(): 10, T.LongType(): 19}
_DIGITS_OF_DOUBLE = 15


def holds_all_values(new: T.DataType, old: T.DataType) -> bool:
    """Whether each value of the `old` type is the same value in the `new` type.

    FLOAT to DOUBLE does not count: a stored 0.1 would become 0.10000000149, and differ from a 0.1 that arrives later.
    """
    match old, new:
        case T.IntegralType(), T.IntegralType():
            return _DIGITS[new] >= _DIGITS[old]
        case T.IntegralType(), T.DoubleType():
            return _DIGITS[old] <= _DIGITS_OF_DOUBLE
        case T.IntegralType(), T.DecimalType(precision=precision, scale=scale):
            return precision - scale >= _DIGITS[old]
        case T.DecimalType() as narrow, T.DecimalType() as wide:
            return wide.scale >= narrow.scale and wide.precision - wide.scale >= narrow.precision - narrow.scale
        case T.DateType(), T.TimestampNTZType():
            return True
        case T.ArrayType(elementType=old_element), T.ArrayType(elementType=new_element):
            return holds_all_values(new_element, old_element)
        case T.MapType(keyType=old_key, valueType=old_value), T.MapType(keyType=new_key, valueType=new_value):
            return holds_all_values(new_key, old_key) and holds_all_values(new_value, old_value)
        case T.StructType() as old_fields, T.StructType() as new_fields:
            if old_fields.names != new_fields.names:
                return False
            return all(holds_all_values(new_fields[each.name].dataType, each.dataType) for each in old_fields)
    return new == old
