"""Turns `create_auto_cdc_flow` and `create_auto_cdc_from_snapshot_flow` into flows that fill a table with keys.

Their older names, `apply_changes` and `apply_changes_from_snapshot`, come here too.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, cast

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from medallion_assets.analysis.sql.tokens import Tokens
from medallion_assets.analysis.trace import TRACE
from medallion_assets.frontends.lakeflow.project.declarations import Body, FlowInto
from medallion_assets.frontends.lakeflow.project.naming import Naming, name_parts
from medallion_assets.frontends.lakeflow.project.paths import Paths
from medallion_assets.frontends.lakeflow.python.api import Statement
from medallion_assets.frontends.lakeflow.python.column_sql import condition_of, sql_of
from medallion_assets.frontends.lakeflow.python.query import FunctionQuery
from medallion_assets.frontends.lakeflow.python.symbolic import real
from medallion_assets.frontends.lakeflow.sql.sql_body import sql_body
from medallion_assets.frontends.lakeflow.sql.statements import read_sequence
from medallion_assets.frontends.python.following import twin_of
from medallion_assets.frontends.python.transform import derive
from medallion_assets.model.fingerprint import Fingerprint
from medallion_assets.model.tables import Derived
from medallion_quality.changes.snapshot_versions import (
    VERSION_COLUMN,
    VERSION_TYPES,
    NoNewSnapshot,
    SnapshotVersion,
    stored_version,
    version_from,
)
from medallion_quality.changes.versions import Selection, Versions
from medallion_quality.errors import DefinitionError
from medallion_quality.resolver import Resolver
from medallion_quality.rules.rule import Rule
from medallion_quality.spelling import identifier
from medallion_resources.engines.frames import union

_MOST_SNAPSHOTS = 10_000


def change_flow(statement: Statement, naming: Naming) -> FlowInto:
    """Return the flow for `create_auto_cdc_flow`, whose source has a row for each insert, update or delete."""
    arguments = statement.arguments
    source_location = statement.source_location
    if missing := [name for name in ("target", "source", "keys", "sequence_by") if name not in arguments]:
        raise DefinitionError(f"A change flow needs {', '.join(missing)}.")

    def condition(argument: str) -> str | None:
        return condition_of(arguments[argument], argument, source_location) if argument in arguments else None

    sequence_by = arguments["sequence_by"]
    if isinstance(sequence_by, str) and "(" not in sequence_by:
        sequence_by = F.col(sequence_by)
    ignore_nulls = _selection(arguments, "ignore_null_updates_")
    versions = Versions(
        _column_names(arguments["keys"], "keys"),
        read_sequence(Tokens.of(sql_of(sequence_by, "sequence_by"), source_location)),
        _scd_type(arguments),
        condition("apply_as_deletes"),
        _selection(arguments, ""),
        _selection(arguments, "track_history_"),
        condition("apply_as_truncates"),
        ignore_nulls if arguments.get("ignore_null_updates") or ignore_nulls.names else None,
    )
    once = bool(arguments.get("once"))
    return _flow(statement, naming, versions, _all_of_source(statement, naming, streams=not once), once)


def snapshot_flow(statement: Statement, naming: Naming, of_function: Body | None) -> FlowInto:
    """Return the flow for `create_auto_cdc_from_snapshot_flow`.

    If its source is a table or a view, each update takes all its rows as one snapshot, dated by the time of the update.
    If it is a function, `of_function` is the query that calls it.
    """
    arguments = statement.arguments
    if missing := [name for name in ("target", "source", "keys") if name not in arguments]:
        raise DefinitionError(f"A snapshot flow needs {', '.join(missing)}.")
    keys = _column_names(arguments["keys"], "keys")
    tracked = _selection(arguments, "track_history_")
    versions = Versions(keys, ("current_timestamp()",), _scd_type(arguments), tracked=tracked, takes_snapshots=True)
    if of_function:
        versions = replace(versions, sequence_by=(VERSION_COLUMN,), stored=Selection((VERSION_COLUMN,)))
    return _flow(statement, naming, versions, of_function or _all_of_source(statement, naming, streams=False))


@dataclass(frozen=True)
class FunctionSnapshots:
    """The query that calls a function for one snapshot after another, until the function returns None.

    The function chooses its files as it runs, so no bronze table can load them. The engine reads them itself.
    """

    function: FunctionQuery
    paths: Paths
    last_snapshot: str | None = None

    @property
    def checks(self) -> Sequence[Rule]:
        return ()

    def fingerprint(self) -> Fingerprint:
        return self.function.fingerprint()

    def code(self) -> None:
        """Edited code is compared by its query plans, but a snapshot function builds another plan for each snapshot."""

    def with_aliases(self, aliases: Mapping[str, str]) -> "FunctionSnapshots":
        return replace(self, function=self.function.with_aliases(aliases))

    def after(self, last_snapshot: str | None) -> "FunctionSnapshots":
        return replace(self, last_snapshot=last_snapshot)

    def run(self, spark: SparkSession, inputs: Sequence[DataFrame], resolver: Resolver) -> Derived:
        last = version_from(self.last_snapshot) if self.last_snapshot else None

        def new_snapshots(function: Callable[..., Any]) -> DataFrame:
            nonlocal last
            snapshots = []
            while (answer := function(last)) is not None:
                rows, last = _snapshot_in(answer, last)
                version = F.lit(last).cast("long") if isinstance(last, int) else F.lit(last)
                snapshots.append(rows.withColumn(VERSION_COLUMN, version))
                if len(snapshots) > _MOST_SNAPSHOTS:
                    raise DefinitionError(f"its function has returned {_MOST_SNAPSHOTS:,} snapshots, and never None.")
            if not snapshots:
                raise NoNewSnapshot
            return union(snapshots)

        inputs = [each.drop(TRACE) for each in inputs]
        with self.function.function_on(spark, inputs, resolver, self.paths) as function:
            derived = derive(spark, inputs, lambda: new_snapshots(function))
        assert last is not None
        return replace(derived, last_snapshot=stored_version(last))


def _snapshot_in(answer: Any, last: Any) -> tuple[DataFrame, SnapshotVersion]:
    """Return the rows and the version that a function has returned when it was given the version `last`."""
    if not (isinstance(answer, tuple | list) and len(answer) == 2 and isinstance(real(answer[0]), DataFrame)):
        raise DefinitionError("its function must return a DataFrame and its version, or None if there is no new one.")
    rows, version = answer
    if not isinstance(version, tuple(VERSION_TYPES)):
        raise DefinitionError(
            f"its function returned a {type(version).__name__} as a version. Use an int, a date, a time or text."
        )
    if last is not None and not version > last:
        raise DefinitionError(
            f"its function was given the version {last!r}, and returned {version!r}. Return a later one, or None."
        )
    return twin_of(real(rows)).shown, cast(SnapshotVersion, version)


def _scd_type(arguments: dict[str, Any]) -> Literal[1, 2]:
    scd_type = str(arguments.get("stored_as_scd_type", 1))
    if scd_type not in ("1", "2"):
        raise DefinitionError(f"stored_as_scd_type={scd_type!r} must be 1 (the latest row) or 2 (all history).")
    return 1 if scd_type == "1" else 2


def _all_of_source(statement: Statement, naming: Naming, streams: bool) -> Body:
    """Return the query that selects every column of the table or view that is the statement's source."""
    source = ".".join(map(identifier, name_parts(statement.arguments["source"])))
    return sql_body(f"SELECT * FROM {'STREAM ' if streams else ''}{source}", statement.source_location, naming)


def _flow(statement: Statement, naming: Naming, versions: Versions, body: Body, once: bool = False) -> FlowInto:
    """Return a flow that applies the rows of `body` to the statement's target."""
    arguments = statement.arguments
    source_location = statement.source_location
    name = arguments.get("name") or arguments.get("flow_name")
    target = naming.resolve_text(arguments["target"], source_location)
    return FlowInto(name and name.lower(), target, body, source_location, once, versions)


def _selection(arguments: dict[str, Any], prefix: str) -> Selection:
    """Return the columns that a pair of arguments selects: `<prefix>column_list` and `<prefix>except_column_list`."""
    only = f"{prefix}column_list"
    all_but = f"{prefix}except_column_list"
    if arguments.get(only) and arguments.get(all_but):
        raise DefinitionError(f"Give {only} or {all_but}, and not both.")
    if arguments.get(only):
        return Selection(_column_names(arguments[only], only), excluded=False)
    return Selection(_column_names(arguments.get(all_but, ()), all_but))


def _column_names(columns: Any, argument: str) -> tuple[str, ...]:
    listed = [columns] if isinstance(columns, str | Column) else columns
    return tuple(sql_of(column, argument).strip("`") for column in listed)
