"""The global `spark` of a Lakeflow file. Whatever a table's function reads through it becomes an input of the table.

Without an engine, a read returns a *symbolic DataFrame*, which has no rows and only records what is done to it. On the
engine, a read returns the real DataFrame that the update has prepared for that input.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NoReturn, Self

import pyspark
from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from medallion_assets.analysis.sql.tokens import Tokens, fill
from medallion_assets.frontends.lakeflow.project import databricks_only
from medallion_assets.frontends.lakeflow.project.declarations import Body, FileRead, Reference
from medallion_assets.frontends.lakeflow.project.kafka_options import kafka_settings
from medallion_assets.frontends.lakeflow.project.naming import Naming, name_parts
from medallion_assets.frontends.lakeflow.project.table_options import stream_options
from medallion_assets.frontends.lakeflow.python.call import DriverOnly, Inputs, current_call
from medallion_assets.frontends.lakeflow.python.symbolic import Outline, SymbolicDataFrame, outline_of, real
from medallion_assets.frontends.lakeflow.sql.json_paths import without_json_paths
from medallion_assets.frontends.lakeflow.sql.sql_body import sql_body
from medallion_assets.frontends.lakeflow.sql.sql_file import naming_after_use, with_setting
from medallion_assets.frontends.python.transform import ship_users_modules
from medallion_assets.model.source_location import caller
from medallion_quality.errors import DefinitionError
from medallion_quality.spelling import INTERNAL, identifier, type_name

_NO_DEFAULT: Any = object()
_FILE_FORMATS = ("cloudfiles", "csv", "json", "parquet", "avro", "orc", "text", "delta", "excel")


class Session(DriverOnly):
    """The object that a file knows as `spark`. `engine` is the real Spark session, if this run has one."""

    version = pyspark.__version__

    def __init__(self, naming: Naming, engine: SparkSession | None) -> None:
        self._pipeline_naming = naming
        self.conf = Conf()
        self.udf = Functions(engine)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise DefinitionError(f"spark.{name} is not supported. There are table, read, readStream, sql, conf and udf.")

    @property
    def _naming(self) -> Naming:
        return self._pipeline_naming.using_catalog(current_call().catalog)

    @property
    def read(self) -> "Reader":
        return Reader(self, stream=False)

    @property
    def readStream(self) -> "Reader":
        return Reader(self, stream=True)

    def table(self, tableName: str) -> Any:
        return self.read_table(tableName, stream=False)

    def createDataFrame(self, *args: Any, **kwargs: Any) -> Any:
        outline = Outline(text="data", holds=(args, kwargs))
        return _frame(outline, lambda inputs: inputs.spark.createDataFrame(*args, **kwargs))

    def range(self, *args: Any, **kwargs: Any) -> Any:
        return _frame(Outline(text=f"range{args!r}{kwargs!r}"), lambda inputs: inputs.spark.range(*args, **kwargs))

    def read_table(self, name: str, stream: bool, options: Mapping[str, str] | None = None) -> Any:
        """Read a table, a view or a temporary view by its name, or a Delta table by delta.`/its/path`."""
        source_location = caller()
        parts = name_parts(name)
        if len(parts) == 2 and parts[0].lower() == "delta" and "/" in parts[1]:
            return Reader(self, stream).format("delta").options(**options or {}).load(parts[1])
        name, how = self._naming.resolve(parts, source_location), stream_options(options or {}, stream)
        reference = Reference(stream, source_location, name, bare=len(parts) == 1, options=how)
        if (view := _temp_view(reference)) is not None:
            return real(view) if current_call().inputs else view
        return _read(reference)

    def sql(self, sqlQuery: str, args: Any = None, **frames: Any) -> Any:
        call = current_call()
        source_location = caller()
        text = sqlQuery.strip().removesuffix(";")
        if args is not None:
            raise DefinitionError("spark.sql(args=) is not supported. Filter the result, or write the value as SQL.")
        if re.match(r"SET\b", text, re.IGNORECASE):
            call.configuration = with_setting(call.configuration, text)
            return None
        if re.match(r"USE\s+CATALOG\b", text, re.IGNORECASE):
            tokens = Tokens.of(fill(text, call.configuration.values, source_location), source_location)
            tokens.expect("USE")
            call.catalog = naming_after_use(self._naming, tokens).used_catalog
            return None
        if frames:  # As in spark.sql("SELECT * FROM {orders}", orders=frame).
            call.temp_views |= {f"{INTERNAL}{name.lower()}": frame for name, frame in frames.items()}
            text = text.format(**{name: f"{INTERNAL}{name}" for name in frames})
        tokens = Tokens.of(fill(text, call.configuration.values, source_location), source_location)
        databricks_only.require_none(tokens.source)
        if tokens.word() not in ("SELECT", "WITH", "VALUES", "FROM", "("):
            tokens.unsupported(f"spark.sql of {' '.join(text.split()[:2])}", "In a pipeline it takes a query.")
        call.used.append(tokens.source)
        body = sql_body(without_json_paths(tokens), source_location, self._naming)
        views = {reference: view for reference in body.references if (view := _temp_view(reference)) is not None}
        if call.inputs:
            return call.inputs.query(body, lambda reference: real(views.get(reference)))
        direct_reads = [reference for reference in body.references if reference not in views]
        call.reads += direct_reads
        outline = _outline_of_query(tokens.source, body, direct_reads, [outline_of(view) for view in views.values()])
        return _frame(outline, lambda inputs: inputs.query(body, lambda reference: real(views.get(reference))))


class Reader:
    """`spark.read` and `spark.readStream`."""

    def __init__(self, session: Session, stream: bool) -> None:
        self._session = session
        self._stream = stream
        self._format: str | None = None
        self._options: dict[str, str] = {}

    def __getattr__(self, name: str) -> NoReturn:
        raise DefinitionError(f"spark.read.{name} is not supported. There are table, load, csv, json and parquet.")

    def format(self, source: str) -> Self:
        if source.lower() not in (*_FILE_FORMATS, "kafka"):
            raise DefinitionError(f"The source {source!r} is not supported. There are tables, files and Kafka.")
        self._format = source.lower()
        return self

    def schema(self, schema: StructType | str) -> Self:
        if isinstance(schema, StructType):
            schema = ", ".join(f"{identifier(field.name)} {type_name(field.dataType)}" for field in schema)
        return self.option("schema", schema or None)

    def option(self, key: str, value: object) -> Self:
        if value is not None:
            self._options[key] = str(value).lower() if isinstance(value, bool) else str(value)
        return self

    def options(self, **options: object) -> Self:
        for key, value in options.items():
            self.option(key, value)
        return self

    def table(self, tableName: str) -> Any:
        return self._session.read_table(tableName, self._stream, self._options)

    def load(self, path: Any = None, format: str | None = None, schema: Any = None, **options: object) -> Any:
        self.format(format or self._format or "delta").schema(schema or "").options(**options)
        if self._format == "kafka":
            return _read(Reference(self._stream, caller(), kafka=kafka_settings(self._options.items(), self._stream)))
        path = path or self._options.pop("path", None)
        if isinstance(path, list | tuple) and len(path) == 1:
            path = path[0]
        if path is None or isinstance(path, list | tuple):
            raise DefinitionError("load takes one path, which may be a pattern such as landing/{a,b}/*.csv.")
        if self._format == "delta":
            table = FileRead(str(path), (("format", "delta"),), "spark")
            options_of_stream = stream_options(self._options, self._stream)
            return _read(Reference(self._stream, caller(), files=table, options=options_of_stream))
        if self._format == "cloudfiles":
            files = FileRead(str(path), tuple(self._options.items()), "auto_loader")
        else:
            files = FileRead(str(path), (("format", str(self._format)), *self._options.items()), "spark")
        return _read(Reference(self._stream, caller(), files=files))

    def csv(self, path: Any, schema: Any = None, **options: object) -> Any:
        return self.load(path, "csv", schema, **options)

    def json(self, path: Any, schema: Any = None, **options: object) -> Any:
        return self.load(path, "json", schema, **options)

    def parquet(self, *paths: Any, **options: Any) -> Any:
        return self.load(paths or options.pop("path", None), "parquet", **options)

    def orc(self, path: Any, **options: Any) -> Any:
        return self.load(path, "orc", **options)

    def text(self, paths: Any = None, **options: Any) -> Any:
        return self.load(paths or options.pop("path", None), "text", **options)


class Conf:
    """`spark.conf`: the pipeline's configuration."""

    def get(self, key: str, default: Any = _NO_DEFAULT, defaultValue: Any = _NO_DEFAULT) -> Any:
        call = current_call()
        if default is _NO_DEFAULT:
            default = defaultValue
        value = call.configuration.values.get(key, default)
        if value is _NO_DEFAULT:
            raise DefinitionError(f"the parameter {key!r} has no value. Give one with --param {key}=….")
        call.used.append(f"{key}={value}")
        return value

    def set(self, key: str, value: object) -> None:
        call = current_call()
        call.configuration = call.configuration.with_value(key, str(value))


