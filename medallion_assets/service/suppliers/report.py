"""What `medallion validate` has found in one file, as values."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from medallion_quality.rules.rule import Action

Verdict = Literal["accepted", "partly_accepted", "refused", "not_checked"]


@dataclass(frozen=True)
class Problem:
    """One kind of fault: a `rule` of a `table`, with what it asks in `words` and the `consequence` of breaking it."""

    table: str
    rule: str
    action: Action
    words: str
    consequence: str


@dataclass(frozen=True, slots=True)
class Place:
    """Where a record starts. `file` tells apart the members of an archive.

    `line` is what an editor shows, or the position in a file that has no lines. A spreadsheet shows a CSV record with
    quoted line breaks as one row, so after such a record the `spreadsheet_row` is lower.
    """

    file: str
    line: int
    spreadsheet_row: int | None = None


@dataclass(frozen=True, slots=True)
class Cell:
    """A value as the file has it, under the file's header, and the table's column that it `goes_into`.

    If no cell of the file is known to be behind a column, it is that column with the value that the rule has seen.
    """

    column: str
    value: str | None
    goes_into: str = ""


@dataclass(frozen=True, slots=True)
class Finding:
    """One occurrence of a problem. It has no `place` if it is about the whole file, or the row's line is not known."""

    problem: Problem
    place: Place | None = None
    cells: Sequence[Cell] = ()
    detail: str = ""


@dataclass(frozen=True)
class NotChecked:
    """A rule that one file alone cannot settle, with the `reason`. With no `rule`, it is the whole table."""

    table: str
    rule: str | None
    reason: str


@dataclass(frozen=True)
class TableCounts:
    """What a load of the file would do to one table."""

    table: str
    is_refused: bool
    rows_read: int
    rows_written: int
    rows_quarantined: int


@dataclass(frozen=True)
class FileReport:
    """The result of trying one file. The `findings` are in the file's order, after those that have no place."""

    file: str
    # What the number of a `Place` counts in this format: "line", "row" or "record".
    unit: str
    tables: Sequence[TableCounts]
    findings: Sequence[Finding]
    not_checked: Sequence[NotChecked]
    notes: Sequence[str] = ()
    # Whether the pipeline has a contract or rules for these rows, and none of them could be tried.
    has_only_untried_rules: bool = False

    @property
    def verdict(self) -> Verdict:
        if any(table.is_refused for table in self.tables):
            return "refused"
        if any(table.rows_quarantined for table in self.tables):
            return "partly_accepted"
        return "not_checked" if self.has_only_untried_rules else "accepted"

    @property
    def problems(self) -> Counter[Problem]:
        """How many findings each problem has."""
        return Counter(finding.problem for finding in self.findings)
