"""Turns a project's Python files into declarations of tables, views and flows, without starting an engine.

The files are run first, which records their `@dlt.table` statements and the like. Then each decorated function is
called with *symbolic DataFrames*, which have no rows and only record their steps. That shows which tables and files the
function reads, and whether it can work on the new rows of a stream alone.
"""

import contextlib
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from pyspark.sql import SparkSession
from pyspark.sql.types import StructType

from medallion_assets.analysis.sql.tokens import Tokens
from medallion_assets.frontends.column_lists import ColumnList, read_columns
from medallion_assets.frontends.lakeflow.project.declarations import (
    Body,
    Clauses,
    Dataset,
    DatasetKind,
    Declarations,
    FlowInto,
    Reference,
)
from medallion_assets.frontends.lakeflow.project.naming import Naming
from medallion_assets.frontends.lakeflow.project.paths import Paths
from medallion_assets.frontends.lakeflow.project.sources import Configuration, Script, Sources
from medallion_assets.frontends.lakeflow.python.api import Expected, Statement
from medallion_assets.frontends.lakeflow.python.call import Call, calling
from medallion_assets.frontends.lakeflow.python.changes import FunctionSnapshots, change_flow, snapshot_flow
from medallion_assets.frontends.lakeflow.python.column_sql import condition_of
from medallion_assets.frontends.lakeflow.python.lookups import Interrupt, Lookups
from medallion_assets.frontends.lakeflow.python.program import Program, run_files
from medallion_assets.frontends.lakeflow.python.query import FunctionQuery, PythonProject, fingerprint_of
from medallion_assets.frontends.lakeflow.python.symbolic import Outline, SymbolicDataFrame, outline_of
from medallion_assets.frontends.lakeflow.python.without_engine import columns_without_engine
from medallion_assets.frontends.lakeflow.sql.file_metadata import wants_details
from medallion_assets.frontends.lakeflow.sql.statements import CLUSTER_PROPERTY, LOCATION_PROPERTY
from medallion_assets.model.errors import Unloadable
from medallion_assets.model.fingerprint import Fingerprint
from medallion_assets.model.source_location import SourceLocation, raised_at
from medallion_assets.model.tables import RESCUED_DATA
from medallion_quality.contracts.contract import Column
from medallion_quality.conversion.options import words
from medallion_quality.engine_errors import engine_message
from medallion_quality.errors import DefinitionError
from medallion_quality.rules.conditions import require_text
from medallion_quality.rules.expectations import Expectation


def read_python(
    scripts: Sequence[Script], sources: Sources, naming: Naming, paths: Paths, lookups: Lookups, declared: Declarations
) -> PythonProject:
    """Run the scripts, and add what they declare, and any problems with them, to `declared`.

    Returns the project, which can run the same scripts again with an engine.
    """
    run = partial(run_files, scripts, sources, naming, paths, lookups)
    project = PythonProject(_run_without_engine(run, lookups), run)
    for source_location, error in project.described.errors:
        _record_problem(declared, source_location, error)
    if lookups.missing:
        problems = declared.problems or [
            "The pipeline reads a DataFrame to decide which tables to declare, and that read failed."
        ]
        raise Unloadable(problems, has_location=declared.has_problem_in_script)
    with columns_without_engine():
        declarations = _declarations(project, naming, paths, declared)
        bodies = [each.body for each in declarations if each.body]
        project.kafka_reads = [read for body in bodies for read in body.references if read.kafka]
        if project.kafka_reads:  # Their credentials are known only now, and any function's digest may cover them.
            declarations = _declarations(project, naming, paths, declared)
    for declaration in declarations:
        declared.add(declaration)
    declared.names_rescued_data |= any(RESCUED_DATA in text for text in project.described.texts)
    return project


def _declarations(
    project: PythonProject, naming: Naming, paths: Paths, declared: Declarations
) -> list[Dataset | FlowInto]:
    """Return what the project's statements declare. Any problem with one is recorded in `declared`."""
    declarations = []
    for number, statement in enumerate(project.described.api.statements):
        try:
            declarations.append(_Describer(project, naming, paths, number).declaration())
        except Exception as error:
            _record_problem(declared, raised_at(error) or statement.source_location, error)
    return declarations


