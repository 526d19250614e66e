"""The Spark session, started on first use, and how it reads and writes Parquet files."""

import atexit
import contextlib
import functools
import logging
import os
import re
import threading
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import ClassVar, TypeVar

import pyarrow.parquet as pq
from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from medallion_resources import machine
from medallion_resources.engines import jvm, session_changes
from medallion_resources.engines.calendars import legacy_column
from medallion_resources.engines.frames import bare, union
from medallion_resources.engines.turns import NeedsSessionAlone, current_turn, held_turn, taking_turn
from medallion_resources.errors import ResourceError, WrongSetting
from medallion_resources.pyspark_internals import accept_no_compressed_results, activate_in_this_thread, cancel_all
from medallion_resources.storage import local_copies
from medallion_resources.storage.location import Location
from medallion_resources.storage.schemes import Scheme

_TIME_ZONE = "spark.sql.session.timeZone"
_QUERY_SETTINGS = {
    "spark.sql.ansi.enabled": "true",
    "spark.sql.variable.substitute": "false",
    "spark.sql.legacy.timeParserPolicy": "CORRECTED",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    # Plans are inspected as text, so no part of one may be cut.
    "spark.sql.debug.maxToStringFields": "100000",
    # Writing valid and rejected rows to separate files would otherwise sort every row first.
    "spark.sql.maxConcurrentOutputFileWriters": "16",
    # Files are listed by name, and a job to look each one up costs more than it saves.
    "spark.sql.sources.parallelPartitionDiscovery.threshold": "100000",
    # A file that has gone missing must fail the update, not shrink it.
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.files.ignoreCorruptFiles": "false",
}
# A column of ids or amounts gives up on its dictionary sooner, which saves a tenth of the write.
DICTIONARY_BYTES = 2**17
_SPARK_WRITE_OPTIONS = {"parquet.dictionary.page.size": str(DICTIONARY_BYTES)}
_SAIL_WRITE_OPTIONS = {"dictionary_page_size_limit": str(DICTIONARY_BYTES), "compression": "snappy"}
# The settings that affect only how fast a query runs, and never its result.
_COST_ONLY = re.compile(
    r"spark\.(app|master|driver|executor|cores|task|scheduler|speculation|dynamicAllocation|kubernetes|yarn|memory|local"
    r"|default\.parallelism|shuffle|io|network|rpc|serializer|kryo|ui|log|eventLog|hadoop\.fs"
    r"|sql\.(shuffle|adaptive|autoBroadcast|broadcast|codegen|files\.(max|min|open)))"
    r"|spark\.sql\.session\.timeZone"  # It does affect results, but each table's definition has it already.
)
# Settings that tune what is not used here: Spark's own streams, its catalog's statistics, and its cache.
_UNUSED = re.compile(r"spark\.sql\.(streaming|cbo|statistics|inMemoryColumnarStorage)\.")
_MASTER_WITHOUT_EXECUTORS = re.compile(r"local(\[.*\])?")
# On a cluster, an update mostly waits for the executors.
_WIDTH_ON_CLUSTER = 8
_WIDEST_LOCALLY = 4
_BYTES_PER_UPDATE = 3 * 2**30
_starting = threading.Lock()
_in_this_thread = threading.local()
_Result = TypeVar("_Result")


