"""The id of a row in quarantine, by which fixes and dismissals find the row again after a full refresh.

An id starts with the bronze row that the row goes back to. `bronze_row` gives that in two parts: the number of the
bronze table, and the row's position in that table.
"""

from collections.abc import Iterable, Sequence

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_resources.delta.protocol.row_ids import PLACE_BITS
from medallion_resources.sources.column_names import FILE_MODIFIED_AT

_DIGEST_DIGITS = 16


def bronze_row_id(bronze_row: Sequence[Column]) -> Column:
    """Return the id of a bronze row: table, delivery and row, as in `812-3-17`. `row_ids.row_id` spells it alike.

    A row that comes from no bronze row, or was not traced, has the id `0-0-0`.
    """
    table, position = (F.coalesce(part, F.lit(0)).cast("long") for part in bronze_row)
    parts = [table, F.shiftright(position, PLACE_BITS), position.bitwiseAND(F.lit(2**PLACE_BITS - 1))]
    return F.concat_ws("-", *[part.cast("string") for part in parts])


def derived_row_id(bronze_row: Sequence[Column], values: Iterable[tuple[T.StructField, Column]]) -> Column:
    """Return the id of a row that a query made: the id of its bronze row, and a digest of its own values.

    The digest is needed because one bronze row may become several rows. A NULL adds nothing to it, so that ids stay the
    same when a column is added.
    """
    named = [(field.name, as_text(value, field.dataType)) for field, value in values]
    named.sort(key=lambda pair: pair[0])
    texts = [F.concat(F.lit(f"{name}="), text) for name, text in named if name != FILE_MODIFIED_AT]
    digest = F.md5(F.concat_ws("\x1f", F.lit(""), *texts).cast("binary"))
    return F.concat_ws("-", bronze_row_id(bronze_row), F.substring(digest, 1, _DIGEST_DIGITS))


def is_plain(kind: T.DataType) -> bool:
    """Whether a value of the type can be cast to text and back."""
    return not isinstance(kind, T.ArrayType | T.MapType | T.StructType | T.BinaryType)


def as_text(value: Column, kind: T.DataType) -> Column:
    """Return a value of any type as text: bytes in hexadecimal, and arrays, maps and structs as JSON."""
    if is_plain(kind):
        return value.cast("string")
    return F.hex(value) if isinstance(kind, T.BinaryType) else F.to_json(value)
