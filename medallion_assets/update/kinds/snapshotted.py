"""Keyed tables of full snapshots. Their accepted rows are stored, and what differs between snapshots are the changes.

An update makes the changes of the snapshots that it touches again, from those and their neighbours alone.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from pyspark.sql.types import StructField

from medallion_assets.catalog.decisions import Decisions
from medallion_assets.catalog.layout.state_fields import KnownSnapshot, Progress
from medallion_assets.model.builder import DELETE_TOLERANCE_PROPERTY
from medallion_assets.model.builtin_checks import FEW_DELETIONS
from medallion_assets.model.errors import Refused
from medallion_assets.update.flows.evaluation import Transformed
from medallion_assets.update.inputs.removals import Removal
from medallion_assets.update.inputs.tables import StoredInputs
from medallion_assets.update.kinds.derived import Written
from medallion_assets.update.kinds.keyed import KeyedStrategy
from medallion_assets.update.planning.plan import Plan
from medallion_assets.update.validation.validated_rows import StagedRows, Validation
from medallion_assets.update.writers import evolution
from medallion_assets.update.writers.snapshots import completeness
from medallion_assets.update.writers.snapshots.changes import USUAL_TOLERANCE, Changes, Rows, stage_changes
from medallion_assets.update.writers.snapshots.held_rows import Held, has_part_of_key
from medallion_assets.update.writers.snapshots.paths import named_by_path
from medallion_assets.update.writers.snapshots.series import (
    UNTRACED,
    Series,
    in_order,
    require_nameable,
    require_ordered,
    rows_by_snapshot,
)
from medallion_quality.changes.versions import SEQUENCE, Versions
from medallion_quality.rules.check_result import CheckResult
from medallion_resources.delta.copy_on_write import CopyOnWriteDelete
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.update import Update, Write

_MOST_NOTES = 5
_TIE_RULE = "Of different rows with one key in a snapshot, the one that arrived later counts."


class SnapshotStrategy(KeyedStrategy):
    # As its users write it.
    tolerance_setting = "delete_tolerance="

    def plan_reads(self, lake: Lake, plan: Plan) -> Plan:
        if owed := completeness.incomplete_quarantines(lake, plan):
            return replace(plan, waiting=owed)
        plan = replace(super().plan_reads(lake, plan), completeness_digest=completeness.digest(lake, plan))
        return replace(plan, due=plan.due or plan.completeness_digest != plan.state.progress.completeness_digest)

    def noted(self, staged: StagedRows) -> list[StructField]:
        assert staged.validated.versions
        return [staged.validated.columns[name] for name in (*staged.validated.versions.keys, SEQUENCE)]

    def remember(
        self, progress: Progress, plan: Plan, evaluated: Transformed, judged: Validation, written: Written
    ) -> Progress:
        return replace(progress, snapshots=dict(written.snapshots), completeness_digest=plan.completeness_digest)

    def apply(
        self, update: Update, plan: Plan, inputs: StoredInputs, judged: Validation, removal: Removal, write: Write
    ) -> Written:
        staged, lake, before = judged.table, update.lake, plan.kept.snapshots
        columns, stored = staged.validated.columns, lake.open(self.node.snapshot_table) if plan.kept_rows else None
        if stored and stored.rows:
            evolution.require_compatible(inputs.engine, self.node.name, stored, columns)
        earlier = removal.rows or (CopyOnWriteDelete(stored) if stored else None)
        rows = Write(self.node.snapshot_table, columns, staged.kept, replace=not (stored and stored.rows))
        rows = earlier.added_to_companion(update, rows) if earlier else rows

        held = self._held(lake, judged, removal)
        require_nameable(self.versions.sequence_by[0], columns[SEQUENCE].dataType)
        gained, lost = rows_by_snapshot(staged.kept), rows_by_snapshot(earlier.taken if earlier else ())
        series, reasons = self._series(update, plan, inputs, judged, held, gained, lost)
        touched = {*gained, *lost, *(name for name, each in series.snapshots.items() if each != before.get(name))}
        notes = [
            f"The snapshot {name} deletes no key, because {reasons[name]}."
            for name in series.snapshots
            if name in reasons and name in touched
        ]
        if not touched:
            return Written(replace(write, files=[]), 0, companions=[rows], snapshots=series.snapshots)
        changes = stage_changes(update, inputs.engine, Rows(staged, earlier, held), series, touched)
        written = self._apply(update, plan, inputs, changes, write)
        return replace(written, companions=[*written.companions, rows], notes=notes[-_MOST_NOTES:])

    def _held(self, lake: Lake, judged: Validation, removal: Removal) -> Held:
        """The table's own quarantine, as it is after this update."""
        new = judged.quarantined
        stored = None if new.all_rows else lake.open(self.node.quarantine_name)
        standing = (removal.quarantine or CopyOnWriteDelete(stored)).standing if stored else []
        aside = completeness.of_lookups(self.node, new.quarantine_schemas)
        return Held.of(self.noted(judged.table), [*standing, *new.files], Decisions.of(lake, self.node).fixes, aside)

    def _series(
        self,
        update: Update,
        plan: Plan,
        inputs: StoredInputs,
        judged: Validation,
        held: Held,
        gained: Mapping[str, Counter[str]],
        lost: Mapping[str, Counter[str]],
    ) -> tuple[Series, dict[str, str]]:
        """The snapshots after the rows that each has `gained` and `lost`, and why some are not known to be complete."""
        staged = judged.table
        versions, kind, before = (
            staged.validated.versions,
            staged.validated.columns[SEQUENCE].dataType,
            plan.kept.snapshots,
        )
        assert versions
        counts, partial_keys, snapshots = held.counts(), held.partial_key_digests(), {}
        for name in in_order({*before, *gained}, kind):
            known = before.get(name, KnownSnapshot())
            if rows := Counter(known.rows) + gained.get(name, Counter()) - lost.get(name, Counter()):
                snapshots[name] = replace(
                    known, rows=dict(rows), held=counts[name], partial_keys=partial_keys.get(name, "")
                )
        require_ordered(list(snapshots), self.versions.sequence_by[0], kind)
        found = completeness.doubts_of(update.lake, plan, self.unplaced(judged, held, snapshots))
        reasons = self.in_doubt(update, plan, inputs, versions, snapshots, found)
        snapshots = {name: replace(each, is_complete=name not in reasons) for name, each in snapshots.items()}
        return Series(snapshots, kind), reasons

    def unplaced(self, judged: Validation, held: Held, snapshots: Mapping[str, KnownSnapshot]) -> set[str]:
        """The deliveries whose rows in the table's own quarantine may stand for any key."""
        return held.unplaced(snapshots)

    def in_doubt(
        self,
        update: Update,
        plan: Plan,
        inputs: StoredInputs,
        versions: Versions,
        snapshots: Mapping[str, KnownSnapshot],
        found: Sequence[completeness.Doubt],
    ) -> dict[str, str]:
        """The snapshots that may not be whole, each with a reason."""
        by_path = partial(named_by_path, update, self.node, inputs, versions)
        return completeness.in_doubt(update.lake, plan, snapshots, found, by_path)

    def _apply(self, update: Update, plan: Plan, inputs: StoredInputs, changes: Changes, write: Write) -> Written:
        """Put the changes in the place of the old ones, and derive the keys of both again."""
        rule = self.node.checks[FEW_DELETIONS]
        if excess := changes.excess:
            raise Refused(
                f"would lose {excess.deleted:,} of its {excess.keys:,} keys to the snapshot {excess.name}, which is "
                f"over {self.versions.delete_tolerance or USUAL_TOLERANCE}.\n  Nothing was written. If more of that "
                f"snapshot is to come, land it and run again. If the keys are gone, raise {self.tolerance_setting}, "
                "such as to '100%'. If a file is wrong, take it back: medallion withdraw PIPELINE BRONZE_TABLE FILE",
                [CheckResult.of(rule, excess.keys, excess.deleted)],
            )
        table = update.lake.open(self.node.change_table) if plan.kept_rows else None
        pruned = changes.taken_from(update, table) if table else None
        written = self.apply_changes(update, inputs, changes.staged, plan.kept_rows, write, pruned)
        accepted, before = sum(file.rows for file in write.files), plan.kept.snapshots
        deleted = [each.deleted - before.get(name, KnownSnapshot()).deleted for name, each in changes.snapshots.items()]
        note = _TIE_RULE if changes.rivalled else ""
        return replace(
            written,
            rows_written=changes.new_rows,
            rows_superseded=accepted - changes.new_rows,
            rows_deleted=max(0, sum(deleted)),
            results=[
                CheckResult.of(self.versions.distinct, accepted, changes.rivalled, note=note),
                CheckResult.of(rule, 1, 0),
            ],
            snapshots=changes.snapshots,
        )


