"""A recovery as a Dagster op.

It is one op, which reports on the tables that it touches and on no others. A job of assets would have to name its
assets before its form is filled in.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from typing import Any

import dagster as dg

from medallion_assets.model.outcome import Outcome
from medallion_assets.orchestration.assets.events import events_of, failure_of, notes_of
from medallion_assets.orchestration.assets.guards import Guards, named
from medallion_assets.orchestration.assets.partitions import partition_materializations
from medallion_assets.orchestration.assets.tables import upstream_asset_versions
from medallion_assets.orchestration.runtime import dagster_internals
from medallion_assets.orchestration.runtime.dagster_internals import AssetGraph
from medallion_assets.orchestration.runtime.resources import Project, Session
from medallion_assets.service.recovery import Recovery


def op_name(project: Project) -> str:
    return f"{project.name}_recover"


def run_config(project: Project, recovery: Recovery) -> dict[str, Any]:
    return {"ops": {op_name(project): {"config": asdict(recovery)}}}


def recovery_op(project: Project, graph: AssetGraph | None = None, given: Recovery | None = None) -> dg.OpDefinition:
    """The command line has no code location, so it passes the asset `graph` of all definitions.

    Its recovery is `given` too, so that the configuration that Dagster stores need not have values from rows.
    """
    example = asdict(Recovery("replay", []))
    schema = {name: [str] if isinstance(value, list) else type(value) for name, value in example.items()}

    @dg.op(name=op_name(project), out={}, config_schema=schema, required_resource_keys={project.name})
    def recover(context: dg.OpExecutionContext) -> Iterator[Any]:
        guards = Guards(project, context.instance, graph or dagster_internals.graph_of_code_location(context))
        session, recovery = getattr(context.resources, project.name), given or Recovery(**context.op_config)
        scope = recovery.scope(project.pipeline)
        with session.rehearsing(scope) if recovery.runs_on_a_copy else contextlib.nullcontext():
            yield from _recover(context, session, recovery, guards)

    return recover


def _recover(context: dg.OpExecutionContext, session: Session, recovery: Recovery, guards: Guards) -> Iterator[Any]:
    run, samples, failed = session.run, session.project.samples, []
    # For each table that those downstream have to wait for: what they wait for.
    obstacles: dict[str, str] = {}
    for name in recovery.scope(run.pipeline):
        node = run.pipeline.nodes[name]
        inherited = next((obstacles[each] for each in run.pipeline.parents(name) if each in obstacles), None)
        obstacle = inherited or guards.obstacle(node)
        if recovery.passes_obstacles and name in recovery.tables:
            outcome = session.observed(node, partial(recovery.apply, run, node, ""))
        else:
            operation = partial(recovery.apply, run, node, upstream_asset_versions(context.instance, node))
            outcome = session.operate(node, operation, obstacle)

        if outcome.status == "failed":
            failed.append(outcome)
            obstacles[name] = f"{name}, where the {outcome.operation.replace('_', ' ')} failed"
        elif inherited:
            obstacles[name] = inherited
        elif outcome.status == "updated" and guards.on(node) and not recovery.dry_run:
            obstacles[name] = f"{named(guards.on(node)[0])}, which the next run evaluates"
        for note in [_counts(outcome, recovery.dry_run), *notes_of(outcome, samples)]:
            context.log.info(note)
        # A recovery that was refused, or only tried, has left its table as it was.
        is_refreshed = outcome.status != "skipped" and outcome.operation == "refresh"
        if not recovery.dry_run and (outcome.status == "updated" or is_refreshed):
            events = events_of(run.lake, node, outcome, samples)
            yield from [
                *partition_materializations(context.instance, node, outcome),
                *events.materializations,
                *events.evaluations,
            ]
    if failed:
        raise failure_of(run.lake, failed, run.id, samples, is_dry=recovery.dry_run)


def _counts(outcome: Outcome, is_dry: bool) -> str:
    counts = {word: getattr(outcome, f"rows_{word}") for word in ("read", "written", "quarantined", "removed")}
    said = "".join(f", {count:,} {word}" for word, count in counts.items() if count)
    said += "".join(f"; {each.name} fails for {each.failed:,}" for each in outcome.results if each.failed)
    return f"{outcome.table}: {outcome.status}{said}{' (dry run: nothing has changed)' if is_dry else ''}"
