"""The graph of a set of tables: what each reads, in which order they run, and which checks they have."""

import copy
import graphlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from medallion_assets.model.bundles.bundle import Bundle
from medallion_assets.model.deps import Gate, asset_deps, table_named_by
from medallion_assets.model.kinds import Loaded, Snapshotted
from medallion_assets.model.node import Node, Read
from medallion_assets.model.source_location import PipelineIdentity
from medallion_assets.model.tables import Input, OutsideTable, Table, View
from medallion_quality.errors import DefinitionError, nearest
from medallion_resources.delta.lake import Lake, LakeView
from medallion_resources.delta.layout.folders import TableFolders
from medallion_resources.delta.layout.names import split_catalog
from medallion_resources.delta.layout.record import TableRecord
from medallion_resources.delta.layout.renames import Rename
from medallion_resources.delta.streams.options import PLAIN_STREAM
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.storage.location import Location


class Pipeline:
    """A set of tables as a graph. Making one raises `DefinitionError` if the graph is wrong, as when it has a cycle.

    A table that is only mentioned as the input of another belongs to the pipeline too. `nodes` has all tables, in the
    order in which they run. `bronze` names those that load a source, and `derived` those that have queries. `external`
    names the inputs that the pipeline does not define, and `outside` has those that were declared as such.
    `catalogs` has the catalog that is meant by the name of each table and input, if any is.
    """

    def __init__(
        self, definitions: Iterable[object], timezone: str = "UTC", identity: PipelineIdentity | None = None
    ) -> None:
        self.timezone = timezone
        # Only a test's pipeline has no identity. It claims no table, and is refused none.
        self.identity = identity
        # Each table and view by its scope and its name. See `_scope_of`.
        self._defined: dict[tuple[PipelineIdentity | None, str], Table | View] = {}
        self.outside: dict[str, OutsideTable] = {}
        self._collect(definitions)
        tables = [each for each in self._defined.values() if isinstance(each, Table)]
        nodes = {table.name: self._node(table) for table in tables}
        nodes |= _loading_snapshots(nodes)
        nodes |= _with_tables_in_deps(nodes)
        owners = _quarantine_owners(nodes)
        self._parents = {name: [owners.get(each, each) for each in node.inputs] for name, node in nodes.items()}
        try:
            order = list(graphlib.TopologicalSorter(self._parents).static_order())
        except graphlib.CycleError as error:
            raise DefinitionError(
                f"These tables read each other in a circle: {' -> '.join(error.args[1])}. To keep a row out of a table "
                "that has it already, use ma.expect_unique or keys=; to see all rows at once, incremental=False."
            ) from None
        self.nodes = {name: nodes[name] for name in order if name in nodes}
        self._positions = {name: position for position, name in enumerate(self.nodes)}
        self._children: dict[str, list[str]] = {name: [] for name in order}
        for name, parents in self._parents.items():
            for parent in parents:
                self._children[parent].append(name)
        for name, node in self.nodes.items():
            gates = self._gates(node) if node.after else ()
            self.nodes[name] = replace(node, gates=gates, bronze_sources=self._bronze_sources(node))
        self.quarantines = {node.quarantine: node for node in self.nodes.values() if node.quarantine}
        self.bronze = [name for name, node in self.nodes.items() if isinstance(node.table.kind, Loaded)]
        self.derived = [name for name, node in self.nodes.items() if node.table.flows]
        self.external = [name for name in order if name not in nodes]
        self.outside = {name: table for name, table in self.outside.items() if name not in nodes}
        self.catalogs = _catalogs_by_name([*self._defined.values()], self.external)
        self.default_catalog = next((table.default_catalog for table in tables if table.default_catalog), None)
        self._require_old_names_unused()
        for node in self.nodes.values():
            self._require_streamable(node)
            _ = node.code  # The source files are read now, while they still have the code that was imported.

    def with_table(self, table: Table) -> "Pipeline":
        """The same pipeline with one more table."""
        return Pipeline([*self._defined.values(), table], self.timezone, self.identity)

    def with_nodes(self, nodes: Iterable[Node]) -> "Pipeline":
        """A copy for a temporary lake, in which these nodes replace those of the same names. It claims no table."""
        changed = copy.copy(self)
        changed.identity = None
        changed.nodes = self.nodes | {node.name: node for node in nodes}
        return changed

    @property
    def bundles(self) -> list[Bundle]:
        """The Databricks bundles that any of the tables were loaded from."""
        origins = [node.table.loaded_from for node in self.nodes.values()]
        return list(dict.fromkeys(each.bundle for each in origins if each and each.bundle))

    @property
    def unread_views(self) -> list[View]:
        """The views that no table reads, directly or through other views."""
        read = {view for node in self.nodes.values() for view in node.views}
        return [each for each in self._defined.values() if isinstance(each, View) and each not in read]

    @property
    def lakeflow_tables(self) -> set[str]:
        """The tables that Lakeflow projects declare, loaded or not. The bronze tables of their files are left out."""
        declared: set[str] = set()
        for name, node in self.nodes.items():
            if (origin := node.table.loaded_from) and not node.table.loads_for:
                declared |= {name, *origin.tables_of_others}
        return declared

    def tables_of(self, bundle: Bundle, key: str) -> list[str]:
        """The tables of the bundle's pipeline with this key, in order. Empty if that pipeline was not loaded."""
        origins = {name: node.table.loaded_from for name, node in self.nodes.items()}
        return [name for name, each in origins.items() if each and each.bundle == bundle and each.key == key]

    def tables_by_owner(self) -> dict[PipelineIdentity, list[str]]:
        """The tables in order, by the identity under which they are owned in the lake. Empty without an `identity`.

        Each pipeline of a bundle owns its tables, unless the graph as a whole has been given a name.
        """
        tables: dict[PipelineIdentity, list[str]] = {}
        for name, node in self.nodes.items():
            if self.identity:
                in_bundle = None if self.identity.name else _bundle_pipeline_of(node.table)
                tables.setdefault(in_bundle or self.identity, []).append(name)
        return tables

    def find(self, name: str) -> Node:
        """Return the table that a user means: by its name, by its quarantine's, or by the last parts of its name.

        A catalog may be given also where the pipeline's own name for the table has none.
        """
        wanted = name.lower().replace("/", ".")
        if wanted in self.nodes:
            return self.nodes[wanted]

        def ends_with_wanted(local_name: str, node: Node) -> bool:
            return f".{self.catalogs[node.name]}.{split_catalog(local_name)[1]}".endswith(f".{wanted}")

        matches = [node for node in self.nodes.values() if ends_with_wanted(node.name, node)]
        if not matches and "." in wanted:
            matches = [node for each, node in self.quarantines.items() if ends_with_wanted(each, node)]
        if len(matches) > 1:
            raise DefinitionError(
                f"{name!r} could be {' or '.join(node.name for node in matches)}. Give the full name."
            )
        if not matches:
            raise DefinitionError(f"The pipeline has no table {name!r}. {nearest(name, self.nodes)}")
        return matches[0]

    def with_catalog(self, name: str) -> str:
        """The name of a table or an input as the user wrote it, with its catalog if one is meant."""
        catalog, rest = split_catalog(name)
        return ".".join(filter(None, [catalog or self.catalogs.get(name), rest]))

    def parents(self, name: str) -> list[str]:
        return self._parents[name]

    def downstream(self, names: Iterable[str]) -> list[str]:
        """These tables and all that depend on them, in the order that they run."""
        return self._reached_from(names, self._children)

    def upstream(self, names: Iterable[str]) -> list[str]:
        """These tables and all that they depend on, in the order that they run. External tables are left out."""
        return self._reached_from(names, self._parents)

    def _reached_from(self, names: Iterable[str], neighbours: Mapping[str, list[str]]) -> list[str]:
        """These tables, their neighbours, the neighbours of those and so on, in the order that they run."""
        reached, waiting = set(), list(names)
        while waiting:
            if (name := waiting.pop()) not in reached:
                reached.add(name)
                waiting += neighbours.get(name, ())
        return sorted((name for name in reached if name in self._positions), key=self._positions.__getitem__)

    def stream_readers(self, name: str) -> list[Node]:
        return [node for node in self.nodes.values() if any(read.name == name for read in node.streams())]

    def needs_arrival_order(self, name: str) -> bool:
        """Whether this table, or one downstream, has to know which row came first."""
        return any(self.nodes[each].needs_arrival_order for each in self.downstream([name]))

    def lake_at(self, root: Location, catalog_places: Mapping[str, Location] | None = None) -> Lake:
        """The lake under this pipeline's names, among them those of the tables that it reads by their path."""
        restricted = set()
        for node in self.nodes.values():
            restricted |= {node.quarantine_name, node.fixes_name}
            if node.table.loads_for:
                restricted.add(node.name)
        renames = [rename for node in self.nodes.values() for rename in self.renames_of(node)]
        paths = {name: Location(table.address) for name, table in self.outside.items() if table.address}
        elsewhere = {name: TableFolders.at_path(path) for name, path in paths.items()}
        places = catalog_places or {}
        declared = {name: TableRecord(reads=node.data_inputs, marks=node.marks) for name, node in self.nodes.items()}
        view = LakeView(self.catalogs, restricted, places, elsewhere, self.default_catalog, renames, declared)
        return Lake(root, view)

    def renames_of(self, node: Node) -> list[Rename]:
        """The renames that the table declares: one for each of its old names, with the tables that go with it."""
        renames = []
        for old in node.table.renamed_from:
            before = self._node(replace(node.table, name=old))
            renames.append(Rename(old, node.name, dict(zip(_all_stores(before), _all_stores(node), strict=True))))
        return renames

    def _require_old_names_unused(self) -> None:
        """Refuse a name in `renamed_from=` that the pipeline still uses, since it could mean either table."""
        in_use = {(catalog, split_catalog(name)[1]): name for name, catalog in self.catalogs.items()}
        claimed: dict[tuple[str | None, str], Table] = {}
        for table in (node.table for node in self.nodes.values()):
            for old in table.renamed_from:
                catalog, rest = split_catalog(old)
                meant = catalog or self.catalogs[table.name], rest
                if in_use.get(meant) in self.nodes:
                    problem = (
                        "which the pipeline defines too. To swap or reuse names, go in steps: rename to a name that is "
                        "free, run, and remove renamed_from= before the old name is used again"
                    )
                elif meant in in_use:
                    problem = f"which the pipeline still reads. Read {table.name} instead"
                elif claimed.setdefault(meant, table) is not table:
                    problem = f"and so is {claimed[meant]}. Only one of them can take over its rows"
                else:
                    continue
                raise DefinitionError(f"{table} is renamed from {old}, {problem}.", table=table.name, has_location=True)

    def _collect(self, definitions: Iterable[object]) -> None:
        """Gather the definitions, and every table and view that they mention."""
        waiting = list(definitions)[::-1]
        while waiting:
            each = waiting.pop()
            if isinstance(each, list | tuple):
                waiting += each[::-1]
                continue
            if not isinstance(each, Table | View):
                raise DefinitionError(
                    f"ma.definitions takes tables and views, and got {each!r}. Decorate a function with @ma.silver or "
                    "@ma.gold; add Dagster's own definitions with Definitions.merge."
                )
            known = self._defined.get((_scope_of(each), each.name))
            if known is None:
                self._defined[_scope_of(each), each.name] = each
                flows = each.flows if isinstance(each, Table) else (each.flow,)
                sources = [given.source for flow in flows for given in flow.inputs]
                waiting += [source for source in sources if isinstance(source, Table | View)]
                self.outside |= {source.name: source for source in sources if isinstance(source, OutsideTable)}
                waiting += each.needs if isinstance(each, Table) else ()
            elif known is not each:
                raise _defined_twice(known, each)
        for (scope, name), view in self._defined.items():
            if scope and (table := self._defined.get((None, name))) and table.loaded_from == scope:
                raise _defined_twice(table, view)

    def _node(self, table: Table) -> Node:
        for name, count in Counter(flow.name for flow in table.flows).items():
            if count > 1:
                raise DefinitionError(
                    f"{table} has two flows named {name!r}. Rename one.", table=table.name, has_location=True
                )
        for rule in table.all_rules:
            if objection := table.kind.objection(rule):
                raise DefinitionError(f"{table} {objection}", table=table.name, has_location=True)
        reads = {}
        for flow in table.flows:
            seen: Counter[tuple[str, bool]] = Counter()
            streaming = table.kind.is_incremental and not flow.once
            reads[flow] = tuple(self._read(table, each, streaming, seen, ()) for each in flow.inputs)
        quarantine, fixes = self._free(f"{table.name}_quarantine"), self._free(f"{table.name}_fixes")
        node = Node(table, reads, quarantine, fixes, self.timezone)
        if node.stable and not node.is_profiled:
            raise DefinitionError(
                f"{table} is a {table.layer} table, and has no deliveries to compare. "
                "Put expect_stable on a silver table.",
                table=table.name,
                has_location=True,
            )
        return node

    def _gates(self, node: Node) -> tuple[Gate, ...]:
        """The tables in or upstream of the node's `deps` that a rule can stop, and that so have to pass rows first."""
        gates = []
        for name in self.upstream(node.after):
            if any(rule.can_stop for rule in self.nodes[name].checks.values()):
                gates.append(Gate(name, {each: self.nodes[each].triggering_inputs for each in self.upstream([name])}))
        return tuple(gates)

    def _bronze_sources(self, node: Node) -> tuple[str, ...]:
        """Those of the tables that the node reads have to be known already."""
        if isinstance(node.table.kind, Loaded):
            return (node.name,)
        inputs = [self.nodes[read.name] for read in node.all_reads() if not read.view and read.name in self.nodes]
        return tuple(dict.fromkeys(name for each in inputs for name in each.bronze_sources))

    def _free(self, name: str) -> str:
        """Return the name, with `_auto` added as often as it takes to differ from the user's own tables."""
        while (None, name) in self._defined:
            name += "_auto"
        return name

    def _meant_by(self, reader: Table | View, given: Input) -> Table | View | None:
        """The table or view that an input of `reader` means. In a bundle, a view of its own pipeline comes first."""
        if isinstance(given.source, Table | View):
            return given.source
        scope = _bundle_pipeline_of(reader)
        meant = self._defined.get((scope, given.name)) or self._defined.get((None, given.name))
        if meant or scope:
            return meant
        of_bundles = [view for (_, name), view in self._defined.items() if name == given.name]
        if len(of_bundles) > 1:
            raise DefinitionError(f"{reader.name} reads {given.name}, and several pipelines have a view of that name.")
        return next(iter(of_bundles), None)

    def _read(
        self,
        reader: Table | View,
        given: Input,
        streaming: bool,
        seen: Counter[tuple[str, bool]],
        within: tuple[str, ...],
    ) -> Read:
        """Resolve one input of a flow and, if it is a view, the view's own inputs.

        `seen` counts the flow's reads of each name, so that each read gets a key of its own. `within` are the views
        that are being resolved, to detect a cycle.
        """
        stream = streaming and given.stream
        seen[given.name, stream] += 1
        # The key is stored in the table's state, so its spelling cannot change. "whole" marks a static input.
        key = f"{given.name}#{seen[given.name, stream]}" + ("" if stream else " whole")
        view = self._meant_by(reader, given)
        if not isinstance(view, View):
            return Read(given.name, key, stream, options=given.options if stream else PLAIN_STREAM)
        if view.name in within:
            raise DefinitionError(f"These views read each other in a circle: {' -> '.join((*within, view.name))}.")
        if odd := next((rule for rule in view.all_rules if not rule.needs_only_the_row), None):
            raise DefinitionError(
                f"{view.name} is a view, which has no stored rows, so put {odd} on a table.",
                table=view.name,
                has_location=bool(odd.where),
            )
        streams = any(each.stream for each in view.flow.inputs)
        if stream and not streams:
            raise DefinitionError(
                f"{view.name} ({view.flow.source_location}) is read as a stream, but reads no STREAM itself.",
                table=view.name,
                has_location=True,
            )
        if streaming and streams and not stream and not view.flow.function:
            raise DefinitionError(
                f"{view.name} ({view.flow.source_location}) reads a stream, so read it as STREAM too.",
                table=view.name,
                has_location=True,
            )
        inputs = tuple(self._read(view, each, stream, seen, (*within, view.name)) for each in view.flow.inputs)
        return Read(view.name, key, stream, view, inputs)

    def _require_streamable(self, node: Node) -> None:
        """Refuse a stream from a table whose rows can change, or from one that the flow also reads in full."""
        for flow in node.reads:
            static_inputs = {read.name for read in node.all_reads(flow) if not read.stream}
            for read in node.streams(flow):
                kind = self.nodes[read.name].table.kind if read.name in self.nodes else None
                changes_rows = kind and not kind.only_appends and not read.options.allows_changes
                if changes_rows or (not kind and read.name in self.quarantines):
                    what = kind.name if kind else "a quarantine"
                    problem = f"takes new rows from {read.name}, which is {what} and changes its rows"
                    raise batch_dependent(node.table, problem)
                if read.name in static_inputs:
                    raise batch_dependent(node.table, f"combines the new rows of {read.name} with all its rows")


