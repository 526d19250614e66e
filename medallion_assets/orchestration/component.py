"""`ma.LakehouseComponent`: `ma.definitions` for a project in Dagster's `dg` layout."""

import os
from collections.abc import Iterator
from types import ModuleType

import dagster as dg
from pydantic import Field

from medallion_assets.model.tables import Table, View
from medallion_assets.orchestration.alerts.sensor import Alerts
from medallion_assets.orchestration.definitions import HOURLY, definitions
from medallion_quality.errors import DefinitionError
from medallion_resources.storage.location import Location


class AlertSettings(dg.Model):
    """`ma.Alerts`, with each URL in an environment variable, so that it is written in no file."""

    url_variables: list[str] = Field(description="Environment variables that hold Apprise URLs")
    warnings: bool = Field(False, description="Also send alerts about rules that only warn")
    dagster_url: str | None = Field(None, description="Where the links in an alert lead")


class LakehouseComponent(dg.Component, dg.Model, dg.Resolvable):
    """One lake, with the tables of all Python modules in the project's `defs` folder."""

    lake: str | None = Field(
        None, description="A folder, from the project's root, s3://… or abfss://…. [MEDALLION_LAKE, or lake]"
    )
    catalogs: dict[str, str] = Field({}, description="The place of each catalog that is outside the lake, by name")
    engine: str | None = Field(None, description="spark, sail, spark://… or sc://…. [MEDALLION_ENGINE, or spark]")
    spark_config: dict[str, str | int | float | bool] = Field({}, description="Any Spark settings")
    timezone: str = Field("UTC", description="For Spark and for the schedules")
    schedule: str | None = Field("0 * * * *", description="Cron for a run of everything, or null")
    maintenance_schedule: str | None = Field("30 3 * * *", description="Cron for maintenance, or null")
    continuous: bool | None = Field(None, description="Update the tables as data arrives. [as a bundle says]")
    sensor_seconds: int = Field(10, description="How often sensors look")
    settle_seconds: float = Field(15, description="Automatic runs leave a file that changed more recently")
    samples: bool = Field(True, description="Whether checks, logs and errors in Dagster may show values from rows")
    side_by_side: int | None = Field(None, description="How many tables to update at a time. [by the engine]")
    skip_tasks: list[str] = Field([], description="Tasks that a bundle's jobs pass over, such as notebooks")
    alerts: AlertSettings | None = Field(None, description="Where to send alerts")

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        if beside := sorted(path.name for path in context.path.rglob("*.py") if path.name != "__init__.py"):
            raise DefinitionError(
                f"Dagster loads nothing from a component's own folder, so move {beside[0]} out of {context.path}."
            )
        files = sorted(context.defs_module_path.rglob("*.py"))
        modules = [context.load_defs_relative_python_module(file) for file in files]
        tables = [table for module in modules for table in _tables_in(module)]
        if not tables:
            raise DefinitionError(f"No module in {context.defs_module_path} defines a table.")
        lake = self.lake or os.environ.get("MEDALLION_LAKE") or "lake"
        alerts = None
        if self.alerts:
            urls = [dg.EnvVar(name) for name in self.alerts.url_variables]
            alerts = Alerts(urls, warnings=self.alerts.warnings, dagster_url=self.alerts.dagster_url)
        return definitions(
            tables,
            lake=Location.parse(lake, str(context.project_root)).address,
            catalogs={
                name: Location.parse(place, str(context.project_root)).address for name, place in self.catalogs.items()
            },
            engine=self.engine,
            spark_config=self.spark_config,
            timezone=self.timezone,
            schedule=HOURLY if self.schedule == HOURLY else self.schedule,
            maintenance_schedule=self.maintenance_schedule,
            continuous=self.continuous,
            sensor_seconds=self.sensor_seconds,
            settle_seconds=self.settle_seconds,
            alerts=alerts,
            skip_tasks=self.skip_tasks,
            samples=self.samples,
            side_by_side=self.side_by_side,
            executor=None,
            _defined_in=context.defs_module_path,
        )


def _tables_in(module: ModuleType) -> Iterator[Table | View]:
    """The tables and views in the module's variables, also in a list or dict, as `ma.load_sql` or a loop gives them."""
    for value in vars(module).values():
        if isinstance(value, dict):
            value = list(value.values())
        for each in value if isinstance(value, list | tuple) else [value]:
            if isinstance(each, Table | View):
                yield each
