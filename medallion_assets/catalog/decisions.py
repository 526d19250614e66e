"""The table `<table>_fixes`, which records what people have decided about a table's rows.

A *decision* is a fix, a dismissal, a withdrawal, an erasure or the acceptance of a delivery's anomalies, or the undoing
of one, with who made it and why. Undoing adds a row and deletes none, so the *active* decisions are worked out from the
history. Only an erasure deletes decisions: those about the erased rows, because they have the rows' values.
A replay that was given a reason is recorded too, as one decision that is about no row or file.
"""

import datetime as dt
import getpass
import json
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import types as T

from medallion_assets.catalog.erased_rows import ErasedRows
from medallion_assets.catalog.layout.columns import own_field
from medallion_assets.model.errors import Refused
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import MOST_LISTED_ROWS, ListedRow
from medallion_resources.delta.copy_on_write import delete_matching, find_matching_rows
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.protocol.row_ids import NO_BRONZE, SOURCE_ROW, RowIds, among, batch_and_place
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import Update, Write
from medallion_resources.pyspark_internals import to_arrow_schema
from medallion_resources.sources.source_ids import has_digest

Action = Literal[
    "fix",
    "undo_fix",
    "dismiss",
    "undo_dismiss",
    "withdraw",
    "undo_withdraw",
    "erase",
    "erase_withdrawn",
    "replay",
    "accept",
    "undo_accept",
]
Values = dict[str, str | None]

_TEXT, _VALUES = T.StringType(), T.MapType(T.StringType(), T.StringType())
UPDATE, UNDOES, DETAIL, _ROW_KEY = "_update", "_undoes", "_detail", "_row_key"
_TESTED = ["action", "row_id", UPDATE]
_SCHEMA = T.StructType(
    [
        own_field("action", _TEXT, "fix, dismiss, withdraw or accept, also with undo_; erase, erase_withdrawn, replay"),
        own_field("row_id", _TEXT, "The row's _row_id. NULL for a whole file, and for a replay"),
        own_field("file", _TEXT, "The landed file, where that is known"),
        own_field("decided_by", _TEXT, "Who"),
        own_field("decided_at", T.TimestampType(), "When"),
        own_field("reason", _TEXT, "Why"),
        own_field("old_values", _VALUES, "The values that were changed, as they were"),
        own_field("new_values", _VALUES, "What they became"),
        own_field("comment", _TEXT, "What a sheet said about this row, beside the reason for all its rows"),
        own_field(UPDATE, T.LongType(), "Sorts the decisions", hidden=True),
        own_field(DETAIL, _TEXT, "A fixed row as it was held, or a withdrawn file, as JSON", hidden=True),
        *(
            own_field(name, T.LongType(), "A part of the identity of its bronze row", hidden=True)
            for name in SOURCE_ROW
        ),
        own_field(_ROW_KEY, _TEXT, "How the row is recognised when it is read again, as JSON", hidden=True),
        own_field(UNDOES, T.LongType(), "The _update of the one fix that is undone, if others stay", hidden=True),
    ]
)


@dataclass(frozen=True)
class RowKey:
    """How a fix or a dismissal recognises its row, whatever `_row_id` the row has had."""

    # The id of the bronze row that it goes back to (see `source_ids.py`). None if that is not known.
    bronze_id: str | None
    # The size that its file had when it was first loaded. It may have grown since.
    first_size: int | None = None
    # For a row that a query has made: `values_digest` by instants, and by the local time of `timezone`.
    digest: str | None = None
    local_digest: str | None = None
    timezone: str = ""
    # The names that its columns had, which tell when one has been renamed.
    columns: Sequence[str] = ()


@dataclass(frozen=True)
class Signature:
    """The reason for a decision, and who makes it. If `by` is empty, that is the operating system's user."""

    reason: str = ""
    by: str = ""

    @property
    def person(self) -> str:
        """The name that the record gets."""
        return self.by or system_user()

    def decide(self, action: Action, row_id: str | None, file: str | None, **more: Any) -> "Decision":
        """A decision that is made now, with this signature. `more` are further fields of `Decision`."""
        return Decision(action, row_id, file, self.person, dt.datetime.now(dt.UTC), self.reason, **more)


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
    # The table number and the position that its bronze row had when the decision was made.
    source_row: tuple[int, int] | None = None
    # Decisions of format 2 have none, and recognise their rows by `row_id`.
    row_key: RowKey | None = None
    comment: str | None = None
    # An undo takes back all fixes of its row, unless this names the update of just the last one.
    undoes: int | None = None
    # The update that has recorded it. It is 0 until then.
    update: int = 0

    @property
    def subject(self) -> str:
        """What it is about: a row's id, or else a file."""
        return self.row_id or self.file or ""

    @property
    def bronze_id(self) -> str | None:
        return self.row_key.bronze_id if self.row_key else None

    @property
    def is_about_bronze_row(self) -> bool:
        """Whether its row was held as it is in bronze, and so is recognised by its place alone."""
        return not has_digest(self.row_id or "")

    def takes_back(self, earlier: "Decision") -> bool:
        """Whether this is an undo of an earlier decision about the same subject."""
        return self.action == f"undo_{earlier.action}" and self.undoes in (None, earlier.update)

    def undone(self, signature: Signature) -> "Decision":
        """The decision that undoes this fix or dismissal."""
        action: Action = "undo_fix" if self.action == "fix" else "undo_dismiss"
        undo = signature.decide(action, self.row_id, self.file, old_values=self.new_values, new_values=self.old_values)
        return replace(undo, source_row=self.source_row, row_key=self.row_key)


