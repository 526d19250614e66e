"""Whether a table's newest data is recent enough, from its log alone."""

import datetime as dt
from collections.abc import Iterator
from zoneinfo import ZoneInfo

from medallion_assets.catalog.state import state_of
from medallion_assets.model.builtin_checks import FRESH
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.node import Node
from medallion_quality.rules.check_result import CheckResult
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.errors import STORAGE_ERRORS


def newest(node: Node, snapshot: TableVersion) -> dt.datetime | None:
    """When its newest data landed, which a refresh does not change, or the greatest value of its freshness column."""
    column = node.table.freshness.column if node.table.freshness else None
    if column is None:
        landed = state_of(snapshot).newest
        return dt.datetime.fromtimestamp(landed / 1e6, dt.UTC) if landed else None
    values = [high for _, _, high in snapshot.bounds(column)]
    instants = [dt.datetime.fromisoformat(str(value)) for value in values if value]
    zone = ZoneInfo(node.timezone)
    return max((each if each.tzinfo else each.replace(tzinfo=zone) for each in instants), default=None)


def check_age(node: Node, snapshot: TableVersion | None) -> CheckResult | None:
    if node.table.freshness is None:
        return None
    rule, allowed = node.checks[FRESH], node.table.freshness.max_age
    latest = newest(node, snapshot) if snapshot else None
    if latest is None:
        return CheckResult.of(rule, 1, 1, note="It has no data yet.")
    if dt.datetime.now(dt.UTC) - latest <= allowed:
        return CheckResult.of(rule, 1, 0)
    result = CheckResult.of(rule, 1, 1, note=f"Its newest data is more than {allowed} old.")
    result.hint = f"The newest is from {latest.astimezone(dt.UTC):%Y-%m-%d %H:%M:%S} UTC."
    return result


def of_all(pipeline: Pipeline, lake: Lake) -> Iterator[tuple[str, CheckResult]]:
    """The check of each table that says how fresh it must be, and exists. One that cannot be opened is stale."""
    for name, node in pipeline.nodes.items():
        try:
            snapshot = lake.open(name) if node.table.freshness else None
            result = check_age(node, snapshot) if snapshot else None
        except STORAGE_ERRORS:
            result = CheckResult.of(node.checks[FRESH], 1, 1, note="It cannot be opened.")
        if result:
            yield name, result
