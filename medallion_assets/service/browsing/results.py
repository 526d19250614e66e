"""What a `Browser` is asked for and what it answers, as frozen values. All cells are text, and are already masked."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar, get_args

from medallion_assets.catalog.decisions import Action
from medallion_quality.errors import DefinitionError

UNDOABLE_ACTIONS = ("fix", "dismiss", "withdraw", "accept")
Item = TypeVar("Item")
Status = Literal["held", "released", "dismissed"]


@dataclass(frozen=True)
class RowFilter:
    """Which rows of a quarantine are meant. A row has to meet every part that is not None.

    `cause` is the name of a rule, and `value` is the `key` of one of that cause's `ValueGroup`s, which is valid until
    the process ends. `search` is a text to find, in any case, in a row's id, its file or a cell that is not masked.
    """

    status: Status | None = "held"
    cause: str | None = None
    value: str | None = None
    file: str | None = None
    search: str | None = None

    def __post_init__(self) -> None:
        if self.status not in (None, *get_args(Status)):
            raise DefinitionError(f"The status {self.status!r} is not one of 'held', 'released' or 'dismissed'.")
        if self.value is not None and self.cause is None:
            raise DefinitionError("A filter on an offending value needs a cause too.")


@dataclass(frozen=True)
class Paging:
    """A part of a list: at most `limit` items, after the first `offset`."""

    offset: int = 0
    limit: int = 50

    def __post_init__(self) -> None:
        if self.offset < 0 or self.limit < 0:
            raise DefinitionError(f"A page cannot have the offset {self.offset} and the limit {self.limit}.")

    @property
    def end(self) -> int:
        return self.offset + self.limit


@dataclass(frozen=True)
class Page(Generic[Item]):
    """The `items` of one page, and the `total` number of items on all pages."""

    items: tuple[Item, ...] = ()
    total: int = 0


@dataclass(frozen=True)
class BrokenRule:
    """A rule's `name`, and what it asks in `words`, such as "toads must be at least 0".

    A rule that `only_warns` is not why a row is held.
    """

    name: str
    words: str
    only_warns: bool = False


@dataclass(frozen=True)
class ValueGroup:
    """The number of `rows` that broke one rule with the same values. `key` stands for the group in a `RowFilter`.

    `cells` has each column that the rule is about, with its value. It is empty if those columns are not known. All
    masked values are one group. Malformed records are grouped by why they could not be read. `fixable` are those of
    the columns that a fix can change.
    """

    key: str
    cells: tuple[tuple[str, str | None], ...]
    rows: int
    fixable: tuple[str, ...]
    is_masked: bool


@dataclass(frozen=True)
class Cause:
    """The number of `rows` that broke one rule, and their offending `values`, the most frequent first."""

    rule: BrokenRule
    rows: int
    values: Page[ValueGroup]


@dataclass(frozen=True)
class FileGroup:
    """The number of `rows` that came from one file."""

    file: str
    rows: int


@dataclass(frozen=True)
class Cell:
    """The present `value` of one cell, and the rules that it `broke`. `column` is the name that a fix takes.

    `first_value` is the one with which the row was set aside. It differs only if the cell `is_fixed`.
    """

    column: str
    value: str | None
    first_value: str | None
    broke: tuple[BrokenRule, ...]
    is_masked: bool
    is_fixed: bool
    can_be_fixed: bool


@dataclass(frozen=True)
class Row:
    """One row of a quarantine. `broke` has all the rules for which it was set aside, also those that mark no cell.

    A row of a source without files, such as Kafka, has its message's address as its `file`, and no `line`. A row that
    a query has made of many may have neither. Only a row that the first release stored can lack an `id`.
    """

    id: str | None
    status: Status
    cells: tuple[Cell, ...]
    broke: tuple[BrokenRule, ...]
    file: str | None
    line: int | None
    quarantined_at: dt.datetime


@dataclass(frozen=True)
class QuarantineView:
    """All that a page shows of a quarantine for one filter, read from one version of it.

    `rows_by_status` leaves the filter's status out, and `files` leaves its file out, so that another can be chosen.
    """

    all_held_rows: int
    rows_by_status: Mapping[Status, int]
    causes: tuple[Cause, ...]
    files: Page[FileGroup]
    rows: Page[Row]
    # By row id, for those of `rows` that have a fix or a dismissal which has not been undone.
    last_decisions: Mapping[str, "HistoryEntry"]


@dataclass(frozen=True)
class HistoryEntry:
    """What one command has decided about one table: a number of `decisions`, each about a row or a whole file.

    `update` is the id of the update that recorded them. `file` is None unless they are all about the same file.
    """

    table: str
    update: int
    action: Action
    decided_by: str
    decided_at: dt.datetime
    reason: str
    decisions: int
    file: str | None
    # How many of the decisions have been undone since.
    undone: int = 0
    # Whether it is the withdrawal of a file that an erasure has since kept from coming back.
    is_final: bool = False

    @property
    def can_be_undone(self) -> bool:
        """An entry is undone as a whole, so none of its decisions may have been undone yet. An erasure is final."""
        return self.action in UNDOABLE_ACTIONS and not (self.undone or self.is_final)


@dataclass(frozen=True)
class ChangedValue:
    """What a fix, or the undoing of a fix, has done to one cell."""

    column: str
    old: str | None
    new: str | None


@dataclass(frozen=True)
class DecidedRow:
    """One decision of a `HistoryEntry`. `row_id` is None if the decision is about a whole file."""

    row_id: str | None
    file: str | None
    changes: tuple[ChangedValue, ...]
    # What a sheet said about this row.
    comment: str | None = None
