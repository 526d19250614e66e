"""The interface between a bronze table and its source, such as a folder of files or a queue of messages.

A source stages the records that are new, and says how far it has then read: its *offset*. The offset is committed in
the same transaction as the rows. After a crash or a lost race, the source is asked again with the old offset, so each
record is loaded exactly once. A source must therefore not consume or acknowledge anything when it reads.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import JsonValue

from medallion_assets.catalog.layout.state_fields import Loads, State
from medallion_assets.model.errors import Refused
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.run import RefreshRequest, Run
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.update import Update


@dataclass(frozen=True)
class Load:
    """One attempt to load a bronze table. `update` is its open transaction, and `state` is what the load builds on."""

    update: Update
    run: Run
    node: Node
    request: RefreshRequest
    state: State

    @property
    def is_full_refresh(self) -> bool:
        """Whether the table exists, and the user has asked for all its rows to be loaded again."""
        return self.request.full_refresh and self.update.before is not None

    @property
    def offset(self) -> JsonValue:
        """The offset to read from. It is None for the first load, and for a full refresh."""
        return None if self.is_full_refresh else self.state.loads.offset

    @property
    def table_number(self) -> int:
        """The number that the table has, or that it gets with its first load."""
        return self.state.loads.table_number or self.update.id

    def timestamp(self) -> int:
        """Return the `ingested_at` for new rows, in microseconds: now, and in any case after the last load."""
        return max(time.time_ns() // 1000, (self.state.newest or 0) + 1)


@dataclass(frozen=True)
class Batch:
    """The records that a source has staged as Parquet files, ready to be committed."""

    # In the columns of `bronze_schema`.
    rows: Sequence[StagedFile]
    # The records that could not be read, in the columns of `MALFORMED_SCHEMA`.
    malformed: Sequence[StagedFile]
    # What the table has loaded once this batch is committed: the new offset, and the table's columns.
    loads: Loads
    # The latest `ingested_at` that the table then has, in microseconds.
    newest: int | None
    # What only the source can tell: the results of its own checks, its notes and the records that it skipped.
    report: Outcome
    # Whether the batch replaces all stored rows. Otherwise it is appended.
    replaces_table: bool = False
    # For the message of a check that fails the load: what the source's own checks count, and what the user can do.
    checked_unit: str = "records"
    remedy: str = "Correct the source, or make it less strict"


@dataclass(frozen=True)
class NothingNew:
    """The answer of a source that has no records to load. `report` is the outcome of the refresh.

    `loads` is given if the offset has to be stored all the same, as when a loaded file has been moved.
    """

    report: Outcome
    loads: Loads | None = None


@dataclass(frozen=True)
class SourceBacklog:
    """The work that waits in a source: a number of new `rows`, and `other` work as a phrase for the user.

    A sensor launches one run for each `detail` that it sees. So `detail` has to change whenever there is new work:
    a queue would put its committed offset and its end offset there.
    """

    detail: str
    rows: int = 0
    other: str = ""


@dataclass(frozen=True)
class Sample:
    """The columns that the table would have after its next load, for `medallion check`."""

    # The column of each header, as in `Loads.headers`.
    headers: dict[str, str]
    # Each column, with some of the values that wait to be loaded into it.
    values: dict[str, list[str]]
    # Why the sample is empty or incomplete, if it is.
    problem: str | None = None
    # The types that the files' format states, as in `Loads.given_types`, and the columns that come from folders.
    given_types: dict[str, Any] = field(default_factory=dict)
    from_folders: Collection[str] = ()
    # The parts of the problem that may quote a file.
    quotes: Sequence[str] = ()
    # Whether the problem is a file that cannot be read, and not that the source is empty or out of reach.
    has_unreadable_file: bool = False
    # What looks wrong although the columns are known, such as a landing folder that has gone.
    warning: str | None = None


class SourceReader(ABC):
    """Reads one source. `tests/ingest/test_queue_source.py` has a small, complete example."""

    @abstractmethod
    def read(self, load: Load) -> Batch | NothingNew:
        """Stage the records that the table has not loaded yet, or all records for a full refresh.

        Raise `Refused` if rows would be lost, as when a full refresh needs records that the source no longer has.
        """

    @abstractmethod
    def backlog(self, lake: Lake, node: Node, state: State) -> SourceBacklog:
        """Say what the next load would find. Sensors ask this often, so it has to be cheap, and start no engine."""

    @abstractmethod
    def sample(self, loads: Loads) -> Sample:
        """Look at the first of the records that wait, and write nothing."""

    def parse_corrected(
        self, update: Update, loads: Loads, record: Mapping[str, Any], text: str
    ) -> dict[str, str | None]:
        """Read the `text` that a user has given for a malformed `record` in quarantine. Return its values by column.

        Raise `UnreadableFile`, with the reason, if the text is malformed too. A source need not support this.
        """
        raise Refused("has a source that cannot read corrected records. Send the record again, and dismiss this one.")
