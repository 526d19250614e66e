"""The sensor that sends one alert for each finished run that has something to report, and one when tables turn stale.

Between ticks the sensor keeps its state in its cursor, as JSON with these keys:

- "since": the time from which finished runs are looked at.
- "told": the end time of each run since then that has been dealt with, by the run's id.
- "read": how far the log of each continuous run has been read, by the run's id. Such a run is read while it goes on.
- "standing": for each table, the keys of the lasting incidents that have been sent, such as a held-back file.
- "held": for each check, the number of rows in quarantine when it was last seen.
- "stale": the tables that were stale at the last tick.
- "outbox" and "failing_since": the alerts that have not been delivered yet. See outbox.py.
"""

import datetime as dt
import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from medallion_assets.orchestration.alerts import outbox
from medallion_assets.orchestration.alerts.continuous import incidents_of_report, new_reports
from medallion_assets.orchestration.alerts.incidents import Incident, incidents
from medallion_assets.orchestration.alerts.outbox import Alert
from medallion_assets.orchestration.runtime import dagster_internals
from medallion_assets.orchestration.runtime.continuous_runs import CONTINUOUS_TAG
from medallion_assets.orchestration.runtime.page_links import dagster_address, page_link
from medallion_assets.service import freshness
from medallion_assets.service.project import Project
from medallion_quality.errors import DefinitionError

_FINISHED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]
_UNDER_WAY = [dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]
_FIRST_LOOK_BACK_SECONDS = 3600
# A run's status may be stored a moment after the time that it carries.
_OVERLAP_SECONDS = 120
_MOST_LINES = 50


@dataclass(frozen=True)
class Alerts:
    """Where to send alerts. Give it to `ma.definitions` as `alerts=`.

        ma.Alerts(urls=[dg.EnvVar("SLACK_URL")], dagster_url="https://dagster.example.com")

    Args:
        urls: Apprise URLs, or `dg.EnvVar`s that hold them. They are never shown.
        callback: A function that is called with each `ma.Alert`.
        warnings: Also report the rules that only warn.
        dagster_url: The address of Dagster's pages, to which the links in an alert lead. By default it is
            `MEDALLION_DAGSTER_URL`, which `medallion dev` sets, or else `http://127.0.0.1:3000`.
        mail_server: An Apprise URL for mail, with no recipient. A bundle's jobs send their notifications through it.
    """

    urls: str | Sequence[str] = field(default=(), repr=False)
    callback: Callable[[Alert], object] | None = None
    warnings: bool = False
    dagster_url: str | None = None
    mail_server: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not self.urls and not self.callback and not self.mail_server:
            raise DefinitionError("ma.Alerts needs urls=, a callback= or a mail_server=.")


