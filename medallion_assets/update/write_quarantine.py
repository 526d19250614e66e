"""The part of step 4 (write) of the update pipeline that concerns the table's quarantine.

A refresh adds its rejected rows there. A replay marks the rows that the table has now kept as *released*, which leaves
them in quarantine with a timestamp. The rows that it rejects again get the rules that they break now.
"""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from medallion_assets.analysis.trace import SOURCE_ID
from medallion_assets.catalog.layout.quarantine_columns import BROKEN_RULES, RELEASED_AT, key_column_name
from medallion_assets.catalog.quarantine import quarantine_writes, read_quarantine, replay_key
from medallion_assets.update.groups.changed_groups import ChangedGroups
from medallion_assets.update.read import Batch
from medallion_assets.update.validation.quarantine_rows import QuarantineRows
from medallion_assets.update.validation.validated_rows import Validation
from medallion_assets.update.work import HeldRows, Partitions, PlannedRows, Work
from medallion_assets.update.writers.choice import writer_of
from medallion_assets.update.writers.writer import StagedQuarantine
from medallion_quality.spelling import INTERNAL
from medallion_resources.delta.update import Write
from medallion_resources.engines.engine import Engine
from medallion_resources.engines.frames import union

_REJECTED_ID, _BROKEN_NOW = f"{INTERNAL}rejected_id", f"{INTERNAL}broken_now"


@dataclass(frozen=True)
class QuarantineUpdate:
    """The `staged` rows of a table's quarantine, and the `writes` that store them: one, or none if nothing changes."""

    staged: StagedQuarantine
    writes: Sequence[Write]
    rows_quarantined: int
    rows_released: int = 0


def update_quarantine(work: Work, batch: Batch, rows: Validation) -> QuarantineUpdate | None:
    """Stage the quarantine's next rows. None if the work is a replay that changes nothing."""
    plan, scope = work.plan, work.scope
    # A backfill keeps the rejected rows of other partitions, although its plan is to start from scratch.
    progress = plan.state.progress if isinstance(scope, Partitions) else plan.kept
    keys = writer_of(work.node).quarantine_keys(rows.table.validated)
    maker = QuarantineRows(work.run, batch.inputs, work.update, progress.quarantine_schemas, keys)
    match scope:
        case PlannedRows() | ChangedGroups():
            return _add_rejected(work, batch, rows, maker)
        case Partitions():
            return _replace_partitions(work, scope, rows, maker)
        case HeldRows():
            return _release(work, batch, scope, rows, maker)


def _add_rejected(work: Work, batch: Batch, rows: Validation, maker: QuarantineRows) -> QuarantineUpdate:
    """Add the rejected rows to the stored ones, or replace those if the table starts from scratch."""
    update, node, plan = work.update, work.node, work.plan
    stored = update.lake.open(node.quarantine_name) if plan.kept_rows else None
    rejected = maker.rows(rows, stored) if node.quarantine else None
    files = update.stage(work.run.engine, rejected) if rejected is not None else []
    return QuarantineUpdate(
        StagedQuarantine(files, maker.quarantine_schemas, all_rows=plan.kept_rows is None),
        quarantine_writes(update, node, maker.schema, files, plan.from_scratch, batch.removal.quarantine),
        rows_quarantined=sum(file.rows for file in files),
    )


def _replace_partitions(work: Work, scope: Partitions, rows: Validation, maker: QuarantineRows) -> QuarantineUpdate:
    """Put the rejected rows in the place of those that the same partitions had."""
    update, node, engine = work.update, work.node, work.run.engine
    if not node.quarantine:
        return QuarantineUpdate(StagedQuarantine([], maker.quarantine_schemas, all_rows=True), [], rows.rejected)
    stored, frames = update.lake.open(node.quarantine_name), []
    if (rejected := maker.rows(rows, stored)) is not None:
        frames.append(rejected)
    if stored and stored.rows:
        is_replaced = F.expr(scope.partitioning.condition(scope.keys, rows.table.validated.columns, key_column_name))
        frames.append(maker.complete(read_quarantine(engine, stored).filter(~is_replaced.eqNullSafe(True))))
    files = update.stage(engine, union(frames)) if frames else []
    return QuarantineUpdate(
        StagedQuarantine(files, maker.quarantine_schemas, all_rows=True),
        quarantine_writes(update, node, maker.schema, files, from_scratch=True),
        rows_quarantined=rows.rejected,
    )


