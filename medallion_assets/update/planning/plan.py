"""The plan for one update of a silver or gold table. `planner.py` makes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from medallion_assets.catalog.layout.state_fields import Definition, Progress, Retraction, State
from medallion_assets.model.fingerprint import Fingerprint
from medallion_assets.model.node import Node, Read
from medallion_assets.model.outcome import Operation
from medallion_assets.model.run import RefreshRequest
from medallion_assets.model.tables import Flow
from medallion_assets.update.planning.upstream import Upstream
from medallion_resources.delta.increments import Increment, changed, has_other_columns
from medallion_resources.delta.streams.change_feed import (
    FeedIncrement,
)
from medallion_resources.delta.table_version import TableVersion


@dataclass(frozen=True)
class Plan:
    """What a table has to read, and whether its stored rows stay. It is decided from the lake's logs alone."""

    node: Node
    request: RefreshRequest
    operation: Operation
    # The table as it is stored, and its state.
    stored: TableVersion | None
    state: State
    # Its inputs as they are now, or as its gates have passed them, and the names of those that do not exist yet.
    inputs: Mapping[str, TableVersion]
    waiting: Sequence[str]
    upstream: Upstream
    # The withdrawals, erasures and undone fixes upstream that the table has yet to apply.
    retractions: Sequence[Retraction]
    # The inputs that have yet to apply a retraction which another input, or the table itself, has applied.
    behind: Sequence[str] = ()
    # The gate that has to run before the table can read its inputs.
    waits_for_gate: str | None = None
    # For each input that is read at an earlier version than its latest: the gate that has read no further.
    limited_by: Mapping[str, str] = field(default_factory=dict)
    # Whether its stored rows are to be replaced.
    from_scratch: bool = False
    # The new rows of each stream.
    increments: Mapping[tuple[Flow, Read], Increment | FeedIncrement] = field(default_factory=dict)
    # The flows that run on all rows of their inputs.
    static_flows: Sequence[Flow] = ()
    # Whether an input or the definition has changed, so that the table has to be updated.
    due: bool = False
    # Whether its rows could change although no input has, as when its query reads the clock.
    volatile: bool = False
    # For a table of snapshots: a digest of all that decides whether those are complete.
    completeness_digest: str = ""
    # Which version of the user's Python code it has today, as a part of its definition. See `code_versions.py`.
    code: Definition = field(default_factory=dict)

    @property
    def has_to_wait(self) -> bool:
        """Whether another table has to be updated before this one can read anything."""
        return bool(self.waiting or self.behind or self.waits_for_gate)

    @property
    def kept(self) -> Progress:
        """The stored progress that this update builds on. It is empty when the table starts from scratch."""
        return Progress() if self.from_scratch else self.state.progress

    @property
    def kept_rows(self) -> TableVersion | None:
        """The stored table, if its rows stay."""
        return None if self.from_scratch else self.stored

    @property
    def redefined(self) -> bool:
        """Whether the definition differs from the one that last updated the table, or none has."""
        return not self.state.progress.definition or bool(self.edited_since(self.state.progress.definition))

    @property
    def has_other_comparison(self) -> bool:
        """Whether `expect_stable` has been edited, so that the open anomalies have to be compared again."""
        return self.node.stable is not None and self.node.stable.comparison != self.state.profiles.comparison

    @property
    def definition(self) -> Definition:
        """Today's definition, with the engine's settings. Only a recomputed table depends on which engine it is."""
        engine = self.request.engine
        parts = {"Spark settings": Fingerprint.of(repr(sorted(engine.result_settings.items()))).digest}
        if not self.node.table.kind.is_incremental:
            parts["engine"] = "sail" if engine.is_sail else "spark"
        return self.node.definition | self.code | parts

    def edited_since(self, earlier: Definition) -> list[str]:
        """The parts in which today's definition differs from an earlier one. A part that it lacks counts as equal."""
        today = self.definition
        return [part for part in earlier if today.get(part) != earlier[part]]

    @property
    def loses_rows(self) -> bool:
        """Whether a retraction takes rows out of the table."""
        return any(each.removed for each in self.retractions)

    @property
    def rows_read(self) -> int:
        names = {read.name for flow in self.static_flows for read in self.node.all_reads(flow) if not read.view}
        return sum(self.inputs[name].rows for name in names) + sum(each.rows for each in self.increments.values())

    @property
    def notes(self) -> list[str]:
        """What the user should know about the rows that are not read."""
        return [
            f"Commits of {read.name} that changed rows, and were passed over: {len(increment.skipped_commits):,}."
            for (_, read), increment in self.increments.items()
            if isinstance(increment, Increment) and increment.skipped_commits
        ]

    def input_changed(self, name: str) -> bool:
        """Whether an input has other rows than when the table last read it."""
        return changed(self.inputs[name], self.state.progress.inputs.get(name))

    def input_has_other_columns(self, name: str) -> bool:
        """Whether an input's columns differ from those that the table last read."""
        cursor = self.state.progress.inputs.get(name)
        return cursor is not None and has_other_columns(self.inputs[name], cursor)


def stream_key(flow: Flow, read: Read) -> str:
    """The key under which a table's state has the progress of one stream."""
    return f"{flow.name}\n{read.key}"


def streamed_input(key: str) -> str:
    """The table that the stream with this key reads."""
    return key.rpartition("\n")[2].rpartition("#")[0]


def streamed_by(state: State) -> set[str]:
    """The tables that the table with this state has read as streams."""
    return set(map(streamed_input, state.progress.streams))
