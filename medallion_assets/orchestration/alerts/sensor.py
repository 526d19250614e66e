"""A sensor that sends one message for each run with something to tell, through Apprise or to a callback."""

import datetime as dt
import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from medallion_assets.orchestration.alerts import outbox
from medallion_assets.orchestration.alerts.incidents import incidents
from medallion_assets.orchestration.alerts.outbox import Alert
from medallion_assets.service import freshness
from medallion_assets.service.project import Project
from medallion_quality.errors import DefinitionError

_FINISHED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]
_FIRST_LOOK_BACK_SECONDS = 3600
# A run's status may be stored a moment after the time that it carries.
_OVERLAP_SECONDS = 120
_MOST_LINES = 50


@dataclass(frozen=True)
class Alerts:
    """Where to send alerts. `urls` are Apprise URLs, or `dagster.EnvVar`s that hold them; they are never shown."""

    urls: str | Sequence[str] = field(default=(), repr=False)
    callback: Callable[[Alert], object] | None = None
    warnings: bool = False
    dagster_url: str = "http://127.0.0.1:3000"

    def __post_init__(self) -> None:
        if not self.urls and not self.callback:
            raise DefinitionError("ma.Alerts needs urls= or a callback=.")


def alert_sensor(project: Project, alerts: Alerts, interval: int) -> dg.SensorDefinition:
    @dg.sensor(
        name=f"{project.name}_alerts",
        minimum_interval_seconds=interval,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Tells of failed updates, quarantined rows, held-back files, schema drift and stale tables.",
    )
    def send_alerts(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        empty = {"since": time.time() - _FIRST_LOOK_BACK_SECONDS, "told": {}, "standing": {}, "stale": [], "outbox": []}
        cursor: dict[str, Any] = json.loads(context.cursor) if context.cursor else empty
        new = [*_of_runs(project, alerts, context.instance, cursor), *_of_stale_tables(project, alerts, cursor)]
        urls = [alerts.urls] if isinstance(alerts.urls, str) else alerts.urls
        summary = outbox.send(new, outbox.targets_of(urls, alerts.callback), cursor, context.log)
        return dg.SensorResult(skip_reason=summary, cursor=json.dumps(cursor))

    return send_alerts


def _of_runs(project: Project, alerts: Alerts, instance: dg.DagsterInstance, cursor: dict[str, Any]) -> list[Alert]:
    """Alerts for the runs since the cursor, which is advanced. A run-status sensor would miss some runs."""
    since = dt.datetime.fromtimestamp(cursor["since"] - _storage_lag(instance), dt.UTC)
    records = instance.get_run_records(dg.RunsFilter(statuses=_FINISHED, updated_after=since))
    messages = []
    for record in sorted(records, key=lambda record: (record.end_time or 0, record.storage_id)):
        run = record.dagster_run
        if run.run_id in cursor["told"] or (record.end_time or time.time()) < cursor["since"]:
            continue
        cursor["told"][run.run_id] = record.end_time or time.time()
        lines = []
        for table, found in incidents(project, instance, run, alerts.warnings, cursor.setdefault("held", {})).items():
            told = cursor["standing"].get(table, [])
            lines += [each.line for each in found if each.standing not in told]
            # A run that failed may not have come to what was told before.
            still = [] if run.is_success else told[-_MOST_LINES:]
            cursor["standing"][table] = list(
                dict.fromkeys([*still, *(each.standing for each in found if each.standing)])
            )
        if lines:
            title = "An update failed" if run.status != dg.DagsterRunStatus.SUCCESS else "Data needs attention"
            messages.append(_alert(title, lines, run.run_id, f"{alerts.dagster_url.rstrip('/')}/runs/{run.run_id}"))
    cursor["since"] = max([cursor["since"], *(when - _OVERLAP_SECONDS for when in cursor["told"].values())])
    cursor["told"] = {run_id: when for run_id, when in cursor["told"].items() if when >= cursor["since"] - 1}
    return messages


def _storage_lag(instance: dg.DagsterInstance) -> float:
    """By how many seconds the times that runs are filtered by are behind, as on a Postgres server west of UTC.

    A run's `end_time` is a plain number of seconds, which no zone shifts.
    """
    for record in instance.get_run_records(dg.RunsFilter(statuses=_FINISHED), limit=1):
        return max(0, (record.end_time or 0) - record.update_timestamp.timestamp())
    return 0


def _of_stale_tables(project: Project, alerts: Alerts, cursor: dict[str, Any]) -> list[Alert]:
    stale = {name: result.note for name, result in freshness.of_all(project.pipeline, project.lake()) if result.failed}
    lines = [
        f"{name} is stale (the check 'fresh'). {note}" for name, note in stale.items() if name not in cursor["stale"]
    ]
    cursor["stale"] = list(stale)
    return [_alert("Data is stale", lines, None, f"{alerts.dagster_url.rstrip('/')}/assets")] if lines else []


def _alert(title: str, lines: list[str], run_id: str | None, link: str) -> Alert:
    more = [f"…and {len(lines) - _MOST_LINES:,} more."] if len(lines) > _MOST_LINES else []
    return Alert(f"medallion: {title}", "\n".join([*lines[:_MOST_LINES], *more, link]), run_id, link)
