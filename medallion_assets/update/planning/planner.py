"""Planning an update of a silver or gold table. It starts no engine, so that a sensor can plan too."""

from collections.abc import Mapping
from dataclasses import replace

from medallion_assets.catalog.state import own_state
from medallion_assets.model.fingerprint import CLOCK_DEPENDENCY
from medallion_assets.model.kinds import Snapshotted
from medallion_assets.model.node import Node
from medallion_assets.model.run import RefreshRequest
from medallion_assets.update.planning.code_versions import with_code_versions
from medallion_assets.update.planning.gates import passed_inputs
from medallion_assets.update.planning.new_names import NewNames
from medallion_assets.update.planning.plan import Plan
from medallion_assets.update.planning.profiles import are_profiles_due
from medallion_assets.update.planning.snapshot_inputs import completeness_digest, quarantines_with_pending_commits
from medallion_assets.update.planning.streams import plan_streams
from medallion_assets.update.planning.upstream import Upstream
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.table_version import TableVersion


def plan_update(
    lake: Lake,
    node: Node,
    stored: TableVersion | None,
    request: RefreshRequest,
    event_logs: Mapping[str, TableVersion] | None = None,
) -> Plan:
    """Decide what the table has to read. If it `has_to_wait` for another table, the plan reads nothing.

    `event_logs` are the inputs that are not stored in the lake. Without them, their readers wait.
    """
    opened = {name: lake.open(name) for name in node.inputs} | dict(event_logs or {})
    plan = _plan_inputs(lake, node, stored, request, opened)
    kind = node.table.kind
    if plan.has_to_wait:
        return plan
    if not kind.is_incremental:
        plan = _plan_recompute(plan)
    elif isinstance(kind, Snapshotted):
        plan = _plan_snapshots(lake, plan, kind)
    else:
        plan = plan_streams(lake, plan)
    return replace(plan, due=plan.due or plan.has_other_comparison or are_profiles_due(lake, plan))


def _plan_inputs(
    lake: Lake,
    node: Node,
    stored: TableVersion | None,
    request: RefreshRequest,
    opened: Mapping[str, TableVersion | None],
) -> Plan:
    """A plan with the version of each input that the table may read, and with no rows to read yet."""
    inputs = {name: table for name, table in opened.items() if table}
    waiting = [name for name in opened if name not in inputs]
    state, code = with_code_versions(lake, node, own_state(node, stored))
    if new_names := NewNames.of(node, state.progress, inputs):  # Only until the table's next update stores them.
        state = replace(state, progress=new_names.applied_to(state.progress))

    waits_for_gate = None
    limited_by: dict[str, str] = {}
    gates = () if waiting else node.gates  # A gate cannot be consulted while an input is missing.
    for gate in gates:
        passed = passed_inputs(lake, node, gate, inputs, state)
        if passed is None:
            waits_for_gate = gate.name
            break
        limited_by |= {name: gate.name for name in inputs if passed[name] is not inputs[name]}
        inputs = passed

    upstream = Upstream.of(lake, node, inputs)
    retractions = upstream.unapplied_by(lake, node, state)
    return Plan(
        node,
        request,
        request.operation_on(node.table.kind),
        stored,
        state,
        inputs,
        waiting,
        upstream,
        retractions,
        behind=upstream.behind(lake, retractions, state),
        waits_for_gate=waits_for_gate,
        limited_by=limited_by,
        code=code,
    )


def _plan_recompute(plan: Plan) -> Plan:
    """A recomputed table is replaced whenever its inputs or its definition have changed."""
    node, request, progress = plan.node, plan.request, plan.state.progress
    has_new_input = any(map(plan.input_changed, node.inputs)) or bool(plan.retractions)
    has_new_assets = request.upstream_assets != progress.upstream_assets
    volatile = node.fingerprint.volatile or progress.volatile
    if node.table.kind.stands_for_stream:
        volatile = node.fingerprint.unknown_dependency not in (None, CLOCK_DEPENDENCY)
    return replace(
        plan,
        from_scratch=True,
        static_flows=list(node.reads),
        due=request.full_refresh or plan.redefined or has_new_input or has_new_assets or progress.has_reopened_rows,
        volatile=volatile,
    )


def _plan_snapshots(lake: Lake, plan: Plan, kind: Snapshotted) -> Plan:
    """A table of snapshots also depends on the quarantines upstream, which say whether a snapshot is complete."""
    if pending := quarantines_with_pending_commits(lake, plan):
        return replace(plan, waiting=pending)
    plan = plan_streams(lake, plan)
    if kind.input_is_one_snapshot:
        has_new_snapshot = any(map(plan.input_changed, plan.node.inputs))
        due, volatile = plan.due or has_new_snapshot, plan.node.has_snapshot_function
        return replace(plan, static_flows=list(plan.node.reads), due=due, volatile=volatile)
    digest = completeness_digest(lake, plan)
    return replace(plan, completeness_digest=digest, due=plan.due or digest != plan.state.progress.completeness_digest)