def _release(
    work: Work, batch: Batch, scope: HeldRows, rows: Validation, maker: QuarantineRows
) -> QuarantineUpdate | None:
    """Mark a held row as released if the table has kept any row that was made from it, and renew the others' reasons.

    None if no row is released or dismissed, and every row breaks the rules that it broke before.
    """
    engine = work.run.engine
    released_ids = union(rows.table.source_ids(engine, rows.table.kept)).distinct()
    rows_released = released_ids.count()
    new_reasons = _new_reasons(engine, scope, rows, released_ids)
    has_dismissals = any(each.action == "dismiss" for each in work.new_decisions)  # The scope's rows have their marks.
    if not rows_released and new_reasons is None and not has_dismissals:
        return None
    now_if_released = F.when(F.col(SOURCE_ID).isNotNull(), F.lit(dt.datetime.now(dt.UTC)))
    marked = scope.quarantine.join(released_ids, replay_key() == F.col(SOURCE_ID), "left")
    if new_reasons is not None:
        marked = marked.join(new_reasons, replay_key() == F.col(_REJECTED_ID), "left")
        marked = marked.withColumn(BROKEN_RULES, F.coalesce(F.col(_BROKEN_NOW), F.col(BROKEN_RULES)))
    frames = [marked.withColumn(RELEASED_AT, F.coalesce(F.col(RELEASED_AT), now_if_released))]
    if (siblings := maker.rejected_siblings(rows, released_ids)) is not None:
        frames.append(siblings)
    files = work.update.stage(engine, union([maker.complete(frame) for frame in frames]))
    # All files are replaced, so that the commit holds even if another tool compacts the quarantine before it is made.
    write = Write(work.node.quarantine_name, maker.schema, files, replace=True)
    staged = StagedQuarantine(files, maker.quarantine_schemas, all_rows=True)
    return QuarantineUpdate(staged, [write], batch.rows_read - rows_released, rows_released)


def _new_reasons(engine: Engine, scope: HeldRows, rows: Validation, released_ids: DataFrame) -> DataFrame | None:
    """The id and the broken rules of each replayed row that stays held for other reasons than before, or None.

    A query may make several rows of one held row, which then has the rules that any of those broke.
    """
    rejected = []
    for stage in rows.stages:
        broken_rules = F.expr(stage.validated.rule_results.broken_names)
        for branch in stage.validated.branches:
            if stage.rejected and not branch.is_static and branch.row_id in stage.schema.names:
                columns = [branch.source_id.alias(_REJECTED_ID), broken_rules.alias(_BROKEN_NOW)]
                rejected.append(stage.of_branch(engine, branch, stage.rejected).select(*columns))
    if not rejected:
        return None
    still_held = union(rejected).join(released_ids, F.col(_REJECTED_ID) == F.col(SOURCE_ID), "left_anti")
    all_broken = F.array_distinct(F.flatten(F.collect_list(_BROKEN_NOW)))
    reasons = still_held.groupBy(_REJECTED_ID).agg(all_broken.alias(_BROKEN_NOW))
    compared = reasons.join(scope.quarantine.select(replay_key().alias(_REJECTED_ID), BROKEN_RULES), _REJECTED_ID)
    changed = compared.filter(F.sort_array(_BROKEN_NOW) != F.sort_array(BROKEN_RULES)).select(_REJECTED_ID, _BROKEN_NOW)
    return changed if changed.count() else None
