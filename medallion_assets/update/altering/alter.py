"""Renaming and widening a stored table's columns before an operation that writes to it.

An *alteration* is an update of its own, which reads no input and validates no row. It replaces each of the table's
files by a copy with the new columns, and does the same for its change table, its snapshot table and the keys that its
quarantine keeps. The table's progress stays, and so does the progress of the tables that stream from it.
"""

from collections.abc import Callable
from dataclasses import replace

from medallion_assets.catalog import constraints
from medallion_assets.catalog.decisions import Decisions
from medallion_assets.catalog.layout.quarantine_columns import key_column_name
from medallion_assets.catalog.layout.state_fields import AlteredColumns, State, StoredKind
from medallion_assets.catalog.profiles.store import Profiles
from medallion_assets.catalog.state import own_state
from medallion_assets.model.errors import Refused
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.run import RefreshRequest, Run
from medallion_assets.update.altering.copies import altering_write, widened_text
from medallion_assets.update.altering.definitions import after_renames
from medallion_assets.update.commit import commit_write
from medallion_assets.update.flows.evaluation import evaluate
from medallion_assets.update.inputs.active_corrections import ActiveCorrections
from medallion_assets.update.inputs.tables import StoredInputs
from medallion_assets.update.planning.code_versions import with_code_versions
from medallion_assets.update.planning.plan import Plan
from medallion_assets.update.planning.planner import plan_update
from medallion_assets.update.validation.row_rules import apply_rules
from medallion_assets.update.writers.column_changes import (
    column_changes,
    declared_renames,
    described,
    renames_of_inputs,
)
from medallion_assets.update.writers.evolution import NO_CHANGES, ColumnChanges
from medallion_quality.changes.versions import SEQUENCE
from medallion_resources.delta.increments import has_other_columns
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import Update, Write
from medallion_resources.errors import DamagedTable, SourceRewritten

Operate = Callable[[Update], Outcome]


def after_altering(run: Run, node: Node, request: RefreshRequest, operate: Operate, dry_run: bool = False) -> Operate:
    """The operation `operate`, preceded by an alteration if the table's columns need one. A dry run is then refused."""

    def alter_and_operate(update: Update) -> Outcome:
        stored = update.before
        if stored is None or not _may_need_altering(run, node, stored, request):
            return operate(update)
        plan = plan_update(run.lake, node, stored, request)
        changes = _changes(update, run, plan)
        if not changes:
            return operate(update)
        if dry_run:
            raise Refused(
                "has columns to be renamed or widened, which this command does not do. Run the pipeline first."
            )
        try:
            _commit_alteration(update, run, node, stored, changes)
        except DamagedTable:
            if not request.full_refresh:
                raise
            return operate(update)  # A full refresh is the remedy for a damaged file, and needs none of the old ones.
        with Update(run.lake, node.name, run.engine) as next_update:
            outcome = operate(next_update)
        notes = [f"Altered in place: {phrase}." for phrase in described(changes, stored)]
        return replace(outcome, notes=[*notes, *outcome.notes])

    return alter_and_operate


def awaits_full_refresh(update: Update, run: Run, node: Node) -> bool:
    """Whether a stored incremental table cannot be updated in place, but has to be built again from its inputs.

    That is so if an input was rebuilt, or if the definition has changed in a way that no alteration can follow.
    """
    if update.before is None or not node.table.kind.is_incremental:
        return False
    if node.name in run.pipeline.bronze:
        return own_state(node, update.before).kind_name != "bronze"
    try:
        plan = plan_update(run.lake, node, update.before, RefreshRequest(run.engine))
        if not plan.from_scratch:
            _changes(update, run, plan)
    except (Refused, SourceRewritten):
        return True
    return plan.from_scratch


