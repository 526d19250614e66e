"""Planning an incremental table: which rows its streams have gained, or that the table has to be rebuilt.

A *stream* is one incremental read of an input by one of the table's flows. The table's state has a cursor for each. A
*retraction* takes rows out of a bronze table, or brings them back, and the tables downstream have to follow it.
"""

from dataclasses import replace

from medallion_assets.catalog.state import state_of
from medallion_assets.model.errors import Refused, rebuild_remedy
from medallion_assets.model.node import Read
from medallion_assets.model.tables import Flow
from medallion_assets.update.planning.plan import Plan, stream_key
from medallion_assets.update.planning.traceability import follows_retractions, why_untraceable
from medallion_resources.delta.increments import Cursor, Increment, unread, unread_of_bronze
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.streams.change_feed import (
    FeedIncrement,
    changes_from,
)
from medallion_resources.delta.streams.commits import appended_rows, first_unread_version
from medallion_resources.delta.streams.options import PLAIN_STREAM


def plan_streams(lake: Lake, plan: Plan) -> Plan:
    """Add to the plan the new rows of each stream, the run-once flows that have not run, and whether work is due."""
    node = plan.node
    has_no_progress = plan.state.kind_name in (None, "recomputed")
    if plan.request.full_refresh or has_no_progress or _has_to_rebuild(lake, plan):
        plan = replace(plan, from_scratch=True, operation="full_refresh" if plan.state.kind else plan.operation)
    if plan.kept.has_reopened_rows:
        raise Refused(f"may still have rows with fixes that have been undone. {rebuild_remedy(node.name)}")
    increments = {}
    for flow in node.reads:
        for read in node.streams(flow):
            stream = plan.kept.streams.get(stream_key(flow, read))
            if stream is None:
                _require_really_new(plan, flow, read)
            increments[flow, read] = _new_rows(plan, read, stream.cursor if stream else None)
    once_flows = [flow for flow in node.reads if flow.once and flow.name not in plan.kept.backfilled]
    plan = replace(plan, increments=increments, static_flows=once_flows)
    due = plan.from_scratch or plan.redefined or plan.rows_read > 0 or any(map(plan.input_changed, node.compared))
    has_altered_input = any(map(plan.input_has_other_columns, node.triggering_inputs))
    has_skipped_commits = bool(plan.notes)  # The cursor has to move past those while the log still has them.
    return replace(plan, due=due or has_altered_input or has_skipped_commits or bool(plan.retractions))


def _has_to_rebuild(lake: Lake, plan: Plan) -> bool:
    """Whether an input was rebuilt, or has lost rows that cannot be followed into this table.

    Raises `Refused` if the table would have to be rebuilt and may not be.
    """
    node, reason = plan.node, None
    for flow in node.reads:
        for read in node.streams(flow):
            stream, source = plan.state.progress.streams.get(stream_key(flow, read)), plan.inputs[read.name]
            if stream and stream.cursor.table != source.id:
                # The input was dropped and made again. Its old rows may be gone, so only a person can decide.
                if not any(each.erases and each.may_rebuild for each in plan.retractions):
                    return False
                reason = f"{read.name} was dropped"
            elif stream and stream.epoch != state_of(source).epoch and not read.options.change_feed:
                reason = f"{read.name} was rebuilt"
    if reason is None:
        reason = _why_retractions_need_rebuild(lake, plan)
    if reason and not node.table.allow_full_refresh:
        raise Refused(f"cannot go on: {reason}, and it forbids a full refresh. Allow one, and run again.")
    return reason is not None


def _why_retractions_need_rebuild(lake: Lake, plan: Plan) -> str | None:
    """Why a retraction's rows cannot be found in this table, or None. Raises `Refused` if it forbids a rebuild."""
    reason = None
    for retraction in plan.retractions:
        if why := why_untraceable(lake, plan.node, retraction, plan.upstream.having(retraction)):
            reason = f"rows of {retraction.table} were removed or restored, and {why}"
            if not retraction.may_rebuild:
                raise Refused(f"cannot go on: {reason}. {rebuild_remedy(plan.node.name)}")
    return reason


def _require_really_new(plan: Plan, flow: Flow, read: Read) -> None:
    """A stream without progress is read from its start. Refuse that if it may be an old stream under a new name."""
    node = plan.node
    current = {stream_key(each, stream) for each in node.reads for stream in node.streams(each)}
    for key in plan.kept.streams:
        old_flow, _, old_read = key.rpartition("\n")
        old_input = old_read.rpartition("#")[0]
        same_flow, same_input = old_flow == flow.name, old_input == read.name
        if (same_flow and same_input) or ((same_flow or same_input) and key not in current):
            renamed = f"If {read.name} is {old_input} under a new name, give it renamed_from={old_input!r} instead."
            raise Refused(
                f"has rows that its flow {old_flow!r} took from {old_input}, and its flow {flow.name!r} would now "
                f"read {read.name} from the start, which could double them. {rebuild_remedy(node.name)}"
                + ("" if same_input else f"\n  {renamed}")
            )


def _new_rows(plan: Plan, read: Read, cursor: Cursor | None) -> Increment | FeedIncrement:
    """The rows that an input has gained since `cursor`, including rows that a retraction has brought back."""
    name, options, source = read.name, read.options, plan.inputs[read.name]
    retractions = [each for each in plan.retractions if name in plan.upstream.having(each)]
    kind = state_of(source).kind_name
    if options != PLAIN_STREAM and not (retractions and cursor and follows_retractions(read, state_of(source))):
        return _rows_of_commits(plan, read, cursor)
    if retractions and kind == "bronze" and cursor and cursor.table == source.id:
        return unread_of_bronze(source, cursor.batch or 0, [each.returned for each in retractions if each.returned])
    return unread(source, cursor, allow_our_deletes=bool(retractions) and kind == "incremental")


def _rows_of_commits(plan: Plan, read: Read, cursor: Cursor | None) -> Increment | FeedIncrement:
    """The new rows of a stream that has options, such as a change feed."""
    source, options, zone = plan.inputs[read.name], read.options, plan.node.timezone
    state = state_of(source)
    if options.change_feed and state.kind_name == "bronze":
        raise Refused(f"cannot read a change feed of {read.name}, which is bronze. Read it as a plain stream.")
    if cursor is None and options.start != "latest" and any(each.removed or each.erases for each in state.retractions):
        options = replace(options, start=None)  # The earlier commits have rows that were withdrawn or erased since.
    if options.change_feed:
        return changes_from(source, first_unread_version(source, cursor, options, zone))
    return appended_rows(source, cursor, options, zone)
