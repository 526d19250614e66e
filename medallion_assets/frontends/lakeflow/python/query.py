"""Runs a Lakeflow table's Python function on the engine, as the query of a flow, and takes the digests of its code.

The project's files were first run without an engine, to find the tables. The functions of that run cannot be used here,
because the Columns and UDFs that they hold were made without a session. So the files are run again.
"""

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from types import MethodType
from typing import Any

from pyspark.sql import Column, DataFrame, SparkSession, WindowSpec

from medallion_assets.analysis.trace import TRACE
from medallion_assets.frontends.lakeflow.project.declarations import Body, FileRead, Reference
from medallion_assets.frontends.lakeflow.project.paths import Paths
from medallion_assets.frontends.lakeflow.python.api import Api, Decorated
from medallion_assets.frontends.lakeflow.python.call import Call, calling
from medallion_assets.frontends.lakeflow.python.dbutils import Part
from medallion_assets.frontends.lakeflow.python.program import Program
from medallion_assets.frontends.lakeflow.python.session import Builder, Session
from medallion_assets.frontends.lakeflow.python.symbolic import SymbolicDataFrame, held_by, maker_of, outline_of, real
from medallion_assets.frontends.lakeflow.sql.file_metadata import as_files, has_rescued_data
from medallion_assets.frontends.python.code_fingerprint import of_function
from medallion_assets.frontends.python.following import METADATA, Twin, follow, twin_of
from medallion_assets.frontends.python.object_digest import digest_of
from medallion_assets.frontends.python.source_files import SourceFiles, code_of, source_files
from medallion_assets.frontends.python.transform import derive
from medallion_assets.model.fingerprint import Code, Fingerprint
from medallion_assets.model.tables import Derived
from medallion_quality.connect_internals import proto
from medallion_quality.errors import DefinitionError
from medallion_quality.resolver import Resolver
from medallion_quality.rules.rule import Rule
from medallion_quality.spelling import identifier, visible
from medallion_resources.engines.turns import running_users_code
from medallion_resources.storage.location import Location


class PythonProject:
    """A project's Python files, which can be run again with an engine.

    `described` is the result of the run without an engine. `run` runs the files with the session that it is given.
    """

    def __init__(self, described: Program, run: Callable[[SparkSession], Program]) -> None:
        self.described = described
        # The reads of Kafka that its functions make. Their credentials are left out of all digests.
        self.kafka_reads: Sequence[Reference] = ()
        self._run = run
        self._on_engine: tuple[SparkSession, Program] | None = None

    def on(self, spark: SparkSession) -> Program:
        """Return the result of running the files with this session. They run again only if the session has changed."""
        with running_users_code():
            if self._on_engine is None or self._on_engine[0] is not spark:
                self._on_engine = spark, self._run_again(spark)
            program = self._on_engine[1]
            program.session.udf.register_replaced()
            return program

    def _run_again(self, spark: SparkSession) -> Program:
        with running_users_code():  # If the run is cut short to start again alone, its result must not be kept.
            program = self._run(spark)
        if program.errors:
            _, first_error = program.errors[0]
            raise first_error
        if _summary(program) != _summary(self.described):
            raise DefinitionError("the pipeline's files declare other tables now than when they were loaded.")
        return program

    def register(self, spark: SparkSession) -> None:
        """Make sure that the project's `spark.udf.register` calls have been made on this session, for SQL to use."""
        self.on(spark)

    def fingerprints(self, text: str) -> list[Fingerprint]:
        """Return a fingerprint for each registered UDF that the text of a query calls."""
        return [fingerprint_of(each) for each in self.called_by(text)]

    def called_by(self, text: str) -> list[tuple[Any, Any]]:
        """Return the registered UDFs that the text of a query calls, each with its return type."""
        registered = self.described.session.udf.registered
        if not registered:
            return []
        called = {name.lower() for name in re.findall(r"(\w+)`?\s*\(", text)}
        return [registered[name] for name in sorted(called & registered.keys())]

    def code_called_by(self, text: str) -> Code | None:
        called = self.called_by(text)
        return self.code_of(called, calls_registered_udfs=True) if called else None

    def code_of(self, values: object, calls_registered_udfs: bool) -> Code:
        """Return the digests of these functions and values, and of the source files that they reach."""
        redact = partial(_without_credentials, self.kafka_reads)
        objects = digest_of(values, stand_ins=_object_digest_stand_in, redact=redact)
        elsewhere = source_files(objects.files - {script.file for script in self.described.scripts})
        code = code_of([self._source, elsewhere], objects.digest, objects.uses_sets)
        return replace(code, calls_registered_udfs=calls_registered_udfs)

    @cached_property
    def _source(self) -> SourceFiles:
        """The digest of all of the project's files.

        They share settings, temporary views and registered functions, so an edit of any file may affect any table.
        """
        return source_files([], {script.file: script.text for script in self.described.scripts}, self.described.roots)


