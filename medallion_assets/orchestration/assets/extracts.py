"""Extracts: the user's own assets upstream of a pipeline's tables, which a run of everything starts with."""

from collections.abc import Set
from typing import Any

import dagster as dg

# In the metadata of each of our tables.
DEFINED_AT = "defined_at"


def extracts_for(tables: Set[dg.AssetKey], graph: Any) -> set[dg.AssetKey]:
    """The search ends at a partitioned asset, which needs a partition to run, and at another pipeline's table."""
    found: set[dg.AssetKey] = set()
    waiting = list(tables) if graph else []
    while waiting:
        for key in graph.get(waiting.pop()).parent_keys - found:
            asset = graph.get(key)
            step = graph.assets_def_for_key(key) if asset.is_materializable else None
            if step and not asset.is_partitioned and not any(DEFINED_AT in spec.metadata for spec in step.specs):
                found |= asset.execution_set_asset_keys
                waiting += asset.execution_set_asset_keys
    return found


class WithExtracts(dg.AssetSelection):
    """Tables and their extracts. Which those are is known only once the user's definitions are merged with ours."""

    def __init__(self, tables: Set[dg.AssetKey]) -> None:
        self._tables = tables

    def resolve_inner(self, asset_graph: Any, allow_missing: bool) -> Set[dg.AssetKey]:
        return self._tables | extracts_for(self._tables, asset_graph)
