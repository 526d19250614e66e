"""Extracts: the user's own Dagster assets upstream of a pipeline's tables, such as one that downloads files.

A run of everything starts with the extracts, so that the tables get the newest data.
"""

from collections.abc import Set

import dagster as dg

from medallion_assets.orchestration.runtime.dagster_internals import AssetGraph, SelectionFromGraph

# A metadata key that the asset of each of our tables has. It tells our assets from the user's own.
DEFINED_AT = "defined_at"


def extracts_for(tables: Set[dg.AssetKey], graph: AssetGraph | None) -> set[dg.AssetKey]:
    """The extracts that these tables depend on, directly or not. There are none if the graph is not known.

    The search upstream stops at a partitioned asset, which needs a partition to run, and at a table of any pipeline.
    """
    found: set[dg.AssetKey] = set()
    if graph is None:
        return found
    to_visit = list(tables)
    while to_visit:
        for key in graph.parents(to_visit.pop()) - found:
            step = graph.step_of(key)
            if step and not graph.is_partitioned(key) and not _is_ours(step):
                found |= graph.materialized_together(key)
                to_visit += graph.materialized_together(key)
    return found


def with_extracts(tables: Set[dg.AssetKey]) -> dg.AssetSelection:
    """Select these tables and their extracts, which are known only once the user's definitions are merged with ours."""
    return SelectionFromGraph(lambda graph: tables | extracts_for(tables, graph))


def _is_ours(step: dg.AssetsDefinition) -> bool:
    return any(DEFINED_AT in spec.metadata for spec in step.specs)
