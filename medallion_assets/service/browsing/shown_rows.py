"""A quarantine's rows as they may be shown: as text, with the values that fixes have given them, and masked.

Searching, grouping and paging all start from these rows. So none of them can give away a sensitive value.
"""

import functools
import json
from collections.abc import Collection, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.catalog.layout.quarantine_columns import (
    BROKEN_RULES,
    DISMISSED_AT,
    LANDED_FILE,
    QUARANTINED_AT,
    REJECT_FIELDS,
    RELEASED_AT,
    SCHEMA_NUMBER,
)
from medallion_assets.catalog.migrations.quarantine_format_1 import malformed_ids
from medallion_assets.service.browsing.layouts import NO_SCHEMA, Layout
from medallion_assets.service.browsing.results import RowFilter
from medallion_assets.service.browsing.stored import RowGroup, column_or_nulls
from medallion_quality.masking import MASK
from medallion_quality.python_values import python_values
from medallion_resources.delta.protocol.row_ids import BATCH, PLACE_BITS, ROW_ID, SOURCE_POSITION, SOURCE_TABLE
from medallion_resources.sources.column_names import FILE_PATH, ROW_NUMBER

# The prefixes of the two columns that each cell has: its text, and whether a fix has set it.
CELL, IS_FIXED = "cell:", "is_fixed:"
_TIME = pa.timestamp("us", "UTC")
_LABELS = [*(field.name for field in REJECT_FIELDS), FILE_PATH]


def shown_rows(group: RowGroup, layouts: Mapping[int, Layout], fixed_values: Any, columns: Collection[str]) -> Any:
    """The rows of a row group as an Arrow table, with what `_labels` gives and with the cells of these `columns`."""
    is_bronze = SCHEMA_NUMBER not in group.table.schema.names
    rows = group.read([*_LABELS, *([BATCH, ROW_NUMBER] if is_bronze else []), *columns])
    shown = _labels(rows, layouts)
    if is_bronze:
        batches, places = rows[BATCH].cast(pa.int64()), rows[ROW_NUMBER].cast(pa.int64())
        shown["id"] = pc.coalesce(shown["id"], malformed_ids(group.table, batches, places))
        shown["position"] = pc.bit_wise_or(pc.shift_left(batches, PLACE_BITS), places).fill_null(0)
    for column in columns:
        texts = _as_text(rows[column]) if column in rows.column_names else pa.nulls(len(rows), pa.string())
        is_fixed = pa.repeat(False, len(rows))
        for number, layout in layouts.items():
            fixes = fixed_values.filter(pc.equal(fixed_values["column"], layout.fixable.get(column, "")))
            if len(fixes):
                fix = pc.index_in(shown["id"], fixes["row_id"])
                applies = pc.and_(fix.is_valid(), pc.equal(shown["layout"], number))
                texts, is_fixed = pc.if_else(applies, fixes["value"].take(fix), texts), pc.or_(is_fixed, applies)
        if column in masked_columns(layouts):
            texts = pc.if_else(texts.is_valid(), MASK, pa.scalar(None, pa.string()))
        shown[CELL + column], shown[IS_FIXED + column] = texts, is_fixed
    return pa.table(shown)


def masked_columns(layouts: Mapping[int, Layout]) -> set[str]:
    """A column that is masked in the rows of any quarantine schema is masked in all."""
    return {column for layout in layouts.values() for column in layout.masked}


def matches(rows: Any, where: RowFilter, layouts: Mapping[int, Layout]) -> Any:
    """Arrow booleans, true for each of the shown `rows` that meets the filter."""
    tests = [pa.repeat(True, len(rows))]
    if where.status is not None:
        tests.append(pc.equal(rows["status"], where.status))
    if where.file is not None:
        tests.append(pc.equal(rows["file"], where.file))
    if where.cause is not None:
        tests.append(have_broken(rows, where.cause))
        if where.value is not None:
            tests.append(pc.equal(value_keys(rows, where.cause, layouts), where.value))
    if where.search:
        searched = ["id", "file", *(name for name in rows.column_names if name.startswith(CELL))]
        found = [pc.match_substring(rows[name], where.search, ignore_case=True) for name in searched]
        tests.append(functools.reduce(pc.or_kleene, found))
    return functools.reduce(pc.and_, tests).fill_null(False)


