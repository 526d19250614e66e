"""Incidents: what in a finished run is worth an alert. They are read from its events, and quote no row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import dagster as dg

from medallion_assets.model import builtin_checks
from medallion_assets.model.node import Node
from medallion_assets.orchestration.assets.checks import ANOMALOUS_DELIVERIES
from medallion_assets.orchestration.assets.events import FAILED_TABLES
from medallion_assets.orchestration.runtime import dagster_internals
from medallion_assets.orchestration.runtime.names import TASK_PROBLEMS, table_step_name
from medallion_assets.service.project import Project
from medallion_quality.rules.stable import NO_ANOMALIES


@dataclass(frozen=True)
class Incident:
    """One line of an alert.

    Some problems show again in every run, as a held-back file does. Such an incident has a `lasting_key`, by which the
    sensor recognises it, so that it is sent only once. With `has_held_rows`, the alert links to the quarantine.
    """

    line: str
    lasting_key: str | None = None
    has_held_rows: bool = False


def incidents(
    project: Project, instance: dg.DagsterInstance, run: dg.DagsterRun, warnings: bool, held: dict[str, int]
) -> dict[str, list[Incident]]:
    """The incidents of each table that the run reported on. A rule that no new row has broken gives no incident.

    Rules that only warn give incidents if `warnings` is set. `held` has the number of rows in quarantine for each check
    when it was last seen, and this function brings it up to date.
    """
    nodes = project.pipeline.nodes
    by_step = {table_step_name(project, name): name for name in nodes}
    by_key = {node.table.key: name for name, node in nodes.items()}
    types = dg.DagsterEventType
    wanted = {types.ASSET_CHECK_EVALUATION, types.STEP_START, types.STEP_SUCCESS, types.STEP_FAILURE}
    results: dict[str, list[dict[str, Any]]] = {}
    failed: dict[str, Any] = {}
    # The tables whose step has started, and has neither succeeded nor evaluated a check.
    unfinished: set[str | None] = set()
    of_tasks: list[str] = []
    for event in dagster_internals.run_events(instance, run, wanted):
        data = event.event_specific_data
        if event.event_type == types.STEP_START:
            unfinished.add(by_step.get(event.step_key or ""))
        elif event.event_type == types.STEP_SUCCESS:
            unfinished.discard(by_step.get(event.step_key or ""))
        elif event.event_type == types.STEP_FAILURE:
            failed |= _failed_tables(event)
            of_tasks += dagster_internals.step_failure(event).metadata.get(TASK_PROBLEMS, "").splitlines()
        elif isinstance(data, dg.AssetCheckEvaluation) and data.asset_key in by_key and "rule" in data.metadata:
            unfinished.discard(by_key[data.asset_key])
            values = {key: value.value for key, value in data.metadata.items()}
            new_results = results.setdefault(by_key[data.asset_key], [])
            if is_news(data.asset_check_key.to_user_string(), data.passed, values, held):
                new_results.append(values)

    found = {}
    for name, node in nodes.items():
        if name in failed:
            found[name] = [failure_incident(name, failed[name]), *anomaly_incidents(name, results.get(name, []))]
        elif name in unfinished:
            found[name] = [Incident(f"{name}: the update was interrupted.")]
        elif name in results:
            found[name] = [each for result in results[name] for each in check_incidents(node, result, warnings)]
    is_our_job = run.job_name.startswith(f"{project.name}_")
    if is_our_job and of_tasks:
        found[run.job_name] = [Incident(line) for line in of_tasks]
    elif is_our_job and run.status == dg.DagsterRunStatus.FAILURE and not (failed or unfinished & nodes.keys()):
        found[run.job_name] = [Incident(f"{run.job_name}: the run failed. Its log says why.")]
    return found


def _failed_tables(event: dg.DagsterEvent) -> dict[str, Any]:
    tables = dagster_internals.step_failure(event).metadata.get(FAILED_TABLES)
    return tables if isinstance(tables, dict) else {}


def is_news(key: str, has_passed: bool, values: dict[str, Any], held: dict[str, int]) -> bool:
    """Whether an evaluation of the check with this key has something new to report.

    A full refresh quarantines the same rows again. That is news only if the quarantine then holds more rows.
    """
    if values["rule"] == builtin_checks.FILES_LOADED:
        return not has_passed
    if "held" in values:
        before, held[key] = held.get(key, 0), values["held"]
        if values.get("failed") == values["held"] <= before:
            return False
    return bool(values.get("failed"))


def failure_incident(name: str, failure: dict[str, Any]) -> Incident:
    reasons = [_counts(result) for result in failure["stopped_by"]]
    line = f"{name}: the update failed" + (f" on {'; '.join(reasons)}." if reasons else ". The run says why.")
    return Incident(line, f"{failure['signature']} {line}")


def anomaly_incidents(name: str, results: Sequence[dict[str, Any]]) -> list[Incident]:
    """A lasting incident for each delivery with anomalies that these results of the table's checks name."""
    found = []
    for result in (each for each in results if ANOMALOUS_DELIVERIES in each):
        summaries = result[ANOMALOUS_DELIVERIES]
        found += [Incident(f"{name}: {summary}", f"{NO_ANOMALIES} {key}") for key, summary in summaries.items()]
        if result["failed"] > len(summaries):
            found.append(Incident(f"{name}: {result['failed']:,} deliveries have anomalies in all.", NO_ANOMALIES))
    return found


def check_incidents(node: Node, result: dict[str, Any], warnings: bool) -> list[Incident]:
    name = node.name
    if ANOMALOUS_DELIVERIES in result:
        return anomaly_incidents(name, [result])
    if result["rule"] == builtin_checks.FILES_LOADED:
        return [Incident(f"{name}: {line}", note) for line, note in _file_lines(result, " is held back")]
    if result["rule"] == builtin_checks.COLUMNS_UNCHANGED:
        return [Incident(f"{name}: {line}") for line, _ in _file_lines(result, " has other columns")]
    if result["rule"] == builtin_checks.FRESH or (result["action"] != "drop" and not warnings):
        return []
    effect = "quarantined by" if result["action"] == "drop" else "warning from"
    line = f"{name}: {effect} {_counts(result)}."
    is_validated_every_run = not node.table.kind.is_incremental or result["rule"] == builtin_checks.DEFINITION_UNCHANGED
    lasting_key = f"{result['rule']} {result['failed']}" if is_validated_every_run else None
    return [Incident(line, lasting_key, has_held_rows=result["action"] == "drop")]


def _file_lines(result: dict[str, Any], phrase: str) -> list[tuple[str, str]]:
    """For each file whose line in the check's note has the `phrase`: a line for the alert, and the note's whole line.

    The alert's line ends at the phrase, as in "a.csv is held back", because the rest may quote a row.
    """
    notes = [note for note in result.get("note", "").splitlines() if phrase in note]
    found = [(f"{note.partition(phrase)[0]}{phrase}. The run says more.", note) for note in notes]
    if result.get("failed", 0) > len(notes):
        rest = f"The same goes for {result['failed'] - len(notes):,} more files."
        found.append((rest, rest))
    return found


def _counts(result: dict[str, Any]) -> str:
    return f"{result['rule']!r} ({result['failed']:,} of {result['passed'] + result['failed']:,})"