class Engine:
    """What runs the queries, and reads and writes their Parquet files.

    `name` is `spark` (local), `sail` (in this process), `spark://…` (a standalone cluster) or `sc://…` (Spark Connect).
    `schemes` are the buckets and accounts that the engine has to reach. Spark has to know them before it starts.
    """

    # The engine whose settings the session has now. Merged pipelines have one each, and their steps take turns.
    _in_use: ClassVar["Engine | None"] = None

    def __init__(
        self,
        name: str = "spark",
        settings: Mapping[str, str] | None = None,
        timezone: str = "UTC",
        schemes: Collection[Scheme] = (),
    ) -> None:
        if name not in ("spark", "sail") and not name.startswith(("spark://", "sc://")):
            raise WrongSetting(f"Unknown engine {_without_secrets(name)!r}. Use spark, sail, spark://… or sc://….")
        self._name, self._schemes = name, schemes
        self._settings = {_TIME_ZONE: timezone, **(settings or {})}
        self._session: SparkSession | None = None
        self._temporary_settings: Mapping[str, str] = {}

    @classmethod
    def chosen(
        cls,
        name: str | None,
        settings: Mapping[str, str] | None = None,
        timezone: str = "UTC",
        schemes: Collection[Scheme] = (),
    ) -> "Engine":
        """The engine with this name, or else the engine that MEDALLION_ENGINE names, or else local Spark."""
        return cls(name or os.environ.get("MEDALLION_ENGINE") or "spark", settings, timezone, schemes)

    def __str__(self) -> str:
        return _without_secrets(self._name)

    @property
    def timezone(self) -> str:
        return self._settings[_TIME_ZONE]

    @property
    def distributed(self) -> bool:
        """Whether queries run on a server, or on executors that are processes of their own. Sail has no master."""
        if self.is_sail:
            return False
        return "://" in self._name or not _MASTER_WITHOUT_EXECUTORS.fullmatch(self._master)

    @property
    def _master(self) -> str:
        """Spark's master: the one in the settings, or else the cluster that the engine's name gives."""
        return self._settings.get("spark.master", "local" if self._name == "spark" else self._name)

    @property
    def result_settings(self) -> dict[str, str]:
        """The user's settings that may change a query's result: all but those known to affect only its cost."""
        return {key: value for key, value in self._settings.items() if not _COST_ONLY.match(key)}

    @property
    def default_width(self) -> int:
        """How many tables to update side by side. On this machine, each needs a core and some memory of its own."""
        if self.distributed:
            return _WIDTH_ON_CLUSTER
        return max(1, min(_WIDEST_LOCALLY, machine.cores(), machine.memory_bytes() // _BYTES_PER_UPDATE))

    @property
    def spark(self) -> SparkSession:
        """The process's one session, with this engine's settings and those of the table that is being updated.

        The settings last until the session is asked for with others.
        """
        if (own := current_turn()) and own.engine is not self:
            own.require_alone()
        with _starting:
            held = held_turn()
            of_table = held.settings if held and held.engine is self else {}
            if self._session is None or Engine._in_use is not self or self._temporary_settings != of_table:
                with session_changes.unwatched():
                    if Engine._in_use:
                        Engine._in_use._unset_settings()
                    Engine._in_use, self._temporary_settings = None, of_table
                    self._session = self._configured_session()
                Engine._in_use = self
            session: SparkSession = self._session
            if getattr(_in_this_thread, "session", None) is not session:
                activate_in_this_thread(session)
                _in_this_thread.session = session
            return session

    def in_turn(self, settings: Mapping[str, str], update: Callable[[], _Result]) -> _Result:
        """Call `update` with more SQL settings, beside any other updates that have the same.

        If it turns out to change the session while others are using that, it is called again, alone.
        """
        with contextlib.suppress(NeedsSessionAlone), self.using(settings, is_alone=False):
            return update()
        with self.using(settings):
            return update()

    @contextlib.contextmanager
    def using(self, settings: Mapping[str, str], is_alone: bool = True) -> Iterator[None]:
        """Hold a turn with the session, and apply more SQL settings meanwhile. This alone does not start a session.

        The temporary views and local copies that are made within the block are removed at its end.
        """
        settings = _applicable(settings)
        may_change_results = [
            key for key in settings if settings[key] != _QUERY_SETTINGS.get(key) and not _COST_ONLY.match(key)
        ]
        if self.is_sail and may_change_results:
            raise ResourceError(
                f"Sail is not known to give Spark's answer with {may_change_results[0]} set. Use --engine spark."
            )
        try:
            with taking_turn(self, settings, is_alone), local_copies.removed_afterwards():
                yield
        finally:
            if self._temporary_settings:
                self._unset_table_settings()

    def _unset_table_settings(self) -> None:
        """After the last of the updates that needed them, so that a user's own asset does not inherit them."""
        with _starting:
            if Engine._in_use is self and held_turn() is None:
                self._unset_settings()
                Engine._in_use, self._temporary_settings = None, {}

    @staticmethod
    def not_starting() -> contextlib.AbstractContextManager[bool]:
        """A block within which no session starts. While Spark starts, what the process prints is not shown."""
        return _starting

    @classmethod
    def cancel_queries(cls) -> None:
        """Cancel the queries of all threads, if there is a session."""
        if cls._in_use and cls._in_use._session:
            with contextlib.suppress(PySparkException, Py4JError):
                cancel_all(cls._in_use._session)

    def read(self, files: Sequence[Location], schema: StructType) -> DataFrame:
        """Read the columns of `schema` from Parquet files, by name. A column that a file lacks is NULL."""
        if not files:
            return self.spark.range(0).select(*[F.lit(None).cast(f.dataType).alias(f.name) for f in schema])
        if self.is_sail:
            files = [file if self._reaches(file) else local_copies.downloaded(file) for file in files]
            types = {file: types_for_sail(file, schema) for file in files}
            scans = [[self.address(file) for file in group] for group in _with_agreeing_types(types)]
        else:
            scans = [[re.sub(r"([\[\]{}*?\\])", r"\\\1", self.address(file)) for file in files]]
        return union([self.spark.read.schema(bare(schema)).parquet(*addresses) for addresses in scans])

    def write(self, frame: DataFrame, folder: Location, split_by: Sequence[str] = ()) -> list[Location]:
        """Write to a new folder, and return the files of the task attempts that succeeded."""
        if not self._reaches(folder):
            return self._write_and_upload(frame, folder, split_by)
        writer = frame.write.options(**(_SAIL_WRITE_OPTIONS if self.is_sail else _SPARK_WRITE_OPTIONS))
        writer = writer.partitionBy(*split_by) if split_by else writer
        writer.parquet(self.address(folder))
        names = sorted(folder.children(recursive=True))
        return [folder / name for name in names if name.endswith(".parquet") and "_temporary" not in name]

    def _write_and_upload(self, frame: DataFrame, folder: Location, split_by: Sequence[str]) -> list[Location]:
        local = local_copies.unused_location()
        try:
            uploaded = []
            for file in self.write(frame, local, split_by):
                uploaded.append(folder / file.address.removeprefix(f"{local}/"))
                local_copies.transfer(file, uploaded[-1])
            return uploaded
        finally:
            local.delete()

    def _reaches(self, location: Location) -> bool:
        """Whether the engine can read and write the location itself.

        Sail has only the environment's settings for each kind of store. It reaches other places through local copies.
        """
        return not self.is_sail or location.scheme.is_set_by_environment

    @property
    def is_sail(self) -> bool:
        return self._name == "sail"

    def address(self, location: Location) -> str:
        """The location as this engine spells it."""
        if not self._reaches(location):
            raise ResourceError(
                f"Sail cannot read {location} by itself, because that needs other settings than the environment's. "
                "Load the files into a table, or use --engine spark."
            )
        return location.url if self.is_sail else location.scheme.on_spark(location.path)

    def _configured_session(self) -> SparkSession:
        # PySpark logs each error as JSON, with its Java stack, before raising it.
        for logger in ("SQLQueryContextLogger", "DataFrameQueryContextLogger", "pyspark.sql.connect.logging"):
            logging.getLogger(logger).disabled = True
        warnings.filterwarnings("ignore", module=r"pyspark\.")
        session = self._start()
        session_changes.watch(session)
        settings = {**_QUERY_SETTINGS, **jvm.method_limit(session), **self._settings, **self._temporary_settings}
        for key, value in _applicable(settings).items():
            if key.startswith("spark.sql.") and (key in _QUERY_SETTINGS or _modifiable(session, key)):
                session.conf.set(key, value)
        if not self.is_sail:
            for scheme in self._schemes:
                for key, value in scheme.session_settings().items():
                    session.conf.set(key, value)
        return session

    def _unset_settings(self) -> None:
        """Take this engine's own settings off the session, so that the next engine does not inherit them."""
        for key in {**self._settings, **self._temporary_settings}:
            if self._session and key.startswith("spark.sql.") and key != _TIME_ZONE:
                # The session may have been stopped, and a static setting cannot be changed.
                with contextlib.suppress(PySparkException, Py4JError):
                    self._session.conf.unset(key)

    def _start(self) -> SparkSession:
        if self.is_sail:
            # PySpark would look up the calling line of each Column operation, which Sail's errors never name.
            builder = SparkSession.builder.config("spark.python.sql.dataFrameDebugging.enabled", "false")
            return builder.remote(_sail_address()).getOrCreate()
        if self._name.startswith("sc://"):
            return SparkSession.builder.remote(self._name).getOrCreate()
        is_on_this_machine = self._master.startswith("local")  # So is `local-cluster[…]`, which stays on loopback.
        return jvm.start(None if is_on_this_machine else self._master, self._settings, self._schemes, str(self))


def can_change_rows(setting: str) -> bool:
    """Whether a query's result may depend on the Spark setting of this name."""
    return setting == "spark.sql.session.timeZone" or not (_COST_ONLY.match(setting) or _UNUSED.match(setting))


def _applicable(settings: Mapping[str, str]) -> dict[str, str]:
    """The settings without those that the engine has no use for, and that change no row.

    Among them is Databricks' value `auto` for a setting such as spark.sql.shuffle.partitions, which Spark would refuse.
    """
    return {
        key: value
        for key, value in settings.items()
        if not (_UNUSED.match(key) or (_COST_ONLY.match(key) and value.strip().lower() == "auto"))
    }


def _with_agreeing_types(files: Mapping[Location, dict[str, object]]) -> list[list[Location]]:
    """The files in groups within which each column has one type.

    Sail merges the schemas of all files in a scan, also for columns that are not asked for. It fails where two differ
    in as little as the zone that a timestamp is labelled with.
    """
    groups: list[tuple[dict[str, object], list[Location]]] = []
    for file, own in files.items():
        for types, members in groups:
            if all(types.get(name, kind) == kind for name, kind in own.items()):
                types.update(own)
                members.append(file)
                break
        else:
            groups.append((own, [file]))
    return [members for _, members in groups]


def types_for_sail(file: Location, wanted: StructType) -> dict[str, object]:
    """The Arrow type of each of a file's columns. Raises for a file that Sail would misread, such as a missing one."""
    with file.open() as stream:
        footer, column = pq.read_metadata(stream), legacy_column(stream, wanted.names)
    if column:
        raise ResourceError(
            f"{file} is in Spark's legacy calendar, and its column {column} holds a date before 1582 or a time before "
            "1900, which Sail would misread. Use --engine spark."
        )
    return {column.name: column.type for column in footer.schema.to_arrow_schema()}


def _modifiable(session: SparkSession, key: str) -> bool:
    return key == _TIME_ZONE or session.conf.isModifiable(key)


def _without_secrets(name: str) -> str:
    return re.sub(r"//.*@", "//", name.partition(";")[0])


@functools.cache
def _sail_address() -> str:
    os.environ.setdefault("RUST_LOG", "off")
    # Sail compiles a contract's patterns again for each batch, so batches are four times its usual size.
    os.environ.setdefault("SAIL_EXECUTION__BATCH_SIZE", "32768")
    # Sail ends a session that has been idle for 15 minutes, as it is while a user's own asset runs. This is a year.
    os.environ.setdefault("SAIL_SPARK__SESSION_TIMEOUT_SECS", str(365 * 24 * 3600))
    # By default, Sail keeps the footer of every Parquet file that it has ever read.
    os.environ.setdefault("SAIL_PARQUET__FILE_METADATA_CACHE__SIZE_LIMIT", str(64 * 2**20))
    try:
        from pysail.spark import SparkConnectServer
    except ImportError as error:
        raise ResourceError("Sail is not installed. Install medallion-assets with the extra [sail].") from error
    # Sail would gzip each result on its way within this process, which takes seven times as long as sending it.
    accept_no_compressed_results()
    server = SparkConnectServer("127.0.0.1", 0)
    server.start()
    atexit.register(server.stop)
    return f"sc://127.0.0.1:{server.listening_address[1]}"
