"""Refreshes and recoveries as Dagster runs in this process, so that Dagster records them like any other run."""

import contextlib
import os
import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import dagster as dg

from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.orchestration.assets.partitions import unpartitioned
from medallion_assets.orchestration.bundle_jobs.job import dagster_job
from medallion_assets.orchestration.in_process.finished import FinishedRun, finished_run
from medallion_assets.orchestration.in_process.opened import OpenedPipeline
from medallion_assets.orchestration.jobs.recovery_op import recovery_op, recovery_run_config
from medallion_assets.orchestration.runtime import dagster_internals
from medallion_assets.orchestration.runtime.dagster_internals import AssetGraph
from medallion_assets.orchestration.runtime.executor_internals import execute_side_by_side
from medallion_assets.orchestration.runtime.names import asset_keys_of
from medallion_assets.orchestration.runtime.resources import ProjectResource, observer
from medallion_assets.service.jobs.notes import tasks_left_out
from medallion_assets.service.masking.masks import mask_of
from medallion_assets.service.project import Overrides, Project
from medallion_assets.service.recovery import Recovery
from medallion_assets.service.runner import Observer
from medallion_quality.errors import DefinitionError

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def refresh_tables(
    opened: OpenedPipeline,
    overrides: Overrides,
    selected: Sequence[str],
    full_refresh: Sequence[str],
    progress: Observer,
) -> FinishedRun:
    """Update the `selected` tables, and rebuild those in `full_refresh`.

    If none is selected, every table is updated, and the user's own assets upstream and downstream are run too, except
    for partitioned ones.
    """
    nodes: dict[str, Node] = {}
    keys: set[dg.AssetKey] = set()
    resources = {}
    for project in opened.projects:
        wanted = Recovery.refreshing(project.pipeline, selected, full_refresh)
        if wanted.only:
            nodes |= {name: project.pipeline.nodes[name] for name in wanted.only}
            keys |= set(asset_keys_of(project, wanted.only))
            resources[project.name] = {"config": _resource_config(project, overrides) | {"full_refresh": wanted.tables}}
    job, graph = _job_and_graph(opened.defs)
    ours = dg.AssetSelection.assets(*keys)
    if not selected:
        around = graph.select(ours.upstream() | ours.downstream())
        keys |= {key for key in around if graph.step_of(key) and not graph.is_partitioned(key)}
    finished = _execute(opened, job, {"resources": resources}, [*keys], nodes, progress)
    if selected:
        notes = _own_assets_left_out(opened, graph, graph.select(ours.upstream(depth=1)))
    else:
        notes = [*tasks_left_out([job for project in opened.projects for job in project.jobs])]
    if not selected and any(project.continuous for project in opened.projects):
        notes.append("The pipeline is continuous, and this was one update. To keep it running, add --continuous.")
    return replace(finished, notes=notes)


def _own_assets_left_out(opened: OpenedPipeline, graph: AssetGraph, upstream: set[dg.AssetKey]) -> list[str]:
    """A note for each of the user's own assets among `upstream`, such as one that lands a selected table's files."""
    tables = {key for project in opened.projects for key in asset_keys_of(project, project.pipeline.nodes)}
    names = sorted(key.to_user_string() for key in upstream - tables if graph.step_of(key))
    return [f"Your asset {name} is upstream, and was not run: --select runs only tables." for name in names]


def run_job(
    opened: OpenedPipeline, overrides: Overrides, key: str, full_refresh: Sequence[str], progress: Observer
) -> FinishedRun:
    """Run the bundle's job with this key, and rebuild the tables in `full_refresh` when their tasks run."""
    project, job = opened.job(key)
    if outside := [name for name in full_refresh if name not in job.tables]:
        raise DefinitionError(f"The job {key} does not update {outside[0]}. Rebuild that table without --job.")
    _, graph = _job_and_graph(opened.defs)
    steps = dagster_job(project, job, graph)
    settings = _resource_config(project, overrides) | {"full_refresh": [*full_refresh]}
    nodes = {name: project.pipeline.nodes[name] for name in job.tables}
    config = {"resources": {project.name: {"config": settings}}}
    finished = _execute(opened, steps, config, None, nodes, progress, "its task was not run")
    passed_over = [task.name for task in job.all_tasks() if task.is_among(project.skipped_tasks)]
    return replace(finished, notes=[f"The task {name} was passed over." for name in passed_over])


