"""Delta's column mapping: the files store each column under a *physical name*, such as `col-5f42…`.

The table's schema maps those names to the names that users see, so a column can be renamed without a rewrite.
"""

import pyarrow as pa
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_resources.engines.frames import quoted

_NAME, _ID = "delta.columnMapping.physicalName", "delta.columnMapping.id"


def physical_name(field: T.StructField) -> str:
    return str(field.metadata.get(_NAME, field.name))


def physical(schema: T.StructType) -> T.StructType:
    """The columns, and the fields within them, as the files name them."""
    return T.StructType([T.StructField(physical_name(field), _physical_type(field.dataType)) for field in schema])


def _physical_type(kind: T.DataType) -> T.DataType:
    match kind:
        case T.StructType():
            return physical(kind)
        case T.ArrayType():
            return T.ArrayType(_physical_type(kind.elementType))
        case T.MapType():
            return T.MapType(_physical_type(kind.keyType), _physical_type(kind.valueType))
    return kind


def under_its_names(field: T.StructField) -> Column:
    """Select a column by its physical name, and give it and the fields within it the names in the table's schema."""
    return _renamed(F.col(quoted(physical_name(field))), field.dataType).alias(field.name)


def _renamed(value: Column, kind: T.DataType) -> Column:
    """Rename the fields of structs at any depth. A cast would not do, because Sail's cast matches fields by name."""
    if "struct<" not in kind.simpleString():
        return value
    match kind:
        case T.StructType():
            fields = [_renamed(value[physical_name(field)], field.dataType).alias(field.name) for field in kind]
            return F.when(value.isNotNull(), F.struct(*fields))
        case T.ArrayType():
            return F.transform(value, lambda element: _renamed(element, kind.elementType))
        case T.MapType():
            keys = _renamed(F.map_keys(value), T.ArrayType(kind.keyType))
            return F.map_from_arrays(keys, _renamed(F.map_values(value), T.ArrayType(kind.valueType)))
    return value


def agrees_with_ids(schema: T.StructType, file: pa.Schema) -> bool:
    """Whether reading the file by name gives what reading it by field id would. A file from Iceberg may not."""
    names = _names_by_id(schema)
    fields = list(file)
    for field in fields:
        fields += [field.type.field(n) for n in range(field.type.num_fields)]
        number = int((field.metadata or {}).get(b"PARQUET:field_id", -1))
        if names.get(number, field.name) != field.name:
            return False
    return True


def _names_by_id(kind: T.DataType) -> dict[int, str]:
    match kind:
        case T.StructType():
            own = {field.metadata[_ID]: physical_name(field) for field in kind if _ID in field.metadata}
            return own | {number: name for field in kind for number, name in _names_by_id(field.dataType).items()}
        case T.ArrayType():
            return _names_by_id(kind.elementType)
        case T.MapType():
            return _names_by_id(kind.keyType) | _names_by_id(kind.valueType)
    return {}
