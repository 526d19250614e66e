"""Lookups: rows that a Lakeflow file reads in a top-level statement, in order to declare its tables.

For example, a project may keep its expectations in a table:

    rules = {row.name: row.condition for row in spark.table("rules").collect()}

Reading rows takes an engine, which loading a project should not have to start. So the rows are cached in the lake,
under a fingerprint of the query and of the versions of the tables and files that it reads.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, Row
from pyspark.sql.types import StructType

from medallion_assets.analysis.resolving import resolver_for
from medallion_assets.frontends.lakeflow.project.declarations import Body, Declarations, FileRead, Reference
from medallion_assets.frontends.lakeflow.project.paths import Paths
from medallion_assets.frontends.python.following import twin_of
from medallion_assets.model.fingerprint import Fingerprint
from medallion_quality.errors import DefinitionError
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.folders import LOOKUPS_FOLDER, TableFolders
from medallion_resources.delta.layout.names import TableNames, split_catalog
from medallion_resources.delta.table_version import TableVersion, open_table
from medallion_resources.engines.engine import Engine
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.files.listing import list_files
from medallion_resources.sources.spark_rules import SparkRules
from medallion_resources.storage.location import Location

_FORMAT = 1
_MAX_ROWS = 100_000
_SCHEMA_KEY = b"spark"
# The attributes of a DataFrame that need its schema, but none of its rows.
_SCHEMA_MEMBERS = ("columns", "dtypes", "schema")


class Interrupt(BaseException):
    """Stops a run of the files at a lookup, because its rows are not cached, or because they have just been cached.

    It is a `BaseException` so that an `except Exception` in the user's code does not catch it.
    """


@dataclass(frozen=True)
class Answer:
    """The cached result of one lookup. It has the methods and properties of a DataFrame that give rows or columns."""

    rows: Any  # An Arrow table, with Spark's schema in its metadata.

    @property
    def schema(self) -> StructType:
        return StructType.fromJson(json.loads(self.rows.schema.metadata[_SCHEMA_KEY]))

    @property
    def columns(self) -> list[str]:
        return self.schema.names

    @property
    def dtypes(self) -> list[tuple[str, str]]:
        return [(field.name, field.dataType.simpleString()) for field in self.schema]

    def collect(self) -> list[Row]:
        return [Row(**row) for row in self.rows.to_pylist(maps_as_pydicts="strict")]

    toLocalIterator = collect

    def take(self, num: int) -> list[Row]:
        return self.collect()[:num]

    def tail(self, num: int) -> list[Row]:
        return self.collect()[-num:]

    def head(self, n: int | None = None) -> Any:
        if n is None:
            return next(iter(self.take(1)), None)
        return self.take(n)

    first = head

    def count(self) -> int:
        return int(self.rows.num_rows)

    def isEmpty(self) -> bool:
        return not self.count()

    def toPandas(self) -> Any:
        return self.rows.to_pandas()

    def toArrow(self) -> Any:
        return self.rows


class Lookups:
    """A project's lookups, numbered in the order in which its files make them. Every run makes the same lookups."""

    def __init__(self, lake: Lake, engine: Engine, paths: Paths) -> None:
        self._lake = lake
        self.engine = engine
        self._paths = paths
        self._answers: dict[int, Answer] = {}
        # The cache file that a run has found to be missing. The next run, which has the engine, writes it.
        self.missing: Location | None = None
        self._missing_number = 0
        self._tables_read: list[Reference] = []

    def refuse_other_catalogs(self, declared: Declarations) -> None:
        """Refuse a lookup that named no catalog and so read the lake's first, while the project means another."""
        for reference in self._tables_read:
            name = reference.name or ""
            if split_catalog(name)[0] or name not in declared.catalogs:
                continue
            meant = f"{declared.catalogs[name]}.{name}"
            if self._lake.naming_first([meant]).names.full_name(meant) != name:
                declared.refuse(reference.source_location, f"outside a table's function, write {name} as {meant}.")

    def answer(self, number: int, member: str, text: str, reads: Sequence[Reference], make: Callable[..., Any]) -> Any:
        """Return an attribute of a DataFrame, such as `collect` or `columns`, that works on the cached rows.

        `member` is the attribute's name. `text` spells out the DataFrame's steps, and `reads` are the tables and files
        behind it. `make` builds the real DataFrame, and is called only to fill the cache.

        Raises `Interrupt` if the cache file is missing, and again in the next run when it has written that file.
        """
        if self.missing and number == self._missing_number:
            self._write_cache(make(_Inputs(self)), member, self.missing)
            self.missing = None
            raise Interrupt
        if number not in self._answers:
            key = Fingerprint.of(str(_FORMAT), str(member in _SCHEMA_MEMBERS), text, *map(self._version, reads))
            cache_file = self._lake.restricted_root / LOOKUPS_FOLDER / f"{key.digest}.arrow"
            if not cache_file.exists():
                self.missing, self._missing_number = cache_file, number
                raise Interrupt
            self._answers[number] = Answer(pa.ipc.open_file(cache_file.read()).read_all())
        return getattr(self._answers[number], member)

    def table(self, reference: Reference) -> TableVersion:
        """Open the Delta table that a lookup reads, by its name or by its path."""
        if reference.files:
            location = self._paths.locate(reference.files.path)
            found = open_table(f"{location.parent.name}.{location.name}", TableFolders.at_path(location), TableNames())
        else:
            self._tables_read.append(reference)
            name = reference.name or ""
            found = self._lake.naming_first([name]).open(name)
        if found is None:
            where = reference.files.path if reference.files else f"{reference.name} in the lake {self._lake.root}"
            raise DefinitionError(f"tables are declared by the rows of {where}, and there is no such table yet.")
        return found

    def files(self, files: FileRead) -> DataFrame:
        """Read files for a lookup with Spark's own reader, since no bronze table loads them."""
        options = dict(files.options)
        reader = self.engine.spark.read.format(options.pop("format"))
        if "schema" in options:
            reader = reader.schema(options.pop("schema"))
        location = self._paths.locate(files.path)
        return reader.options(**options).load(location.address if location.local else self.engine.address(location))

    def _version(self, reference: Reference) -> str:
        """Return text that changes whenever the table or the files that `reference` reads have changed."""
        if reference.stream:
            raise DefinitionError("A stream has no rows or columns outside a table's function. Use spark.read.")
        if reference.files and reference.is_landed:
            path, everything = self._paths.resolve(reference.files.path), SparkRules(subfolders="all")
            landed = list_files(FileSettings(path, str(self._paths.base), spark=everything)).files
            return repr([(file.key, file.stamp) for file in landed])
        table = self.table(reference)
        return f"{table.id} {table.version}"

    def _write_cache(self, frame: DataFrame, member: str, cache_file: Location) -> None:
        rows = frame.limit(0 if member in _SCHEMA_MEMBERS else _MAX_ROWS + 1).toArrow()
        if rows.num_rows > _MAX_ROWS:
            raise DefinitionError(f"At most {_MAX_ROWS:,} rows can be read outside a table's function. Filter them.")
        rows = rows.replace_schema_metadata({_SCHEMA_KEY: frame.schema.json()})
        partial = Location(f"{cache_file}.{id(rows)}.part")
        with partial.create() as stream, pa.ipc.new_file(stream, rows.schema) as writer:
            writer.write_table(rows)
        partial.move(cache_file)


class _Inputs:
    """Supplies the real DataFrames for a lookup, from the current versions of its tables and files."""

    def __init__(self, lookups: Lookups) -> None:
        self._lookups = lookups
        self.spark = lookups.engine.spark

    def read(self, reference: Reference) -> DataFrame:
        if reference.files and reference.is_landed:
            return self._lookups.files(reference.files)
        return self._lookups.table(reference).read(self._lookups.engine)

    def query(self, body: Body, temp_view: Callable[[Reference], DataFrame | None]) -> DataFrame:
        views = [temp_view(reference) for reference in body.references]
        frames = [
            self.read(reference) if view is None else twin_of(view).shown
            for reference, view in zip(body.references, views, strict=True)
        ]
        return body.query(False).run(self.spark, frames, resolver_for({})).frame
