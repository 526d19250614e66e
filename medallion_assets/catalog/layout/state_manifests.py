"""A table's state as it is stored: in one manifest beside the published rows, and another in restricted storage.

The first may quote no row. So the parts of the state that do, such as the samples of a check, are in the second.
"""

from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import TypeAdapter

from medallion_assets.catalog.layout.state_fields import KnownSnapshot, State
from medallion_quality.rules.check_result import CheckResult
from medallion_resources.delta.protocol.manifests import Manifest

FORMAT = 3
# The key in a manifest that says whether there is a second one, with the values from rows.
HAS_VALUES = "has_values"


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


def split_into_manifests(state: State) -> tuple[Manifest, Manifest | None]:
    """One manifest without values from rows, and another with them, if the state has any."""
    values = _RowValues.of(state)
    content = _ADAPTER.dump_python(values.emptied().put_into(state), mode="json", by_alias=True)
    if values == values.emptied():
        return Manifest(FORMAT, content), None
    restricted = Manifest(FORMAT, _VALUES_ADAPTER.dump_python(values, mode="json"))
    return Manifest(FORMAT, content | {HAS_VALUES: True}), restricted


def parse_state(content: dict[str, Any]) -> State:
    """The state in the content of the first manifest."""
    return _ADAPTER.validate_python(content)


def with_row_values(state: State, values: Manifest) -> State:
    """The state, completed with the second manifest."""
    return _VALUES_ADAPTER.validate_python(values.content).put_into(state)
