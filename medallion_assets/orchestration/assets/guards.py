"""Guards: blocking checks upstream of a pipeline's tables that are not its own, such as a user's on an extract.

Dagster heeds a blocking check only within the run that evaluates it. Here it holds back later runs too.
"""

from typing import Any

import dagster as dg

from medallion_assets.model.node import Node
from medallion_assets.orchestration.runtime.resources import Project


class Guards:
    """The guards of one pipeline. `graph` is Dagster's asset graph of all definitions, or None if it is not known."""

    def __init__(self, project: Project, instance: dg.DagsterInstance, graph: Any) -> None:
        self._instance = instance
        self._graph = graph
        own_steps = {project.op_name(name) for name in project.pipeline.nodes}
        self._keys: list[dg.AssetCheckKey] = []
        for step in graph.assets_defs if graph else ():
            if step.is_executable and step.node_def.name not in own_steps:
                self._keys += [spec.key for spec in step.check_specs if spec.blocking]

    def on(self, node: Node) -> list[dg.AssetCheckKey]:
        return [key for key in self._keys if key.asset_key == node.table.key]

    def before(self, node: Node) -> list[dg.AssetCheckKey]:
        """Those on the assets that the table depends on, directly or not."""
        upstream = self._graph.get_ancestor_asset_keys(node.table.key) if self._keys else ()
        return [key for key in self._keys if key.asset_key in upstream]

    def obstacle(self, node: Node) -> str | None:
        """The first guard that holds the table back, in words."""
        return next((f"{named(key)}, which has failed" for key in self.before(node) if self.has_failed(key)), None)

    def has_failed(self, key: dg.AssetCheckKey) -> bool:
        summary = self._instance.event_log_storage.get_asset_check_summary_records([key])[key]
        record = summary.last_completed_check_execution_record
        evaluation = record.evaluation if record else None
        return bool(evaluation and not evaluation.passed and evaluation.severity == dg.AssetCheckSeverity.ERROR)


def named(key: dg.AssetCheckKey) -> str:
    return f"the check {key.name} of {'.'.join(key.asset_key.path)}"


def whole_graph(job: dg.JobDefinition) -> Any:
    """The graph that an asset job was selected from. Its own lacks the checks that were not selected."""
    graph: Any = job.asset_layer.asset_graph
    return graph.source_asset_graph
