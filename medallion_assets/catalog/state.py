"""Reading and writing a table's *state*: all that we have to know about it from one run to the next.

The state says, for example, how far the table has read each input. `layout/state_fields.py` defines it. It is stored as
a JSON *manifest*, in the same commit as the table's rows. A state in an older format is migrated as it is read.

That manifest is beside the published rows, so it may quote no row. The parts of the state that do, such as the samples
of a check, are stored apart in the table's restricted folder. Whoever cannot read them gets a state without them.
The table still gets the right rows then. Only one that has snapshots or lost decisions is not updated.
"""

import weakref
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from pydantic import TypeAdapter

from medallion_assets.catalog.layout.state_fields import (
    KnownSnapshot,
    State,
)
from medallion_assets.catalog.migrations import row_ids_format_2, state_format_1
from medallion_assets.model.errors import Refused, rebuild_remedy
from medallion_assets.model.node import Node
from medallion_quality.rules.check_result import CheckResult
from medallion_resources.delta.layout.names import TableNames
from medallion_resources.delta.protocol.manifests import Manifest
from medallion_resources.delta.table_version import TableVersion

FORMAT = 3
# The key in a manifest that says whether there is a second one, with the values from rows.
_HAS_VALUES = "has_values"


@dataclass(frozen=True)
class _RowValues:
    """The parts of a state that have values from rows.

    They are its checks' results, the keys of its rejected groups, its snapshots, which are named by their values of
    `snapshot_by`, and the ids of its lost decisions, which may have a digest of a row's values.
    """

    results: list[CheckResult]
    rejected_groups: dict[str, list[str | None]]
    snapshots: dict[str, KnownSnapshot] = field(default_factory=dict)
    lost_decisions: list[str] = field(default_factory=list)
    lacks_restricted_part: bool = False

    @classmethod
    def of(cls, state: State) -> "_RowValues":
        return cls(state.results, state.progress.groups.rejected, state.progress.snapshots, state.lost_decisions)

    def emptied(self) -> "_RowValues":
        """Only what quotes no row: the counts, and which grouping keys have no rejected rows at all."""
        without_rejected_rows = {key: values for key, values in self.rejected_groups.items() if not values}
        counts = [result.without_values() for result in self.results]
        is_needed = bool(self.snapshots or self.lost_decisions)
        return _RowValues(counts, without_rejected_rows, lacks_restricted_part=is_needed)

    def put_into(self, state: State) -> State:
        groups = replace(state.progress.groups, rejected=self.rejected_groups)
        progress = replace(
            state.progress, groups=groups, snapshots=self.snapshots, lacks_restricted_part=self.lacks_restricted_part
        )
        return replace(state, results=self.results, lost_decisions=self.lost_decisions, progress=progress)


_ADAPTER, _VALUES_ADAPTER = TypeAdapter(State), TypeAdapter(_RowValues)
_parsed: weakref.WeakKeyDictionary[TableVersion, State] = weakref.WeakKeyDictionary()


def state_of(table: TableVersion | None) -> State:
    """The state of any table. It is empty for one that does not exist yet, or that no pipeline keeps."""
    if table is None or table.manifest is None:
        return State()
    if table not in _parsed:
        content = table.manifest.content_if_known(FORMAT, table.name)
        if table.manifest.format == 1:
            content = state_format_1.migrate(content)
        state = row_ids_format_2.with_table_number(_ADAPTER.validate_python(content), table.name)
        if content.get(_HAS_VALUES) and (values := table.state_values()):
            state = _VALUES_ADAPTER.validate_python(values.content).put_into(state)
        _parsed[table] = _with_shared_names(state, partial(table.names.as_read_from, table.name))
    return _parsed[table]


def table_number(table: TableVersion | None) -> int:
    """The number that stands for a bronze table in the rows that were made from its rows. 0 for any other table."""
    return state_of(table).loads.table_number


def own_state(node: Node, table: TableVersion | None) -> State:
    """The state of the table that `node` defines, in a form that can be compared with that definition."""
    state = state_of(table)
    if table and table.manifest and table.manifest.format == 1:
        return state_format_1.recognise(state, node)
    return state


def as_manifests(state: State, table: str, names: TableNames) -> tuple[Manifest, Manifest | None]:
    """The state of `table` as it is stored: one manifest without values from rows, and another with them, if any."""
    if state.progress.lacks_restricted_part:
        raise Refused(
            "cannot read the part of its state that is in the lake's _restricted folder.\n  Nothing was written. "
            f"Get access to that folder, or restore it. {rebuild_remedy(table)}"
        )
    values = _RowValues.of(state)
    published = _with_shared_names(values.emptied().put_into(state), partial(names.as_stored_in, table))
    content = _ADAPTER.dump_python(published, mode="json", by_alias=True)
    if values == values.emptied():
        return Manifest(FORMAT, content), None
    restricted = Manifest(FORMAT, _VALUES_ADAPTER.dump_python(values, mode="json"))
    return Manifest(FORMAT, content | {_HAS_VALUES: True}), restricted


def _with_shared_names(state: State, translate: Callable[[str], str]) -> State:
    """Translate the table names that other pipelines read from a state. They may call those tables otherwise."""
    return replace(
        state,
        retractions=[replace(each, table=translate(each.table)) for each in state.retractions],
        progress=replace(state.progress, upstream=[*map(translate, state.progress.upstream)]),
    )