class Functions:
    """`spark.udf`. `registered` has each registered function and its return type, by its name in lower case."""

    # For each name, whose function the engine has now. The pipelines of a bundle share one session.
    _last_to_register: ClassVar[dict[str, "Functions"]] = {}

    def __init__(self, engine: SparkSession | None) -> None:
        self._engine = engine
        self.registered: dict[str, tuple[Any, Any]] = {}

    def register(self, name: str, f: Any, returnType: Any = None) -> Any:
        self.registered[name.lower()] = f, returnType
        if self._engine:
            ship_users_modules()
            function = self._engine.udf.register(name, f, returnType)
            self._last_to_register[name.lower()] = self
            return function
        return f if hasattr(f, "returnType") else F.udf(f, returnType or "string")

    def register_replaced(self) -> None:
        """Register again each function whose name another pipeline has used since."""
        for name, (function, return_type) in list(self.registered.items()):
            if self._last_to_register.get(name) is not self:
                self.register(name, function, return_type)


class Builder(DriverOnly):
    """What a file gets for the class `SparkSession`, and for `SparkSession.builder`.

    There is only one session, so `getOrCreate` returns the file's `spark`. `config` changes the pipeline's
    configuration, and other methods, such as `appName`, do nothing.
    """

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in ("getOrCreate", "getActiveSession", "active"):
            return lambda: current_call().session
        if name == "builder":
            return self
        return lambda *_, **__: self

    def config(self, key: str | None = None, value: object = None, conf: Any = None, *, map: Any = None) -> Self:
        settings = {key: value} if key else dict(conf.getAll() if conf else map or {})
        for each_key, each_value in settings.items():
            Conf().set(each_key, each_value)
        return self

    def __or__(self, other: object) -> Any:
        """Allow a type annotation such as `SparkSession | None`."""
        return Any


