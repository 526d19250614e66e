"""The kinds of table. These say what each kind is; `update/writers` has how its rows are stored."""

from dataclasses import dataclass
from typing import ClassVar

from medallion_assets.model import builtin_checks as checks
from medallion_quality.changes.versions import Versions
from medallion_quality.rules.rule import Action, Notice, Rule
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.settings import SourceSettings


class Kind:
    """How a table gets its rows: loaded from a source, appended, kept by key, or recomputed."""

    # What messages call this kind.
    name: ClassVar[str]
    # Whether an update builds on the stored rows, and does not replace them.
    is_incremental: ClassVar[bool] = True
    # Whether stored rows never change, so that another table can stream from it.
    only_appends: ClassVar[bool] = True
    # Whether it has to know the order in which its inputs' rows arrived.
    needs_arrival_order: ClassVar[bool] = False
    # The counts that its outcome has beside the rows read, written and quarantined.
    more_counts: ClassVar[tuple[str, ...]] = ("rows_filtered",)

    @property
    def why_no_replay(self) -> str | None:
        """Why its quarantine cannot be replayed, as words that follow the table's name. None if it can."""
        if not self.is_incremental:
            return "is recomputed, so each run validates its rejected rows by today's rules. Run the pipeline."
        return None

    @property
    def stands_for_stream(self) -> bool:
        """Whether it is recomputed although it was declared as a streaming table. Time alone does not change those."""
        return False

    @property
    def rules(self) -> tuple[Rule, ...]:
        """The rules that each row must keep in a table of this kind."""
        return ()

    def checks(self, joins: bool) -> list[Rule]:
        """Its built-in checks. `joins` says whether a flow of the table also reads a static input."""
        return []

    def objection(self, rule: Rule) -> str | None:
        """Why a table of this kind cannot have the rule, if it cannot."""
        return None


@dataclass(frozen=True)
class Loaded(Kind):
    """A bronze table, which appends each record of its source once.

    `snapshots` is true if a table downstream takes each file as a full extract. Two such files may well be equal.
    """

    source: SourceSettings
    snapshots: bool = False

    name = "bronze"
    more_counts = ("rows_skipped",)

    @property
    def why_no_replay(self) -> str | None:
        return "is bronze: its quarantine holds unreadable records. Fix them, withdraw the file, or use a full refresh."

    def checks(self, joins: bool) -> list[Rule]:
        action = self.source.on_malformed
        well_formed = Rule(name=checks.WELL_FORMED, action=action, text="each record is valid, and fits its header")
        if isinstance(self.source, FileSettings):
            return [well_formed, *self._file_checks(self.source)]
        return [well_formed]

    def _file_checks(self, files: FileSettings) -> list[Rule]:
        on_new_columns: Action = "fail" if files.on_new_columns == "fail" else "warn"
        distinct = Notice(name=checks.FILES_DISTINCT, action="warn", text="no file repeats the content of another")
        intact = Notice(name=checks.RECORDS_INTACT, action="warn", text="no malformed record is loaded as a row")
        header = Notice(name=checks.HEADER_MATCHES, action="warn", text="each header has the names of the schema")
        return [
            *([intact] if files.spark and files.is_text else []),
            *([header] if files.spark and files.spark.schema and files.format == "csv" else []),
            Notice(name=checks.FILES_LOADED, action="warn", text="no file is held back"),
            *([] if self.snapshots else [distinct]),
            Notice(name=checks.FILES_USUAL_SIZE, action="warn", text="no file has far fewer rows than the recent ones"),
            Notice(name=checks.COLUMNS_UNCHANGED, action=on_new_columns, text="no column is new or missing"),
        ]


@dataclass(frozen=True)
class Appended(Kind):
    """A table that transforms the new rows of its inputs, and appends them."""

    name = "incremental"

    def checks(self, joins: bool) -> list[Rule]:
        matched = Rule(name=checks.UNMATCHED, action="drop", text="no inner join leaves a new row unmatched")
        unchanged = Notice(
            name=checks.DEFINITION_UNCHANGED, action="warn", text="all rows were judged by today's definition"
        )
        return [matched, unchanged] if joins else [unchanged]


@dataclass(frozen=True)
class Keyed(Appended):
    """A table that takes new rows as changes, and holds the latest row or the history of each key."""

    versions: Versions

    name = "keyed"
    only_appends = False
    needs_arrival_order = True
    more_counts: ClassVar[tuple[str, ...]] = ("rows_filtered", "rows_superseded")

    @property
    def rules(self) -> tuple[Rule, ...]:
        return (self.versions.present,)

    def checks(self, joins: bool) -> list[Rule]:
        return [*super().checks(joins), self.versions.distinct]

    def objection(self, rule: Rule) -> str | None:
        if rule.unique_columns and rule.action == "drop" and not self.versions.implies(rule.unique_columns):
            return f"has keys, so no row is the first for {rule} to keep. Make it warn or fail."
        return None


@dataclass(frozen=True)
class Snapshotted(Keyed):
    """A keyed table whose rows come as snapshots, that is, full extracts. A key that a snapshot lacks is deleted.

    With `input_is_one_snapshot`, all rows of the input, as it stands at each update, are one snapshot.
    """

    input_is_one_snapshot: bool = False

    more_counts = ("rows_filtered", "rows_superseded", "rows_deleted")

    @property
    def why_no_replay(self) -> str | None:
        if self.input_is_one_snapshot:
            return "takes all of its input as one snapshot, so each update validates all its rows. Run the pipeline."
        return None

    def checks(self, joins: bool) -> list[Rule]:
        return [
            *super().checks(joins and not self.input_is_one_snapshot),
            checks.deletions_check(self.versions.delete_tolerance),
        ]


@dataclass(frozen=True)
class Recomputed(Kind):
    """A table that is replaced by the result of its query on all rows of its inputs.

    If it was declared as a streaming table, `because` says why it has to be recomputed all the same.
    """

    because: str = ""

    name = "recomputed"
    is_incremental = False
    only_appends = False

    @property
    def stands_for_stream(self) -> bool:
        return bool(self.because)


@dataclass(frozen=True)
class RecomputedKeyed(Keyed):
    """A keyed table that is rebuilt from all its changes, since they do not come as a stream. `because` says why."""

    because: str = ""

    name = "recomputed"
    is_incremental = False

    @property
    def stands_for_stream(self) -> bool:
        return bool(self.because)

    def checks(self, joins: bool) -> list[Rule]:
        return [self.versions.distinct]
