"""What an operation did to one table: its status, its counts and its check results."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from medallion_assets.model.kinds import Kind
from medallion_quality.rules.check_result import CheckResult
from medallion_quality.stability.anomaly import Anomaly, summary_of

Status = Literal["updated", "unchanged", "failed", "skipped"]
Operation = Literal["refresh", "full_refresh", "backfill", "replay", "withdraw", "fix", "dismiss", "erase", "accept"]
# The operations that validate held rows again, and read no new ones.
REVALIDATING = ("replay", "fix")
# How many of a correction's rows its outcome lists.
MOST_LISTED_ROWS = 20


@dataclass(frozen=True)
class HeldBackFile:
    """A held-back file: one that has landed and could not be loaded. The `reason` may quote its content.

    `key` identifies the file within its source, and `stamp` changes when the file does.
    """

    file: str
    reason: str
    key: str
    stamp: str


@dataclass(frozen=True)
class AnomalousDelivery:
    """A delivery that is unlike a table's earlier ones. `name` is what users call it, such as its file's path.

    `id` follows from the file's content and path, so it outlasts a full refresh. A delivery is not published while
    `expect_stable(on_violation="fail")` keeps it out of the table.
    """

    id: str
    name: str
    anomalies: tuple[Anomaly, ...]
    is_published: bool = True

    def summary(self, *, with_values: bool) -> str:
        return f"{summary_of(self.anomalies, with_values=with_values)}."

    def masked(self, is_hidden: Callable[[str], bool]) -> Self:
        """The delivery with no value of the hidden columns in its sentences."""
        anomalies = tuple(
            replace(each, sentence=each.sentence_without_values) if is_hidden(each.column or "") else each
            for each in self.anomalies
        )
        return replace(self, anomalies=anomalies)


@dataclass(frozen=True)
class ListedRow:
    """A row that a fix, a dismissal or an erasure is about. Only a dry run of an erasure reads the row's `values`.

    `new_values` are those that a fix, or its undoing, gives the row.
    """

    id: str
    file: str | None
    values: Mapping[str, Any] = field(default_factory=dict)
    new_values: Mapping[str, str | None] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """The row's id and its file, with none of its values."""
        return f"row {self.id} from {self.file}" if self.file else f"row {self.id}"


@dataclass(frozen=True)
class StillHeld:
    """How many `rows` stay in quarantine, `of_rows` that were fixed or replayed, and how many break each rule."""

    rows: int
    of_rows: int
    by_rule: Mapping[str, int]


@dataclass(frozen=True)
class Outcome:
    """What an operation did to one table. `results` are its checks. `notes` may quote the data, and reach no alert."""

    table: str
    status: Status
    operation: Operation = "refresh"
    rows_read: int = 0
    rows_written: int = 0
    rows_quarantined: int = 0
    rows_skipped: int = 0
    # None if the rows could not be traced.
    rows_filtered: int | None = 0
    rows_superseded: int = 0
    # Keys that a snapshot lacked.
    rows_deleted: int = 0
    rows_released: int = 0
    # Stored rows, held ones too, that a withdrawal, an erasure or the undoing of a fix took out.
    rows_removed: int = 0
    # The rows that were fixed or dismissed, or whose fix or dismissal was undone.
    rows_decided: int = 0
    # The first of those rows, or of the rows that an erasure has matched.
    listed_rows: Sequence[ListedRow] = ()
    # Only a fix, and a replay of picked rows, have this.
    still_held: StillHeld | None = None
    # A digest of the rows or files that a correction has been applied to. It is empty if none was applied.
    matched: str = ""
    # Whether an update built on the stored rows, or made all anew. A recomputed table also says why.
    refresh: Literal["incremental", "full"] | None = None
    refresh_reason: str = ""
    # The Dagster partitions whose files it has changed.
    partitions: Sequence[str] = ()
    results: Sequence[CheckResult] = ()
    message: str = ""
    notes: Sequence[str] = ()
    # The parts of the message and the notes that may have values from rows. They are withheld if a column is sensitive.
    quotes: Sequence[str] = ()
    wrong_definition: bool = False
    # Whether it was skipped because something upstream has failed, or for an input that nothing is going to make.
    is_held_back: bool = False
    # Whether it failed because the table, or one upstream of it, belongs to another pipeline.
    is_not_owned: bool = False
    # None unless the operation went through a source's files.
    held_back_files: Sequence[HeldBackFile] | None = None

    @property
    def validated_held_rows(self) -> bool:
        """Whether its results are of held rows that were validated again, and not of new rows."""
        return self.operation in REVALIDATING

    @property
    def unlisted_count(self) -> int:
        """How many rows the correction is about, besides its `listed_rows`."""
        total = self.rows_removed if self.operation == "erase" else self.rows_decided
        return max(0, total - len(self.listed_rows)) if self.listed_rows else 0

    def summary(self, kind: Kind) -> dict[str, Any]:
        """Its status, and the counts that a table of this kind has."""
        names = ("status", "rows_read", "rows_written", "rows_quarantined", *kind.more_counts)
        if_set = [name for name in ("refresh", "refresh_reason") if getattr(self, name)]
        return {name: getattr(self, name) for name in (*names, *if_set)}