def _run_without_engine(run: Callable[[SparkSession | None], Program], lookups: Lookups) -> Program:
    """Run the files without an engine, and return the result.

    There is one exception. A file may make a *lookup*: it reads real rows in a top-level statement. If those rows are
    not cached, the run is interrupted. A run with the engine then goes as far as the lookup and caches its rows, and we
    start over.
    """
    while True:
        with contextlib.suppress(Interrupt), columns_without_engine():
            return run(None)
        with contextlib.suppress(Interrupt):
            # This run returns only if the lookup has failed. The program then has the error.
            return run(lookups.engine.spark)


def _record_problem(declared: Declarations, source_location: SourceLocation, error: Exception) -> None:
    """Report an error in the user's code as one of the project's problems."""
    if isinstance(error, NameError) and declared.problems:
        return  # Most likely the statement that would have defined the name has failed, which is reported already.
    message = error.msg if isinstance(error, SyntaxError) else engine_message(error)
    if not isinstance(error, DefinitionError):
        message = f"{type(error).__name__}: {message}"
    declared.refuse(source_location, message, error)


class _Describer:
    """Builds the declaration for one statement. `number` is its position among all of the project's statements."""

    def __init__(self, project: PythonProject, naming: Naming, paths: Paths, number: int) -> None:
        self._paths = paths
        self._project = project
        self._number = number
        self._statement: Statement = project.described.api.statements[number]
        self._naming = naming.using_catalog(self._statement.catalog)
        self._configuration: Configuration = project.described.top.configuration
        for key, value in self._statement.arguments.get("spark_conf", {}).items():
            self._configuration = self._configuration.with_value(key, str(value))

    def declaration(self) -> Dataset | FlowInto:
        return replace(self._dataset_or_flow(), trigger_interval=self._configuration.trigger_interval)

    def _dataset_or_flow(self) -> Dataset | FlowInto:
        statement = self._statement
        arguments = statement.arguments
        if statement.verb == "changes":
            return replace(change_flow(statement, self._naming), settings=self._configuration.spark_settings)
        if statement.verb == "snapshots":
            flow = snapshot_flow(statement, self._naming, self._snapshot_body() if statement.function else None)
            return replace(flow, settings=self._configuration.spark_settings)
        body = self._body() if statement.function else None
        name = arguments.get("name") or getattr(statement.function, "__name__", "")
        settings = self._configuration.spark_settings
        if statement.verb == "append_flow" and body:
            if statement.expectations:
                raise DefinitionError("A flow has no expectations. Give them to create_streaming_table.")
            target = self._name(arguments.get("target", ""))
            flow_name = name.rpartition(".")[2].lower()
            return FlowInto(
                flow_name, target, body, statement.source_location, bool(arguments.get("once")), None, settings
            )
        kind: DatasetKind
        if statement.verb == "view":
            kind = "view"
        elif body is None or (statement.verb == "table" and body.streams):
            kind = "streaming"
        else:
            kind = "materialized"
        naming = self._naming.with_defaults() if kind == "view" else self._naming
        name = naming.resolve_text(name, statement.source_location)
        return Dataset(name, kind, self._clauses(), body, statement.source_location, settings)

    def _name(self, written: str) -> str:
        return self._naming.resolve_text(written, self._statement.source_location)

    def _clauses(self) -> Clauses:
        """Collect the table's columns, expectations, properties and partitioning from the statement's arguments."""
        arguments = self._statement.arguments
        source_location = self._statement.source_location
        schema = arguments.get("schema")
        column_list = ColumnList()
        if isinstance(schema, StructType):
            column_list.columns = [
                Column(field.name, field.dataType, field.nullable, comment=field.metadata.get("comment"))
                for field in schema
            ]
        elif schema:
            column_list = read_columns(Tokens.of(schema, source_location))
        column_list.foreign_keys = [
            replace(key, table=tuple(self._naming.resolve(key.table, source_location).split(".")))
            for key in column_list.foreign_keys
        ]
        column_list.expectations += map(_expectation, self._statement.expectations)
        properties = {key: str(value) for key, value in arguments.get("table_properties", {}).items()}
        if arguments.get("cluster_by") or arguments.get("cluster_by_auto"):
            properties[CLUSTER_PROPERTY] = ", ".join(words(arguments.get("cluster_by", ()))) or "AUTO"
        if "path" in arguments:
            properties[LOCATION_PROPERTY] = arguments["path"]
        if arguments.get("format", "delta").lower() != "delta":
            raise DefinitionError(f"format={arguments['format']!r} is not supported. Every table is a Delta table.")
        return Clauses(column_list, arguments.get("comment"), properties, words(arguments.get("partition_cols", ())))

    def _snapshot_body(self) -> Body:
        """Describe a function that gives snapshots. It is asked for its first one, to find the tables that it reads."""
        function, top = self._statement.function, self._project.described.top
        assert function
        call = Call(top.session, self._configuration, temp_views=dict(top.temp_views), catalog=self._statement.catalog)
        try:
            with calling(call):
                function(None)
        except (DefinitionError, NameError, ImportError):
            raise
        except Exception:  # It may need rows, or files that have yet to land. A real mistake will show on the engine.
            pass
        if any(read.stream for read in call.reads):
            raise DefinitionError("A snapshot cannot be a stream. Use spark.read in its function.")
        tables = [read for read in dict.fromkeys(call.reads) if not read.is_landed]
        query = FunctionQuery(
            self._project,
            self._number,
            tables,
            [name for name, view in call.temp_views.items() if view is not top.temp_views.get(name)],
            fingerprint_of(function),
            uses=[],
            calls_registered_udfs=False,
            uses_metadata=False,
            keeps_first=False,
        )
        return Body(tables, lambda _: FunctionSnapshots(query, self._paths), function=function)

    def _body(self) -> Body:
        """Call the statement's function without an engine, and describe its query."""
        function = self._statement.function
        top = self._project.described.top
        assert function
        call = Call(top.session, self._configuration, temp_views=dict(top.temp_views), catalog=self._statement.catalog)
        with calling(call):
            outline = _outline(function, call)
        self._configuration = call.configuration
        references = _references(outline, call.reads)
        # A function that had to guess at columns or rows may take another branch on the engine. There it may use any
        # setting, temporary view or registered function, so all of them go into its fingerprint.
        possibly_used = []
        if call.guessed:
            possibly_used = [call.configuration.known, top.temp_views, top.session.udf.registered]
        called_udfs = self._project.called_by(outline.text)
        own_temp_views = [name for name, view in call.temp_views.items() if view is not top.temp_views.get(name)]
        fingerprint = Fingerprint.of(
            fingerprint_of(function, self._project.kafka_reads),
            fingerprint_of([call.used, possibly_used], self._project.kafka_reads),
            *map(fingerprint_of, called_udfs),
        )
        query = FunctionQuery(
            self._project,
            self._number,
            references,
            own_temp_views,
            fingerprint,
            uses=[call.used, possibly_used, called_udfs],
            calls_registered_udfs=bool(called_udfs or (call.guessed and top.session.udf.registered)),
            uses_metadata=any(re.search("_metadata|input_file_name", text) for text in self._project.described.texts),
            keeps_first=outline.keeps_first,
        )
        return Body(
            references,
            lambda rescued: replace(query, rescued=rescued),
            outline.not_incremental_because,
            outline.keeps_first,
            outline.keeps_order and sum(read.stream for read in references) == 1,
            wants_details(outline.text),
            function,
            warnings=tuple(dict.fromkeys(call.warnings)),
        )


