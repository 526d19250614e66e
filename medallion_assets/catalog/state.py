"""Reading and writing a table's *state*: all that we have to know about it from one run to the next.

The state says, for example, how far the table has read each input. `layout/state_fields.py` defines it. It is stored as
a JSON *manifest*, in the same commit as the table's rows. A state in an older format is migrated as it is read.
Most of a long ledger of files is in segments that the manifest names (`layout/ledger_segments.py`).

That manifest is beside the published rows, so it may quote no row. The parts of the state that do, such as the samples
of a check, are stored apart in the table's restricted folder. Whoever cannot read them gets a state without them.
The table still gets the right rows then. Only one that has snapshots or lost decisions is not updated.
"""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from medallion_assets.catalog.layout.ledger_segments import split_ledger, with_segments
from medallion_assets.catalog.layout.state_fields import (
    State,
)
from medallion_assets.catalog.layout.state_manifests import HAS_VALUES, split_into_manifests, with_row_values
from medallion_assets.catalog.migrations import state_format_1, state_format_2
from medallion_assets.model.errors import Refused, rebuild_remedy
from medallion_assets.model.node import Node
from medallion_resources.delta.layout.names import split_catalog
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import Update, Write

_parsed: weakref.WeakKeyDictionary[TableVersion, State] = weakref.WeakKeyDictionary()


def state_of(table: TableVersion | None) -> State:
    """The state of any table. It is empty for one that does not exist yet, or that no pipeline keeps."""
    if table is None or table.manifest is None:
        return State()
    if table not in _parsed:
        state = state_format_2.read_any_format(table.manifest, split_catalog(table.folders.full_name)[1])
        state = replace(state, loads=with_segments(state.loads, table.segments))
        if table.manifest.content.get(HAS_VALUES) and (values := table.state_values()):
            state = with_row_values(state, values)
        _parsed[table] = _with_shared_names(state, partial(table.names.as_read_from, table.name, table.update or 0))
    return _parsed[table]


def table_number(table: TableVersion | None) -> int:
    """The number that stands for a bronze table in the rows that were made from its rows. 0 for any other table."""
    return state_of(table).loads.table_number


def own_state(node: Node, table: TableVersion | None) -> State:
    """The state of the table that `node` defines, in a form that can be compared with that definition."""
    state = state_of(table)
    if table and table.manifest and state_format_2.is_from_format_1(table.manifest):
        return state_format_1.recognise(state, node)
    return state


def commit_with_state(update: Update, write: Write, state: State, companions: Sequence[Write] = ()) -> None:
    """Commit a write to a table together with the table's next state, and then the writes to its companions."""
    if state.progress.lacks_restricted_part:
        raise Refused(
            "cannot read the part of its state that is in the lake's _restricted folder.\n  Nothing was written. "
            f"Get access to that folder, or restore it. {rebuild_remedy(update.table)}"
        )
    ledger = split_ledger(state.loads, update.before.segments if update.before else [])
    state = _with_shared_names(state, partial(update.lake.names.as_stored_in, update.table))
    manifest, values = split_into_manifests(replace(state, loads=ledger.loads))
    segments = (*ledger.kept, update.id) if ledger.new else ledger.kept
    attachments = tuple(file.name for file in state.profiles.files)
    update.commit(write, replace(manifest, segments=segments, attachments=attachments), companions, values, ledger.new)


def commit_state(update: Update, state: State) -> None:
    """Commit another state of a stored table, and no row."""
    assert update.before
    commit_with_state(update, Write(update.table, update.before.schema), state)


def _with_shared_names(state: State, translate: Callable[[str], str]) -> State:
    """Translate the table names that other pipelines read from a state. They may call those tables otherwise."""
    return replace(
        state,
        retractions=[
            replace(each, table=translate(each.table), also_loaded_by=[*map(translate, each.also_loaded_by)])
            for each in state.retractions
        ],
        progress=replace(state.progress, upstream=[*map(translate, state.progress.upstream)]),
    )
