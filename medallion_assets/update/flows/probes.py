"""Counting the values that a query has silently made NULL, as `try_cast` does with text that it cannot convert.

A query comes with a warning for this, and with *probes*: side queries that return one row for each such value.
"""

from collections.abc import Sequence

from pyspark.sql import functions as F

from medallion_assets.model.node import Node
from medallion_assets.model.tables import Probe
from medallion_assets.update.flows.evaluation import Transformed
from medallion_quality.rules.check_result import CheckResult
from medallion_quality.spelling import counted
from medallion_resources.engines.frames import union


def count(node: Node, transformed: Transformed, rows_read: int) -> list[CheckResult]:
    """The result of each check that the table's queries bring with them."""
    found = _count_probes(transformed.probes)
    results = []
    for name in {rule.name for flow in node.flows for rule in flow.query.checks}:
        failed, example = found.get(name, (0, None))
        result = CheckResult.of(node.checks[name], max(rows_read, failed), failed)
        if failed:
            result.hint = f"{name}: {counted(failed, 'value')} such as {str(example)[:60]!r} became NULL"
        results.append(result)
    return results


def _count_probes(probes: Sequence[Probe]) -> dict[str, tuple[int, str | None]]:
    """By the name of each check: how many values its probes found, and an example. One engine job counts all."""
    if not probes:
        return {}
    rows = union([probe.rows.select(F.lit(probe.check).alias("check"), "value") for probe in probes])
    totals = rows.groupBy("check").agg(F.count(F.lit(1)), F.min("value")).collect()
    return {name: (count, example) for name, count, example in totals}
