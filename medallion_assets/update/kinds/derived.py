"""What all tables that are made by flows share: their inputs are read, evaluated, judged and written in one way."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from pyspark.sql import DataFrame
from pyspark.sql.types import StructField, StructType

from medallion_assets.catalog.decisions import Decisions, decision_writes
from medallion_assets.catalog.layout.state_fields import KnownSnapshot, Progress, State
from medallion_assets.catalog.quarantine import quarantine_writes
from medallion_assets.model.builtin_checks import UNMATCHED, WITHIN_TOLERANCE, within_tolerance
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.run import RefreshRequest, Run
from medallion_assets.update.commit import Change
from medallion_assets.update.flows import probes
from medallion_assets.update.flows.accounting import account
from medallion_assets.update.flows.evaluation import Entry, Transformed, evaluate
from medallion_assets.update.inputs.active_corrections import ActiveCorrections
from medallion_assets.update.inputs.removals import Removal
from medallion_assets.update.inputs.tables import StoredInputs
from medallion_assets.update.kinds.strategy import Strategy
from medallion_assets.update.planning.code_versions import record_plans
from medallion_assets.update.planning.plan import Plan
from medallion_assets.update.validation import counts
from medallion_assets.update.validation.partition_files import with_null_for_empty_partitions
from medallion_assets.update.validation.quarantine_rows import QuarantineRows
from medallion_assets.update.validation.row_rules import apply_rules
from medallion_assets.update.validation.staging import carried_columns, stage_validated
from medallion_assets.update.validation.uniqueness import with_unique_results
from medallion_assets.update.validation.validated_rows import Quarantined, StagedRows, Validation
from medallion_assets.update.writers import evolution
from medallion_quality.changes.versions import Versions
from medallion_quality.rules.check_result import CheckResult
from medallion_quality.rules.table_rules import validate_table
from medallion_resources.delta.copy_on_write import CopyOnWriteDelete
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import Update, Write
from medallion_resources.engines.frames import union


@dataclass(frozen=True)
class Written:
    """The writes that put the kept rows in their table, with what that did and the checks that it brought."""

    write: Write
    rows_written: int
    rows_superseded: int = 0
    companions: Sequence[Write] = ()
    results: Sequence[CheckResult] = ()
    notes: Sequence[str] = ()
    rows_deleted: int = 0
    # The snapshots that the table has after them.
    snapshots: Mapping[str, KnownSnapshot] = field(default_factory=dict)


class DerivedStrategy(Strategy[Plan]):
    """A kind says which rows are to be read, and may change how the kept ones are written."""

    # How the rows are changes to keys, if they are.
    versions: Versions | None = None

    def plan(self, lake: Lake, stored: TableVersion | None, request: RefreshRequest) -> Plan:
        plan = Plan.of(lake, self.node, stored, request)
        return plan if plan.has_to_wait else self.plan_reads(lake, plan)

    @abstractmethod
    def plan_reads(self, lake: Lake, plan: Plan) -> Plan:
        """The plan, with the rows to read and whether an update is due. All inputs exist."""

    def stage(self, update: Update, run: Run, plan: Plan) -> Change:
        node = self.node
        if plan.waiting:
            return Change(Outcome(node.name, "skipped", message=f"waiting for {', '.join(plan.waiting)} to be loaded"))
        if plan.behind:
            message = f"waiting for {', '.join(plan.behind)} to take up a withdrawal, an erasure or a fix"
            return Change(Outcome(node.name, "skipped", message=message))
        if plan.waits_for_gate:
            message = f"waiting for {plan.waits_for_gate} to check the newest rows"
            return Change(Outcome(node.name, "skipped", message=message, is_held_back=True))
        if plan.due or plan.volatile or plan.operation == "backfill":
            reads_old_rows = plan.from_scratch or plan.retractions
            change = self.stage_due(update, run, plan, Decisions.of(run.lake, node) if reads_old_rows else Decisions())
        else:
            change = Change(Outcome(node.name, "unchanged", plan.operation))
        notes = [f"The newest rows of {name} wait for {gate} to check them." for name, gate in plan.limited_by.items()]
        return replace(change, outcome=replace(change.outcome, notes=[*change.outcome.notes, *notes]))

    def stage_due(self, update: Update, run: Run, plan: Plan, decisions: Decisions) -> Change:
        """Do the work of a refresh. A kind may know a shorter way to the same end."""
        return self.stage_with(update, run, plan, decisions)

    def stage_with(self, update: Update, run: Run, plan: Plan, decisions: Decisions) -> Change:
        """Do the plan's work, with these fixes and dismissals in force."""
        node = self.node
        removal = Removal.stage(update, plan, node.accepted_store)
        inputs = StoredInputs(run, plan, ActiveCorrections(update, run.engine, decisions))
        entries = self._entries(update, plan, inputs)
        evaluated = evaluate(node, inputs, update, entries, plan.static_flows)
        return self.stage_evaluated(update, run, plan, inputs, evaluated, removal)

    def stage_evaluated(
        self,
        update: Update,
        run: Run,
        plan: Plan,
        inputs: StoredInputs,
        evaluated: Transformed,
        removal: Removal,
        standing: Sequence[StagedFile] = (),
    ) -> Change:
        """Judge and write the evaluated rows. `standing` are stored rows whose verdicts count as if given now."""
        node = self.node
        judged = self.judge(update, plan, inputs, evaluated, removal.rows)
        accounts = account(update, plan, inputs, evaluated.passages, judged)
        counted = replace(judged, table=replace(judged.table, kept=[*judged.table.kept, *standing]))
        results = [*counts.tally_all(counted), *accounts.results, *probes.count(node, evaluated, plan.rows_read)]
        judged = replace(judged, views=[*judged.views, *accounts.unmatched])
        if rule := node.checks.get(WITHIN_TOLERANCE):
            results.append(within_tolerance(rule, judged.rows + sum(file.rows for file in standing), judged.rejected))
        results = counts.require_passed(node, results, plan.rows_read)

        rejects = QuarantineRows(run, inputs, update.id, plan.kept.quarantine_schemas, self.noted(judged.table))
        held = run.lake.open(node.quarantine_name) if plan.kept_rows else None
        rows = rejects.rows(judged, held) if node.quarantine else None
        files = update.stage(run.engine, rows) if rows is not None else []
        judged = replace(judged, quarantined=Quarantined(files, rejects.quarantine_schemas, plan.kept_rows is None))

        written = self.write(update, plan, inputs, judged, removal)
        state = plan.next_state(update.id, written.rows_written)
        state = replace(state, progress=self.remember(state.progress, plan, evaluated, judged, written))
        results = counts.require_passed(
            node, [*results, *written.results, *self.check_state(plan, state)], plan.rows_read
        )

        outcome = Outcome(
            node.name,
            "updated",
            plan.operation,
            rows_read=plan.rows_read,
            rows_written=written.rows_written,
            rows_superseded=written.rows_superseded,
            rows_deleted=written.rows_deleted,
            rows_quarantined=sum(file.rows for file in files),
            rows_removed=removal.rows_removed,
            rows_filtered=accounts.rows_filtered,
            refresh="full" if plan.from_scratch else "incremental",
            results=results,
            notes=[*accounts.notes, *written.notes, *evolution.notes_on_floats(node, inputs.float_columns)],
        )
        same_rules = plan.kept.validated_by == [plan.definition]
        taken_out = removal.added_to(state.taken_out, judged.table.validated.rule_results, same_rules)
        progress = replace(
            state.progress,
            quarantine_schemas=rejects.quarantine_schemas,
            file_types=inputs.file_types,
            volatile=evaluated.volatile,
            given_names=evaluated.given_names,
        )
        state = replace(state, progress=progress, taken_out=taken_out, results=counts.latest(state.results, results))
        quarantine = quarantine_writes(update, node, rejects.schema, files, plan.from_scratch, removal.quarantine)
        fixes = decision_writes(update, node, [], [each.removed for each in plan.retractions if each.erases])
        record_plans(run, node, evaluated.given_inputs, inputs.resolver)
        return Change(outcome, written.write, state, [*written.companions, *quarantine, *fixes])

    def _entries(self, update: Update, plan: Plan, inputs: StoredInputs) -> list[Entry]:
        entries = []
        for (flow, read), increment in plan.increments.items():
            if increment.rows:
                rows = inputs.followed(read.name, increment)
                if UNMATCHED in self.node.checks:  # Unmatched rows are found by reading them again.
                    rows = inputs.with_lasting_ids(update, read.name, rows)
                entries.append(Entry(flow, read.key, rows, rows=increment.rows))
        return entries

    def judge(
        self,
        update: Update,
        plan: Plan,
        inputs: StoredInputs,
        evaluated: Transformed,
        pruned: CopyOnWriteDelete | None = None,
        keep_ids: bool = False,
    ) -> Validation:
        """Stage all rows with their verdicts. With `keep_ids`, each keeps the id of its source row.

        `pruned` has the accepted rows without those that this update takes out.
        """
        partition_by = self.node.table.partition_by
        parts = [
            replace(part, frame=with_null_for_empty_partitions(part.frame, partition_by)) for part in evaluated.parts
        ]
        parts = [inputs.decided.flagged(part, inputs.is_bronze(part.branch.source_name)) for part in parts]
        rows = apply_rules(parts, [*self.node.row_level_rules, *inputs.decided.rules], inputs, self.versions)
        stored = pruned or (CopyOnWriteDelete(plan.kept_rows) if plan.kept_rows else None)
        rows = with_unique_results(update, inputs.engine, rows, stored)
        carried = carried_columns(rows, inputs, keep_ids)
        staged = stage_validated(update, inputs.engine, rows, self.staged_partitions(rows.columns), carried)
        return Validation(evaluated.views, staged)

    def write(self, update: Update, plan: Plan, inputs: StoredInputs, judged: Validation, removal: Removal) -> Written:
        """Plan the writes of the kept rows, and judge the table as it would be after them."""
        node, engine, staged = self.node, inputs.engine, judged.table
        stored = plan.stored if removal.rows else plan.kept_rows
        schema = evolution.declared_schema(node, self.columns(staged.validated.columns))
        partition_by = evolution.partition_columns(node, schema.fields)
        replaces = evolution.require_writable_as(engine, update.before, stored, schema, partition_by)
        write = Write(node.name, schema, staged.kept, replace=replaces, partition_by=partition_by)
        written = self.apply(update, plan, inputs, judged, removal, write)
        if not self.node.table_level_rules:
            return written
        frames = [engine.read([file.location for file in written.write.files], schema)]
        if stored and not replaces:
            rewritten_files = {file.path: left for file, left in written.write.rewritten_files}
            frames.append(CopyOnWriteDelete(stored, written.write.remove, rewritten_files).read(engine, stored.files))
        return replace(written, results=[*written.results, *self.judge_table(union(frames), inputs)])

    def judge_table(self, table: DataFrame, inputs: StoredInputs) -> list[CheckResult]:
        return validate_table(
            table, self.node.table_level_rules, {name: inputs.all_rows(name) for name in self.node.compared}
        )

    def columns(self, judged: StructType) -> StructType:
        """The table's columns, from those of the judged rows."""
        return judged

    def staged_partitions(self, judged: StructType) -> list[str]:
        """The columns that the judged rows are split by, so that their files can become the table's."""
        return evolution.partition_columns(self.node, judged.fields)

    def apply(
        self, update: Update, plan: Plan, inputs: StoredInputs, judged: Validation, removal: Removal, write: Write
    ) -> Written:
        """What the kept rows do to the table. `write` adds them as they are."""
        rows = sum(file.rows for file in judged.table.kept)
        return Written(removal.rows.added_to(write) if removal.rows else write, rows)

    def noted(self, staged: StagedRows) -> list[StructField]:
        """The judged columns that quarantine keeps, hidden, beside each rejected row."""
        return []

    def remember(
        self, progress: Progress, plan: Plan, evaluated: Transformed, judged: Validation, written: Written
    ) -> Progress:
        """The next progress, with what this kind keeps beyond the others."""
        return progress

    def check_state(self, plan: Plan, state: State) -> list[CheckResult]:
        """The checks on how the table is kept, given its next state."""
        return []
