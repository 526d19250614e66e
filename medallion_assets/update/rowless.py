"""The steps of the update pipeline on inputs without rows, for `medallion check`.

The engine analyses each query and rule, and runs none. Nothing is staged, so the lake is not written to.
"""

from collections.abc import Mapping, Sequence

from pyspark.sql import types as T

from medallion_assets.analysis.branches import Part
from medallion_assets.catalog.layout.state_fields import StoredKind
from medallion_assets.catalog.state import own_state
from medallion_assets.model.node import Node
from medallion_assets.model.run import RefreshRequest
from medallion_assets.update.inputs.tables import Inputs
from medallion_assets.update.planning.planner import plan_update
from medallion_assets.update.validation.row_rules import apply_rules
from medallion_assets.update.validation.validated_rows import ValidatedFrame
from medallion_assets.update.writers import evolution
from medallion_assets.update.writers.choice import writer_of
from medallion_assets.update.writers.column_changes import column_changes, followed_by, renames_of_inputs
from medallion_assets.update.writers.evolution import ColumnChanges
from medallion_quality.rules import table_rules
from medallion_quality.rules.rule import Rule
from medallion_resources.delta.lake import Lake


def validate_no_rows(node: Node, inputs: Inputs, parts: Sequence[Part], rules: Sequence[Rule]) -> ValidatedFrame:
    """Analyse the row-level rules among `rules`."""
    return apply_rules(parts, rules, inputs, node.versions)


def table_columns(node: Node, validated: ValidatedFrame) -> T.StructType:
    """The columns that the table's writer would store. Raises `DefinitionError` if they lack one that it relies on."""
    columns = writer_of(node).table_columns(validated)
    evolution.declared_layout(node, columns)
    return columns


def write_no_rows(
    lake: Lake,
    node: Node,
    inputs: Inputs,
    validated: ValidatedFrame,
    rules: Sequence[Rule],
    coming: Mapping[str, ColumnChanges],
) -> ColumnChanges:
    """Raise what writing such rows would: a table-level rule is wrong, or the stored rows cannot follow.

    Return the stored columns that would be renamed or widened. `coming` has the same for the tables upstream.
    """
    engine = inputs.engine
    table = engine.read([], table_columns(node, validated))
    for rule in rules:
        inputs.resolver.require(rule.unique_columns, table.columns, rule)
    if node.stable:
        node.stable.settings_for(inputs.resolver, validated.columns.names)
    compared = [rule.other_table for rule in rules if rule.is_table_level and rule.other_table]
    table_rules.require_valid(table, rules, {name: inputs.all_rows(name) for name in compared})

    stored = lake.open(node.name)
    if stored is None:
        return evolution.NO_CHANGES
    if own_state(node, stored).kind_name != StoredKind.of(node.table.kind).name:
        evolution.require_same_kind(node, stored, full_refresh=False)
    plan = plan_update(lake, node, stored, RefreshRequest(engine))
    of_inputs = renames_of_inputs(plan.state, plan.inputs)
    for name in node.data_inputs:
        of_inputs = followed_by(of_inputs, coming.get(name, evolution.NO_CHANGES).renamed)
    return column_changes(lake, plan, validated, of_inputs)
