"""A fast path for JSON objects with nested values, or with several types of value under one key, through msgspec.

It gives exactly what `json_chunks` would. msgspec checks each object and spaces it as `json_values.dump` does, without
changing a digit or the order of keys. It then cuts out the text of each top-level value, for Arrow's columns.

An *odd* text is left to the careful reader: one that is no JSON object, has NaN, repeats a top-level key, spells a key
in a second way, or is nested too deeply.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from medallion_resources.sources.column_names import clean_name
from medallion_resources.sources.formats.records import MAX_COLUMNS, MAX_JSON_DEPTH, Records, one_array
from medallion_resources.sources.formats.text import joined, line_array

# The number of objects from which the keys are taken at first.
_SAMPLE = 50
# Fewer objects between two odd texts are faster to read one by one than to load as a chunk of their own.
_SHORTEST_RUN = 32
# Each key gets a value in every row, so sparse records would be slow and fill the memory.
_LEAST_BYTES_PER_CELL = 2
# Stands in for a text that is odd. It has no key, so no columns account for its length.
_ODD = b"{}"
_OPTIONAL_ESCAPE = re.compile(rb"\\[u/]")
# A string's text from its first escape on.
_ESCAPED = re.compile(rb'(\\.[^"\\]*+(?:\\.[^"\\]*+)*+)')

_spaced: Callable[[Any], Any] = partial(msgspec.json.format, indent=0)
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_as_lines = msgspec.json.Encoder().encode_lines


@dataclass(frozen=True)
class Run:
    """Consecutive JSON texts, with their records numbered from 1, or with None if they are for the careful reader."""

    texts: Sequence[Any]
    records: Records | None = None


def runs(texts: Sequence[Any]) -> list[Run]:
    """Divide JSON texts, which are bytes or `msgspec.Raw`, into runs of plain objects and runs of the others."""
    objects = _normalised(texts)
    columns, is_plain = _columns(objects)
    edges = np.flatnonzero(np.diff(is_plain, prepend=False, append=False))
    found, done = [], 0
    for start, stop in edges.reshape(-1, 2).tolist():
        if stop - start >= _SHORTEST_RUN:
            records = _records({key: values[start:stop] for key, values in columns.items()}, stop - start)
            found += [Run(texts[done:start]), Run(texts[start:stop], records)]
            done = stop
    return [run for run in [*found, Run(texts[done:])] if run.texts]


def _normalised(texts: Sequence[Any]) -> Any:
    """Return an Arrow array of the objects as `json_values.dump` writes them, with `_ODD` for what it cannot write."""
    spaced: list[bytes] = []
    remaining = iter(texts)
    while len(spaced) < len(texts):
        try:
            spaced.extend(map(_spaced, remaining))
        except (msgspec.DecodeError, RecursionError):  # The texts before this one have been added.
            spaced.append(_ODD)
    objects = line_array(_with_fewest_escapes(b"\n".join([*spaced, b""])))
    is_odd = pc.or_(pc.invert(pc.starts_with(objects, "{")), _is_too_deep(objects))
    return pc.if_else(is_odd, _ODD + b"\n", objects) if is_odd.true_count else objects


def _with_fewest_escapes(lines: bytes) -> bytes:
    r"""Return valid JSON with only the escapes that JSON requires, so with `ø` for `\u00f8` and `/` for `\/`."""
    if not _OPTIONAL_ESCAPE.search(lines):
        return lines
    parts = _ESCAPED.split(lines)
    strings = msgspec.json.decode(b'["' + b'","'.join(parts[1::2]) + b'"]')
    parts[1::2] = _as_lines(strings)[1:-2].split(b'"\n"')
    return b"".join(parts)


def _is_too_deep(objects: Any) -> Any:
    """Whether each JSON text has a value below `MAX_JSON_DEPTH`. Only a text with that many brackets can."""
    characters = np.frombuffer(joined(objects), np.uint8)
    brackets = np.flatnonzero((characters == ord("[")) | (characters == ord("{")))
    counts = np.diff(np.searchsorted(brackets, np.cumsum(_lengths(objects))), prepend=0)
    is_too_deep = counts >= MAX_JSON_DEPTH
    for position in np.flatnonzero(is_too_deep):
        try:
            indented = msgspec.json.format(objects[position].as_py(), indent=1)
        except RecursionError:
            continue
        is_too_deep[position] = b"\n" + b" " * MAX_JSON_DEPTH in indented
    return pa.array(is_too_deep)


def _columns(objects: Any) -> tuple[dict[str, Any], Any]:
    """Return the JSON lines of each key's values, and for each object whether these columns have all of it."""
    keys = _with_keys_of(objects[:_SAMPLE], ())
    columns, is_plain = _cut(objects, keys)
    all_keys = _with_keys_of(objects.filter(~is_plain), keys)
    return (columns, is_plain) if all_keys == keys else _cut(objects, all_keys)


