"""The checks that queries bring themselves, such as that try_cast made no value NULL."""

from collections.abc import Sequence

from pyspark.sql import functions as F

from medallion_assets.model.node import Node
from medallion_assets.model.tables import Probe
from medallion_assets.update.flows.evaluation import Transformed
from medallion_quality.rules.check_result import CheckResult
from medallion_quality.spelling import counted
from medallion_resources.engines.frames import union


def count(node: Node, evaluated: Transformed, rows_read: int) -> list[CheckResult]:
    """One job counts what all the probes look for."""
    found = _counts(evaluated.probes)
    results = []
    for name in {rule.name for flow in node.flows for rule in flow.query.checks}:
        failed, example = found.get(name, (0, None))
        result = CheckResult.of(node.checks[name], max(rows_read, failed), failed)
        if failed:
            result.hint = f"{name}: {counted(failed, 'value')} such as {str(example)[:60]!r} became NULL"
        results.append(result)
    return results


def _counts(probes: Sequence[Probe]) -> dict[str, tuple[int, str | None]]:
    """For each check, how many rows it found, and an example."""
    if not probes:
        return {}
    rows = union([probe.rows.select(F.lit(probe.check).alias("check"), "value") for probe in probes])
    totals = rows.groupBy("check").agg(F.count(F.lit(1)), F.min("value")).collect()
    return {name: (count, example) for name, count, example in totals}
