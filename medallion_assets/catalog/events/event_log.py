"""The rows of an event log, in the schema that Databricks documents.

Databricks' words differ from ours. Its *update* is one run of a pipeline, and each table's part in that is a *flow*.
A run that has written two tables gives these events:

    create_update, update_progress (RUNNING),
    for each table: flow_definition, flow_progress (STARTING), flow_progress (COMPLETED or FAILED),
    update_progress (COMPLETED or FAILED)

No event has a value from a row. That is why a failure's own message is left out.
"""

import datetime as dt
import json
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from medallion_assets.catalog.events.history import PastUpdate, updates_of
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.names import split_catalog
from medallion_resources.pyspark_internals import from_arrow_schema

# The fields that only Databricks can fill, such as `cluster_id`, are NULL. They are there for queries that name them.
_ORIGIN_TEXTS = (
    "pipeline_id pipeline_name pipeline_type update_id request_id flow_id flow_name dataset_name catalog_name "
    "schema_name table_name table_id materialization_name cloud region cluster_id maintenance_id"
).split()
_ORIGIN = [(name, pa.string()) for name in _ORIGIN_TEXTS] + [
    (name, pa.int64()) for name in ("org_id", "user_id", "batch_id")
]
_DATA_PLANE_ID = pa.struct([("instance", pa.string()), ("seq_no", pa.int64())])
_EXCEPTION = pa.struct([("class_name", pa.string()), ("message", pa.string())])
_ARROW_SCHEMA = pa.schema(
    [
        ("id", pa.string()),
        ("sequence", pa.struct([("data_plane_id", _DATA_PLANE_ID), ("control_plane_seq_no", pa.int64())])),
        ("origin", pa.struct(_ORIGIN)),
        ("timestamp", pa.timestamp("us", "UTC")),
        ("message", pa.string()),
        ("level", pa.string()),
        ("maturity_level", pa.string()),
        ("error", pa.struct([("fatal", pa.bool_()), ("exceptions", pa.list_(_EXCEPTION))])),
        ("details", pa.string()),
        ("event_type", pa.string()),
    ]
)
SCHEMA = from_arrow_schema(_ARROW_SCHEMA)
# Queries find the latest event by its time. So events that happen at the same moment are set this far apart, in order.
_STEP = dt.timedelta(microseconds=1)
_FLOW_TYPES = {"bronze": "APPEND", "incremental": "APPEND", "keyed": "CHANGE", "recomputed": "MATERIALIZED_VIEW"}
_EPOCH = dt.datetime.fromtimestamp(0, dt.UTC)


@dataclass(frozen=True)
class _Event:
    """One event. Its `details` are what the column of that name has under the key `event_type`."""

    event_type: str
    timestamp: dt.datetime
    origin: dict[str, Any]
    message: str
    details: dict[str, Any]
    is_error: bool = False

    def as_row(self) -> dict[str, Any]:
        microseconds = (self.timestamp - _EPOCH) // _STEP
        data_plane_id = {"instance": "execution", "seq_no": microseconds}
        return {
            "id": _stable_id(self.origin["update_id"], self.message, str(microseconds)),
            "sequence": {"data_plane_id": data_plane_id, "control_plane_seq_no": microseconds},
            "origin": self.origin,
            "timestamp": self.timestamp,
            "message": self.message,
            "level": "ERROR" if self.is_error else "INFO",
            "maturity_level": "STABLE",
            "error": {"fatal": True, "exceptions": [{"message": self.message}]} if self.is_error else None,
            "details": json.dumps({self.event_type: self.details}),
            "event_type": self.event_type,
        }


def event_rows(lake: Lake, tables: Sequence[str]) -> Any:
    """The events about the tables with these full names, as an Arrow table, oldest first."""
    by_run: dict[tuple[str, str], list[PastUpdate]] = defaultdict(list)
    for update in updates_of(lake, tables):
        pipeline_id = lake.record.tables[update.table].owner or ""
        by_run[pipeline_id, update.summary.run_id].append(update)
    events = [event for (owner, run_id), run in by_run.items() for event in _events_of_run(lake, owner, run_id, run)]
    events.sort(key=lambda event: event.timestamp)
    return pa.Table.from_pylist([event.as_row() for event in events], _ARROW_SCHEMA)


