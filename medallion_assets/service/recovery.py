"""A recovery: what a person asks to have done to some tables, such as a replay, a fix or a full refresh.

The command line and the forms of Dagster's jobs both turn their input into this one value, which a `Runner` performs.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from medallion_assets.catalog import last_failure
from medallion_assets.catalog.counts.caching import cache_row_counts
from medallion_assets.catalog.decision_counts import cache_decision_counts
from medallion_assets.catalog.decisions import Signature
from medallion_assets.catalog.lineage.unfinished_erasures import LakeErasures
from medallion_assets.corrections.accept import Acceptance, accept
from medallion_assets.corrections.dismiss import dismiss
from medallion_assets.corrections.erasing.erase import erase
from medallion_assets.corrections.fixing.fix import Fix, fix
from medallion_assets.corrections.fixing.undo import undo_fix
from medallion_assets.corrections.picked import NOTHING_PICKED, Picked
from medallion_assets.corrections.reach import tables_downstream
from medallion_assets.corrections.replay import replay
from medallion_assets.corrections.withdraw import Withdrawal, require_loaded, withdraw
from medallion_assets.model.errors import Refused
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Operation, Outcome
from medallion_assets.model.run import Run
from medallion_assets.service.project import Project
from medallion_assets.service.refresh import anomalies_result, refresh
from medallion_assets.service.sheets.commands import apply_from_file, export_to_file
from medallion_quality.errors import DefinitionError
from medallion_quality.rules.stable import NO_ANOMALIES
from medallion_resources.delta.lake import Lake


@dataclass(frozen=True)
class Recovery:
    """An operation on some `tables`, after which the tables downstream of them are refreshed.

    If `only` names tables, those are refreshed in place of the tables downstream. Each other field is an option of the
    command that has the operation's name: `where` is `--where`, `assignments` is `--set` and `sheet` is `--from`.
    An acceptance is about the `deliveries` that it names, or with `all_deliveries` about all that have anomalies.
    A page has no SQL to give, and says which rows and values it means in `picked`.
    """

    operation: Operation
    tables: list[str]
    file: str = ""
    dry_run: bool = False
    only: list[str] = field(default_factory=list)
    replace: str = ""
    undo: bool = False
    rebuild: bool = False
    where: str = ""
    assignments: list[str] = field(default_factory=list)
    export: str = ""
    sheet: str = ""
    reason: str = ""
    by: str = ""
    deliveries: list[str] = field(default_factory=list)
    all_deliveries: bool = False
    picked: Picked = NOTHING_PICKED

    @classmethod
    def refreshing(
        cls, pipeline: Pipeline, selected: Collection[str] = (), full_refresh: Sequence[str] = (), dry_run: bool = False
    ) -> Self:
        """What `medallion run` does: refresh the `selected` tables, or else all, and rebuild those in `full_refresh`.

        Both take full names. A name that the pipeline does not have is ignored, since it may be another pipeline's.
        """
        names = [name for name in pipeline.nodes if not selected or name in selected or name in full_refresh]
        return cls("full_refresh", [name for name in full_refresh if name in names], dry_run=dry_run, only=names)

    @classmethod
    def full_refresh(cls, pipeline: Pipeline, tables: Sequence[str], dry_run: bool) -> Self:
        return cls("full_refresh", [pipeline.find(table).name for table in tables], dry_run=dry_run)

    @classmethod
    def replay(cls, pipeline: Pipeline, table: str, dry_run: bool) -> Self:
        return cls("replay", [pipeline.find(table).name], dry_run=dry_run)

    @classmethod
    def withdrawal(cls, pipeline: Pipeline, table: str, file: str, **options: Any) -> Self:
        recovery = cls("withdraw", [_bronze_table(pipeline, table, "Withdraw")], file, **options)
        if recovery.undo and recovery.replace:
            raise DefinitionError("Give either --replace or --undo.")
        return recovery

    @classmethod
    def erasure(cls, pipeline: Pipeline, table: str, **options: Any) -> Self:
        recovery = cls("erase", [_bronze_table(pipeline, table, "Erase")], **options)
        recovery._require_rows_and_reason()
        return recovery

    @classmethod
    def dismissal(cls, pipeline: Pipeline, table: str, **options: Any) -> Self:
        recovery = cls("dismiss", [pipeline.find(table).name], **options)
        recovery._require_rows_and_reason()
        return recovery

    @classmethod
    def fixing(cls, pipeline: Pipeline, table: str, **options: Any) -> Self:
        recovery = cls("fix", [pipeline.find(table).name], **options)
        actions = [each for each in (recovery.assignments, recovery.export, recovery.sheet, recovery.undo) if each]
        if len(actions) != 1:
            raise DefinitionError("Give one of --set, --export, --from and --undo.")
        if recovery.sheet and recovery.where:
            raise DefinitionError("--from takes no --where. Leave out of the sheet the rows that are not to be fixed.")
        if not recovery.export:
            recovery._require_rows_and_reason()
        return recovery

    @classmethod
    def acceptance(cls, pipeline: Pipeline, table: str, **options: Any) -> Self:
        recovery = cls("accept", [_checked_for_anomalies(pipeline, table)], **options)
        if bool(recovery.deliveries) == recovery.all_deliveries:
            raise DefinitionError("Name the files, or give --all. medallion status lists those that have anomalies.")
        recovery._require_reason()
        return recovery

    @property
    def options(self) -> dict[str, Any]:
        """The fields that Dagster stores as the configuration of the run. Picked rows and values are not among them."""
        return {name: value for name, value in vars(self).items() if name != "picked"}

    @property
    def signature(self) -> Signature:
        """Who decides, and why. A server has to give `by`, or the lake credits the account that the server runs as."""
        return Signature(self.reason, self.by)

    @property
    def is_decision(self) -> bool:
        """Whether the lake records it, with its signature."""
        if self.operation == "replay":
            return bool(self.reason)
        return self.operation in ("fix", "dismiss", "withdraw", "erase", "accept") and not self.export

    @property
    def runs_on_a_copy(self) -> bool:
        """Whether it is a dry run that needs a copy of the tables. A replay of all rows just counts them."""
        return self.dry_run and (self.operation != "replay" or self.picked.has_rows)

    @property
    def ignores_failures_upstream(self) -> bool:
        """Whether its own tables are not held back behind a failure. The operation may be what ends that failure."""
        return self.operation in ("withdraw", "erase", "dismiss") or bool(self.export)

    @property
    def takes_out_rows(self) -> bool:
        """Whether it takes rows out of every table that they have reached, also by way of inputs that it once had."""
        return self.operation in ("withdraw", "erase") or (self.undo and self.operation != "accept")

    def scope(self, pipeline: Pipeline, lake: Lake) -> list[str]:
        """The tables that the recovery goes through: its own, and those that it refreshes."""
        if self.only:
            return [name for name in pipeline.nodes if name in (*self.only, *self.tables)]
        changes_nothing = self.export or (self.dry_run and not self.runs_on_a_copy)
        if changes_nothing:
            return self.tables
        if self.operation == "erase":  # It also finishes any earlier erasure, as far as this pipeline can.
            left = [
                each for each in LakeErasures(lake).remainders() if each.problem in ("has_rows", "has_old_versions")
            ]
            return tables_downstream(pipeline, lake, [*self.tables, *(each.table for each in left)])
        if self.takes_out_rows:
            return tables_downstream(pipeline, lake, self.tables)
        return pipeline.downstream(self.tables)

    def require_possible(self, project: Project, lake: Lake | None = None) -> None:
        """Refuse a replay of a table that has none, and a withdrawal of a file that the table has not loaded.

        The operation would fail on these too. A form calls this to refuse them before there is a run.
        """
        for node in (project.pipeline.nodes[name] for name in self.tables):
            if self.operation == "replay" and (reason := node.table.kind.why_no_replay):
                raise DefinitionError(f"{node.name} {reason}", table=node.name)
            if self.operation == "withdraw":
                try:
                    require_loaded(node, (lake or project.lake()).open(node.name), self.file)
                except Refused as refusal:
                    raise DefinitionError(f"{node.name} {refusal}", table=node.name) from None

    def apply(self, run: Run, node: Node, upstream_assets: str) -> Outcome:
        """Perform the operation if the table is one of the recovery's own, and otherwise refresh the table."""
        outcome = self._operate(run, node, upstream_assets)
        if not (self.dry_run or self.export or outcome.status == "failed"):
            cache_decision_counts(run.lake, node)
            if outcome.status == "updated":
                cache_row_counts(run.lake, node)
        return outcome

    def _operate(self, run: Run, node: Node, upstream_assets: str) -> Outcome:
        signature, picked = self.signature, self.picked
        operation = self.operation if node.name in self.tables else "refresh"
        match operation:
            case "replay":
                return replay(run, node, self.dry_run and not self.runs_on_a_copy, picked, signature)
            case "withdraw":
                withdrawal = Withdrawal(self.file, self.replace, self.undo, self.rebuild, signature, picked)
                return withdraw(run, node, withdrawal)
            case "erase":
                return erase(run, node, self.where, signature, self.rebuild, picked)
            case "dismiss":
                return dismiss(run, node, self.where, signature, self.undo, picked)
            case "accept":
                return _accept(run, node, Acceptance(self.deliveries, self.undo, signature, picked), upstream_assets)
            case "fix" if self.export:
                return export_to_file(run, node, self.export, self.where)
            case "fix" if self.sheet:
                return apply_from_file(run, node, self.sheet, signature)
            case "fix" if self.undo:
                return undo_fix(run, node, self.where, signature, self.rebuild, picked)
            case "fix":
                return fix(run, node, Fix(self.where, self.assignments, signature, picked))
            case _:
                return refresh(run, node, operation == "full_refresh", upstream_assets)

    def _require_rows_and_reason(self) -> None:
        if not (self.where.strip() or self.sheet):
            raise DefinitionError("Say which rows, with --where. For all of them, that is --where TRUE.")
        self._require_reason()

    def _require_reason(self) -> None:
        if not self.reason.strip():
            raise DefinitionError("Say why, with --reason. It is kept in the record.")


