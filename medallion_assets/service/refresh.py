"""Bringing one table up to date, whatever its kind."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from medallion_assets.catalog import integrity, last_failure
from medallion_assets.catalog.profiles.anomalies import describe_anomalies, open_anomalies
from medallion_assets.corrections import post_commit
from medallion_assets.ingest.bronze import ingest
from medallion_assets.ingest.readers import reader_of
from medallion_assets.model.kinds import Loaded
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.run import RefreshRequest, Run
from medallion_assets.service.masking.masks import mask_of
from medallion_assets.update.altering.alter import after_altering
from medallion_assets.update.marks.misspelled import with_misspelled_marks_noted
from medallion_assets.update.marks.precautions import with_precautions_noted
from medallion_assets.update.planning.signature import failure_signature
from medallion_assets.update.refresh import refresh_table
from medallion_assets.update.retries import with_retries
from medallion_assets.update.writers import evolution
from medallion_quality.rules.check_result import CheckResult
from medallion_quality.rules.stable import NO_ANOMALIES
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.update import Update
from medallion_resources.errors import STORAGE_ERRORS


def refresh(
    run: Run,
    node: Node,
    full_refresh: bool = False,
    upstream_assets: str = "",
    derives_next: bool = False,
    partitions: Sequence[str] = (),
) -> Outcome:
    """Update one table with whatever is new for it, and record a failure so that status and sensors see it.

    An error comes back as a failed outcome. `RefreshRequest` explains the arguments after `node`.
    """
    request = RefreshRequest(run.engine, full_refresh, upstream_assets, derives_next, partitions)
    kind = node.table.kind

    def operate(update: Update) -> Outcome:
        evolution.require_same_kind(node, update.before, full_refresh)
        if not full_refresh:
            integrity.require_intact(run.lake, node, thorough=False)
        if isinstance(kind, Loaded):
            return ingest(update, run, node, reader_of(node), request)
        return refresh_table(update, run, node, request)

    signature = failure_signature(run.lake, node, upstream_assets)
    outcome = with_retries(run, node, request.operation_on(kind), after_altering(run, node, request, operate))
    outcome = with_misspelled_marks_noted(run.lake, node, outcome)
    outcome = with_precautions_noted(run.lake, node, outcome)
    outcome = post_commit.run_pending_tasks(run, node, outcome)
    # Storage that cannot take this sidecar file has failed the update too, and the outcome says so.
    with contextlib.suppress(*STORAGE_ERRORS):
        last_failure.record(run, outcome, signature)
        if outcome.refresh == "full":
            post_commit.delete_unused_stores(run.lake, node)
        if node.stable and outcome.status in ("updated", "unchanged"):
            outcome = replace(outcome, results=[*outcome.results, anomalies_result(run.lake, node)])
    return outcome


def anomalies_result(lake: Lake, node: Node) -> CheckResult:
    """The result of `no_anomalies`. It counts all deliveries with open anomalies, also those of earlier updates."""
    deliveries = open_anomalies(lake, node)
    if not deliveries:
        return CheckResult(NO_ANOMALIES, "warn", passed=1)
    mask = mask_of(lake, node)
    lines = describe_anomalies(node, [delivery.masked(mask.covers) for delivery in deliveries])
    return CheckResult(NO_ANOMALIES, "warn", failed=len(deliveries), note="\n".join(lines))
