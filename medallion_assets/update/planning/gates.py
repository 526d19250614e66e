"""Keeping a table from reading rows that its gates have not yet validated.

A *gate* is a table that a rule can stop, and that another table names in `deps=`, directly or not. The gate has passed
only the versions of its inputs that it read. If an input has newer rows, the dependent table reads the version that the
gate read. If that cannot be done, it waits for the gate to run. A `Cursor` records which version of an input a table
has read.

Say that `raw` feeds `clean`, which feeds the gate. `_limits` goes up from the gate to find the version of `clean` that
the gate read, and the version of `raw` that this version of `clean` read. Those are the *limits*. A table that reads
`raw` through a third table has to stay within them too, so `_versions_upstream` goes up from its inputs in the same
way.
"""

from collections.abc import Iterator, Mapping

from medallion_assets.catalog.layout.quarantine_columns import table_of_quarantine
from medallion_assets.catalog.layout.state_fields import State
from medallion_assets.catalog.state import state_of
from medallion_assets.model.deps import Gate
from medallion_assets.model.node import Node
from medallion_resources.delta.increments import Cursor, changed
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.errors import DamagedTable


def passed_inputs(
    lake: Lake, node: Node, gate: Gate, inputs: Mapping[str, TableVersion], state: State
) -> dict[str, TableVersion] | None:
    """The inputs of `node` at versions that hold only rows which the gate has passed, or None if it has to wait.

    `state` is the stored state of `node`.
    """
    limits = _limits(lake, gate)
    passed = dict(inputs)
    if not limits:
        return passed
    for name in node.data_inputs:
        if name in limits:
            version = _passed_version(inputs[name], limits[name])
            if version is None or not _is_within(state.progress.inputs.get(name), limits[name]):
                return None
            passed[name] = version
        for upstream, cursor in _versions_upstream(lake, passed[name], set()):
            if upstream in limits and (cursor is None or not _is_within(cursor, limits[upstream])):
                return None
    return passed


def _limits(lake: Lake, gate: Gate) -> dict[str, Cursor | None]:
    """For each table that has rows which have not reached the gate: how far the gate has read it. None if unknown."""
    limits: dict[str, Cursor | None] = {}
    to_visit: list[tuple[str, TableVersion | None]] = [(gate.name, lake.open(gate.name))]
    visited = set()
    while to_visit:
        reader, version = to_visit.pop()
        place = (reader, version.version if version else None)
        if place in visited:
            continue
        visited.add(place)
        for name in gate.triggering_inputs.get(reader, ()):
            cursor = state_of(version).progress.inputs.get(name)
            latest = lake.open(name)
            if latest and not changed(latest, cursor):
                to_visit.append((name, latest))
                continue
            if name in limits:  # Its rows reach the gate by several paths. The one that has read least counts.
                limits[name] = _earlier(cursor, limits[name])
            else:
                limits[name] = cursor
            to_visit.append((name, _version_at(latest, cursor)))
    return limits


def _versions_upstream(lake: Lake, table: TableVersion, visited: set[Cursor]) -> Iterator[tuple[str, Cursor | None]]:
    """Each table that this version was made from, directly or not, with how far it was read. None if unknown."""
    if table.update is None:  # A quarantine has no state: its rows were read by the table that rejected them.
        table = lake.open(table_of_quarantine(table.name)) or table
    for name, cursor in state_of(table).progress.inputs.items():
        if cursor in visited:
            continue
        visited.add(cursor)
        yield name, cursor
        latest = lake.open(name)
        if version := _version_at(latest, cursor):
            yield from _versions_upstream(lake, version, visited)
        else:
            yield from ((upstream, None) for upstream in state_of(latest).progress.upstream)


def _passed_version(table: TableVersion, limit: Cursor | None) -> TableVersion | None:
    """The version that the gate read, if it can still be read and no row has been taken out of the table since."""
    if limit and limit.table == table.id and table.version <= limit.version:
        return table  # Another gate holds it back further.
    version = _version_at(table, limit)
    if version is None:
        return None
    then, now = state_of(version), state_of(table)
    # A full refresh starts a new epoch, and a withdrawal or an erasure adds a retraction.
    if then.epoch != now.epoch or then.retractions != now.retractions:
        return None
    try:
        version.require_files_intact(read_footers=False)
    except DamagedTable:  # Its files have been compacted and vacuumed.
        return None
    return version


def _version_at(latest: TableVersion | None, cursor: Cursor | None) -> TableVersion | None:
    """The table version that the cursor points to. None if there is none, as when the table was dropped since."""
    if latest is None or cursor is None or cursor.table != latest.id:
        return None
    return latest.at_version(cursor.version)


def _is_within(read: Cursor | None, limit: Cursor | None) -> bool:
    """Whether a reader whose cursor is `read` has read no further than the limit. None means that it read nothing."""
    if read is None:
        return True
    return limit is not None and read.table == limit.table and read.version <= limit.version


def _earlier(one: Cursor | None, other: Cursor | None) -> Cursor | None:
    """The cursor that has read less. None if either is unknown, or if the table was created again between them."""
    if one is None or other is None or one.table != other.table:
        return None
    return one if one.version <= other.version else other