def _bundle_pipeline_of(definition: Table | View) -> PipelineIdentity | None:
    """The pipeline of a bundle that a table or view was loaded from, if any."""
    origin = definition.loaded_from
    return origin if origin and origin.bundle else None


def _scope_of(definition: Table | View) -> PipelineIdentity | None:
    """Where a name has to be unique: for a view of a bundle in its own pipeline, and with None in the whole graph."""
    return _bundle_pipeline_of(definition) if isinstance(definition, View) else None


def _defined_twice(first: Table | View, second: Table | View) -> DefinitionError:
    places = [
        each.source_location if isinstance(each, Table) else each.flow.source_location for each in (first, second)
    ]
    return DefinitionError(
        f"{first.name} is defined twice ({places[0]} and {places[1]}). Rename one.", table=first.name, has_location=True
    )


def _catalogs_by_name(definitions: Sequence[Table | View], external: Sequence[str]) -> dict[str, str | None]:
    """The catalog of each table that is defined, and then of each `external` input. None where none is named."""
    defined = [each.name for each in definitions if isinstance(each, Table)]
    catalogs = {name: split_catalog(name)[0] for name in (*defined, *external)}
    for name, catalog in _names_with_catalogs(definitions):
        if name not in catalogs or catalog is None:
            continue
        if catalogs[name] not in (None, catalog):
            raise DefinitionError(
                f"{name} means a table of the catalog {catalogs[name]}, and also one of {catalog}. "
                "Load the projects that use them together, from one folder, or give each its own ma.definitions."
            )
        catalogs[name] = catalog
    return catalogs


