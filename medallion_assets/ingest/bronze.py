"""The ingest step: ask a source what is new, and commit its rows, its malformed records and its offset together."""

from collections.abc import Sequence
from dataclasses import replace

from medallion_assets.catalog.decisions import Decisions
from medallion_assets.catalog.layout.columns import bronze_schema
from medallion_assets.catalog.layout.quarantine_columns import MALFORMED_SCHEMA
from medallion_assets.catalog.layout.state_fields import Progress, State, StoredKind
from medallion_assets.catalog.quarantine import quarantine_writes
from medallion_assets.catalog.state import state_of
from medallion_assets.ingest.erasures import ErasedRowFilter
from medallion_assets.ingest.sources.reloads import Reload, stage_rows
from medallion_assets.ingest.sources.source import Batch, Load, NothingNew, SourceReader
from medallion_assets.model import builtin_checks as checks
from medallion_assets.model.errors import Refused
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.run import RefreshRequest, Run
from medallion_assets.update.commit import Change, commit_change
from medallion_assets.update.inputs.lost_decisions import LostDecisions
from medallion_assets.update.validation import counts
from medallion_quality.rules.check_result import CheckResult
from medallion_quality.samples import plain
from medallion_resources.delta.copy_on_write import CopyOnWriteDelete
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.protocol.row_ids import ROW
from medallion_resources.delta.update import Update, Write
from medallion_resources.sources.column_names import FILE_PATH, RAW_TEXT, REASON, ROW_NUMBER

_SAMPLED_RECORDS = 5


def ingest(update: Update, run: Run, node: Node, source: SourceReader, request: RefreshRequest) -> Outcome:
    """Load what is new in the source into its bronze table, in one commit.

    A check that fails the load raises `Refused`. Nothing is then stored, and the offset stays where it was.
    """
    load = Load(update, run, node, request, state_of(update.before))
    found = source.read(load)
    change = _stage_offset(load, found) if isinstance(found, NothingNew) else stage_batch(load, source, found)
    return commit_change(update, run, node, change)


def stage_batch(
    load: Load,
    source: SourceReader,
    batch: Batch,
    quarantine_delete: CopyOnWriteDelete | None = None,
) -> Change:
    """Validate a batch, and prepare the writes to the table and its quarantine, and the table's next state.

    A withdrawal takes rows out in the same commit. It passes its delete from the quarantine as `quarantine_delete`.
    """
    update, node, before = load.update, load.node, load.state
    loads, from_scratch = (
        replace(batch.loads, table_number=load.table_number),
        batch.replaces_table or before.kind is None,
    )
    if from_scratch or batch.malformed:
        decisions = Decisions.of(load.run.lake, node)
    else:  # Fixes and dismissals are applied only to malformed records.
        decisions = Decisions.about_rows(load.run.lake, node, before.lost_decisions)
    erased, reload = ErasedRowFilter(update, loads), Reload(load, source, loads, decisions)
    malformed = reload.marked(erased.without_erased(batch.malformed, ROW_NUMBER))
    rows = [*erased.without_erased(batch.rows, ROW), *stage_rows(update, reload.fixed)]
    not_found = set(decisions.active if from_scratch else before.lost_decisions) - reload.found
    lost = LostDecisions.among(node.name, decisions, not_found, before.lost_decisions, reload.bronze_ids)
    if load.is_full_refresh:
        lost.require_none_new()

    rows_written = sum(file.rows for file in rows)
    rows_quarantined = sum(file.rows for file in malformed) - len(reload.fixed)
    rows_read = rows_written + rows_quarantined
    results = [_well_formed(node, rows_read, rows_quarantined, malformed), *batch.report.results]
    if tolerance := node.checks.get(checks.WITHIN_TOLERANCE):
        results.append(checks.within_tolerance(tolerance, rows_read, rows_quarantined))
    _require_passed(results, rows_read, batch)

    notes = [*batch.report.notes, *lost.notes]
    if erased.rows_erased:
        notes.append(f"Rows that stay out because they were erased: {erased.rows_erased:,}.")
    outcome = replace(
        batch.report,
        operation="full_refresh" if batch.replaces_table else "refresh",
        rows_read=rows_read,
        rows_written=rows_written,
        rows_quarantined=rows_quarantined,
        rows_skipped=batch.report.rows_skipped + erased.rows_erased,
        refresh="full" if from_scratch else "incremental",
        results=results,
        notes=notes,
    )
    state = State(
        kind=StoredKind.of(node.table.kind),
        epoch=update.id if from_scratch else before.epoch,
        retractions=before.retractions,
        newest=batch.newest,
        results=counts.latest([] if from_scratch else before.results, results),
        lost_decisions=lost.all,
        loads=loads,
        progress=Progress() if from_scratch else before.progress,  # It says whether all of the state could be read.
    )
    write = Write(node.name, bronze_schema(batch.loads.columns), rows, replace=batch.replaces_table)
    quarantine = quarantine_writes(update, node, MALFORMED_SCHEMA, malformed, from_scratch, quarantine_delete)
    return Change(outcome, write, state, quarantine)


def _stage_offset(load: Load, found: NothingNew) -> Change:
    """With no rows to write, there is a commit only if the offset has moved, and the table exists to store it."""
    stored = load.update.before
    if found.loads is None or stored is None:
        return Change(found.report)
    loads = replace(found.loads, table_number=load.table_number)
    return Change(found.report, Write(load.node.name, stored.schema), replace(load.state, loads=loads))


def _well_formed(node: Node, rows_read: int, rows_quarantined: int, malformed: Sequence[StagedFile]) -> CheckResult:
    """The result of the check that every record could be read, with the first malformed records as samples."""
    result = CheckResult.of(node.checks[checks.WELL_FORMED], rows_read, rows_quarantined)
    if rows_quarantined:
        records = next(malformed[0].batches([FILE_PATH, ROW_NUMBER, REASON, RAW_TEXT]))
        result.samples = plain(records.slice(0, _SAMPLED_RECORDS).to_pylist())
        first = result.samples[0]
        result.note = f"The first bad record is row {first[ROW_NUMBER]} of {first[FILE_PATH]}: {first[REASON]}."
    return result


def _require_passed(results: Sequence[CheckResult], rows_read: int, batch: Batch) -> None:
    stopping = next((result for result in results if result.stops), None)
    if stopping is None:
        return
    unit = batch.checked_unit if stopping in batch.report.results else "records"
    raise Refused(
        f"failed the check {stopping.name!r} for {stopping.failed:,} of {stopping.rows:,} "
        f"{unit}. {stopping.note}\n  Nothing was written. {batch.remedy}, and run again.",
        results,
        rows_read,
        quotes=[checks.quote_in_note(stopping)],
    )
