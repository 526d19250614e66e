"""Tables, views and flows as frozen values. Both front ends make these: Python decorators, and Lakeflow SQL.

A *flow* is a query with its inputs. A table has one or more flows that give it rows, and a view has one. A bronze table
has none, because it is loaded from files.
"""

import datetime as dt
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, runtime_checkable

from dagster import AssetKey
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import DataType, StructType

from medallion_assets.model.fingerprint import Code, Fingerprint
from medallion_assets.model.kinds import Kind, Loaded
from medallion_assets.model.partitions import Partitioning
from medallion_assets.model.source_location import PipelineIdentity, SourceLocation
from medallion_quality.changes.versions import Versions
from medallion_quality.contracts.contract import Contract
from medallion_quality.contracts.renames import require_unambiguous
from medallion_quality.conversion.readers.reader import Reader
from medallion_quality.errors import DefinitionError
from medallion_quality.resolver import Resolver
from medallion_quality.rules.expectations import Expectation
from medallion_quality.rules.rule import Rule, Tolerance
from medallion_quality.rules.stable import Stable
from medallion_resources.delta.layout.folders import RESERVED_FOLDERS
from medallion_resources.delta.layout.marks import Marks
from medallion_resources.delta.layout.names import HISTORY_SCHEMA, UNNAMED_CATALOG, split_catalog
from medallion_resources.delta.streams.options import PLAIN_STREAM, StreamOptions

Layer = Literal["bronze", "silver", "gold"]
# The name of the flow of a table that has just its own query.
MAIN_FLOW = "main"
# This prefix and a column's name make the table property that holds the column's earlier name.
RENAMED_COLUMN_PROPERTY = "medallion.renamedFrom."
# Each part of a table's name becomes a folder, so it may have no / or the like.
_NAME_PART = re.compile(r"\w[\w-]{0,127}")


def qualified(name: str, default_schema: str) -> str:
    """The name as `schema.table` or `catalog.schema.table`, in lower case."""
    parts = name.lower().split(".") if isinstance(name, str) else []
    parts = [default_schema.lower(), *parts] if len(parts) == 1 else parts
    if len(parts) not in (2, 3) or not all(map(_NAME_PART.fullmatch, parts)):
        raise DefinitionError(
            f"{name!r} is not a table name: write table, schema.table or catalog.schema.table, "
            "in letters, digits and _."
        )
    if parts[-2] in RESERVED_FOLDERS:
        raise DefinitionError(f"{name!r} cannot be a table: the lake keeps its own files in {parts[-2]}.")
    if len(parts) == 3:
        catalog_name(parts[0])
    return ".".join(parts)


def catalog_name(name: str) -> str:
    """The name of a catalog in lower case. Raises `DefinitionError` if no catalog can have it."""
    if not (isinstance(name, str) and _NAME_PART.fullmatch(name)):
        raise DefinitionError(f"{name!r} is not a catalog name: write it in letters, digits and _.")
    if name.lower() in (UNNAMED_CATALOG, *RESERVED_FOLDERS):
        raise DefinitionError(f"{name!r} cannot be a catalog: the lake uses that name itself.")
    return name.lower()


def schema_of(name: str) -> str:
    """The schema in a table's name, which may have a catalog too."""
    return split_catalog(name)[1].partition(".")[0]


def earlier_column_names_in(properties: Mapping[str, str]) -> dict[str, tuple[str, ...]]:
    """The earlier names that table properties give to columns. A property may list several, with commas between."""
    names = {}
    for key, value in properties.items():
        if key.startswith(RENAMED_COLUMN_PROPERTY):
            names[key.removeprefix(RENAMED_COLUMN_PROPERTY)] = tuple(name.strip() for name in value.split(","))
    return names


def asset_key(name: str) -> AssetKey:
    """A table's Dagster asset key. Dagster takes only ASCII in the names of a step's outputs, so å becomes u00e5."""
    escaped = "".join(letter if letter.isascii() else f"u{ord(letter):04x}" for letter in name)
    return AssetKey(escaped.split("."))


@dataclass(frozen=True)
class Probe:
    """A side query for a warning that a query brings with it, such as that `try_cast` made no value NULL.

    `rows` has one row for each failure of the `check`, with the offending value in the string column `value`.
    """

    check: str
    rows: DataFrame


@dataclass(frozen=True)
class Derived:
    """What running a query gives: its result as a DataFrame, and the side queries for its own checks."""

    frame: DataFrame
    probes: Sequence[Probe] = ()
    # For each inner join of the input that has a trace column: the rows of that input which the join drops.
    unmatched: Sequence[DataFrame] = ()
    # If the rows are snapshots that a function has given: the version of the last, as the table's state keeps it.
    last_snapshot: str | None = None


