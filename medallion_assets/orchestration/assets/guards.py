"""Guards: blocking checks upstream of a pipeline's tables that are not its own, such as a user's on an extract.

Dagster heeds a blocking check only within the run that evaluates it. Here it holds back later runs too.
"""

import dagster as dg

from medallion_assets.model.node import Node
from medallion_assets.orchestration.runtime import dagster_internals
from medallion_assets.orchestration.runtime.dagster_internals import AssetGraph
from medallion_assets.orchestration.runtime.resources import Project


class Guards:
    """The guards of one pipeline. `graph` is Dagster's asset graph of all definitions, or None if it is not known."""

    def __init__(self, project: Project, instance: dg.DagsterInstance, graph: AssetGraph | None) -> None:
        self._instance = instance
        self._graph = graph
        own_steps = {project.op_name(name) for name in project.pipeline.nodes}
        blocking_checks = graph.blocking_checks() if graph else ()
        self._keys = [key for step, key in blocking_checks if step not in own_steps]

    def on(self, node: Node) -> list[dg.AssetCheckKey]:
        return [key for key in self._keys if key.asset_key == node.table.key]

    def before(self, node: Node) -> list[dg.AssetCheckKey]:
        """Those on the assets that the table depends on, directly or not."""
        upstream = self._graph.ancestors(node.table.key) if self._graph and self._keys else ()
        return [key for key in self._keys if key.asset_key in upstream]

    def obstacle(self, node: Node) -> str | None:
        """The first guard that holds the table back, in words."""
        return next((f"{named(key)}, which has failed" for key in self.before(node) if self.has_failed(key)), None)

    def has_failed(self, key: dg.AssetCheckKey) -> bool:
        evaluation = dagster_internals.last_evaluation(self._instance, key)
        return bool(evaluation and not evaluation.passed and evaluation.severity == dg.AssetCheckSeverity.ERROR)


def named(key: dg.AssetCheckKey) -> str:
    return f"the check {key.name} of {'.'.join(key.asset_key.path)}"
