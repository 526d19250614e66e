"""The history of a table's decisions. All that one command has decided is one entry, however many rows it is about."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.catalog.decisions import DETAIL, UPDATE
from medallion_assets.catalog.state import state_of
from medallion_assets.service.browsing.cache import Cache
from medallion_assets.service.browsing.ordering import parts_of_page
from medallion_assets.service.browsing.results import (
    UNDOABLE_ACTIONS,
    ChangedValue,
    DecidedRow,
    HistoryEntry,
    Page,
    Paging,
)
from medallion_assets.service.browsing.row_groups import row_groups
from medallion_assets.service.browsing.stored import RowGroup, StoredTable, files_digest
from medallion_quality.masking import MASK, Mask

_OF_ENTRY = [UPDATE, "action", "decided_by", "reason"]
_SUBJECTS = pa.schema({UPDATE: pa.int64(), "action": pa.string(), "subject": pa.string()})
# The actions that bear on an `earlier` decision about the same row, delivery or file.
_LATER_ACTIONS = [
    *({"later": f"undo_{action}", "earlier": action, "undoes": True} for action in UNDOABLE_ACTIONS),
    {"later": "erase_withdrawn", "earlier": "withdraw", "undoes": False},
]


def newest_entries(
    cache: Cache, stored: StoredTable, most: int, action: str | None, update: int | None
) -> Page[HistoryEntry]:
    """The table's latest entries with this `action` and `update`, newest first, and the number of all such entries."""
    groups = row_groups(cache, stored, stored.decisions)
    if not groups:
        return Page()

    def add_up() -> Any:
        entries = _combined(pa.concat_tables(_entries_in(cache, stored, group) for group in groups))
        has_later_actions = pc.any(
            pc.is_in(entries["action"], pa.array([each["later"] for each in _LATER_ACTIONS]))
        ).as_py()
        entries = entries.join(_taken_back(groups if has_later_actions else []), [UPDATE, "action"])
        return entries.sort_by([("decided_at", "descending"), (UPDATE, "descending"), ("action", "descending")])

    entries = cache.figures(stored, ("history", files_digest(stored.decisions)), add_up)
    if action is not None:
        entries = entries.filter(pc.equal(entries["action"], action))
    if update is not None:
        entries = entries.filter(pc.equal(entries[UPDATE], update))
    items = [
        HistoryEntry(
            stored.node.name,
            each[UPDATE],
            each["action"],
            each["decided_by"],
            each["decided_at"],
            each["reason"],
            each["decisions"],
            file=each["first_file"] if each["first_file"] == each["last_file"] else None,
            undone=each["undone"] or 0,
            is_final=bool(each["is_final"]),
        )
        for each in entries.slice(0, min(most, len(entries))).to_pylist()
    ]
    return Page(tuple(items), len(entries))


def merged(pages: Sequence[Page[HistoryEntry]], paging: Paging) -> Page[HistoryEntry]:
    """One page of several histories together. Each of the `pages` has a history's entries up to `paging.end`."""
    entries = [entry for page in pages for entry in page.items]
    entries.sort(key=lambda entry: (entry.decided_at, entry.update, entry.action), reverse=True)
    return Page(tuple(entries[paging.offset : paging.end]), sum(page.total for page in pages))


def decided_rows(
    cache: Cache, stored: StoredTable, mask: Mask, update: int, action: str, paging: Paging
) -> Page[DecidedRow]:
    """A page of the decisions of one entry, in the order in which they were recorded."""

    def of_entry(rows: Any) -> Any:
        return rows.filter(pc.and_(pc.equal(rows[UPDATE], update), pc.equal(rows["action"], action)))

    def read(group: RowGroup) -> Any:
        return of_entry(group.read([UPDATE, "action", "row_id", "file", "old_values", "new_values", "comment"]))

    groups = row_groups(cache, stored, stored.decisions)
    sizes = [sum(of_entry(_entries_in(cache, stored, group))["decisions"].to_pylist()) for group in groups]
    decisions = []
    for index, offset, length in parts_of_page(sizes, paging):
        rows = cache.rows(stored, (groups[index], update, action), partial(read, groups[index]))
        decisions += rows.slice(offset, length).to_pylist()
    schemas = state_of(stored.table).progress.quarantine_schemas
    # A fix has each column under the name that it had then, and no mark says whether a former name was sensitive.
    safe_columns = {name for schema in schemas for name, _, _ in schema.columns if not mask.covers(name)}

    def shown(column: str, value: str | None) -> str | None:
        return MASK if mask and value is not None and column not in safe_columns else value

    items = []
    for decision in decisions:
        old_values = dict(decision["old_values"])
        changes = [
            ChangedValue(column, shown(column, old_values.get(column)), shown(column, new))
            for column, new in decision["new_values"]
        ]
        items.append(DecidedRow(decision["row_id"], decision["file"], tuple(changes), decision.get("comment")))
    return Page(tuple(items), sum(sizes))


