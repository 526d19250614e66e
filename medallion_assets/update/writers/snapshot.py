"""The writer of keyed tables whose rows come as full snapshots.

The valid rows are added to the table's *snapshot table*. What differs from one snapshot to the next are the table's
changes, which are then applied as a merge would. An update works out the changes only of the snapshots that it
touches, from those and their neighbours.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from pyspark.sql import types as T

from medallion_assets.catalog.decisions import Decisions
from medallion_assets.catalog.layout.state_fields import KnownSnapshot
from medallion_assets.model.builder import DELETE_TOLERANCE_PROPERTY
from medallion_assets.model.builtin_checks import FEW_DELETIONS
from medallion_assets.model.errors import Refused, bronze_command
from medallion_assets.model.kinds import Snapshotted
from medallion_assets.model.node import Node
from medallion_assets.update.validation.validated_rows import ValidatedFrame, Validation
from medallion_assets.update.writers import evolution
from medallion_assets.update.writers.change_table import apply_changes, keyed_columns
from medallion_assets.update.writers.snapshots import completeness
from medallion_assets.update.writers.snapshots.changes import USUAL_TOLERANCE, Changes, SnapshotRows, stage_changes
from medallion_assets.update.writers.snapshots.deliveries import UNTRACED, rows_by_snapshot
from medallion_assets.update.writers.snapshots.held_rows import QuarantinedKeys, has_part_of_key
from medallion_assets.update.writers.snapshots.paths import named_by_path, snapshots_of_empty_files
from medallion_assets.update.writers.snapshots.series import Series, in_order, require_nameable, require_ordered
from medallion_assets.update.writers.writer import ValidRows, Written
from medallion_quality.changes.versions import SEQUENCE
from medallion_quality.rules.check_result import CheckResult
from medallion_resources.delta.copy_on_write import CopyOnWriteDelete
from medallion_resources.delta.update import Write

_MOST_NOTES = 5
_EMPTY_SOURCE = "The snapshot deletes no key, because it has no valid rows."
_TIE_RULE = "Of different rows with one key in a snapshot, the one that arrived later counts."


@dataclass(frozen=True)
class SnapshotWriter:
    """Stores the rows of snapshots, and deletes the keys that a complete snapshot lacks."""

    node: Node
    kind: Snapshotted

    def table_columns(self, validated: ValidatedFrame) -> T.StructType:
        return keyed_columns(validated.columns, self.kind.versions)

    def staged_partitions(self, validated: ValidatedFrame) -> list[str]:
        """The staged files go to the snapshot table, which is not partitioned."""
        return []

    def quarantine_keys(self, validated: ValidatedFrame) -> list[T.StructField]:
        """A key whose row is in quarantine is not missing from its snapshot, so both have to be known."""
        assert validated.versions
        return [validated.columns[name] for name in (*validated.versions.keys, SEQUENCE)]

    def write(self, rows: ValidRows) -> Written:
        update, node, staged = rows.update, self.node, rows.validation.table
        columns = staged.validated.columns
        stored = update.lake.open(node.snapshot_table) if rows.plan.kept_rows else None
        if stored and stored.rows:
            evolution.require_compatible(rows.inputs.engine, node.name, stored, columns)
        earlier = rows.removal.rows or (CopyOnWriteDelete(stored) if stored else None)
        to_snapshot_table = Write(node.snapshot_table, columns, staged.kept, replace=not (stored and stored.rows))
        if earlier:
            to_snapshot_table = earlier.added_to_companion(update, to_snapshot_table)

        quarantined = self._quarantined_keys(rows)
        require_nameable(self.kind.versions.sequence_by[0], columns[SEQUENCE].dataType)
        gained = rows_by_snapshot(rows.inputs.engine, staged.kept)
        lost = rows_by_snapshot(rows.inputs.engine, earlier.deleted_rows if earlier else ())
        snapshots = self._counted_snapshots(rows, quarantined, gained, lost)
        incomplete = self._incomplete_snapshots(rows, quarantined, snapshots)
        snapshots = {name: replace(each, is_complete=name not in incomplete) for name, each in snapshots.items()}

        # A snapshot is touched if it has gained or lost rows, or if what is known about it has changed.
        before = rows.plan.kept.snapshots
        touched = {*gained, *lost, *(name for name in {*before, *snapshots} if snapshots.get(name) != before.get(name))}
        if not touched:
            # A function may simply have no new snapshot. A table or a view is always one.
            is_empty_snapshot = self.kind.input_is_one_snapshot and not node.has_snapshot_function
            notes = [_EMPTY_SOURCE] if is_empty_snapshot and before else []
            nothing = replace(rows.append, files=[])
            return Written(nothing, 0, companions=[to_snapshot_table], snapshots=snapshots, notes=notes)
        series = Series(snapshots, columns[SEQUENCE].dataType)
        changes = stage_changes(update, rows.inputs.engine, SnapshotRows(staged, earlier, quarantined), series, touched)
        written = self._apply(rows, changes)
        notes = [
            f"The snapshot {name} deletes no key, because {incomplete[name]}."
            for name in snapshots
            if name in incomplete and name in touched
        ]
        quotes = [f"The snapshot {name}" for name in incomplete if name in touched]
        companions = [*written.companions, to_snapshot_table]
        return replace(written, companions=companions, notes=notes[-_MOST_NOTES:], quotes=quotes)

    def _quarantined_keys(self, rows: ValidRows) -> QuarantinedKeys:
        """The table's own quarantine, as it will be after this update."""
        lake, new = rows.update.lake, rows.quarantine
        stored = None if new.all_rows else lake.open(self.node.quarantine_name)
        stored_files = (rows.removal.quarantine or CopyOnWriteDelete(stored)).remaining_files if stored else []
        return QuarantinedKeys.of(
            self.quarantine_keys(rows.validation.table.validated),
            [*stored_files, *new.files],
            Decisions.of(lake, self.node).fixes,
            completeness.schemas_of_lookups(self.node, new.schemas),
        )

    def _counted_snapshots(
        self,
        rows: ValidRows,
        held: QuarantinedKeys,
        gained: Mapping[str, Counter[str]],
        lost: Mapping[str, Counter[str]],
    ) -> dict[str, KnownSnapshot]:
        """The snapshots that have rows or an empty file after this update, oldest first, with their new counts.

        `gained` and `lost` count each snapshot's rows by the delivery that they came from.
        """
        sequence_type = rows.validation.table.validated.columns[SEQUENCE].dataType
        before = rows.plan.kept.snapshots
        held_counts, partial_keys = held.counts(), held.partial_key_digests()
        empty_files = self._empty_files(rows)
        snapshots = {}
        for name in in_order({*before, *gained, *empty_files.values()}, sequence_type):
            known = before.get(name, KnownSnapshot())
            counts = Counter(known.rows) + gained.get(name, Counter()) - lost.get(name, Counter())
            counts.update({delivery: 0 for delivery, snapshot in empty_files.items() if snapshot == name})
            if counts:
                snapshots[name] = replace(
                    known, rows=dict(counts), held=held_counts[name], partial_keys=partial_keys.get(name, "")
                )
        require_ordered(list(snapshots), self.kind.versions.sequence_by[0], sequence_type)
        return snapshots

    def _empty_files(self, rows: ValidRows) -> dict[str, str]:
        """The snapshot of each delivery that had no records, where its path names one."""
        if self.kind.input_is_one_snapshot:
            return {}
        versions = rows.validation.table.validated.versions
        assert versions
        return snapshots_of_empty_files(rows.update, rows.plan, rows.inputs, versions)

    def _incomplete_snapshots(
        self, rows: ValidRows, held: QuarantinedKeys, snapshots: Mapping[str, KnownSnapshot]
    ) -> dict[str, str]:
        """The snapshots that may lack rows, each with the reason. Such a snapshot deletes no key."""
        lake, plan, validation = rows.update.lake, rows.plan, rows.validation
        if self.kind.input_is_one_snapshot:
            # Each update is one snapshot. What is held now says nothing of an earlier one, which stays as it was.
            # As on Databricks, a row that the project's own expectations drop on the way is no part of the snapshot.
            unplaced = {UNTRACED} if _rejected_unknown_key(self.node, validation, held) else set()
            gaps = completeness.find_gaps(lake, plan, unplaced, filtering=rows.inputs.lakeflow_tables)
            before = plan.kept.snapshots
            reasons = {name: "it was incomplete" for name, each in before.items() if not each.is_complete}
            return reasons | {name: gaps[0].reason for name in snapshots if gaps and name not in before}

        gaps = completeness.find_gaps(lake, plan, held.unplaced(snapshots))
        deliveries = completeness.SnapshotDeliveries(lake, plan, snapshots)
        unassigned = [(gap.bronze, gap.path) for gap in gaps if deliveries.is_unassigned(gap)]
        versions = validation.table.validated.versions
        assert versions
        by_path = named_by_path(rows.update, self.node, rows.inputs, versions, unassigned) if unassigned else {}
        return deliveries.snapshots_with(gaps, by_path)

    def _apply(self, rows: ValidRows, changes: Changes) -> Written:
        """Put these changes in the place of the touched snapshots' old ones, and derive the keys of both again."""
        versions, deletions_check = self.kind.versions, self.node.checks[FEW_DELETIONS]
        if excess := changes.too_many_deletes:
            # Only a Lakeflow project has tables that take all rows of their inputs as one snapshot.
            setting = (
                f"the table property {DELETE_TOLERANCE_PROPERTY}"
                if self.kind.input_is_one_snapshot
                else "delete_tolerance="
            )
            raise Refused(
                f"would lose {excess.deleted:,} of its {excess.keys:,} keys to the snapshot {excess.name}, which is "
                f"over {versions.delete_tolerance or USUAL_TOLERANCE}.\n  Nothing was written. If more of that "
                f"snapshot is to come, land it and run again. If the keys are gone, raise {setting}, "
                "such as to '100%'. If a file is wrong, take it back: "
                + bronze_command("withdraw", self.node.bronze_sources, "FILE"),
                [CheckResult.of(deletions_check, excess.keys, excess.deleted)],
                quotes=[f"the snapshot {excess.name}"],
            )
        change_table = rows.update.lake.open(self.node.change_table) if rows.plan.kept_rows else None
        old_changes = changes.delete_replaced(rows.update, change_table) if change_table else None
        written = apply_changes(rows, changes.staged, old_changes)

        accepted = sum(file.rows for file in rows.append.files)
        before = rows.plan.kept.snapshots
        deleted = [each.deleted - before.get(name, KnownSnapshot()).deleted for name, each in changes.snapshots.items()]
        tie_note = _TIE_RULE if changes.conflicting_keys else ""
        ties = CheckResult.of(versions.distinct, accepted, changes.conflicting_keys, note=tie_note)
        return replace(
            written,
            rows_written=changes.new_rows,
            rows_superseded=accepted - changes.new_rows,
            rows_deleted=max(0, sum(deleted)),
            results=[ties, CheckResult.of(deletions_check, 1, 0)],
            snapshots=changes.snapshots,
        )


def _rejected_unknown_key(node: Node, validation: Validation, held: QuarantinedKeys) -> bool:
    """Whether this update has rejected a row that may stand for any key.

    Such a row has no key, or a view has dropped it while not all views are a Lakeflow project's.
    """
    rejected = (batch for file in validation.table.rejected for batch in file.batches(held.keys))
    lacks_key = any(has_part_of_key(batch, held.keys).false_count for batch in rejected)
    has_other_views = any(not view.loaded_from for view in node.views)
    return lacks_key or (has_other_views and any(view.rejected for view in validation.views))
