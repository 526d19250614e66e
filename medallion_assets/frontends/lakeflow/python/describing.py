"""From what a project's Python files have declared to datasets and flows. Each function is run on sketches."""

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
from medallion_assets.frontends.lakeflow.project.refusal import Unloadable
from medallion_assets.frontends.lakeflow.project.sources import Configuration, Script, Sources
from medallion_assets.frontends.lakeflow.python.api import Expected, Statement
from medallion_assets.frontends.lakeflow.python.call import Call, calling
from medallion_assets.frontends.lakeflow.python.changes import change_flow, snapshot_flow
from medallion_assets.frontends.lakeflow.python.column_sql import condition_of
from medallion_assets.frontends.lakeflow.python.lookups import Interrupt, Lookups
from medallion_assets.frontends.lakeflow.python.program import Program, run_files
from medallion_assets.frontends.lakeflow.python.query import FunctionQuery, PythonProject, fingerprint_of
from medallion_assets.frontends.lakeflow.python.symbolic import Outline, SymbolicDataFrame, outline_of
from medallion_assets.frontends.lakeflow.python.without_engine import columns_without_engine
from medallion_assets.frontends.lakeflow.sql.file_metadata import RESCUED_DATA, wants_details
from medallion_assets.frontends.lakeflow.sql.statements import CLUSTER_PROPERTY, LOCATION_PROPERTY
from medallion_assets.model.fingerprint import Fingerprint
from medallion_assets.model.source_location import SourceLocation, raised_at
from medallion_quality.contracts.contract import Column
from medallion_quality.conversion.options import words
from medallion_quality.errors import DefinitionError, engine_message
from medallion_quality.rules.conditions import require_text
from medallion_quality.rules.expectations import Expectation


def read_python(
    scripts: Sequence[Script], sources: Sources, naming: Naming, paths: Paths, lookups: Lookups, declared: Declarations
) -> PythonProject:
    run = partial(run_files, scripts, sources, naming, paths, lookups)
    project = PythonProject(_described(run, lookups), run)
    for origin, error in project.described.errors:
        _note(declared, origin, error)
    if lookups.missing:
        raise Unloadable(declared.problems or ["A DataFrame that the tables are declared by could not be read."])
    with columns_without_engine():
        for number, statement in enumerate(project.described.api.statements):
            try:
                declared.add(_Describer(project, naming, number).declaration())
            except Exception as error:
                _note(declared, raised_at(error) or statement.origin, error)
    declared.names_rescued_data |= any(RESCUED_DATA in text for text in project.described.texts)
    return project


def _described(run: Callable[[SparkSession | None], Program], lookups: Lookups) -> Program:
    """A run without the engine. For each lookup that is not remembered, one with the engine goes as far as that."""
    while True:
        with contextlib.suppress(Interrupt), columns_without_engine():
            return run(None)
        with contextlib.suppress(Interrupt):
            return run(lookups.engine.spark)  # It ends only if the lookup has failed, and then has the error.


def _note(declared: Declarations, origin: SourceLocation, error: Exception) -> None:
    if isinstance(error, NameError) and declared.problems:
        return  # The statement that would have set the name has failed.
    message = error.msg if isinstance(error, SyntaxError) else engine_message(error)
    declared.refuse(origin, message if isinstance(error, DefinitionError) else f"{type(error).__name__}: {message}")


