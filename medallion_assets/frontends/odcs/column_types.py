"""Between Spark's types and the standard's `logicalType` and `physicalType`.

The logical type says what kind of value a column has. The physical type is that of some database, so it only makes the
logical type more exact: `int2` makes an integer a SMALLINT. An unknown physical type, or one of another kind, describes
how the supplier stores the value, and changes nothing.
"""

import re
from pathlib import Path

from pyspark.sql import types as T

from medallion_assets.analysis.sql.tokens import Tokens
from medallion_assets.frontends.column_lists import read_type_or_columns
from medallion_assets.model.source_location import SourceLocation
from medallion_quality.errors import DefinitionError

NUMBER_FORMATS: dict[str, T.DataType] = {
    "i8": T.ByteType(),
    "i16": T.ShortType(),
    "i32": T.IntegerType(),
    "i64": T.LongType(),
    "f32": T.FloatType(),
    "f64": T.DoubleType(),
}
# Spark has no unsigned types, so each is stored in the next wider type.
UNSIGNED_FORMATS: dict[str, T.DataType] = {
    "u8": T.ShortType(),
    "u16": T.IntegerType(),
    "u32": T.LongType(),
    "u64": T.DecimalType(20, 0),
}
# For each logical type: the Spark type if nothing says more, and the Spark types that a physical type may choose.
_TIMES = (T.TimestampType, T.TimestampNTZType)
_LOGICAL_TYPES: dict[str, tuple[T.DataType | None, tuple[type, ...]]] = {
    "string": (T.StringType(), (T.StringType, T.BinaryType)),
    "boolean": (T.BooleanType(), (T.BooleanType,)),
    "integer": (T.LongType(), (T.IntegralType,)),
    "number": (T.DoubleType(), (T.NumericType,)),
    "timestamp": (T.TimestampType(), _TIMES),
    "date": (T.DateType(), (T.DateType, *_TIMES)),  # Version 3.0 has no logical type for timestamps.
    "array": (None, (T.ArrayType,)),
    "object": (None, (T.StructType, T.MapType)),
    "map": (None, (T.MapType,)),
}
# What other databases call Spark's types. FLOAT has 64 bits in most, and a bare DECIMAL has any number of decimals.
_OTHER_NAMES = {
    r"text|n?(var)?char2?(\W.*)?|bpchar|character( varying)?(\W.*)?|uuid": "STRING",
    r"bool": "BOOLEAN",
    r"int2|smallserial": "SMALLINT",
    r"int4|serial": "INT",
    r"int8|int64|bigserial": "BIGINT",
    r"float(8|64|\s*\(.*\))?|double precision": "DOUBLE",
    r"decimal|numeric|number": "DECIMAL(38, 18)",
    r"timestamptz|datetime2?|timestamp(_tz)?\s*(\(\d\))?( with time zone)?": "TIMESTAMP",
    r"timestamp\s*(\(\d\))? without time zone": "TIMESTAMP_NTZ",
    r"bytea|bytes|blob|varbinary": "BINARY",
}


def logical_type(kind: T.DataType) -> str | None:
    """The standard's name for a Spark type, if it has one."""
    return next((name for name, (_, kinds) in _LOGICAL_TYPES.items() if isinstance(kind, kinds)), None)


def spark_type(logical: str | None, physical: str | None) -> T.DataType | None:
    """The type that a property's own fields give it, or None if they give none."""
    exact = _physical_type(physical) if physical else None
    if logical is None:
        return exact
    if logical not in _LOGICAL_TYPES or (logical == "date" and (physical or "").lower() == "time"):
        name = "a time of day" if logical in ("time", "date") else repr(logical)
        raise DefinitionError(f"Delta tables have no type for {name}. Make it a string, with a pattern.")
    usual, kinds = _LOGICAL_TYPES[logical]
    is_whole_decimal = isinstance(exact, T.DecimalType) and exact.scale == 0
    return exact if isinstance(exact, kinds) or (logical == "integer" and is_whole_decimal) else usual


def length_limit(physical: str | None) -> int | None:
    """The most characters that a type such as `varchar(18)` holds."""
    sized = re.fullmatch(r"(?:n?(?:var)?char2?|character(?: varying)?)\s*[(\[](\d+)[)\]]", physical or "", re.I)
    return int(sized[1]) if sized else None


def _physical_type(name: str) -> T.DataType | None:
    name = re.sub(r"(?i)^number\s*\(", "DECIMAL(", name.strip())
    name = next((ours for theirs, ours in _OTHER_NAMES.items() if re.fullmatch(theirs, name, re.I)), name)
    if not re.fullmatch(r"\w+\s*([<(].*)?", name, re.DOTALL):
        return None
    try:
        return read_type_or_columns(Tokens.of(name, SourceLocation(Path(), 1)))
    except DefinitionError:
        return None
