"""What the desk says of an action, as frozen values. Every value from a row is already masked."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from medallion_assets.model.outcome import ListedRow, Status
from medallion_assets.service.browsing.results import BrokenRule, HistoryEntry, Page, Row

Kind = Literal["fix", "dismiss", "replay", "sheet", "accept", "withdraw", "erase", "undo"]
# previewing  Its dry run is waiting or running.
# ready       It has a preview, and can be confirmed.
# queued      It is confirmed, and waits for the worker.
# running     It is being performed.
# done        Its decision is in the lake. A table downstream may have failed all the same.
# refused     Nothing was changed, and `Action.problem` says why.
# failed      The run has broken off, perhaps after its decision was recorded. `Action.problem` says what to do.
# cancelled   Nothing was changed: the steward has cancelled it, or its preview has expired.
Stage = Literal["previewing", "ready", "queued", "running", "done", "refused", "failed", "cancelled"]


@dataclass(frozen=True)
class TableStep:
    """How far an action, or its dry run, has got with one table.

    `blocked_by` has the fail rules that have stopped the table. `message` and `notes` are sentences for the steward.
    """

    table: str
    status: Literal["waiting", "running"] | Status = "waiting"
    rows_written: int = 0
    rows_removed: int = 0
    rows_quarantined: int = 0
    blocked_by: tuple[BrokenRule, ...] = ()
    message: str = ""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class StillBroken:
    """The number of an action's `rows` that stay held because they break this rule."""

    rule: BrokenRule
    rows: int


@dataclass(frozen=True)
class Effect:
    """What has come of an action in its own table or, after the dry run, what will.

    `rows` is the number that it fixes, dismisses, replays, takes out or brings back. Only a fix, a sheet and a replay
    have rows that are `released` or `still_held`.
    """

    rows: int
    released: int = 0
    still_held: int = 0
    still_broken: tuple[StillBroken, ...] = ()
    # Those of a sheet's rows that it dismisses.
    dismissed: int = 0


@dataclass(frozen=True)
class Action:
    """An action as it is at one moment. `title`, such as "Dismiss 3 rows", has no value from a row.

    `table` is the one that it was started on. The first of the `steps` may be the bronze table in front of that.
    """

    id: str
    table: str
    kind: Kind
    title: str
    started_by: str
    started_at: dt.datetime
    stage: Stage = "previewing"
    # The first rows of the quarantine that it touches, as they were before it, with the number of all.
    rows: Page[Row] = field(default_factory=Page)
    # For each of those rows that it changes, by id: the new values by column.
    new_values: Mapping[str, Mapping[str, str | None]] = field(default_factory=dict)
    # The first bronze rows that an erasure matches, with their `values`. They are forgotten when it ends.
    erased_rows: Page[ListedRow] = field(default_factory=Page)
    # The tables in order: those of the dry run until it is confirmed, and then those of the real run.
    steps: tuple[TableStep, ...] = ()
    # That of the dry run while it is ready, and the real one when it is done.
    effect: Effect | None = None
    # Why it was refused or has expired. If it is ready or done: what an erasure cannot finish, or what else went wrong.
    problem: str = ""
    # The labels of other ways to ask for a refused action. `Desk.choose` takes the index of one.
    choices: tuple[str, ...] = ()
    # The parts of a sheet that have no effect, such as rows that somebody has decided since it was made.
    # For an acceptance: the anomalies that it accepts.
    notes: tuple[str, ...] = ()
    confirmed_by: str = ""
    reason: str = ""
    # The entries that it has added to the history, and that `Undo` can take back. A sheet may have two.
    undoable: tuple[HistoryEntry, ...] = ()

    @property
    def is_busy(self) -> bool:
        """Whether it will change by itself, so that its page has to ask again."""
        return self.stage in ("previewing", "queued", "running")
