"""Applying changes to a keyed table. The merge writer and the snapshot writer both end here.

Every accepted change is appended to the table's *change table*. The table's rows for a key are then derived from all
of that key's changes, so they do not depend on the order or the batches in which those arrived.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.model.errors import Refused, rebuild_remedy
from medallion_assets.update.validation.partition_files import files_where, stage_partitioned
from medallion_assets.update.validation.validated_rows import StagedRows
from medallion_assets.update.writers import evolution
from medallion_assets.update.writers.change_feed import changes_between
from medallion_assets.update.writers.keyed_rows import Keys
from medallion_assets.update.writers.writer import ValidRows, Written
from medallion_quality.changes.change_history import (
    AMBIGUOUS_ORDER,
    APPLIED,
    CONFLICT,
    IS_NEW,
    TEXT_ORDER,
    derive,
    rank,
    with_ambiguous_order,
    with_truncation,
)
from medallion_quality.changes.text_order import plainly_ordered
from medallion_quality.changes.versions import END, SEQUENCE, START, TRUNCATES, Versions
from medallion_quality.contracts.local_time_rules import SEQUENCE_UNAMBIGUOUS
from medallion_quality.rules.check_result import CheckResult
from medallion_quality.samples import plain
from medallion_quality.spelling import identifier, visible
from medallion_resources.delta.copy_on_write import CopyOnWriteDelete
from medallion_resources.delta.log_repair import has_missed_removal
from medallion_resources.delta.protocol.file_jobs import map_files
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.streams.change_feed import has_feed
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import Update, Write
from medallion_resources.engines.engine import Engine
from medallion_resources.engines.frames import bare, union

# Fewer rows than this are not worth a sort across files.
_FEWEST_ROWS_TO_SORT = 250_000
_TIE_RULE = "Of different rows with one key and sequence, the one that arrived later wins."
_AMBIGUOUS_ORDER = (
    "When the clocks went back, the later of two changes of a key may have got the earlier local time, and lost. "
    "Sequence by a time with its offset, or by a counter; or land the later change again with its offset."
)


def keyed_columns(changes: T.StructType, versions: Versions) -> T.StructType:
    """The columns of a keyed table whose changes have these columns. A history also has each version's period."""
    fields = [changes[name] for name in visible(changes.names)]
    if versions.scd_type == 2:
        fields += [T.StructField(name, changes[SEQUENCE].dataType) for name in (START, END)]
    return T.StructType(fields)


def apply_changes(rows: ValidRows, changes: StagedRows, retracted: CopyOnWriteDelete | None) -> Written:
    """Add the kept `changes` to the change table, and derive the rows of the keys that gain or lose a change.

    `retracted` takes earlier changes out of the change table in the same update.
    """
    update, engine, node, stored = rows.update, rows.inputs.engine, rows.plan.node, rows.plan.kept_rows
    versions, schema = changes.validated.versions, changes.validated.columns
    assert versions
    change_table = update.lake.open(node.change_table) if stored else None
    if change_table and change_table.rows:
        evolution.require_compatible(engine, node.name, change_table, schema)
    to_change_table = Write(node.change_table, schema, changes.kept, replace=not (change_table and change_table.rows))
    earlier = retracted or (CopyOnWriteDelete(change_table) if change_table else None)
    if earlier:
        to_change_table = earlier.added_to_companion(update, to_change_table)

    if changes.kept or (earlier and earlier.deleted_rows):
        derived = _derive_keys(rows, changes, earlier, versions)
    else:
        derived = _Derived(replace(rows.append, files=[]))

    accepted = sum(file.rows for file in changes.kept)
    # A truncation is one change, but it is applied once for each key.
    applied, ambiguous = min(accepted, derived.applied), min(accepted, derived.ambiguous)
    tie_note = _TIE_RULE if derived.conflicts else ""
    results = [CheckResult.of(versions.distinct, accepted, derived.conflicts, note=tie_note)]
    if SEQUENCE_UNAMBIGUOUS.name in node.checks:
        order_note = _AMBIGUOUS_ORDER if ambiguous else ""
        results.append(CheckResult.of(SEQUENCE_UNAMBIGUOUS, accepted, ambiguous, note=order_note))
    return Written(
        derived.write, applied, rows_superseded=accepted - applied, companions=[to_change_table], results=results
    )