def _names_with_catalogs(definitions: Sequence[Table | View]) -> Iterator[tuple[str, str | None]]:
    for each in definitions:
        if isinstance(each, Table):
            yield each.name, each.catalog
        flows = each.flows if isinstance(each, Table) else (each.flow,)
        yield from ((given.name, given.catalog) for flow in flows for given in flow.inputs)


def _all_stores(node: Node) -> list[str]:
    """The Delta tables in which a table of this name may have stored rows, whatever its kind was."""
    return [node.name, node.quarantine_name, node.fixes_name, node.change_table, node.snapshot_table]


def _quarantine_owners(nodes: dict[str, Node]) -> dict[str, str]:
    return {node.quarantine: name for name, node in nodes.items() if node.quarantine}


def _with_tables_in_deps(nodes: dict[str, Node]) -> dict[str, Node]:
    """Return the nodes whose `deps` name tables of the pipeline, with those tables as their `after`.

    A quarantine stands for its table.
    """
    owners = _quarantine_owners(nodes)
    changed = {}
    for name, node in nodes.items():
        named = [table_named_by(dep, [*nodes, *owners]) for dep in asset_deps(node.table)]
        if after := tuple(dict.fromkeys(owners.get(each, each) for each in named if each)):
            changed[name] = replace(node, after=after)
    return changed


def _loading_snapshots(nodes: dict[str, Node]) -> dict[str, Node]:
    """Return the bronze tables whose files some table downstream takes as snapshots, marked as such.

    A snapshot may equal the one before it, so by default such a table loads a file whose content it has seen.
    """
    reached = {name for name, node in nodes.items() if isinstance(node.table.kind, Snapshotted)}
    while more := {read.name for name in reached for read in nodes[name].streams() if read.name in nodes} - reached:
        reached |= more
    changed = {}
    for node in (nodes[name] for name in reached):
        kind = node.table.kind
        if isinstance(kind, Loaded) and isinstance(kind.source, FileSettings):
            loading = Loaded(replace(kind.source, on_repeat=kind.source.on_repeat or "load"), snapshots=True)
            changed[node.name] = replace(node, table=replace(node.table, kind=loading))
    return changed


def batch_dependent(table: Table, problem: str) -> DefinitionError:
    """The error for an incremental table whose rows would depend on how its input was divided into updates."""
    return DefinitionError(
        f"{table} {problem}, so its rows would depend on how files were batched. "
        "Use incremental=False (in Lakeflow, a materialized view) to recompute it from all rows of its inputs.",
        table=table.name,
        has_location=True,
    )