@dataclass(frozen=True)
class FunctionQuery:
    """A function that is decorated with `@dlt.table` or its like, as a `Query` of the model."""

    project: PythonProject
    # The position of the function's statement among all of the project's statements.
    number: int
    # The function's reads. `run` gets one input for each, in the same order.
    references: Sequence[Reference]
    # The names of the temporary views that the function creates itself.
    temp_views: Sequence[str]
    digest: Fingerprint
    # The settings, temporary views and registered functions that the function gets from `spark`.
    uses: Sequence[object]
    calls_registered_udfs: bool
    # Whether a read of files has to have the `_metadata` column.
    uses_metadata: bool
    # Whether `dropDuplicates` has to keep the row that arrived first.
    keeps_first: bool
    # Whether every read of files has to have the `_rescued_data` column.
    rescued: bool = False
    # A table that it reads has its own name as its alias, or the one given here for that name.
    aliases: Mapping[str, str] = field(default_factory=dict)

    @property
    def checks(self) -> Sequence[Rule]:
        return ()

    def fingerprint(self) -> Fingerprint:
        return self.digest

    def code(self) -> Code:
        function = self.project.described.api.statements[self.number].function
        return self.project.code_of([function, self.uses], self.calls_registered_udfs)

    def with_aliases(self, aliases: Mapping[str, str]) -> "FunctionQuery":
        return replace(self, aliases=aliases)

    def run(self, spark: SparkSession, inputs: Sequence[DataFrame], resolver: Resolver) -> Derived:
        with self.function_on(spark, inputs, resolver) as function:
            return derive(spark, inputs, lambda: real(function()))

    @contextlib.contextmanager
    def function_on(
        self, spark: SparkSession, inputs: Sequence[DataFrame], resolver: Resolver, paths: Paths | None = None
    ) -> Iterator[Callable[..., Any]]:
        """Yield the user's function, which gets these inputs for its reads if it is called within the block.

        With `paths`, its reads of files are no inputs, and go straight to the engine.
        """
        program = self.project.on(spark)
        statement = program.api.statements[self.number]
        function = statement.function
        top = program.top
        assert function
        views = top.temp_views | dict.fromkeys(self.temp_views)
        supplier = _Inputs(self, spark, inputs, resolver, paths)
        with calling(
            Call(program.session, top.configuration, inputs=supplier, temp_views=views, catalog=statement.catalog)
        ):
            yield function


