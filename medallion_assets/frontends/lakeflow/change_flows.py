"""Several AUTO CDC flows into one table, such as a backfill that runs once beside a live flow.

Each flow has its own sequence, its own conditions for a delete and a truncation, and its own choice of columns. The
flows have to agree on all that describes the table itself.
"""

from collections.abc import Sequence

from medallion_assets.frontends.lakeflow.project.declarations import FlowInto
from medallion_quality.changes.versions import Selection, Versions
from medallion_quality.errors import DefinitionError


def table_versions(table: str, flows: Sequence[FlowInto]) -> Versions | None:
    """Return the clauses of the table's first live flow, or None if its flows are not AUTO CDC.

    A live flow is preferred, so that adding or deleting a backfill does not change what kind of table it is.
    """
    versions = min(flows, key=lambda flow: flow.once).versions
    for flow in flows:
        if flow.versions is None and versions is None:
            continue
        if flow.versions is None or versions is None:
            raise DefinitionError(f"all flows into {table} must be AUTO CDC, or none.")
        if flow.versions.takes_snapshots and len(flows) > 1:
            raise DefinitionError(f"{table} is filled from snapshots, so it can have no other flow.")
        expected = _shared_clauses(versions)
        for clause, value in _shared_clauses(flow.versions).items():
            if value != expected[clause]:
                raise DefinitionError(f"all AUTO CDC flows into {table} must have the same {clause}.")
    return versions


def _shared_clauses(versions: Versions) -> dict[str, object]:
    """What all flows into one table must agree on, by the words for it in a message."""
    return {
        "KEYS": {key.lower() for key in versions.keys},
        "SCD TYPE": versions.scd_type,
        "TRACK HISTORY": _columns(versions.tracked),
        "IGNORE NULL UPDATES": versions.ignore_nulls and _columns(versions.ignore_nulls),
        "number of columns in SEQUENCE BY": len(versions.sequence_by),
    }


def _columns(selection: Selection) -> tuple[bool, set[str]]:
    return selection.excluded, {name.lower() for name in selection.names}
