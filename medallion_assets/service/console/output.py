"""A query's result, which is an Arrow table, as the content of a JSON, CSV or Parquet file."""

import codecs
import math
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from medallion_assets.service.sheets.writing import kept_as_text
from medallion_quality.errors import DefinitionError
from medallion_quality.python_values import python_values
from medallion_resources.sources.formats.json_values import Members, dump
from medallion_resources.sources.formats.typed.arrow_values import as_json

# A spreadsheet keeps this many digits of a number.
_SPREADSHEET_DIGITS = 15
# With more decimals than this, Arrow would write a zero as 0E-10.
_PLAIN_DECIMALS = 6
# A cell that starts with =, or that starts with +, - or @ and goes on to call a function, a program or another file. A
# spreadsheet that expects semicolons or tabs between cells also starts a cell within a text.
_FORMULA = r"""(?s)(^|[;\t\r\n])["\s]*(=|[+@-].*\pL.*[(|!])"""


def as_texts(column: Any) -> list[str | None]:
    """The values of an Arrow array as text, with None for NULL. A struct, an array or a map is written as JSON."""
    return [value if value is None or isinstance(value, str) else dump(value) for value in _json_values(column)]


def column_with_formula(rows: Any) -> str | None:
    """The first column whose name or text a spreadsheet would run as a formula, if it opened the rows as plain CSV."""
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        texts = [pa.array([name])]
        if column.type in (pa.string(), pa.large_string()) or not _is_plain(column.type):
            texts.append(_for_csv(column))
        if any(pc.any(pc.match_substring_regex(each, _FORMULA)).as_py() for each in texts):
            return str(name)
    return None


def _json_values(column: Any) -> list[object]:
    """The values of an Arrow array as `dump` takes them."""
    return [_with_nan_as_text(as_json(value, column.type)) for value in python_values(column)]


def _with_nan_as_text(value: object) -> object:
    """The value with NaN and Infinity as text, also inside it, since JSON has no such numbers."""
    if isinstance(value, Members):
        return Members((key, _with_nan_as_text(item)) for key, item in value)
    if isinstance(value, list):
        return [_with_nan_as_text(item) for item in value]
    return dump(value) if isinstance(value, float) and not math.isfinite(value) else value


def _to_json(rows: Any) -> bytes:
    objects = []
    for batch in rows.to_batches(10_000):
        for row in zip(*map(_json_values, batch.columns), strict=True):
            objects.append(dump(Members(zip(rows.column_names, row, strict=True))))
    return ("[" + ",\n ".join(objects) + "]\n").encode()


def _to_csv(rows: Any) -> bytes:
    """CSV with each value as it is. Text is in quotes, so that an empty text differs from NULL, which has none."""
    columns = [_for_csv(column) for column in rows]
    if len(columns) == 1 and columns[0].null_count:
        # NULL alone would be an empty line, which most readers skip.
        columns = [columns[0].cast(pa.large_string()).fill_null("")]
    content = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.table(columns, rows.column_names), content)
    return bytes(content.getvalue())


def _for_csv(column: Any) -> Any:
    if _has_zone(column.type):  # Arrow's writer would look up the zone for each value, which takes most of its time.
        in_utc = column.cast(pa.timestamp(column.type.unit)).cast(pa.string())
        return pc.binary_join_element_wise(in_utc, "Z", "")
    return column if _is_plain(column.type) else pa.array(as_texts(column), pa.large_string())


def _is_plain(kind: Any) -> bool:
    """Whether Arrow's CSV writer spells values of this type in a way that other programs read."""
    if pa.types.is_decimal(kind):
        return bool(kind.scale <= _PLAIN_DECIMALS)
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind)
    return is_number or kind in (pa.string(), pa.large_string(), pa.bool_(), pa.date32()) or pa.types.is_timestamp(kind)


def _to_spreadsheet(rows: Any) -> bytes:
    """CSV in which a spreadsheet takes no text for a formula, a date or a number, and rounds no long id."""
    columns = [_for_spreadsheet(column) for column in rows]
    headers = [f"{field.name} (UTC)" if _has_zone(field.type) else field.name for field in rows.schema]
    # Without the byte order mark, Excel takes the file for another encoding.
    return codecs.BOM_UTF8 + _to_csv(pa.table(columns, [*map(kept_as_text, headers)]))


def _has_zone(kind: Any) -> bool:
    return pa.types.is_timestamp(kind) and kind.tz is not None


def _for_spreadsheet(column: Any) -> Any:
    kind = column.type
    if _has_zone(kind):  # A spreadsheet knows no zones, and takes a time that has one for text.
        return column.cast(pa.timestamp(kind.unit))
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        is_text = any(_has_too_many_digits(text) for text in as_texts(column) if text)
    else:
        is_text = kind in (pa.string(), pa.large_string()) or not _is_plain(kind)
    return (
        pa.array([text and kept_as_text(text) for text in as_texts(column)], pa.large_string()) if is_text else column
    )


def _has_too_many_digits(number: str) -> bool:
    """Whether a spreadsheet would round the number. Zeros before it, or at the end of its decimals, do not count."""
    whole, _, decimals = number.partition(".")
    return len((whole + decimals.rstrip("0")).lstrip("-0")) > _SPREADSHEET_DIGITS


def _to_parquet(rows: Any) -> bytes:
    names = [name.lower() for name in rows.column_names]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise DefinitionError(
            f"Parquet needs unique names, but there are two columns named {repeated}. Rename one with AS."
        )
    content = pa.BufferOutputStream()
    pq.write_table(rows, content)
    return bytes(content.getvalue())


FORMATS: dict[str, Callable[[Any], bytes]] = {
    "csv": _to_csv,
    "spreadsheet": _to_spreadsheet,
    "parquet": _to_parquet,
    "json": _to_json,
}
