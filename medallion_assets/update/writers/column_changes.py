"""Working out which stored columns of a table are to be renamed or widened. Nothing here writes to the lake."""

import itertools
from collections.abc import Iterable, Mapping, Sequence

from pyspark.sql import types as T

from medallion_assets.catalog.layout.state_fields import State
from medallion_assets.catalog.state import state_of
from medallion_assets.model.errors import Refused, rebuild_remedy
from medallion_assets.model.kinds import Snapshotted
from medallion_assets.model.node import Node
from medallion_assets.update.planning.plan import Plan
from medallion_assets.update.validation.validated_rows import ValidatedFrame
from medallion_assets.update.writers import evolution
from medallion_assets.update.writers.choice import writer_of
from medallion_assets.update.writers.evolution import ColumnChanges
from medallion_assets.update.writers.snapshots.series import require_nameable
from medallion_quality.changes.versions import END, SEQUENCE, START
from medallion_quality.contracts.widening import holds_all_values
from medallion_quality.spelling import type_name, visible
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.table_version import TableVersion

# A column's old name and its new name.
ColumnRename = tuple[str, str]


def declared_renames(node: Node, stored: TableVersion) -> list[ColumnRename]:
    """The renames that the table declares, except those of which the stored table has the new name already."""
    renames = []
    for new, earlier_names in node.table.earlier_column_names.items():
        if new not in stored.schema.names:
            renames += [(old, new) for old in earlier_names]
    return renames


def renames_of_inputs(state: State, inputs: Mapping[str, TableVersion]) -> list[ColumnRename]:
    """The renames that its inputs have made since the table with this `state` last read them."""
    renames: list[ColumnRename] = []
    for name, table in inputs.items():
        cursor = state.progress.inputs.get(name)
        of_input: list[ColumnRename] = []
        for altered in state_of(table).alterations:
            if cursor and altered.update > (cursor.update or 0):
                of_input = followed_by(of_input, altered.renamed)
        renames += of_input
    return renames


def followed_by(renames: Sequence[ColumnRename], later: Mapping[str, str]) -> list[ColumnRename]:
    """The renames from each earlier name to the last: `a` to `b`, and later `b` to `c`, also give `a` to `c`."""
    return [*((old, later.get(new, new)) for old, new in renames), *later.items()]


def column_changes(
    lake: Lake, plan: Plan, validated: ValidatedFrame, of_inputs: Sequence[ColumnRename]
) -> ColumnChanges:
    """What has to be done to the stored columns so that they can take rows like `validated`.

    A column that the table passes on from an input follows the renames `of_inputs`. Raises `Refused` if the stored
    table would not fit its definition even then.
    """
    node, stored, engine = plan.node, plan.stored, plan.request.engine
    assert stored
    layout = evolution.declared_layout(node, writer_of(node).table_columns(validated))
    _require_sources_not_renamed(validated, of_inputs)
    declared = declared_renames(node, stored)
    renamed = _matching([*declared, *of_inputs], stored.schema.names, layout.schema.names)
    # A keyed table can be sequenced by a column that it does not store.
    renamed |= _of_sequence_only(plan, [*declared, *of_inputs], stored.schema.names)

    keeps_rows = plan.operation == "backfill" or (node.table.kind.is_incremental and not plan.from_scratch)
    retyped = {}
    if keeps_rows:
        _require_not_exchanged(node, of_inputs, stored.schema.names, layout.schema.names)
        change_table = lake.open(node.change_table) if node.versions else None
        stored_columns = [*stored.schema, *(change_table.schema if change_table else ())]
        retyped = _retyped(stored_columns, [*layout.schema, *validated.columns], renamed)
    if SEQUENCE in retyped and isinstance(node.table.kind, Snapshotted):
        require_nameable(node.table.kind.versions.sequence_by[0], retyped[SEQUENCE])
    changes = ColumnChanges(renamed, retyped)
    evolution.require_same_kind(node, stored, plan.request.full_refresh, changes)
    evolution.require_writable_as(engine, stored, stored if keeps_rows else None, layout, changes)
    return changes


