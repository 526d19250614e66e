"""The id of a row in quarantine, by which fixes and dismissals find it again after a full refresh."""

from collections.abc import Iterable, Sequence

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_resources.delta.protocol.row_ids import PLACE_BITS
from medallion_resources.sources.column_names import FILE_MODIFIED_AT

_DIGEST_DIGITS = 16


def bronze_row_id(origin: Sequence[Column]) -> Column:
    """As `row_ids.row_id` spells it. A row that comes from no bronze row, or was not traced, has zeros."""
    table, position = (F.coalesce(part, F.lit(0)).cast("long") for part in origin)
    parts = [table, F.shiftright(position, PLACE_BITS), position.bitwiseAND(F.lit(2**PLACE_BITS - 1))]
    return F.concat_ws("-", *[part.cast("string") for part in parts])


def derived_row_id(origin: Sequence[Column], values: Iterable[tuple[T.StructField, Column]]) -> Column:
    """One bronze row may become several, so the id of a row that was made from it also has a digest of its values.

    NULL adds nothing to that, so a column can be added.
    """
    named = sorted(((f.name, as_text(value, f.dataType)) for f, value in values), key=lambda pair: pair[0])
    texts = [F.concat(F.lit(f"{name}="), text) for name, text in named if name != FILE_MODIFIED_AT]
    digest = F.md5(F.concat_ws("\x1f", F.lit(""), *texts).cast("binary"))
    return F.concat_ws("-", bronze_row_id(origin), F.substring(digest, 1, _DIGEST_DIGITS))


def is_plain(kind: T.DataType) -> bool:
    """Whether a value of the type can be cast to text and back."""
    return not isinstance(kind, T.ArrayType | T.MapType | T.StructType | T.BinaryType)


def as_text(value: Column, kind: T.DataType) -> Column:
    if is_plain(kind):
        return value.cast("string")
    return F.hex(value) if isinstance(kind, T.BinaryType) else F.to_json(value)
