"""A table's *state*: what is kept about it between runs, stored as JSON in the same commit as its rows.

A field with a default can be added freely. To rename one in Python, here or in a class that these hold, keep its stored
key with an alias. Changing a stored key or its meaning needs a new format and a migration. Times are in microseconds
since 1970.
"""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue

from medallion_assets.analysis.groups import Grouping, Key
from medallion_assets.model.kinds import Keyed, Kind, Loaded
from medallion_quality.rules.check_result import CheckResult
from medallion_resources.delta.increments import Cursor
from medallion_resources.delta.protocol.row_ids import RowIds
from medallion_resources.sources.files.ledger import Delivery

# A table's definition, as a digest for each of its parts.
Definition = dict[str, str]
# The part of a definition that names the version of the user's Python code.
CODE = "code"


@dataclass(frozen=True)
class StoredKind:
    """The kind of table that the stored rows were made for, with its keys. A change of it needs a rebuild."""

    name: Literal["bronze", "incremental", "keyed", "recomputed"]
    keys: tuple[str, ...] = ()
    sequence_by: tuple[str, ...] = ()
    scd_type: int | None = None
    tracked: tuple[str, ...] = ()
    untracked: tuple[str, ...] = ()
    takes_snapshots: bool = False

    @classmethod
    def of(cls, kind: Kind) -> "StoredKind":
        match kind:
            case Loaded():
                return cls("bronze")
            case Keyed(versions=versions) if kind.is_incremental:
                named = versions.tracked.names
                tracked, untracked = ((), named) if versions.tracked.excluded else (named, ())
                order = (versions.keys, versions.sequence_by, versions.scd_type)
                return cls("keyed", *order, tracked, untracked, versions.takes_snapshots)
        return cls("incremental" if kind.is_incremental else "recomputed")

    def __str__(self) -> str:
        if self.name != "keyed":
            return self.name
        order = "from snapshots by" if self.takes_snapshots else "in order of"
        text = f"keyed by {', '.join(self.keys)} as SCD type {self.scd_type} {order} {', '.join(self.sequence_by)}"
        if self.tracked:
            text += f", tracking {', '.join(self.tracked)}"
        if self.untracked:
            text += f", tracking all but {', '.join(self.untracked)}"
        return text


@dataclass(frozen=True)
class Loads:
    """What a bronze table has loaded, and so where its next load starts.

    Every source has `last_batch`, `headers` and `columns`. A file source records its position in the ledger of
    `deliveries`, each of which is one file as it was loaded. Any other source records its position in `offset`.
    """

    # Stands for the table in the hidden columns of the tables downstream. It is the id of the update that created the
    # table, so it stays when the table is renamed, and a table that is dropped and made again gets another.
    table_number: int = 0
    deliveries: list[Delivery] = field(default_factory=list)
    withdrawn: list[Delivery] = field(default_factory=list)
    # For each withdrawn delivery that was replaced: its batch number, and the numbers of its replacements.
    replaced_by: dict[int, list[int]] = field(default_factory=dict)
    # Whether equal files may be loaded as several deliveries. Otherwise a file is known by its content alone.
    loads_repeats: bool = False
    # The source's folder, and what stands before a file's path within that folder in `source_file_path`.
    folder: str | None = None
    path_prefix: str | None = None
    # The highest batch number so far. It never goes back, also not after a withdrawal or a full refresh.
    last_batch: int = 0
    # The column of each header, as the source spells the header.
    headers: dict[str, str] = field(default_factory=dict)
    # The columns of the table, those of the files of its first load, and those of the latest file.
    columns: list[str] = field(default_factory=list)
    first_columns: list[str] = field(default_factory=list)
    latest_columns: list[str] = field(default_factory=list)
    # The Spark type, as JSON, that the first file with each column gave it. None if its format has no types.
    given_types: dict[str, Any] = field(default_factory=dict)
    # For a Lakeflow read of files: the columns that partition folders have given, and a digest of the options with
    # which it last read. Neither is stored for another source.
    from_folders: Annotated[list[str], Field(exclude_if=lambda names: not names)] = field(default_factory=list)
    options_digest: Annotated[str | None, Field(exclude_if=lambda digest: digest is None)] = None
    # With `includeExistingFiles = false`: the files that were there at the first run, and are never loaded. Each has
    # its modification time in nanoseconds since 1970, by its path within the source. None for another source.
    existing_files: Annotated[dict[str, int] | None, Field(exclude_if=lambda files: files is None)] = None
    # How far the source has been read, in a form that only the source understands. It is not stored while it is None.
    offset: Annotated[JsonValue, Field(exclude_if=lambda offset: offset is None)] = None

    @property
    def has_ledger(self) -> bool:
        """Whether the table's source is files."""
        return bool(self.folder or self.deliveries or self.withdrawn)