@dataclass(frozen=True)
class _Derived:
    """The write to the keyed table, and three counts of the new changes.

    Those that were `applied` are not superseded by a later one. `conflicts` tie with a different change of their key.
    The `ambiguous` ones may be out of order because the clocks went back.
    """

    write: Write
    applied: int = 0
    conflicts: int = 0
    ambiguous: int = 0


def _derive_keys(
    rows: ValidRows, changes: StagedRows, earlier: CopyOnWriteDelete | None, versions: Versions
) -> _Derived:
    """Rank the changes of each key that is concerned, and stage the table's rows for the keys that have changed."""
    update, engine, node, stored = rows.update, rows.inputs.engine, rows.plan.node, rows.plan.kept_rows
    taken_out = earlier.deleted_rows if earlier else []
    # If the log has missed the removal of a file, its keys are there twice, and the change table has what is right.
    has_doubled_keys = stored is not None and has_missed_removal(stored)
    every_key = has_doubled_keys or bool(taken_out and versions.truncate_when)
    checks_order = SEQUENCE_UNAMBIGUOUS.name in node.checks

    changes_of_keys = _changes_of_new_keys(update, engine, changes, earlier, versions, every_key)
    ranked = rank(changes_of_keys, versions, versions.identifies_changes and not rows.inputs.stamped_by_clock)
    if checks_order:
        ranked = with_ambiguous_order(ranked, versions)
    files = update.stage(engine, ranked, [APPLIED])
    if TEXT_ORDER in ranked.columns:
        _require_ordered(engine, node.name, files, stored is not None)
    applied = sum(file.rows for file in files_where(files, APPLIED, True))
    conflicts = _count(engine, files, CONFLICT)
    ambiguous = _count(engine, files, AMBIGUOUS_ORDER) if checks_order else 0

    write = replace(rows.append, files=[])
    if every_key and stored:
        all_rows = derive(engine.read([file.location for file in files], ranked.drop(APPLIED).schema), versions)
        new_files = stage_partitioned(update, engine, all_rows, write.partition_by)
        write = replace(write, files=new_files, remove=stored.files)
    elif applied or taken_out:
        write = _with_touched_keys(update, engine, versions, ranked.schema, files, taken_out, stored, write)
    return _Derived(write, applied, conflicts, ambiguous)


def _count(engine: Engine, files: Sequence[StagedFile], mark: str) -> int:
    """The rows for which a boolean column is true."""
    return sum(
        map_files(engine, lambda file: sum(rows[mark].true_count for rows in file.batches([mark])), files, [mark])
    )


def _changes_of_new_keys(
    update: Update,
    engine: Engine,
    staged: StagedRows,
    earlier: CopyOnWriteDelete | None,
    versions: Versions,
    every_key: bool,
) -> DataFrame:
    """The new changes, and the earlier ones of the keys that gain or lose any. A new truncation concerns every key."""
    new = engine.read([file.location for file in staged.kept], staged.validated.columns).withColumn(IS_NEW, F.lit(True))
    changes, old = [new], F.lit(False)
    has_new_truncation = bool(versions.truncate_when) and not new.filter(TRUNCATES).isEmpty()
    if earlier and (every_key or has_new_truncation):
        changes.append(earlier.read(engine, earlier.table.files).withColumn(IS_NEW, old))
    elif earlier:
        concerned = Keys(update, engine, [*staged.kept, *earlier.deleted_rows], staged.validated.columns, versions.keys)
        if (of_keys := concerned.rows_in(earlier)) is not None:
            changes.append(of_keys.withColumn(IS_NEW, old))
    if not versions.truncate_when:
        return union(changes)
    everything = union([new, earlier.read(engine, earlier.table.files).withColumn(IS_NEW, old)] if earlier else [new])
    truncates = F.coalesce(F.col(TRUNCATES), F.lit(False))
    return with_truncation(union(changes).filter(~truncates), everything.filter(truncates), versions)


