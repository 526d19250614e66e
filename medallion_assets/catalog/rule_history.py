"""The history of updates.

The table `medallion.rule_results`, or the *rule history*, has a row of counts for each rule in each update. What is
true of an update as a whole is in its *summary*, which is a part of its commit in the table's Delta log. A failed
update has no commit of its own, so its summary is in the log of the rule history.
"""

import datetime as dt
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import TypeAdapter
from pyspark.sql import types as T

from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.run import Run
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.names import HISTORY_SCHEMA
from medallion_resources.delta.layout.renames import name_today
from medallion_resources.delta.protocol.log import commit_details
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


_DESCRIPTION = "Each rule's counts in each update"
# The key of a summary in a commit's `commitInfo`.
_SUMMARY = "medallionUpdate"


@dataclass(frozen=True)
class Summary:
    """One update of one table. It is stored as JSON under the names of its fields, and holds no value from any row.

    Tables have their full names. `ended_at` is also the `updated_at` of the update's rows in the rule history.
    """

    run_id: str
    table: str
    operation: str
    status: str
    started_at: dt.datetime
    ended_at: dt.datetime
    # The name of the table's kind, such as "recomputed".
    kind: str | None = None
    inputs: list[str] = field(default_factory=list)
    # The counts of `Outcome.summary`, such as "rows_written".
    counts: dict[str, int] = field(default_factory=dict)

    @property
    def as_details(self) -> dict[str, str]:
        """The summary as the `details` of a write."""
        return {_SUMMARY: _SUMMARY_JSON.dump_json(self).decode()}


_SUMMARY_JSON = TypeAdapter(Summary)


def summary_of(run: Run, node: Node, outcome: Outcome, started: dt.datetime) -> Summary:
    """The summary of an update that ends now. Its inputs leave out the tables that load a Lakeflow query's files."""
    full_name, nodes = run.lake.names.full_name, run.pipeline.nodes
    inputs = [name for name in node.data_inputs if not (name in nodes and nodes[name].table.loads_for)]
    counts = {name: value for name, value in outcome.summary(node.table.kind).items() if isinstance(value, int)}
    return Summary(
        run_id=run.id,
        table=full_name(node.name),
        operation=outcome.operation,
        status=outcome.status,
        started_at=started,
        ended_at=dt.datetime.now(dt.UTC),
        kind=node.table.kind.name,
        inputs=[*map(full_name, inputs)],
        counts=counts,
    )


def summary_in(commit_info: Mapping[str, Any]) -> Summary | None:
    """The summary in one commit's `commitInfo`. None if the commit was not an update's."""
    return _SUMMARY_JSON.validate_json(commit_info[_SUMMARY]) if _SUMMARY in commit_info else None


def summaries_in(table: TableVersion) -> list[Summary]:
    """The summaries in a table's log, oldest first. They go back as far as the log does."""
    return [_SUMMARY_JSON.validate_json(text) for text in commit_details(table.location, _SUMMARY)]


def entries(update: Update, node: Node, outcome: Outcome, summary: Summary) -> list[Write]:
    """The write that adds an outcome's rule results to the history, as a list. It is empty if there are none."""
    rows = []
    for result in outcome.results:
        rule = node.checks.get(result.name)  # None for a constraint.
        if rule and not rule.is_about_data:
            continue
        rows.append(
            {
                "updated_at": summary.ended_at,
                "run_id": summary.run_id,
                "table_name": summary.table,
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
    return [Write(RULE_RESULTS, _SCHEMA, files, description=_DESCRIPTION)]


class RuleHistory:
    """The rule history's rows about some `tables`. All tables share its files, so those are read only once."""

    def __init__(self, lake: Lake, history: TableVersion | None, tables: Iterable[str]) -> None:
        self._full_name, self._renames = lake.names.full_name, lake.record.renames
        self._old_names = [each.old for each in self._renames]
        names = pa.array([*map(self._full_name, tables), *self._old_names], pa.string())
        is_wanted = pc.field("table_name").isin(names)
        self._rows = history.dataset().to_table(filter=is_wanted).sort_by("updated_at") if history else None

    def entries_of(self, table: str) -> list[dict[str, Any]]:
        """The rows about one of the tables, oldest first. A row has the name that the table had when it was written."""
        if self._rows is None:
            return []
        name = self._full_name(table)
        rows = self._rows.filter(pc.is_in(self._rows["table_name"], pa.array([name, *self._old_names]))).to_pylist()
        return [row for row in rows if self._name_today(row) == name]

    def _name_today(self, row: dict[str, Any]) -> str:
        return name_today(self._renames, row["table_name"], int(row["updated_at"].timestamp() * 1e9))


def record_failure(run: Run, node: Node, outcome: Outcome, started: dt.datetime) -> None:
    """Add a failed update to the history, with any rule results. That takes a commit, as the update made none."""
    summary = summary_of(run, node, outcome, started)
    with Update(run.lake, RULE_RESULTS) as update:
        (write,) = entries(update, node, outcome, summary) or [Write(RULE_RESULTS, _SCHEMA, description=_DESCRIPTION)]
        update.append(replace(write, details=summary.as_details))
