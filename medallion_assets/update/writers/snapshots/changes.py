"""Working out the inserts, updates and deletes that lie between a table's snapshots.

A snapshot is a full extract of a source. Its *changes* are the rows that are new or different since the snapshot before
it, and a delete for each key that it lacks. An update *touches* a snapshot if it adds or removes rows of it, or alters
whether it is complete. Only the changes that depend on a touched snapshot are made again.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from medallion_assets.catalog.layout.state_fields import KnownSnapshot
from medallion_assets.model.builtin_checks import FEW_KEYS
from medallion_assets.update.inputs.decided_rows import as_frame
from medallion_assets.update.validation.partition_files import files_where
from medallion_assets.update.validation.validated_rows import StagedRows
from medallion_assets.update.writers.snapshots.deliveries import rows_by_snapshot
from medallion_assets.update.writers.snapshots.held_rows import QuarantinedKeys
from medallion_assets.update.writers.snapshots.series import Series
from medallion_quality.changes.snapshots import (
    HAS_ARRIVED,
    IS_DELETE,
    IS_HELD,
    IS_RIVAL,
    changes_in,
    keys_before,
    named_in,
    postpone_deletes_for_partial_keys,
)
from medallion_quality.changes.versions import SEQUENCE, Selection, Versions
from medallion_quality.rules.rule import Tolerance
from medallion_quality.spelling import visible
from medallion_resources.delta.copy_on_write import CopyOnWriteDelete, delete_and_copy_matching, find_matching_rows
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.skipping import files_within
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import Update
from medallion_resources.engines.engine import Engine
from medallion_resources.engines.frames import union
from medallion_resources.sources.column_names import PROVENANCE

# The share of its keys that one snapshot may delete, unless the table has a `delete_tolerance`.
USUAL_TOLERANCE = Tolerance(0.5)


@dataclass(frozen=True)
class SnapshotRows:
    """All rows of a table's snapshots: this update's `new` ones, `earlier` ones that stay, and those in quarantine."""

    new: StagedRows
    earlier: CopyOnWriteDelete | None
    quarantined: QuarantinedKeys


@dataclass(frozen=True)
class TooManyDeletes:
    """The snapshot with this `name` would delete more than is tolerated: `deleted` of the table's `keys`."""

    name: str
    deleted: int
    keys: int


@dataclass(frozen=True)
class Changes:
    """Changes that have been made again, and are to replace the stored changes of the same snapshots."""

    staged: StagedRows
    # An Arrow array with the value of `snapshot_by` of each snapshot whose stored changes are replaced.
    snapshot_values: Any
    # All of the table's snapshots, each with the number of keys that it now deletes.
    snapshots: dict[str, KnownSnapshot]
    # How many of the changes are rows that have arrived in this update.
    new_rows: int = 0
    # For how many keys this update has brought different rows within one snapshot.
    conflicting_keys: int = 0
    too_many_deletes: TooManyDeletes | None = None

    def delete_replaced(self, update: Update, change_table: TableVersion) -> CopyOnWriteDelete:
        """Stage the removal of the stored changes that these replace."""
        replaced = self.snapshot_values

        def is_replaced(rows: Any) -> Any:
            return pc.is_in(rows[SEQUENCE].cast(replaced.type), replaced)

        matches = find_matching_rows(update, change_table, [SEQUENCE], is_replaced)
        return delete_and_copy_matching(update, change_table, matches)


