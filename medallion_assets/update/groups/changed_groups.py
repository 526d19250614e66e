"""Finding the groups of a table that have to be recomputed, and checking afterwards that this was enough.

A *group* is a set of the table's rows that depends on no other rows, such as one day of a table that is grouped by day.
A *key* is a column that says which group a row is in. Each stored file has the keys as text, in hidden columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from medallion_assets.model.outcome import Outcome
from medallion_assets.update.flows.evaluation import Transformed, evaluate
from medallion_assets.update.groups.choice import ChangedInput, FullRecompute, why_failures_span_groups
from medallion_assets.update.groups.narrowing import OnlyChanged
from medallion_assets.update.groups.touched import Touched, changed_rows, touched_by, with_keys_of_sources
from medallion_assets.update.inputs.tables import StoredInputs
from medallion_assets.update.planning.plan import Plan
from medallion_resources.delta.copy_on_write import CopyOnWriteDelete, delete_matching, find_matching_rows
from medallion_resources.delta.update import Update

_OTHER_QUERY = "its function builds a different query when it is given only some of the rows"


@dataclass(frozen=True)
class ChangedGroups:
    """The groups that a change of one input has `touched`. `delete_of_old_rows` is a staged delete of their rows."""

    changed: ChangedInput
    touched: Touched
    delete_of_old_rows: CopyOnWriteDelete

    @property
    def narrows_input(self) -> bool:
        """Whether the keys are made from the input's columns, so that only the groups' input rows need to be read.

        Otherwise the query runs on all rows, and only its result is filtered.
        """
        return bool(self.changed.keys[0].source)


def find_changed_groups(
    update: Update, plan: Plan, inputs: StoredInputs, changed: ChangedInput
) -> ChangedGroups | FullRecompute:
    """Find the groups of the rows that the input has gained or lost, and stage a delete of those groups."""
    rows = changed_rows(inputs, changed)
    if changed.keys[0].source:
        rows = with_keys_of_sources(rows, changed.keys)
    else:
        # The keys are those that the query gives when it is run on the changed rows alone.
        transformed = evaluate(plan.node, OnlyChanged(inputs, changed.name, rows), None, [], plan.static_flows)
        if not has_same_groups(plan, transformed):
            return FullRecompute(_OTHER_QUERY)
        rows = transformed.parts[0].frame
    touched = touched_by(rows, changed.keys, plan.state.progress.groups.rejected)
    if isinstance(touched, FullRecompute):
        return touched

    table = plan.stored
    assert table
    key_columns = [key.hidden_column for key in plan.state.progress.groups.keys]
    if not all(file.has(key_columns) for file in CopyOnWriteDelete(table).remaining_files):
        return FullRecompute("its files were rewritten without the keys of its groups")
    matches = find_matching_rows(update, table, [key.hidden_column for key in touched.values], touched.mask)
    if 2 * sum(matches.counts.values()) > table.rows:
        return FullRecompute("most of its rows are in groups that have changed")
    return ChangedGroups(changed, touched, delete_matching(update, table, matches))


def has_same_groups(plan: Plan, transformed: Transformed) -> bool:
    """Whether the query groups its rows as it did in the last update. A Python function may depend on its rows."""
    return transformed.groupings == plan.state.progress.groups.by_input and not transformed.volatile


def why_not_exact(
    plan: Plan, groups: ChangedGroups, transformed: Transformed, columns: Sequence[str], outcome: Outcome
) -> str | None:
    """Why recomputing just these groups may have given another result than recomputing the table. None if it has not.

    `transformed` has the groups' new rows, `columns` are the columns that they would be stored in, and `outcome` has
    the results of validating them.
    """
    assert plan.stored
    if not has_same_groups(plan, transformed):
        return _OTHER_QUERY
    if columns != plan.stored.schema.names:
        return "its columns depend on its rows"
    if reason := why_failures_span_groups(plan.node, outcome.results):
        return reason
    # Quarantine holds a source row only if a join made no other row of it, so all its rows have to be seen together.
    branch = transformed.parts[0].branch
    keeps_siblings_together = groups.narrows_input and branch.source_name == groups.changed.name
    if outcome.rows_quarantined and branch.holds_source and branch.effects.joins and not keeps_siblings_together:
        return "a join may have put rows of a rejected source row into other groups"
    return None
