"""`create_auto_cdc_flow`, its relative for snapshots, and their older names, as flows into a keyed table."""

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
    given, origin = statement.arguments, statement.origin
    if missing := [name for name in ("target", "source", "keys", "sequence_by") if name not in given]:
        raise DefinitionError(f"A change flow needs {', '.join(missing)}.")

    def condition(argument: str) -> str | None:
        return condition_of(given[argument], argument, origin) if argument in given else None

    sequence_by = given["sequence_by"]
    if isinstance(sequence_by, str) and "(" not in sequence_by:
        sequence_by = F.col(sequence_by)
    ignore_nulls = _selection(given, "ignore_null_updates_")
    versions = Versions(
        _names(given["keys"], "keys"),
        read_sequence(Tokens.of(sql_of(sequence_by, "sequence_by"), origin)),
        _scd_type(given),
        condition("apply_as_deletes"),
        _selection(given, ""),
        _selection(given, "track_history_"),
        condition("apply_as_truncates"),
        ignore_nulls if given.get("ignore_null_updates") or ignore_nulls.names else None,
    )
    once = bool(given.get("once"))
    return _flow(statement, naming, versions, once, streams=not once)


def snapshot_flow(statement: Statement, naming: Naming) -> FlowInto:
    """Its source, as it stands at an update, is a snapshot as of that time."""
    given = statement.arguments
    if missing := [name for name in ("target", "source", "keys") if name not in given]:
        raise DefinitionError(f"A snapshot flow needs {', '.join(missing)}.")
    if callable(given["source"]):
        raise DefinitionError(
            "A function as the source of snapshots is not supported. Name a table or a view that has the latest one, "
            "or load them all with ma.bronze and keep them with ma.silver(keys=…, snapshot_by=…)."
        )
    keys, tracked = _names(given["keys"], "keys"), _selection(given, "track_history_")
    versions = Versions(keys, ("current_timestamp()",), _scd_type(given), tracked=tracked, takes_snapshots=True)
    return _flow(statement, naming, versions, once=False, streams=False)


def _scd_type(given: dict[str, Any]) -> Literal[1, 2]:
    scd_type = str(given.get("stored_as_scd_type", 1))
    if scd_type not in ("1", "2"):
        raise DefinitionError(f"stored_as_scd_type={scd_type!r} must be 1 (the latest row) or 2 (all history).")
    return 1 if scd_type == "1" else 2


def _flow(statement: Statement, naming: Naming, versions: Versions, once: bool, streams: bool) -> FlowInto:
    given, origin = statement.arguments, statement.origin
    source = ".".join(map(identifier, name_parts(given["source"])))
    body = sql_body(f"SELECT * FROM {'STREAM ' if streams else ''}{source}", origin, naming)
    name = given.get("name") or given.get("flow_name")
    return FlowInto(name and name.lower(), naming.resolve_text(given["target"], origin), body, origin, once, versions)


def _selection(given: dict[str, Any], prefix: str) -> Selection:
    only, all_but = f"{prefix}column_list", f"{prefix}except_column_list"
    if given.get(only) and given.get(all_but):
        raise DefinitionError(f"Give {only} or {all_but}, and not both.")
    if given.get(only):
        return Selection(_names(given[only], only), excluded=False)
    return Selection(_names(given.get(all_but, ()), all_but))


def _names(columns: Any, argument: str) -> tuple[str, ...]:
    listed = [columns] if isinstance(columns, str | Column) else columns
    return tuple(sql_of(column, argument).strip("`") for column in listed)
