"""Taking a delivery out of bronze and all that is downstream, swapping another in for it, and bringing it back."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from medallion_assets.catalog.decisions import Action, Decision, Decisions, Signature, decision_writes
from medallion_assets.catalog.layout.state_fields import Loads, Retraction, State
from medallion_assets.catalog.state import state_of
from medallion_assets.corrections import post_commit
from medallion_assets.corrections.bronze_rows import BronzeRemoval
from medallion_assets.corrections.naming_files import deliveries_named
from medallion_assets.corrections.reach import require_reach
from medallion_assets.corrections.replacements import Replacement
from medallion_assets.ingest.bronze import FileLoader, LoadPlan, earlier_parts
from medallion_assets.model.errors import Refused
from medallion_assets.model.kinds import Loaded
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.run import RefreshRequest, Run
from medallion_assets.update.commit import Change, commit_change
from medallion_assets.update.retries import with_retries
from medallion_quality.errors import nearest
from medallion_resources.delta.copy_on_write import CopyOnWriteDelete
from medallion_resources.delta.protocol.row_ids import RowIds, table_number
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import Update
from medallion_resources.sources.file_settings import Source
from medallion_resources.sources.files.ledger import Arrival, Delivery
from medallion_resources.sources.files.loading import PlannedFile


@dataclass(frozen=True)
class Withdrawal:
    """What to do about `file`. With `rebuild`, tables whose rows cannot be traced to it may be rebuilt."""

    file: str
    replacement: str = ""
    undo: bool = False
    rebuild: bool = False
    signature: Signature = field(default_factory=Signature)


def withdraw(run: Run, node: Node, request: Withdrawal) -> Outcome:
    """Change bronze in one commit. Each table downstream sees that in the state, and follows in its next update."""

    def operate(update: Update) -> Outcome:
        plan = FileLoader(node, _source(node)).plan(run.lake, update.before, RefreshRequest(run.engine))
        # Other files that have landed or changed are left for the next run.
        plan = replace(plan, found=replace(plan.found, held={}, ignored={}), outdated=False)
        if request.undo:
            return commit_change(update, run, node, _bring_back(update, run, node, plan, request))
        old = require_loaded(node, update.before, request.file)[-1]
        new = Replacement.find(request.replacement, _source(node), plan, old.key) if request.replacement else None
        outcome = commit_change(update, run, node, _take_out(update, run, node, plan, request, new))
        if new and not run.is_dry:
            new.land()
        return outcome

    return post_commit.finish(run, node, with_retries(run, node, "withdraw", operate))


def require_loaded(node: Node, stored: TableVersion | None, file: str) -> list[Delivery]:
    """The deliveries of a file that the table holds or, if there are none, those that were withdrawn from it."""
    base, loads = _source(node).base, state_of(stored).loads
    found = deliveries_named(loads.deliveries, file, base) or deliveries_named(loads.withdrawn, file, base)
    if not found:
        raise Refused(f"has loaded no file {file!r}. {nearest(file, [each.shown for each in loads.deliveries])}")
    return found


def _take_out(
    update: Update, run: Run, node: Node, plan: LoadPlan, request: Withdrawal, new: Replacement | None
) -> Change:
    loads, named = plan.state.loads, require_loaded(node, update.before, request.file)
    taken = [each for each in named if each in loads.deliveries and not (new and each.digest == new.digest)]
    is_new_loaded = new is None or any(each.digest == new.digest for each in loads.deliveries)
    if not taken and is_new_loaded:
        done = f"has the content of {new.file.shown}" if new and named[0] in loads.deliveries else "is withdrawn"
        return Change(Outcome(node.name, "unchanged", "withdraw", message=f"{named[0].shown} {done} already"))

    ids = RowIds(table_number(node.name), [each.batch for each in taken])
    since = min(each.loaded_at for each in named)
    retraction = Retraction(node.name, update.id, since, removed=ids, may_rebuild=request.rebuild)
    notes = require_reach(run, retraction)
    removal = BronzeRemoval.stage(update, node, ids)
    state = _without(removal.with_retraction(plan.state, retraction), taken)
    if new:
        loaded_already = [each.batch for each in loads.deliveries if each.digest == new.digest]
        old = [each for each in named if each.digest != new.digest]
        state = _noting_replacement(state, old, loaded_already or [loads.last_batch + 1])
    shown = named[0].shown if len({each.key for each in named}) == 1 else request.file
    inherited: list[Decision] = []
    message = f"{shown} was withdrawn, with its {removal.count:,} row{'' if removal.count == 1 else 's'}"
    if new and not is_new_loaded:
        now = max(time.time_ns() // 1000, (plan.state.newest or 0) + 1)
        order = PlannedFile(Arrival(new.file, new.digest), loads.last_batch + 1, now)
        erased = [each for each in Decisions.of(run.lake, node).erasures if each.file in {one.shown for one in named}]
        inherited = [replace(each, file=new.file.shown) for each in erased if each.file != new.file.shown]
        change = _load(update, run, node, replace(plan, state=state), [order], removal.malformed, inherited)
        assert change.write and change.state
        if 2 * len(set(loads.latest_columns) & set(change.state.loads.latest_columns)) < len(loads.latest_columns):
            raise Refused(f"is left as it was: {request.replacement} lacks most of its columns. Is it the right file?")
        if erased:
            notes.append("Rows were erased from the old file. Any that the new one has changed are back: erase again.")
        change = replace(change, write=removal.rows.added_to(change.write))
        message += f", and {new.file.shown} was loaded in its place"
    else:
        change = Change(Outcome(node.name, "updated"), removal.write, state, removal.companions(update, node))
    outcome = replace(
        change.outcome, message=message, rows_removed=removal.count, notes=[*change.outcome.notes, *notes]
    )
    return _recorded(update, node, replace(change, outcome=outcome), "withdraw", taken, request.signature, inherited)


def _bring_back(update: Update, run: Run, node: Node, plan: LoadPlan, request: Withdrawal) -> Change:
    """Load a withdrawn file again, and take out any that replaced it.

    The file gets the numbers and times that it had, so that its rows get their ids back.
    """
    loads = plan.state.loads
    named = deliveries_named(loads.withdrawn, request.file, _source(node).base)
    if not named:
        shown = require_loaded(node, update.before, request.file)[0].shown
        return Change(Outcome(node.name, "unchanged", "withdraw", message=f"{shown} is not withdrawn"))
    # To the survey, a file that has been put back at its path is a repeat, and not the delivery.
    taken = set(plan.found.present.values())
    put_back = {(file.key, digest): file for file, digest in plan.found.digests.items() if file not in taken}
    orders = []
    for each in reversed(named):
        if file := plan.found.present.get(each.batch) or put_back.pop((each.key, each.digest), None):
            arrival = Arrival(replace(file, shown=each.shown), each.digest, each.unpacked)
            orders.append(PlannedFile(arrival, each.batch, each.loaded_at))
    orders.reverse()
    if not orders:
        raise Refused(
            f"cannot bring {named[-1].shown} back: that file is gone or changed. Put it back as it was first."
        )
    gone = [each for each in named if each.batch not in {order.batch for order in orders}]
    orders = [replace(order, earlier=earlier_parts(order.arrival.file, gone)) for order in orders]
    batches = [batch for order in orders for batch in (*(part.batch for part in order.earlier), order.batch)]
    returning = [each for each in named if each.batch in batches]
    _require_no_erasure_since(plan.state, returning)

    replacements = _loaded_in_place_of(loads, returning)
    table = table_number(node.name)
    retraction = Retraction(
        node.name,
        update.id,
        since=min(each.loaded_at for each in (*returning, *replacements)),
        removed=RowIds(table, [each.batch for each in replacements]) if replacements else RowIds(),
        returned=RowIds(table, batches),
        may_rebuild=request.rebuild,
    )
    notes = require_reach(run, retraction)
    still_out = [each for each in loads.withdrawn if each not in returning]
    still_replaced = {batch: by for batch, by in loads.replaced_by.items() if batch not in batches}
    state = replace(plan.state, loads=replace(loads, withdrawn=still_out, replaced_by=still_replaced))
    replacement_names = list(dict.fromkeys(each.shown for each in replacements))
    if replacements:
        removal = BronzeRemoval.stage(update, node, retraction.removed)
        state = _noting_replacement(
            _without(removal.with_retraction(state, retraction), replacements), replacements, batches
        )
        change = _load(update, run, node, replace(plan, state=state), orders, removal.malformed)
        assert change.write
        message = f"{returning[0].shown} is back, in place of {' and '.join(replacement_names)}"
        outcome = replace(change.outcome, message=message, rows_removed=removal.count)
        change = replace(change, write=removal.rows.added_to(change.write))
    else:
        state = replace(state, retractions=[*state.retractions, retraction])
        change = _load(update, run, node, replace(plan, state=state), orders)
        outcome = replace(change.outcome, message=f"{returning[0].shown} is back")
    change = replace(change, outcome=replace(outcome, notes=[*outcome.notes, *notes]))
    withdrawals = [request.signature.on("withdraw", None, name) for name in replacement_names]
    return _recorded(update, node, change, "undo_withdraw", returning, request.signature, withdrawals)


def _without(state: State, taken: Sequence[Delivery]) -> State:
    """The state after these deliveries have been withdrawn."""
    loads = state.loads
    kept = [each for each in loads.deliveries if each not in taken]
    return replace(
        state,
        loads=replace(loads, deliveries=kept, withdrawn=[*loads.withdrawn, *taken]),
        newest=max((each.loaded_at for each in kept), default=None),
    )


def _noting_replacement(state: State, old: Sequence[Delivery], new_batches: list[int]) -> State:
    replaced_by = state.loads.replaced_by | {each.batch: new_batches for each in old}
    return replace(state, loads=replace(state.loads, replaced_by=replaced_by))


def _loaded_in_place_of(loads: Loads, withdrawn: Sequence[Delivery]) -> list[Delivery]:
    """The loaded deliveries that replaced these, or that replaced their replacements."""
    reached = {each.batch for each in withdrawn}
    while more := {new for old in reached for new in loads.replaced_by.get(old, ())} - reached:
        reached |= more
    return [each for each in loads.deliveries if each.batch in reached]


def _require_no_erasure_since(state: State, returning: Sequence[Delivery]) -> None:
    """An erasure sees only the rows that are loaded, so it cannot keep out those of a withdrawn file."""
    for each in returning:
        last = next((one for one in reversed(state.retractions) if each.batch in one.removed.deliveries), None)
        if last and last.erases:
            raise Refused(
                f"cannot bring {each.shown} back: rows have been erased since it was withdrawn, and it may have more "
                "of them. Take those out of the file, and land it under another name."
            )


def _load(
    update: Update,
    run: Run,
    node: Node,
    plan: LoadPlan,
    orders: Sequence[PlannedFile],
    malformed: CopyOnWriteDelete | None = None,
    decisions: Sequence[Decision] = (),
) -> Change:
    change = FileLoader(node, _source(node)).stage_orders(update, run, plan, orders, (), malformed, decisions)
    if held := change.outcome.held_files:
        raise Refused(f"is left as it was, because {held[0].file} cannot be loaded: {held[0].reason}.")
    if change.outcome.status != "updated":
        raise Refused(f"is left as it was, because {orders[0].arrival.file.shown} is empty.")
    return change


def _recorded(
    update: Update,
    node: Node,
    change: Change,
    action: Action,
    deliveries: Sequence[Delivery],
    signature: Signature,
    more: Sequence[Decision] = (),
) -> Change:
    decisions = [signature.on(action, None, shown) for shown in dict.fromkeys(each.shown for each in deliveries)]
    companions = [*change.companions, *decision_writes(update, node, [*decisions, *more])]
    return replace(change, outcome=replace(change.outcome, operation="withdraw"), companions=companions)


def _source(node: Node) -> Source:
    assert isinstance(node.table.kind, Loaded)
    return node.table.kind.source
