"""The deliveries for which a table's check `no_anomalies` fails, and the lines that tell a user about them.

A delivery's anomalies are *open* until a person accepts the delivery. They also end when the delivery is withdrawn, or
is found normal after a full refresh or an edit of the settings.
"""

from collections.abc import Sequence
from dataclasses import replace

from medallion_assets.catalog.profiles.acceptances import acceptances
from medallion_assets.catalog.profiles.store import Profiles
from medallion_assets.catalog.sidecars import BLOCKED_DELIVERIES
from medallion_assets.model.errors import bronze_command
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import AnomalousDelivery
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.storage.recent import Recent

_MOST_SHOWN = 10
# The deliveries with anomalies in each file of profiles, oldest first. Such a file never changes.
_in_file: Recent[list[AnomalousDelivery]] = Recent(512)


def open_anomalies(lake: Lake, node: Node) -> list[AnomalousDelivery]:
    """The published deliveries that have anomalies and that nobody has accepted, oldest first. They are not masked."""
    if node.stable is None:
        return []
    table = lake.open(node.name)
    found = _with_anomalies(table)
    # Another run's commit may have deleted a file of profiles before it was read.
    while table and len(found) < _number_with_anomalies(table) and not table.is_latest():
        table = lake.open(node.name)
        found = _with_anomalies(table)
    accepted = acceptances(lake, node) if found else {}
    return [each for each in found if each.id not in accepted]


def blocked_deliveries(lake: Lake, node: Node) -> list[AnomalousDelivery]:
    """The deliveries whose anomalies have stopped the table's last update, unless they have been accepted since."""
    stored = BLOCKED_DELIVERIES.read(lake, node.name) if node.stable and node.stable.can_stop else None
    if stored is None:
        return []
    accepted = acceptances(lake, node)
    return [each for each in stored.deliveries if each.id not in accepted]


def describe_anomalies(node: Node, deliveries: Sequence[AnomalousDelivery], with_values: bool = True) -> list[str]:
    """A line for each of the newest deliveries, and then the commands that a user can go on with."""
    if not deliveries:
        return []
    lines = [each.summary(with_values=with_values) for each in deliveries[-_MOST_SHOWN:]]
    if earlier := len(deliveries) - len(lines):
        lines.append(f"Earlier deliveries with anomalies: {earlier:,}. medallion status --json lists them all.")
    return [
        *lines,
        f"If a delivery is right, accept it: medallion accept PIPELINE {node.name} FILE --reason TEXT",
        f"If it is wrong, take it back: {bronze_command('withdraw', node.bronze_sources, 'FILE')}",
    ]


def _number_with_anomalies(table: TableVersion) -> int:
    return sum(file.with_anomalies for file in Profiles.of(table).index.files)


def _with_anomalies(table: TableVersion | None) -> list[AnomalousDelivery]:
    profiles, found = Profiles.of(table), []
    for file in (each for each in profiles.index.files if each.with_anomalies):
        key = (profiles.folders and profiles.folders.restricted.address, file.name)
        deliveries = _in_file.get(key)
        if deliveries is None:
            newest_first = replace(profiles, parts=[file]).newest_first(has_anomalies=True)
            deliveries = [AnomalousDelivery(each.id, each.profile.delivery, each.anomalies) for each in newest_first]
            deliveries.reverse()
            if len(deliveries) == file.with_anomalies:  # Otherwise the file could not be read.
                _in_file.put(key, deliveries)
        found += deliveries
    return found
