"""Whether a recomputed table can be brought up to date group by group, told from its definition and the logs."""

from collections.abc import Mapping
from dataclasses import dataclass

from medallion_assets.analysis.groups import Grouping, Key
from medallion_assets.catalog.decisions import Decisions
from medallion_assets.model.fingerprint import Fingerprint
from medallion_assets.model.node import Node
from medallion_assets.update.planning.plan import Plan
from medallion_resources.delta.differences import Difference, difference, is_as_we_left_it
from medallion_resources.delta.table_version import TableVersion

# Comparing this many rows costs less than starting a job does.
_FEW_ROWS = 100_000


class RecomputeWhole(Exception):
    """The table has to be recomputed whole. The message says why, and follows "because"."""


@dataclass(frozen=True)
class ChangedInput:
    """The one input that has changed, how, and the keys by which the table's rows follow it."""

    name: str
    table: TableVersion
    difference: Difference
    keys: list[Key]


def changed_input(plan: Plan, decisions: Decisions) -> ChangedInput:
    """Raises `RecomputeWhole` unless everything else is plainly as it was at the last update."""
    _require_same_table(plan, decisions)
    progress = plan.state.progress
    changed = [name for name in plan.node.inputs if plan.input_changed(name)]
    if len(changed) != 1:
        raise RecomputeWhole(f"{' and '.join(changed)} have changed" if changed else "rows were taken out upstream")
    name, table = changed[0], plan.inputs[changed[0]]
    keys = usable_keys(plan.node, name, progress.groups.by_input)
    if progress.groups.input_columns != input_columns(plan):
        raise RecomputeWhole("the columns of an input have changed")
    found = difference(table, progress.inputs[name])
    if found is None:
        raise RecomputeWhole(f"the files of {name} no longer say which rows have changed")
    gained = table.rows - progress.inputs[name].rows
    if 2 * gained > table.rows or found.rows > max(table.rows, _FEW_ROWS):
        raise RecomputeWhole(f"most of {name} is new or rewritten")
    return ChangedInput(name, table, found, keys)


def usable_keys(node: Node, name: str, groupings: Mapping[str, Grouping]) -> list[Key]:
    """The keys by which the table follows a change of this input. Raises `RecomputeWhole` if there are none."""
    if len(node.reads) > 1:
        raise RecomputeWhole("it has several flows")
    if judging := next((view for view in node.views if view.all_rules), None):
        raise RecomputeWhole(f"it reads through {judging.name}, which judges all its rows")
    if any(rule.is_row_level and rule.other_table == name for rule in node.table.all_rules):
        raise RecomputeWhole(f"a rule looks its rows up in {name}")
    if name not in groupings:
        raise RecomputeWhole(f"it is not known how its rows follow {name}")
    if groupings[name].whole_because:
        raise RecomputeWhole(groupings[name].whole_because)
    if name in node.after or sum(read.name == name for read in node.all_reads()) > 1:
        raise RecomputeWhole(f"it uses {name} more than once")
    return groupings[name].keys


def across_groups(node: Node) -> list[str]:
    """The checks whose failures cannot be counted group by group."""
    probed = [rule.name for flow in node.flows for rule in flow.query.checks]
    return [*probed, *(rule.name for rule in node.table.all_rules if rule.unique_columns)]


def input_columns(plan: Plan) -> dict[str, str]:
    return {name: Fingerprint.of(table.schema.simpleString()).digest for name, table in plan.inputs.items()}


def _require_same_table(plan: Plan, decisions: Decisions) -> None:
    failing = [each.name for each in plan.state.results if each.failed and each.name in across_groups(plan.node)]
    if plan.request.full_refresh:
        raise RecomputeWhole("a full refresh was asked for")
    if plan.stored is None or not plan.stored.rows:
        raise RecomputeWhole("it had no rows")
    if plan.redefined:
        raise RecomputeWhole("its definition has changed")
    if plan.volatile:
        raise RecomputeWhole(plan.node.fingerprint.doubt or "it reads the clock, or something besides its inputs")
    if plan.request.upstream_assets != plan.state.progress.upstream_assets:
        raise RecomputeWhole("an asset that it depends on has changed")
    if any(each.erases for each in plan.retractions):
        raise RecomputeWhole("rows were erased upstream")
    if plan.state.progress.has_reopened_rows:
        raise RecomputeWhole("a dismissal was undone")
    if decisions.fixes:
        raise RecomputeWhole("some of its rows are fixed")
    if failing:
        raise RecomputeWhole(f"{failing[0]!r} has failures, which are counted on all rows")
    if not is_as_we_left_it(plan.stored):
        raise RecomputeWhole("its rows may have been changed by another tool")
