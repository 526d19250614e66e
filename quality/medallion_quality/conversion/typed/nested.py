"""Spark SQL that converts an array, a map or a struct, which a query has built, to another such type.

The engine's own cast would cut 12.5 to 12 inside an array, and would match a struct's fields by their position. So each
value inside is converted as a column of its type would be, and the whole is NULL if any value would be lost.
"""

import re
from collections.abc import Callable

from pyspark.sql import types as T

from medallion_quality.spelling import INTERNAL, identifier, literal, type_name

# Gives the SQL that converts a plain value from its first type to the second, or to NULL.
ConvertValue = Callable[[str, T.DataType, T.DataType], str]
# The names that Spark gives to fields that have none: col1 in `struct`, _1 for a tuple, and 0 in `arrays_zip`.
_GENERATED_NAME = re.compile(r"(col|_)?\d+")


def typed_nested(value: str, from_type: T.DataType, to_type: T.DataType, convert: ConvertValue, depth: int = 0) -> str:
    """SQL: `value` as `to_type`. `depth` keeps the names in nested lambdas apart."""
    if type_name(from_type) == type_name(to_type):
        return value
    if isinstance(from_type, T.ArrayType) and isinstance(to_type, T.ArrayType):
        return _array(value, from_type.elementType, to_type.elementType, convert, depth)
    if isinstance(from_type, T.MapType) and isinstance(to_type, T.MapType):
        keys = _array(f"map_keys({value})", from_type.keyType, to_type.keyType, convert, depth)
        values = _array(f"map_values({value})", from_type.valueType, to_type.valueType, convert, depth)
        # A key that is repeated would fail the whole query.
        usable = f"size(array_distinct({keys})) = size({value}) AND {values} IS NOT NULL"
        return f"CASE WHEN {value} IS NOT NULL AND {usable} THEN map_from_arrays({keys}, {values}) END"
    if isinstance(from_type, T.StructType) and isinstance(to_type, T.StructType):
        return _struct(value, from_type, to_type, convert, depth)
    return convert(value, from_type, to_type)


def _array(array: str, from_type: T.DataType, to_type: T.DataType, convert: ConvertValue, depth: int) -> str:
    """SQL: the array with each element converted from `from_type` to `to_type`, or NULL if an element is lost."""
    item = f"{INTERNAL}item_{depth}"
    converted = typed_nested(item, from_type, to_type, convert, depth + 1)
    lost = f"filter({array}, {item} -> {item} IS NOT NULL AND ({converted}) IS NULL)"
    return f"CASE WHEN size({lost}) = 0 THEN transform({array}, {item} -> {converted}) END"


def _struct(struct: str, from_type: T.StructType, to_type: T.StructType, convert: ConvertValue, depth: int) -> str:
    """SQL: the struct as `to_type`, or NULL if it has a value for which that type has no field.

    As in JSON text, a field that the struct lacks is NULL.
    """
    given_for = _matching_fields(from_type, to_type)
    conditions, fields = [f"{struct} IS NOT NULL"], []
    for field in to_type:
        converted = f"CAST(NULL AS {type_name(field.dataType)})"
        if given := given_for.get(field.name):
            member = f"{struct}.{identifier(given.name)}"
            converted = typed_nested(member, given.dataType, field.dataType, convert, depth)
            conditions.append(f"({member} IS NULL OR ({converted}) IS NOT NULL)")
        fields.append(f"{literal(field.name)}, {converted}")
    conditions += [f"{struct}.{identifier(each.name)} IS NULL" for each in from_type if each not in given_for.values()]
    return f"CASE WHEN {' AND '.join(conditions)} THEN named_struct({', '.join(fields)}) END"


def _matching_fields(from_type: T.StructType, to_type: T.StructType) -> dict[str, T.StructField]:
    """For each field of `to_type`, the given field with its name, or else an unnamed one in the same position."""
    by_name = {field.name.lower(): field for field in from_type}
    matches = {field.name: by_name[field.name.lower()] for field in to_type if field.name.lower() in by_name}
    if len(from_type) == len(to_type):
        for given, field in zip(from_type, to_type, strict=True):
            if _GENERATED_NAME.fullmatch(given.name) and given not in matches.values():
                matches.setdefault(field.name, given)
    return matches
