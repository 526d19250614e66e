"""`ma.definitions`: a pipeline as plain Dagster definitions."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import dagster as dg

from medallion_assets.frontends.lakeflow.jobs.reading import jobs_of
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.source_location import PipelineIdentity, caller, defining_file
from medallion_assets.model.tables import catalog_name
from medallion_assets.orchestration.alerts.sensor import Alerts, alert_sensor
from medallion_assets.orchestration.assets.io_manager import TableReaderResource
from medallion_assets.orchestration.assets.tables import table_assets
from medallion_assets.orchestration.automation.schedules import schedules
from medallion_assets.orchestration.automation.sensors import sensors
from medallion_assets.orchestration.bundle_jobs.definitions import bundle_definitions
from medallion_assets.orchestration.continuous.choosing import continuous_groups
from medallion_assets.orchestration.continuous.job import continuous_job
from medallion_assets.orchestration.continuous.sensor import continuous_sensor
from medallion_assets.orchestration.jobs.pipeline_jobs import make_jobs
from medallion_assets.orchestration.runtime import dagster_internals
from medallion_assets.orchestration.runtime.executor_internals import side_by_side_executor
from medallion_assets.orchestration.runtime.resources import (
    EngineResource,
    LakeResource,
    ProjectResource,
    session_dependency,
)
from medallion_assets.orchestration.storage_configs import register_storage
from medallion_assets.service.jobs.notes import require_tasks
from medallion_assets.service.project import EnvironmentVariable, Overrides, Project, checked_width
from medallion_quality.errors import DefinitionError
from medallion_quality.time_zones import is_known_zone

if TYPE_CHECKING:
    from dagster_pyspark import LazyPySparkResource, PySparkResource

_DEFAULT_NAME = "medallion"
_overrides: ContextVar[Overrides | None] = ContextVar("overrides", default=None)
_MAIL_SERVER = "MEDALLION_MAIL_SERVER"


class _DefaultCron(str):
    """A schedule that the user has not chosen, and that so leaves a bundle's own schedules as they are."""


HOURLY = _DefaultCron("0 * * * *")


def definitions(
    tables: Iterable[object],
    *,
    lake: str | os.PathLike[str] | None = None,
    catalogs: Mapping[str, str | os.PathLike[str]] | None = None,
    storage: Mapping[str, dg.Config] | None = None,
    engine: "str | PySparkResource | LazyPySparkResource | None" = None,
    spark_config: Mapping[str, object] | None = None,
    timezone: str = "UTC",
    schedule: str | None = HOURLY,
    maintenance_schedule: str | None = "30 3 * * *",
    continuous: bool | None = None,
    sensor_seconds: int = 10,
    settle_seconds: float = 15,
    alerts: Alerts | None = None,
    skip_tasks: Sequence[str] = (),
    samples: bool = True,
    side_by_side: int | None = None,
    name: str = _DEFAULT_NAME,
    executor: dg.ExecutorDefinition | None = side_by_side_executor,
    _defined_in: Path | None = None,
) -> dg.Definitions:
    """Make the assets, checks, jobs, sensors and schedules of a pipeline, as a plain `dagster.Definitions`.

        defs = ma.definitions([raw_orders, orders, revenue], timezone="Europe/Oslo")

    Tables from a bundle bring its jobs, which update them in place of the sensors and the hourly schedule.

    Args:
        tables: The pipeline's tables. A table that one of them has as an input is included too, unless the input is
            only a name.
        lake: Where the tables are stored: a folder, `s3://…`, `abfss://…`, or a `dg.EnvVar` that holds one. By default
            `MEDALLION_LAKE`, or else the folder `lake` beside the calling file. `--lake` overrides it.
        catalogs: The place of each catalog that is outside the lake, as in `{"prod": "s3://company/lake"}`. A place may
            be a `dg.EnvVar`. `--catalog` overrides it.
        storage: dagster-deltalake's `S3Config` or `AzureConfig`, by address, for each bucket or account that the
            environment's settings do not cover.
        engine: `"spark"`, `"sail"`, `"spark://…"`, `"sc://…"`, or a `dg.EnvVar` that holds one. Your own
            `PySparkResource` means Spark with its settings. By default `MEDALLION_ENGINE`, or else Spark. `--engine`
            overrides it.
        spark_config: Any Spark settings, such as `{"spark.driver.memory": "8g"}`. Merged pipelines each keep their own
            `spark.sql.` settings and time zone.
        timezone: The time zone of Spark's session and of the schedules.
        schedule: When to run everything, in cron's notation, or `None` for never. A schedule that you give replaces the
            times of a bundle's jobs.
        maintenance_schedule: When to compact and clean up, in cron's notation, or `None` for never.
        continuous: `True` updates the tables as data arrives, in one run that does not end. By default that is done for
            the pipelines and jobs that a bundle calls continuous, and with `False` for none.
        sensor_seconds: How often the sensors look for work.
        settle_seconds: Automatic runs and continuous mode wait until a file has not changed for this long, unless the
            file is known to be complete.
        alerts: Where to send alerts, as `ma.Alerts(…)`.
        skip_tasks: The tasks that a bundle's jobs skip, such as notebooks, each as `"task"` or `"job.task"`.
        samples: `False` keeps values from rows out of Dagster's checks, logs and errors. The command line still shows
            them.
        side_by_side: How many independent tables are updated at a time. By default `MEDALLION_SIDE_BY_SIDE`, or else a
            number that suits the engine.
        name: The name under which the pipeline owns its tables in the lake. It also prefixes the jobs, sensors and
            resources, so give each pipeline its own name before you merge two.
        executor: The executor of the pipeline's jobs. The default runs all steps in one process, which starts Spark
            once. Pass `None` to merge with definitions that set their own executor.
    """
    if not is_known_zone(timezone):
        raise DefinitionError(f"timezone={timezone!r} is unknown. Use a name such as 'Europe/Oslo'.")
    register_storage(storage or {})
    if engine is not None and not isinstance(engine, str):
        spark_config = {**_spark_config_of(engine), **(spark_config or {})}
        engine = str(spark_config.pop("spark.remote", "spark"))
    spark_settings = {}
    for key, value in (spark_config or {}).items():
        spark_settings[key] = str(value).lower() if isinstance(value, bool) else str(value)
    pipeline = Pipeline([*tables], timezone)
    pipeline.identity = _identity(pipeline, name, _defined_in or defining_file())
    project = Project(
        name=name,
        pipeline=pipeline,
        folder=caller().folder,
        lake_setting=_setting(os.fspath(lake) if lake else None),
        engine_setting=_setting(engine),
        spark_settings=spark_settings,
        settle_seconds=settle_seconds,
        samples=samples,
        side_by_side=None if side_by_side is None else checked_width(side_by_side, "side_by_side="),
        catalog_settings=_catalog_settings(catalogs or {}),
        jobs=jobs_of(pipeline),
        skipped_tasks=[skip_tasks] if isinstance(skip_tasks, str) else [*skip_tasks],
        mail_server=_mail_server(alerts),
    )
    require_tasks(project.jobs, project.skipped_tasks)
    project = project.with_overrides(_overrides.get() or Overrides())
    own_cron = None if isinstance(schedule, _DefaultCron) else schedule
    project = replace(project, continuous=continuous_groups(project, continuous, has_own_cron=bool(own_cron)))
    jobs = make_jobs(project, executor or side_by_side_executor)
    all_sensors = list(sensors(project, jobs, sensor_seconds))
    all_jobs = jobs.all
    for group in project.continuous:
        job = continuous_job(project, group, sensor_seconds)
        all_jobs.append(job)
        all_sensors.append(continuous_sensor(project, group, job, sensor_seconds))
    if alerts and (alerts.urls or alerts.callback):
        all_sensors.append(alert_sensor(project, alerts, sensor_seconds))
    own = dg.Definitions(
        assets=[table_assets(project, node) for node in pipeline.nodes.values()],
        jobs=all_jobs,
        sensors=all_sensors,
        schedules=[*schedules(project, jobs, schedule, maintenance_schedule)],
        resources=_resources(project),
        executor=executor,
    )
    if not project.jobs:
        return own
    return dg.Definitions.merge(own, bundle_definitions(project, own_cron, alerts, sensor_seconds))


