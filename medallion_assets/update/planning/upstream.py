"""Which retractions a table has yet to apply, and whether it has to wait for an input first.

A *retraction* takes rows out of a table, or gives them back: a file is withdrawn, rows are erased, or a fix is undone.
It is recorded in that table's state. Each table downstream finds it in the state of an input, applies it, and records
its own copy. All copies have the id of the update that made the first.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from medallion_assets.catalog.layout.quarantine_columns import owner_of
from medallion_assets.catalog.layout.state_fields import Retraction, State
from medallion_assets.catalog.state import state_of
from medallion_assets.model.node import Node
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.row_ids import RowIds
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import has_pending_commits


@dataclass(frozen=True)
class Upstream:
    """The state of each input of one table. An input that is a quarantine has the state of the table that owns it."""

    states: Mapping[str, State]
    # The inputs that are quarantines with a pending commit, and so lack the rows of their table's last update.
    pending_quarantines: tuple[str, ...] = ()

    @classmethod
    def of(cls, lake: Lake, node: Node, inputs: Mapping[str, TableVersion]) -> Self:
        states, pending = {}, []
        for name in dict.fromkeys(read.name for read in node.all_reads() if read.name in inputs):
            table = inputs[name]
            may_be_quarantine = table.update is None and owner_of(name) != name
            if may_be_quarantine and (owner := lake.open(owner_of(name))):
                table = owner
                if has_pending_commits(owner):
                    pending.append(name)
            states[name] = state_of(table)
        return cls(states, tuple(pending))

    @property
    def tables(self) -> list[str]:
        """The inputs, and every table that their rows are made from."""
        return sorted({table for name in self.states for table in self._sources_of(name)})

    def unapplied_by(self, lake: Lake, node: Node, state: State) -> list[Retraction]:
        """The retractions that an input has applied and the table with this `state` has not, oldest first."""
        applied = {retraction.update for retraction in state.retractions}
        # By each retraction's id: the copy that each input has of it.
        copies: dict[int, dict[str, Retraction]] = defaultdict(dict)
        for name, input_state in self.states.items():
            for retraction in input_state.retractions:
                if retraction.update not in applied:
                    copies[retraction.update][name] = retraction
        unapplied = [own_copy_of(node, state, copies[update]) for update in sorted(copies)]

        # Skip a retraction whose own table has since been dropped. Its rows are gone, and it reaches no other input.
        recorded = set()
        for table in {retraction.table for retraction in unapplied}:
            recorded |= {(table, own.update) for own in state_of(lake.open(table)).retractions}
        return [
            retraction
            for retraction in unapplied
            if (retraction.table, retraction.update) in recorded or self._is_out_of_sight(lake, retraction)
        ]

    def _is_out_of_sight(self, lake: Lake, retraction: Retraction) -> bool:
        """Whether the retraction comes from another lake, and began there in a table that this lake cannot see."""
        is_from_another_lake = any(map(lake.is_read_only, self.having(retraction)))
        return is_from_another_lake and not (lake.is_read_only(retraction.table) and lake.has_log(retraction.table))

    def having(self, retraction: Retraction) -> set[str]:
        """The inputs that have applied this retraction."""
        states = self.states.items()
        return {name for name, state in states if any(each.update == retraction.update for each in state.retractions)}

    def lacking(self, retraction: Retraction) -> set[str]:
        """The inputs that still have to apply this retraction, and the quarantines with a pending commit.

        The table waits for these. It applies a retraction only once, so no input may give it the retracted rows
        afterwards.
        """
        affected = {name for name in self.states if retraction.table in self._sources_of(name)}
        return (affected - self.having(retraction)) | set(self.pending_quarantines)

    def _sources_of(self, name: str) -> set[str]:
        """An input, and every table that its rows are made from."""
        return {name, *self.states[name].progress.upstream}


def own_copy_of(node: Node, state: State, copies: Mapping[str, Retraction]) -> Retraction:
    """The table's own copy of a retraction, given the `copies` that its inputs have, by the inputs' names.

    The copy removes no rows if the table cannot have got any of them, as when a file is withdrawn before it was read.
    """
    static_inputs = {read.name for read in node.all_reads() if not read.stream}
    streams = {read.name for read in node.streams()}
    for name, copy in copies.items():
        if not copy.removed:
            continue
        if copy.is_local:  # The rows stay in bronze, and leave only the tables that stream from the retracting one.
            if name in streams:
                return copy
            continue
        cursor = state.progress.inputs.get(name)
        is_unread = cursor is None or (cursor.batch or 0) < copy.removed.first_delivery
        streams_only_from_source = name == copy.table and name not in static_inputs
        if not (streams_only_from_source and is_unread):
            return copy
    return replace(next(iter(copies.values())), removed=RowIds())
