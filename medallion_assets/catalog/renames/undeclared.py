"""Refusing a new table that looks like a stored one under another name, if starting anew would lose something.

A table that is renamed in the code without `renamed_from=` is a new table to the lake. The stored one stays behind with
its decisions, and with any rows that cannot be made again, such as those of a file that has since been archived.
"""

from collections.abc import Iterator

from medallion_assets.catalog.decisions import is_fixes_table
from medallion_assets.catalog.layout.state_fields import Loads, State
from medallion_assets.catalog.owners.ownership import other_owner
from medallion_assets.catalog.state import state_of
from medallion_assets.model.builder import RENAMED_FROM_PROPERTY, RESET_PROPERTY
from medallion_assets.model.errors import Refused
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.kinds import Loaded
from medallion_assets.model.node import Node
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.folders import drop_command
from medallion_resources.delta.layout.record import TableRecord
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.errors import DamagedTable
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.files.ledger import FileHashCache
from medallion_resources.sources.files.listing import list_files, would_list
from medallion_resources.sources.files.survey import survey


def require_no_undeclared_rename(lake: Lake, pipeline: Pipeline, node: Node) -> None:
    """Refuse a table that is not stored yet, if it seems to take the place of one that has something to lose."""
    if lake.has_log(node.name):
        return
    catalog = lake.names.catalog_holding(lake.names.full_name(node.name))
    for old in _no_longer_defined(lake, pipeline, catalog):
        kind = node.table.kind
        loss = _loss_of_bronze(lake, kind, old) if isinstance(kind, Loaded) else _loss_of_derived(lake, node, old)
        if loss:
            raise Refused(_message(lake, node, old, loss))


def _message(lake: Lake, node: Node, old: TableVersion, loss: str) -> str:
    alike = "loads the same source" if isinstance(node.table.kind, Loaded) else "reads the same inputs"
    if node.table.loads_for:
        declare = f"give {node.table.loads_for} the table property {RENAMED_FROM_PROPERTY}, with its old name"
    else:
        declare = f"declare renamed_from={old.name!r} (in Lakeflow, the table property {RENAMED_FROM_PROPERTY})"
    remedies = [
        f"If the table was renamed, {declare}.",
        f"To really start anew, first drop the old table: {drop_command(lake.root, old.folders.full_name)}",
    ]
    if lake.record.tables.get(old.folders.full_name, TableRecord()).owner is None:
        remedies.insert(
            0,
            f"No pipeline has claimed {old.name} since the upgrade. If another pipeline or target defines it, "
            "run that one first, and then this one again.",
        )
    return (
        f"is new, and {alike} as {old.name}, which the pipeline does not define. Starting anew would lose {loss}.\n"
        "  Nothing was written. " + "\n  ".join(remedies)
    )


def _no_longer_defined(lake: Lake, pipeline: Pipeline, catalog: str | None) -> Iterator[TableVersion]:
    """The catalog's tables that no other pipeline owns, and that this pipeline neither defines nor reads."""
    for full_name in dict.fromkeys([*lake.record.tables, *lake.names.uncatalogued]):
        name = lake.names.local_name(full_name)
        if name in pipeline.catalogs:
            continue
        # The same code may keep a set of tables in each of several catalogs.
        if lake.names.catalog_holding(full_name) not in (None, catalog) or other_owner(lake, pipeline, name):
            continue
        try:
            table = lake.open(name)
            if table and state_of(table).kind:
                yield table
        except DamagedTable:
            continue  # It cannot be compared, and it could not be renamed either.


def _loss_of_bronze(lake: Lake, kind: Loaded, old: TableVersion) -> str | None:
    """What a new table of this source would lack of the `old` table. None if nothing, or if the sources differ."""
    state = state_of(old)
    if state.kind_name != "bronze":
        return None
    if not isinstance(kind.source, FileSettings):
        return "rows that its source may no longer have" if state.loads.offset is not None and old.rows else None
    loads, folder = state.loads, list_files(kind.source)
    found = survey(folder.files, loads.deliveries, loads.withdrawn, FileHashCache(), kind.source)
    is_same_folder = folder.location.address == loads.folder and _would_list_any(kind.source, loads)
    if not (found.present or is_same_folder):
        return None
    losses = []
    if kind.source.on_change != "reload" and (gone := found.irreplaceable(loads.deliveries)):
        losses.append(f"the rows of files that are gone or changed, such as {gone[0].shown}")
    # A decision downstream is about a row that was made from one of this table's rows.
    if decided := [name for name in _with_downstream(lake, old) if _has_decisions(lake, name)]:
        losses.append(f"the decisions about rows of {' and '.join(decided)}")
    return ", and ".join(losses) or None


def _would_list_any(source: FileSettings, loads: Loads) -> bool:
    return any(would_list(source, delivery.key) for delivery in [*loads.deliveries, *loads.withdrawn])


def _loss_of_derived(lake: Lake, node: Node, old: TableVersion) -> str | None:
    """What a new silver or gold table would lack of the `old` table. None if nothing, or if the inputs differ."""
    state = state_of(old)
    inputs = {table.id if (table := lake.open(name)) else None for name in node.data_inputs}
    cursors = [*state.progress.inputs.values(), *(stream.cursor for stream in state.progress.streams.values())]
    if not inputs or not inputs <= {cursor.table for cursor in cursors}:
        return None
    if _has_decisions(lake, old.name):
        return "the decisions about its rows"
    if old.rows and state.kind_name != "recomputed" and _has_history(node, old, state, inputs):
        return "rows that its inputs can no longer give"
    return None


def _has_history(node: Node, old: TableVersion, state: State, inputs: set[str | None]) -> bool:
    """Whether an incremental table may have rows that a table which starts today on these inputs would not get."""
    progress = state.progress
    forbids_full_refresh = old.properties.get(RESET_PROPERTY, "").lower() == "false"
    took_earlier_snapshots = state.kind is not None and state.kind.takes_snapshots and not progress.streams
    had_other_stream = any(stream.cursor.table not in inputs for stream in progress.streams.values())
    had_other_backfill = not set(progress.backfilled) <= {flow.name for flow in node.table.flows}
    is_protected = forbids_full_refresh or not node.table.allow_full_refresh
    return is_protected or took_earlier_snapshots or had_other_stream or had_other_backfill


def _with_downstream(lake: Lake, table: TableVersion) -> list[str]:
    """The table, and the tables with decisions whose rows are made from it, directly or not."""
    decided = [name.removesuffix("_fixes") for name in lake.tables() if name.endswith("_fixes")]
    return [table.name, *(name for name in decided if table.name in state_of(lake.open(name)).progress.upstream)]


def _has_decisions(lake: Lake, name: str) -> bool:
    recorded = lake.record.tables.get(lake.names.full_name(name), TableRecord()).stores
    stores = map(lake.open, {f"{name}_fixes", *map(lake.names.local_name, recorded)})
    return any(store and is_fixes_table(store) and store.rows for store in stores)
