"""A quality-checked lakehouse: bronze, silver, gold and quarantine Delta tables as Dagster assets."""

from medallion_assets.frontends.lakeflow import load_lakeflow, load_sql
from medallion_assets.frontends.odcs.loading import load_contract
from medallion_assets.frontends.python.decorators import flow, gold, silver, streaming_table, view
from medallion_assets.frontends.python.expectations import (
    expect,
    expect_all,
    expect_all_or_drop,
    expect_all_or_fail,
    expect_match,
    expect_or_drop,
    expect_or_fail,
    expect_reference,
    expect_stable,
    expect_table,
    expect_unique,
)
from medallion_assets.frontends.python.files import Files, bronze
from medallion_assets.frontends.python.kafka import Kafka
from medallion_assets.frontends.python.udfs import allow_udfs_without_session
from medallion_assets.model.tables import Table
from medallion_assets.orchestration.alerts.outbox import Alert
from medallion_assets.orchestration.alerts.sensor import Alerts
from medallion_assets.orchestration.component import LakehouseComponent
from medallion_assets.orchestration.definitions import definitions
from medallion_assets.service.reading.read_table import read_table
from medallion_assets.service.trial import try_table
from medallion_quality.conversion.options import column
from medallion_quality.errors import DefinitionError
from medallion_resources.delta.lake import Lake
from medallion_resources.engines.engine import Engine

__all__ = [
    "Alert",
    "Alerts",
    "DefinitionError",
    "Engine",
    "Files",
    "Kafka",
    "Lake",
    "LakehouseComponent",
    "Table",
    "bronze",
    "column",
    "definitions",
    "expect",
    "expect_all",
    "expect_all_or_drop",
    "expect_all_or_fail",
    "expect_match",
    "expect_or_drop",
    "expect_or_fail",
    "expect_reference",
    "expect_stable",
    "expect_table",
    "expect_unique",
    "flow",
    "gold",
    "load_contract",
    "load_lakeflow",
    "load_sql",
    "read_table",
    "silver",
    "streaming_table",
    "try_table",
    "view",
]

allow_udfs_without_session()
