"""Arrow's typed values as text that converts back without loss."""

import base64
import datetime as dt
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from medallion_resources.sources.formats.json_values import Members, Verbatim, dump


def batch_rows(headers: Sequence[str]) -> int:
    """How many rows of a file with these columns to read at a time."""
    return max(1000, 1_000_000 // max(1, len(headers)))


def as_text(column: Any) -> Any:
    """Return the column as bronze stores it: as text."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return as_text(column.dictionary_decode())
    if pa.types.is_timestamp(kind):
        whole = pc.replace_substring(column.cast(pa.timestamp(kind.unit)).cast(pa.string()), " ", "T")
        return pc.replace_substring_regex(whole, r"(\.0+)?$", "Z" if kind.tz else "", max_replacements=1)
    plain = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_date, pa.types.is_time)
    if any(test(kind) for test in plain) or kind in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
        return column.cast(pa.string())
    values = [as_json(value, kind) for value in column.to_pylist()]
    return pa.array([each if each is None or isinstance(each, str) else dump(each) for each in values], pa.string())


def as_json(value: Any, kind: Any) -> object:
    """Return a Python value of the Arrow type `kind` in the form that `json_values.dump` writes as JSON."""
    if value is None or isinstance(value, str | int | float):
        return value
    if pa.types.is_struct(kind):
        return Members((member.name, as_json(value[member.name], member.type)) for member in kind)
    if pa.types.is_map(kind):
        return Members((str(as_json(key, kind.key_type)), as_json(item, kind.item_type)) for key, item in value)
    match value:
        case list():
            return [as_json(item, kind.value_type) for item in value]
        case Decimal():
            return Verbatim(f"{value:f}")
        case bytes():
            return base64.b64encode(value).decode()
        case dt.date() | dt.time():
            return value.isoformat()
    return str(value)