def _with_keys_of(objects: Any, keys: tuple[str, ...]) -> tuple[str, ...]:
    """Return `keys`, and then the objects' other keys in order. Each column gets only its first spelling."""
    by_column = {clean_name(key): key for key in keys}
    for key in dict.fromkeys(key for text in objects.to_pylist() for key in _members(text)):
        needs_escape = re.search(r'[\x00-\x1f"\\]', key)
        if key.strip() and not needs_escape:
            by_column.setdefault(clean_name(key), key)
    return tuple(by_column.values())


def _cut(objects: Any, keys: tuple[str, ...]) -> tuple[dict[str, Any], Any]:
    """Cut out the values of these keys, as `_columns` returns them. A missing key gets an empty line.

    msgspec passes over other keys, and keeps the last of equal keys. Both show in that the object is longer than the
    members that were cut out of it.
    """
    lengths = _lengths(objects)
    if len(keys) > MAX_COLUMNS or len(keys) * len(objects) * _LEAST_BYTES_PER_CELL > lengths.sum():
        return {}, np.zeros(len(objects), bool)
    rows = _decoder(keys).decode_lines(joined(objects))
    columns = {key: line_array(_as_lines(list(map(attrgetter(f"v{n}"), rows)))) for n, key in enumerate(keys)}
    accounted_for = np.full(len(objects), len("\n"))
    for key, values in columns.items():
        value_lengths = _lengths(values) - len("\n")
        # Each member has a comma and a space, but for the last, which accounts for the two braces.
        accounted_for += np.where(value_lengths > 0, value_lengths + len(f'"{key}": , '.encode()), 0)
    return columns, accounted_for == lengths


@lru_cache(maxsize=32)
def _decoder(keys: tuple[str, ...]) -> Any:
    """A decoder of objects into rows, whose fields `v0`, `v1` and so on have the text of each key's value."""
    names = {f"v{n}": key for n, key in enumerate(keys)}
    fields = [(name, msgspec.Raw, msgspec.Raw()) for name in names]
    return msgspec.json.Decoder(msgspec.defstruct("Row", fields, rename=names, gc=False))


def _records(columns: dict[str, Any], count: int) -> Records:
    """Return the records of `count` objects, from the JSON lines of their values. Keys that none has are left out."""
    headers, texts, kinds = [], [], []
    for key, values in columns.items():
        is_missing = pc.equal(values, b"\n")
        if is_missing.false_count:
            is_string = pc.starts_with(values, '"')
            is_null = pc.or_(is_missing, pc.equal(values, b"null\n"))
            cells = _cells(values, is_string)
            headers.append(key)
            texts.append((pc.if_else(is_null, None, cells) if is_null.true_count else cells).view(pa.string()))
            kinds.append(pa.string() if is_string.true_count else None)
    return Records(headers, texts, pa.arange(1, count + 1), kinds=kinds)


def _cells(values: Any, is_string: Any) -> Any:
    """Return the text of each value that is a string, and the JSON of each other value."""
    if not is_string.true_count:
        return pc.binary_slice(values, 0, -1)
    cells = pc.binary_slice(values, 1, -2)
    if is_string.false_count:
        cells = pc.if_else(is_string, cells, pc.binary_slice(values, 0, -1))
    if ord("\\") not in np.frombuffer(joined(cells), np.uint8):
        return cells
    is_escaped = pc.and_(is_string, pc.match_substring_regex(values, r"\\"))
    if not is_escaped.true_count:
        return cells
    return pc.replace_with_mask(cells, is_escaped, _unescaped(values.filter(is_escaped)))


def _unescaped(strings: Any) -> Any:
    """Return the text of each JSON string. Arrow reads only objects, so each string is put in one."""
    data = joined(pc.binary_join_element_wise(b'{"text":', strings, b"}", b""))
    options = pyarrow.json.ParseOptions(explicit_schema=pa.schema({"text": pa.binary()}))
    table = pyarrow.json.read_json(pa.BufferReader(data), pyarrow.json.ReadOptions(False, len(data) + 1), options)
    return one_array(table["text"])


def _lengths(values: Any) -> Any:
    return pc.binary_length(values).to_numpy()
