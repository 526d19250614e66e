"""The freshness check: whether a table's newest data is recent enough. It reads only the table's Delta log."""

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


def newest(node: Node, version: TableVersion) -> dt.datetime | None:
    """The time of the table's newest data, or None if it has no data.

    That is the greatest value of the table's freshness column. Without such a column, it is the time at which the
    newest data landed, which a later refresh does not change.
    """
    column = node.table.freshness.column if node.table.freshness else None
    if column is None:
        landed = state_of(version).newest
        return dt.datetime.fromtimestamp(landed / 1e6, dt.UTC) if landed else None
    values = [high for _, _, high in version.bounds(column)]
    instants = [dt.datetime.fromisoformat(str(value)) for value in values if value]
    zone = ZoneInfo(node.timezone)
    return max((each if each.tzinfo else each.replace(tzinfo=zone) for each in instants), default=None)


def check_age(node: Node, version: TableVersion | None) -> CheckResult | None:
    """The result of the table's freshness check, or None if the table does not say how fresh it must be."""
    if node.table.freshness is None:
        return None
    rule, allowed = node.checks[FRESH], node.table.freshness.max_age
    latest = newest(node, version) if version else None
    if latest is None:
        return CheckResult.of(rule, 1, 1, note="It has no data yet.")
    if dt.datetime.now(dt.UTC) - latest <= allowed:
        return CheckResult.of(rule, 1, 0)
    age = str(allowed).removesuffix(", 0:00:00")  # Python prints whole days as "2 days, 0:00:00".
    result = CheckResult.of(rule, 1, 1, note=f"Its newest data is more than {age} old.")
    result.hint = f"The newest is from {latest.astimezone(dt.UTC):%Y-%m-%d %H:%M:%S} UTC."
    return result


def of_all(pipeline: Pipeline, lake: Lake) -> Iterator[tuple[str, CheckResult]]:
    """Check each existing table that says how fresh it must be. A table that cannot be opened counts as stale."""
    for name, node in pipeline.nodes.items():
        try:
            version = lake.open(name) if node.table.freshness else None
            result = check_age(node, version) if version else None
        except STORAGE_ERRORS:
            result = CheckResult.of(node.checks[FRESH], 1, 1, note="It cannot be opened.")
        if result:
            yield name, result
