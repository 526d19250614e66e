"""A run through Dagster, in this process."""

import contextlib
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from medallion_assets.cli.opening import Opened
from medallion_assets.model.graph import Node
from medallion_assets.orchestration.jobs import keys_of
from medallion_assets.orchestration.project import Project, observer, read_request
from medallion_assets.refresh.outcome import Outcome
from medallion_quality.errors import DefinitionError


@dataclass
class Finished:
    """A run that has ended, with each table's outcome. `errors` are those of steps that are not tables."""

    run_id: str
    nodes: dict[str, Node]
    outcomes: dict[str, Outcome]
    errors: list[str] = field(default_factory=list)


def execute(
    opened: Opened,
    settings: Mapping[str, str | None],
    requests: Mapping[Project, Mapping[str, Any]],
    selected: Sequence[str],
    watch: Callable[[Node, Outcome | None], None],
) -> Finished:
    """Update the `selected` tables, or those that the requests concern, or else all with the assets around them."""
    tables: dict[str, Node] = {}
    keys: set[dg.AssetKey] = set()
    is_recovery = any(request.keys() - {"full_refresh"} for request in requests.values())
    for project in opened.projects:
        project.lake(settings["lake"])  # A wrong setting is reported here, and not as a failed run.
        project.engine(settings["engine"])
        request = read_request(project.pipeline, requests.get(project, {}))
        scope = request.scope(project.pipeline) if project in requests or not is_recovery else []
        names = [name for name in scope if not selected or name in (*selected, *request.full_refresh)]
        tables |= {name: project.pipeline.nodes[name] for name in names}
        keys |= set(keys_of(project, names))
    job, graph = _job(opened.defs)
    if not selected and not is_recovery:
        ours = dg.AssetSelection.assets(*keys)
        around = (ours.upstream() | ours.downstream()).resolve(graph)
        keys |= {key for key in around if graph.get(key).is_materializable and not graph.get(key).is_partitioned}
    overrides = {key: value for key, value in settings.items() if value}
    resources = {
        p.name: {"config": {**overrides, **requests.get(p, {})}}
        for p in opened.projects
        if tables.keys() & p.pipeline.nodes
    }
    outcomes: dict[str, Outcome] = {}

    def observe(node: Node, outcome: Outcome | None) -> None:
        if outcome:
            outcomes[node.name] = outcome
        watch(node, outcome)

    token = observer.set(observe)
    try:
        # Standard output is for the summary, so what a transform prints goes beside the progress.
        with _instance() as instance, contextlib.redirect_stdout(sys.stderr):
            config = {"resources": resources, "loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
            result = job.execute_in_process(config, instance, raise_on_error=False, asset_selection=[*keys])
    finally:
        observer.reset(token)
    finished = Finished(result.run_id, tables, outcomes)
    _explain_the_rest(opened, finished, result)
    finished.outcomes = {name: outcomes[name] for name in tables}
    return finished


def _job(defs: dg.Definitions) -> tuple[dg.JobDefinition, Any]:
    """The job behind the UI's Materialize button. The other jobs and the sensors would only cost time to resolve."""
    try:
        assets = dg.Definitions(assets=defs.assets, asset_checks=defs.asset_checks, resources=defs.resources)
        return assets.resolve_implicit_global_asset_job_def(), assets.resolve_asset_graph()
    except dg.DagsterError as error:
        raise DefinitionError(f"Dagster refuses the definitions: {error}") from None


def _instance() -> dg.DagsterInstance:
    """Where Dagster records the run. With DAGSTER_HOME, it shows in the UI and its alerts are sent."""
    if os.environ.get("DAGSTER_HOME"):
        return dg.DagsterInstance.get()
    return dg.DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}})


def _explain_the_rest(opened: Opened, finished: Finished, result: dg.ExecuteInProcessResult) -> None:
    """Give an outcome to each table that reported none, and note the failures of other steps."""
    outcomes = finished.outcomes
    steps = {project.op_name(name): name for project in opened.projects for name in project.pipeline.nodes}
    for event in result.get_step_failure_events():
        error, name = event.step_failure_data.error, steps.get(event.step_key or "")
        cause = error and (error.cause or error)
        if name is None:
            finished.errors.append(f"{event.step_key} failed: {cause.message.strip() if cause else ''}")
        elif name not in outcomes or outcomes[name].status != "failed":
            stopped = error and error.cls_name in ("KeyboardInterrupt", "DagsterExecutionInterruptedError")
            fault = "was interrupted. Run again to go on." if stopped else f"met a fault in medallion-assets:\n{cause}"
            outcomes[name] = Outcome(name, "failed", message=f"{name} {fault}")
    for name, node in finished.nodes.items():
        if name not in outcomes:
            parents = [n for n in node.inputs if n in outcomes]
            failed = [n for n in parents if outcomes[n].status == "failed"]
            waiting = [n for n in parents if outcomes[n].status == "skipped" or outcomes[n].message]
            reason = "an asset upstream did not finish"
            if failed:
                reason = f"{failed[0]} failed"
            elif waiting:
                reason = f"waiting for {', '.join(waiting)}"
            outcomes[name] = Outcome(name, "skipped", message=reason)
    if not result.success and not finished.errors and all(o.status != "failed" for o in outcomes.values()):
        said = [event.message for event in result.all_events if event.is_failure or event.is_resource_init_failure]
        finished.errors.append(" ".join(filter(None, said)) or "The Dagster run failed.")