def _outline_of_query(sql: str, body: Body, direct_reads: list[Reference], views: list[Outline]) -> Outline:
    """Describe the result of `spark.sql`, from the query's own reads and the temporary views that it uses."""
    why_not_incremental = body.not_incremental_because
    if not why_not_incremental and any(view.is_stream for view in views):
        why_not_incremental = "queries a stream through a temporary view"
    return Outline(
        (*direct_reads, *(read for view in views for read in view.reads)),
        " ".join([sql, *(view.text for view in views)]),
        why_not_incremental,
        keeps_order=body.keeps_order,
        holds=tuple(held for view in views for held in view.holds),
    )


def _read(reference: Reference) -> Any:
    """Record that the current function reads a table or files, and return the DataFrame for that read."""
    current_call().reads.append(reference)
    return _frame(Outline((reference,), repr(reference)), lambda inputs: inputs.read(reference))


def _frame(outline: Outline, make: Callable[[Inputs], Any]) -> Any:
    """Return the real DataFrame, from `make`, if the code runs on the engine. Otherwise return a symbolic DataFrame."""

    def made() -> Any:
        inputs = current_call().inputs
        assert inputs
        return make(inputs)

    return made() if current_call().inputs else SymbolicDataFrame(outline, made)


def _temp_view(reference: Reference) -> Any:
    """Return the DataFrame of the temporary view that a reference names, or None if it names no temporary view."""
    call = current_call()
    name = reference.table
    if not reference.bare or name not in call.temp_views:
        return None
    view = call.temp_views[name]
    call.used.append(view)
    if view is None and call.inputs:  # The function has created this view itself, on the engine.
        return call.inputs.spark.table(identifier(name))
    return view
