"""Turns `create_auto_cdc_flow` and `create_auto_cdc_from_snapshot_flow` into flows that fill a table with keys.

Their older names, `apply_changes` and `apply_changes_from_snapshot`, come here too.
"""

from typing import Any, Literal

from pyspark.sql import Column
from pyspark.sql import functions as F

from medallion_assets.analysis.sql.tokens import Tokens
from medallion_assets.frontends.lakeflow.project.declarations import FlowInto
from medallion_assets.frontends.lakeflow.project.naming import Naming, name_parts
from medallion_assets.frontends.lakeflow.python.api import Statement
from medallion_assets.frontends.lakeflow.python.column_sql import condition_of, sql_of
from medallion_assets.frontends.lakeflow.sql.sql_body import sql_body
from medallion_assets.frontends.lakeflow.sql.statements import read_sequence
from medallion_quality.changes.versions import Selection, Versions
from medallion_quality.errors import DefinitionError
from medallion_quality.spelling import identifier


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
    return _flow(statement, naming, versions, once, streams=not once)


def snapshot_flow(statement: Statement, naming: Naming) -> FlowInto:
    """Return the flow for `create_auto_cdc_from_snapshot_flow`.

    At each update, all rows of its source are taken as one snapshot, which is dated by the time of that update.
    """
    arguments = statement.arguments
    if missing := [name for name in ("target", "source", "keys") if name not in arguments]:
        raise DefinitionError(f"A snapshot flow needs {', '.join(missing)}.")
    if callable(arguments["source"]):
        raise DefinitionError(
            "A function as the source of snapshots is not supported. Name a table or a view that has the latest one, "
            "or load them all with ma.bronze and keep them with ma.silver(keys=…, snapshot_by=…)."
        )
    keys = _column_names(arguments["keys"], "keys")
    tracked = _selection(arguments, "track_history_")
    versions = Versions(keys, ("current_timestamp()",), _scd_type(arguments), tracked=tracked, takes_snapshots=True)
    return _flow(statement, naming, versions, once=False, streams=False)


def _scd_type(arguments: dict[str, Any]) -> Literal[1, 2]:
    scd_type = str(arguments.get("stored_as_scd_type", 1))
    if scd_type not in ("1", "2"):
        raise DefinitionError(f"stored_as_scd_type={scd_type!r} must be 1 (the latest row) or 2 (all history).")
    return 1 if scd_type == "1" else 2


def _flow(statement: Statement, naming: Naming, versions: Versions, once: bool, streams: bool) -> FlowInto:
    """Return a flow that selects every column of the statement's source, and applies the rows to its target."""
    arguments = statement.arguments
    source_location = statement.source_location
    source = ".".join(map(identifier, name_parts(arguments["source"])))
    body = sql_body(f"SELECT * FROM {'STREAM ' if streams else ''}{source}", source_location, naming)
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
