"""The update pipeline: the one way in which rows get into a silver or gold table, or into its quarantine."""

from dataclasses import dataclass, replace

from medallion_assets.model.outcome import Outcome
from medallion_assets.update.commit import Change, commit_change
from medallion_assets.update.flows.evaluation import Transformed
from medallion_assets.update.groups.changed_groups import ChangedGroups
from medallion_assets.update.marks.recording import forget_replaced_rows, record_lineage
from medallion_assets.update.profiling.comparing import compare_with_history, require_no_anomalies
from medallion_assets.update.profiling.step import Profiled, profile_deliveries, stored_profiles
from medallion_assets.update.read import Batch, read
from medallion_assets.update.transform import transform
from medallion_assets.update.validate import Validated, validate
from medallion_assets.update.work import HeldRows, Partitions, Work
from medallion_assets.update.write import write


@dataclass(frozen=True)
class PipelineResult:
    """What an update has done or, if it did not commit, would do.

    A caller that has asked for no commit can look at `transformed` and `change`, and then commit the change itself.
    """

    outcome: Outcome
    transformed: Transformed
    change: Change


def update_table(work: Work) -> PipelineResult:
    """Take the rows in the work's scope into their table or its quarantine, in one commit.

    No reader sees anything before the commit. A rule that fails the update raises `Refused`, and nothing is stored.
    """
    batch = read(work)
    transformed = transform(work, batch)
    validated = validate(work, batch, transformed)
    if work.node.has_snapshot_function:  # It reads for itself, so its rows could not be counted before.
        batch = replace(batch, rows_read=validated.rows.rows)
    profiled = _profile(work, batch, validated)
    change = write(work, batch, transformed, validated)
    # This builds the queries again, which may replace a temporary view. So it comes after all rows are staged.
    if work.commits:
        has_rejected_rows = bool(validated.rows.rejected)
        record_lineage(work.update, work.run, work.plan, transformed.given_inputs, has_rejected_rows)
    if change.state:
        change = replace(change, state=profiled.stored_in(work.update, change.state))
    outcome = commit_change(work.update, work.run, work.node, change) if work.commits else change.outcome
    if work.commits and _replaces_all_rows(work):
        forget_replaced_rows(work.update, work.run, work.plan, transformed.given_inputs)
    return PipelineResult(outcome, transformed, change)


def _replaces_all_rows(work: Work) -> bool:
    if isinstance(work.scope, HeldRows | Partitions | ChangedGroups):
        return False
    return work.plan.request.full_refresh or not work.node.table.kind.is_incremental


def _profile(work: Work, batch: Batch, validated: Validated) -> Profiled:
    """The table's profiles after this update, with their anomalies.

    A replay, a fix or a backfill handles only some of a delivery's rows, so it leaves the stored profiles as they are.
    """
    if isinstance(work.scope, HeldRows | Partitions):
        return stored_profiles(work.run, work.plan)
    lake, node, staged = work.run.lake, work.node, validated.rows.table
    profiled = profile_deliveries(work.run, work.plan, staged, is_partial=isinstance(work.scope, ChangedGroups))
    if node.stable is None:
        return profiled
    settings = node.stable.settings_for(batch.inputs.resolver, staged.validated.columns.names)
    profiled = compare_with_history(lake, node, profiled, settings)
    if node.stable.can_stop:
        require_no_anomalies(lake, node, profiled, validated.results, batch.rows_read)
    return profiled
