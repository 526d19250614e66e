"""The Dagster op that performs a recovery, such as a replay, a fix or a withdrawal.

A recovery is one op, which reports on the tables that it touches and on no others. It cannot be a job of assets,
because such a job has to name its assets before anyone has filled in its form.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

import dagster as dg

from medallion_assets.corrections.erasing.remedies import UnfinishedErasure
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.orchestration.assets.events import events_of, failure_of, log_lines
from medallion_assets.orchestration.assets.partitions import partition_materializations
from medallion_assets.orchestration.assets.user_assets import UserAssetsInDagster
from medallion_assets.orchestration.runtime import dagster_internals
from medallion_assets.orchestration.runtime.dagster_internals import AssetGraph
from medallion_assets.orchestration.runtime.names import recovery_step_name
from medallion_assets.orchestration.runtime.resources import session_of
from medallion_assets.service.masking.masks import mask_of
from medallion_assets.service.project import Project
from medallion_assets.service.recovery import Recovery
from medallion_resources.delta.lake import Lake


def recovery_run_config(project: Project, recovery: Recovery) -> dict[str, Any]:
    return {"ops": {recovery_step_name(project): {"config": asdict(recovery)}}}


def recovery_op(project: Project, graph: AssetGraph | None = None, given: Recovery | None = None) -> dg.OpDefinition:
    """The op, which by default reads the recovery from its configuration, and the asset graph from its code location.

    The command line passes both. It has no code location, and it may have to keep values from rows out of the
    configuration, which Dagster stores.
    """
    example = asdict(Recovery("replay", []))
    schema = {name: [str] if isinstance(value, list) else type(value) for name, value in example.items()}

    @dg.op(name=recovery_step_name(project), out={}, config_schema=schema, required_resource_keys={project.name})
    def recover(context: dg.OpExecutionContext) -> Iterator[Any]:
        known_graph = graph or dagster_internals.graph_of_code_location(context)
        user_assets = UserAssetsInDagster(project, context.instance, known_graph)
        yield from _recover(context, project, given or Recovery(**context.op_config), user_assets)

    return recover


def _recover(
    context: dg.OpExecutionContext, project: Project, recovery: Recovery, user_assets: UserAssetsInDagster
) -> Iterator[Any]:
    """Have the service perform the recovery, and report each table to Dagster as soon as it ends."""
    session, failed = session_of(project, context), []
    unfinished = ""
    try:
        with contextlib.closing(session.runner(user_assets).run_in_order(recovery)) as outcomes:
            for node, outcome in outcomes:
                if outcome.status == "failed":
                    failed.append(_without_typed_values(session.run.lake, recovery, node, outcome))
                yield from report_outcome(context, project, node, outcome, recovery.dry_run)
    except UnfinishedErasure as error:
        unfinished = str(error)
    if failed or unfinished:
        raise failure_of(session.run.lake, failed, session.run.id, project.samples, recovery.dry_run, unfinished)


def _without_typed_values(lake: Lake, recovery: Recovery, node: Node, failed: Outcome) -> Outcome:
    """The failure as Dagster may store it. An error in --where or --set quotes the values that the user has typed."""
    if failed.wrong_definition and (recovery.where or recovery.assignments) and mask_of(lake, node):
        message = f"{node.name} is left as it was: the {recovery.operation} is not valid. The command line says why."
        return replace(failed, message=message)
    return failed


def report_outcome(
    context: dg.OpExecutionContext, project: Project, node: Node, outcome: Outcome, is_dry: bool = False
) -> Iterator[Any]:
    """Log a table's outcome and yield its events, from an op that works on several tables."""
    for line in [counts_line(outcome, is_dry), *log_lines(outcome, project.samples)]:
        context.log.info(line)
    # A recovery that was refused, and a dry run, have left the table as it was.
    was_refreshed = outcome.status != "skipped" and outcome.operation == "refresh"
    if not is_dry and (outcome.status == "updated" or was_refreshed):
        events = events_of(session_of(project, context).run.lake, node, outcome, project.samples)
        yield from partition_materializations(context.instance, node, outcome)
        yield from events.materializations
        yield from events.evaluations


def counts_line(outcome: Outcome, is_dry: bool = False) -> str:
    """A line for the run's log, such as "silver.orders: updated, 3 read, 2 written; positive fails for 1"."""
    counts = {word: getattr(outcome, f"rows_{word}") for word in ("read", "written", "quarantined", "removed")}
    line = f"{outcome.table}: {outcome.status}"
    line += "".join(f", {count:,} {word}" for word, count in counts.items() if count)
    line += "".join(f"; {each.name} fails for {each.failed:,}" for each in outcome.results if each.failed)
    return f"{line} (dry run: nothing has changed)" if is_dry else line
