"""The values that active fixes have given to cells. This is `Decisions.fixes` in Arrow, for a million fixes."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.catalog.decisions import UPDATE
from medallion_assets.service.browsing.stored import RowGroup

_CHANGES = pa.schema({"row_id": pa.string(), UPDATE: pa.int64(), "column": pa.string(), "value": pa.string()})
_UNDOS = pa.schema({"row_id": pa.string(), UPDATE: pa.int64()})
_ENTRIES = pa.list_(pa.struct([pa.field("key", pa.string(), nullable=False), pa.field("value", pa.string())]))


def fixed_values(decisions: Sequence[RowGroup]) -> Any:
    """An Arrow table of `row_id`, `column` and `value`, newest first. The first row about a cell has its value."""
    changes, undos = [_CHANGES.empty_table()], [_UNDOS.empty_table()]
    for group in decisions:
        for rows in group.read(["action", "row_id", UPDATE, "new_values"]).to_batches():
            undos.append(pa.table(rows.filter(pc.equal(rows["action"], "undo_fix")).select(_UNDOS.names), _UNDOS))
            changes.append(_changes(rows.filter(pc.equal(rows["action"], "fix"))))
    fixes = pa.concat_tables(changes).sort_by([(UPDATE, "descending")])
    newest_undos = pa.concat_tables(undos).sort_by([(UPDATE, "descending")])
    undone_in = newest_undos[UPDATE].take(pc.index_in(fixes["row_id"], newest_undos["row_id"]))
    return fixes.filter(pc.greater(fixes[UPDATE], undone_in).fill_null(True))


def _changes(fixes: Any) -> Any:
    """One row for each value that these fixes have set."""
    new_values = fixes["new_values"].cast(_ENTRIES)
    of_fix = fixes.select(["row_id", UPDATE]).take(pc.list_parent_indices(new_values))
    return pa.table([*of_fix.columns, *new_values.flatten().flatten()], schema=_CHANGES)
