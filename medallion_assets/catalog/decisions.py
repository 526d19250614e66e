"""The table `<table>_fixes`, which records what people have decided about a table's rows.

A *decision* is a fix, a dismissal, a withdrawal or an erasure, or the undoing of one, with who made it and why. Undoing
adds a row and deletes none, so the *active* fixes and dismissals are worked out from the history. Only an erasure
deletes decisions: those about the erased rows, because they have the rows' values.
"""

import datetime as dt
import getpass
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import pyarrow as pa
from pyspark.sql import types as T

from medallion_assets.catalog.layout.columns import own_field
from medallion_assets.model.errors import Refused
from medallion_assets.model.node import Node
from medallion_resources.delta.copy_on_write import delete_rows
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.protocol.row_ids import SOURCE_ROW, RowIds, parse_row_id, position
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import Update, Write
from medallion_resources.pyspark_internals import to_arrow_schema

Action = Literal["fix", "undo_fix", "dismiss", "undo_dismiss", "withdraw", "undo_withdraw", "erase", "erase_withdrawn"]
Values = dict[str, str | None]

_TEXT, _VALUES = T.StringType(), T.MapType(T.StringType(), T.StringType())
_UPDATE, _DETAIL = "_update", "_detail"
_SCHEMA = T.StructType(
    [
        own_field("action", _TEXT, "fix, dismiss, withdraw, undo_ and one of those, erase or erase_withdrawn"),
        own_field("row_id", _TEXT, "The row's _row_id. NULL for a whole file"),
        own_field("file", _TEXT, "The landed file, where that is known"),
        own_field("decided_by", _TEXT, "Who"),
        own_field("decided_at", T.TimestampType(), "When"),
        own_field("reason", _TEXT, "Why"),
        own_field("old_values", _VALUES, "The values that were changed, as they were"),
        own_field("new_values", _VALUES, "What they became"),
        own_field(_UPDATE, T.LongType(), "Sorts the decisions", hidden=True),
        own_field(_DETAIL, _TEXT, "A fixed row as it was held, or an erased row's digest, as JSON", hidden=True),
        *(
            own_field(name, T.LongType(), "A part of the identity of its bronze row", hidden=True)
            for name in SOURCE_ROW
        ),
    ]
)


@dataclass(frozen=True)
class Signature:
    """The reason for a decision, and who makes it. If `by` is empty, that is the operating system's user."""

    reason: str = ""
    by: str = ""

    def decide(self, action: Action, row_id: str | None, file: str | None, **more: Any) -> "Decision":
        """A decision that is made now, with this signature. `more` are further fields of `Decision`."""
        return Decision(action, row_id, file, self.by or _system_user(), dt.datetime.now(dt.UTC), self.reason, **more)


@dataclass(frozen=True)
class Decision:
    """One row of `<table>_fixes`. `_SCHEMA` describes each field."""

    action: Action
    row_id: str | None
    file: str | None
    decided_by: str
    decided_at: dt.datetime
    reason: str
    old_values: Values = field(default_factory=dict)
    new_values: Values = field(default_factory=dict)
    detail: Values = field(default_factory=dict)


@dataclass(frozen=True)
class Decisions:
    """A table's decisions, oldest first."""

    history: Sequence[Decision] = ()

    @classmethod
    def of(cls, lake: Lake, node: Node) -> Self:
        """Read a table's decisions from the lake, without an engine."""
        table = _open_fixes_table(lake, node)
        if table is None:
            return cls()
        table.require_plain()
        table.require_files_intact()
        files = [StagedFile.at(table.locate(file)) for file in table.files]
        rows = [row for file in files for batch in file.batches() for row in batch.to_pylist()]
        return cls([_from_row(row) for row in sorted(rows, key=lambda row: row[_UPDATE])])

    def __add__(self, new: Iterable[Decision]) -> "Decisions":
        return Decisions([*self.history, *new])

    @cached_property
    def fixes(self) -> dict[str, Decision]:
        """The active fixes, by row id.

        Several fixes of one row are combined into one, from the values that the row came with to those that it has now.
        """
        fixes: dict[str, Decision] = {}
        for decision in self.history:
            row_id = decision.row_id or ""
            if decision.action == "undo_fix":
                fixes.pop(row_id, None)
            elif decision.action == "fix" and row_id in fixes:
                earlier = fixes[row_id]
                fixes[row_id] = replace(
                    earlier,
                    old_values=decision.old_values | earlier.old_values,
                    new_values=earlier.new_values | decision.new_values,
                )
            elif decision.action == "fix":
                fixes[row_id] = decision
        return fixes

    @cached_property
    def dismissals(self) -> dict[str, Decision]:
        """The dismissals that have not been undone, by row id."""
        last = {each.row_id or "": each for each in self.history if each.action in ("dismiss", "undo_dismiss")}
        return {row_id: each for row_id, each in last.items() if each.action == "dismiss"}

    @cached_property
    def erasures(self) -> list[Decision]:
        return [each for each in self.history if each.action == "erase"]


def decision_writes(update: Update, node: Node, new: Sequence[Decision], erased: Sequence[RowIds] = ()) -> list[Write]:
    """The write that adds the `new` decisions and deletes those about `erased` rows: a list of one write, or none."""
    stored = _open_fixes_table(update.lake, node) if new or any(erased) else None
    if new and stored is None and update.lake.has_log(node.fixes_name):
        raise Refused(f"needs the name {node.fixes_name} to record this, and another table has it. Rename that one.")
    rows = [_as_row(each, update.id) for each in new]
    files = update.stage_arrow(pa.Table.from_pylist(rows, to_arrow_schema(_SCHEMA))) if rows else []
    write = Write(node.fixes_name, _SCHEMA, files, description=f"What people have decided about rows of {node.name}")
    if stored:
        write = delete_rows(update, stored, erased, SOURCE_ROW).added_to_companion(update, write)
    return [write] if write.files or write.replace else []


def has_decisions(lake: Lake, node: Node) -> bool:
    """Whether the lake has a table of decisions for this table."""
    return _open_fixes_table(lake, node) is not None


def _open_fixes_table(lake: Lake, node: Node) -> TableVersion | None:
    """The table of decisions. None if there is none, or if a user's own table has its name."""
    table = lake.open(node.fixes_name)
    return table if table and _DETAIL in table.schema.names else None


def _system_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run as a user without a name.
        return "unknown"


def _as_row(decision: Decision, update: int) -> dict[str, Any]:
    row = vars(decision) | {_UPDATE: update, _DETAIL: json.dumps(decision.detail)}
    # An erasure finds the decisions to delete by these two columns. Its own record lacks them, and so is never deleted.
    if decision.row_id and decision.action != "erase":
        table, batch, place = parse_row_id(decision.row_id)
        row |= dict(zip(SOURCE_ROW, (table, position(batch, place)), strict=True))
    return row


def _from_row(row: dict[str, Any]) -> Decision:
    named = {name: row[name] for name in ("action", "row_id", "file", "decided_by", "decided_at", "reason")}
    old, new = dict(row["old_values"]), dict(row["new_values"])
    return Decision(**named, old_values=old, new_values=new, detail=json.loads(row[_DETAIL]))
