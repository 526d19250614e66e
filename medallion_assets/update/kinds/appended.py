"""Incremental tables: each flow reads the rows that its streams have gained, and the kept ones are appended."""

from dataclasses import replace

from medallion_assets.catalog.layout.state_fields import CODE, State
from medallion_assets.catalog.state import state_of
from medallion_assets.model.builtin_checks import DEFINITION_UNCHANGED
from medallion_assets.model.errors import Refused, rebuild_remedy
from medallion_assets.model.node import Read
from medallion_assets.model.tables import Flow
from medallion_assets.update.inputs.removals import why_untraceable
from medallion_assets.update.kinds.derived import DerivedStrategy
from medallion_assets.update.planning.plan import Plan, stream_key
from medallion_quality.rules.check_result import CheckResult
from medallion_resources.delta.increments import Cursor, Increment, unread, unread_of_bronze
from medallion_resources.delta.lake import Lake


class AppendedStrategy(DerivedStrategy):
    def plan_reads(self, lake: Lake, plan: Plan) -> Plan:
        node = self.node
        has_no_progress = plan.state.kind_name in (None, "recomputed")
        if plan.request.full_refresh or has_no_progress or self._has_to_rebuild(lake, plan):
            plan = replace(plan, from_scratch=True, operation="full_refresh" if plan.state.kind else plan.operation)
        increments = {}
        for flow in node.reads:
            for read in node.streams(flow):
                stream = plan.kept.streams.get(stream_key(flow, read))
                if stream is None:
                    self._require_independent(plan, flow, read)
                increments[flow, read] = _unread(plan, read.name, stream.cursor if stream else None)
        backfills = [flow for flow in node.reads if flow.once and flow.name not in plan.kept.backfilled]
        plan = replace(plan, increments=increments, static_flows=backfills)
        due = plan.from_scratch or plan.redefined or plan.rows_read > 0 or any(map(plan.input_changed, node.compared))
        return replace(plan, due=due or bool(plan.retractions))

    def check_state(self, plan: Plan, state: State) -> list[CheckResult]:
        name = self.node.name
        edited = {part for earlier in state.progress.validated_by for part in plan.edited_since(earlier)}
        if "transform" in edited:
            edited.discard(CODE)  # They are the same edit.
        note = (
            f"Older rows were judged before a change to its {' and '.join(sorted(edited))}. "
            f"To judge the quarantined ones again: medallion replay PIPELINE {name}. "
            f"To judge all of them again, with a full refresh: medallion run PIPELINE --full-refresh {name}"
        )
        return [
            CheckResult.of(self.node.checks[DEFINITION_UNCHANGED], 1, int(bool(edited)), note=note if edited else "")
        ]

    def _has_to_rebuild(self, lake: Lake, plan: Plan) -> bool:
        """Whether an input has started afresh, or has lost rows that cannot be followed into this table."""
        node, reason = self.node, None
        for flow in node.reads:
            for read in node.streams(flow):
                stream, source = plan.state.progress.streams.get(stream_key(flow, read)), plan.inputs[read.name]
                if stream and stream.cursor.table != source.id:
                    return False  # Its history may be gone, so only a person can decide to rebuild from it.
                if stream and stream.epoch != state_of(source).epoch:
                    reason = f"{read.name} was rebuilt"
        for retraction in plan.retractions if reason is None else ():
            through = plan.upstream.having(retraction) & plan.state.progress.inputs.keys()
            if why := why_untraceable(lake, node, node.accepted_store, retraction, through):
                reason = f"rows of {retraction.table} were taken out or brought back, and {why}"
                if not retraction.may_rebuild:
                    raise Refused(f"cannot go on: {reason}. {rebuild_remedy(node.name)}")
        if reason and not node.table.allow_full_refresh:
            raise Refused(f"cannot go on: {reason}, and it forbids a full refresh. Allow one, and run again.")
        return reason is not None

    def _require_independent(self, plan: Plan, flow: Flow, read: Read) -> None:
        """A stream without progress is read from its start. If it only replaces another, that would double rows."""
        current = {stream_key(each, stream) for each in self.node.reads for stream in self.node.streams(each)}
        for key in plan.kept.streams:
            old_flow, _, old_read = key.rpartition("\n")
            old_input = old_read.rpartition("#")[0]
            same_flow, same_input = old_flow == flow.name, old_input == read.name
            if (same_flow and same_input) or ((same_flow or same_input) and key not in current):
                raise Refused(
                    f"has rows that its flow {old_flow!r} took from {old_input}, and its flow {flow.name!r} would now "
                    f"read {read.name} from the start, which could double them. {rebuild_remedy(self.node.name)}"
                )


def _unread(plan: Plan, name: str, cursor: Cursor | None) -> Increment:
    source = plan.inputs[name]
    retractions = [each for each in plan.retractions if name in plan.upstream.having(each)]
    kind = state_of(source).kind_name
    if retractions and kind == "bronze" and cursor and cursor.table == source.id:
        return unread_of_bronze(source, cursor.batch or 0, [each.returned for each in retractions if each.returned])
    return unread(source, cursor, is_pruned=bool(retractions) and kind == "incremental")
