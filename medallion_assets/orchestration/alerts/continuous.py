"""The incidents of a continuous run, which are read while the run goes on.

Such a run has no step for each table that could fail, and its checks are stored outside the run. So with each report of
a table it logs one event that has what alerts need. This module writes that event's metadata, and reads it.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from medallion_assets.model.node import Node
from medallion_assets.orchestration.alerts.incidents import (
    Incident,
    anomaly_incidents,
    check_incidents,
    failure_incident,
    is_news,
)
from medallion_assets.orchestration.assets.checks import ANOMALOUS_DELIVERIES
from medallion_assets.orchestration.assets.events import FAILED_TABLES
from medallion_assets.orchestration.runtime import dagster_internals
from medallion_assets.service.project import Project

_REPORT = "medallion_report"
_CHECK_METADATA = ("rule", "action", "passed", "failed", "held", "note", ANOMALOUS_DELIVERIES)


def report_metadata(
    node: Node, evaluations: Sequence[dg.AssetCheckEvaluation], failure: dg.Failure | None
) -> dict[str, dg.MetadataValue[Any]]:
    checks = [
        {
            "key": each.asset_check_key.to_user_string(),
            "has_passed": each.passed,
            "values": {name: each.metadata[name].value for name in _CHECK_METADATA if name in each.metadata},
        }
        for each in evaluations
    ]
    failed_tables: Any = failure.metadata[FAILED_TABLES].value if failure else {}
    report = {"table": node.name, "checks": checks, "failure": failed_tables.get(node.name)}
    return {_REPORT: dg.MetadataValue.json(report)}


def new_reports(
    instance: dg.DagsterInstance, run: dg.DagsterRun, read: dict[str, str], since: float
) -> Iterator[dict[str, Any]]:
    """The run's reports that were not read before, and are no older than `since`.

    `read` says how far the log of each run has been read, and this function brings it up to date.
    """
    events, read[run.run_id] = dagster_internals.engine_events_after(instance, run, read.get(run.run_id))
    for timestamp, metadata in events:
        if _REPORT in metadata and timestamp >= since:
            yield metadata[_REPORT]


def incidents_of_report(
    project: Project, report: dict[str, Any], warnings: bool, held: dict[str, int]
) -> list[Incident] | None:
    """The incidents in one report. None if it says nothing about the table's health, as when the table only waits."""
    node = project.pipeline.nodes.get(report["table"])
    news = [
        each["values"] for each in report["checks"] if is_news(each["key"], each["has_passed"], each["values"], held)
    ]
    if report["failure"]:
        return [failure_incident(report["table"], report["failure"]), *anomaly_incidents(report["table"], news)]
    if node is None or not report["checks"]:
        return None
    return [incident for values in news for incident in check_incidents(node, values, warnings)]
