"""Analysing one table after another on empty DataFrames, each with the columns of the tables before it."""

from collections.abc import Sequence

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.analysis.branches import OUTPUT, Branch, Part, prepare
from medallion_assets.analysis.plan_effects import PlanEffects
from medallion_assets.analysis.resolving import resolver_for
from medallion_assets.analysis.trace import traced
from medallion_assets.catalog.layout.columns import bronze_schema, shown
from medallion_assets.model.kinds import Loaded, Recomputed
from medallion_assets.model.node import Node
from medallion_assets.service.checking import findings
from medallion_assets.service.checking.findings import Unchecked
from medallion_assets.service.checking.refresh_notes import how_refreshed
from medallion_assets.service.checking.source_columns import SourceColumns
from medallion_assets.service.checking.sources import Sources
from medallion_assets.update.flows.evaluation import transform_no_rows
from medallion_assets.update.inputs.tables import Inputs
from medallion_assets.update.rowless import table_columns, validate_no_rows, write_no_rows
from medallion_assets.update.writers.column_changes import described
from medallion_assets.update.writers.evolution import ColumnChanges
from medallion_quality.engine_errors import Fault, engine_message, fault_of
from medallion_quality.errors import DefinitionError
from medallion_quality.rules.rule import Rule
from medallion_resources.delta.increments import Increment
from medallion_resources.engines.engine import Engine


class Checker(Inputs):
    """Checks tables in order. It remembers each table's columns, and gives them to later tables as empty inputs."""

    def __init__(self, sources: Sources, engine: Engine) -> None:
        self._sources, self._lake, self.engine = sources, sources.lake, engine
        self.schemas: dict[str, T.StructType] = {}
        self._headers: dict[str, str] = {}
        # The bronze tables that have no data here, with the columns that the columns file lists.
        self.taken_from_file: dict[str, SourceColumns] = {}
        self.resolver = resolver_for(self._headers)
        self.file_types, self.folder_columns = {}, {}
        # How each recomputed table is going to follow its inputs.
        self.refreshes: dict[str, str] = {}
        # Which stored columns of each table are going to be renamed or widened: as a note, and in full.
        self.alterations: dict[str, str] = {}
        self._column_changes: dict[str, ColumnChanges] = {}
        self._given_names: dict[str, dict[str, str]] = {}

    def all_rows(self, name: str) -> DataFrame:
        return self.engine.read([], self.schemas[name]).withColumnsRenamed(self._given_names.get(name, {}))

    def followed(self, name: str, increment: Increment | None = None) -> DataFrame:
        return traced(self.all_rows(name))

    def check(self, node: Node) -> Unchecked | None:
        """Check the table, and remember its columns. Return what could not be checked, if anything."""
        return self._of_source(node) if isinstance(node.table.kind, Loaded) else self._of_flows(node)

    def _of_source(self, node: Node) -> Unchecked | None:
        """A bronze table has the columns that it has loaded and those of the records that wait, or the listed ones."""
        sample, listed = self._sources.sample(node.name), self._sources.columns_in_file(node.name)
        self._headers |= sample.headers
        if sample.values:
            self.schemas[node.name] = shown(bronze_schema(list(sample.values)))
        elif listed:
            self._headers |= listed.headers
            self.schemas[node.name] = shown(bronze_schema(list(listed.types)))
            self.taken_from_file[node.name] = listed
        freshness = node.table.freshness
        if freshness and freshness.column and node.name in self.schemas:
            self.resolver.require([freshness.column], self.schemas[node.name].names, "freshness_column=")
        if sample.problem and sample.has_unreadable_file:
            return findings.with_unreadable_file(sample.problem)
        if sample.problem and not listed:
            return findings.without_columns(sample.problem)
        return None

    def _of_flows(self, node: Node) -> Unchecked | None:
        """Run a silver or gold table's queries and rules on empty inputs.

        If the columns of an input are not known yet, only the syntax and the table's contract can be checked.
        """
        self.stored = self._lake.open(node.name)
        if node.has_snapshot_function:
            if self.stored:
                self.schemas[node.name] = self.stored.schema
            return findings.needing_rows(node.name, "only a run calls the function that gives its snapshots")
        unknown = [name for name in node.inputs if name not in self.schemas]
        if not unknown:
            for bronze in node.typed_files:
                self._find_file_types(node, bronze)
            transformed = transform_no_rows(node, self)
            if isinstance(node.table.kind, Recomputed):
                self.refreshes[node.name] = how_refreshed(node, transformed)
            self._validate(node, transformed.parts, node.table.all_rules)
            self._given_names[node.name] = transformed.given_names
            if transformed.actions:
                reason = f"its function calls {transformed.actions[0]}, so it may build another query when it has rows"
                return findings.needing_rows(node.name, reason)
            return None
        self._parse(node)
        contract = node.table.contract
        knows_columns = contract and not contract.patterns and all(column.kind for column in contract.columns)
        if contract and knows_columns and not node.versions:
            sources = {(column.options.source or (column.name,))[0]: column.kind for column in contract.columns}
            fields = [T.StructField(name, kind or T.StringType()) for name, kind in sources.items()]
            branch = Branch(0, "", None, OUTPUT, PlanEffects())
            part = prepare(self.engine.read([], T.StructType(fields)), branch, contract, self.resolver)
            self._validate(node, [part], [r for r in node.table.all_rules if r.other_table not in unknown])
        return findings.behind_unknown_columns(unknown)

    def _find_file_types(self, node: Node, bronze: str) -> None:
        """Find the types that the table's read of files gives to the columns of a bronze table."""
        columns = self.taken_from_file.get(bronze) or self._sources.as_read_by(node, bronze)
        self.file_types[bronze] = {name: kind.jsonValue() for name, kind in columns.types.items()}
        self.folder_columns[bronze] = list(columns.from_folders)

    def _validate(self, node: Node, parts: Sequence[Part], rules: Sequence[Rule]) -> None:
        validated = validate_no_rows(node, self, parts, rules)
        self.schemas[node.name] = table_columns(node, validated)
        self._column_changes[node.name] = changes = write_no_rows(
            self._lake, node, self, validated, rules, self._column_changes
        )
        if changes and self.stored:
            self.alterations[node.name] = f"it will be altered in place: {', '.join(described(changes, self.stored))}"

    def _parse(self, node: Node) -> None:
        """Check the SQL without its input columns, which finds wrong syntax and unknown functions."""
        spark = self.engine.spark
        for rule in node.checks.values():
            if not rule.users_sql:
                continue
            try:
                _ = spark.range(0).select(F.expr(rule.users_sql)).schema
            except PySparkException as error:
                if Fault.SYNTAX in fault_of(error):
                    raise DefinitionError(f"{rule} is not valid Spark SQL: {engine_message(error)}") from error
        unknown = self.engine.read([], shown(bronze_schema(["unknown"])))
        for flow in (flow for flow in node.flows if not flow.function):
            try:
                flow.query.run(spark, [unknown for _ in flow.inputs], self.resolver)
            except PySparkException as error:
                fault = fault_of(error)
                spark_lacks_function = Fault.UNKNOWN_FUNCTION in fault and not self.engine.is_sail
                if Fault.SYNTAX in fault or Fault.UNKNOWN_CATALOG in fault or spark_lacks_function:
                    raise
