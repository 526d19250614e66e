"""Letting a table go on from where it was when it, or one of its inputs, has got another name.

The table's state is committed again with today's names, in an update of its own that reads and validates no row.
"""

import contextlib
from dataclasses import replace

from medallion_assets.catalog.layout.state_fields import State
from medallion_assets.catalog.state import commit_state, own_state
from medallion_assets.model.errors import Refused
from medallion_assets.model.node import Node
from medallion_assets.model.run import Run
from medallion_assets.update.planning.new_names import NewNames
from medallion_assets.update.renaming.definitions import restated_definitions
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.update import Update
from medallion_resources.errors import Conflict


def has_names_to_follow(lake: Lake, node: Node) -> bool:
    """Whether the state of a silver or gold table has yet to catch up with a rename."""
    if not node.table.flows:
        return False
    state = own_state(node, lake.open(node.name))
    if state.progress.lacks_restricted_part:  # It cannot be committed again, and a full refresh does not need that.
        return False
    return bool(state.renamed_from or _new_names(lake, node, state))


def require_renames_followed(lake: Lake, node: Node) -> None:
    """Refuse a command that only reads, while the table's state still has names from before a rename."""
    if has_names_to_follow(lake, node):
        raise Refused("has a rename to follow, which this command does not do. Run the pipeline first.")


def follow_renames(run: Run, node: Node) -> None:
    """Bring the names in the table's state up to date, if they are not."""
    while has_names_to_follow(run.lake, node):
        with contextlib.suppress(Conflict), Update(run.lake, node.name) as update:
            commit_state(update, _with_todays_names(run, node, own_state(node, update.before)))
            return


def _with_todays_names(run: Run, node: Node, state: State) -> State:
    """The state with today's names, and with today's digests for what differs only by those."""
    names = _new_names(run.lake, node, state)
    definition, *validated_by = restated_definitions(run, node, state, names.inputs, names.flows)
    progress = replace(names.applied_to(state.progress), definition=definition, validated_by=validated_by)
    return replace(state, renamed_from=None, progress=progress)


def _new_names(lake: Lake, node: Node, state: State) -> NewNames:
    return NewNames.of(node, state.progress, {name: table for name in node.inputs if (table := lake.open(name))})
