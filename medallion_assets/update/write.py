"""Step 4 of the update pipeline: plan the writes to the table, to its quarantine and to its state.

This step stages more files, and commits nothing. It also validates the rules that are about the table as a whole,
because only now is it known which rows the table will have.
"""

from collections.abc import Sequence
from dataclasses import replace

from medallion_assets.catalog.decisions import about_erased_rows, decision_writes
from medallion_assets.model.outcome import Outcome
from medallion_assets.update.commit import Change, with_decisions
from medallion_assets.update.flows.evaluation import Transformed
from medallion_assets.update.groups.changed_groups import ChangedGroups
from medallion_assets.update.inputs.lost_decisions import LostDecisions, row_ids_in
from medallion_assets.update.planning.code_versions import record_plans
from medallion_assets.update.read import Batch
from medallion_assets.update.validate import Validated
from medallion_assets.update.validation import counts
from medallion_assets.update.validation.table_level import definition_unchanged, table_after, validate_table_level
from medallion_assets.update.validation.validated_rows import Validation
from medallion_assets.update.work import HeldRows, PlannedRows, Work
from medallion_assets.update.write_quarantine import QuarantineUpdate, update_quarantine
from medallion_assets.update.write_state import next_state
from medallion_assets.update.writers import evolution
from medallion_assets.update.writers.choice import writer_of
from medallion_assets.update.writers.writer import ValidRows, Written
from medallion_quality.rules.check_result import CheckResult
from medallion_resources.delta.protocol.row_ids import RowIds
from medallion_resources.delta.update import Write


def write(work: Work, batch: Batch, transformed: Transformed, validated: Validated) -> Change:
    """The change to commit: the writes to the table and to the tables that go with it, and its next state.

    Raises `Refused` if the stored rows cannot follow the new columns, or the table would break a fail rule.
    """
    update, node, plan = work.update, work.node, work.plan
    quarantine = update_quarantine(work, batch, validated.rows)
    if quarantine is None:
        return _nothing_changed(work, batch, validated)

    written, table_results = _write_valid_rows(work, batch, transformed, validated.rows, quarantine)
    results = [*validated.results, *written.results, *table_results]
    if isinstance(work.scope, PlannedRows) and node.table.kind.is_incremental:
        results.append(definition_unchanged(plan))
    results = counts.require_passed(node, results, batch.rows_read)

    outcome = _outcome(work, batch, validated, quarantine, written, results)
    state = next_state(work, batch, transformed, quarantine, written, results)
    # The record of a fix has the row's values, so it has to go when the row is erased.
    applied_retractions = plan.retractions if isinstance(work.scope, PlannedRows) else []
    erased = [each.removed for each in applied_retractions if each.erases]
    decisions = decision_writes(update, node, work.new_decisions, erased)
    lost = _lost_decisions(work, batch, quarantine, erased)
    if plan.request.full_refresh and plan.operation == "full_refresh" and node.table.kind.is_incremental:
        lost.require_none_new()
    state = replace(state, lost_decisions=lost.all)
    if not erased:  # An erasure goes on to delete the fixes that it has left without a row.
        outcome = replace(outcome, notes=[*outcome.notes, *lost.notes])
    if not isinstance(work.scope, HeldRows):
        record_plans(work.run, node, transformed.given_inputs, batch.inputs.resolver)
    return Change(outcome, written.write, state, [*written.companions, *quarantine.writes, *decisions])


def _lost_decisions(work: Work, batch: Batch, quarantine: QuarantineUpdate, erased: Sequence[RowIds]) -> LostDecisions:
    """The decisions that have no row after this update. Only an update that reads all rows can lose any."""
    decisions, corrections, earlier = work.decisions, batch.inputs.corrections, work.plan.state.lost_decisions
    reads_all_rows = work.plan.from_scratch and not isinstance(work.scope, ChangedGroups | HeldRows)
    missing = set(decisions.active if reads_all_rows else earlier)
    missing -= set(about_erased_rows(work.update.lake, decisions, erased))
    fixes, dismissals = missing & decisions.fixes.keys(), missing & decisions.dismissals.keys()
    if fixes:
        fixes -= corrections.applied_fixes()
    # A dismissed row of bronze need not be in quarantine: the query may filter it out by now.
    bronze_ids, active = corrections.bronze_ids, decisions.active
    dismissals -= {each for each in dismissals if active[each].is_about_bronze_row and bronze_ids.rows_of(active[each])}
    if dismissals:
        dismissals -= row_ids_in(quarantine.staged.files)
    not_found = fixes | dismissals
    return LostDecisions.among(work.node.name, decisions, not_found, earlier, bronze_ids)


def _write_valid_rows(
    work: Work, batch: Batch, transformed: Transformed, rows: Validation, quarantine: QuarantineUpdate
) -> tuple[Written, list[CheckResult]]:
    """What the table's writer makes of the kept rows, and the results of the table-level rules after that."""
    update, node, plan, engine = work.update, work.node, work.plan, work.run.engine
    writer = writer_of(node)
    # The stored table, if any of its rows stay.
    stored = plan.stored if batch.removal.rows else plan.kept_rows
    layout = evolution.declared_layout(node, writer.table_columns(rows.table.validated))
    replaces = evolution.require_writable_as(engine, update.before, stored, layout)
    append = Write(node.name, layout.schema, rows.table.kept, replace=replaces, partition_by=layout.partition_by)
    written = writer.write(
        ValidRows(update, plan, batch.inputs, rows, quarantine.staged, batch.removal, transformed.groupings, append)
    )
    if not node.table_level_rules:
        return written, []
    table = table_after(engine, None if replaces else stored, written.write)
    return written, validate_table_level(node, table, batch.inputs)


def _outcome(
    work: Work,
    batch: Batch,
    validated: Validated,
    quarantine: QuarantineUpdate,
    written: Written,
    results: Sequence[CheckResult],
) -> Outcome:
    outcome = Outcome(
        work.node.name,
        "updated",
        work.plan.operation,
        rows_read=batch.rows_read,
        rows_written=written.rows_written,
        rows_superseded=written.rows_superseded,
        rows_quarantined=quarantine.rows_quarantined,
        rows_released=quarantine.rows_released,
        results=results,
    )
    if isinstance(work.scope, HeldRows):
        return outcome
    is_full = isinstance(work.scope, PlannedRows) and work.plan.from_scratch
    return replace(
        outcome,
        rows_deleted=written.rows_deleted,
        rows_removed=batch.removal.rows_removed,
        rows_filtered=validated.rows_filtered,
        refresh="full" if is_full else "incremental",
        quotes=written.quotes,
        notes=[*validated.notes, *written.notes, *evolution.notes_on_floats(work.node, batch.inputs.float_columns)],
    )


def _nothing_changed(work: Work, batch: Batch, validated: Validated) -> Change:
    """The change of a replay that leaves every row held as it was. A fix is recorded all the same."""
    outcome = Outcome(
        work.node.name,
        "unchanged",
        work.plan.operation,
        rows_read=batch.rows_read,
        rows_quarantined=batch.rows_read,
        results=validated.results,
    )
    if work.new_decisions:
        return with_decisions(work.update, work.node, Change(outcome), work.new_decisions)
    return Change(outcome)
