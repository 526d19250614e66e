"""Which retractions a table has yet to apply, and whether it has to wait for an input first.

A *retraction* takes rows out of a table, or gives them back: a file is withdrawn, rows are erased, or a fix is undone.
It is recorded in that table's state. Each table downstream finds it in the state of an input, applies it, and records
its own copy. All copies have the id of the update that made the first.

A table may also have rows from a *former input*: one that it has read, and that today's definition does not. Such an
input may never be updated again, so the table looks for retractions in all that the input was made from, too.
"""

import contextlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from medallion_assets.catalog.layout.quarantine_columns import table_of_quarantine
from medallion_assets.catalog.layout.state_fields import Retraction, State
from medallion_assets.catalog.lineage.graph import Lineage, began_out_of_sight, original_of
from medallion_assets.catalog.state import state_of
from medallion_assets.model.node import Node
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.row_ids import RowIds
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import has_pending_commits
from medallion_resources.errors import STORAGE_ERRORS


@dataclass(frozen=True)
class Upstream:
    """The state of each input of one table. An input that is a quarantine has the state of the table that owns it."""

    states: Mapping[str, State]
    # The retractions that each input passes on, by their ids. Former inputs are among these inputs.
    passed_on: Mapping[str, Mapping[int, Retraction]]
    lineage: Lineage
    # The inputs that are quarantines with a pending commit, and so lack the rows of their table's last update.
    pending_quarantines: tuple[str, ...] = ()

    @classmethod
    def of(cls, lake: Lake, node: Node, inputs: Mapping[str, TableVersion]) -> Self:
        lineage = Lineage(lake)
        todays_inputs = dict.fromkeys(read.name for read in node.all_reads())
        states, pending = {}, []
        retractions: dict[str, Sequence[Retraction]] = {}
        for name in (name for name in todays_inputs if name in inputs):
            table, main_table = inputs[name], lineage.main_table(table_of_quarantine(name))
            may_be_companion = table.update is None and main_table != name
            if may_be_companion and (owner := lake.open(main_table)):
                table = owner
                if has_pending_commits(owner):
                    pending.append(name)
            states[name] = state_of(table)
            retractions[name] = states[name].retractions
            if table.update is None and lineage.is_made_by_sql(name):
                clear_of = lineage.entry(name).clear_of
                retractions[name] = [each for each in _all_upstream(lake, lineage, name) if each.update in clear_of]
        for name in lineage.reads(node.name):
            if name not in todays_inputs:
                retractions[name] = _all_upstream(lake, lineage, name)
        passed_on = {name: {each.update: each for each in found} for name, found in retractions.items()}
        return cls(states, passed_on, lineage, tuple(pending))

    @property
    def tables(self) -> list[str]:
        """Today's inputs, and every table that their rows are made from."""
        return sorted({table for name in self.states for table in self._sources_of(name)})

    def unapplied_by(self, lake: Lake, node: Node, state: State) -> list[Retraction]:
        """The retractions that an input passes on and the table with this `state` has not applied, oldest first."""
        applied = {retraction.update for retraction in state.retractions}
        # By each retraction's id: the copy that each input has of it.
        copies: dict[int, dict[str, Retraction]] = defaultdict(dict)
        for name, retractions in self.passed_on.items():
            for update in retractions.keys() - applied:
                copies[update][name] = retractions[update]
        unapplied = [own_copy_of(node, state, copies[update]) for update in sorted(copies)]
        # Skip a retraction whose own table has since been dropped. Its rows are gone, and it reaches no other input.
        return [
            retraction
            for retraction in unapplied
            if original_of(lake, retraction) or began_out_of_sight(lake, retraction, self.having(retraction))
        ]

    def having(self, retraction: Retraction) -> set[str]:
        """The inputs that pass this retraction on."""
        return {name for name, retractions in self.passed_on.items() if retraction.update in retractions}

    def behind(self, lake: Lake, unapplied: Sequence[Retraction], state: State) -> list[str]:
        """The inputs that the table with this `state` has to wait for.

        The table applies a retraction only once, so no input may give it the retracted rows afterwards. That holds
        for the `unapplied` retractions, and for an erasure that the table applied before it got a new input.
        """
        behind = set(self.pending_quarantines) if unapplied else set()
        for retraction in unapplied:
            behind |= self._lacking(retraction)
        for erasure in (each for each in state.retractions if each.erases):
            if (lacking := self._lacking(erasure)) and original_of(lake, erasure):
                behind |= lacking
        return sorted(behind)

    def _lacking(self, retraction: Retraction) -> set[str]:
        """Today's inputs that may still have the retraction's rows."""
        lacking = set()
        for name in self.states.keys() - self.having(retraction):
            is_in_lineage = retraction.erases and retraction.table in self.lineage.upstream(name)
            if is_in_lineage or retraction.table in self._sources_of(name):
                lacking.add(name)
        return lacking

    def _sources_of(self, name: str) -> set[str]:
        """An input, and every table that its rows are made from."""
        return {name, *self.states[name].progress.upstream}


def _all_upstream(lake: Lake, lineage: Lineage, name: str) -> list[Retraction]:
    """The retractions in a table and in all that it has ever been made from, each as it was first made.

    A table that cannot be read is passed over, so that it does not stop a table which no longer needs it.
    """
    copies: dict[int, Retraction] = {}
    found_in: dict[int, str] = {}
    for table in lineage.upstream(name):
        with contextlib.suppress(*STORAGE_ERRORS):
            for each in state_of(lake.open(table)).retractions:
                copies[each.update], found_in[each.update] = each, table
    originals = []
    for copy in copies.values():
        with contextlib.suppress(*STORAGE_ERRORS):
            if original := original_of(lake, copy):
                originals.append(original)
            elif began_out_of_sight(lake, copy, [found_in[copy.update]]):
                originals.append(copy)
    return originals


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
        has_given_rows = name in state.progress.upstream
        if name in node.data_inputs and name not in static_inputs | streams and not has_given_rows:
            continue  # Only a rule reads it.
        cursor = state.progress.inputs.get(name)
        is_unread = (cursor.batch or 0) < copy.removed.first_delivery if cursor else not has_given_rows
        streams_only_from_source = name == copy.table and name in streams - static_inputs
        if not (streams_only_from_source and is_unread):
            return copy
    return replace(next(iter(copies.values())), removed=RowIds())
