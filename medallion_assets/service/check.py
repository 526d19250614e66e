"""`medallion check`: analyse every query and rule on empty DataFrames, and write nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pyspark.errors import ArithmeticException, PySparkException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.analysis.branches import OUTPUT, Branch, Part, prepare
from medallion_assets.analysis.plan_effects import PlanEffects
from medallion_assets.analysis.resolving import resolver_for
from medallion_assets.analysis.trace import traced
from medallion_assets.catalog.events import event_log
from medallion_assets.catalog.events.finding import is_event_log
from medallion_assets.catalog.integrity import require_intact
from medallion_assets.catalog.layout.columns import bronze_schema, shown
from medallion_assets.catalog.lineage.missing_inputs import describe_missing, is_missing
from medallion_assets.catalog.owners.ownership import ownership_of
from medallion_assets.catalog.renames.old_names import renamed_to
from medallion_assets.catalog.renames.renaming import preview_rename
from medallion_assets.catalog.state import state_of
from medallion_assets.ingest.readers import reader_of
from medallion_assets.ingest.sources.source import Sample
from medallion_assets.model.errors import Refused
from medallion_assets.model.fingerprint import CLOCK_DEPENDENCY
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.kinds import Loaded, Recomputed, RecomputedKeyed
from medallion_assets.model.node import Node
from medallion_assets.model.tables import FileTypes
from medallion_assets.service.masking.masks import mask_of
from medallion_assets.update.error_messages import explain
from medallion_assets.update.flows.evaluation import Transformed, transform_no_rows
from medallion_assets.update.groups.choice import why_no_keys
from medallion_assets.update.inputs import file_inference
from medallion_assets.update.inputs.file_inference import FoundColumns
from medallion_assets.update.inputs.tables import Inputs
from medallion_assets.update.marks.misspelled import describe_misspelled_marks
from medallion_assets.update.rowless import table_columns, validate_no_rows, write_no_rows
from medallion_assets.update.writers.column_changes import described
from medallion_assets.update.writers.evolution import ColumnChanges
from medallion_quality.engine_errors import Fault, engine_message, fault_of
from medallion_quality.errors import DefinitionError, QualityError
from medallion_quality.rules.rule import Rule
from medallion_resources.delta.increments import Increment
from medallion_resources.delta.lake import Lake
from medallion_resources.engines.engine import Engine
from medallion_resources.errors import DamagedTable, ResourceError


@dataclass(frozen=True)
class Finding:
    """What `check` found in one table.

    `error` is a fault that would fail a run. `partly` says what could not be checked, and `note` how the table will be
    refreshed, where that may be unexpected. A `warning` is a finding of its own, about code that has no effect.
    """

    table: str
    error: str | None = None
    partly: str | None = None
    note: str | None = None
    warning: str | None = None


def check_pipeline(
    pipeline: Pipeline, lake: Lake, engine: Engine, made_elsewhere: Sequence[str] = (), show_sensitive: bool = False
) -> Iterator[Finding]:
    """Yield a finding for each table of the pipeline, in order, and for each input that is missing.

    `made_elsewhere` names tables that other Dagster assets will create, so that their absence is no error.
    """
    checker = _Checker(lake, engine)
    for name in [*pipeline.external, *pipeline.quarantines]:
        if stored := lake.open(name):
            stored.require_files_intact()
            checker.schemas[name] = shown(stored.schema)
        elif is_event_log(lake, pipeline, name):
            checker.schemas[name] = event_log.SCHEMA
        elif new_name := renamed_to(lake, name):
            yield Finding(name, f"{name} is read, but has been renamed to {new_name}. Read it under that name.")
        elif name in pipeline.outside:
            yield Finding(name, partly=f"there is no Delta table yet at {lake.location(name)}")
        elif name in pipeline.external and name not in made_elsewhere and is_missing(lake, pipeline, name):
            where = describe_missing(lake, pipeline, name)
            yield Finding(name, f"{name} is read, but neither defined nor in the lake. {where}")
    ownership = ownership_of(lake, pipeline)
    for node in pipeline.nodes.values():
        if node.name in ownership.refused:
            yield Finding(node.name, ownership.refusal(node.name))
            continue
        for warning in dict.fromkeys(warning for flow in node.flows for warning in flow.warnings):
            yield Finding(node.name, warning=warning)
        try:
            renaming = preview_rename(lake, pipeline, node)
            require_intact(lake, node)
            with engine.using(node.table.spark_settings):
                partly = checker.check(node)
            if partly and (sample := checker.samples.get(node.name)):
                partly = mask_of(lake, node, show_sensitive).without_quotes(partly, sample.quotes)
            if node.name in checker.schemas:
                for message in describe_misspelled_marks(node, checker.schemas[node.name].names):
                    yield Finding(node.name, message)
            notes = [_why_recomputed(node), _unknown_dependency_note(node) or checker.refreshes.get(node.name)]
            notes += [renaming, checker.alterations.get(node.name)]
            yield Finding(node.name, partly=partly, note="; ".join(filter(None, notes)))
        except DamagedTable as error:
            yield Finding(node.name, str(error))
        except (Refused, ResourceError) as error:
            yield Finding(node.name, explain(node, error)[0])
        except ArithmeticException as error:
            if any(flow.function for flow in node.table.flows):
                # It may have divided by a count of the rows, and there are none.
                yield Finding(node.name, partly=f"its function needs rows to run ({engine_message(error)})")
            else:
                yield Finding(node.name, explain(node, error)[0])
        except (QualityError, PySparkException, NameError, AttributeError, ImportError) as error:
            yield Finding(node.name, explain(node, error)[0])
        except Exception as error:
            yield Finding(node.name, partly=f"its function needs rows to run ({type(error).__name__}: {error})")


def _why_recomputed(node: Node) -> str | None:
    """A note for a table that was declared as a streaming table, and has to be recomputed."""
    kind = node.table.kind
    if isinstance(kind, Recomputed | RecomputedKeyed) and kind.because:
        return f"it is kept as a materialized view, because {kind.because}"
    return None


def _unknown_dependency_note(node: Node) -> str | None:
    """A note for a table whose code depends on something that cannot be fingerprinted."""
    unknown_dependency = node.fingerprint.unknown_dependency
    if unknown_dependency == CLOCK_DEPENDENCY and node.table.kind.stands_for_stream:
        return None
    if unknown_dependency and not node.table.kind.is_incremental:
        return f"it is recomputed in every run, because {unknown_dependency}"
    return (
        f"an edit may go unnoticed, because {unknown_dependency}"
        if unknown_dependency and unknown_dependency != CLOCK_DEPENDENCY
        else None
    )


def _how_refreshed(node: Node, transformed: Transformed) -> str:
    """A note that says whether a recomputed table is refreshed in full, or only in the groups that have changed."""
    if transformed.volatile and node.table.kind.stands_for_stream:
        return " ".join(["it is recomputed in full when an input changes.", *transformed.notes]).removesuffix(".")
    if transformed.volatile:
        return "it is recomputed in every run, because it reads the clock, or something besides its inputs"
    ways = {}
    for name in dict.fromkeys(read.name for read in node.all_reads() if not read.view):
        if reason := why_no_keys(node, name, transformed.groupings):
            ways[name] = f"in full, because {reason}"
        else:
            ways[name] = f"incrementally, by {' and '.join(key.column for key in transformed.groupings[name].keys)}"
    if len(set(ways.values())) == 1:
        return f"it is recomputed {next(iter(ways.values()))}"
    return "; ".join(f"when {name} changes, it is recomputed {way}" for name, way in ways.items())


class _Checker(Inputs):
    """Checks tables in order. It remembers each table's columns, and gives them to later tables as empty inputs."""

    def __init__(self, lake: Lake, engine: Engine) -> None:
        self._lake, self.engine = lake, engine
        self.schemas: dict[str, T.StructType] = {}
        self._headers: dict[str, str] = {}
        self.samples: dict[str, Sample] = {}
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

    def check(self, node: Node) -> str | None:
        """Check the table, and remember its columns. Return what could not be checked, if anything."""
        return self._of_source(node) if isinstance(node.table.kind, Loaded) else self._of_flows(node)

    def _of_source(self, node: Node) -> str | None:
        """A bronze table has the columns that it has loaded, and those of the records that wait in its source."""
        sample = reader_of(node).sample(state_of(self._lake.open(node.name)).loads)
        self._headers |= sample.headers
        self.samples[node.name] = sample
        if sample.values:
            self.schemas[node.name] = shown(bronze_schema(list(sample.values)))
        return sample.problem

    def _of_flows(self, node: Node) -> str | None:
        """Run a silver or gold table's queries and rules on empty inputs.

        If the columns of an input are not known yet, only the syntax and the table's contract can be checked.
        """
        self.stored = self._lake.open(node.name)
        if node.has_snapshot_function:
            if self.stored:
                self.schemas[node.name] = self.stored.schema
            return "only a run calls the function that gives its snapshots"
        unknown = [name for name in node.inputs if name not in self.schemas]
        if not unknown:
            for bronze, spec in node.typed_files.items():
                self._find_file_types(node, spec, bronze)
            transformed = transform_no_rows(node, self)
            if isinstance(node.table.kind, Recomputed):
                self.refreshes[node.name] = _how_refreshed(node, transformed)
            self._validate(node, transformed.parts, node.table.all_rules)
            self._given_names[node.name] = transformed.given_names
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
        return f"the columns of {', '.join(unknown)} are not known yet"

    def _find_file_types(self, node: Node, spec: FileTypes, bronze: str) -> None:
        """Find the types that a read of files would give a bronze table's columns, by its rows or the sample."""
        stored, sample = self._lake.open(bronze), self.samples[bronze]
        types = {}
        if node.table.kind.is_incremental:
            types = file_inference.kept_types(state_of(self.stored).progress, bronze, stored)
        if stored:
            types = file_inference.infer(spec, stored, types)
        in_paths = {*file_inference.columns_from_folders(stored), *sample.from_folders}
        self.folder_columns[bronze] = [name for name in sample.values if name in in_paths]
        found = FoundColumns(sample.values, sample.headers, sample.given_types, self.folder_columns[bronze])
        self.file_types[bronze] = file_inference.infer_from_sample(spec, found, sample.values, types)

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
