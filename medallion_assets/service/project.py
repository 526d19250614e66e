"""A project: a pipeline, together with the settings that say in which lake and on which engine it runs."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from medallion_assets.model.bundles.jobs import Job
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.run import Run
from medallion_assets.model.tables import catalog_name
from medallion_assets.service.continuous_groups import ContinuousGroup, GuardOn
from medallion_resources.delta.lake import Lake
from medallion_resources.engines.engine import Engine
from medallion_resources.errors import WrongSetting
from medallion_resources.storage.location import Location

# A run that a person starts does not wait for files to settle, but for this long it sees whether they grow.
_WATCH_SECONDS = 2
_SIDE_BY_SIDE = "MEDALLION_SIDE_BY_SIDE"


@dataclass(frozen=True)
class EnvironmentVariable:
    """A setting that is read from the environment each time that it is needed, and not when it is defined."""

    name: str


@dataclass(frozen=True)
class Overrides:
    """Other settings than the project's own, for one command or run: `--lake`, `--engine` and the like."""

    lake: str | None = None
    engine: str | None = None
    catalogs: Mapping[str, str] = field(default_factory=dict)
    skip_tasks: Sequence[str] = ()
    show_sensitive: bool = False

    @property
    def catalog_places(self) -> dict[str, Location]:
        return {catalog_name(name): Location.parse(place) for name, place in self.catalogs.items()}


@dataclass(frozen=True, eq=False)
class Project:
    """A pipeline, with the settings that `ma.definitions` was given."""

    name: str
    pipeline: Pipeline
    # The folder of the file that defines the project. A relative `lake_setting` starts there.
    folder: Path
    lake_setting: str | EnvironmentVariable | None
    engine_setting: str | EnvironmentVariable | None
    spark_settings: Mapping[str, str]
    # An automatic run leaves a file that changed more recently than this, because it may still be being written.
    settle_seconds: float
    # Whether values from rows may appear in what is recorded about a run: its checks, logs and errors.
    samples: bool
    # The place of each catalog that is outside the lake. A relative path starts at `folder`.
    catalog_settings: Mapping[str, str | EnvironmentVariable]
    # The jobs of the bundles that the tables come from, and the names of the tasks that those jobs pass over.
    jobs: Sequence[Job] = ()
    skipped_tasks: Sequence[str] = ()
    # The Apprise URL through which those jobs send mail. It may hold a password.
    mail_server: str | None = field(default=None, repr=False)
    # How many tables may be updated at a time. None leaves that to the environment, or else to the engine.
    side_by_side: int | None = None
    # The tables that an orchestrator updates continuously.
    continuous: Sequence[ContinuousGroup] = ()

    @property
    def tables_without_job(self) -> list[str]:
        """The tables that no job of a bundle names."""
        return [name for name in self.pipeline.nodes if not any(name in job.named_tables for job in self.jobs)]

    @property
    def automated_tables(self) -> list[str]:
        """The tables that our own sensors, schedule and continuous runs update. The others are left to their jobs."""
        automated = {*self.tables_without_job, *(name for group in self.continuous for name in group.tables)}
        return [name for name in self.pipeline.nodes if name in automated]

    def triggered_tables(self, guard_on: GuardOn) -> list[str]:
        """The automated tables that no continuous run updates, and for which the sensors and schedule launch runs."""
        continuous = {name for group in self.continuous for name in group.tables_in_run(self.pipeline, guard_on)}
        return [name for name in self.automated_tables if name not in continuous]

    def with_overrides(self, overrides: Overrides) -> "Project":
        """A copy of the project that has the overrides as its own settings."""
        places = {name: place.address for name, place in overrides.catalog_places.items()}
        return replace(
            self,
            lake_setting=Location.parse(overrides.lake).address if overrides.lake else self.lake_setting,
            engine_setting=overrides.engine or self.engine_setting,
            catalog_settings={**self.catalog_settings, **places},
            skipped_tasks=(*self.skipped_tasks, *overrides.skip_tasks),
        )

    def lake(self, overrides: Overrides | None = None) -> Lake:
        """The lake at the first of these that is given: an override, the setting, MEDALLION_LAKE, the folder `lake`."""
        overrides = overrides or Overrides()
        if overrides.lake:
            root = Location.parse(overrides.lake)
        elif setting := _read_setting("lake", self.lake_setting):
            root = Location.parse(setting, str(self.folder))
        elif from_environment := os.environ.get("MEDALLION_LAKE"):
            root = Location.parse(from_environment)
        else:
            root = Location.parse("lake", str(self.folder))
        places = overrides.catalog_places
        for catalog, given in self.catalog_settings.items():
            if catalog not in places and (place := _read_setting("catalogs", given)):
                places[catalog] = Location.parse(place, str(self.folder))
        return self.pipeline.lake_at(root, places)

    def engine(self, override: str | None = None, lake: Lake | None = None) -> Engine:
        """The engine, which starts on first use. With a `lake`, it is set up to reach that lake's storage."""
        name = override or _read_setting("engine", self.engine_setting)
        return Engine.chosen(name, self.spark_settings, self.pipeline.timezone, lake.schemes if lake else ())

    def lake_and_engine(self, overrides: Overrides) -> tuple[Lake, Engine]:
        lake = self.lake(overrides)
        return lake, self.engine(overrides.engine, lake)

    def new_run(self, run_id: str, overrides: Overrides, is_automatic: bool = False) -> Run:
        """A run of the pipeline. An automatic run is one that a sensor or schedule starts, and not a person."""
        lake, engine = self.lake_and_engine(overrides)
        settle_seconds = self.settle_seconds if is_automatic else 0
        watch_seconds = min(_WATCH_SECONDS, self.settle_seconds)
        return Run(
            self.pipeline,
            lake,
            engine,
            run_id,
            settle_seconds,
            watch_seconds,
            width=self._width(engine),
            show_sensitive=overrides.show_sensitive,
        )

    def _width(self, engine: Engine) -> int:
        if self.side_by_side:
            return self.side_by_side
        if from_environment := os.environ.get(_SIDE_BY_SIDE):
            return checked_width(from_environment, _SIDE_BY_SIDE)
        return engine.default_width


def checked_width(given: object, setting: str) -> int:
    """The number of tables to update side by side, as the user has given it in the `setting` of this name."""
    if not str(given).isdecimal() or int(str(given)) < 1:
        raise WrongSetting(f"{setting} takes how many tables to update at a time, and got {given!r}. Give 1 or more.")
    return int(str(given))


def _read_setting(argument: str, setting: str | EnvironmentVariable | None) -> str | None:
    if not isinstance(setting, EnvironmentVariable):
        return setting
    value = os.environ.get(setting.name)
    if not value:
        raise WrongSetting(f"{argument}= names the environment variable {setting.name}, which is not set.")
    return value
