"""The values that active fixes have given to cells. This is `Decisions.fixes` in Arrow, for a million fixes."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.catalog.decisions import UNDOES, UPDATE
from medallion_assets.service.browsing.stored import RowGroup, column_or_nulls

_CHANGES = pa.schema({"row_id": pa.string(), UPDATE: pa.int64(), "column": pa.string(), "value": pa.string()})
_UNDOS = pa.schema({"row_id": pa.string(), UPDATE: pa.int64(), UNDOES: pa.int64()})
_ENTRIES = pa.list_(pa.struct([pa.field("key", pa.string(), nullable=False), pa.field("value", pa.string())]))


def fixed_values(decisions: Sequence[RowGroup]) -> Any:
    """An Arrow table of `row_id`, `column` and `value`, newest first. The first row about a cell has its value."""
    changes, undos = [_CHANGES.empty_table()], [_UNDOS.empty_table()]
    for group in decisions:
        for rows in group.read(["action", "row_id", UPDATE, UNDOES, "new_values"]).to_batches():
            undone = pa.table(rows.filter(pc.equal(rows["action"], "undo_fix")))
            undos.append(pa.table([column_or_nulls(undone, each.name, each.type) for each in _UNDOS], schema=_UNDOS))
            changes.append(_changes(rows.filter(pc.equal(rows["action"], "fix"))))
    fixes, all_undos = pa.concat_tables(changes), pa.concat_tables(undos)
    of_one_fix = all_undos.filter(all_undos[UNDOES].is_valid())
    if len(of_one_fix):
        fixes = fixes.join(of_one_fix, ["row_id", UPDATE], ["row_id", UNDOES], join_type="left anti")
    fixes = fixes.sort_by([(UPDATE, "descending")])
    newest_undos = all_undos.filter(all_undos[UNDOES].is_null()).sort_by([(UPDATE, "descending")])
    undone_in = newest_undos[UPDATE].take(pc.index_in(fixes["row_id"], newest_undos["row_id"]))
    return fixes.filter(pc.greater(fixes[UPDATE], undone_in).fill_null(True))


def _changes(fixes: Any) -> Any:
    """One row for each value that these fixes have set."""
    new_values = fixes["new_values"].cast(_ENTRIES)
    of_fix = fixes.select(["row_id", UPDATE]).take(pc.list_parent_indices(new_values))
    return pa.table([*of_fix.columns, *new_values.flatten().flatten()], schema=_CHANGES)