class Query(Protocol):
    """What a flow computes: a Python function, or SQL."""

    @property
    def checks(self) -> Sequence[Rule]:
        """The warnings that this query brings with it. Its probes count their failures."""

    def fingerprint(self) -> Fingerprint: ...

    def code(self) -> Code | None:
        """The user's Python that it runs, or None if it runs none."""

    def with_aliases(self, aliases: Mapping[str, str]) -> "Query":
        """The query as it was when its inputs had other names. `aliases` has the last part of each, by today's."""

    def run(self, spark: SparkSession, inputs: Sequence[DataFrame], resolver: Resolver) -> Derived:
        """Build the query on these inputs.

        One input may have a *trace* column, which identifies each source row. The result has that column too, if each
        of its rows comes from exactly one source row.
        """


@runtime_checkable
class SnapshotQuery(Query, Protocol):
    """A query that gives the rows of all new snapshots, or raises `NoNewSnapshot`."""

    def after(self, last_snapshot: str | None) -> Query:
        """The query for the snapshots after the one with this stored version."""


@dataclass(frozen=True)
class OutsideTable:
    """A Delta table that something else keeps, and may not have made yet. With no `address`, it is in the lake."""

    name: str
    address: str | None = None


@dataclass(frozen=True)
class Input:
    """A table or view, by value or by name. A stream gives only the rows that its reader has not seen.

    `catalog` is the catalog that is meant, if the name has only two parts. `options` say how a stream is read.
    """

    source: "Table | View | OutsideTable | str"
    stream: bool = False
    catalog: str | None = None
    options: StreamOptions = PLAIN_STREAM

    @property
    def name(self) -> str:
        return self.source if isinstance(self.source, str) else self.source.name


@dataclass(frozen=True, eq=False)
class Flow:
    """A query and its inputs. The flow's progress is stored under its name. A flow that runs `once` is a backfill.

    `source_location` is where the user defined it. It `needs_arrival_order` if it keeps the first of several rows. It
    `keeps_values` if its query is known to return rows of its one input as they are, as a Lakeflow change flow does.
    A flow into a keyed table has `versions` if its rows become changes in another way than the table's kind says.
    """

    name: str
    inputs: tuple[Input, ...]
    query: Query
    source_location: SourceLocation
    once: bool = False
    function: Callable[..., DataFrame] | None = None
    needs_arrival_order: bool = False
    keeps_values: bool = False
    # What `medallion check` has to say about code in the query that has no effect.
    warnings: tuple[str, ...] = ()
    versions: Versions | None = None

    def __call__(self, *args: Any, **kwargs: Any) -> DataFrame:
        if self.function is None:
            raise TypeError(f"{self.name} is not defined by a Python function")
        return self.function(*args, **kwargs)


RESCUED_DATA = "_rescued_data"


@dataclass(frozen=True)
class FileTypes:
    """How the columns of a Lakeflow `read_files(...)` get their types. It is a view over a bronze table of text.

    A column has its `declared` type. Any other column is left out if `only_declared`. Otherwise its type is inferred if
    `infer`, and is text if not. It is inferred from the first load that has a value in it, or from all loads with
    `infers_from_all_loads`. Each of the `field_hints` is the path and the type of a field inside a column. The `reader`
    converts the values, and `rule` fails for a row with a value that does not fit.

    When `frozen`, columns that the first load lacks are left out too. The values of columns that are left out, and
    those that do not fit, go as JSON into the column that `rescued_in` names. A read without that column may have the
    column `corrupt_in`, which gets the whole text of a record with a value that does not fit.

    With `types_folder_columns`, a column from a folder such as `day=2026-01-01` is always there, with an inferred type.
    With `details`, each row also has its file's size and its index there.
    """

    rule: Expectation
    declared: StructType = field(default_factory=StructType)
    only_declared: bool = False
    infer: bool = True
    reader: Reader = field(default_factory=Reader)
    frozen: bool = False
    rescued_in: str | None = None
    details: bool = False
    field_hints: tuple[tuple[tuple[str, ...], DataType], ...] = ()
    infers_from_all_loads: bool = False
    types_folder_columns: bool = False
    corrupt_in: str | None = None

    @property
    def json(self) -> bool:
        return self.reader.format == "json"

    @property
    def rescues_by_default(self) -> bool:
        """Whether the read has its rescued-data column only because it infers its columns."""
        return self.rescued_in == RESCUED_DATA and not (self.frozen or self.only_declared)


