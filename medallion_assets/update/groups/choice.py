"""Deciding whether a recomputed table can be updated group by group, from its definition and the Delta logs.

A *group* is a set of the table's rows that depends on no other rows, such as one day of a table that is grouped by day.
A *key* is a column that says which group a row is in.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from medallion_assets.analysis.groups import Grouping, Key
from medallion_assets.catalog.decisions import Decisions
from medallion_assets.model.fingerprint import Fingerprint
from medallion_assets.model.node import Node
from medallion_assets.update.planning.plan import Plan
from medallion_quality.rules.check_result import CheckResult
from medallion_resources.delta.differences import Difference, difference, is_as_we_left_it
from medallion_resources.delta.table_version import TableVersion

# Comparing this many rows costs less than starting a job does.
_FEW_ROWS = 100_000


@dataclass(frozen=True)
class FullRecompute:
    """The answer that all of the table has to be recomputed. The `reason` is shown after the word "because"."""

    reason: str


@dataclass(frozen=True)
class ChangedInput:
    """The one input that has changed, its added and removed files, and the keys that map its rows to groups."""

    name: str
    table: TableVersion
    difference: Difference
    keys: list[Key]


def changed_input(plan: Plan, decisions: Decisions) -> ChangedInput | FullRecompute:
    """Find the one input that has changed. Any other difference from the last update needs a full recompute."""
    if reason := _why_table_differs(plan, decisions):
        return FullRecompute(reason)
    progress = plan.state.progress
    changed = [name for name in plan.node.inputs if plan.input_changed(name)]
    if len(changed) != 1:
        return FullRecompute(f"{' and '.join(changed)} have changed" if changed else "rows were removed upstream")
    name, table = changed[0], plan.inputs[changed[0]]
    if reason := why_no_keys(plan.node, name, progress.groups.by_input):
        return FullRecompute(reason)
    if progress.groups.input_columns != input_columns(plan):
        return FullRecompute("the columns of an input have changed")
    found = difference(table, progress.inputs[name])
    if found is None:
        return FullRecompute(f"the files of {name} no longer say which rows have changed")
    gained = table.rows - progress.inputs[name].rows
    if 2 * gained > table.rows or found.rows > max(table.rows, _FEW_ROWS):
        return FullRecompute(f"most of {name} is new or rewritten")
    return ChangedInput(name, table, found, progress.groups.by_input[name].keys)


def why_no_keys(node: Node, name: str, groupings: Mapping[str, Grouping]) -> str | None:
    """Why the table cannot follow a change of this input group by group. None if `groupings[name]` has its keys."""
    if len(node.reads) > 1:
        return "it has several flows"
    if view := next((view for view in node.views if view.all_rules), None):
        return f"it reads through {view.name}, whose rules are validated on all its rows"
    if any(rule.is_row_level and rule.other_table == name for rule in node.table.all_rules):
        return f"a rule looks its rows up in {name}"
    if name not in groupings:
        return f"it is not known which of its rows depend on which rows of {name}"
    if groupings[name].full_refresh_because:
        return groupings[name].full_refresh_because
    if name in node.after or sum(read.name == name for read in node.all_reads()) > 1:
        return f"it uses {name} more than once"
    return None


def why_failures_span_groups(node: Node, results: Sequence[CheckResult]) -> str | None:
    """Name a failed check that cannot be counted group by group: a unique rule, or a query's own check."""
    of_queries = [rule.name for flow in node.flows for rule in flow.query.checks]
    unique = [rule.name for rule in node.table.all_rules if rule.unique_columns]
    for result in results:
        if result.failed and result.name in (*of_queries, *unique):
            return f"{result.name!r} has failures, which can only be counted over all rows"
    return None


def input_columns(plan: Plan) -> dict[str, str]:
    """A digest of each input's columns."""
    return {name: Fingerprint.of(table.schema.simpleString()).digest for name, table in plan.inputs.items()}


def _why_table_differs(plan: Plan, decisions: Decisions) -> str | None:
    """Why the stored rows of untouched groups may differ from what recomputing them would give. None if they cannot."""
    if plan.request.full_refresh:
        return "a full refresh was asked for"
    if plan.stored is None or not plan.stored.rows:
        return "it had no rows"
    if plan.redefined or plan.has_other_comparison:
        return "its definition has changed"
    if plan.volatile or plan.state.progress.volatile:
        return plan.node.fingerprint.unknown_dependency or "it reads the clock, or something besides its inputs"
    if plan.request.upstream_assets != plan.state.progress.upstream_assets:
        return "an asset that it depends on has changed"
    if any(each.erases for each in plan.retractions):
        return "rows were erased upstream"
    if plan.state.progress.has_reopened_rows:
        return "a dismissal was undone"
    if decisions.fixes:
        return "some of its rows are fixed"
    if reason := why_failures_span_groups(plan.node, plan.state.results):
        return reason
    if not is_as_we_left_it(plan.stored):
        return "its rows may have been changed by another tool"
    return None
