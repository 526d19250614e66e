"""What Dagster is told about a table after an operation: materializations, check evaluations, and any failure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from medallion_assets.catalog import last_failure
from medallion_assets.catalog.state import state_of
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.tables import asset_key
from medallion_assets.orchestration.assets import checks
from medallion_assets.orchestration.assets.columns import column_metadata
from medallion_assets.orchestration.runtime import dagster_internals
from medallion_assets.service.masking.masks import mask_of
from medallion_assets.service.status import TableStatus, status_of
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.errors import STORAGE_ERRORS

# A key in the metadata of a step's failure, which alerts read. For each table whose update failed, it has the rules
# that the update was `stopped_by`, and a `signature` that stays the same if the table fails in the same way again.
FAILED_TABLES = "failed_tables"
# The key in that metadata for what an erasure has left in the lake.
UNFINISHED_ERASURE = "unfinished_erasure"


@dataclass(frozen=True)
class Events:
    """A table's events. Report the materializations first, or Dagster does not link the checks to them."""

    materializations: list[dg.AssetMaterialization] = field(default_factory=list)
    evaluations: list[dg.AssetCheckEvaluation] = field(default_factory=list)
    observations: list[dg.AssetObservation] = field(default_factory=list)


def events_of(lake: Lake, node: Node, outcome: Outcome, samples: bool) -> Events:
    """The events for a table and its quarantine, after the operation that had this outcome.

    An unchanged table gets a materialization too, or Dagster would skip the assets downstream. A table whose last
    update failed gets none, and an observation with its row count if a correction has changed it. Without `samples`,
    the events have no values from rows.
    """
    if outcome.is_not_owned:
        return Events()
    try:
        stored, quarantine = lake.open(node.name), lake.open(node.quarantine_name)
        status = lake.reading_latest(lambda: status_of(lake, node, with_examples=samples))
        events = Events([], checks.evaluations(node, stored, status, outcome, samples, mask_of(lake, node)))
    except STORAGE_ERRORS:
        if outcome.status == "failed":  # The outcome's message says what is wrong with the storage.
            return Events()
        raise
    if outcome.status in ("failed", "skipped"):
        return events
    # A continuous run may report an update after the next one has failed.
    was_refreshed = outcome.status == "updated" and outcome.operation in ("refresh", "backfill")
    if stored and (was_refreshed or not status.failure):
        counts = outcome.summary(node.table.kind) | ({"note": outcome.message} if outcome.message else {})
        events.materializations.append(_materialization(lake, stored, str(state_of(stored).data_version), counts))
    elif stored and outcome.status == "updated":
        metadata = {"dagster/row_count": stored.rows, "delta_version": stored.version}
        events.observations.append(dg.AssetObservation(node.table.key, metadata=metadata))
    if stored and quarantine and node.quarantine:
        version = f"{quarantine.id}-{quarantine.version}"
        events.materializations.append(_materialization(lake, quarantine, version, _quarantine_counts(status, outcome)))
    return events


def failure_of(
    lake: Lake, failed: Sequence[Outcome], run_id: str, samples: bool, is_dry: bool = False, unfinished: str = ""
) -> dg.Failure:
    """The error that ends a step in which these tables failed. A broken rule or a wrong definition is not retried.

    `unfinished` is the message of an erasure that has left values in the lake.
    """
    tables = {}
    for outcome in failed:
        if is_dry or outcome.operation not in ("refresh", "full_refresh"):
            continue
        stopping = [result for result in outcome.results if result.stops]
        stopped_by = [{"rule": each.name, "passed": each.passed, "failed": each.failed} for each in stopping]
        tables[outcome.table] = {"signature": _signature(lake, outcome, run_id), "stopped_by": stopped_by}
    is_lasting = any(
        each.wrong_definition or each.is_not_owned or any(result.stops for result in each.results) for each in failed
    )
    messages = [each.message if samples else _without_values(each) for each in failed]
    metadata: dict[str, dg.MetadataValue[Any]] = {FAILED_TABLES: dg.MetadataValue.json(tables)}
    if unfinished:
        messages.append(unfinished)
        metadata[UNFINISHED_ERASURE] = dg.MetadataValue.text(unfinished)
    return dg.Failure("\n\n".join(messages), metadata, allow_retries=not (is_lasting or unfinished))


def log_lines(outcome: Outcome, samples: bool) -> list[str]:
    """The lines for the run's log. A failure's message is in the step's error."""
    if outcome.status == "failed":
        return []
    lines = [outcome.message, outcome.refresh_reason, *(outcome.notes if samples else ())]
    return [f"{outcome.table}: {line}" for line in lines if line]


def _without_values(failed: Outcome) -> str:
    """A message for the failure that quotes no row."""
    if failed.wrong_definition or failed.is_not_owned:
        return failed.message
    rules = ", ".join(repr(result.name) for result in failed.results if result.stops)
    where = "medallion status" if failed.operation == "refresh" else "The same on the command line"
    cause = f" on {rules}" if rules else ""
    return f"{failed.table} failed{cause}. {where} says why; samples=False keeps that out of Dagster."


def _signature(lake: Lake, outcome: Outcome, run_id: str) -> str:
    """The signature of the failure that this run has recorded in the lake, or the run's id if it has recorded none."""
    try:
        failure = last_failure.failure(lake, outcome.table)
    except STORAGE_ERRORS as error:
        return type(error).__name__
    return failure.signature if failure and failure.run_id == run_id else run_id


def _quarantine_counts(status: TableStatus, outcome: Outcome) -> dict[str, Any]:
    """The metadata of a quarantine's materialization. Its row count leaves out released and dismissed rows."""
    by_rule = {name: rule for name, rule in status.rules.items() if rule.held or rule.released}
    return {
        "dagster/row_count": status.held,
        "rows_held": status.held,
        "rows_released": status.released,
        "rows_dismissed": status.dismissed,
        "rows_written": 0 if outcome.validated_held_rows else outcome.rows_quarantined,
        "by_rule": dg.MetadataValue.json(
            {name: {"held": rule.held, "released": rule.released} for name, rule in by_rule.items()}
        ),
    }


def _materialization(
    lake: Lake, table: TableVersion, data_version: str, counts: Mapping[str, Any]
) -> dg.AssetMaterialization:
    metadata = {
        "dagster/row_count": table.rows,
        **column_metadata(lake, table),
        "dagster/uri": table.location.address,
        "delta_version": table.version,
        **counts,
    }
    tags = dagster_internals.data_version_tags(data_version)
    return dg.AssetMaterialization(asset_key(table.name), metadata=metadata, tags=tags)