def with_masked_values(row: DecidedRow) -> DecidedRow:
    """The decision with every old and new value masked. NULL stays NULL."""
    changes = [
        ChangedValue(each.column, None if each.old is None else MASK, None if each.new is None else MASK)
        for each in row.changes
    ]
    return replace(row, changes=tuple(changes))


def last_decisions(cache: Cache, stored: StoredTable, row_ids: Sequence[str]) -> dict[str, HistoryEntry]:
    """The entry with the latest fix or dismissal that has not been undone, for each of these rows that has one."""

    def about_the_rows(group: RowGroup) -> Any:
        rows = cache.rows(stored, (group, "row ids"), partial(group.read, ["row_id", UPDATE, "action"]))
        return rows.filter(pc.is_in(rows["row_id"], pa.array(row_ids, pa.string())))

    groups = row_groups(cache, stored, stored.decisions) if row_ids else []
    decisions = [decision for group in groups for decision in about_the_rows(group).to_pylist()]
    updates: dict[tuple[str, str], int] = {}  # By row id and action, with the latest last.
    for each in sorted(decisions, key=lambda decision: decision[UPDATE]):
        updates.pop((each["row_id"], each["action"].removeprefix("undo_")), None)
        if each["action"] in ("fix", "dismiss"):
            updates[each["row_id"], each["action"]] = each[UPDATE]
    entries = {
        (action, update): newest_entries(cache, stored, 1, action, update).items[0]
        for action, update in {(action, update) for (_, action), update in updates.items()}
    }
    return {row_id: entries[action, update] for (row_id, action), update in updates.items()}


def _entries_in(cache: Cache, stored: StoredTable, group: RowGroup) -> Any:
    """The entries, or the parts of entries, that one row group has."""

    def read() -> Any:
        rows = group.read([*_OF_ENTRY, "decided_at", "file"])
        columns = {name: rows[name] for name in _OF_ENTRY}
        columns["decided_at"] = rows["decided_at"].cast(pa.timestamp("us", "UTC"))
        columns |= {"decisions": pa.repeat(1, len(rows)), "first_file": rows["file"], "last_file": rows["file"]}
        return _combined(pa.table(columns))

    return cache.figures(stored, ("history", group), read)


def _combined(parts: Any) -> Any:
    """Parts of entries, with all parts of each entry in one row."""
    functions = {"decided_at": "min", "decisions": "sum", "first_file": "min", "last_file": "max"}
    entries = parts.group_by(_OF_ENTRY).aggregate(list(functions.items()))
    return entries.rename_columns({f"{name}_{function}": name for name, function in functions.items()})


def _taken_back(groups: Sequence[RowGroup]) -> Any:
    """For each entry, by its update and its action: how many of its decisions later ones have `undone`, or made final.

    A withdrawal `is_final` once an erasure has deleted what was left of its file.
    """
    decisions = pa.concat_tables([_SUBJECTS.empty_table(), *map(_subjects_in, groups)])
    later = decisions.join(pa.Table.from_pylist(_LATER_ACTIONS), "action", "later", join_type="inner")
    latest = later.group_by(["earlier", "subject", "undoes"]).aggregate([(UPDATE, "max")])
    pairs = decisions.join(latest, ["action", "subject"], ["earlier", "subject"], join_type="inner")
    pairs = pairs.filter(pc.less(pairs[UPDATE], pairs[f"{UPDATE}_max"]))
    entries = pairs.group_by([UPDATE, "action"]).aggregate([("undoes", "sum"), ("undoes", "all")])
    columns = {"undone": entries["undoes_sum"], "is_final": pc.invert(entries["undoes_all"])}
    return pa.table({UPDATE: entries[UPDATE], "action": entries["action"], **columns})


def _subjects_in(group: RowGroup) -> Any:
    """Each decision of a row group, with its *subject*: the row, the delivery or the file that it is about."""
    rows = group.read([UPDATE, "action", "row_id", "file", DETAIL])
    # Two deliveries may have one name. The detail of an acceptance is the id of its delivery.
    file = pc.if_else(pc.ends_with(rows["action"], "accept"), rows[DETAIL], rows["file"])
    return pa.table([rows[UPDATE], rows["action"], pc.coalesce(rows["row_id"], file)], schema=_SUBJECTS)
