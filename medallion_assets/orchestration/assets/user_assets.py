"""What Dagster knows of the user's own assets and checks around a pipeline's tables.

A "guard" is a blocking asset check that is not one of the pipeline's rules, such as a user's check on the asset that
downloads files. Dagster heeds a blocking check only within the run that evaluates it. We hold back the tables behind
a failed guard in later runs too, until the guard passes.
"""

import functools
from collections.abc import Container

import dagster as dg

from medallion_assets.model.deps import asset_deps, table_named_by
from medallion_assets.model.node import Node
from medallion_assets.orchestration.runtime import dagster_internals
from medallion_assets.orchestration.runtime.dagster_internals import AssetGraph
from medallion_assets.orchestration.runtime.names import table_step_name
from medallion_assets.service.project import Project


class UserAssetsInDagster:
    """The service's `UserAssets`, answered from a Dagster instance. Without a `graph`, no guards are known."""

    def __init__(self, project: Project, instance: dg.DagsterInstance, graph: AssetGraph | None) -> None:
        self._instance = instance
        self._graph = graph
        self._guards = _guards_in(graph, project) if graph else ()

    def upstream_versions(self, node: Node) -> str:
        """A text that changes when a user's asset in the table's `deps` is materialized with new or unknown data.

        It is empty for an incremental table, which only new input rows can change.
        """
        if node.table.kind.is_incremental:
            return ""
        return " ".join(self._version_of(dep.asset_key) for dep in user_asset_deps(node))

    def guard_on(self, node: Node) -> str | None:
        """The first guard on the table itself, in words."""
        return next((describe_guard(key) for key in self._guards if key.asset_key == node.table.key), None)

    def made_tables(self) -> list[str]:
        """The names of all tables that some asset makes."""
        return [".".join(key.path) for key in self._graph.materializable()] if self._graph else []

    def guards_before(self, node: Node) -> list[dg.AssetCheckKey]:
        """The guards on the assets that the table depends on, directly or not."""
        if self._graph is None or not self._guards:
            return []
        upstream = self._graph.ancestors(node.table.key)
        return [key for key in self._guards if key.asset_key in upstream]

    def guard_in_the_way(self, node: Node) -> str | None:
        """The first guard that holds the table back because it has failed, in words."""
        failed = next((key for key in self.guards_before(node) if self._has_failed(key)), None)
        return f"{describe_guard(failed)}, which has failed" if failed else None

    def guard_about_to_run(self, node: Node, busy: Container[dg.AssetKey]) -> str | None:
        """The first guard upstream of the table whose asset is `busy` in another run, in words."""
        guards = [key for key in self.guards_before(node) if key.asset_key in busy]
        return f"{describe_guard(guards[0])}, which is about to run" if guards else None

    def _has_failed(self, guard: dg.AssetCheckKey) -> bool:
        evaluation = dagster_internals.last_evaluation(self._instance, guard)
        return bool(evaluation and not evaluation.passed and evaluation.severity == dg.AssetCheckSeverity.ERROR)

    def _version_of(self, asset: dg.AssetKey) -> str:
        """The data version that the asset last stated, or else the time of its last materialization."""
        event = self._instance.get_latest_materialization_event(asset)
        materialization = event.asset_materialization if event else None
        stated = dagster_internals.stated_data_version(materialization) if materialization else None
        if stated is not None:
            return stated
        return str(event.timestamp if event else None)


@functools.lru_cache(maxsize=8)
def _guards_in(graph: AssetGraph, project: Project) -> tuple[dg.AssetCheckKey, ...]:
    """All guards. Finding them goes through every step of the graph, so the steps of a run share the answer."""
    own_steps = {table_step_name(project, name) for name in project.pipeline.nodes}
    return tuple(key for step, key in graph.blocking_checks() if step not in own_steps)


def user_asset_deps(node: Node) -> list[dg.AssetDep]:
    """The user's own assets among the table's `deps`."""
    return [dep for dep in asset_deps(node.table) if not table_named_by(dep, node.inputs)]


def describe_guard(key: dg.AssetCheckKey) -> str:
    return f"the check {key.name} of {'.'.join(key.asset_key.path)}"
