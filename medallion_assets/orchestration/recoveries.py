"""Replay, full refresh and withdrawal as Dagster jobs with a form.

Each is one op, which reports on the tables that it touches and on no others. A job of assets would have to name its
assets before its form is filled in.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import dagster as dg
from dagster_shared.check import CheckError

from medallion_assets.model.graph import Node, Pipeline
from medallion_assets.operations.withdraw import require_loaded, withdraw
from medallion_assets.orchestration.assets import upstream_asset_versions
from medallion_assets.orchestration.events import events_of, failure_of
from medallion_assets.orchestration.guards import Guards, named
from medallion_assets.orchestration.project import Project, Session
from medallion_assets.quarantine.replay import replay
from medallion_assets.refresh.kinds import strategy_of
from medallion_assets.refresh.outcome import Operation, Outcome, Refused, Run
from medallion_assets.refresh.updating import refresh
from medallion_quality.errors import DefinitionError


@dataclass(frozen=True)
class Recovery:
    """An operation on some `tables`, after which those downstream are refreshed."""

    operation: Operation
    tables: list[str]
    file: str = ""
    dry_run: bool = False

    @classmethod
    def replay(cls, pipeline: Pipeline, table: str, dry_run: bool) -> "Recovery":
        return cls("replay", [pipeline.find(table).name], dry_run=dry_run)

    @classmethod
    def withdrawal(cls, pipeline: Pipeline, table: str, file: str) -> "Recovery":
        """A SQL table that reads files is, to its author, the one that loaded them."""
        node = pipeline.find(table)
        readers = {node.name, *(view.name for view in node.views)}
        loaders = [n for n in pipeline.bronze if n == node.name or pipeline.nodes[n].table.loads_for in readers]
        if len(loaders) != 1:
            listed = ", ".join(pipeline.bronze)
            raise DefinitionError(f"{node.name} loads no files. Withdraw from one that does: {listed}.")
        return cls("withdraw", loaders, file)

    def scope(self, pipeline: Pipeline) -> list[str]:
        return self.tables if self.dry_run else pipeline.downstream(self.tables)

    def as_config(self, project: Project) -> dict[str, Any]:
        return {"ops": {op_name(project): {"config": asdict(self)}}}

    def apply(self, run: Run, node: Node, upstream_assets: str) -> Outcome:
        if node.name not in self.tables:
            return refresh(run, node, upstream_assets=upstream_assets)
        if self.operation == "replay":
            return replay(run, node, self.dry_run)
        if self.operation == "withdraw":
            return withdraw(run, node, self.file)
        return refresh(run, node, full_refresh=True, upstream_assets=upstream_assets)


def op_name(project: Project) -> str:
    return f"{project.name}_recover"


def recovery_op(project: Project, graph: Any = None) -> dg.OpDefinition:
    """`graph` is the asset graph of all definitions, for a run that is not launched from a code location."""
    schema = {"operation": str, "tables": [str], "file": str, "dry_run": bool}

    @dg.op(name=op_name(project), out={}, config_schema=schema, required_resource_keys={project.name})
    def recover(context: dg.OpExecutionContext) -> Iterator[Any]:
        guards = Guards(project, context.instance, graph or _graph_of_location(context))
        yield from _recover(context, getattr(context.resources, project.name), Recovery(**context.op_config), guards)

    return recover


def _graph_of_location(context: dg.OpExecutionContext) -> Any:
    try:
        return context.repository_def.asset_graph
    except CheckError:
        return None


def _recover(context: dg.OpExecutionContext, session: Session, recovery: Recovery, guards: Guards) -> Iterator[Any]:
    run, failed = session.run, []
    # For each table that those downstream have to wait for: what they wait for.
    obstacles: dict[str, str] = {}
    for name in recovery.scope(run.pipeline):
        node = run.pipeline.nodes[name]
        inherited = next((obstacles[each] for each in run.pipeline.parents(name) if each in obstacles), None)
        obstacle = inherited or guards.obstacle(node)
        if recovery.operation == "withdraw" and name in recovery.tables:
            outcome = session.observed(node, partial(recovery.apply, run, node, ""))  # It may be what lifts them.
        else:
            operation = partial(recovery.apply, run, node, upstream_asset_versions(context.instance, node))
            outcome = session.operate(node, operation, obstacle)

        if outcome.status == "failed":
            failed.append(outcome)
            obstacles[name] = f"{name}, where the {outcome.operation.replace('_', ' ')} failed"
        elif inherited:
            obstacles[name] = inherited
        elif outcome.status == "updated" and guards.on(node):
            obstacles[name] = f"{named(guards.on(node)[0])}, which the next run evaluates"
        for note in filter(None, [outcome.message or outcome.status, *outcome.notes]):
            context.log.info(f"{name}: {note}")
        # A recovery that was refused, or only tried, has left its table as it was.
        if outcome.status == "updated" or (outcome.status != "skipped" and outcome.operation == "refresh"):
            events = events_of(run.lake, node, outcome)
            yield from [*events.materializations, *events.evaluations]
    if failed:
        raise failure_of(run.lake, failed, run.id)


def recovery_jobs(project: Project, executor: dg.ExecutorDefinition) -> Iterator[dg.JobDefinition]:
    pipeline, op = project.pipeline, recovery_op(project)

    def job(name: str, description: str, fields: Mapping[str, dg.Field], read: Callable[..., Recovery]) -> Any:
        def configure(form: dict[str, Any]) -> dict[str, Any]:
            """A wrong form is refused here, before there is a run."""
            for field, value in form.items():
                if value in ("", []):
                    raise DefinitionError(f"Fill in {field}. {fields[field].description}.")
            return read(**form).as_config(project)

        graph = dg.GraphDefinition(f"{project.name}_{name}", description=description, node_defs=[op])
        return graph.to_job(config=dg.ConfigMapping(configure, fields), executor_def=executor)

    def read_replay(table: str, dry_run: bool) -> Recovery:
        node = pipeline.find(table)
        if reason := strategy_of(node).no_replay:
            raise DefinitionError(f"{node.name} {reason}")
        return Recovery.replay(pipeline, table, dry_run)

    def read_full_refresh(tables: list[str]) -> Recovery:
        return Recovery("full_refresh", [pipeline.find(table).name for table in tables])

    def read_withdrawal(table: str, file: str) -> Recovery:
        recovery = Recovery.withdrawal(pipeline, table, file)
        node = pipeline.nodes[recovery.tables[0]]
        try:
            require_loaded(node, project.lake().open(node.name), file)
        except Refused as refusal:
            raise DefinitionError(f"{node.name} {refusal}") from None
        return recovery

    def one_of(description: str, names: list[str], kind: Any = str) -> dg.Field:
        return dg.Field(kind, description=f"{description}: {', '.join(names)}")

    if pipeline.derived:
        replayable = [name for name, node in pipeline.nodes.items() if not strategy_of(node).no_replay]
        fields = {
            "table": one_of("The table whose quarantine is judged again", replayable),
            "dry_run": dg.Field(bool, default_value=False, description="Only count what would be released"),
        }
        yield job("replay", "Judge quarantined rows again, and update what is downstream.", fields, read_replay)
    if pipeline.nodes:
        fields = {"tables": one_of("The tables to rebuild, of these", list(pipeline.nodes), [str])}
        yield job("full_refresh", "Rebuild tables, and what is downstream.", fields, read_full_refresh)
    if pipeline.bronze:
        fields = {
            "table": one_of("The table that loaded the file", pipeline.bronze),
            "file": dg.Field(str, description="The file's name or path"),
        }
        yield job("withdraw", "Take a file's rows back, and rebuild what is downstream.", fields, read_withdrawal)