def alert_sensor(project: Project, alerts: Alerts, interval: int) -> dg.SensorDefinition:
    @dg.sensor(
        name=f"{project.name}_alerts",
        minimum_interval_seconds=interval,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description=(
            "Sends alerts about failed updates, quarantined rows, held-back files, schema drift, anomalies "
            "and stale tables."
        ),
    )
    def send_alerts(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        empty = {"since": time.time() - _FIRST_LOOK_BACK_SECONDS, "told": {}, "standing": {}, "stale": [], "outbox": []}
        cursor: dict[str, Any] = json.loads(context.cursor) if context.cursor else empty
        new = [
            *_alerts_for_runs(project, alerts, context.instance, cursor),
            *_alerts_for_stale_tables(project, alerts, cursor),
        ]
        urls = [alerts.urls] if isinstance(alerts.urls, str) else alerts.urls
        summary = outbox.send(new, outbox.targets_of(urls, alerts.callback), cursor, context.log)
        return dg.SensorResult(skip_reason=summary, cursor=json.dumps(cursor))

    return send_alerts


def _alerts_for_runs(
    project: Project, alerts: Alerts, instance: dg.DagsterInstance, cursor: dict[str, Any]
) -> list[Alert]:
    """Alerts for the runs since the cursor, which is advanced. A run-status sensor would miss some runs."""
    since = dt.datetime.fromtimestamp(cursor["since"] - _storage_lag(instance), dt.UTC)
    records = instance.get_run_records(dg.RunsFilter(statuses=_FINISHED, updated_after=since))
    under_way = dg.RunsFilter(statuses=_UNDER_WAY, tags={CONTINUOUS_TAG: project.name})
    messages = []
    for run in dagster_internals.find_runs(instance, under_way):
        messages += _alerts_for_reports(project, alerts, instance, run, cursor)
    for record in sorted(records, key=lambda record: (record.end_time or 0, record.storage_id)):
        run = record.dagster_run
        if run.run_id in cursor["told"] or (record.end_time or time.time()) < cursor["since"]:
            continue
        cursor["told"][run.run_id] = record.end_time or time.time()
        if run.tags.get(CONTINUOUS_TAG) == project.name:
            messages += _alerts_for_reports(project, alerts, instance, run, cursor)
            del cursor["read"][run.run_id]
        lines = []
        for table, found in incidents(project, instance, run, alerts.warnings, cursor.setdefault("held", {})).items():
            lines += _unsent_lines(project, table, found, cursor, has_failed=not run.is_success)
        if lines:
            messages.append(_alert_for_run(alerts, run, lines, has_failed=not run.is_success))
    cursor["since"] = max([cursor["since"], *(when - _OVERLAP_SECONDS for when in cursor["told"].values())])
    cursor["told"] = {run_id: when for run_id, when in cursor["told"].items() if when >= cursor["since"] - 1}
    return messages


def _alerts_for_reports(
    project: Project, alerts: Alerts, instance: dg.DagsterInstance, run: dg.DagsterRun, cursor: dict[str, Any]
) -> list[Alert]:
    """An alert for what a continuous run has reported since the last tick, if any of that is worth one."""
    lines, has_any_failed = [], False
    for report in new_reports(instance, run, cursor.setdefault("read", {}), cursor["since"]):
        found = incidents_of_report(project, report, alerts.warnings, cursor.setdefault("held", {}))
        has_failed = bool(report["failure"])
        if found is not None and (unsent := _unsent_lines(project, report["table"], found, cursor, has_failed)):
            lines += unsent
            has_any_failed = has_any_failed or has_failed
    return [_alert_for_run(alerts, run, lines, has_any_failed)] if lines else []


def _unsent_lines(
    project: Project, table: str, found: list[Incident], cursor: dict[str, Any], has_failed: bool
) -> list[str]:
    """The lines of a table's incidents, without the lasting ones that have been sent. The cursor remembers those."""
    already_sent = cursor["standing"].get(table, [])
    # An update that failed may have stopped before it met the earlier incidents, so those may still last.
    earlier = already_sent[-_MOST_LINES:] if has_failed else []
    lasting = [each.lasting_key for each in found if each.lasting_key]
    cursor["standing"][table] = list(dict.fromkeys([*earlier, *lasting]))
    unsent = [each for each in found if each.lasting_key not in already_sent]
    lines = [each.line for each in unsent]
    if lines and table in project.pipeline.nodes:  # A job's own incidents are under the job's name.
        lines[-1] = _with_link(lines[-1], table, to_quarantine=any(each.has_held_rows for each in unsent))
    return lines


def _with_link(line: str, table: str, to_quarantine: bool = False) -> str:
    link = page_link(table, to_quarantine)
    return f"{line} {link}" if link else line


def _alert_for_run(alerts: Alerts, run: dg.DagsterRun, lines: list[str], has_failed: bool) -> Alert:
    title = "An update failed" if has_failed else "Data needs attention"
    return _alert(title, lines, run.run_id, f"{dagster_address(alerts.dagster_url)}/runs/{run.run_id}")


def _storage_lag(instance: dg.DagsterInstance) -> float:
    """How many seconds the stored update times of runs are behind the real time.

    Dagster filters runs by those times, and a Postgres server west of UTC stores them hours too early. The lag is found
    by comparing with a run's `end_time`, which is a plain number of seconds that no time zone shifts.
    """
    for record in instance.get_run_records(dg.RunsFilter(statuses=_FINISHED), limit=1):
        return max(0, (record.end_time or 0) - record.update_timestamp.timestamp())
    return 0


def _alerts_for_stale_tables(project: Project, alerts: Alerts, cursor: dict[str, Any]) -> list[Alert]:
    """An alert for the tables that have turned stale since the last tick, if any have."""
    stale = {name: result.note for name, result in freshness.of_all(project.pipeline, project.lake()) if result.failed}
    lines = [
        _with_link(f"{name} is stale (the check 'fresh'). {note}", name)
        for name, note in stale.items()
        if name not in cursor["stale"]
    ]
    cursor["stale"] = list(stale)
    return [_alert("Data is stale", lines, None, f"{dagster_address(alerts.dagster_url)}/assets")] if lines else []


def _alert(title: str, lines: list[str], run_id: str | None, link: str) -> Alert:
    more = [f"…and {len(lines) - _MOST_LINES:,} more."] if len(lines) > _MOST_LINES else []
    return Alert(f"medallion: {title}", "\n".join([*lines[:_MOST_LINES], *more, link]), run_id, link)
