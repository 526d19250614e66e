"""The views that a table joins to its own rows. What their rules reject may be another supplier's data."""

from medallion_assets.catalog.layout.state_fields import State
from medallion_assets.model.node import Node, Read


def joined_rules(node: Node) -> set[str]:
    """The names of the rules of the views that are joined in."""
    own = _own_reads(node)
    views = [read.view for read in node.all_reads() if read.view and read not in own]
    return {rule.name for view in views for rule in node.view_rules[view]}


def joined_schemas(node: Node, state: State) -> list[int]:
    """The numbers of the quarantine schemas whose rows were rejected by a view that is joined in."""
    own_keys = {read.key for read in _own_reads(node)}
    schemas = state.progress.quarantine_schemas
    return [number for number, schema in enumerate(schemas) if schema.is_static and schema.key not in own_keys]


def _own_reads(node: Node) -> list[Read]:
    """The reads that the table's rows come through: each flow's streams or, without any, its first input."""
    own = []
    for flow, reads in node.reads.items():
        streams = [read for read in node.all_reads(flow) if read.stream]
        own += streams
        while reads and not streams:
            own.append(reads[0])
            reads = reads[0].inputs
    return own