def _events_of_run(lake: Lake, pipeline_id: str, run_id: str, updates: Sequence[PastUpdate]) -> Iterator[_Event]:
    # One run may cover several pipelines, and each has an update of its own.
    update_id = _stable_id(pipeline_id, run_id)
    known = lake.record.pipelines.get(pipeline_id)
    origin = {
        "pipeline_id": pipeline_id,
        "pipeline_name": known and (known.latest.name or Path(known.latest.path).stem),
        "pipeline_type": "WORKSPACE",
        "update_id": update_id,
        "request_id": run_id,
    }
    summaries = sorted((each.summary for each in updates), key=lambda summary: summary.ended_at)
    started = min(each.started_at for each in summaries)
    is_full_refresh = all(each.operation == "full_refresh" for each in summaries)
    created = {"cause": "API_CALL", "full_refresh": is_full_refresh}
    subject = f"Update {update_id[:6]}"
    yield _Event("create_update", started - 4 * _STEP, origin, f"{subject} started.", created)
    yield _Event("update_progress", started - 3 * _STEP, origin, f"{subject} is RUNNING.", {"state": "RUNNING"})

    for update in updates:
        yield from _events_of_table(lake, origin, update)

    # If Dagster has retried a table, only the last attempt counts.
    last_status = {each.table: each.status for each in summaries}
    has_failed = "failed" in last_status.values()
    state = "FAILED" if has_failed else "COMPLETED"
    ended = summaries[-1].ended_at + _STEP
    yield _Event("update_progress", ended, origin, f"{subject} is {state}.", {"state": state}, has_failed)


def _events_of_table(lake: Lake, run_origin: dict[str, Any], update: PastUpdate) -> Iterator[_Event]:
    summary, name = update.summary, _with_catalog(lake, update.table)
    catalog, rest = split_catalog(name)
    schema, _, table = rest.partition(".")
    origin = run_origin | {
        "flow_id": _stable_id(name),
        "flow_name": name,
        "dataset_name": name,
        "catalog_name": catalog,
        "schema_name": schema,
        "table_name": table,
    }
    if summary.kind:
        definition = {
            "output_dataset": name,
            "input_datasets": [{"name": _with_catalog(lake, each)} for each in summary.inputs],
            "flow_type": _FLOW_TYPES[summary.kind],
        }
        yield _Event("flow_definition", summary.started_at - 2 * _STEP, origin, f"Flow '{name}' defined.", definition)
    starting = {"status": "STARTING"}
    yield _Event("flow_progress", summary.started_at - _STEP, origin, f"Flow '{name}' is STARTING.", starting)

    has_failed = summary.status == "failed"
    progress: dict[str, Any] = {"status": "FAILED" if has_failed else "COMPLETED"}
    if summary.counts and not has_failed:
        progress["metrics"] = _metrics(update)
    if update.rule_results:
        progress["data_quality"] = _data_quality(update, name)
    message = _failure_message(update, name) if has_failed else f"Flow '{name}' has COMPLETED."
    yield _Event("flow_progress", summary.ended_at, origin, message, progress, has_failed)


def _metrics(update: PastUpdate) -> dict[str, int]:
    counts = update.summary.counts
    metrics = {"num_output_rows": counts["rows_written"]}
    if "rows_superseded" in counts:  # Only a table with keys has that count.
        metrics["num_upserted_rows"] = counts["rows_written"]
    if "rows_deleted" in counts:
        metrics["num_deleted_rows"] = counts["rows_deleted"]
    return metrics


def _data_quality(update: PastUpdate, dataset: str) -> dict[str, Any]:
    expectations = [
        {"name": row["rule_name"], "dataset": dataset, "passed_records": row["passed"], "failed_records": row["failed"]}
        for row in update.rule_results
    ]
    # A row may break several rules, so the rule results alone do not say how many rows were dropped.
    return {"dropped_records": update.summary.counts.get("rows_quarantined"), "expectations": expectations}


def _failure_message(update: PastUpdate, name: str) -> str:
    broken = [repr(row["rule_name"]) for row in update.rule_results if row["action"] == "fail" and row["failed"]]
    cause = f" on the expectation {', '.join(broken)}" if broken else ""
    return f"Flow '{name}' has FAILED{cause}. While it does, medallion status says why."


def _with_catalog(lake: Lake, full_name: str) -> str:
    """A table's name with its catalog, as in `main.sales.orders`. The name stays as it is if no catalog is known."""
    catalog = lake.names.catalog_holding(full_name)
    return f"{catalog}.{split_catalog(full_name)[1]}" if catalog else full_name


def _stable_id(*parts: str) -> str:
    """A UUID that is the same each time that the log is derived."""
    return str(uuid.uuid5(uuid.NAMESPACE_OID, "\n".join(parts)))
