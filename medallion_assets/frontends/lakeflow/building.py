"""Building tables and views from what a Lakeflow project declares.

They are the same values of `model` that the decorators such as `ma.silver` make. A dataset is Lakeflow's word for a
table or a view, and a flow is a query that fills one.
"""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast, get_args

from medallion_assets.frontends.lakeflow.change_flows import table_versions
from medallion_assets.frontends.lakeflow.file_options import Options
from medallion_assets.frontends.lakeflow.project.declarations import Body, Dataset, Declarations, FlowInto, Reference
from medallion_assets.frontends.lakeflow.project.naming import Naming
from medallion_assets.frontends.lakeflow.project.paths import Paths
from medallion_assets.frontends.lakeflow.project.trigger_interval import TRIGGER_INTERVAL, interval_seconds
from medallion_assets.frontends.lakeflow.read_files import files_input, written_path
from medallion_assets.frontends.lakeflow.read_kafka import kafka_input, written_topics
from medallion_assets.frontends.lakeflow.streaming import StreamingTables
from medallion_assets.model.builder import (
    DELETE_TOLERANCE_PROPERTY,
    RENAMED_FROM_PROPERTY,
    build_table,
    former_names,
    kind_of_flows,
)
from medallion_assets.model.errors import ErrorAtLine
from medallion_assets.model.fingerprint import Fingerprint
from medallion_assets.model.kinds import Kind, Recomputed, RecomputedKeyed, Snapshotted
from medallion_assets.model.tables import MAIN_FLOW, Flow, Input, Layer, OutsideTable, Table, View, qualified, schema_of
from medallion_quality.changes.versions import END, START, Versions
from medallion_quality.errors import DefinitionError, nearest
from medallion_quality.rules.reference import Reference as ReferenceRule
from medallion_quality.rules.rule import Tolerance
from medallion_resources.delta.streams.change_feed import (
    FEED_PROPERTY,
)
from medallion_resources.engines.engine import can_change_rows
from medallion_resources.sources.column_names import clean_name


def build(
    declared: Declarations, naming: Naming, paths: Paths, others: Declarations, settings: Mapping[str, str]
) -> list[Table | View]:
    """Return each table and view that can be built. For any other, add the reason to `declared.problems`.

    `naming` has the pipeline's default schema and catalog. `paths` says where the paths that it names are here.
    `others` has the tables of the other pipelines in its bundle. `settings` is the pipeline's configuration.
    """
    builder, built = _Builder(declared, naming, paths, others, settings), []
    for dataset in declared.datasets:
        with declared.recording_problems(dataset.source_location):
            if definition := builder.build(dataset):
                built.append(definition)
    return built


