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
    RELEASED_AT,
    SCHEMA_NUMBER,
)
from medallion_assets.catalog.migrations.quarantine_format_1 import malformed_ids
from medallion_assets.model.builtin_checks import UNMATCHED
from medallion_assets.service.browsing.layouts import NO_SCHEMA, Layout
from medallion_assets.service.browsing.stored import column_or_nulls
from medallion_quality.masking import MASK
from medallion_quality.python_values import python_values
from medallion_resources.delta.protocol.row_ids import BATCH, PLACE_BITS, ROW_ID, SOURCE_POSITION, SOURCE_TABLE
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.sources.column_names import FILE_PATH, ROW_NUMBER

# The prefixes of the two columns that each cell has: its text, and whether a fix has set it.
CELL, IS_FIXED = "cell:", "is_fixed:"
_TIME = pa.timestamp("us", "UTC")
_LABELS = [ROW_ID, RELEASED_AT, DISMISSED_AT, SCHEMA_NUMBER, BROKEN_RULES, QUARANTINED_AT]
_LABELS += [FILE_PATH, LANDED_FILE, SOURCE_TABLE, SOURCE_POSITION]


def stored_columns(quarantine: TableVersion, cells: Collection[str]) -> list[str]:
    """The columns that `shown_rows` needs in order to show these cells."""
    is_bronze = SCHEMA_NUMBER not in quarantine.schema.names
    return [*_LABELS, *([BATCH, ROW_NUMBER] if is_bronze else []), *cells]


def shown_rows(
    quarantine: TableVersion,
    rows: Any,
    columns: Collection[str],
    layouts: Mapping[int, Layout],
    fixed_values: Any,
    masks_unmatched: bool,
) -> Any:
    """Stored `rows` as an Arrow table, with what `_labels` gives and with the cells of these `columns`.

    With `masks_unmatched`, all cells of a row that an inner join has dropped are masked, and the row `is_withheld`.
    """
    shown = _labels(rows, layouts)
    if SCHEMA_NUMBER not in quarantine.schema.names:
        batches, places = rows[BATCH].cast(pa.int64()), rows[ROW_NUMBER].cast(pa.int64())
        shown["id"] = pc.coalesce(shown["id"], malformed_ids(quarantine, batches, places))
        shown["position"] = pc.bit_wise_or(pc.shift_left(batches, PLACE_BITS), places).fill_null(0)
    is_withheld = pc.and_(have_broken(pa.table(shown), UNMATCHED), masks_unmatched)
    masked = masked_columns(layouts)
    for column in columns:
        texts = _as_text(rows[column]) if column in rows.column_names else pa.nulls(len(rows), pa.string())
        is_fixed = pa.repeat(False, len(rows))
        for number, layout in layouts.items() if len(fixed_values) else ():
            fixes = fixed_values.filter(pc.equal(fixed_values["column"], layout.fixable.get(column, "")))
            if len(fixes):
                fix = pc.index_in(shown["id"], fixes["row_id"])
                applies = pc.and_(fix.is_valid(), pc.equal(shown["layout"], number))
                texts, is_fixed = pc.if_else(applies, fixes["value"].take(fix), texts), pc.or_(is_fixed, applies)
        if column in masked:
            texts = pc.if_else(texts.is_valid(), MASK, texts)
        elif is_withheld.true_count:
            texts = pc.if_else(pc.and_(is_withheld, texts.is_valid()), MASK, texts)
        shown[CELL + column], shown[IS_FIXED + column] = texts, is_fixed
    return pa.table(shown | {"is_withheld": is_withheld})


def masked_columns(layouts: Mapping[int, Layout]) -> set[str]:
    """A column that is masked in the rows of any quarantine schema is masked in all."""
    return {column for layout in layouts.values() for column in layout.masked}


def searched_text(rows: Any, columns: Collection[str]) -> Any:
    """The id and the cells in `columns` of each of the shown `rows`, as one text in lower case."""
    cells = [rows[CELL + column] for column in columns]
    if pc.any(rows["is_withheld"]).as_py():
        cells = [pc.if_else(rows["is_withheld"], "", texts) for texts in cells]
    # Nobody can type the separator, so no search matches the end of one cell and the start of the next.
    joined = pc.binary_join_element_wise(rows["id"], *cells, "\0", null_handling="replace")
    return pc.utf8_lower(joined)


def have_broken(rows: Any, rule: str) -> Any:
    """Arrow booleans, true for each of the shown `rows` that has broken this rule."""
    rules = rows["rules"].combine_chunks()
    indices = pc.list_parent_indices(rules).filter(pc.equal(rules.flatten(), rule))
    return pc.is_in(pa.arange(0, len(rows)), indices) if len(indices) else pa.repeat(False, len(rows))


def offending_values(rows: Any, rule: str, layouts: Mapping[int, Layout]) -> Any:
    """For each of the shown `rows`: its offending values for this rule, as JSON such as `[["n","-5"],["m",null]]`."""
    keys = pa.repeat("[]", len(rows))
    for number, layout in layouts.items():
        columns = layout.grouped_by.get(rule)
        # The cells are not read where no row has broken the rule.
        if columns and all(CELL + name in rows.column_names for name in columns):
            pairs = [_joined(f"[{json.dumps(name)},", _as_json(rows[CELL + name]), "]") for name in columns]
            key = _joined("[", pc.binary_join_element_wise(*pairs, ","), "]")
            keys = pc.if_else(pc.equal(rows["layout"], number), key, keys)
    return keys


def cells_in(values: str) -> tuple[tuple[str, str | None], ...]:
    """The columns and the values in one of `offending_values`, in which line breaks are not escaped."""
    return tuple((column, value) for column, value in json.loads(values, strict=False))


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
