"""Entering the lineage of a table's columns in the lake's record, before the table is written.

That is done once for each definition and set of input columns: in a lake that has marks, for Dagster to show, and
when rows go to quarantine, where it tells which cell of a source row has broken a rule.
An update may fail, so the lineage also covers the stored rows until a commit has replaced all of them.
"""

from dataclasses import replace

from medallion_assets.catalog.decisions import Decisions
from medallion_assets.catalog.layout.columns import shown
from medallion_assets.catalog.layout.state_fields import CODE
from medallion_assets.catalog.lineage.graph import Lineage
from medallion_assets.catalog.lineage.statements import amend_entry
from medallion_assets.catalog.marks.sensitive import marks_of
from medallion_assets.model.fingerprint import Fingerprint
from medallion_assets.model.marks.columns import column_key
from medallion_assets.model.marks.declaring import unmatched
from medallion_assets.model.run import Run
from medallion_assets.update.inputs.active_corrections import ActiveCorrections
from medallion_assets.update.inputs.tables import StoredInputs
from medallion_assets.update.marks.tracing import Columns, GivenInputs, merged, trace_columns
from medallion_assets.update.planning.code_versions import code_digest
from medallion_assets.update.planning.plan import Plan
from medallion_resources.delta.layout.marks import ANY_COLUMN, EARLIER_QUERIES, OWN_STEP, ColumnLineage, Source
from medallion_resources.delta.layout.record import TableRecord
from medallion_resources.delta.update import Update

# Ends the digest of a lineage that has more sources than today's definition gives, for the sake of the stored rows.
_WITH_STORED_ROWS = "+stored"
_PARTS_THAT_FILL_COLUMNS = ("transform", CODE, "contract", "views", "inputs")


def record_lineage_before_update(update: Update, run: Run, plan: Plan) -> None:
    """In a lake with marks, record the lineage before any row is read, and also if the table has nothing new."""
    if marks_of(run.lake).exist:
        record_lineage(update, run, plan, given={})


def record_lineage(update: Update, run: Run, plan: Plan, given: GivenInputs, has_rejected_rows: bool = False) -> None:
    """Make sure that the record has today's lineage of the table's columns, or else has none that is out of date."""
    lake, node = run.lake, plan.node
    entry = Lineage(lake).entry(node.name)
    earlier = entry.column_lineage
    is_needed = marks_of(lake).exist or run.wants_column_lineage or has_rejected_rows
    if not (earlier or is_needed):
        return
    digest = _digest(plan, entry)
    if earlier and earlier.digest.removesuffix(_WITH_STORED_ROWS) == digest and not plan.request.full_refresh:
        return
    steps = _traced(update, run, plan, given) if is_needed else None
    if steps is None:
        # With no `reads` it does not hold, and is kept only for what it says about the rows that are stored.
        outdated = earlier and ColumnLineage("", [], earlier.sources)
        amend_entry(lake, node.name, lambda known: known.with_lineage(outdated))
        return
    columns = list(steps[OWN_STEP])
    sources = _with_stored_rows(plan, entry, steps)
    lineage = ColumnLineage(digest if sources == steps else digest + _WITH_STORED_ROWS, entry.reads, sources)
    misspelled = [] if ANY_COLUMN in columns else unmatched(node.table.marks.sensitive, columns)
    amend_entry(lake, node.name, lambda known: replace(known.with_lineage(lineage), unmatched_marks=misspelled))


def forget_replaced_rows(update: Update, run: Run, plan: Plan, given: GivenInputs) -> None:
    """After a commit that has replaced all of the table's rows, keep only the lineage of today's definition."""
    entry = Lineage(run.lake).entry(plan.node.name)
    if entry.column_lineage is None:
        return
    if not entry.column_lineage.digest:
        amend_entry(run.lake, plan.node.name, lambda known: known.with_lineage(None))
    elif entry.column_lineage.digest.endswith(_WITH_STORED_ROWS) and (steps := _traced(update, run, plan, given)):
        lineage = ColumnLineage(_digest(plan, entry), entry.reads, steps)
        amend_entry(run.lake, plan.node.name, lambda known: known.with_lineage(lineage))


def _digest(plan: Plan, entry: TableRecord) -> str:
    node = plan.node
    input_columns = [(name, table.schema.simpleString()) for name, table in sorted(plan.inputs.items())]
    parts = [node.fingerprint.digest, node.code and code_digest(node), input_columns, entry.reads, node.marks]
    return Fingerprint.of(repr(parts)).digest


def _traced(update: Update, run: Run, plan: Plan, given: GivenInputs) -> dict[str, Columns] | None:
    try:
        inputs = StoredInputs(run, plan, ActiveCorrections(update, run.engine, plan.node, Decisions()))
        return trace_columns(plan.node, inputs, given, run.lake.names)
    except Exception:  # If the definition is wrong, the update says so.
        return None


def _with_stored_rows(plan: Plan, entry: TableRecord, steps: dict[str, Columns]) -> dict[str, Columns]:
    """Today's `steps`, and what the table's stored rows were made from."""
    if plan.stored is None:
        return steps
    anything = [Source(ANY_COLUMN, table) for table in entry.reads]
    stored_columns = [column_key(name) for name in shown(plan.stored.schema).names]
    earlier = entry.column_lineage.sources if entry.column_lineage else {}
    tables = {source.table for columns in earlier.values() for sources in columns.values() for source in sources}
    if not tables <= {None, *entry.reads}:  # An input has been renamed.
        earlier = {}
    elif not earlier and _has_rows_of_other_queries(plan):
        unknown = [Source(ANY_COLUMN, step=EARLIER_QUERIES)]
        earlier = {EARLIER_QUERIES: {ANY_COLUMN: anything}, OWN_STEP: dict.fromkeys(stored_columns, unknown)}
    if earlier:
        steps = {step: merged([steps.get(step, {}), earlier.get(step, {})]) for step in steps | earlier}
    if ANY_COLUMN in steps[OWN_STEP]:
        return steps
    return steps | {OWN_STEP: dict.fromkeys(stored_columns, anything) | steps[OWN_STEP]}


def _has_rows_of_other_queries(plan: Plan) -> bool:
    """Whether stored rows were made by a definition that may have filled its columns from other input columns."""
    edited = {part for earlier in plan.state.progress.validated_by for part in plan.edited_since(earlier)}
    return not edited.isdisjoint(_PARTS_THAT_FILL_COLUMNS)
