"""A run through Dagster, in this process."""

import contextlib
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import dagster as dg

from medallion_assets.cli.opening import Opened
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.orchestration.assets.events import FAILED_TABLES
from medallion_assets.orchestration.assets.partitions import unpartitioned
from medallion_assets.orchestration.jobs.pipeline_jobs import keys_of
from medallion_assets.orchestration.jobs.recovery_op import op_name, recovery_op, run_config
from medallion_assets.orchestration.runtime import dagster_internals
from medallion_assets.orchestration.runtime.dagster_internals import AssetGraph
from medallion_assets.orchestration.runtime.resources import Project, ProjectResource, observer
from medallion_assets.service.recovery import Recovery
from medallion_quality.errors import DefinitionError

Settings = Mapping[str, str | None]
# Told of each table as it starts (with None) and ends.
Watch = Callable[[Node, Outcome | None], None]


@dataclass
class Finished:
    """A run that has ended, with each table's outcome. `errors` are those of steps that are not tables."""

    run_id: str
    nodes: dict[str, Node]
    outcomes: dict[str, Outcome]
    errors: list[str] = field(default_factory=list)
    is_dry: bool = False


def refresh_tables(
    opened: Opened, settings: Settings, selected: Sequence[str], full_refresh: Sequence[str], watch: Watch
) -> Finished:
    """Update the `selected` tables and those to rebuild, or else all, with the assets around them."""
    tables: dict[str, Node] = {}
    keys: set[dg.AssetKey] = set()
    resources = {}
    for project in opened.projects:
        nodes = project.pipeline.nodes
        names = [name for name in nodes if not selected or name in (*selected, *full_refresh)]
        tables |= {name: nodes[name] for name in names}
        keys |= set(keys_of(project, names))
        if names:
            rebuilt = [name for name in full_refresh if name in nodes]
            resources[project.name] = {"config": {**_overrides(project, settings), "full_refresh": rebuilt}}
    job, graph = _job(opened.defs)
    if not selected:
        ours = dg.AssetSelection.assets(*keys)
        around = graph.select(ours.upstream() | ours.downstream())
        keys |= {key for key in around if graph.step_of(key) and not graph.is_partitioned(key)}
    return _execute(opened, job, {"resources": resources}, [*keys], tables, watch)


def recover(opened: Opened, project: Project, settings: Settings, recovery: Recovery, watch: Watch) -> Finished:
    """Do what the recovery's job does."""
    _, graph = _job(opened.defs)
    steps = dg.GraphDefinition(
        f"{project.name}_{recovery.operation}", node_defs=[recovery_op(project, graph, recovery)]
    )
    job = steps.to_job(resource_defs={project.name: ProjectResource(project)})
    may_quote = project.samples and recovery.operation != "erase"
    stored = recovery if may_quote else replace(recovery, where="", assignments=[])
    config = run_config(project, stored) | {"resources": {project.name: {"config": _overrides(project, settings)}}}
    tables = {name: project.pipeline.nodes[name] for name in recovery.scope(project.pipeline)}
    return replace(_execute(opened, job, config, None, tables, watch), is_dry=recovery.dry_run)


def rehearse_refresh(
    opened: Opened, settings: Settings, selected: Sequence[str], full_refresh: Sequence[str], watch: Watch
) -> Finished:
    """What `refresh_tables` would do to the tables. The user's own assets are not run."""
    finished = Finished("", {}, {}, is_dry=True)
    for project in opened.projects:
        names = [name for name in project.pipeline.nodes if not selected or name in (*selected, *full_refresh)]
        if names:
            rebuilt = [name for name in full_refresh if name in names]
            part = recover(
                opened, project, settings, Recovery("full_refresh", rebuilt, dry_run=True, only=names), watch
            )
            nodes, outcomes = finished.nodes | part.nodes, finished.outcomes | part.outcomes
            finished = Finished(part.run_id, nodes, outcomes, finished.errors + part.errors, is_dry=True)
    return finished


def _overrides(project: Project, settings: Settings) -> dict[str, str]:
    """A wrong setting is reported here, and not as a failed run."""
    project.lake(settings["lake"])
    project.engine(settings["engine"])
    return {key: value for key, value in settings.items() if value}


def _execute(
    opened: Opened,
    job: dg.JobDefinition,
    config: dict[str, Any],
    selection: list[dg.AssetKey] | None,
    tables: dict[str, Node],
    watch: Watch,
) -> Finished:
    outcomes: dict[str, Outcome] = {}

    def observe(node: Node, outcome: Outcome | None) -> None:
        if outcome:
            outcomes[node.name] = outcome
        watch(node, outcome)

    token = observer.set(observe)
    try:
        # Standard output is for the summary, so what a transform prints goes beside the progress.
        with _instance() as instance, contextlib.redirect_stdout(sys.stderr):
            quiet = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
            result = job.execute_in_process(config | quiet, instance, raise_on_error=False, asset_selection=selection)
    finally:
        observer.reset(token)
    finished = Finished(result.run_id, tables, outcomes)
    _explain_the_rest(opened, finished, result)
    finished.outcomes = {name: outcomes[name] for name in tables}
    return finished


def _job(defs: dg.Definitions) -> tuple[dg.JobDefinition, AssetGraph]:
    """The job behind the UI's Materialize button. The other jobs and the sensors would only cost time to resolve."""
    try:
        whole = [*map(unpartitioned, defs.assets or ())]
        assets = dg.Definitions(assets=whole, asset_checks=defs.asset_checks, resources=defs.resources)
        return dagster_internals.job_of_all_assets(assets), dagster_internals.graph_of_definitions(assets)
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
    if unfinished := next((name for name in finished.nodes if name not in outcomes), None):
        steps |= {op_name(project): unfinished for project in opened.projects}
    for event in (each for each in result.all_events if each.is_step_failure):
        failure = dagster_internals.step_failure(event)
        name = steps.get(failure.step)
        if FAILED_TABLES in failure.metadata:
            continue  # The outcomes say why.
        if name is None:
            finished.errors.append(f"{failure.step} failed: {failure.message}")
        elif failure.is_blocked_by_check:
            outcomes[name] = Outcome(name, "failed", message=f"{name} is still blocked. `medallion status` says why.")
        else:
            stopped, cause = failure.was_interrupted, failure.with_stack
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