class WholeSnapshotStrategy(SnapshotStrategy):
    """Takes its whole input as a new snapshot whenever that has changed."""

    tolerance_setting = f"the table property {DELETE_TOLERANCE_PROPERTY}"

    def plan_reads(self, lake: Lake, plan: Plan) -> Plan:
        if owed := completeness.incomplete_quarantines(lake, plan):
            return replace(plan, waiting=owed)
        plan = KeyedStrategy.plan_reads(self, lake, plan)
        due = plan.due or any(map(plan.input_changed, self.node.inputs))
        return replace(plan, static_flows=list(self.node.reads), due=due)

    def unplaced(self, judged: Validation, held: Held, snapshots: Mapping[str, KnownSnapshot]) -> set[str]:
        """Only the rows that this update has rejected are of its snapshot."""
        rejected = (rows for file in judged.table.rejected for rows in file.batches(held.keys))
        lacks_key = any(has_part_of_key(rows, held.keys).false_count for rows in rejected)
        return {UNTRACED} if lacks_key or any(view.rejected for view in judged.views) else set()

    def in_doubt(
        self,
        update: Update,
        plan: Plan,
        inputs: StoredInputs,
        versions: Versions,
        snapshots: Mapping[str, KnownSnapshot],
        found: Sequence[completeness.Doubt],
    ) -> dict[str, str]:
        """What is held now says nothing of an earlier snapshot, which stays as it was judged."""
        before = plan.kept.snapshots
        reasons = {name: "it was not whole" for name, each in before.items() if not each.is_complete}
        return reasons | {name: found[0].reason for name in snapshots if found and name not in before}
