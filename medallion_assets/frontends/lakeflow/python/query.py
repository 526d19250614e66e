"""A Lakeflow function as a flow's query, and the project whose files are run again to give it on the engine."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from types import MethodType
from typing import Any

from pyspark.sql import Column, DataFrame, SparkSession, WindowSpec
from pyspark.sql.connect.proto import Origin as ConnectOrigin

from medallion_assets.analysis.trace import TRACE
from medallion_assets.frontends.lakeflow.project.declarations import Body, Reference
from medallion_assets.frontends.lakeflow.python.api import Api, Decorated
from medallion_assets.frontends.lakeflow.python.call import Call, calling
from medallion_assets.frontends.lakeflow.python.dbutils import Part
from medallion_assets.frontends.lakeflow.python.program import Program
from medallion_assets.frontends.lakeflow.python.session import Builder, Session
from medallion_assets.frontends.lakeflow.python.symbolic import SymbolicDataFrame, held_by, maker_of, outline_of, real
from medallion_assets.frontends.lakeflow.sql.file_metadata import as_files
from medallion_assets.frontends.python.code_fingerprint import of_function
from medallion_assets.frontends.python.following import METADATA, Twin, follow, twin_of
from medallion_assets.frontends.python.object_digest import digest_of
from medallion_assets.frontends.python.source_files import SourceFiles, code_of, source_files
from medallion_assets.frontends.python.transform import derive
from medallion_assets.model.fingerprint import Code, Fingerprint
from medallion_assets.model.tables import Derived
from medallion_quality.errors import DefinitionError
from medallion_quality.resolver import Resolver
from medallion_quality.rules.rule import Rule
from medallion_quality.spelling import identifier, visible


class PythonProject:
    """`described` is the run of the files that had no engine, and `run` makes another."""

    def __init__(self, described: Program, run: Callable[[SparkSession], Program]) -> None:
        self.described, self._run = described, run
        self._on_engine: tuple[SparkSession, Program] | None = None

    def on(self, spark: SparkSession) -> Program:
        if self._on_engine is None or self._on_engine[0] is not spark:
            program = self._run(spark)
            if program.errors:
                raise program.errors[0][1]
            if _summary(program) != _summary(self.described):
                raise DefinitionError("the pipeline's files declare other tables now than when they were loaded.")
            self._on_engine = spark, program
        return self._on_engine[1]

    def register(self, spark: SparkSession) -> None:
        self.on(spark)

    def fingerprints(self, text: str) -> list[Fingerprint]:
        """One for each registered function that the text calls."""
        return [fingerprint_of(each) for each in self.called_by(text)]

    def called_by(self, text: str) -> list[tuple[Any, Any]]:
        """The registered functions that the text calls, each with its return type."""
        registered = self.described.session.udf.registered
        called = {name.lower() for name in re.findall(r"(\w+)`?\s*\(", text)} if registered else set()
        return [registered[name] for name in sorted(called & registered.keys())]

    def code_called_by(self, text: str) -> Code | None:
        called = self.called_by(text)
        return self.code_of(called, calls_registered_udfs=True) if called else None

    def code_of(self, values: object, calls_registered_udfs: bool) -> Code:
        """The code behind some of the project's functions and values."""
        objects = digest_of(values, stand_ins=_pickled_as)
        elsewhere = source_files(objects.files - {script.file for script in self.described.scripts})
        code = code_of([self._source, elsewhere], objects.digest, objects.uses_sets)
        return replace(code, calls_registered_udfs=calls_registered_udfs)

    @cached_property
    def _source(self) -> SourceFiles:
        """The files share settings, temporary views and registered functions, so every table reaches all of them."""
        return source_files([], {script.file: script.text for script in self.described.scripts}, self.described.roots)


@dataclass(frozen=True)
class FunctionQuery:
    """The function of the project's statement with this `number`. Its inputs are those of its `references`.

    `temp_views` are the names of those that it makes itself. `uses` are the settings, temporary views and registered
    functions that it gets from `spark`.
    """

    project: PythonProject
    number: int
    references: Sequence[Reference]
    temp_views: Sequence[str]
    digest: Fingerprint
    uses: Sequence[object]
    calls_registered_udfs: bool
    uses_metadata: bool
    keeps_first: bool
    rescued: bool = False

    @property
    def checks(self) -> Sequence[Rule]:
        return ()

    def fingerprint(self) -> Fingerprint:
        return self.digest

    def code(self) -> Code:
        function = self.project.described.api.statements[self.number].function
        return self.project.code_of([function, self.uses], self.calls_registered_udfs)

    def run(self, spark: SparkSession, inputs: Sequence[DataFrame], resolver: Resolver) -> Derived:
        program = self.project.on(spark)
        function, top = program.api.statements[self.number].function, program.top
        assert function
        views = top.temp_views | dict.fromkeys(self.temp_views)
        given = _Inputs(self, spark, inputs, resolver)
        with calling(Call(program.session, top.configuration, inputs=given, temp_views=views)):
            return derive(spark, inputs, lambda: real(function()))


