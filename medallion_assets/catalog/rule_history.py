"""`medallion.rule_results`: a row for each rule of each update."""

import datetime as dt

import pyarrow as pa
from pyspark.sql import types as T

from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.run import Run
from medallion_assets.model.tables import HISTORY_SCHEMA
from medallion_resources.delta.update import Update, Write

RULE_RESULTS = f"{HISTORY_SCHEMA}.rule_results"

_TEXT, _COUNT = (T.StringType(), pa.string()), (T.LongType(), pa.int64())
_COLUMNS = {
    "updated_at": ((T.TimestampType(), pa.timestamp("us", "UTC")), "When the rows were judged"),
    "run_id": (_TEXT, "The Dagster run"),
    "table_name": (_TEXT, "schema.table"),
    "operation": (_TEXT, "refresh, full_refresh, backfill or replay"),
    "status": (_TEXT, "updated, or failed if nothing was committed"),
    "rule_name": (_TEXT, "The rule"),
    "action": (_TEXT, "warn, drop or fail"),
    "passed": (_COUNT, "Rows that kept the rule"),
    "failed": (_COUNT, "Rows that broke it"),
    "nulls": (_COUNT, "Those of the failed rows for which it was NULL"),
    "rejected": (_COUNT, "Those of the failed rows that this or another rule kept out of the table"),
    "rule_text": (_TEXT, "What the rule asked at the time"),
}
# Rows stored in format 1 lack these.
_NULLABLE = ("rejected", "rule_text")
_SCHEMA = T.StructType(
    [T.StructField(name, kinds[0], name in _NULLABLE, {"comment": text}) for name, (kinds, text) in _COLUMNS.items()]
)


def entries(update: Update, run: Run, node: Node, outcome: Outcome) -> list[Write]:
    """The write that records an outcome, or none if it has no rules."""
    shared = (dt.datetime.now(dt.UTC), run.id, node.name, outcome.operation, outcome.status)
    rows = []
    for result in outcome.results:
        rule = node.checks.get(result.name)
        if rule is None or rule.is_about_data:
            counts = (result.passed, result.failed, result.null, result.rejected)
            values = (*shared, result.name, result.action, *counts, rule.text if rule else None)
            rows.append(dict(zip(_COLUMNS, values, strict=True)))
    if not rows:
        return []
    table = pa.Table.from_pylist(rows, pa.schema([(name, kinds[1]) for name, (kinds, _) in _COLUMNS.items()]))
    return [Write(RULE_RESULTS, _SCHEMA, update.stage_arrow(table), description="Each rule's counts in each update")]


def record_failure(run: Run, node: Node, outcome: Outcome) -> None:
    """A failed update has no commit of its own to carry its history."""
    with Update(run.lake, RULE_RESULTS) as update:
        for write in entries(update, run, node, outcome):
            update.append(write)
