"""The Dagster resources of a project. With the default name, their keys are:

- `medallion`, which gives our steps the `Session` of their run, and takes the run's configuration;
- `medallion_lake` and `medallion_engine`, which give that session's lake and engine to the user's own assets.

Dagster's UI shows the docstring of a resource's class as its description.
"""

import contextlib
import time
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, replace

import dagster as dg
from pydantic import Field

from medallion_assets.model.run import Run
from medallion_assets.orchestration.runtime.liveness import heartbeat
from medallion_assets.orchestration.runtime.names import AUTOMATIC_TAG, NOT_BEFORE_TAG
from medallion_assets.service.project import Overrides, Project
from medallion_assets.service.runner import Observer, Runner, UserAssets
from medallion_quality.errors import DefinitionError
from medallion_resources.delta.lake import Lake
from medallion_resources.engines.engine import Engine
from medallion_resources.errors import WrongSetting

# Follows the tables of the runs in this process. The command line sets it, to show progress and to get the outcomes.
observer: ContextVar[Observer | None] = ContextVar("observer", default=None)


@dataclass(frozen=True)
class Session:
    """What the steps of one Dagster run share: the lake and engine in `run`, and the tables that are to be rebuilt."""

    run: Run
    full_refresh: frozenset[str]
    # The names of the tasks that a bundle's job passes over.
    skipped_tasks: frozenset[str]

    def runner(self, user_assets: UserAssets) -> Runner:
        return Runner(self.run, user_assets, observer.get())


class ProjectResource(dg.ConfigurableResource[Session]):
    """The lake and engine of a medallion pipeline"""

    project: dg.ResourceDependency[Project]
    lake: str | None = Field(default=None, description="Another lake for this run")
    engine: str | None = Field(default=None, description="Another engine for this run")
    catalogs: dict[str, str] | None = Field(default=None, description="The places of catalogs, by name, for this run")
    full_refresh: list[str] | None = Field(default=None, description="Tables to rebuild from their sources")
    skip_tasks: list[str] | None = Field(default=None, description="Tasks that a bundle's job is to pass over")
    show_sensitive: bool = Field(default=False, description="Write the values of sensitive columns to exported sheets")

    @contextlib.contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Session]:
        run_id = context.run.run_id if context.run else ""
        is_automatic = context.run is not None and AUTOMATIC_TAG in context.run.tags
        try:
            overrides = Overrides(self.lake, self.engine, self.catalogs or {}, show_sensitive=self.show_sensitive)
            run = self.project.new_run(run_id, overrides, is_automatic)
            rebuilt = frozenset(run.pipeline.find(name).name for name in self.full_refresh or ())
        except (DefinitionError, WrongSetting) as error:
            raise dg.Failure(str(error)) from None
        is_seen_in_dagster = observer.get() is None or bool(context.instance and not context.instance.is_ephemeral)
        run = replace(run, wants_column_lineage=is_seen_in_dagster)
        with heartbeat(context.instance, context.run):
            if context.run:
                _wait_until_due(context.run, run)
            yield Session(run, rebuilt, frozenset([*self.project.skipped_tasks, *(self.skip_tasks or ())]))


def _wait_until_due(dagster_run: dg.DagsterRun, run: Run) -> None:
    """Wait for the time in the run's tag, if it has one. A run of silver or gold tables starts the engine meanwhile."""
    due_at = float(dagster_run.tags.get(NOT_BEFORE_TAG, 0))
    selected = dagster_run.asset_selection or ()
    if time.time() < due_at and any(run.pipeline.nodes[name].table.key in selected for name in run.pipeline.derived):
        with contextlib.suppress(Exception):  # The table that needs the engine meets any fault again, and reports it.
            _ = run.engine.spark
    while (seconds := due_at - time.time()) > 0:
        time.sleep(seconds)


class LakeResource(dg.ConfigurableResource[Lake]):
    """The pipeline's Delta tables"""

    session: dg.ResourceDependency[Session]

    def create_resource(self, context: dg.InitResourceContext) -> Lake:
        return self.session.run.lake


class EngineResource(dg.ConfigurableResource[Engine]):
    """The pipeline's Spark session, started on first use"""

    session: dg.ResourceDependency[Session]

    def create_resource(self, context: dg.InitResourceContext) -> Engine:
        return self.session.run.engine


def session_of(project: Project, context: dg.AssetExecutionContext | dg.OpExecutionContext) -> Session:
    """The session of the run that a step is in. The step must require the resource that has the project's name."""
    session: Session = getattr(context.resources, project.name)
    return session


def session_dependency(project: Project) -> dg.ResourceDefinition:
    """The value for another resource's `session` field: the session that the run's own steps have.

    Given the `ProjectResource` itself, Dagster would start a second session, without the run's configuration.
    """
    return dg.ResourceDefinition(
        lambda context: getattr(context.resources, project.name), required_resource_keys={project.name}
    )
