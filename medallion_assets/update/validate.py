"""Step 3 of the update pipeline: validate each row once, and count the results.

The engine writes the rows to staged files with their rule results: kept rows to some files, rejected rows to others.
Everything after that is read from those files.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyspark.sql import functions as F

from medallion_assets.analysis.trace import PROFILED_ROW
from medallion_assets.catalog.counts.warnings import flag_columns
from medallion_assets.model.builtin_checks import WITHIN_TOLERANCE, within_tolerance
from medallion_assets.model.errors import Refused, rebuild_remedy
from medallion_assets.update.flows import probes
from medallion_assets.update.flows.accounting import Accounts, account
from medallion_assets.update.flows.evaluation import Transformed
from medallion_assets.update.groups.changed_groups import ChangedGroups
from medallion_assets.update.read import Batch
from medallion_assets.update.validation import counts
from medallion_assets.update.validation.partition_files import with_null_for_empty_partitions
from medallion_assets.update.validation.row_rules import apply_rules
from medallion_assets.update.validation.staging import carried_columns, stage_validated
from medallion_assets.update.validation.uniqueness import with_unique_results
from medallion_assets.update.validation.validated_rows import StagedRows, Validation
from medallion_assets.update.work import HeldRows, PlannedRows, Work
from medallion_assets.update.writers.choice import writer_of
from medallion_quality.rules.check_result import CheckResult
from medallion_resources.delta.copy_on_write import CopyOnWriteDelete
from medallion_resources.delta.protocol.row_ids import SOURCE_ROW


@dataclass(frozen=True)
class Validated:
    """The staged `rows`, and the `results` of the checks on them."""

    rows: Validation
    results: list[CheckResult]
    # How many of the rows that were read a query has filtered out. None if that is not known.
    rows_filtered: int | None = None
    notes: Sequence[str] = ()


def validate(work: Work, batch: Batch, transformed: Transformed) -> Validated:
    """Stage the rows with their rule results, and count those.

    Raises `Refused` if a new row breaks a fail rule, or too many break a rule with a tolerance.
    """
    rows = Validation(transformed.views, stage_with_results(work, batch, transformed))
    if isinstance(work.scope, HeldRows):
        return _count_held_rows(work, batch, rows)
    return _count_new_rows(work, batch, transformed, rows)


def stage_with_results(work: Work, batch: Batch, transformed: Transformed) -> StagedRows:
    """Add the result of every row-level rule to each row, unique rules included, and write the rows to staged files."""
    node, inputs, engine = work.node, batch.inputs, work.run.engine
    parts = []
    for part in transformed.parts:
        part = replace(part, frame=with_null_for_empty_partitions(part.frame, node.table.partition_by))
        parts.append(inputs.corrections.flagged(part, inputs.is_bronze(part.branch.source_name)))
    validated = apply_rules(parts, [*node.row_level_rules, *inputs.corrections.rules], inputs, node.versions)

    kept_rows = work.plan.kept_rows
    stored = batch.removal.rows or (CopyOnWriteDelete(kept_rows) if kept_rows else None)
    validated = with_unique_results(work.update, engine, validated, stored)

    # A replay finds out by the ids which held rows the table has kept.
    carried = carried_columns(validated, inputs, keep_ids=isinstance(work.scope, HeldRows))
    if node.is_profiled and not node.table.kind.is_incremental:
        copies = {copy: F.col(name) for copy, name in zip(PROFILED_ROW, SOURCE_ROW, strict=True)}
        validated = replace(validated, frame=validated.frame.withColumns(copies), present=[*validated.present, *copies])
        carried += PROFILED_ROW
    partition_by = writer_of(node).staged_partitions(validated)
    return stage_validated(work.update, engine, validated, partition_by, carried, flag_columns(node))


def _count_new_rows(work: Work, batch: Batch, transformed: Transformed, rows: Validation) -> Validated:
    """The results of all checks on rows that were read from inputs. Raises `Refused` if one stops the update."""
    node, scope = work.node, work.scope
    if isinstance(scope, PlannedRows):
        accounts = account(work.update, work.plan, batch.inputs, transformed.passages, rows)
    else:
        accounts = Accounts(rows_filtered=None)  # The rows outside the scope were read too, and are in no count.

    # The table's other groups are stored with their rule results, so the counts are those of a full recompute.
    other_groups = scope.delete_of_old_rows.remaining_files if isinstance(scope, ChangedGroups) else []
    counted = replace(rows, table=replace(rows.table, kept=[*rows.table.kept, *other_groups]))
    results = [
        *counts.count_all(work.run.engine, counted),
        *accounts.results,
        *probes.count(node, transformed, work.plan.rows_read),
    ]

    # The rows that an inner join has left unmatched go to quarantine like those that a view has rejected.
    rows = replace(rows, views=[*rows.views, *accounts.unmatched])
    if tolerance := node.checks.get(WITHIN_TOLERANCE):
        all_rows = rows.rows + sum(file.rows for file in other_groups)
        results.append(within_tolerance(tolerance, all_rows, rows.rejected))
    results = counts.require_passed(node, results, batch.rows_read)
    return Validated(rows, results, accounts.rows_filtered, [*transformed.notes, *accounts.notes])


def _count_held_rows(work: Work, batch: Batch, rows: Validation) -> Validated:
    """The results for replayed rows. One that breaks a fail rule just stays in quarantine, so none stops the update."""
    node = work.node
    replayed_flows = {entry.flow.name for entry in batch.entries}
    if not all(branch.traced for branch in rows.table.validated.branches if branch.flow in replayed_flows):
        raise Refused(
            "cannot be replayed: source rows can no longer be traced through its transform. "
            + rebuild_remedy(node.name)
        )
    results = counts.merge(node, counts.count_all(work.run.engine, rows))
    return Validated(rows, [replace(result, stops=False) for result in results])