@contextlib.contextmanager
def overriding(overrides: Overrides) -> Iterator[None]:
    """Within the block, a command's options win over the arguments with which a user's file calls `definitions`.

    A run can take such options as its configuration, but sensors and schedules know only the project's settings.
    """
    token = _overrides.set(overrides)
    try:
        yield
    finally:
        _overrides.reset(token)


def _identity(pipeline: Pipeline, name: str, defined_in: Path) -> PipelineIdentity:
    """The pipeline's identity. Without a name of its own, it is not that of a bundle's tables, which have theirs."""
    own_name = None if name == _DEFAULT_NAME else name
    loaded = {node.table.loaded_from for node in pipeline.nodes.values() if node.table.loaded_from}
    target = ", ".join(sorted({each.target for each in loaded if each.target}))
    bundles = pipeline.bundles
    path = bundles[0].file if own_name and len(bundles) == 1 else Path(os.path.abspath(defined_in))
    return PipelineIdentity(path, own_name, target)


def _mail_server(alerts: Alerts | None) -> str | None:
    if alerts and alerts.mail_server:
        return alerts.mail_server
    return dg.EnvVar(_MAIL_SERVER) if os.environ.get(_MAIL_SERVER) else None


def _setting(given: str | None) -> str | EnvironmentVariable | None:
    return EnvironmentVariable(given.env_var_name) if isinstance(given, dg.EnvVar) else given


def _catalog_settings(catalogs: Mapping[str, str | os.PathLike[str]]) -> dict[str, str | EnvironmentVariable]:
    usage = "catalogs= takes one place for each catalog's name, as in {'prod': 's3://bucket/prod'}."
    if not isinstance(catalogs, Mapping):
        raise DefinitionError(usage)
    settings: dict[str, str | EnvironmentVariable] = {}
    for name, place in catalogs.items():
        setting = _setting(os.fspath(place)) if isinstance(place, str | os.PathLike) else None
        if not setting or catalog_name(name) in settings:
            raise DefinitionError(f"{usage} Check {name!r}.")
        settings[catalog_name(name)] = setting
    return settings


def _resources(project: Project) -> dict[str, object]:
    session = session_dependency(project)
    return {
        project.name: ProjectResource(project=project),
        f"{project.name}_io": TableReaderResource(session=session),
        f"{project.name}_lake": LakeResource(session=session),
        f"{project.name}_engine": EngineResource(session=session),
    }


def _spark_config_of(resource: object) -> dict[str, object]:
    """A PySparkResource's settings. A process has one Spark session, so our tables then share the resource's."""
    from dagster_pyspark import LazyPySparkResource, PySparkResource

    if not isinstance(resource, PySparkResource | LazyPySparkResource):
        raise DefinitionError(f"engine= takes a name such as 'spark', or a PySparkResource, and got {resource!r}.")
    return dagster_internals.flat_spark_config(resource.spark_config)
