"""The bronze tables that a table's rows come from, and what their ledgers say about a delivery."""

from collections.abc import Mapping
from dataclasses import dataclass

from medallion_assets.catalog.layout.state_fields import State
from medallion_assets.catalog.state import state_of
from medallion_assets.update.planning.plan import Plan
from medallion_resources.delta.lake import Lake
from medallion_resources.sources.files.ledger import Delivery


@dataclass(frozen=True)
class Source:
    """A bronze table. It `is_direct` if the table takes its rows from it, and not from a table in between.

    Only then is a delivery of which no row has arrived known to have given none.
    """

    name: str
    state: State
    is_direct: bool

    @property
    def number(self) -> int:
        return self.state.loads.table_number

    def deliveries_after(self, batch: int) -> int:
        """At most how many deliveries it has after this batch."""
        loads = self.state.loads
        return min(loads.last_batch - batch, len(loads.deliveries)) if loads.has_ledger else loads.last_batch - batch

    def files_after(self, batch: int, returned: frozenset[tuple[int, int]]) -> dict[int, Delivery]:
        """The ledger's entries after this batch, and those that are `returned`, by their batch numbers."""
        earlier = {returned_batch for number, returned_batch in returned if number == self.number}
        return {each.batch: each for each in self.state.loads.deliveries if each.batch > batch or each.batch in earlier}


def sources_of(lake: Lake, plan: Plan) -> Mapping[int, Source]:
    """Return the bronze tables upstream, by their numbers."""
    sources = {}
    for name in {*plan.inputs, *plan.upstream.tables}:
        state = state_of(plan.inputs.get(name) or lake.open(name))
        if state.kind_name == "bronze":
            sources[state.loads.table_number] = Source(name, state, name in plan.node.followed_inputs)
    return sources