def have_broken(rows: Any, rule: str) -> Any:
    """Arrow booleans, true for each of the shown `rows` that has broken this rule."""
    rules = rows["rules"].combine_chunks()
    indices = pc.list_parent_indices(rules).filter(pc.equal(rules.flatten(), rule))
    return pc.is_in(pa.arange(0, len(rows)), indices)


def value_keys(rows: Any, rule: str, layouts: Mapping[int, Layout]) -> Any:
    """For each of the shown `rows`: its offending values for this rule, as JSON such as `[["n","-5"],["m",null]]`."""
    keys = pa.repeat("[]", len(rows))
    for number, layout in layouts.items():
        if columns := layout.grouped_by.get(rule):
            pairs = [_joined(f"[{json.dumps(name)},", _as_json(rows[CELL + name]), "]") for name in columns]
            key = _joined("[", pc.binary_join_element_wise(*pairs, ","), "]")
            keys = pc.if_else(pc.equal(rows["layout"], number), key, keys)
    return keys


def cells_in_key(key: str) -> tuple[tuple[str, str | None], ...]:
    """The columns and the values in one of `value_keys`, in which line breaks are not escaped."""
    return tuple((column, value) for column, value in json.loads(key, strict=False))


def _labels(rows: Any, layouts: Mapping[int, Layout]) -> dict[str, Any]:
    """All that is shown of stored rows but their cells. `bronze_table` and `position` are 0 where they are unknown."""
    is_released, is_dismissed = (column_or_nulls(rows, name, _TIME).is_valid() for name in (RELEASED_AT, DISMISSED_AT))
    numbers = column_or_nulls(rows, SCHEMA_NUMBER, pa.int64())
    return {
        "id": column_or_nulls(rows, ROW_ID, pa.string()),
        "status": pc.if_else(is_released, "released", pc.if_else(is_dismissed, "dismissed", "held")),
        "layout": pc.if_else(pc.is_in(numbers, pa.array(list(layouts))), numbers, NO_SCHEMA),
        "rules": column_or_nulls(rows, BROKEN_RULES, pa.list_(pa.string())),
        "file": pc.coalesce(*(column_or_nulls(rows, name, pa.string()) for name in (FILE_PATH, LANDED_FILE))),
        "quarantined_at": column_or_nulls(rows, QUARANTINED_AT, _TIME),
        "bronze_table": column_or_nulls(rows, SOURCE_TABLE, pa.int64()).fill_null(0),
        "position": column_or_nulls(rows, SOURCE_POSITION, pa.int64()).fill_null(0),
    }


def _as_text(values: Any) -> Any:
    """Values of any type as text: bytes in hexadecimal, and arrays, maps and structs as JSON."""
    if pa.types.is_binary(values.type) or pa.types.is_large_binary(values.type):
        texts = [None if value is None else value.hex().upper() for value in values.to_pylist()]
    elif pa.types.is_nested(values.type):
        as_json = functools.partial(json.dumps, default=str, ensure_ascii=False)
        texts = [None if value is None else as_json(value) for value in python_values(values)]
    else:
        return values.cast(pa.string())
    return pa.array(texts, pa.string())


def _as_json(texts: Any) -> Any:
    escaped = pc.replace_substring(pc.replace_substring(texts, "\\", "\\\\"), '"', '\\"')
    return _joined('"', escaped, '"').fill_null("null")


def _joined(*texts: Any) -> Any:
    return pc.binary_join_element_wise(*texts, "")
