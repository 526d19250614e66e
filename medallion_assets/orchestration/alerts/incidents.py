"""What in a finished run is worth telling someone. No line holds a row's values."""

from dataclasses import dataclass
from typing import Any

import dagster as dg

from medallion_assets.model import builtin_checks
from medallion_assets.model.node import Node
from medallion_assets.orchestration.assets.events import FAILED_TABLES
from medallion_assets.orchestration.runtime import dagster_internals
from medallion_assets.orchestration.runtime.names import table_step_name
from medallion_assets.service.project import Project


@dataclass(frozen=True)
class Incident:
    """A line of an alert. One with a `standing` key lasts over runs, as a held-back file does, and is told once."""

    line: str
    standing: str | None = None


def incidents(
    project: Project, instance: dg.DagsterInstance, run: dg.DagsterRun, warnings: bool, held: dict[str, int]
) -> dict[str, list[Incident]]:
    """The incidents of each table that the run reported on. A check that only still stands is none.

    `held` has the rows that each check held when it was last seen, and is brought up to date.
    """
    nodes = project.pipeline.nodes
    by_step = {table_step_name(project, name): name for name in nodes}
    by_key = {node.table.key: name for name, node in nodes.items()}
    kinds = dg.DagsterEventType
    wanted = {kinds.ASSET_CHECK_EVALUATION, kinds.STEP_START, kinds.STEP_SUCCESS, kinds.STEP_FAILURE}
    results: dict[str, list[dict[str, Any]]] = {}
    failed: dict[str, Any] = {}
    # The tables whose step has started, and has said nothing since.
    silent: set[str | None] = set()
    for event in dagster_internals.run_events(instance, run, wanted):
        data = event.event_specific_data
        if event.event_type == kinds.STEP_START:
            silent.add(by_step.get(event.step_key or ""))
        elif event.event_type == kinds.STEP_SUCCESS:
            silent.discard(by_step.get(event.step_key or ""))
        elif event.event_type == kinds.STEP_FAILURE:
            failed |= _failed_tables(event)
        elif isinstance(data, dg.AssetCheckEvaluation) and data.asset_key in by_key and "rule" in data.metadata:
            silent.discard(by_key[data.asset_key])
            values = {key: value.value for key, value in data.metadata.items()}
            own = results.setdefault(by_key[data.asset_key], [])
            if _is_news(data, values, held):
                own.append(values)

    found = {}
    for name, node in nodes.items():
        if name in failed:
            found[name] = [_of_failure(name, failed[name])]
        elif name in silent:
            found[name] = [Incident(f"{name}: the update was interrupted.")]
        elif name in results:
            found[name] = [each for result in results[name] for each in _of_check(node, result, warnings)]
    ours = run.job_name.startswith(f"{project.name}_")
    if ours and run.status == dg.DagsterRunStatus.FAILURE and not (failed or silent & nodes.keys()):
        found[run.job_name] = [Incident(f"{run.job_name}: the run failed. Its log says why.")]
    return found


def _failed_tables(event: dg.DagsterEvent) -> dict[str, Any]:
    tables = dagster_internals.step_failure(event).metadata.get(FAILED_TABLES)
    return tables if isinstance(tables, dict) else {}


def _is_news(check: dg.AssetCheckEvaluation, values: dict[str, Any], held: dict[str, int]) -> bool:
    """A rebuild quarantines the same rows again, which is news only if there are more of them."""
    if values["rule"] == builtin_checks.FILES_LOADED:
        return not check.passed
    if "held" in values:
        key = check.asset_check_key.to_user_string()
        before, held[key] = held.get(key, 0), values["held"]
        if values.get("failed") == values["held"] <= before:
            return False
    return bool(values.get("failed"))


def _of_failure(name: str, failure: dict[str, Any]) -> Incident:
    reasons = [_counts(result) for result in failure["stopped_by"]]
    line = f"{name}: the update failed" + (f" on {'; '.join(reasons)}." if reasons else ". The run says why.")
    return Incident(line, f"{failure['signature']} {line}")


def _of_check(node: Node, result: dict[str, Any], warnings: bool) -> list[Incident]:
    name = node.name
    if result["rule"] == builtin_checks.FILES_LOADED:
        return [Incident(f"{name}: {line}", note) for line, note in _of_files(result, " is held back")]
    if result["rule"] == builtin_checks.COLUMNS_UNCHANGED:
        return [Incident(f"{name}: {line}") for line, _ in _of_files(result, " has other columns")]
    if result["rule"] == builtin_checks.FRESH or (result["action"] != "drop" and not warnings):
        return []
    line = f"{name}: {'quarantined by' if result['action'] == 'drop' else 'warning from'} {_counts(result)}."
    judged_again = not node.table.kind.is_incremental or result["rule"] == builtin_checks.DEFINITION_UNCHANGED
    return [Incident(line, f"{result['rule']} {result['failed']}" if judged_again else None)]


def _of_files(result: dict[str, Any], verdict: str) -> list[tuple[str, str]]:
    """A line and the whole note for each file. The line ends at the verdict: a reason or a header may quote a row."""
    notes = [note for note in result.get("note", "").splitlines() if verdict in note]
    found = [(f"{note.partition(verdict)[0]}{verdict}. The run says more.", note) for note in notes]
    if result.get("failed", 0) > len(notes):
        rest = f"The same goes for {result['failed'] - len(notes):,} more files."
        found.append((rest, rest))
    return found


def _counts(result: dict[str, Any]) -> str:
    return f"{result['rule']!r} ({result['failed']:,} of {result['passed'] + result['failed']:,})"