def dry_run_refresh(
    opened: OpenedPipeline,
    overrides: Overrides,
    selected: Sequence[str],
    full_refresh: Sequence[str],
    progress: Observer,
) -> FinishedRun:
    """Find out what `refresh_tables` would do, on a copy of the tables. The user's own assets are not run."""
    total = FinishedRun("", {}, {}, is_dry=True)
    for project in opened.projects:
        wanted = Recovery.refreshing(project.pipeline, selected, full_refresh, dry_run=True)
        if wanted.only:
            part = recover(opened, project, overrides, wanted, progress)
            nodes, outcomes = total.nodes | part.nodes, total.outcomes | part.outcomes
            total = FinishedRun(part.run_id, nodes, outcomes, total.errors + part.errors, is_dry=True)
    return total


def recover(
    opened: OpenedPipeline, project: Project, overrides: Overrides, recovery: Recovery, progress: Observer
) -> FinishedRun:
    """Perform a recovery in a job with the same name and op as the one that has a form in Dagster's UI."""
    _, graph = _job_and_graph(opened.defs)
    op = recovery_op(project, graph, recovery)
    steps = dg.GraphDefinition(f"{project.name}_{recovery.operation}", node_defs=[op])
    job = steps.to_job(resource_defs={project.name: ProjectResource(project=project)})
    # Dagster stores the run's configuration, and a condition or an assignment may quote values from rows.
    lake, pipeline = project.lake(overrides), project.pipeline
    is_sensitive = any(mask_of(lake, pipeline.nodes[name]) for name in recovery.tables)
    may_quote_rows = project.samples and recovery.operation != "erase" and not is_sensitive
    stored = recovery if may_quote_rows else replace(recovery, where="", assignments=[])
    config = recovery_run_config(project, stored)
    config["resources"] = {project.name: {"config": _resource_config(project, overrides)}}
    scope = recovery.scope(pipeline, lake)
    nodes = {name: project.pipeline.nodes[name] for name in scope}
    return replace(_execute(opened, job, config, None, nodes, progress), is_dry=recovery.dry_run)


def _resource_config(project: Project, overrides: Overrides) -> dict[str, Any]:
    """The overrides as the configuration of the project's resource. A wrong one is refused before there is a run."""
    _ = project.lake(overrides).names
    project.engine(overrides.engine)
    return {name: value for name, value in asdict(overrides).items() if value}


def _execute(
    opened: OpenedPipeline,
    job: dg.JobDefinition,
    config: dict[str, Any],
    selection: list[dg.AssetKey] | None,
    nodes: dict[str, Node],
    progress: Observer,
    why_not_started: str | None = None,
) -> FinishedRun:
    outcomes: dict[str, Outcome] = {}

    def observe(node: Node, outcome: Outcome | None) -> None:
        if outcome:
            outcomes[node.name] = outcome
        progress(node, outcome)

    token = observer.set(observe)
    try:
        # Standard output is for the summary, so what a transform prints goes to standard error, beside the progress.
        with dagster_instance() as instance, contextlib.redirect_stdout(sys.stderr):
            result = execute_side_by_side(job, config | _QUIET, instance, selection)
    finally:
        observer.reset(token)
    return finished_run(result, opened.projects, nodes, outcomes, why_not_started)


def _job_and_graph(defs: dg.Definitions) -> tuple[dg.JobDefinition, AssetGraph]:
    """The job of all assets and their graph, with our tables unpartitioned so that a run is for whole tables.

    The other jobs and the sensors are left out, because resolving them would only cost time.
    """
    try:
        unpartitioned_tables = [*map(unpartitioned, defs.assets or ())]
        assets = dg.Definitions(assets=unpartitioned_tables, asset_checks=defs.asset_checks, resources=defs.resources)
        return dagster_internals.job_of_all_assets(assets), dagster_internals.graph_of_definitions(assets)
    except dg.DagsterError as error:
        raise DefinitionError(f"Dagster refuses the definitions: {error}") from None


def dagster_instance() -> dg.DagsterInstance:
    """Where Dagster records the run. With DAGSTER_HOME, the run shows in the UI and its alerts are sent."""
    if os.environ.get("DAGSTER_HOME"):
        return dg.DagsterInstance.get()
    return dg.DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}})
