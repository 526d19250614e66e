"""How each kind of table is kept. A new kind is a value in `model.kinds`, and a strategy here."""

from typing import Any

from medallion_assets.ingest.bronze import LoadedStrategy
from medallion_assets.model import kinds
from medallion_assets.model.node import Node
from medallion_assets.update.kinds.appended import AppendedStrategy
from medallion_assets.update.kinds.derived import DerivedStrategy
from medallion_assets.update.kinds.keyed import KeyedStrategy
from medallion_assets.update.kinds.recomputed import RecomputedKeyedStrategy, RecomputedStrategy
from medallion_assets.update.kinds.snapshotted import SnapshotStrategy, WholeSnapshotStrategy
from medallion_assets.update.kinds.strategy import Strategy


def strategy_of(node: Node) -> Strategy[Any]:
    kind = node.table.kind
    return LoadedStrategy(node, kind.source) if isinstance(kind, kinds.Loaded) else derived_strategy_of(node)


def derived_strategy_of(node: Node) -> DerivedStrategy:
    """For a table that is made by flows."""
    match node.table.kind:
        case kinds.RecomputedKeyed(versions=versions):
            return RecomputedKeyedStrategy(node, versions)
        case kinds.Snapshotted(versions=versions, reads_whole=reads_whole):
            return WholeSnapshotStrategy(node, versions) if reads_whole else SnapshotStrategy(node, versions)
        case kinds.Keyed(versions=versions):
            return KeyedStrategy(node, versions)
        case kinds.Appended():
            return AppendedStrategy(node)
        case kinds.Recomputed():
            return RecomputedStrategy(node)
    raise TypeError(f"{node.name} is not made by flows")