def described(changes: ColumnChanges, stored: TableVersion) -> list[str]:
    """A phrase for each change that a user can see, such as `amt renamed to amount`."""
    phrases = [f"{old} renamed to {new}" for old, new in changes.renamed.items()]
    for column in stored.schema:
        name = changes.name_of(column.name)
        if name in changes.retyped and name not in (START, END):
            phrases.append(f"{name} widened from {type_name(column.dataType)} to {type_name(changes.retyped[name])}")
    return phrases


def _matching(renames: Iterable[ColumnRename], stored: Sequence[str], wanted: Sequence[str]) -> dict[str, str]:
    """Those of the `renames` that lead from a column which the table loses to a column which it gains."""
    lost = {name.lower(): name for name in stored if name not in wanted}
    gained = {name.lower(): name for name in visible(list(wanted)) if name not in stored}
    renamed = {}
    for old, new in renames:
        if old.lower() in lost and new.lower() in gained:
            renamed[lost.pop(old.lower())] = gained.pop(new.lower())
    return renamed


def _require_sources_not_renamed(validated: ValidatedFrame, of_inputs: Sequence[ColumnRename]) -> None:
    """Raise `Refused` if the contract reads a column by a name that its input has given up.

    If that column is optional, it would be NULL from now on, and no rule would say so.
    """
    for column in validated.contract.columns if validated.contract else ():
        sources = {name.lower() for name in column.options.source or (column.name, *column.options.renamed_from)}
        for (old, new), branch in itertools.product(of_inputs, validated.branches):
            given = {name.lower() for name in branch.query_columns}
            if old.lower() in sources - given and new.lower() in given - sources:
                raise Refused(
                    f"reads {old}, which its input has renamed to {new}. Rename it here too, as in "
                    f"'{new} RENAMED FROM {old}', or keep the name {column.name} and select {new} AS {old}."
                )


def _require_not_exchanged(
    node: Node, of_inputs: Sequence[ColumnRename], stored: Sequence[str], wanted: Sequence[str]
) -> None:
    """Raise `Refused` if an input has renamed a column and has used its name again, both since the table last read it.

    The table's column of that name would get the values of another column from now on.
    """
    taken_again = {new for _, new in of_inputs}
    for old, new in of_inputs:
        keeps_both = old != new and old in stored and old in wanted and new in wanted
        if keeps_both and old in taken_again:
            raise Refused(
                f"has the column {old}, which its input has renamed to {new} before giving that name to another "
                f"column. {rebuild_remedy(node.name)}"
            )


def _of_sequence_only(plan: Plan, renames: Iterable[ColumnRename], stored: Sequence[str]) -> dict[str, str]:
    """The renames of columns that a keyed table has in its `sequence_by`, and not among its `stored` columns."""
    kind, versions = plan.state.kind, plan.node.versions
    if kind is None or versions is None:
        return {}
    renamed = {}
    for old, new in renames:
        sequence_by = ColumnChanges({old: new}).applied_to_kind(kind).sequence_by
        if old not in stored and any(part in versions.sequence_by for part in set(sequence_by) - set(kind.sequence_by)):
            renamed[old] = new
    return renamed


def _retyped(
    stored: Sequence[T.StructField], wanted: Sequence[T.StructField], renamed: Mapping[str, str]
) -> dict[str, T.DataType]:
    """By its new name, the type of each stored column that gets another one, and can without any loss."""
    wanted_types = {column.name: column.dataType for column in wanted}
    retyped = {}
    for column in stored:
        name, old = renamed.get(column.name, column.name), column.dataType
        new = wanted_types.get(name, old)
        if name in (SEQUENCE, START, END) and isinstance(old, T.StructType):
            # A sequence of several columns is a struct, whose fields are named after those.
            old = ColumnChanges(renamed).applied_to(old)
        if type_name(new) != type_name(column.dataType) and holds_all_values(new, old):
            retyped[name] = new
    return retyped
