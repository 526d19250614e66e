"""Which writer a table has."""

from medallion_assets.model.kinds import Keyed, Snapshotted
from medallion_assets.model.node import Node
from medallion_assets.update.writers.append import AppendWriter
from medallion_assets.update.writers.merge import MergeWriter
from medallion_assets.update.writers.replace import ReplaceWriter
from medallion_assets.update.writers.snapshot import SnapshotWriter
from medallion_assets.update.writers.writer import Writer


def writer_of(node: Node) -> Writer:
    """The writer of a silver or gold table. A keyed table that is recomputed merges its changes into an empty table."""
    kind = node.table.kind
    if isinstance(kind, Snapshotted):
        return SnapshotWriter(node, kind)
    if isinstance(kind, Keyed):
        return MergeWriter(node, kind.versions)
    if kind.is_incremental:
        return AppendWriter(node)
    return ReplaceWriter(node)
