"""From what a Lakeflow project declares to the same table values that our own decorators make."""

import difflib
from collections.abc import Sequence
from dataclasses import replace
from typing import cast, get_args

from medallion_assets.frontends.lakeflow.project.declarations import Body, Dataset, Declarations, FlowInto, Reference
from medallion_assets.frontends.lakeflow.project.paths import Paths
from medallion_assets.frontends.lakeflow.read_files import Options, files_input, written_path
from medallion_assets.frontends.lakeflow.streaming import Streaming
from medallion_assets.model.builder import DELETE_TOLERANCE_PROPERTY, build_table, kind_of_flows
from medallion_assets.model.fingerprint import Fingerprint
from medallion_assets.model.kinds import Kind, Recomputed, RecomputedKeyed, Snapshotted
from medallion_assets.model.tables import MAIN_FLOW, Flow, Input, Layer, OutsideTable, Table, View, qualified
from medallion_quality.changes.versions import END, START, Versions
from medallion_quality.errors import DefinitionError, nearest
from medallion_quality.rules.reference import Reference as ReferenceRule
from medallion_quality.rules.rule import Tolerance
from medallion_resources.sources.column_names import clean_name


def build(declared: Declarations, schema: str, paths: Paths) -> list[Table | View]:
    """All that can be built. What cannot is added to the problems."""
    builder, built = _Builder(declared, schema, paths), []
    for dataset in declared.datasets:
        with declared.noting(dataset.origin):
            if definition := builder.build(dataset):
                built.append(definition)
    return built


