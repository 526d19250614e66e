"""Finding the rows that an erasure is about: in its own bronze table, and in others that have loaded the same files."""

from collections.abc import Collection

from pyspark.sql import functions as F

from medallion_assets.analysis.resolving import resolver_for
from medallion_assets.analysis.trace import TRACE, traced_bronze
from medallion_assets.catalog.decisions import Decisions
from medallion_assets.catalog.layout.columns import shown
from medallion_assets.catalog.lineage.graph import Lineage
from medallion_assets.catalog.lineage.unfinished_erasures import made_from_dropped, stores_left
from medallion_assets.catalog.quarantine import read_quarantine
from medallion_assets.catalog.state import state_of, table_number
from medallion_assets.corrections import selecting
from medallion_assets.corrections.erasing.malformed import MOST_ROWS, matching_records
from medallion_assets.corrections.erasing.stored_bronze import stored_bronze
from medallion_assets.model.errors import Refused
from medallion_assets.model.node import Node
from medallion_assets.model.run import Run
from medallion_assets.update.inputs.active_corrections import ActiveCorrections
from medallion_quality.errors import DefinitionError
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.row_ids import RowIds
from medallion_resources.delta.update import Update
from medallion_resources.errors import STORAGE_ERRORS
from medallion_resources.sources.column_names import RAW_TEXT
from medallion_resources.sources.kafka.offsets import topic_ids

_POSITION = "position"


def matching_positions(update: Update, run: Run, node: Node, where: str) -> list[int]:
    """Return the positions of the rows that match, either as they landed or as a table downstream has fixed them.

    A *position* is a row's batch number and its row number in that batch, as one integer.
    """
    stored = run.lake.open(node.name) if node.name != update.table else update.before
    assert stored
    resolver = resolver_for(state_of(stored).loads.headers)
    rows = traced_bronze(table_number(stored), stored.read(run.engine), shown(stored.schema).names)
    versions = [rows]
    lineage = Lineage(run.lake)
    for store in (store for reader in lineage.readers(node.name) for store in lineage.stores(reader)):
        if "_fixes" in store and (decisions := Decisions.in_table(run.lake.open(store))).fixes:
            versions.append(ActiveCorrections(update, run.engine, node, decisions).fixed(rows, is_bronze=True))
    found = set()
    for frame in versions:
        frame = frame if RAW_TEXT in frame.columns else frame.withColumn(RAW_TEXT, F.lit(None).cast("string"))
        matches = frame.filter(selecting.condition(frame, where, resolver))
        found |= {row[_POSITION] for row in selecting.collect(matches, {_POSITION: F.col(TRACE)["id"]}, MOST_ROWS)}
    if None in found:
        raise Refused("is left as it was: some of these rows came from no landed file. Delete those with SQL first.")
    quarantine = run.lake.open(node.quarantine_name)
    if quarantine and quarantine.rows:
        records = read_quarantine(run.engine, quarantine)
        found |= matching_records(update, run.engine, records, shown(stored.schema).names, where, resolver)
    return sorted(found)


def other_tables_with_matches(
    update: Update, run: Run, node: Node, where: str, batches: Collection[int]
) -> dict[str, RowIds]:
    """The other bronze tables that load the same folder, files or Kafka topics as `node`, and have rows that match.

    Such a table is left behind when bronze is renamed without `renamed_from=`. If there is no condition, or it cannot
    be tested on a table, the table counts if it has loaded one of the files with erased rows, which are the `batches`
    of `node`. A table that has been dropped counts if any of its rows may be left elsewhere. Each table is returned
    with its matching rows, where those are known.
    """
    loads = state_of(update.before).loads
    all_files = {each.digest for each in (*loads.deliveries, *loads.withdrawn)}
    erased_files = {each.digest for each in loads.deliveries if each.batch in batches}
    found = {}
    for name in (name for name in Lineage(run.lake).tables if name != node.name and not run.lake.is_read_only(name)):
        try:
            other = run.lake.open(name)
            other_loads = state_of(other).loads
        except STORAGE_ERRORS:
            continue  # Nothing says that it is a bronze table of these files.
        if other is None and loads.folder and Lineage(run.lake).entry(name).loaded_folder == loads.folder:
            if _has_left_rows(run.lake, name, node):
                found[name] = RowIds()
            continue
        files = {each.digest for each in other_loads.deliveries}
        shares_topic = bool(topic_ids(loads.offset) & topic_ids(other_loads.offset))
        if other and (shares_topic or (files and (other_loads.folder == loads.folder or files & all_files))):
            try:
                if positions := matching_positions(update, run, stored_bronze(run.lake, name), where):
                    found[name] = RowIds(table_number(other), positions=positions)
            except (DefinitionError, Refused):
                if files & erased_files or (shares_topic and batches):
                    found[name] = RowIds()
    return found


def _has_left_rows(lake: Lake, dropped: str, node: Node) -> bool:
    """Whether a dropped bronze table may have left rows that an erasure from `node` does not remove by itself."""
    reached = Lineage(lake).downstream([node.name])
    for table in made_from_dropped(lake, dropped):
        if table not in reached or dropped in state_of(lake.open(table)).progress.upstream:
            return True
    return bool(stores_left(lake, dropped))
