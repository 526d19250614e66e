"""Writing names, values and types as Spark SQL, quoted so that a user's text is never read as code."""

import datetime as dt
import enum
import numbers
from decimal import Decimal

from pyspark.sql import types as T

# The start of the name of every internal column: one that the product adds for its own use and users do not see.
INTERNAL = "__ma_"


def identifier(name: str) -> str:
    """SQL for a column name, in backticks."""
    return "`" + name.replace("`", "``") + "`"


def literal(value: object) -> str:
    """SQL for a Python value."""
    match value:
        case None:
            return "NULL"
        case enum.Enum():
            return literal(value.value)
        case bool():
            return str(value).upper()
        case str():
            # An escaped $ keeps Spark from substituting ${variables}.
            return "'" + "".join(f"\\u{ord(c):04x}" if c in "'\\$" or c < " " else c for c in value) + "'"
        case bytes():
            return f"X'{value.hex()}'"
        case numbers.Integral():
            return f"({int(value)})"
        case Decimal():
            return f"({value:f}BD)"
        case numbers.Real():
            return f"CAST('{repr(float(value)).replace('inf', 'Infinity').replace('nan', 'NaN')}' AS DOUBLE)"
        case dt.datetime():
            return f"TIMESTAMP '{value.isoformat()}'"
        case dt.date():
            return f"DATE '{value.isoformat()}'"
    raise TypeError(f"{value!r} has no Spark SQL spelling")


def type_name(kind: T.DataType) -> str:
    """SQL for a type, such as `ARRAY<DECIMAL(10,2)>`. It leaves out NOT NULL and comments."""
    match kind:
        case T.StructType():
            return "STRUCT<" + ", ".join(f"{identifier(f.name)}: {type_name(f.dataType)}" for f in kind) + ">"
        case T.ArrayType():
            return f"ARRAY<{type_name(kind.elementType)}>"
        case T.MapType():
            return f"MAP<{type_name(kind.keyType)}, {type_name(kind.valueType)}>"
    return kind.simpleString().upper()


def visible(columns: list[str]) -> list[str]:
    """The columns without the internal ones."""
    return [name for name in columns if not name.startswith(INTERNAL)]


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as `1 row` or `1,200 rows`."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
