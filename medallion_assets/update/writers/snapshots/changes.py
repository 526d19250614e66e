"""Making the changes of some snapshots again, from their rows and those of their neighbours."""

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
from medallion_assets.update.inputs.active_corrections import as_frame
from medallion_assets.update.validation.partition_files import files_where
from medallion_assets.update.validation.validated_rows import StagedRows
from medallion_assets.update.writers.snapshots.held_rows import Held
from medallion_assets.update.writers.snapshots.series import Series, rows_by_snapshot
from medallion_quality.changes.snapshots import (
    HAS_ARRIVED,
    IS_DELETE,
    IS_HELD,
    IS_RIVAL,
    changes_in,
    keys_before,
    named_in,
    sparing,
)
from medallion_quality.changes.versions import SEQUENCE, Selection, Versions
from medallion_quality.rules.rule import Tolerance
from medallion_quality.spelling import visible
from medallion_resources.delta.copy_on_write import CopyOnWriteDelete, holders, taking
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.skipping import files_within
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import Update
from medallion_resources.engines.engine import Engine
from medallion_resources.engines.frames import union
from medallion_resources.sources.column_names import PROVENANCE

USUAL_TOLERANCE = Tolerance(0.5)


@dataclass(frozen=True)
class Rows:
    """All rows of a table's snapshots: the `new` ones of this update, the `earlier` ones that stay, and the `held`."""

    new: StagedRows
    earlier: CopyOnWriteDelete | None
    held: Held


@dataclass(frozen=True)
class Excess:
    """A snapshot that would delete too many of the keys that there are."""

    name: str
    deleted: int
    keys: int


@dataclass(frozen=True)
class Changes:
    """The `staged` changes that take the place of those of the snapshots with these `values`.

    `snapshots` are all, with how many keys each now deletes. `new_rows` counts the changes that are rows of this
    update, and `rivalled` the keys that it gave different rows in one snapshot.
    """

    staged: StagedRows
    values: Any
    snapshots: dict[str, KnownSnapshot]
    new_rows: int = 0
    rivalled: int = 0
    excess: Excess | None = None

    def taken_from(self, update: Update, table: TableVersion) -> CopyOnWriteDelete:
        """The change table without the changes that these replace."""
        masks = holders(table, [SEQUENCE], lambda rows: pc.is_in(rows[SEQUENCE].cast(self.values.type), self.values))
        return taking(update, table, masks)


def stage_changes(update: Update, engine: Engine, rows: Rows, series: Series, touched: Collection[str]) -> Changes:
    """Those of the snapshots that depend on the `touched` ones."""
    columns, versions = rows.new.validated.columns, rows.new.validated.versions
    assert versions
    made, read = series.affected_by(touched)
    names = list(series.snapshots)[made.start : made.stop]
    compared = _compared(versions, columns)
    if versions.scd_type == 2:
        versions = replace(versions, tracked=Selection(tuple(versions.tracked.of(compared)), excluded=False))
    judged, values = replace(rows.new.validated, versions=versions), series.values({*touched, *names})
    if not made:
        return Changes(replace(rows.new, validated=judged, kept=[], rejected=[]), values, dict(series.snapshots))

    sightings = _sightings(update, engine, rows, series.calendar(read))
    changes = changes_in(sightings, columns, versions.keys, compared, made)
    files = update.stage(engine, changes, [IS_DELETE, IS_RIVAL, HAS_ARRIVED])
    deletes = rows_by_snapshot(files_where(files, IS_DELETE, True))
    snapshots = dict(series.snapshots)
    for name in names:
        snapshots[name] = replace(snapshots[name], deleted=deletes.get(name, Counter()).total())
    changed = files_where(files, IS_RIVAL, False)
    return Changes(
        StagedRows(judged, changes, changed),
        values,
        snapshots,
        new_rows=_count(files_where(files_where(changed, IS_DELETE, False), HAS_ARRIVED, True)),
        rivalled=_count(files_where(files, IS_RIVAL, True)),
        excess=_excess(sightings, versions, series, snapshots),
    )


def _compared(versions: Versions, columns: StructType) -> list[str]:
    """The columns that make a row a change. The others say where it came from, which differs in each snapshot."""
    ignored = [*PROVENANCE, *named_in(versions.sequence_by[0], columns)]
    return [name for name in visible(columns.names) if name in versions.keys or name not in ignored]


def _sightings(update: Update, engine: Engine, rows: Rows, calendar: Any) -> DataFrame:
    """The accepted and the held rows of the calendar's snapshots, each with its entry there."""

    def labelled(frame: DataFrame, is_held: bool = False, has_arrived: bool = False) -> DataFrame:
        return frame.withColumns({IS_HELD: F.lit(is_held), HAS_ARRIVED: F.lit(has_arrived)})

    values = calendar[SEQUENCE].combine_chunks()
    new = engine.read([file.location for file in rows.new.kept], rows.new.validated.columns)
    frames = [labelled(new, has_arrived=True)]
    if rows.earlier:
        files = files_within(rows.earlier.table, SEQUENCE, [(values[0].as_py(), values[-1].as_py())], or_null=False)
        frames.append(labelled(rows.earlier.read(engine, files)))
    held = rows.held.sightings
    held = held.filter(pc.is_in(held[SEQUENCE], values))
    if len(held):
        frames.append(labelled(as_frame(update, engine, held), is_held=True))
    entries = as_frame(update, engine, calendar)
    sightings = union(frames).join(F.broadcast(entries), SEQUENCE)
    partial_keys = [each.filter(pc.is_in(each[SEQUENCE], values)) for each in rows.held.partial_keys()]
    if partial_keys := [as_frame(update, engine, each) for each in partial_keys if len(each)]:
        return sparing(sightings, rows.held.keys, partial_keys, entries)
    return sightings


def _excess(sightings: DataFrame, versions: Versions, before: Series, after: dict[str, KnownSnapshot]) -> Excess | None:
    """A snapshot is judged whenever it deletes more keys than it did."""
    given = versions.delete_tolerance
    harmless = 0 if given else FEW_KEYS // 2
    grown = [name for name, each in after.items() if each.deleted > max(harmless, before.snapshots[name].deleted)]
    counts = keys_before(sightings, versions.keys) if grown else {}
    for name in grown:
        deleted, keys = after[name].deleted, counts[list(after).index(name)]
        if (given or keys > FEW_KEYS) and (given or USUAL_TOLERANCE).exceeded(deleted, keys):
            return Excess(name, deleted, keys)
    return None


def _count(files: Sequence[StagedFile]) -> int:
    return sum(file.rows for file in files)
