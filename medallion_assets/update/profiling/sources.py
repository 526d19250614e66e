"""The bronze tables that a table's rows come from, and what their ledgers say about a delivery."""

from collections.abc import Mapping
from dataclasses import dataclass

from medallion_assets.catalog.layout.state_fields import State
from medallion_assets.catalog.state import state_of
from medallion_assets.model.node import Node, Read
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

    def files_after(self, batch: int, returned: frozenset[tuple[int, int]]) -> dict[int, Delivery]:
        """The ledger's entries after this batch, and those that are `returned`, by their batch numbers."""
        earlier = {returned_batch for number, returned_batch in returned if number == self.number}
        return {each.batch: each for each in self.state.loads.deliveries if each.batch > batch or each.batch in earlier}


def sources_of(lake: Lake, plan: Plan) -> Mapping[int, Source]:
    """Return the bronze tables upstream, by their numbers."""
    direct, sources = _followed_inputs(plan.node), {}
    for name in {*plan.inputs, *plan.upstream.tables}:
        state = state_of(plan.inputs.get(name) or lake.open(name))
        if state.kind_name == "bronze":
            sources[state.loads.table_number] = Source(name, state, name in direct)
    return sources


def _followed_inputs(node: Node) -> set[str]:
    """The inputs that the table's rows are traced to: each flow's streams or, if it has none, its first input."""
    followed = []
    for flow, reads in node.reads.items():
        if not flow.once:
            followed += node.streams(flow) or [_first_table(read) for read in reads[:1]]
    return {read.name for read in followed if not read.options.change_feed}


def _first_table(read: Read) -> Read:
    return _first_table(read.inputs[0]) if read.inputs else read
