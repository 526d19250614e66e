"""Event logs as the inputs of a table.

An event log is not stored. For the time of one update, its rows are put into a Delta table among that update's staged
files. The table's query then reads it like any table that another tool keeps.
"""

from medallion_assets.catalog.events.event_log import event_rows
from medallion_assets.catalog.events.finding import is_event_log, tables_in_log
from medallion_assets.model.errors import Refused
from medallion_assets.model.node import Node
from medallion_assets.model.run import Run
from medallion_resources.delta.layout.folders import TableFolders
from medallion_resources.delta.protocol.delta_rs import create_from_rows
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import Update


def stage_event_logs(update: Update, run: Run, node: Node) -> dict[str, TableVersion]:
    """Return each event log that the table reads, as it is now, by its name."""
    logs = {}
    for name in node.inputs:
        if not is_event_log(run.lake, run.pipeline, name):
            continue
        if any(read.name == name for read in node.streams()):
            raise Refused(f"reads the event log {name} as a stream. Make it a materialized view, and read all of it.")
        location = update.scratch()
        create_from_rows(location, event_rows(run.lake, tables_in_log(run.lake, name)))
        logs[name] = TableVersion(name, TableFolders.at_path(location), run.lake.names)
    return logs