class _Inputs:
    """Gives each read of a function its input, in turn."""

    def __init__(
        self, query: FunctionQuery, spark: SparkSession, frames: Sequence[DataFrame], resolver: Resolver
    ) -> None:
        self.spark, self._query, self._resolver = spark, query, resolver
        self._unread = list(zip(query.references, frames, strict=True))
        self._all = list(self._unread)

    def read(self, reference: Reference) -> DataFrame:
        frame = self._take(reference)
        hidden = [TRACE] if TRACE in frame.columns else []
        if reference.is_landed:
            frame = as_files(frame, METADATA if self._query.uses_metadata else None, self._query.rescued)
            frame = self._with_headers(frame)
            hidden += [METADATA] if self._query.uses_metadata else []
        elif reference.name:
            frame = frame.alias(reference.name.partition(".")[2])
        return follow(Twin(frame, tuple(hidden), keeps_first=self._query.keeps_first))

    def query(self, body: Body, temp_view: Callable[[Reference], DataFrame | None]) -> DataFrame:
        views = [temp_view(reference) for reference in body.references]
        frames = [
            self._take(reference) if view is None else twin_of(view).shown
            for reference, view in zip(body.references, views, strict=True)
        ]
        derived = body.query(self._query.rescued).run(self.spark, frames, self._resolver)
        hidden = (TRACE,) if TRACE in derived.frame.columns else ()
        return follow(Twin(derived.frame, hidden, tuple(derived.unmatched), self._query.keeps_first))

    def _take(self, wanted: Reference) -> DataFrame:
        """A stream that is only looked at, as for its columns, has been made a whole input."""
        for pool in (self._unread, self._all):
            for stream in dict.fromkeys([wanted.stream, False]):
                for position, (reference, frame) in enumerate(pool):
                    if reference.stream == stream and _source(reference) == _source(wanted):
                        return self._unread.pop(position)[1] if pool is self._unread else frame
        raise DefinitionError(
            f"its function reads {_source(wanted)} ({wanted.origin}) only for some rows or columns, so that was not "
            "known to be one of its inputs. Read it at the start of the function."
        )

    def _with_headers(self, frame: DataFrame) -> DataFrame:
        """Python code tells names apart that SQL does not, so it gets the columns as the files spell them."""
        headers = {name: self._resolver.header_of(name) for name in visible(frame.columns)}
        return frame.select(*[frame[identifier(name)].alias(headers.get(name, name)) for name in frame.columns])


def _source(reference: Reference) -> str | None:
    return reference.files.path if reference.files else reference.name


def _summary(program: Program) -> list[tuple[object, ...]]:
    return [(each.verb, each.origin, each.arguments.get("name")) for each in program.api.statements]


def fingerprint_of(value: object) -> Fingerprint:
    return of_function(value, stand_ins=_stands_for)


def _stands_for(value: object) -> list[Any] | None:
    """What is read through `spark`, `dlt` and `dbutils` is noted as it happens, so they themselves hold nothing."""
    if type(value) is SymbolicDataFrame:
        return [outline_of(value).text, outline_of(value).holds]
    if isinstance(value, Decorated):
        return [value.function]
    if isinstance(value, Column | WindowSpec):
        return [repr(value), held_by(value)]
    return _supplied(value)


def _pickled_as(value: object) -> list[Any] | None:
    """What stands in a digest of objects for one that Databricks would supply, and for a Column's source location."""
    if type(value) is SymbolicDataFrame:
        return [maker_of(value)]
    if isinstance(value, Decorated):
        return [value.function]
    if isinstance(value, PythonProject | ConnectOrigin):
        return []
    return _supplied(value)


def _supplied(value: object) -> list[Any] | None:
    """The name of `spark`, `dlt` or `dbutils`, if the value is one of those or a method of one."""
    method = value.func if isinstance(value, partial) else value
    owner = method.__self__ if isinstance(method, MethodType) else method
    return [type(owner).__name__] if isinstance(owner, Api | Session | Part | Builder) else None