@dataclass(frozen=True, eq=False)
class View:
    """A query that is not stored. Each table that reads the view validates its rules, and reports their results."""

    name: str
    flow: Flow
    contract: Contract | FileTypes | None = None
    rules: tuple[Rule, ...] = ()
    # For a view of a Lakeflow project: what that project says about itself.
    loaded_from: PipelineIdentity | None = None

    def __call__(self, *args: Any, **kwargs: Any) -> DataFrame:
        return self.flow(*args, **kwargs)

    @property
    def all_rules(self) -> tuple[Rule, ...]:
        if isinstance(self.contract, FileTypes):
            return (self.contract.rule, *self.rules)
        return (*(self.contract.rules if self.contract else ()), *self.rules)


@dataclass(frozen=True)
class Freshness:
    """How old the newest data may be: by when it landed, or by a column of the table."""

    max_age: dt.timedelta
    column: str | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Table:
    """The definition of a Delta table that the pipeline keeps. Calling it calls its Python function, as in a test."""

    name: str
    layer: Layer
    source_location: SourceLocation
    kind: Kind
    flows: tuple[Flow, ...] = ()
    contract: Contract | None = None
    rules: tuple[Rule, ...] = ()
    tolerance: Tolerance | None = None
    marks: Marks = field(default_factory=Marks)
    # What it declares about the check `no_anomalies`. With None, that check is the built-in warning.
    stable: Stable | None = None
    partition_by: tuple[str, ...] = ()
    partitioning: Partitioning | None = None
    properties: Mapping[str, str] = field(default_factory=dict)
    description: str | None = None
    freshness: Freshness | None = None
    allow_full_refresh: bool = True
    asset_arguments: Mapping[str, Any] = field(default_factory=dict)
    # Tables that belong to its pipeline without being its inputs.
    needs: tuple["Table", ...] = ()
    # For the bronze table behind a `read_files`: the name of the table that reads it.
    loads_for: str | None = None
    # The names that it had before. A table that is stored under one of them is renamed.
    renamed_from: tuple[str, ...] = ()
    # The engine has these settings while the table is updated.
    spark_settings: Mapping[str, str] = field(default_factory=dict)
    # In continuous mode: the least number of seconds from the start of one update to the start of the next.
    trigger_interval: float | None = None
    # Whether a column is stored under a cleaned name if Delta's own Spark writer would refuse its name.
    cleans_names: bool = False
    # The catalog that it is in, if its name has only two parts, and the default catalog of its Lakeflow pipeline.
    catalog: str | None = None
    default_catalog: str | None = None
    # For a table of a Lakeflow project: what that project says about itself.
    loaded_from: PipelineIdentity | None = None

    def __post_init__(self) -> None:
        if schema_of(self.name) == HISTORY_SCHEMA:
            raise DefinitionError(f"the schema {HISTORY_SCHEMA!r} holds the rule history. Choose another.")
        if isinstance(self.kind, Loaded) and self.earlier_column_names:
            raise DefinitionError(
                "a bronze table keeps its source's column names. Rename them in a table that reads it."
            )
        require_unambiguous(self.earlier_column_names, self.contract.names if self.contract else ())

    def __str__(self) -> str:
        return f"{self.name} ({self.source_location})"

    def __repr__(self) -> str:
        return f"<Table {self}>"

    def __call__(self, *args: Any, **kwargs: Any) -> DataFrame:
        if not self.flows:
            raise TypeError(f"{self.name} is loaded from files, and has no function to call")
        return self.flows[0](*args, **kwargs)

    @property
    def key(self) -> AssetKey:
        """The table's Dagster asset key, for a user's own asset to depend on."""
        return asset_key(self.name)

    @property
    def all_rules(self) -> tuple[Rule, ...]:
        return (*(self.contract.rules if self.contract else ()), *self.rules, *self.kind.rules)

    @property
    def comment(self) -> str | None:
        return self.description or (self.contract.description if self.contract else None)

    @property
    def column_comments(self) -> dict[str, str]:
        columns = self.contract.columns if self.contract else ()
        return {column.name: column.comment for column in columns if column.comment}

    @property
    def earlier_column_names(self) -> dict[str, tuple[str, ...]]:
        """The earlier names of each column that is declared as renamed, in the contract or by a table property."""
        columns = self.contract.columns if self.contract else ()
        in_contract = {column.name: column.options.renamed_from for column in columns if column.options.renamed_from}
        return earlier_column_names_in(self.properties) | in_contract

    @property
    def not_null(self) -> list[str]:
        """The columns that its contract stores as NOT NULL."""
        return [column.name for column in self.contract.columns if not column.nullable] if self.contract else []
