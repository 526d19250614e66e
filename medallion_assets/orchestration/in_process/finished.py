"""The result of a Dagster run, told as an outcome for each table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import dagster as dg

from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.orchestration.assets.events import FAILED_TABLES, UNFINISHED_ERASURE
from medallion_assets.orchestration.runtime import dagster_internals
from medallion_assets.orchestration.runtime.dagster_internals import StepFailure
from medallion_assets.orchestration.runtime.names import TASK_PROBLEMS, recovery_step_name, table_step_name
from medallion_assets.service.project import Project


@dataclass(frozen=True)
class FinishedRun:
    """A run that has ended, with the tables that it covered and the outcome of each."""

    run_id: str
    nodes: dict[str, Node]
    outcomes: dict[str, Outcome]
    # The errors that belong to no table, such as those of the user's own assets.
    errors: list[str] = field(default_factory=list)
    is_dry: bool = False
    # What else there is to say about the run as a whole.
    notes: Sequence[str] = ()


def finished_run(
    result: dg.ExecuteInProcessResult,
    projects: Sequence[Project],
    nodes: dict[str, Node],
    reported: Mapping[str, Outcome],
    why_not_started: str | None = None,
) -> FinishedRun:
    """Complete the outcomes that the tables have `reported` with what Dagster says of the rest of the run.

    A table reports no outcome if its step was interrupted or met a fault, or if Dagster never started the step.
    """
    outcomes, errors = dict(reported), []
    table_of_step = {table_step_name(project, name): name for project in projects for name in project.pipeline.nodes}
    # A recovery is one step for many tables. If that step broke, it was at the first table without an outcome.
    if unfinished := next((name for name in nodes if name not in outcomes), None):
        table_of_step |= {recovery_step_name(project): unfinished for project in projects}

    for event in (each for each in result.all_events if each.is_step_failure):
        failure = dagster_internals.step_failure(event)
        if UNFINISHED_ERASURE in failure.metadata:
            errors.append(str(failure.metadata[UNFINISHED_ERASURE]))
        if TASK_PROBLEMS in failure.metadata:
            errors += [line for line in failure.metadata[TASK_PROBLEMS].splitlines() if line not in errors]
        if FAILED_TABLES in failure.metadata or TASK_PROBLEMS in failure.metadata:
            continue  # The outcomes of the failed tables, or those errors, say why.
        if table := table_of_step.get(failure.step):
            outcomes[table] = Outcome(table, "failed", message=f"{table} {_why_failed(failure)}")
        else:
            errors.append(f"{failure.step} failed: {failure.message}")
    for name, node in nodes.items():
        if name not in outcomes:
            outcomes[name] = Outcome(name, "skipped", message=why_not_started or _why_skipped(node, outcomes))

    is_explained = errors or any(outcome.status == "failed" for outcome in outcomes.values())
    if not result.success and not is_explained:
        messages = [event.message for event in result.all_events if event.is_failure or event.is_resource_init_failure]
        errors.append(" ".join(filter(None, messages)) or "The Dagster run failed.")
    return FinishedRun(result.run_id, nodes, {name: outcomes[name] for name in nodes}, errors)


def _why_failed(failure: StepFailure) -> str:
    if failure.is_blocked_by_check:
        return "is still blocked. `medallion status` says why."
    if failure.was_interrupted:
        return "was interrupted. Run again to go on."
    return f"failed with an internal error in medallion-assets:\n{failure.with_stack}"


def _why_skipped(node: Node, outcomes: Mapping[str, Outcome]) -> str:
    inputs = [name for name in node.inputs if name in outcomes]
    if failed := [name for name in inputs if outcomes[name].status == "failed"]:
        return f"{failed[0]} failed"
    if waiting := [name for name in inputs if outcomes[name].status == "skipped" or outcomes[name].message]:
        return f"waiting for {', '.join(waiting)}"
    return "an asset upstream did not finish"
