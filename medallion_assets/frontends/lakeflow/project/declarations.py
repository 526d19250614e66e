"""What a Lakeflow project declares, in SQL or in Python, before it is built into tables."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from medallion_assets.frontends.column_lists import ColumnList
from medallion_assets.model.bundles.bundle import Bundle
from medallion_assets.model.errors import ErrorAtLine
from medallion_assets.model.source_location import SourceLocation
from medallion_assets.model.tables import Query
from medallion_quality.changes.versions import Versions
from medallion_quality.errors import DefinitionError
from medallion_resources.delta.layout.names import split_catalog
from medallion_resources.delta.streams.options import PLAIN_STREAM, StreamOptions
from medallion_resources.sources.kafka.settings import KafkaSettings

DatasetKind = Literal["streaming", "materialized", "view"]


@dataclass(frozen=True)
class FileRead:
    """A read of files, with its path and options as they were written.

    `reader` is SQL's `read_files`, Auto Loader (`cloudFiles`) or Spark's own reader. Their options have different
    defaults.
    """

    path: str
    options: tuple[tuple[str, str], ...]
    reader: Literal["read_files", "auto_loader", "spark"]

    @property
    def is_delta(self) -> bool:
        return any(key.lower() == "format" and value.lower() == "delta" for key, value in self.options)


@dataclass(frozen=True)
class Reference:
    """One read in a query: of the table or view with this `name`, or else of `files` or of `kafka`.

    A `stream` read gets only new rows. `bare` says that the name was written without a schema, so that it may mean a
    view in any schema. `options` are those of a stream of a Delta table.

    The `repr` of this class and of `FileRead` goes into stored fingerprints. Renaming either class, or a field that its
    `repr` shows, would make tables look edited. The `repr` has no catalog, so it is the same for each target.
    """

    stream: bool
    source_location: SourceLocation = field(compare=False)
    name: str | None = None
    bare: bool = False
    files: FileRead | None = None
    options: StreamOptions = PLAIN_STREAM
    kafka: KafkaSettings | None = None

    def __repr__(self) -> str:
        name = self.name and split_catalog(self.name)[1]
        kafka = f", kafka={self.kafka.definition()!r}" if self.kafka else ""
        return f"Reference(stream={self.stream!r}, name={name!r}, bare={self.bare!r}, files={self.files!r}{kafka})"

    @property
    def table(self) -> str:
        """The last part of the name."""
        return (self.name or "").rpartition(".")[2]

    @property
    def is_landed(self) -> bool:
        """Whether it reads files that a bronze table has to load first."""
        return self.files is not None and not self.files.is_delta

    @property
    def has_bronze_table(self) -> bool:
        """Whether it reads files or messages that a bronze table has to load first."""
        return self.is_landed or self.kafka is not None


@dataclass(frozen=True)
class Body:
    """The query of a table, view or flow, in SQL or as a Python function, and what is known of it without an engine."""

    # The tables, views and files that the query reads.
    references: Sequence[Reference]
    # Makes the query that can be run. The argument says whether every read of files has the column `_rescued_data`.
    query: Callable[[bool], Query]
    # Why the query cannot work on the new rows of a stream alone, such as "aggregates a stream". None if it can.
    not_incremental_because: str | None = None
    # Whether it drops duplicates from a stream, of which the row that arrived first has to stay.
    keeps_first: bool = False
    # Whether each of its rows comes from one row of its only stream, so that their order of arrival is known.
    keeps_order: bool = False
    # Whether it may use the fields of `_metadata` that take extra work to supply.
    wants_file_details: bool = False
    # The user's function, if the query is written in Python.
    function: Callable[..., Any] | None = None
    # Whether it only selects rows, and changes none of their values.
    keeps_values: bool = False
    # What `medallion check` has to say about code in it that has no effect.
    warnings: tuple[str, ...] = ()

    @property
    def streams(self) -> list[Reference]:
        return [reference for reference in self.references if reference.stream]


@dataclass
class Clauses:
    """What a declaration says about a table besides its name and its query. In SQL, the clauses before `AS`."""

    # The list in brackets after the name: columns, expectations and keys.
    listed: ColumnList = field(default_factory=ColumnList)
    comment: str | None = None
    properties: dict[str, str] = field(default_factory=dict)
    partition_by: tuple[str, ...] = ()


@dataclass(frozen=True)
class Dataset:
    """A declared table or view.

    A streaming table has no `body` if only flows fill it. `settings` are the Spark settings that apply to its query.
    """

    name: str
    kind: DatasetKind
    clauses: Clauses
    body: Body | None
    source_location: SourceLocation
    settings: Mapping[str, str] = field(default_factory=dict)
    # The value that `pipelines.trigger.interval` has for it.
    trigger_interval: str | None = None


@dataclass(frozen=True)
class FlowInto:
    """A declared flow into the table `target`.

    `name` is None if the flow was not given one. A flow that runs `once` is a backfill. An AUTO CDC flow has
    `versions`, which say how its changes are applied.
    """

    name: str | None
    target: str
    body: Body
    source_location: SourceLocation
    once: bool = False
    versions: Versions | None = None
    settings: Mapping[str, str] = field(default_factory=dict)
    # The value that `pipelines.trigger.interval` has for it.
    trigger_interval: str | None = None


@dataclass
class Declarations:
    """Everything that a project's files declare.

    `problems` has a message, with its file and line, for each statement that could not be read.
    """

    datasets: list[Dataset] = field(default_factory=list)
    flows: list[FlowInto] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    # Whether any of `problems` is at a line of a .py or a .sql file, and not in a notebook or about a whole file.
    has_problem_in_script: bool = False
    # Whether any file mentions `_rescued_data`. A read of files that rescues nothing then has it too, as NULL.
    names_rescued_data: bool = False
    # The catalog of each name that has one, once the names have been shortened to local names.
    catalogs: dict[str, str] = field(default_factory=dict)
    # The bundle that the project is a pipeline of, as a list. It is empty if there is none.
    bundles: list[Bundle] = field(default_factory=list)

    @property
    def bodies(self) -> list[Body]:
        """The queries of all tables, views and flows."""
        return [*(dataset.body for dataset in self.datasets if dataset.body), *(flow.body for flow in self.flows)]

    def add(self, declared: Dataset | FlowInto) -> None:
        if isinstance(declared, Dataset):
            self.datasets.append(declared)
        else:
            self.flows.append(declared)

    def refuse(self, source_location: SourceLocation, problem: str, error: Exception | None = None) -> None:
        """Record a problem, with its file and line in front. The same message is recorded only once.

        `error` is the error that `problem` is the text of. If that starts with a line of the same file, none is added.
        """
        starts_with_line = isinstance(error, ErrorAtLine) and error.location.file.name == source_location.file.name
        if not starts_with_line:
            problem = f"{source_location}: {problem}"
        self.has_problem_in_script |= source_location.file.suffix in (".py", ".sql")
        if problem not in self.problems:
            self.problems.append(problem)

    @contextlib.contextmanager
    def recording_problems(self, source_location: SourceLocation) -> Iterator[None]:
        """Record a `DefinitionError` from this block as a problem and go on, so that all are reported together."""
        try:
            yield
        except DefinitionError as error:
            self.refuse(source_location, str(error), error)