def stage_changes(
    update: Update, engine: Engine, rows: SnapshotRows, series: Series, touched: Collection[str]
) -> Changes:
    """Stage the changes of the snapshots that are named in `touched`, and of the snapshots that depend on those."""
    columns, versions = rows.new.validated.columns, rows.new.validated.versions
    assert versions
    to_remake, to_read = series.affected_by(touched)
    names = list(series.snapshots)[to_remake.start : to_remake.stop]
    compared = _compared_columns(versions, columns)
    if versions.scd_type == 2:
        versions = replace(versions, tracked=Selection(tuple(versions.tracked.of(compared)), excluded=False))
    validated = replace(rows.new.validated, versions=versions)
    values = series.values({*touched, *names})
    if not to_remake:  # The touched snapshots were the newest, and have lost all their rows.
        return Changes(replace(rows.new, validated=validated, kept=[], rejected=[]), values, dict(series.snapshots))

    snapshot_rows = _rows_of_snapshots(update, engine, rows, series.calendar(to_read))
    changes = changes_in(snapshot_rows, columns, versions.keys, compared, to_remake)
    files = update.stage(engine, changes, [IS_DELETE, IS_RIVAL, HAS_ARRIVED])
    deletes = rows_by_snapshot(engine, files_where(files, IS_DELETE, True))
    snapshots = dict(series.snapshots)
    for name in names:
        snapshots[name] = replace(snapshots[name], deleted=deletes.get(name, Counter()).total())
    # A "rival" row is no change. It only marks a key that has different rows in one snapshot, to be counted.
    changed = files_where(files, IS_RIVAL, False)
    upserts = files_where(changed, IS_DELETE, False)
    return Changes(
        StagedRows(validated, changes, changed),
        values,
        snapshots,
        new_rows=_row_count(files_where(upserts, HAS_ARRIVED, True)),
        conflicting_keys=_row_count(files_where(files, IS_RIVAL, True)),
        too_many_deletes=_too_many_deletes(snapshot_rows, versions, series, snapshots),
    )


def _compared_columns(versions: Versions, columns: StructType) -> list[str]:
    """The columns in which a difference makes a row a change.

    The others only say where the row came from, such as its file or the date of its snapshot, and always differ.
    """
    ignored = [*PROVENANCE, *named_in(versions.sequence_by[0], columns)]
    return [name for name in visible(columns.names) if name in versions.keys or name not in ignored]


def _rows_of_snapshots(update: Update, engine: Engine, rows: SnapshotRows, calendar: Any) -> DataFrame:
    """The accepted and the quarantined rows of some snapshots, each joined to its snapshot's row in the calendar.

    `calendar` is from `Series.calendar`. It lists the snapshots, each with its number and the next complete one.
    """

    def labelled(frame: DataFrame, is_held: bool = False, has_arrived: bool = False) -> DataFrame:
        return frame.withColumns({IS_HELD: F.lit(is_held), HAS_ARRIVED: F.lit(has_arrived)})

    values = calendar[SEQUENCE].combine_chunks()
    new = engine.read([file.location for file in rows.new.kept], rows.new.validated.columns)
    frames = [labelled(new, has_arrived=True)]
    if rows.earlier:
        oldest_to_newest = (values[0].as_py(), values[-1].as_py())
        files = files_within(rows.earlier.table, SEQUENCE, [oldest_to_newest], or_null=False)
        frames.append(labelled(rows.earlier.read(engine, files)))
    known_keys = rows.quarantined.known_keys
    known_keys = known_keys.filter(pc.is_in(known_keys[SEQUENCE], values))
    if len(known_keys):
        frames.append(labelled(as_frame(update, engine, known_keys), is_held=True))
    calendar_frame = as_frame(update, engine, calendar)
    snapshot_rows = union(frames).join(F.broadcast(calendar_frame), SEQUENCE)

    # A snapshot does not delete the keys that a quarantined row with a partial key may stand for.
    partial_keys = []
    for table in rows.quarantined.partial_keys():
        in_calendar = table.filter(pc.is_in(table[SEQUENCE], values))
        if len(in_calendar):
            partial_keys.append(as_frame(update, engine, in_calendar))
    if partial_keys:
        return postpone_deletes_for_partial_keys(snapshot_rows, rows.quarantined.keys, partial_keys, calendar_frame)
    return snapshot_rows


def _too_many_deletes(
    snapshot_rows: DataFrame, versions: Versions, before: Series, after: dict[str, KnownSnapshot]
) -> TooManyDeletes | None:
    """The first snapshot that deletes more keys than it did before this update, and more than the table tolerates."""
    declared = versions.delete_tolerance
    # The usual tolerance is half of the keys, if there are more than a few. So this many deletes never exceed it.
    harmless = 0 if declared else FEW_KEYS // 2
    grown = [name for name, each in after.items() if each.deleted > max(harmless, before.snapshots[name].deleted)]
    if not grown:
        return None
    keys_by_number = keys_before(snapshot_rows, versions.keys)
    for name in grown:
        deleted = after[name].deleted
        keys = keys_by_number[list(after).index(name)]
        if not declared and keys <= FEW_KEYS:
            continue
        if (declared or USUAL_TOLERANCE).exceeded(deleted, keys):
            return TooManyDeletes(name, deleted, keys)
    return None


def _row_count(files: Sequence[StagedFile]) -> int:
    return sum(file.rows for file in files)
