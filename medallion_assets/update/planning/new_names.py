"""Which names in a table's state stand for inputs and flows that are called otherwise today.

A state names the table's inputs: in its cursors, its streams, its quarantine schemas and so on. An input gets another
name when it is renamed, when its name gains a catalog, and when the table is adopted by a pipeline that calls the input
otherwise. The input's Delta id stays, and the cursors have that id.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self, TypeVar

from medallion_assets.catalog.layout.state_fields import Progress
from medallion_assets.model.node import Node
from medallion_assets.update.planning.plan import streamed_input
from medallion_resources.delta.table_version import TableVersion

Value = TypeVar("Value")


@dataclass(frozen=True)
class NewNames:
    """Today's name for each of the `inputs` and `flows` that a table's state has under another."""

    inputs: Mapping[str, str]
    flows: Mapping[str, str]

    @classmethod
    def of(cls, node: Node, progress: Progress, inputs: Mapping[str, TableVersion]) -> Self:
        return cls(_new_names_of_inputs(node, progress, inputs), _new_names_of_flows(node, progress))

    def __bool__(self) -> bool:
        return bool(self.inputs or self.flows)

    def applied_to(self, progress: Progress) -> Progress:
        """The progress with today's names. A stream's key is its flow's name, a line break, and a read's key."""

        def by_input(values: Mapping[str, Value]) -> dict[str, Value]:
            return {self.inputs.get(name, name): value for name, value in values.items()}

        streams = {}
        for key, stream in progress.streams.items():
            flow, _, read_key = key.rpartition("\n")
            streams[f"{self._flow(flow)}\n{self._read_key(read_key)}"] = stream
        schemas = [
            replace(each, flow=self._flow(each.flow), key=self._read_key(each.key))
            for each in progress.quarantine_schemas
        ]
        groups = progress.groups
        return replace(
            progress,
            inputs=by_input(progress.inputs),
            inputs_newest=by_input(progress.inputs_newest),
            file_types=by_input(progress.file_types),
            streams=streams,
            backfilled=[*map(self._flow, progress.backfilled)],
            quarantine_schemas=schemas,
            groups=replace(groups, by_input=by_input(groups.by_input), input_columns=by_input(groups.input_columns)),
        )

    def _flow(self, name: str) -> str:
        """Today's name of a flow. A static view's quarantine schema has the view's name there, which is an input's."""
        return self.flows.get(name) or self.inputs.get(name, name)

    def _read_key(self, key: str) -> str:
        """Today's key of a read, which is the input's name and a number, as in `bronze.orders#1`."""
        name, mark, rest = key.partition("#")
        return self.inputs.get(name, name) + mark + rest


def _new_names_of_inputs(node: Node, progress: Progress, inputs: Mapping[str, TableVersion]) -> dict[str, str]:
    """Today's name of each renamed input, by its name in the state.

    An input was renamed if its stored name no longer leads to its Delta id, and exactly one of today's inputs does.
    """
    stored_ids = {name: cursor.table for name, cursor in progress.inputs.items()}
    for key, stream in progress.streams.items():
        stored_ids.setdefault(streamed_input(key), stream.cursor.table)
    ids = {name: table.id for name, table in inputs.items()}
    new_ids = {name: table_id for name, table_id in ids.items() if stored_ids.get(name) != table_id}
    new_names = {}
    for old, table_id in stored_ids.items():
        matches = [name for name in new_ids if new_ids[name] == table_id]
        if len(matches) == 1 and ids.get(old) != table_id:
            new_names[old] = matches[0]
    # The view that types the columns of Lakeflow's files is named after their bronze table.
    for old, new in list(new_names.items()):
        for read in node.all_reads():
            if read.view and new in node.typed_files and read.view.contract is node.typed_files[new]:
                new_names[old + read.name.removeprefix(new)] = read.name
    return new_names


def _new_names_of_flows(node: Node, progress: Progress) -> dict[str, str]:
    """Today's name of each renamed flow, by its name in the state. Only a flow named after its table is renamed."""
    name, flows = node.name.rpartition(".")[2], {flow.name for flow in node.table.flows}
    stored = {*progress.backfilled, *(key.rpartition("\n")[0] for key in progress.streams)}
    old_names = {old.rpartition(".")[2] for old in node.table.renamed_from} & (stored - flows)
    return {min(old_names): name} if old_names and name in flows - stored else {}
