"""Which amendments have reached a table's inputs, and whether all of its inputs have them."""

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
from medallion_resources.delta.update import unsettled


@dataclass(frozen=True)
class Upstream:
    """The state of each table whose rows a table reads. For a quarantine, it is that of its table."""

    states: Mapping[str, State]
    # Quarantines that are still owed their table's last update.
    unsettled: tuple[str, ...] = ()

    @classmethod
    def of(cls, lake: Lake, node: Node, inputs: Mapping[str, TableVersion]) -> Self:
        states, owed = {}, []
        for name in dict.fromkeys(read.name for read in node.all_reads() if read.name in inputs):
            table = inputs[name]
            if table.update is None and owner_of(name) != name and (owner := lake.open(owner_of(name))):
                table = owner
                owed += [name] if unsettled(owner) else []
            states[name] = state_of(table)
        return cls(states, tuple(owed))

    @property
    def tables(self) -> list[str]:
        return sorted({table for name in self.states for table in self._sources_of(name)})

    def unseen_by(self, lake: Lake, node: Node, state: State) -> list[Retraction]:
        """The amendments that the table has yet to take up, each as it bears on that table."""
        seen = {each.update for each in state.retractions}
        copies: dict[int, dict[str, Retraction]] = defaultdict(dict)
        for name, source in self.states.items():
            for each in (each for each in source.retractions if each.update not in seen):
                copies[each.update][name] = each
        unseen = [as_it_reaches(node, state, copies[update]) for update in sorted(copies)]
        # One of a table that has since been dropped is about rows that are gone, and would reach no other input.
        made = {table: state_of(lake.open(table)).retractions for table in {each.table for each in unseen}}
        return [each for each in unseen if any(own.update == each.update for own in made[each.table])]

    def having(self, retraction: Retraction) -> set[str]:
        """The inputs that have taken it up."""
        states = self.states.items()
        return {name for name, state in states if any(each.update == retraction.update for each in state.retractions)}

    def lacking(self, retraction: Retraction) -> set[str]:
        """The inputs that it has yet to reach. A table waits for those, so that it takes it up once and for all."""
        reached = {name for name in self.states if retraction.table in self._sources_of(name)}
        return reached - self.having(retraction) | set(self.unsettled)

    def _sources_of(self, name: str) -> set[str]:
        """An input, and every table that its rows are made from."""
        return {name, *self.states[name].progress.upstream}


def as_it_reaches(node: Node, state: State, copies: Mapping[str, Retraction]) -> Retraction:
    """One amendment, from the copy that each of these inputs has. It removes nothing if the rows never came here."""
    whole = {read.name for read in node.all_reads() if not read.stream}
    streams = {read.name for read in node.streams()}
    for name, copy in copies.items():
        if not copy.removed or (copy.is_local and name not in streams):
            continue
        cursor = state.progress.inputs.get(name)
        is_unread = cursor is None or (cursor.batch or 0) < copy.removed.first_delivery
        if copy.is_local or name != copy.table or name in whole or not is_unread:
            return copy
    return replace(next(iter(copies.values())), removed=RowIds())
