"""A pipeline with its settings, as the Dagster resource that all its assets share."""

import contextlib
import os
import re
from collections.abc import Callable, Collection, Container, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import dagster as dg

from medallion_assets.catalog.last_failure import failed_upstream
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.run import Run
from medallion_assets.model.tables import asset_key
from medallion_assets.orchestration.runtime.liveness import heartbeat
from medallion_assets.service.refresh import refresh
from medallion_quality.errors import DefinitionError
from medallion_resources.delta.dry_run import dry_run_copy
from medallion_resources.delta.lake import Lake
from medallion_resources.engines.engine import Engine
from medallion_resources.errors import STORAGE_ERRORS, WrongSetting
from medallion_resources.storage.location import Location

AUTOMATIC_TAG = "medallion/automatic"
# A run that a person starts does not wait for files to settle, but for this long it sees whether they grow.
_WATCH_SECONDS = 2

# Told of each table as it starts (with None) and ends, by runs in this process.
observer: ContextVar[Callable[[Node, Outcome | None], None]] = ContextVar("observer", default=lambda *_: None)


@dataclass(frozen=True, eq=False)
class Project:
    """A pipeline, with the settings that `ma.definitions` was given. A relative lake starts at `folder`."""

    name: str
    pipeline: Pipeline
    folder: Path
    lake_setting: str | None
    engine_setting: str | None
    spark_settings: Mapping[str, str]
    settle_seconds: float
    samples: bool

    def lake(self, override: str | None = None) -> Lake:
        if override or (not self.lake_setting and os.environ.get("MEDALLION_LAKE")):
            return self.pipeline.lake_at(Location.parse(override or os.environ["MEDALLION_LAKE"]))
        return self.pipeline.lake_at(Location.parse(_value("lake", self.lake_setting) or "lake", str(self.folder)))

    def engine(self, override: str | None = None, lake: Lake | None = None) -> Engine:
        name = override or _value("engine", self.engine_setting)
        return Engine.chosen(name, self.spark_settings, self.pipeline.timezone, lake.schemes if lake else ())

    def op_name(self, table: str) -> str:
        return dagster_name(f"{self.name}__{table.replace('.', '__')}")


def _value(argument: str, setting: str | None) -> str | None:
    """A setting's text. That of a `dagster.EnvVar` is read when it is needed, as Dagster's resources do."""
    if not isinstance(setting, dg.EnvVar):
        return setting
    if not setting.get_value():
        raise WrongSetting(f"{argument}= names the environment variable {setting.env_var_name}, which is not set.")
    return setting.get_value()


def dagster_name(text: str) -> str:
    """The text in ASCII letters, digits and _, as Dagster needs. Other letters become numbers, to keep names apart."""
    in_ascii = "".join(c if c.isascii() else f"u{ord(c):04x}" for c in text)
    return re.sub(r"\W", "_", in_ascii)


class Session:
    """One Dagster run's lake and engine."""

    def __init__(self, project: Project, config: Mapping[str, Any], run: dg.DagsterRun | None) -> None:
        pipeline = project.pipeline
        settle = project.settle_seconds if run and AUTOMATIC_TAG in run.tags else 0
        lake = project.lake(config.get("lake"))
        engine = project.engine(config.get("engine"), lake)
        watch = min(_WATCH_SECONDS, project.settle_seconds)
        self.project = project
        self.run = Run(pipeline, lake, engine, run.run_id if run else "", settle, watch)
        self._full_refresh = {pipeline.find(name).name for name in config.get("full_refresh", ())}

    def refresh(
        self,
        node: Node,
        upstream_assets: str,
        obstacle: str | None,
        in_run: Container[dg.AssetKey],
        partitions: Sequence[str],
    ) -> Outcome:
        """Bring a table up to date. `in_run` are the assets that the run covers, and `partitions` its own."""
        pipeline = self.run.pipeline
        readers = pipeline.downstream([node.name])[1:] if node.name in pipeline.bronze else []
        derives_next = any(asset_key(name) in in_run for name in readers)
        is_full = node.name in self._full_refresh
        return self.operate(
            node, partial(refresh, self.run, node, is_full, upstream_assets, derives_next, partitions), obstacle
        )

    def operate(self, node: Node, operation: Callable[[], Outcome], obstacle: str | None) -> Outcome:
        """Do something to a table, unless it has to wait for the `obstacle` or for a failed table upstream."""
        with contextlib.suppress(*STORAGE_ERRORS):  # The operation is about to report it.
            if failed := failed_upstream(self.run.pipeline, self.run.lake, node.name):
                obstacle = f"{failed}, which has failed"
        if obstacle:
            skipped = Outcome(node.name, "skipped", message=f"waiting for {obstacle}", is_held_back=True)
            return self.observed(node, lambda: skipped)
        return self.observed(node, operation)

    @contextlib.contextmanager
    def rehearsing(self, written: Collection[str]) -> Iterator[None]:
        """For a while, work on copies of these tables, which are then thrown away."""
        real, nodes = self.run, self.run.pipeline.nodes

        def stores(names: Collection[str]) -> list[str]:
            """Those downstream come first, so that no copy has read further than the copy of its input has come."""
            own = [nodes[name] for name in reversed(nodes) if name in names]
            return [n for node in own for n in (*node.stores, node.quarantine_name, node.fixes_name)]

        read = [*stores(nodes), *real.pipeline.external]
        with dry_run_copy(real.lake, dict.fromkeys(stores(written)), read) as lake:
            self.run = replace(real, lake=lake, is_dry=True)
            try:
                yield
            finally:
                self.run = real

    def observed(self, node: Node, operation: Callable[[], Outcome]) -> Outcome:
        observer.get()(node, None)
        outcome = operation()
        observer.get()(node, outcome)
        return outcome


class ProjectResource(dg.ResourceDefinition):
    """The Dagster resource that starts a `Session` for each run."""

    def __init__(self, project: Project) -> None:
        self.project = project

        def start(context: dg.InitResourceContext) -> Iterator[Session]:
            try:
                session = Session(project, context.resource_config, context.run)
            except (DefinitionError, WrongSetting) as error:
                raise dg.Failure(str(error)) from None
            with heartbeat(context.instance, context.run):
                yield session

        def optional(kind: Any, description: str) -> dg.Field:
            return dg.Field(kind, is_required=False, description=description)

        schema = {
            "lake": optional(str, "Another lake for this run"),
            "engine": optional(dg.StringSource, "Another engine for this run"),
            "full_refresh": optional([str], "Tables to rebuild from their sources"),
        }
        super().__init__(start, schema, description="The lake and engine of a medallion pipeline")


def shared_resources(project_resource: str) -> dict[str, dg.ResourceDefinition]:
    """The run's own lake and engine, for users' assets to ask for."""

    def shared(part: str, description: str) -> dg.ResourceDefinition:
        return dg.ResourceDefinition(
            lambda context: getattr(getattr(context.resources, project_resource).run, part),
            required_resource_keys={project_resource},
            description=description,
        )

    return {
        f"{project_resource}_lake": shared("lake", "The pipeline's Delta tables"),
        f"{project_resource}_engine": shared("engine", "The pipeline's Spark session, started on first use"),
    }
