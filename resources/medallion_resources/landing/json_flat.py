"""Arrow's JSON reader, for the lines that it is known to read exactly as `json_file` does, and many times as fast.

Those are lines of one flat object each, whose keys the first lines have shown, each with one type of value.
"""

import io
import json
import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from medallion_resources.landing.json_values import DECODER, Members, Verbatim
from medallion_resources.landing.names import clean_name
from medallion_resources.landing.records import Records

_SAMPLE = 50
_PIECES = 32
# Less than this is read sooner line by line.
_LEAST_CHARACTERS = 2**15
# Arrow gives each key a value in every row, so sparse records would fill the memory.
_MOST_CELLS_PER_BYTE = 1
# A key that JSON can spell in just one way without \u, and that a regular expression takes as it is.
_PLAIN_KEY = re.compile(r"[\w @:,=%-]+")


def pieces(block: str) -> list[tuple[str, Records | None]]:
    """Whole lines in pieces, each with its records if all its lines are such. An odd line spoils only a small piece."""
    if len(block) < _LEAST_CHARACTERS:
        return [(block, None)]
    if records := read(block):
        return [(block, records)]
    parts = re.findall(rf"(?s).{{1,{max(_LEAST_CHARACTERS, len(block) // _PIECES)}}}[^\n]*\n?", block)
    return [(part, read(part) if len(parts) > 1 else None) for part in parts]


def read(block: str) -> Records | None:
    """The records of whole lines, numbered from 1. None unless they are all such lines."""
    data = (block.replace("\r\n", "\n") if "\r" in block else block).removesuffix("\n").encode()
    schema = None if b"\r" in data else _schema(data.split(b"\n", _SAMPLE)[:_SAMPLE])
    if not schema:
        return None
    lines = pc.split_pattern(pa.array([data], pa.binary()), b"\n").flatten()
    is_object = pc.and_(pc.starts_with(lines, "{"), pc.ends_with(lines, "}"))
    if is_object.false_count or len(lines) * len(schema) > _MOST_CELLS_PER_BYTE * len(data):
        return None
    try:
        options = pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error")
        rows = pyarrow.json.read_json(io.BytesIO(data), pyarrow.json.ReadOptions(False, len(data) + 1), options)
        rows.validate(full=True)  # It takes half of a surrogate pair, and makes broken text of it.
    except pa.ArrowInvalid:
        return None
    if len(rows) != len(lines):
        return None
    texts = [_as_written(rows[name].combine_chunks(), name, lines) for name in schema.names]
    if any(column is None for column in texts):
        return None
    kinds = [pa.string() if field.type == pa.string() else None for field in schema]
    return Records(schema.names, texts, pa.arange(1, len(rows) + 1), kinds=kinds)


def _schema(lines: list[bytes]) -> Any:
    """The keys of these lines with their values' types. None unless they are flat, and no two keys are one column."""
    kinds: dict[str, Any] = {}
    for line in lines:
        try:
            record = DECODER.decode(line.decode())
        except (json.JSONDecodeError, RecursionError):
            return None
        if not isinstance(record, Members) or any(isinstance(value, list) for _, value in record):
            return None
        for key, value in record:
            if kinds.get(key, pa.null()) in (pa.null(), pa.int64()) and (value is not None or key not in kinds):
                kinds[key] = _type_of(value)
    is_plain = all(map(_PLAIN_KEY.fullmatch, kinds)) and len(set(map(clean_name, kinds))) == len(kinds)
    return pa.schema(kinds) if is_plain else None


def _type_of(value: object) -> Any:
    if isinstance(value, Verbatim):
        return pa.int64() if re.fullmatch(r"-?[0-9]{1,18}", value) else pa.float64()
    return {str: pa.string(), bool: pa.bool_()}.get(type(value), pa.null())


def _as_written(values: Any, key: str, lines: Any) -> Any:
    """A column as the text that the file has for it, or None if that cannot be told."""
    if values.type == pa.string():
        return pc.if_else(pc.equal(values, ""), None, values)
    is_digits = values.type == pa.int64() and not (_has_zero(values) and _has(lines, r":[ \t]*-0[ \t,}]"))
    if is_digits or values.type in (pa.null(), pa.bool_()):
        return values.cast(pa.string())
    # A number's own digits are not in its value. Within a text, these quotes would have a backslash before them.
    found = pc.extract_regex(lines, rf'"{key}"[ \t]*:[ \t]*(?P<number>-?[0-9][0-9.eE+-]*)')
    return pc.struct_field(found, 0).cast(pa.string()) if found.null_count == values.null_count else None


def _has_zero(values: Any) -> bool:
    return bool(pc.any(pc.equal(values, 0)).as_py())


def _has(lines: Any, pattern: str) -> bool:
    return bool(pc.match_substring_regex(lines, pattern).true_count)
