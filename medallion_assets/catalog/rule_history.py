"""The rule history: the table `medallion.rule_results`, which has a row of counts for each rule in each update."""

import datetime as dt
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import types as T

from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.run import Run
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.names import HISTORY_SCHEMA
from medallion_resources.delta.layout.renames import name_today
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import Update, Write

RULE_RESULTS = f"{HISTORY_SCHEMA}.rule_results"

_TEXT, _COUNT = (T.StringType(), pa.string()), (T.LongType(), pa.int64())
# For each column: its Spark and Arrow types, and its comment.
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
    """The write that adds an outcome's rule results to the history, as a list. It is empty if there are none."""
    now = dt.datetime.now(dt.UTC)
    rows = []
    for result in outcome.results:
        rule = node.checks.get(result.name)  # None for a constraint.
        if rule and not rule.is_about_data:
            continue
        rows.append(
            {
                "updated_at": now,
                "run_id": run.id,
                "table_name": run.lake.names.full_name(node.name),
                "operation": outcome.operation,
                "status": outcome.status,
                "rule_name": result.name,
                "action": result.action,
                "passed": result.passed,
                "failed": result.failed,
                "nulls": result.null,
                "rejected": result.rejected,
                "rule_text": rule.text if rule else None,
            }
        )
    if not rows:
        return []
    arrow_schema = pa.schema([(name, arrow_type) for name, ((_, arrow_type), _) in _COLUMNS.items()])
    files = update.stage_arrow(pa.Table.from_pylist(rows, arrow_schema))
    return [Write(RULE_RESULTS, _SCHEMA, files, description="Each rule's counts in each update")]


def entries_of(lake: Lake, history: TableVersion, table: str) -> list[dict[str, Any]]:
    """The history's rows about a table, oldest first. A row has the name that the table had when it was written."""
    name, renames = lake.names.full_name(table), lake.record.renames
    names = [name, *(each.old for each in renames)]
    rows = history.dataset().to_table(filter=pc.field("table_name").isin(names)).sort_by("updated_at").to_pylist()
    return [
        row for row in rows if name_today(renames, row["table_name"], int(row["updated_at"].timestamp() * 1e9)) == name
    ]


def record_failure(run: Run, node: Node, outcome: Outcome) -> None:
    """Add the results of a failed update to the history. That takes a commit of its own, as the update made none."""
    with Update(run.lake, RULE_RESULTS) as update:
        for write in entries(update, run, node, outcome):
            update.append(write)