@dataclass(frozen=True)
class Stream:
    """How far one flow has read one input. `epoch` is the input's `State.epoch` then, which tells if it was rebuilt."""

    cursor: Cursor
    epoch: int | None


@dataclass(frozen=True)
class QuarantineSchema:
    """One layout of the rows in a quarantine, and the place in a flow where a replay puts such rows back.

    `key` names the input of the `flow` that the rows came from. With `output`, the stored rows are what the query
    returned, and otherwise they are its source rows. With `is_static`, they came from a view that is read in full, so
    each update validates them again, and they are not replayed.
    """

    flow: str
    key: str
    output: bool
    is_static: Annotated[bool, Field(alias="whole")]
    # For each column: its name in the row, its name in quarantine, and its type as JSON.
    columns: list[tuple[str, str, Any]]


@dataclass(frozen=True)
class Retraction:
    """Rows that one `update` has `removed` from a `table`, or `returned` to it. Tables downstream do likewise.

    A withdrawal or an erasure makes one, and so can a fix. No row that was derived from these rows was written before
    `since`. With `erases`, old table versions have to go too. With `may_rebuild`, a table that cannot tell which of its
    rows were derived from them is rebuilt; otherwise it fails.
    """

    table: str
    update: int
    since: int
    removed: RowIds = field(default_factory=RowIds)
    returned: RowIds = field(default_factory=RowIds)
    erases: bool = False
    may_rebuild: bool = False
    # Whether the rows stay in bronze, and so in the tables that do not get them through `table`.
    is_local: bool = False
    # For an erasure: the other bronze tables that have loaded the same files, and have rows that its condition matches.
    also_loaded_by: list[str] = field(default_factory=list)
    # The matching rows of each of those tables on which the condition could be tested.
    rows_elsewhere: list[RowIds] = field(default_factory=list)


@dataclass(frozen=True)
class AlteredColumns:
    """The columns that one `update` has renamed or widened in place.

    `renamed` has each new name by the old one. `former_names` are all of the table's columns before, in order.
    """

    update: int
    renamed: dict[str, str]
    former_names: list[str]


@dataclass(frozen=True)
class Groups:
    """How the rows of a recomputed table fall into groups, so that only the groups that changed need recomputing."""

    by_input: dict[str, Grouping] = field(default_factory=dict)
    # A digest of each input's columns.
    input_columns: dict[str, str] = field(default_factory=dict)
    # For each grouping key, by `Key.hidden_column`: the values that the table's rejected rows have.
    # A key with too many is left out.
    rejected: dict[str, list[str | None]] = field(default_factory=dict)
    # Whether the keys are known to say no more than the published columns do. See `lossless_columns`.
    has_lossless_keys: bool = False

    @property
    def keys(self) -> list[Key]:
        return [key for grouping in self.by_input.values() for key in grouping.keys]


@dataclass(frozen=True)
class KnownSnapshot:
    """One snapshot, that is, one full extract, of which a keyed table has accepted rows or seen an empty file."""

    # The number of its rows from each landed file, which is named by its bronze table's number and its batch number.
    # Rows that cannot be traced to a file are counted under "".
    rows: dict[str, int] = field(default_factory=dict)
    # The number of its rows in quarantine whose keys are known.
    held: int = 0
    # A digest of its open rows in quarantine that have only a part of a key, or "" if there are none.
    partial_keys: str = ""
    # Whether it is known to be complete, so that it deletes the keys that it lacks, and how many keys those are.
    is_complete: bool = False
    deleted: int = 0

    @property
    def deletes_every_missing_key(self) -> bool:
        """A snapshot with a partial key spares the keys that the quarantined row may stand for."""
        return self.is_complete and not self.partial_keys


