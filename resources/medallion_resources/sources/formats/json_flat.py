"""A fast path for JSON Lines, through Arrow's reader. It is used only where it gives exactly what `json_file` would.

That is the case for *flat* lines: each is one object with no nested value, has only keys that the first lines have
shown, and has one type of value for each key.
"""

import io
import itertools
import json
import re
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from medallion_resources.sources.column_names import clean_name
from medallion_resources.sources.formats.json_values import DECODER, Members, Verbatim
from medallion_resources.sources.formats.records import Records, one_array

# The number of lines from which the keys and their types are taken.
_SAMPLE = 50
# Arrow gives each key a value in every row, so sparse records would fill the memory.
_MOST_CELLS_PER_BYTE = 1
# Up to this many keys, one search for each is faster than one pass that finds all.
_MOST_SEARCHES = 5
_NUMBER = r"^[ \t]*:[ \t]*(?P<number>-?[0-9][0-9.eE+-]*)"
# A key that JSON can spell in just one way without \u, and that cannot be taken for what stands between two texts.
_PLAIN_KEY = re.compile(r"(?![ :,}])[^\x00-\x1f\"\\/\ud800-\udfff]+")


def read(data: bytes) -> Records | None:
    """Return the records of a block of whole lines, numbered from 1, or None unless all its lines are flat."""
    schema = _schema(itertools.islice(io.BytesIO(data), _SAMPLE))
    if not schema:
        return None
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n")
        if b"\r" in data:
            return None
    whole = pa.array([data], pa.binary())
    lines = pc.split_pattern(whole, b"\n").flatten()
    if data.endswith(b"\n"):
        lines = lines[:-1]
    is_object = pc.and_(pc.starts_with(lines, "{"), pc.ends_with(lines, "}"))
    if is_object.false_count or len(lines) * len(schema) > _MOST_CELLS_PER_BYTE * len(data):
        return None
    try:
        options = pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error")
        rows = pyarrow.json.read_json(pa.BufferReader(data), pyarrow.json.ReadOptions(False, len(data) + 1), options)
        rows.validate(full=True)  # It takes half of a surrogate pair, and makes broken text of it.
    except pa.ArrowInvalid:
        return None
    if len(rows) != len(lines):
        return None
    texts = _as_written(rows, whole)
    if texts is None:
        return None
    kinds = [pa.string() if field.type == pa.string() else None for field in schema]
    return Records(schema.names, texts, pa.arange(1, len(rows) + 1), kinds=kinds)


def _schema(lines: Iterable[bytes]) -> Any:
    """Return the keys of these lines with their types, or None if a line is not flat or two keys share a column."""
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


def _as_written(rows: Any, block: Any) -> list[Any] | None:
    """Return each column as the text that the block has for it, or None if that text cannot be found for certain.

    Arrow's parsed values lose the spelling of `1.50` and `-0`, so such numbers are looked up in the block again.
    """
    columns = {name: one_array(rows[name]) for name in rows.column_names}
    has_minus_zero = any(map(_has_zero, columns.values())) and _has(block, r":[ \t]*-0[ \t,}]")
    # The digits of these numbers are not in their values.
    spelled = [
        name
        for name, values in columns.items()
        if values.type == pa.float64() or (has_minus_zero and _has_zero(values))
    ]
    after_key = _after_keys(spelled, block)
    texts = []
    for name, values in columns.items():
        if name in spelled:
            numbers = pc.struct_field(pc.extract_regex(after_key[name], _NUMBER), 0).drop_null().cast(pa.string())
            if len(numbers) != len(values) - values.null_count:
                return None
            texts.append(pc.replace_with_mask(pa.nulls(len(values), pa.string()), values.is_valid(), numbers))
        else:
            texts.append(values.cast(pa.string()))
    return texts


def _after_keys(keys: list[str], block: Any) -> dict[str, Any]:
    """For each key, return the text that follows each of its occurrences in the block.

    A key within a string value is not found, because its quotes have backslashes there.
    """
    if len(keys) <= _MOST_SEARCHES:
        return {key: pc.split_pattern(block, f'"{key}"'.encode()).flatten()[1:] for key in keys}
    between_quotes = pc.split_pattern(block, b'"').flatten()
    places = pc.index_in(between_quotes[:-1], pa.array(keys, pa.binary()))
    found = pa.table({"place": places, "after": between_quotes[1:]}).drop_null()
    grouped = found.group_by("place", use_threads=False).aggregate([("after", "list")])
    after = dict.fromkeys(keys, pa.array([], pa.binary()))
    for place, texts in zip(grouped["place"].to_pylist(), grouped["after_list"], strict=True):
        after[keys[place]] = texts.values
    return after


def _has_zero(values: Any) -> bool:
    return bool(values.type == pa.int64() and pc.any(pc.equal(values, 0)).as_py())


def _has(block: Any, pattern: str) -> bool:
    return bool(pc.match_substring_regex(block, pattern).true_count)
