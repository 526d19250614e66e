"""A table's health: the problems that it has, worst first."""

import datetime as dt
import enum
from dataclasses import dataclass, field

from medallion_assets.model.node import Node
from medallion_assets.service.status import Corrections, TableStatus


class Problem(enum.IntEnum):
    """What can be wrong with a table. The worst is first, and has the lowest value."""

    UNREADABLE = enum.auto()
    REFUSED = enum.auto()  # Another pipeline owns the table.
    FAILED = enum.auto()
    INPUT_MISSING = enum.auto()
    FILES_HELD_BACK = enum.auto()
    ERASURE_UNFINISHED = enum.auto()
    ANOMALIES = enum.auto()
    BLOCKED = enum.auto()  # A table upstream is failed, refused or unreadable.
    STALE = enum.auto()
    HAS_WITHDRAWN_ROWS = enum.auto()
    ROWS_HELD = enum.auto()
    NEVER_RUN = enum.auto()

    @property
    def is_serious(self) -> bool:
        """Whether data is kept out of the lake, or wrongly kept in it, until a person steps in."""
        return self <= Problem.ERASURE_UNFINISHED


@dataclass(frozen=True)
class Blocker:
    """The `table` upstream that keeps another from being updated, and its `problem`."""

    table: str
    problem: Problem


@dataclass(frozen=True)
class TableHealth:
    """What decides a table's health. A table that is refused or unreadable has no counts in its `status`."""

    node: Node
    status: TableStatus
    corrections: Corrections = field(default_factory=Corrections)
    # The time of its newest data, if it has any. It is left out if it is the value of a masked column.
    newest: dt.datetime | None = None
    is_stale: bool = False
    blocker: Blocker | None = None
    # Whether the table, or one of its old versions, may still have rows that were erased.
    has_erased_rows: bool = False
    # Why the pipeline may not write the table, if another pipeline owns it.
    refusal: str | None = None
    # Says which inputs it waits for that do not exist and that no pipeline defines, if there are any.
    missing_input: str | None = None
    # Why the table could not be read.
    read_error: str | None = None

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def has_counts(self) -> bool:
        return not (self.refusal or self.read_error)

    @property
    def problems(self) -> list[Problem]:
        """All of the table's problems, worst first. A healthy table has none."""
        signs = {
            Problem.UNREADABLE: self.read_error,
            Problem.REFUSED: self.refusal,
            Problem.FAILED: self.status.failure,
            Problem.INPUT_MISSING: self.missing_input,
            Problem.FILES_HELD_BACK: self.status.held_back_files,
            Problem.ERASURE_UNFINISHED: self.has_erased_rows,
            Problem.ANOMALIES: self.status.anomalies,
            Problem.BLOCKED: self.blocker,
            Problem.STALE: self.is_stale,
            Problem.HAS_WITHDRAWN_ROWS: self.corrections.has_withdrawn_rows,
            Problem.ROWS_HELD: self.status.held,
            Problem.NEVER_RUN: self.has_counts and self.status.rows is None and not self.status.failure,
        }
        return [problem for problem in Problem if signs[problem]]

    @property
    def has_serious_problem(self) -> bool:
        return any(problem.is_serious for problem in self.problems)