@dataclass(frozen=True)
class Progress:
    """What a silver or gold table was made from."""

    definition: Definition = field(default_factory=dict)
    # Every definition that has validated rows that the table still holds.
    validated_by: Annotated[list[Definition], Field(alias="judged_by")] = field(default_factory=list)
    # Whether its query read the clock, or something else that is not one of its inputs.
    volatile: bool = False
    # Whether a decision has been undone without its row being validated again. A recomputed table then has to run
    # again, and an incremental table needs a full refresh.
    has_reopened_rows: bool = False
    # The versions of the user's own Dagster assets that it depends on.
    upstream_assets: str | None = None
    # The version of each input table that it last read.
    inputs: dict[str, Cursor] = field(default_factory=dict)
    # Every table that its rows are made from, directly or not. That includes former inputs, until it is rebuilt.
    upstream: list[str] = field(default_factory=list)
    # `State.newest` of each input, as it was read.
    inputs_newest: dict[str, int | None] = field(default_factory=dict)
    streams: dict[str, Stream] = field(default_factory=dict)
    # The flows that run only once, and have already run.
    backfilled: list[str] = field(default_factory=list)
    # Whether such a flow may have given a row values of other rows, as a window function does.
    has_mixed_rows: bool = False
    quarantine_schemas: Annotated[list[QuarantineSchema], Field(alias="shapes")] = field(default_factory=list)
    # For each bronze table behind `read_files`: the Spark type, as JSON, that each column was given.
    file_types: dict[str, dict[str, Any]] = field(default_factory=dict)
    # For each column that is stored under a cleaned name: the name that its query gave it.
    given_names: dict[str, str] = field(default_factory=dict)
    groups: Groups = field(default_factory=Groups)
    # The snapshots that it has accepted rows of, oldest first, by the value that identifies each, as text.
    snapshots: dict[str, KnownSnapshot] = field(default_factory=dict)
    # If a function gives its snapshots: the version of the last one that it has taken.
    last_snapshot: Annotated[str | None, Field(exclude_if=lambda version: version is None)] = None
    # Whether its snapshots or lost decisions are missing, because the restricted part of the state could not be read.
    lacks_restricted_part: bool = False
    # A digest of all that could make a snapshot incomplete, such as held-back files, at the last completeness check.
    completeness_digest: Annotated[str, Field(alias="doubts")] = ""

    def also_validated_by(self, definition: Definition) -> "Progress":
        return self if definition in self.validated_by else replace(self, validated_by=[*self.validated_by, definition])


@dataclass(frozen=True)
class ProfileFile:
    """A file of profiles: its `name` as an attachment, its number of `profiles`, and how many have anomalies."""

    name: str
    profiles: int
    with_anomalies: int = 0


@dataclass(frozen=True)
class ProfileIndex:
    """Where the profiles of a table's deliveries are, and which deliveries have been profiled."""

    # Oldest first.
    files: list[ProfileFile] = field(default_factory=list)
    # By the number of each bronze table: the batch of the last delivery that was profiled, and its `State.epoch`.
    last_batches: dict[int, int] = field(default_factory=dict)
    epochs: dict[int, int | None] = field(default_factory=dict)
    # The columns of which a file may have values, so that marking one as sensitive is noticed without reading any.
    columns_with_values: list[str] = field(default_factory=list)
    # The settings of `expect_stable` by which the open anomalies were found. See `Stable.comparison`.
    comparison: str = ""


@dataclass(frozen=True)
class State:
    """A table's state. `loads` is filled in for a bronze table, and `progress` for a silver or gold table."""

    kind: StoredKind | None = None
    # The id of the update that created or last rebuilt the table. Tables that stream from it follow when this changes.
    epoch: int | None = None
    # The retractions that it has applied, its own and those of the tables upstream, oldest first.
    retractions: Annotated[list[Retraction], Field(alias="amendments")] = field(default_factory=list)
    # The id of the update that last changed its rows.
    data_version: int | None = None
    # When its newest data was first loaded.
    newest: int | None = None
    # The columns that are NOT NULL because its contract says so.
    not_null: list[str] = field(default_factory=list)
    # Each time that its columns were renamed or widened, oldest first. A full refresh keeps this, as it does decisions.
    alterations: list[AlteredColumns] = field(default_factory=list)
    # Its old full name, from when a rename begins until an update has compared its definition under the new name.
    renamed_from: str | None = None
    # The latest result of each of its checks.
    results: list[CheckResult] = field(default_factory=list)
    # The row ids of the fixes and dismissals that did not find their rows when the table last read all its rows.
    lost_decisions: list[str] = field(default_factory=list)
    loads: Loads = field(default_factory=Loads)
    progress: Progress = field(default_factory=Progress)
    profiles: Annotated[ProfileIndex, Field(exclude_if=lambda index: index == ProfileIndex())] = field(
        default_factory=ProfileIndex
    )

    @property
    def kind_name(self) -> str | None:
        return self.kind.name if self.kind else None