def _outline(function: Callable[[], object], call: Call) -> Outline:
    """Call a table's function with symbolic DataFrames, and return what is known about the DataFrame that it returns.

    The function may raise an error only because those have no columns or rows. So if it has read something by then, we
    go on with the reads that it has made. A real mistake will show when it runs on the engine.
    """
    try:
        result = function()
    except (DefinitionError, NameError, ImportError):
        raise
    except Exception:
        if not call.reads:
            raise
        call.guessed = True
        code = getattr(function, "__code__", None)
        return Outline(tuple(call.reads), repr(code and code.co_consts))
    if type(result) is not SymbolicDataFrame:
        raise DefinitionError(f"its function returns {type(result).__name__}, and must return a Spark DataFrame.")
    return outline_of(result)


def _references(result: Outline, all_reads: Sequence[Reference]) -> list[Reference]:
    """Return the reads that become a function's inputs, each of them once, with the streams first.

    A function may read a stream whose rows do not reach its result, for example to get its columns. That read becomes a
    static input.
    """
    in_result = {id(read): read for read in result.reads}
    others = [replace(read, stream=False) for read in all_reads if id(read) not in in_result]
    return sorted([*in_result.values(), *others], key=lambda read: not read.stream)


def _expectation(expected: Expected) -> Expectation:
    subject = f"The expectation {expected.name!r} ({expected.source_location})"
    condition = condition_of(expected.condition, subject, expected.source_location)
    require_text(subject, condition)
    return Expectation(
        name=expected.name,
        action=expected.action,
        text=condition,
        condition=condition,
        where=str(expected.source_location),
    )
