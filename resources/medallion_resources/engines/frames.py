"""Combining DataFrames in a way that Spark and Sail agree on."""

from collections.abc import Mapping, Sequence

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import (
    ArrayType,
    DataType,
    DateType,
    DoubleType,
    MapType,
    NumericType,
    StructField,
    StructType,
    TimestampNTZType,
    TimestampType,
)


def union(frames: Sequence[DataFrame]) -> DataFrame:
    """Union by name. A column that a frame lacks is NULL, and a column with two types gets the wider one.

    The unions form a balanced tree, because Spark would analyse a chain of them again at each link.
    """
    if len(frames) == 1:
        return frames[0]
    halves = union(frames[: len(frames) // 2]), union(frames[len(frames) // 2 :])
    fields = {field.name.lower(): field for field in bare(halves[0].schema)}
    for field in bare(halves[1].schema):
        first = fields.setdefault(field.name.lower(), field)
        if first.dataType != field.dataType:
            wider = _wider(halves[0].sparkSession, first.dataType, field.dataType)
            fields[field.name.lower()] = StructField(first.name, wider)
    return _aligned(halves[0], fields).unionByName(_aligned(halves[1], fields))


def _wider(spark: SparkSession, *kinds: DataType) -> DataType:
    """The type that Spark gives a union of columns with these types."""
    times: list[DataType] = [DateType(), TimestampNTZType(), TimestampType()]
    if all(kind in times for kind in kinds):  # Sail's answer for these is a type that Spark lacks.
        return max(kinds, key=times.index)
    if all(isinstance(kind, NumericType) for kind in kinds) and {"float", "double"} & {k.typeName() for k in kinds}:
        return DoubleType()  # Sail's answer would be FLOAT or DECIMAL, which lose digits.
    return bare(spark.range(0).select(F.coalesce(*[F.lit(None).cast(kind) for kind in kinds])).schema)[0].dataType


def _aligned(frame: DataFrame, fields: Mapping[str, StructField]) -> DataFrame:
    """Give the frame all of `fields`, in their types.

    Sail would force a union's second side into the types of the first, and refuses structs that differ in metadata.
    """
    own = {field.name.lower(): field.dataType for field in bare(frame.schema)}
    columns = {}
    for name, field in fields.items():
        if name not in own:
            columns[field.name] = F.lit(None).cast(field.dataType)
        elif isinstance(field.dataType, StructType) or own[name] != field.dataType:
            columns[field.name] = F.col(quoted(field.name)).cast(field.dataType)
    return frame.withColumns(columns) if columns else frame


def bare(schema: StructType) -> StructType:
    """The schema without NOT NULL and comments, which Sail would try to match with those of each file."""
    return StructType([StructField(field.name, _bare_type(field.dataType)) for field in schema])


def _bare_type(kind: DataType) -> DataType:
    match kind:
        case StructType():
            return bare(kind)
        case ArrayType():
            return ArrayType(_bare_type(kind.elementType))
        case MapType():
            return MapType(_bare_type(kind.keyType), _bare_type(kind.valueType))
    return kind


def quoted(name: str) -> str:
    """A column's name in backticks, so that a dot or a space in it has no meaning."""
    return "`" + name.replace("`", "``") + "`"