class _Builder:
    def __init__(self, declared: Declarations, schema: str, paths: Paths) -> None:
        self._declared, self._schema, self._paths = declared, schema, paths
        # A table or a flow that seems to be missing may be one that could not be read.
        self._is_complete = not declared.problems
        self._datasets = {dataset.name: dataset for dataset in declared.datasets}
        self._flows: dict[str, list[FlowInto]] = {
            name: [FlowInto(None, name, each.body, each.origin)] if each.body else []
            for name, each in self._datasets.items()
        }
        streaming = [name for name, dataset in self._datasets.items() if dataset.kind == "streaming"]
        for flow in declared.flows:
            if flow.target in streaming:
                self._flows[flow.target].append(flow)
            elif self._is_complete:
                problem = f"{flow.target} is not a STREAMING TABLE in these files. {nearest(flow.target, streaming)}"
                declared.refuse(flow.origin, problem.strip())
        for flows in self._flows.values():
            flows[:] = [replace(flow, body=self._with_views(flow.body)) for flow in flows]
        self._streaming = Streaming(self._datasets, self._flows)
        # The tables that each one waits for: those that it reads, and those that its foreign keys refer to.
        self._needs = {
            name: {read.name for flow in flows for read in flow.body.references} for name, flows in self._flows.items()
        }

    def build(self, dataset: Dataset) -> Table | View | None:
        clauses, location, declared_flows = dataset.clauses, dataset.origin, self._flows[dataset.name]
        if clauses.listed.checks:
            raise DefinitionError(
                "CHECK in a pipeline is not supported. Write CONSTRAINT name EXPECT (…) ON VIOLATION FAIL UPDATE."
            )
        if not declared_flows and self._is_complete:
            raise DefinitionError(f"{dataset.name} has no query, and no flow fills it.")
        flows = [flow for each in declared_flows if (flow := self._flow(dataset, each))]
        if not flows or len(flows) < len(declared_flows):
            return None
        columns = [column for column in clauses.listed.columns if column.name.upper() not in (START, END)]
        listed = replace(clauses.listed, columns=columns)
        contract = listed.contract("fail", location, by_name=len(flows) > bool(dataset.body))
        if dataset.kind == "view":
            if any(not column.nullable for column in listed.columns):
                raise DefinitionError(
                    "NOT NULL on a view is not supported. Write CONSTRAINT name EXPECT (… IS NOT NULL)."
                )
            return View(dataset.name, flows[0], contract, listed.rules)
        return build_table(
            dataset.name,
            _layer(dataset, declared_flows),
            location,
            self._kind(dataset, declared_flows),
            {"description": clauses.comment, "properties": clauses.properties},
            flows=flows,
            contract=contract,
            rules=[*listed.rules, *self._foreign_keys(dataset)],
            partition_by=clauses.partition_by,
            spark_settings=self._settings(dataset, ()),
            cleans_names=True,
        )

    def _with_views(self, body: Body) -> Body:
        """A view is in no schema, so a name of one part finds it whichever schema is the current one."""
        references = []
        for reference in body.references:
            name = reference.name and qualified(reference.name.partition(".")[2], self._schema)
            is_view = reference.bare and name in self._datasets and self._datasets[name].kind == "view"
            references.append(replace(reference, name=name) if is_view else reference)
        return replace(body, references=references)

    def _kind(self, dataset: Dataset, flows: Sequence[FlowInto]) -> Kind:
        versions = flows[0].versions
        if any(flow.versions != versions for flow in flows):
            raise DefinitionError(f"all flows into {dataset.name} must be AUTO CDC with the same clauses, or none.")
        if versions and versions.takes_snapshots:
            return Snapshotted(_with_delete_tolerance(versions, dataset), reads_whole=True)
        because = self._streaming.whole_because(dataset.name) if dataset.kind == "streaming" else None
        if because:
            return RecomputedKeyed(versions, because) if versions else Recomputed(because)
        return kind_of_flows(dataset.kind == "streaming", versions)

    def _settings(self, dataset: Dataset, within: tuple[str, ...]) -> dict[str, str]:
        """A table is updated in one piece, with the settings of its flows and of the views that they read."""
        settings: dict[str, str] = {}
        for flow in self._flows[dataset.name]:
            for name in (reference.name for reference in flow.body.references):
                if name in self._datasets and self._datasets[name].kind == "view" and name not in within:
                    settings |= self._settings(self._datasets[name], (*within, name))
            settings |= flow.settings
        return settings | dict(dataset.settings)

    def _foreign_keys(self, dataset: Dataset) -> list[ReferenceRule]:
        """Warnings for keys into the pipeline's tables, unless one would make a table wait for itself."""
        found = []
        for key in dataset.clauses.listed.foreign_keys:
            name = ".".join(key.table)
            other = self._datasets.get(name)
            if other is None or other.kind == "view" or self._waits_for(name, dataset.name):
                continue
            primary_key = other.clauses.listed.primary_key
            to = key.to or (primary_key.columns if primary_key else ())
            if len(to) != len(key.columns):
                raise DefinitionError(
                    f"{key.location}: this FOREIGN KEY needs as many columns of {name}, or its PRIMARY KEY."
                )
            self._needs[dataset.name].add(name)
            text = f"{', '.join(key.columns)} is in {name}"
            found.append(
                ReferenceRule(
                    name=key.name,
                    action="warn",
                    text=text,
                    columns=key.columns,
                    table=name,
                    to=to,
                    where=str(key.location),
                )
            )
        return found

    def _waits_for(self, name: str, other: str) -> bool:
        reached: set[str | None] = {name}
        while more := {need for each in reached for need in self._needs.get(each or "", ())} - reached:
            reached |= more
        return other in reached

    def _flow(self, dataset: Dataset, flow: FlowInto) -> Flow | None:
        """None if it has problems. Each is noted at the line of its read."""
        body, problems = flow.body, len(self._declared.problems)
        takes_snapshots = flow.versions is not None and flow.versions.takes_snapshots
        if dataset.kind == "streaming" and bool(body.streams) == flow.once and not takes_snapshots:
            problem = "reads no STREAM. Add one, or make it a MATERIALIZED VIEW"
            if flow.once:
                problem = "runs ONCE, so it cannot read a STREAM"
            self._declared.refuse(flow.origin, f"the query for {dataset.name} {problem}.")
        if body.keeps_first and not self._knows_arrival(body, ()):
            self._declared.refuse(
                flow.origin,
                f"{dataset.name} drops duplicates after a union or another step that hides which row came first. "
                "Store those rows in a streaming table, with a flow for each source, and drop them from its stream.",
            )
        by_reference: dict[Reference, Input] = {}  # One folder that is read twice is loaded once.
        for reference in dict.fromkeys(body.references):
            with self._declared.noting(reference.origin):
                by_reference[reference] = self._input(dataset, flow, reference)
        if len(by_reference) < len(set(body.references)) or len(self._declared.problems) > problems:
            return None
        inputs = [by_reference[reference] for reference in body.references]
        query = body.query(self._declared.names_rescued_data)
        name = flow.name or MAIN_FLOW
        return Flow(
            name, tuple(inputs), query, flow.origin, flow.once, body.function, body.keeps_first, body.keeps_values
        )

    def _knows_arrival(self, body: Body, within: tuple[str, ...]) -> bool:
        name = body.streams[0].name if body.keeps_order else None
        if name is None or name not in self._datasets or self._datasets[name].kind != "view" or name in within:
            return body.keeps_order
        return all(self._knows_arrival(flow.body, (*within, name)) for flow in self._flows[name])

    def _input(self, dataset: Dataset, flow: FlowInto, reference: Reference) -> Input:
        files, name = reference.files, reference.name or ""
        if files is None:
            return Input(OutsideTable(name) if self._is_outside(name) else name, reference.stream)
        if files.is_delta:
            options = Options(files, reference.origin)
            options.text("format")
            options.finish()
            folder = clean_name(files.path.rstrip("/").rpartition("/")[2])[:80]
            name = f"paths.{folder}_{Fingerprint.of(files.path.rstrip('/')).digest[:6]}"
            return Input(OutsideTable(name, self._paths.locate(files.path).address), reference.stream)
        # Each path keeps its own ledger, however the query is rearranged.
        is_one_of_several = sum(each.is_landed for each in flow.body.references) > 1
        digest = Fingerprint.of(written_path(files)).digest[:6] if is_one_of_several else None
        name = "_".join(filter(None, [dataset.name, flow.name, digest]))
        while f"{name}_files" in self._datasets:
            name += "_raw"
        return files_input(
            reference, qualified(f"{name}_files", ""), dataset.name, self._paths, flow.body.wants_file_details
        )

    def _is_outside(self, name: str) -> bool:
        """Whether a table is plainly another's: its schema is not one of the pipeline's, nor a slip for one."""
        schemas = {self._schema.lower(), *(defined.partition(".")[0] for defined in self._datasets)}
        return not difflib.get_close_matches(name.partition(".")[0], schemas, cutoff=0.85)


def _with_delete_tolerance(versions: Versions, dataset: Dataset) -> Versions:
    given = dataset.clauses.properties.get(DELETE_TOLERANCE_PROPERTY)
    limit = int(given) if given and given.isdigit() else given
    return replace(versions, delete_tolerance=Tolerance.parse(limit, DELETE_TOLERANCE_PROPERTY))


def _layer(dataset: Dataset, flows: Sequence[FlowInto]) -> Layer:
    """What its author calls it, or else what it does."""
    schema, table = dataset.name.split(".")
    for word in (dataset.clauses.properties.get("quality", "").lower(), schema, *table.split("_")):
        if word in get_args(Layer):
            return cast(Layer, word)
    if any(reference.is_landed for flow in flows for reference in flow.body.references):
        return "bronze"
    return "silver" if dataset.kind == "streaming" else "gold"
