"""Recomputed tables: the result of a query on whole inputs. Where it can, an update makes only the touched groups."""

from dataclasses import replace

from pyspark.errors import PySparkException
from pyspark.sql.types import StructField

from medallion_assets.analysis.branches import Branch
from medallion_assets.catalog.decisions import Decisions
from medallion_assets.catalog.layout.state_fields import Groups, Progress, State
from medallion_assets.model.errors import Refused
from medallion_assets.model.run import Run
from medallion_assets.model.source_location import raised_at
from medallion_assets.update.backfill import stage_backfill
from medallion_assets.update.commit import Change
from medallion_assets.update.flows.evaluation import Transformed, evaluate
from medallion_assets.update.groups.choice import (
    ChangedInput,
    RecomputeWhole,
    across_groups,
    changed_input,
    input_columns,
)
from medallion_assets.update.groups.narrowing import OnlyChanged, OnlyTouched
from medallion_assets.update.groups.touched import Touched, changed_rows, touched_by, values_in, with_keys_of_sources
from medallion_assets.update.inputs.active_corrections import ActiveCorrections
from medallion_assets.update.inputs.removals import Removal
from medallion_assets.update.inputs.tables import StoredInputs
from medallion_assets.update.kinds.derived import DerivedStrategy, Written
from medallion_assets.update.kinds.keyed import KeyedStrategy
from medallion_assets.update.planning.plan import Plan
from medallion_assets.update.validation.validated_rows import StagedRows, Validation
from medallion_quality.errors import QualityError
from medallion_quality.rules.check_result import CheckResult
from medallion_resources.delta.copy_on_write import CopyOnWriteDelete, holders, without
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.update import Update


class WholeStrategy(DerivedStrategy):
    """Replaces the table whenever its inputs or its definition have changed."""

    def plan_reads(self, lake: Lake, plan: Plan) -> Plan:
        node, request, progress = self.node, plan.request, plan.state.progress
        has_new_input = any(map(plan.input_changed, node.inputs)) or bool(plan.retractions)
        has_new_assets = request.upstream_assets != progress.upstream_assets
        return replace(
            plan,
            from_scratch=True,
            static_flows=list(node.reads),
            due=request.full_refresh or plan.redefined or has_new_input or has_new_assets or progress.has_reopened_rows,
            volatile=node.fingerprint.volatile or progress.volatile,
        )


class RecomputedKeyedStrategy(WholeStrategy, KeyedStrategy):
    """Reads whole inputs, and writes as a keyed table that starts from scratch."""

    def check_state(self, plan: Plan, state: State) -> list[CheckResult]:
        return []


