"""Spark SQL that converts an array, a map or a struct, which a query has built, to another such type.

The engine's own cast would cut 12.5 to 12 inside an array, and would match a struct's fields by their position. So each
value inside is converted as a column of its type would be, and the whole is NULL if any value does not convert.
"""

from collections.abc import Callable

from pyspark.sql import types as T

from medallion_quality.spelling import INTERNAL, identifier, literal, type_name

# Gives the SQL that converts a plain value from its first type to the second, or to NULL.
ConvertValue = Callable[[str, T.DataType, T.DataType], str]


def typed_nested(value: str, source: T.DataType, kind: T.DataType, convert: ConvertValue, depth: int = 0) -> str:
    """SQL: `value`, which has the type `source`, as `kind`. `depth` keeps the names in nested lambdas apart."""
    if type_name(source) == type_name(kind):
        return value
    if isinstance(source, T.ArrayType) and isinstance(kind, T.ArrayType):
        return _array(value, source.elementType, kind.elementType, convert, depth)
    if isinstance(source, T.MapType) and isinstance(kind, T.MapType):
        keys = _array(f"map_keys({value})", source.keyType, kind.keyType, convert, depth)
        values = _array(f"map_values({value})", source.valueType, kind.valueType, convert, depth)
        # A key that is repeated would fail the whole query.
        usable = f"size(array_distinct({keys})) = size({value}) AND {values} IS NOT NULL"
        return f"CASE WHEN {value} IS NOT NULL AND {usable} THEN map_from_arrays({keys}, {values}) END"
    if isinstance(source, T.StructType) and isinstance(kind, T.StructType) and len(source) == len(kind):
        return _struct(value, source, kind, convert, depth)
    return convert(value, source, kind)


def _array(array: str, source: T.DataType, kind: T.DataType, convert: ConvertValue, depth: int) -> str:
    """SQL: the array with each element converted from `source` to `kind`, or NULL if an element is lost."""
    item = f"{INTERNAL}item_{depth}"
    converted = typed_nested(item, source, kind, convert, depth + 1)
    lost = f"filter({array}, {item} -> {item} IS NOT NULL AND ({converted}) IS NULL)"
    return f"CASE WHEN size({lost}) = 0 THEN transform({array}, {item} -> {converted}) END"


def _struct(struct: str, source: T.StructType, kind: T.StructType, convert: ConvertValue, depth: int) -> str:
    """SQL: the struct as `kind`. Fields are matched by name, and those whose names differ are matched in order."""
    by_name = {field.name.lower(): field for field in source}
    wanted = {field.name.lower() for field in kind}
    unmatched = [field for field in source if field.name.lower() not in wanted]
    conditions, fields = [f"{struct} IS NOT NULL"], []
    for field in kind:
        given = by_name.get(field.name.lower()) or unmatched.pop(0)
        member = f"{struct}.{identifier(given.name)}"
        converted = typed_nested(member, given.dataType, field.dataType, convert, depth)
        conditions.append(f"({member} IS NULL OR ({converted}) IS NOT NULL)")
        fields.append(f"{literal(field.name)}, {converted}")
    return f"CASE WHEN {' AND '.join(conditions)} THEN named_struct({', '.join(fields)}) END"
