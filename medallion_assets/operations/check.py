"""`medallion check`: analyse every query and rule on empty DataFrames, and write nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.lineage.branches import OUTPUT, Branch, Part, prepare
from medallion_assets.lineage.plans import PlanEffects
from medallion_assets.lineage.trace import traced
from medallion_assets.model.graph import Node, Pipeline
from medallion_assets.model.tables import FileTypes
from medallion_assets.refresh import evolution, file_types, inputs, judgement
from medallion_assets.refresh.evaluation import NO_ROWS, Entry, Evaluation
from medallion_assets.refresh.kinds import keyed
from medallion_assets.refresh.kinds import loaded as ingestion
from medallion_assets.refresh.state import state_of
from medallion_assets.refresh.updating import explain
from medallion_quality import table_rules
from medallion_quality.errors import DefinitionError, QualityError, engine_message, is_syntax_error, nearest
from medallion_quality.resolver import Resolver
from medallion_quality.rules import Expectation, Rule, TableRule, Unique
from medallion_resources.delta.increments import Increment
from medallion_resources.delta.lake import Lake
from medallion_resources.engine import Engine
from medallion_resources.errors import UnreadableFile
from medallion_resources.landing import names
from medallion_resources.landing.listing import list_files
from medallion_resources.landing.reading import read_file


@dataclass(frozen=True)
class Finding:
    """`partly` says what could not be checked."""

    table: str
    error: str | None = None
    partly: str | None = None


def check_pipeline(
    pipeline: Pipeline, lake: Lake, engine: Engine, made_elsewhere: Sequence[str] = ()
) -> Iterator[Finding]:
    """`made_elsewhere` names tables that other assets will create."""
    known = _Columns(lake, engine)
    for name in [*pipeline.external, *pipeline.quarantines]:
        if snapshot := lake.open(name):
            known.schemas[name] = inputs.shown(snapshot.schema)
        elif name in pipeline.external and name not in made_elsewhere:
            suggestion = nearest(name, [*pipeline.nodes, *lake.tables()])
            yield Finding(name, f"{name} is read, but neither defined nor in the lake. {suggestion}")
    for node in pipeline.nodes.values():
        try:
            yield Finding(node.name, partly=known.of_files(node) if node.table.source else known.of_flows(node))
        except (QualityError, PySparkException, NameError, AttributeError, ImportError) as error:
            yield Finding(node.name, explain(node, error)[0])
        except Exception as error:
            yield Finding(node.name, partly=f"its function needs rows to run ({type(error).__name__}: {error})")


class _Columns:
    """The columns known so far. It is the `Surroundings` of each table's evaluation."""

    def __init__(self, lake: Lake, engine: Engine) -> None:
        self._lake, self._engine = lake, engine
        self.schemas: dict[str, T.StructType] = {}
        self._headers: dict[str, str] = {}
        self._samples: dict[str, dict[str, Any]] = {}

    @property
    def spark(self) -> SparkSession:
        return self._engine.spark

    def whole(self, name: str) -> DataFrame:
        return self._engine.read([], self.schemas[name])

    def followed(self, name: str, increment: Increment | None = None) -> DataFrame:
        return traced(self.whole(name))

    @property
    def resolver(self) -> Resolver:
        return Resolver(self._headers, names.clean_name)

    def file_types(self, spec: FileTypes, bronze: str) -> dict[str, Any]:
        snapshot = self._lake.open(bronze)
        stored = file_types.infer(spec, snapshot, {}) if snapshot else {}
        sampled = {
            n: file_types.type_of(v if spec.infer else (), spec).jsonValue() for n, v in self._samples[bronze].items()
        }
        return sampled | stored

    def judge_view(self, part: Part, rules: Sequence[Rule]) -> DataFrame:
        judgement.judge([part], rules, self.whole)
        return part.frame

    def of_files(self, node: Node) -> str | None:
        source, snapshot = node.table.source, self._lake.open(node.name)
        assert source
        loads = state_of(snapshot).loads
        headers = dict(loads.headers)
        samples: dict[str, list[str]] = {name: [] for name in loads.columns}
        loaded = {delivery.key for delivery in loads.deliveries}
        new = [file for file in list_files(source).files if file.key not in loaded and file.size]
        problem = None
        for file in new:
            try:
                records = next(read_file(file, source, samples), None)
            except UnreadableFile as error:
                problem = f"{file.shown} would be held back: {error}"
                continue
            columns, learnt = names.assign(headers, records.headers if records else ())
            headers |= learnt
            for column, values in zip(columns.values(), records.columns if records else (), strict=True):
                samples[column] = samples.get(column) or values[:1000].drop_null().to_pylist()
        self._headers |= headers
        self._samples[node.name] = samples
        if not samples:
            return problem or f"there are no files yet in {source.path}"
        self.schemas[node.name] = inputs.shown(ingestion.schema_of(list(samples)))
        return problem

    def of_flows(self, node: Node) -> str | None:
        unknown = [name for name in node.inputs if name not in self.schemas]
        if not unknown:
            evaluation = Evaluation(node, self)
            parts = [evaluation.of_nothing(flow) for flow in node.reads]
            for flow in node.reads:
                for read in node.streams(flow)[1:]:
                    evaluation.of_entry(flow, Entry(read.key, self.followed(read.name, NO_ROWS)))
            self._judge(node, parts, node.table.all_rules)
            return None
        self._parse(node)
        contract = node.table.contract
        if contract and not node.table.versions and all(column.kind for column in contract.columns):
            sources = {(column.options.source or (column.name,))[0]: column.kind for column in contract.columns}
            frame = self._engine.read(
                [], T.StructType([T.StructField(n, k or T.StringType()) for n, k in sources.items()])
            )
            rules = [rule for rule in node.table.all_rules if getattr(rule, "table", None) not in unknown]
            self._judge(
                node, [prepare(frame, Branch(0, "", None, OUTPUT, PlanEffects()), contract, self.resolver)], rules
            )
        return f"the columns of {', '.join(unknown)} are not known yet"

    def _judge(self, node: Node, parts: Sequence[Part], rules: Sequence[Rule]) -> None:
        versions = node.table.versions
        judged = judgement.judge(parts, rules, self.whole, versions)
        columns = keyed.columns_of(versions, judged.columns) if versions else judged.columns
        evolution.partition_columns(node, columns.fields)
        evolution.declared_schema(node, columns)
        self.schemas[node.name] = columns
        table = self.whole(node.name)
        for rule in (rule for rule in rules if isinstance(rule, Unique)):
            self.resolver.require(rule.columns, table.columns, rule)
        on_table = [rule for rule in rules if isinstance(rule, TableRule)]
        table_rules.require_valid(table, on_table, {r.table: self.whole(r.table) for r in on_table if r.table})

    def _parse(self, node: Node) -> None:
        """With no columns to go by, only syntax can be wrong."""
        for rule in (rule for rule in node.checks.values() if isinstance(rule, Expectation | TableRule)):
            try:
                _ = (
                    self.spark.range(0)
                    .select(F.expr(rule.aggregate if isinstance(rule, TableRule) else rule.condition))
                    .schema
                )
            except PySparkException as error:
                if is_syntax_error(error):
                    raise DefinitionError(f"{rule} is not valid Spark SQL: {engine_message(error)}") from error
        for flow in (flow for flow in [*node.table.flows, *(view.flow for view in node.views)] if not flow.function):
            try:
                flow.query.run(self.spark, [self.spark.range(0) for _ in flow.inputs], self.resolver)
            except PySparkException as error:
                if is_syntax_error(error):
                    raise