class RecomputedStrategy(WholeStrategy):
    """Gives the table, the quarantine and the results of a whole recomputation, with less work where it can."""

    def stage_due(self, update: Update, run: Run, plan: Plan, decisions: Decisions) -> Change:
        try:
            if plan.operation == "backfill":
                return stage_backfill(self, update, run, plan, decisions)
            return self._stage_groups(update, run, plan, decisions)
        except RecomputeWhole as because:
            reason = f"recomputed whole, because {because}"
        plan = replace(plan, operation="refresh") if plan.operation == "backfill" else plan
        change = self.stage_with(update, run, plan, decisions)
        return replace(change, outcome=replace(change.outcome, refresh_reason=reason if plan.stored else ""))

    def noted(self, staged: StagedRows) -> list[StructField]:
        """A backfill replaces the rejected rows of its own partitions."""
        columns = staged.validated.columns
        return [columns[name] for name in self.staged_partitions(columns)] if self.node.table.partitioning else []

    def remember(
        self, progress: Progress, plan: Plan, evaluated: Transformed, judged: Validation, written: Written
    ) -> Progress:
        groups = Groups(evaluated.groupings, input_columns(plan))
        return replace(progress, groups=replace(groups, rejected=values_in(judged.table.rejected, groups.keys)))

    def _stage_groups(self, update: Update, run: Run, plan: Plan, decisions: Decisions) -> Change:
        changed = changed_input(plan, decisions)
        inputs = StoredInputs(run, plan, ActiveCorrections(update, run.engine, decisions))
        try:
            touched = self._touched(plan, inputs, changed)
            pruned = _without_groups(update, plan, touched)
            evaluated, rows_read = self._evaluate(update, plan, inputs, changed, touched)
            change = self.stage_evaluated(update, run, plan, inputs, evaluated, Removal(pruned), pruned.standing)
        except Exception as error:
            if not (isinstance(error, Refused | QualityError | PySparkException) or raised_at(error)):
                raise
            raise RecomputeWhole("the changed groups failed on their own") from None  # All rows have the last word.
        assert change.write and plan.stored
        if change.write.schema.names != plan.stored.schema.names:
            raise RecomputeWhole("its columns depend on its rows")
        if failing := [r.name for r in change.outcome.results if r.failed and r.name in across_groups(self.node)]:
            raise RecomputeWhole(f"{failing[0]!r} has failures, which are counted on all rows")
        if change.outcome.rows_quarantined and _may_split_siblings(evaluated.parts[0].branch, changed):
            raise RecomputeWhole("a join may have put rows of a rejected source row into other groups")
        columns = " and ".join(key.column for key in touched.values)
        reason = f"recomputed only for the values of {columns} that changes of {changed.name} touched"
        outcome = replace(
            change.outcome, rows_read=rows_read, rows_filtered=None, refresh="incremental", refresh_reason=reason
        )
        return replace(change, outcome=outcome)

    def _touched(self, plan: Plan, inputs: StoredInputs, changed: ChangedInput) -> Touched:
        """Keys without a source are those that the query gives for the changed rows alone."""
        rows = changed_rows(inputs, changed)
        if changed.keys[0].source:
            rows = with_keys_of_sources(rows, changed.keys)
        else:
            evaluated = evaluate(self.node, OnlyChanged(inputs, changed.name, rows), None, [], plan.static_flows)
            rows = _with_same_groups(plan, evaluated).parts[0].frame
        return touched_by(rows, changed.keys, plan.state.progress.groups.rejected)

    def _evaluate(
        self, update: Update, plan: Plan, inputs: StoredInputs, changed: ChangedInput, touched: Touched
    ) -> tuple[Transformed, int]:
        """The rows of the touched groups, and how many are read for them."""
        if changed.keys[0].source:
            narrowed = OnlyTouched(inputs, changed, touched)
            evaluated = _with_same_groups(plan, evaluate(self.node, narrowed, update, [], plan.static_flows))
            return evaluated, plan.rows_read - changed.table.rows + narrowed.read.rows
        evaluated = _with_same_groups(plan, evaluate(self.node, inputs, update, [], plan.static_flows))
        parts = [replace(part, frame=part.frame.filter(touched.condition)) for part in evaluated.parts]
        return replace(evaluated, parts=parts), plan.rows_read


def _with_same_groups(plan: Plan, evaluated: Transformed) -> Transformed:
    if evaluated.groupings != plan.state.progress.groups.by_input or evaluated.volatile:
        raise RecomputeWhole("its query is not the same for all rows")
    return evaluated


def _may_split_siblings(branch: Branch, changed: ChangedInput) -> bool:
    """Quarantine holds a source row only if a join made no other row of it, so all of those have to be seen."""
    keeps_together = bool(changed.keys[0].source) and branch.source_name == changed.name
    return branch.holds_source and branch.effects.joins and not keeps_together


def _without_groups(update: Update, plan: Plan, touched: Touched) -> CopyOnWriteDelete:
    """The stored table without the touched groups."""
    table = plan.stored
    assert table
    if not all(
        file.has([key.hidden for key in plan.state.progress.groups.keys]) for file in CopyOnWriteDelete(table).standing
    ):
        raise RecomputeWhole("another tool has rewritten its files")
    masks = holders(table, [key.hidden for key in touched.values], touched.mask)
    if 2 * sum(mask.true_count for mask in masks.values()) > table.rows:
        raise RecomputeWhole("most of its rows are in groups that have changed")
    return without(update, table, masks)
