"""The tables upstream of a keyed table whose rows come as snapshots, which are full extracts of a source.

A snapshot deletes the keys that it lacks only if it is complete. It may be incomplete if a quarantine upstream holds
one of its rows, or a bronze table holds back one of its files. And a file without records can be a snapshot that lacks
every key. So a change upstream can make the table due for an update even when it has no new rows.
"""

from medallion_assets.catalog import last_failure
from medallion_assets.catalog.counts.quarantine import counts_of
from medallion_assets.catalog.quarantine import is_quarantine
from medallion_assets.catalog.state import state_of
from medallion_assets.model.fingerprint import Fingerprint
from medallion_assets.update.planning.plan import Plan, streamed_by
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import has_pending_commits
from medallion_resources.sources.files.ledger import Delivery


def completeness_digest(lake: Lake, plan: Plan) -> str:
    """A digest that changes whenever a snapshot may have become complete or incomplete, or an empty one lands."""
    own = counts_of(lake, lake.open(plan.node.quarantine_name))
    upstream = tables_upstream(lake, plan)
    quarantines = [(each.id, each.version) for name in upstream if (each := quarantine_of(lake, name))]
    files = [(file.key, file.stamp) for name in upstream for file in last_failure.held_back_files(lake, name)]
    decisions = lake.open(plan.node.fixes_name)
    empty = [(bronze, delivery.batch) for bronze, delivery in empty_deliveries(plan)]
    return Fingerprint.of(repr([own.released, decisions and decisions.version, quarantines, files, *empty])).digest


def empty_deliveries(plan: Plan) -> list[tuple[str, Delivery]]:
    """The loaded files that had no records, each with the name of its bronze table, which the table streams from."""
    streamed = sorted({read.name for read in plan.node.streams()} & plan.upstream.states.keys())
    return [
        (name, delivery)
        for name in streamed
        for delivery in plan.upstream.states[name].loads.deliveries
        if delivery.records == 0
    ]


def quarantines_with_pending_commits(lake: Lake, plan: Plan) -> list[str]:
    """The quarantines upstream that lack their table's last update, and so may lack a row of a snapshot."""
    tables = {name: lake.open(name) for name in tables_upstream(lake, plan)}
    return [f"{name}_quarantine" for name, table in tables.items() if table and has_pending_commits(table)]


def tables_upstream(lake: Lake, plan: Plan) -> list[str]:
    """The tables that the snapshots' rows have come through. Tables that are only joined on the way are left out."""
    reached = {read.name for read in plan.node.streams()}
    if not reached:
        return plan.upstream.tables
    to_visit = list(reached)
    while to_visit:
        sources = streamed_by(state_of(lake.open(to_visit.pop())))
        to_visit += sources - reached
        reached |= sources
    return sorted(reached)


def quarantine_of(lake: Lake, table: str) -> TableVersion | None:
    """A table's quarantine, if it has one. Its name has a suffix if a user's own table has the usual name."""
    name = f"{table}_quarantine"
    while (found := lake.open(name)) and not is_quarantine(found):
        name += "_auto"
    return found