class _Describer:
    """Describes the project's statement with one number."""

    def __init__(self, project: PythonProject, naming: Naming, number: int) -> None:
        self._project, self._naming, self._number = project, naming, number
        self._statement: Statement = project.described.api.statements[number]
        self._configuration: Configuration = project.described.top.configuration
        for key, value in self._statement.arguments.get("spark_conf", {}).items():
            self._configuration = self._configuration.with_value(key, str(value))

    def declaration(self) -> Dataset | FlowInto:
        statement, given = self._statement, self._statement.arguments
        if statement.verb in ("changes", "snapshots"):
            flow = (change_flow if statement.verb == "changes" else snapshot_flow)(statement, self._naming)
            return replace(flow, settings=self._configuration.spark_settings)
        body = self._body() if statement.function else None
        name = given.get("name") or getattr(statement.function, "__name__", "")
        settings = self._configuration.spark_settings
        if statement.verb == "append_flow" and body:
            if statement.expectations:
                raise DefinitionError("A flow has no expectations. Give them to create_streaming_table.")
            target, flow_name = self._name(given.get("target", "")), name.rpartition(".")[2].lower()
            return FlowInto(flow_name, target, body, statement.origin, bool(given.get("once")), None, settings)
        kind: DatasetKind = "materialized"
        if statement.verb == "view":
            kind = "view"
        elif body is None or (statement.verb == "table" and body.streams):
            kind = "streaming"
        return Dataset(self._name(name), kind, self._clauses(), body, statement.origin, settings)

    def _name(self, written: str) -> str:
        return self._naming.resolve_text(written, self._statement.origin)

    def _clauses(self) -> Clauses:
        given, origin = self._statement.arguments, self._statement.origin
        schema, listed = given.get("schema"), ColumnList()
        if isinstance(schema, StructType):
            listed.columns = [Column(f.name, f.dataType, f.nullable, comment=f.metadata.get("comment")) for f in schema]
        elif schema:
            listed = read_columns(Tokens.of(schema, origin))
        listed.foreign_keys = [
            replace(key, table=tuple(self._naming.resolve(key.table, origin).split("."))) for key in listed.foreign_keys
        ]
        listed.expectations += map(_expectation, self._statement.expectations)
        properties = {key: str(value) for key, value in given.get("table_properties", {}).items()}
        if given.get("cluster_by") or given.get("cluster_by_auto"):
            properties[CLUSTER_PROPERTY] = ", ".join(words(given.get("cluster_by", ()))) or "AUTO"
        if "path" in given:
            properties[LOCATION_PROPERTY] = given["path"]
        if given.get("format", "delta").lower() != "delta":
            raise DefinitionError(f"format={given['format']!r} is not supported. Every table is a Delta table.")
        return Clauses(listed, given.get("comment"), properties, words(given.get("partition_cols", ())))

    def _body(self) -> Body:
        function, top = self._statement.function, self._project.described.top
        assert function
        with calling(Call(top.session, self._configuration, temp_views=dict(top.temp_views))) as call:
            outline = _outline(function, call)
        self._configuration = call.configuration
        references = _references(outline, call.reads)
        # On a way that it has not taken here, it may use any setting, temporary view or registered function.
        unseen = [dict(call.configuration.values), top.temp_views, top.session.udf.registered] if call.guessed else []
        called = self._project.called_by(outline.text)
        query = FunctionQuery(
            self._project,
            self._number,
            references,
            [name for name, view in call.temp_views.items() if view is not top.temp_views.get(name)],
            Fingerprint.of(fingerprint_of(function), fingerprint_of([call.used, unseen]), *map(fingerprint_of, called)),
            uses=[call.used, unseen, called],
            calls_registered_udfs=bool(called or (call.guessed and top.session.udf.registered)),
            uses_metadata=any(re.search("_metadata|input_file_name", text) for text in self._project.described.texts),
            keeps_first=outline.keeps_first,
        )
        return Body(
            references,
            lambda rescued: replace(query, rescued=rescued),
            outline.whole_because,
            outline.keeps_first,
            outline.keeps_order and sum(read.stream for read in references) == 1,
            wants_details(outline.text),
            function,
        )


def _outline(function: Callable[[], object], call: Call) -> Outline:
    """A function may fail for want of columns or rows after it has made its reads. The engine has the last word."""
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


def _references(result: Outline, made: Sequence[Reference]) -> list[Reference]:
    """Each read once, streams first. A stream whose rows do not reach the result is read whole."""
    reaching = {id(read): read for read in result.reads}
    others = [replace(read, stream=False) for read in made if id(read) not in reaching]
    return sorted([*reaching.values(), *others], key=lambda read: not read.stream)


def _expectation(given: Expected) -> Expectation:
    subject = f"The expectation {given.name!r} ({given.origin})"
    condition = condition_of(given.condition, subject, given.origin)
    require_text(subject, condition)
    return Expectation(
        name=given.name, action=given.action, text=condition, condition=condition, where=str(given.origin)
    )