class _Builder:
    """Builds one dataset at a time, knowing all the others and the flows into each."""

    def __init__(
        self, declared: Declarations, naming: Naming, paths: Paths, others: Declarations, settings: Mapping[str, str]
    ) -> None:
        self._pipeline_settings = settings
        self._declared, self._naming, self._paths = declared, naming, paths
        # A table or a flow that seems to be missing may be one that could not be read.
        self._read_everything = not declared.problems
        self._datasets = {dataset.name: dataset for dataset in declared.datasets}
        self._flows = _flows_into(declared)
        streaming = [name for name, dataset in self._datasets.items() if dataset.kind == "streaming"]
        for flow in declared.flows:
            if flow.target not in streaming and self._read_everything:
                problem = f"{flow.target} is not a STREAMING TABLE in these files. {nearest(flow.target, streaming)}"
                declared.refuse(flow.source_location, problem.strip())
        self._streaming_tables = StreamingTables(
            {dataset.name: dataset for dataset in others.datasets} | self._datasets,
            _flows_into(others) | self._flows,
            declared.bundles,
        )
        reads = [read for flows in self._flows.values() for flow in flows for read in flow.body.references]
        self._read_as_feeds = {read.name for read in reads if read.options.change_feed}
        # The tables that each one waits for: those that it reads, and those that its foreign keys refer to.
        self._needs = {
            name: {read.name for flow in flows for read in flow.body.references} for name, flows in self._flows.items()
        }

    def build(self, dataset: Dataset) -> Table | View | None:
        """Return the dataset as a table or a view, or None if one of its flows has a problem that has been noted."""
        clauses, location, declared_flows = dataset.clauses, dataset.source_location, self._flows[dataset.name]
        if clauses.listed.checks:
            raise DefinitionError(
                "CHECK in a pipeline is not supported. Write CONSTRAINT name EXPECT (…) ON VIOLATION FAIL UPDATE."
            )
        if not declared_flows and self._read_everything:
            raise DefinitionError(f"{dataset.name} has no query, and no flow fills it.")
        flows = [flow for each in declared_flows if (flow := self._flow(dataset, each))]
        if not flows or len(flows) < len(declared_flows):
            return None
        # The start and end of an SCD type 2 version may be listed, but do not come from the query.
        columns = [column for column in clauses.listed.columns if column.name.upper() not in (START, END)]
        listed = replace(clauses.listed, columns=columns)
        has_separate_flows = len(flows) > (1 if dataset.body else 0)
        contract = listed.contract("fail", location, by_name=has_separate_flows)
        contract = contract and replace(contract, takes_options=False)
        if dataset.kind == "view":
            if any(not column.nullable for column in listed.columns):
                raise DefinitionError(
                    "NOT NULL on a view is not supported. Write CONSTRAINT name EXPECT (… IS NOT NULL)."
                )
            return View(dataset.name, flows[0], contract, listed.rules)
        for reference, problem in self._streaming_tables.unusable_options(dataset.name):
            self._declared.refuse(reference.source_location, problem)
        has_feed = {FEED_PROPERTY: "true"} if dataset.name in self._read_as_feeds else {}
        table = build_table(
            dataset.name,
            _layer(dataset, declared_flows),
            location,
            self._kind(dataset, declared_flows),
            {"description": clauses.comment, "properties": has_feed | clauses.properties},
            flows=flows,
            contract=contract,
            rules=[*listed.rules, *self._foreign_keys(dataset)],
            partition_by=clauses.partition_by,
            spark_settings={**dataset.settings, **self._own_settings(dataset, ())},
            cleans_names=True,
        )
        catalog = self._declared.catalogs.get(dataset.name)
        interval = self._trigger_interval(dataset)
        return replace(table, catalog=catalog, default_catalog=self._naming.default_catalog, trigger_interval=interval)

    def _trigger_interval(self, dataset: Dataset) -> float | None:
        """Return the shortest interval that the table or one of its flows sets, or else the pipeline's, in seconds."""
        inherited = self._pipeline_settings.get(TRIGGER_INTERVAL)
        given = [dataset.trigger_interval, *(flow.trigger_interval for flow in self._flows[dataset.name])]
        own = [text for text in given if text and text != inherited]
        if own:
            return min(map(interval_seconds, own))
        return interval_seconds(inherited) if inherited else None

    def _is_view(self, name: str | None) -> bool:
        return name in self._datasets and self._datasets[name].kind == "view"

    def _kind(self, dataset: Dataset, flows: Sequence[FlowInto]) -> Kind:
        """Return how the table's rows are stored: appended, merged by key, from snapshots, or recomputed."""
        versions = table_versions(dataset.name, flows)
        if versions and versions.takes_snapshots:
            return Snapshotted(_with_delete_tolerance(versions, dataset), input_is_one_snapshot=True)
        because = self._streaming_tables.why_recomputed(dataset.name) if dataset.kind == "streaming" else None
        if because:
            return RecomputedKeyed(versions, because) if versions else Recomputed(because)
        return kind_of_flows(dataset.kind == "streaming", versions)

    def _own_settings(self, dataset: Dataset, within: tuple[str, ...]) -> dict[str, str]:
        """Return the Spark settings that a table, its flows or the views that they read add to the pipeline's.

        A table is updated in one piece, so its flows have to agree. `within` has the views that the recursion is in.
        """
        flows, by_flow = self._flows[dataset.name], []
        for flow in flows:
            settings: dict[str, str] = {}
            for name in (reference.name for reference in flow.body.references):
                if name and self._is_view(name) and name not in within:
                    settings |= self._own_settings(self._datasets[name], (*within, name))
            by_flow.append(settings | self._not_inherited(flow.settings) | self._not_inherited(dataset.settings))
        merged = {key: value for settings in by_flow for key, value in settings.items()}
        for flow, settings in zip(flows, by_flow, strict=True):
            for key in filter(can_change_rows, merged):
                if settings.get(key) != merged[key]:
                    raise ErrorAtLine(
                        flow.source_location,
                        f"another flow into {dataset.name} has {key}={merged[key]}, and this one does not. A table's "
                        "flows run with the same Spark settings. Set it on the table, or give the flows a table each.",
                    )
        return merged

    def _not_inherited(self, settings: Mapping[str, str]) -> dict[str, str]:
        """Return the settings without those that only repeat the pipeline's."""
        return {key: value for key, value in settings.items() if self._pipeline_settings.get(key) != value}

    def _foreign_keys(self, dataset: Dataset) -> list[ReferenceRule]:
        """Return a rule that warns for each FOREIGN KEY into another table of the pipeline.

        The rule makes this table wait for the other. So a key gets no rule if the other table waits for this one.
        """
        found = []
        for key in dataset.clauses.listed.foreign_keys:
            name = ".".join(key.table)
            other = self._datasets.get(name)
            if other is None or other.kind == "view" or self._waits_for(name, dataset.name):
                continue
            primary_key = other.clauses.listed.primary_key
            to = key.to or (primary_key.columns if primary_key else ())
            if len(to) != len(key.columns):
                raise ErrorAtLine(
                    key.location, f"this FOREIGN KEY needs as many columns of {name}, or its PRIMARY KEY."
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
        """Whether the table `name` is `other`, or is updated after it because it needs it, directly or not."""
        reached: set[str | None] = {name}
        while more := {need for each in reached for need in self._needs.get(each or "", ())} - reached:
            reached |= more
        return other in reached

    def _flow(self, dataset: Dataset, flow: FlowInto) -> Flow | None:
        """Return the flow with its inputs, or None if it has problems. Each problem is noted with its line."""
        body, earlier_problems = flow.body, len(self._declared.problems)
        takes_snapshots = flow.versions is not None and flow.versions.takes_snapshots
        if dataset.kind == "streaming" and not takes_snapshots:
            query_for = f"the query for {dataset.name}"
            if flow.once and body.streams and not flow.versions:
                self._declared.refuse(flow.source_location, f"{query_for} runs ONCE, so it cannot read a STREAM.")
            elif not flow.once and not body.streams:
                self._declared.refuse(
                    flow.source_location, f"{query_for} reads no STREAM. Add one, or make it a MATERIALIZED VIEW."
                )
        if body.keeps_first and not self._knows_arrival(body, ()):
            self._declared.refuse(
                flow.source_location,
                f"{dataset.name} drops duplicates after a union or another step that hides which row came first. "
                "Store those rows in a streaming table, with a flow for each source, and drop them from its stream.",
            )
        by_reference: dict[Reference, Input] = {}  # One folder that is read twice is loaded once.
        for reference in dict.fromkeys(body.references):
            with self._declared.recording_problems(reference.source_location):
                by_reference[reference] = self._input(dataset, flow, reference)
        if len(by_reference) < len(set(body.references)) or len(self._declared.problems) > earlier_problems:
            return None
        inputs = [by_reference[reference] for reference in body.references]
        query = body.query(self._declared.names_rescued_data)
        name = flow.name or MAIN_FLOW
        has_own_clauses = flow.versions != table_versions(dataset.name, self._flows[dataset.name])
        return Flow(
            name,
            tuple(inputs),
            query,
            flow.source_location,
            flow.once,
            body.function,
            body.keeps_first,
            body.keeps_values,
            warnings=body.warnings,
            versions=flow.versions if has_own_clauses else None,
        )

    def _knows_arrival(self, body: Body, within: tuple[str, ...]) -> bool:
        """Whether the order in which rows arrived is still known in this body, also through the views that it reads."""
        if not body.keeps_order:
            return False
        name = body.streams[0].name
        if name is None or not self._is_view(name) or name in within:
            return True
        return all(self._knows_arrival(flow.body, (*within, name)) for flow in self._flows[name])

    def _input(self, dataset: Dataset, flow: FlowInto, reference: Reference) -> Input:
        """Return the input for one read: a table, a Delta table at a path, or what a bronze table loads first."""
        files, name, catalog = reference.files, reference.name or "", self._declared.catalogs.get(dataset.name)
        if reference.kafka:
            names = self._bronze_names(dataset, flow, written_topics(reference, flow.body.references), "messages")
            return kafka_input(reference, names, catalog, dataset.name, self._paths)
        if files is None:
            source = OutsideTable(name) if self._is_outside(name) else name
            if self._is_view(name) and (reference.options.change_feed or reference.options.start is not None):
                raise DefinitionError(f"{name} is a view, so it has no change feed and no versions to start from.")
            return Input(source, reference.stream, self._declared.catalogs.get(name), reference.options)
        if files.is_delta:
            options = Options(files, reference.source_location)
            options.text("format")
            options.finish()
            folder = clean_name(files.path.rstrip("/").rpartition("/")[2])[:80]
            name = f"paths.{folder}_{Fingerprint.of(files.path.rstrip('/')).digest[:6]}"
            outside = OutsideTable(name, self._paths.locate(files.path).address)
            return Input(outside, reference.stream, options=reference.options)
        # The bronze table is named by the path, so it keeps its record of loaded files if the query is rearranged.
        names = self._bronze_names(dataset, flow, written_path(files), "files")
        return files_input(reference, names, catalog, dataset.name, self._paths, flow.body.wants_file_details)

    def _bronze_names(self, dataset: Dataset, flow: FlowInto, source: str, ending: str) -> list[str]:
        """The name of the bronze table that loads a source for this flow, and then the names that it had before.

        `source` tells it from the flow's other sources. `ending` is the last word of its name.
        """
        is_one_of_several = sum(each.has_bronze_table for each in flow.body.references) > 1
        digest = Fingerprint.of(source).digest[:6] if is_one_of_several else None
        if flow.name and "." in flow.name:  # The dot would pass for the end of a catalog or a schema.
            raise DefinitionError(f"the flow {flow.name!r} reads {ending}, so its name may have no dot.")

        def name_for(table: str, flow_name: str | None) -> str:
            name = "_".join(filter(None, [table, flow_name, digest]))
            while f"{name}_{ending}" in self._datasets:
                name += "_raw"
            return qualified(f"{name}_{ending}", "")

        names = [name_for(dataset.name, flow.name)]
        for old in former_names(dataset.name, dataset.clauses.properties.get(RENAMED_FROM_PROPERTY, ())):
            names.append(name_for(old, flow.name))
            if flow.name == dataset.name.rpartition(".")[2]:  # The flow may have been renamed with its table.
                names.append(name_for(old, old.rpartition(".")[2]))
        return names

    def _is_outside(self, name: str) -> bool:
        """Whether a table is outside the pipeline.

        It is if the pipeline has no table in its catalog, or if its schema is neither one of the pipeline's nor a
        likely typo of one.
        """
        catalog = self._declared.catalogs.get(name)
        if catalog and catalog not in map(self._declared.catalogs.get, self._datasets):
            return True
        schemas = {self._naming.default_schema.lower(), *map(schema_of, self._datasets)}
        return not difflib.get_close_matches(schema_of(name), schemas, cutoff=0.85)


def _flows_into(declared: Declarations) -> dict[str, list[FlowInto]]:
    """The flows of each dataset by its name: its own query, and for a streaming table the flows that fill it."""
    flows = {}
    for dataset in declared.datasets:
        own = [FlowInto(None, dataset.name, dataset.body, dataset.source_location)] if dataset.body else []
        separate = [flow for flow in declared.flows if flow.target == dataset.name and dataset.kind == "streaming"]
        flows[dataset.name] = own + separate
    return flows


def _with_delete_tolerance(versions: Versions, dataset: Dataset) -> Versions:
    """Return `versions` with the limit, from the table's properties, on how many keys one snapshot may delete."""
    given = dataset.clauses.properties.get(DELETE_TOLERANCE_PROPERTY)
    limit = int(given) if given and given.isdigit() else given
    return replace(versions, delete_tolerance=Tolerance.parse(limit, DELETE_TOLERANCE_PROPERTY))


def _layer(dataset: Dataset, flows: Sequence[FlowInto]) -> Layer:
    """Return the table's layer: bronze, silver or gold.

    That is the first layer named by its `quality` property, its schema or a word of its name. Failing that, a table
    that reads files or Kafka is bronze, any other streaming table is silver, and a materialized view is gold.
    """
    *catalog, schema, table = dataset.name.split(".")
    for word in (dataset.clauses.properties.get("quality", "").lower(), schema, *table.split("_"), *catalog):
        if word in get_args(Layer):
            return cast(Layer, word)
    if any(reference.has_bronze_table for flow in flows for reference in flow.body.references):
        return "bronze"
    return "silver" if dataset.kind == "streaming" else "gold"