@dataclass(frozen=True)
class Decisions:
    """A table's decisions, oldest first.

    One command can fix a million rows, and each decision takes 3 kB of memory here. So read all of them only to apply
    them all. `about_rows` and `withdrawals_and_erasures` read a part, and `decision_counts.py` counts them.
    """

    history: Sequence[Decision] = ()

    @classmethod
    def of(cls, lake: Lake, node: Node) -> Self:
        """Read a table's decisions from the lake, without an engine."""
        return cls.in_table(lake.open(node.fixes_name))

    @classmethod
    def about_rows(cls, lake: Lake, node: Node, row_ids: Collection[str]) -> Self:
        """Read only the decisions about the rows with these ids."""
        if not row_ids:
            return cls()
        wanted = pa.array(row_ids, pa.string())
        return cls.in_table(lake.open(node.fixes_name), lambda rows: pc.is_in(rows["row_id"], wanted))

    @classmethod
    def since(cls, lake: Lake, node: Node, update: int) -> Self:
        """Read only the decisions that were recorded after this update."""
        return cls.in_table(lake.open(node.fixes_name), lambda rows: pc.greater(rows[UPDATE], update))

    @classmethod
    def withdrawals_and_erasures(cls, lake: Lake, node: Node) -> Self:
        """Read only the withdrawals and erasures, and what has undone them."""
        actions = ["withdraw", "undo_withdraw", "erase", "erase_withdrawn"]
        return cls.in_table(lake.open(node.fixes_name), lambda rows: pc.is_in(rows["action"], pa.array(actions)))

    @classmethod
    def in_table(cls, table: TableVersion | None, is_wanted: Callable[[Any], Any] | None = None) -> Self:
        """Read the decisions in a table. There are none if it is not a table of decisions.

        `is_wanted` gets an Arrow batch of the columns `_TESTED`, and says which of its rows to read.
        """
        if table is None or not is_fixes_table(table):
            return cls()
        table.require_plain()
        table.require_files_intact()
        rows: list[dict[str, Any]] = []
        for file in (StagedFile.at(table.locate(each)) for each in table.files):
            if is_wanted and not any(is_wanted(batch).true_count for batch in file.batches(_TESTED)):
                continue
            for batch in file.batches():
                rows += (batch.filter(is_wanted(batch)) if is_wanted else batch).to_pylist()
        return cls([_from_row(row) for row in sorted(rows, key=lambda row: row[UPDATE])])

    def __add__(self, new: Iterable[Decision]) -> "Decisions":
        return Decisions([*self.history, *new])

    @cached_property
    def standing(self) -> dict[str, list[Decision]]:
        """The decisions that have not been undone, oldest first, by their subjects."""
        standing: dict[str, list[Decision]] = {}
        for decision in self.history:
            earlier = standing.setdefault(decision.subject, [])
            if not decision.action.startswith("undo_"):
                earlier.append(decision)
            else:
                earlier[:] = [each for each in earlier if not decision.takes_back(each)]
        return standing

    @cached_property
    def fixes(self) -> dict[str, Decision]:
        """The active fixes, by row id.

        Several fixes of one row are combined into one, from the values that the row came with to those that it has now.
        """
        fixes: dict[str, Decision] = {}
        for decision in (each for standing in self.standing.values() for each in standing):
            row_id = decision.row_id or ""
            if decision.action == "fix" and row_id in fixes:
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
    def active(self) -> dict[str, Decision]:
        """The active fixes and dismissals, by row id."""
        return self.dismissals | self.fixes

    @cached_property
    def erasures(self) -> list[Decision]:
        return [each for each in self.history if each.action == "erase"]


def listed_rows(decisions: Sequence[Decision]) -> list[ListedRow]:
    """The first rows that these decisions are about, for the outcome of the correction that has made them."""
    first = decisions[:MOST_LISTED_ROWS]
    return [ListedRow(each.row_id, each.file, new_values=each.new_values) for each in first if each.row_id]