class _Inputs:
    """Supplies a function's reads with the DataFrames that the update has prepared for them.

    The function calls `spark.read.table(…)` itself, but it has to get what the update has chosen, such as only the new
    rows. Columns that we have added, like the trace that identifies each source row, are hidden from the function.
    """

    def __init__(
        self,
        query: FunctionQuery,
        spark: SparkSession,
        frames: Sequence[DataFrame],
        resolver: Resolver,
        paths: Paths | None,
    ) -> None:
        self.spark = spark
        self._query = query
        self._resolver = resolver
        self._paths = paths
        self._unread = list(zip(query.references, frames, strict=True))
        self._all = list(self._unread)

    def read(self, reference: Reference) -> DataFrame:
        if self._paths and reference.files and reference.is_landed:
            return self._read_directly(reference.files, self._paths.locate(reference.files.path))
        frame = self._take(reference)
        hidden = [TRACE] if TRACE in frame.columns else []
        if reference.is_landed:
            rescued = self._query.rescued or has_rescued_data(reference.files)
            frame = as_files(frame, METADATA if self._query.uses_metadata else None, rescued)
            frame = self._with_headers(frame)
            if self._query.uses_metadata:
                hidden.append(METADATA)
        elif reference.name:
            frame = frame.alias(self._query.aliases.get(reference.table, reference.table))
        return follow(Twin(frame, tuple(hidden), keeps_first=self._query.keeps_first))

    def _read_directly(self, files: FileRead, location: Location) -> DataFrame:
        options = dict(files.options)
        if files.reader != "spark":
            raise DefinitionError("Auto Loader cannot read a snapshot. Use spark.read with the files' own format.")
        if not location.local:
            raise DefinitionError(
                f"a function cannot read its snapshots from {location}, but only from a disk. Load the files into a "
                "streaming table, and let the function read that."
            )
        return self.spark.read.load(location.address, options.pop("format"), options.pop("schema", None), **options)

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
        """Return the input for a read.

        An input that has not been handed out yet is preferred. A read of a stream may also match a static input: a
        stream that the function only looks at, for example to get its columns, was declared as static.
        """
        for pool in (self._unread, self._all):
            for stream in dict.fromkeys([wanted.stream, False]):
                for position, (reference, frame) in enumerate(pool):
                    is_same = _source(reference) == _source(wanted) and reference.options == wanted.options
                    if is_same and reference.kafka == wanted.kafka and reference.stream == stream:
                        if pool is self._unread:
                            del self._unread[position]
                        return frame
        raise DefinitionError(
            f"its function reads {_source(wanted)} ({wanted.source_location}) only for some rows or columns, "
            "so that was not "
            "known to be one of its inputs. Read it at the start of the function."
        )

    def _with_headers(self, frame: DataFrame) -> DataFrame:
        """Rename the columns to the headers in the files. Unlike SQL, Python code tells `Name` from `name`."""
        headers = {name: self._resolver.header_of(name) for name in visible(frame.columns)}
        return frame.select(*[frame[identifier(name)].alias(headers.get(name, name)) for name in frame.columns])


def _source(reference: Reference) -> str | None:
    source = reference.files or reference.kafka
    return source.path if source else reference.name


def _summary(program: Program) -> list[tuple[object, ...]]:
    """Return enough about each declaration to tell whether two runs of the files have declared the same tables."""
    return [(each.verb, each.source_location, each.arguments.get("name")) for each in program.api.statements]


def fingerprint_of(value: object, reads: Sequence[Reference] = ()) -> Fingerprint:
    """Return the fingerprint of a function or a value from a Lakeflow file, without the credentials of these reads."""
    return of_function(value, stand_ins=_fingerprint_stand_in, redact=partial(_without_credentials, reads))


def _without_credentials(reads: Sequence[Reference], text: str) -> str:
    """A function has its Kafka password in a constant or a setting. A new password must not make it look edited."""
    for read in reads:
        if read.kafka:
            text = read.kafka.connection.without_credentials(text)
    return text


def _fingerprint_stand_in(value: object) -> list[Any] | None:
    """Return the values to fingerprint in place of an object that we supply, or None for any other object."""
    if type(value) is SymbolicDataFrame:
        return [outline_of(value).text, outline_of(value).holds]
    if isinstance(value, Decorated):
        return [value.function]
    if isinstance(value, Column | WindowSpec):
        return [repr(value), held_by(value)]
    return _name_if_supplied(value)


def _object_digest_stand_in(value: object) -> list[Any] | None:
    """Return the values to put in an object digest in place of an object that we supply, or None for any other object.

    The source location that Spark Connect keeps in each Column is left out, so that moving a line changes nothing.
    """
    if type(value) is SymbolicDataFrame:
        return [maker_of(value)]
    if isinstance(value, Decorated):
        return [value.function]
    if isinstance(value, PythonProject | proto.Origin):
        return []
    return _name_if_supplied(value)


def _name_if_supplied(value: object) -> list[Any] | None:
    """Return only a class name for `spark`, `dlt`, `dbutils` and their methods, or None for any other value.

    What a function reads through them is recorded when it is called, so their own contents do not count. The class name
    goes into stored digests, so renaming one of these classes would make tables look edited.
    """
    method = value.func if isinstance(value, partial) else value
    owner = method.__self__ if isinstance(method, MethodType) else method
    return [type(owner).__name__] if isinstance(owner, Api | Session | Part | Builder) else None