def _may_need_altering(run: Run, node: Node, stored: TableVersion, request: RefreshRequest) -> bool:
    """A quick test without an engine, which spares the usual update the work of building its queries twice."""
    state = own_state(node, stored)
    if state.kind_name == "bronze" or state.kind_name != StoredKind.of(node.table.kind).name:
        return False
    inputs = {name: table for name in node.data_inputs if (table := run.lake.open(name))}
    stored_names = {name.lower() for name in stored.schema.names}
    renames = [*declared_renames(node, stored), *renames_of_inputs(state, inputs)]
    if any(old.lower() in stored_names for old, _ in renames):
        return True
    keeps_rows = node.table.kind.is_incremental or bool(request.partitions)
    if request.full_refresh or not keeps_rows:
        return False
    state, code = with_code_versions(run.lake, node, state)
    is_edited = any(state.progress.definition.get(part) != digest for part, digest in (node.definition | code).items())
    cursors = state.progress.inputs
    return is_edited or any(has_other_columns(inputs[name], cursors[name]) for name in inputs.keys() & cursors.keys())


def _changes(update: Update, run: Run, plan: Plan) -> ColumnChanges:
    """Build the table's queries without rows, and compare their columns with the stored ones."""
    if plan.waiting or plan.node.has_snapshot_function:
        return NO_CHANGES
    node = plan.node
    inputs = StoredInputs(run, plan, ActiveCorrections(update, run.engine, node, Decisions()))
    validated = apply_rules(evaluate(node, inputs, None, []).parts, [], inputs, node.versions)
    return column_changes(run.lake, plan, validated, renames_of_inputs(plan.state, plan.inputs))


def _commit_alteration(update: Update, run: Run, node: Node, stored: TableVersion, changes: ColumnChanges) -> None:
    write = altering_write(update, stored, changes)
    if checks := constraints.stored_checks(stored, write):  # Raises if one of them does not suit the new columns.
        constraints.check_rows(run.engine.read([], write.schema), checks, rows=0)
    state = _altered_state(update, node, stored, changes)
    commit_write(update, run.engine, write, state, _companion_writes(update, node, changes))


def _companion_writes(update: Update, node: Node, changes: ColumnChanges) -> list[Write]:
    """The writes to those of the table's companions that have one of the columns.

    A quarantine's rows stay as they arrived. Only the hidden columns in which it keeps their keys follow the table.
    """
    of_keys = ColumnChanges(
        {key_column_name(old): key_column_name(new) for old, new in changes.renamed.items()},
        {key_column_name(name): kind for name, kind in changes.retyped.items()},
    )
    writes = []
    for name in node.stores[1:]:
        companion, own_changes = update.lake.open(name), of_keys if name == node.quarantine else changes
        if companion and own_changes.applied_to(companion.schema) != companion.schema:
            writes.append(altering_write(update, companion, own_changes))
    return writes


def _altered_state(update: Update, node: Node, stored: TableVersion, changes: ColumnChanges) -> State:
    """The table's state, with the new names and types wherever it mentions a column."""
    state = own_state(node, stored)
    progress = state.progress
    validated_by = [after_renames(each, node, changes.renamed) for each in progress.validated_by]
    snapshots = progress.snapshots
    if SEQUENCE in changes.retyped and snapshots and (snapshot_table := update.lake.open(node.snapshot_table)):
        old, new = snapshot_table.schema[SEQUENCE].dataType, changes.retyped[SEQUENCE]
        snapshots = {widened_text(name, old, new) or name: each for name, each in snapshots.items()}
    altered = AlteredColumns(update.id, dict(changes.renamed), stored.schema.names)
    return replace(
        state,
        kind=state.kind and changes.applied_to_kind(state.kind),
        data_version=update.id,
        not_null=list(map(changes.name_of, state.not_null)),
        alterations=[*state.alterations, altered],
        profiles=Profiles.of(stored).with_columns_renamed(changes.renamed).attached_to(update),
        progress=replace(progress, validated_by=validated_by, snapshots=snapshots),
    )
