"""The tag `medallion/notice`, which says in Dagster's list of runs that a green run has not done all its work.

Such a run is a dry run, or has a table that waits for a failed one, for example. It does not fail, because nothing is
wrong with the table itself, and a failure would send an alert and be tried again.
"""

import dagster as dg

from medallion_assets.model.outcome import Outcome
from medallion_assets.orchestration.runtime import dagster_internals

NOTICE_TAG = "medallion/notice"
# The run that the notice is about. Dagster copies a run's tags to a run that repeats it, and cannot remove a tag.
_ABOUT_RUN_TAG = "medallion/notice_of_run"
_NO_NOTICE = "none"
_LONGEST_NOTICE = 200

Context = dg.OpExecutionContext | dg.AssetExecutionContext


def why_no_work(outcome: Outcome) -> str:
    """Why the operation has left the table as it was, or "" if it did its work or the table was just up to date."""
    if outcome.status == "skipped":
        return f"{outcome.table} was not updated: {outcome.message}"
    if outcome.status == "unchanged" and outcome.message:
        return f"{outcome.table} is unchanged: {outcome.message}"
    return ""


def set_notice(context: Context, notice: str) -> None:
    """Give the run this notice, unless it has one already. "" only clears a notice that was copied from another run."""
    if not notice and NOTICE_TAG not in context.run.tags:
        return
    (run,) = dagster_internals.find_runs(context.instance, dg.RunsFilter(run_ids=[context.run.run_id]))
    short_id = run.run_id[:8]
    if run.tags.get(_ABOUT_RUN_TAG) == short_id and run.tags.get(NOTICE_TAG) != _NO_NOTICE:
        return
    dagster_internals.set_run_tag(context.instance, run, NOTICE_TAG, notice[:_LONGEST_NOTICE] or _NO_NOTICE)
    dagster_internals.set_run_tag(context.instance, run, _ABOUT_RUN_TAG, short_id)