def _with_touched_keys(
    update: Update,
    engine: Engine,
    versions: Versions,
    ranked_schema: T.StructType,
    ranked: Sequence[StagedFile],
    deleted_rows: Sequence[StagedFile],
    stored: TableVersion | None,
    write: Write,
) -> Write:
    """The write that replaces the table's rows for each key that has gained an applied change, or lost a change.

    `ranked` has all changes of those keys, and of keys whose new changes are all superseded.
    `deleted_rows` has the changes
    that were taken out of the change table.
    """
    key, applied = versions.keys, files_where(ranked, APPLIED, True)
    schema = T.StructType([field for field in ranked_schema if field.name != APPLIED])
    touched = Keys(update, engine, [*applied, *deleted_rows], schema, key)
    changes = engine.read([file.location for file in ranked], schema)
    rows = derive(touched.among(changes) if len(ranked) > len(applied) else changes, versions)
    is_merged = False
    if stored:
        left, undeclared = touched.delete_from(stored), evolution.undeclared(stored, write.schema)
        if left.delete.remove and has_feed(stored):
            old_rows = _in_columns(touched.among(stored.read(engine, left.delete.remove)), write.schema)
            identity = [*key, START] if versions.scd_type == 2 else key
            changed = changes_between(old_rows, _in_columns(rows, write.schema), identity)
            write = replace(write, changes=stage_partitioned(update, engine, changed, write.partition_by))
            if not write.changes:
                return write
        write = left.delete.added_to(write)
        if left.rows is not None:
            rows, is_merged = union([rows, left.rows.drop(*undeclared)]), True
    # In key order, each file holds a narrow range, so that later updates can leave most files alone.
    if is_merged or sum(file.rows for file in applied) > _FEWEST_ROWS_TO_SORT:
        rows = rows.orderBy(*map(identifier, key))
    return replace(write, files=stage_partitioned(update, engine, rows, write.partition_by))


def _in_columns(rows: DataFrame, schema: T.StructType) -> DataFrame:
    """The rows with just these columns. One that they lack is NULL."""
    present = {name.lower() for name in rows.columns}
    values = [F.col(identifier(f.name)) if f.name.lower() in present else F.lit(None) for f in schema]
    return rows.select(*[value.cast(f.dataType).alias(f.name) for value, f in zip(values, bare(schema), strict=True)])


def _require_ordered(engine: Engine, name: str, ranked: Sequence[StagedFile], is_stored: bool) -> None:
    """Refuse a sequence of text whose order may not be that of the numbers or times that it stands for."""
    doubt = next(filter(None, map_files(engine, _first_doubtful_order, ranked, [TEXT_ORDER])), None)
    if doubt is None:
        return
    key, sequence, low, high = doubt
    remedy = f" {rebuild_remedy(name)}" if is_stored else ""
    the_key, order = f"the key {plain(key)}", f"{plain(low)!r} before {plain(high)!r}"
    raise Refused(
        f"cannot tell which row of {the_key} is the latest: {sequence} is text, which sorts "
        f"{order} whatever they stand for.\n  Nothing was written. Give it a "
        f"number or date type in the contract, or a cast in the sequence, as in CAST({sequence} AS BIGINT) "
        f"or to_timestamp({sequence}, 'dd.MM.yyyy'). If the order of the text is right, "
        f"use CAST({sequence} AS BINARY).{remedy}",
        quotes=[the_key, order],
    )


def _first_doubtful_order(file: StagedFile) -> list[str] | None:
    """The first entry of the file's `TEXT_ORDER` column whose two texts are not plainly in order, if there is one."""
    is_plain = functools.lru_cache(maxsize=10_000)(plainly_ordered)
    for batch in file.batches([TEXT_ORDER]):
        for key, sequence, low, high in batch[TEXT_ORDER].drop_null().to_pylist():
            if not is_plain(low, high):
                return [key, sequence, low, high]
    return None