def _accept(run: Run, node: Node, request: Acceptance, upstream_assets: str) -> Outcome:
    """Accept the deliveries, and then refresh the table if anomalies have stopped its last refresh."""
    accepted = accept(run, node, request)
    if accepted.status == "failed":
        return accepted
    failure = last_failure.failure(run.lake, node.name)
    if not (failure and any(result.name == NO_ANOMALIES for result in failure.stopped_by)):
        return replace(accepted, results=[anomalies_result(run.lake, node)])  # It lists the anomalies that remain.
    refreshed = replace(refresh(run, node, upstream_assets=upstream_assets), matched=accepted.matched)
    if refreshed.status == "failed":
        return replace(refreshed, message=f"{node.name}: {accepted.message}.\n{refreshed.message}")
    return replace(refreshed, message="; ".join(filter(None, [accepted.message, refreshed.message])))


def _checked_for_anomalies(pipeline: Pipeline, table: str) -> str:
    """The full name of the table. Refuse a table that does not have the check `no_anomalies`."""
    node = pipeline.find(table)
    if node.stable is None:
        others = [name for name, each in pipeline.nodes.items() if each.stable]
        advice = f"These tables are: {', '.join(others)}." if others else "No table of this pipeline is."
        raise DefinitionError(f"{node.name} is not checked for anomalies. {advice}", table=node.name)
    return node.name


def _bronze_table(pipeline: Pipeline, table: str, verb: str) -> str:
    """The name of the bronze table that loads the files of `table`, which may be that table itself.

    A Lakeflow table that reads files gets a bronze table in front of it. Its author may name either of the two.
    """
    node = pipeline.find(table)
    readers = {node.name, *(view.name for view in node.views)}
    loaders = [name for name in pipeline.bronze if name == node.name or pipeline.nodes[name].table.loads_for in readers]
    if len(loaders) > 1:
        raise DefinitionError(
            f"{node.name} has several sources of files. {verb} from one at a time: {', '.join(loaders)}.",
            table=node.name,
        )
    if not loaders:
        raise DefinitionError(
            f"{node.name} loads no files. {verb} from one that does: {', '.join(pipeline.bronze)}.", table=node.name
        )
    return loaders[0]