def latest_update(lake: Lake, node: Node) -> int:
    """The update that has recorded the table's latest decision, or 0 if it has none."""
    table = open_fixes_table(lake, node)
    files = [StagedFile.at(table.locate(each)) for each in table.files] if table else []
    return max((pc.max(rows[UPDATE]).as_py() or 0 for file in files for rows in file.batches([UPDATE])), default=0)


def decision_writes(
    update: Update, node: Node, new: Sequence[Decision], erased: Sequence[RowIds] = (), deleted: Sequence[str] = ()
) -> list[Write]:
    """The write that adds the `new` decisions, as a list of one write, or none.

    It also deletes the decisions about `erased` rows, and those about the rows with the ids in `deleted`.
    """
    stored = open_fixes_table(update.lake, node) if new or erased or deleted else None
    if new and stored is None and update.lake.has_log(node.fixes_name):
        raise Refused(f"needs the name {node.fixes_name} to record this, and another table has it. Rename that one.")
    rows = [_as_row(each, update.id) for each in new]
    files = update.stage_arrow(pa.Table.from_pylist(rows, to_arrow_schema(_SCHEMA))) if rows else []
    write = Write(node.fixes_name, _SCHEMA, files, description=f"What people have decided about rows of {node.name}")
    if stored and (erased or deleted):
        ids = pa.array([*about_erased_rows(update.lake, Decisions.in_table(stored), erased), *deleted], pa.string())
        matches = find_matching_rows(
            update,
            stored,
            ["row_id", "action"],
            lambda rows: pc.and_(pc.is_in(rows["row_id"], ids), pc.not_equal(rows["action"], "erase")),
        )
        write = delete_matching(update, stored, matches).added_to_companion(update, write)
    return [write] if write.files or write.replace else []


def about_erased_rows(lake: Lake, decisions: Decisions, erased: Sequence[RowIds]) -> list[str]:
    """The row ids of the decisions about the `erased` rows, or about any row that was erased before.

    A decision that was made before bronze was dropped has other numbers for its row than `erased` has. It is recognised
    by the lake's record of erased rows.
    """
    about_rows = [each for each in decisions.history if each.source_row and each.action != "erase"]
    if not (erased and about_rows):
        return []
    source_rows = pa.table(list(zip(*(each.source_row or () for each in about_rows), strict=True)), list(SOURCE_ROW))
    is_among = among(erased, source_rows, SOURCE_ROW).to_pylist()
    record = ErasedRows.of(lake)
    found = set()
    for decision, is_erased_now in zip(about_rows, is_among, strict=True):
        assert decision.row_id and decision.source_row
        if decision.bronze_id:
            is_recorded = record.has_row(decision.bronze_id)
        else:
            table_number, position = decision.source_row
            is_recorded = table_number != NO_BRONZE and record.has_place(decision.file, batch_and_place(position)[1])
        if is_erased_now or is_recorded:
            found.add(decision.row_id)
    return sorted(found)


def has_decisions(lake: Lake, node: Node) -> bool:
    """Whether the lake has a table of decisions for this table."""
    return open_fixes_table(lake, node) is not None


def is_fixes_table(table: TableVersion) -> bool:
    """Whether a table is one of our tables of decisions, and not a user's own of such a name."""
    return DETAIL in table.schema.names


def open_fixes_table(lake: Lake, node: Node) -> TableVersion | None:
    """The table of decisions. None if there is none, or if a user's own table has its name."""
    table = lake.open(node.fixes_name)
    return table if table and is_fixes_table(table) else None


def system_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run as a user without a name.
        return "unknown"


def _as_row(decision: Decision, update: int) -> dict[str, Any]:
    row = vars(decision) | {UPDATE: update, UNDOES: decision.undoes, DETAIL: json.dumps(decision.detail)}
    row[_ROW_KEY] = json.dumps(vars(decision.row_key)) if decision.row_key else None
    return row | dict(zip(SOURCE_ROW, decision.source_row or (None, None), strict=True))


def _from_row(row: dict[str, Any]) -> Decision:
    named = {name: row[name] for name in ("action", "row_id", "file", "decided_by", "decided_at", "reason")}
    old, new = dict(row["old_values"]), dict(row["new_values"])
    table, position = (row[name] for name in SOURCE_ROW)
    return Decision(
        **named,
        old_values=old,
        new_values=new,
        detail=json.loads(row[DETAIL]),
        source_row=None if table is None else (table, position),
        row_key=RowKey(**json.loads(row[_ROW_KEY])) if row.get(_ROW_KEY) else None,
        undoes=row.get(UNDOES),
        update=row[UPDATE],
        comment=row.get("comment"),
    )
