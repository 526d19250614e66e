"""Rows that a file reads to declare its tables by, as when it keeps its expectations in a table.

They take an engine to read. So they are remembered in the lake, under a fingerprint of the query and of what it reads.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, Row
from pyspark.sql.types import StructType

from medallion_assets.frontends.lakeflow.project.declarations import Body, FileRead, Reference
from medallion_assets.frontends.lakeflow.project.paths import Paths
from medallion_assets.frontends.python.following import twin_of
from medallion_assets.model.fingerprint import Fingerprint
from medallion_quality.errors import DefinitionError
from medallion_quality.resolver import Resolver
from medallion_resources.delta.lake import LOOKUPS_FOLDER, Lake
from medallion_resources.delta.table_version import TableVersion, open_table
from medallion_resources.engines.engine import Engine
from medallion_resources.sources.column_names import clean_name
from medallion_resources.sources.file_settings import Source
from medallion_resources.sources.files.listing import list_files
from medallion_resources.storage.location import Location

_FORMAT = 1
_MOST_ROWS = 100_000
_SCHEMA_KEY = b"spark"
_ONLY_LAYOUT = ("columns", "dtypes", "schema")


class Interrupt(BaseException):
    """Ends a run of the files at a lookup that is not remembered, or has just been. It is no error to handle."""


@dataclass(frozen=True)
class Answer:
    """The rows of one lookup, with those members of a DataFrame that give them."""

    rows: Any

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
        return next(iter(self.take(1)), None) if n is None else self.take(n)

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
    """A project's lookups, in the order in which its files make them. Each run of the files makes the same ones."""

    def __init__(self, lake: Lake, engine: Engine, paths: Paths) -> None:
        self._lake, self.engine, self._paths = lake, engine, paths
        self._answers: dict[int, Answer] = {}
        # Where the next one is to be kept, once a run without the engine has found that it is not there.
        self.missing: Location | None = None
        self._missing_number = 0

    def answer(self, number: int, member: str, text: str, reads: Sequence[Reference], make: Callable[..., Any]) -> Any:
        """The `member` of the frame that `text` describes, and that `make` gives from its inputs."""
        if self.missing and number == self._missing_number:
            self._remember(make(_Inputs(self)), member, self.missing)
            self.missing = None
            raise Interrupt
        if number not in self._answers:
            key = Fingerprint.of(str(_FORMAT), str(member in _ONLY_LAYOUT), text, *map(self._version, reads))
            place = self._lake.root / LOOKUPS_FOLDER / f"{key.digest}.arrow"
            if not place.exists():
                self.missing, self._missing_number = place, number
                raise Interrupt
            self._answers[number] = Answer(pa.ipc.open_file(place.read()).read_all())
        return getattr(self._answers[number], member)

    def table(self, reference: Reference) -> TableVersion:
        if reference.files:
            location = self._paths.locate(reference.files.path)
            found = open_table(f"{location.parent.name}.{location.name}", location)
        else:
            found = self._lake.open(reference.name or "")
        if found is None:
            where = reference.files.path if reference.files else f"{reference.name} in the lake {self._lake.root}"
            raise DefinitionError(f"tables are declared by the rows of {where}, and there is no such table yet.")
        return found

    def files(self, files: FileRead) -> DataFrame:
        """No table loads them, so Spark's own reader does."""
        options = dict(files.options)
        reader = self.engine.spark.read.format(options.pop("format"))
        reader = reader.schema(options.pop("schema")) if "schema" in options else reader
        location = self._paths.locate(files.path)
        return reader.options(**options).load(location.address if location.local else self.engine.address(location))

    def _version(self, reference: Reference) -> str:
        if reference.stream:
            raise DefinitionError("A stream has no rows or columns outside a table's function. Use spark.read.")
        if reference.files and reference.is_landed:
            landed = list_files(Source(self._paths.resolve(reference.files.path), str(self._paths.base))).files
            return repr([(file.key, file.stamp) for file in landed])
        table = self.table(reference)
        return f"{table.id} {table.version}"

    def _remember(self, frame: DataFrame, member: str, place: Location) -> None:
        rows = frame.limit(0 if member in _ONLY_LAYOUT else _MOST_ROWS + 1).toArrow()
        if rows.num_rows > _MOST_ROWS:
            raise DefinitionError(f"At most {_MOST_ROWS:,} rows can be read outside a table's function. Filter them.")
        rows = rows.replace_schema_metadata({_SCHEMA_KEY: frame.schema.json()})
        partial = Location(f"{place}.{id(rows)}.part")
        with partial.create() as stream, pa.ipc.new_file(stream, rows.schema) as writer:
            writer.write_table(rows)
        partial.move(place)


class _Inputs:
    """What a lookup reads, as it is now."""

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
        return body.query(False).run(self.spark, frames, Resolver({}, clean_name)).frame
