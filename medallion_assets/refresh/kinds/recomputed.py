"""Recomputed tables: replaced from their whole inputs, whenever those or the definition have changed."""

from dataclasses import replace

from medallion_assets.refresh.kinds.derived import DerivedStrategy
from medallion_assets.refresh.kinds.keyed import KeyedStrategy
from medallion_assets.refresh.progress import Plan
from medallion_assets.refresh.state import State
from medallion_quality.rules import Result
from medallion_resources.delta.lake import Lake


class RecomputedStrategy(DerivedStrategy):
    no_replay = "is recomputed whole, so each run judges all its rows by today's rules. Run the pipeline."

    def plan_reads(self, lake: Lake, plan: Plan) -> Plan:
        node, request, progress = self.node, plan.request, plan.state.progress
        has_new_input = any(map(plan.input_changed, node.inputs)) or bool(plan.amendments)
        has_new_assets = request.upstream_assets != progress.upstream_assets
        return replace(
            plan,
            from_scratch=True,
            whole_flows=list(node.reads),
            due=request.full_refresh or plan.redefined or has_new_input or has_new_assets,
            volatile=node.fingerprint.volatile or progress.volatile,
        )


class RecomputedKeyedStrategy(RecomputedStrategy, KeyedStrategy):
    """Reads as a recomputed table does, and writes as a keyed one that starts from scratch."""

    def check_state(self, plan: Plan, state: State) -> list[Result]:
        return []
