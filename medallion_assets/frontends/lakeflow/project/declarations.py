"""What a Lakeflow project declares, in SQL or in Python, before it is built into tables."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from medallion_assets.frontends.column_lists import ColumnList
from medallion_assets.model.source_location import SourceLocation
from medallion_assets.model.tables import Query
from medallion_quality.changes.versions import Versions
from medallion_quality.errors import DefinitionError

DatasetKind = Literal["streaming", "materialized", "view"]


@dataclass(frozen=True)
class FileRead:
    """A read of files, with its path and options as they were written. Each `reader` has defaults of its own."""

    path: str
    options: tuple[tuple[str, str], ...]
    reader: Literal["read_files", "auto_loader", "spark"]

    @property
    def is_delta(self) -> bool:
        return any(key.lower() == "format" and value.lower() == "delta" for key, value in self.options)


@dataclass(frozen=True)
class Reference:
    """One read in a query: of the table or view with this `name`, or else of `files`.

    A name that was written in one part is `bare`, and may mean a view in any schema.
    """

    stream: bool
    origin: SourceLocation = field(compare=False, repr=False)
    name: str | None = None
    bare: bool = False
    files: FileRead | None = None

    @property
    def is_landed(self) -> bool:
        """Whether it reads files that a bronze table has to load first."""
        return self.files is not None and not self.files.is_delta


@dataclass(frozen=True)
class Body:
    """A query or a function, and what is known of it without an engine.

    `query` makes it runnable, given whether files have the column `_rescued_data`. `whole_because` says what it does to
    a stream that cannot be done on the new rows alone. It `keeps_first` if it drops later duplicates, and `keeps_order`
    if each of its rows can be followed back to one of its only stream. It `keeps_values` if it only selects rows.
    """

    references: Sequence[Reference]
    query: Callable[[bool], Query]
    whole_because: str | None = None
    keeps_first: bool = False
    keeps_order: bool = False
    wants_file_details: bool = False
    function: Callable[..., Any] | None = None
    keeps_values: bool = False

    @property
    def streams(self) -> list[Reference]:
        return [reference for reference in self.references if reference.stream]


@dataclass
class Clauses:
    """What stands between a table's name and its query."""

    listed: ColumnList = field(default_factory=ColumnList)
    comment: str | None = None
    properties: dict[str, str] = field(default_factory=dict)
    partition_by: tuple[str, ...] = ()


@dataclass(frozen=True)
class Dataset:
    """A table or view. A streaming table has no `body` if only flows fill it. `settings` are those in force there."""

    name: str
    kind: DatasetKind
    clauses: Clauses
    body: Body | None
    origin: SourceLocation
    settings: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class FlowInto:
    """A flow into the table `target`. `name` is None for the one that needs none."""

    name: str | None
    target: str
    body: Body
    origin: SourceLocation
    once: bool = False
    versions: Versions | None = None
    settings: Mapping[str, str] = field(default_factory=dict)


@dataclass
class Declarations:
    """All that a project's files declare, and the `problems` of what could not be read, each with its place."""

    datasets: list[Dataset] = field(default_factory=list)
    flows: list[FlowInto] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    names_rescued_data: bool = False

    def add(self, declared: Dataset | FlowInto) -> None:
        if isinstance(declared, Dataset):
            self.datasets.append(declared)
        else:
            self.flows.append(declared)

    def refuse(self, origin: SourceLocation, problem: str) -> None:
        placed = problem if problem.startswith(f"{origin.file.name}:") else f"{origin}: {problem}"
        if placed not in self.problems:
            self.problems.append(placed)

    @contextlib.contextmanager
    def noting(self, origin: SourceLocation) -> Iterator[None]:
        """Note a wrong definition and go on, so that one look finds them all."""
        try:
            yield
        except DefinitionError as error:
            self.refuse(origin, str(error))
