"""Withdrawing a landed file: taking its rows out of bronze and of every table downstream, and undoing that.

A corrected file can be loaded in its place, in the same commit. A *delivery* is one file as it was loaded; a file that
has grown has several. The withdrawal is stored as a *retraction* in bronze's state, which the tables downstream follow.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from medallion_assets.catalog.decisions import Decision, Decisions, Signature, decision_writes
from medallion_assets.catalog.layout.state_fields import Loads, Retraction, State
from medallion_assets.catalog.state import state_of
from medallion_assets.corrections import post_commit
from medallion_assets.corrections.bronze_rows import BronzeRemoval
from medallion_assets.corrections.naming_files import deliveries_named
from medallion_assets.corrections.picked import NOTHING_PICKED, Picked
from medallion_assets.corrections.reach import require_downstream_can_apply
from medallion_assets.corrections.replacements import Replacement
from medallion_assets.ingest.bronze import stage_batch
from medallion_assets.ingest.erasures import extend_to_replacement
from medallion_assets.ingest.files.plan import FilePlan, earlier_parts, plan_files
from medallion_assets.ingest.files.reader import FileReader
from medallion_assets.ingest.files.reasons import quote_in_reason
from medallion_assets.ingest.files.withdrawals import decisions_about, replacement_of
from medallion_assets.ingest.sources.source import Load, NothingNew
from medallion_assets.model.errors import Refused
from medallion_assets.model.kinds import Loaded
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.run import RefreshRequest, Run
from medallion_assets.update.commit import Change, commit_change
from medallion_assets.update.retries import with_retries
from medallion_resources.delta.protocol.row_ids import RowIds
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import Update
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.files.ledger import Arrival, Delivery
from medallion_resources.sources.files.loading import PlannedFile


@dataclass(frozen=True)
class Withdrawal:
    """A request to withdraw `file`, or with `undo` to bring it back.

    `replacement` is the path of a corrected file to load in its place. With `rebuild`, a table that cannot tell which
    of its rows came from the file may be rebuilt. `signature` says who asks, and why.
    """

    file: str
    replacement: str = ""
    undo: bool = False
    rebuild: bool = False
    signature: Signature = field(default_factory=Signature)
    picked: Picked = NOTHING_PICKED


def withdraw(run: Run, node: Node, request: Withdrawal) -> Outcome:
    """Change bronze in one commit. Each table downstream sees that in the state, and follows in its next update."""

    def operate(update: Update) -> Outcome:
        settings = _file_settings(node)
        load = Load(update, run, node, RefreshRequest(run.engine), state_of(update.before))
        plan = plan_files(run.lake, node.name, settings, load.state.loads)
        # Other files that have landed or changed are left for the next run.
        plan = replace(plan, survey=replace(plan.survey, held_back={}, ignored={}), mirror_is_outdated=False)
        if undoes := request.picked.undoes:
            request.picked.decisions_to_undo(Decisions.since(run.lake, node, undoes - 1), "withdraw")
        if request.undo:
            return commit_change(update, run, node, _bring_back(load, plan, request))
        named = require_loaded(node, update.before, request.file)
        request.picked.require_no_decision_since(run, node, [each.shown for each in named])
        new = Replacement.find(request.replacement, settings, plan, named[-1].key) if request.replacement else None
        outcome = commit_change(update, run, node, _take_out(load, plan, request, named, new))
        if new and not run.is_dry:
            new.land()
        return outcome

    return post_commit.run_pending_tasks(run, node, with_retries(run, node, "withdraw", operate))


def require_loaded(node: Node, stored: TableVersion | None, file: str) -> list[Delivery]:
    """Return the deliveries of a file that the table holds or, if there are none, those that were withdrawn."""
    base, loads = _file_settings(node).base, state_of(stored).loads
    found = deliveries_named(loads.deliveries, file, base) or deliveries_named(loads.withdrawn, file, base)
    if not found:
        # No similar name is suggested: among daily files, the most similar one is another day's.
        newest = ", ".join(each.shown for each in loads.deliveries[-3:])
        advice = f"The last that it has loaded: {newest}." if newest else "It has no loaded files."
        raise Refused(f"has loaded no file {file!r}. {advice}")
    return found


def _take_out(
    load: Load, plan: FilePlan, request: Withdrawal, named: Sequence[Delivery], new: Replacement | None
) -> Change:
    """Stage the withdrawal of the `named` deliveries, and the load of the `new` file if there is one."""
    update, node, loads = load.update, load.node, load.state.loads
    # A delivery that has the replacement's content stays.
    unwanted = [each for each in named if new is None or each.digest != new.digest]
    taken = [each for each in unwanted if each in loads.deliveries]
    batches_of_new = [each.batch for each in loads.deliveries if new and each.digest == new.digest]
    if not taken and (new is None or batches_of_new):
        done = f"has the content of {new.file.shown}" if new and named[0] in loads.deliveries else "is withdrawn"
        return Change(Outcome(node.name, "unchanged", "withdraw", message=f"{named[0].shown} {done} already"))

    matched = request.picked.require_same_matches((each.batch for each in taken), "deliveries")
    ids = RowIds(load.table_number, [each.batch for each in taken])
    since = min(each.loaded_at for each in named)
    retraction = Retraction(node.name, update.id, since, removed=ids, may_rebuild=request.rebuild)
    notes = require_downstream_can_apply(load.run, retraction)
    removal = BronzeRemoval.stage(update, node, ids)
    state = _with_withdrawn(removal.with_retraction(load.state, retraction), taken)
    if new:
        state = _with_replacement(state, unwanted, batches_of_new or [loads.last_batch + 1])
    shown = named[0].shown if len({each.key for each in named}) == 1 else request.file
    message = f"{shown} was withdrawn, with its {removal.count:,} row{'' if removal.count == 1 else 's'}"

    if new and not batches_of_new:
        has_erased_rows = extend_to_replacement(load.run.lake, [each.shown for each in named], new.file.shown)
        planned = PlannedFile(Arrival(new.file, new.digest), loads.last_batch + 1, load.timestamp())
        change = _stage_load(replace(load, state=state), plan, [planned], removal)
        assert change.state
        shared_columns = set(loads.latest_columns) & set(change.state.loads.latest_columns)
        if 2 * len(shared_columns) < len(loads.latest_columns):
            raise Refused(f"is left as it was: {request.replacement} lacks most of its columns. Is it the right file?")
        if has_erased_rows:
            notes.append(
                "Rows were erased from the old file. If the new file has those rows with other values, they have "
                "been loaded: run medallion erase again."
            )
        message += f", and {new.file.shown} was loaded in its place"
    else:
        change = Change(Outcome(node.name, "updated"), removal.write, state, removal.companions(update, node))
    outcome = replace(
        change.outcome,
        matched=matched,
        message=message,
        rows_removed=removal.count,
        notes=[*change.outcome.notes, *notes],
    )
    decisions = decisions_about("withdraw", taken, request.signature, new.digest if new else None)
    return _with_record(load, replace(change, outcome=outcome), decisions)


def _bring_back(load: Load, plan: FilePlan, request: Withdrawal) -> Change:
    """Stage the load of a withdrawn file, and the withdrawal of any files that replaced it."""
    update, node, loads = load.update, load.node, load.state.loads
    named = deliveries_named(loads.withdrawn, request.file, _file_settings(node).base)
    if not named:
        shown = require_loaded(node, update.before, request.file)[0].shown
        return Change(Outcome(node.name, "unchanged", "withdraw", message=f"{shown} is not withdrawn"))
    planned_files = _files_to_bring_back(plan, named)
    batches = []
    for planned in planned_files:
        batches += [*(part.batch for part in planned.earlier), planned.batch]
    returning = [each for each in named if each.batch in batches]
    recorded = Decisions.of(load.run.lake, node)
    _require_no_erasure_since(recorded, returning)

    replacements = _loaded_in_place_of(loads, recorded, returning)
    matched = request.picked.require_same_matches((each.batch for each in (*returning, *replacements)), "deliveries")
    table = load.table_number
    retraction = Retraction(
        node.name,
        update.id,
        since=min(each.loaded_at for each in (*returning, *replacements)),
        removed=RowIds(table, [each.batch for each in replacements]) if replacements else RowIds(),
        returned=RowIds(table, batches),
        may_rebuild=request.rebuild,
    )
    notes = require_downstream_can_apply(load.run, retraction)
    still_withdrawn = [each for each in loads.withdrawn if each not in returning]
    still_replaced = {batch: by for batch, by in loads.replaced_by.items() if batch not in batches}
    state = replace(load.state, loads=replace(loads, withdrawn=still_withdrawn, replaced_by=still_replaced))
    message = f"{returning[0].shown} is back"
    removal = None
    if replacements:
        removal = BronzeRemoval.stage(update, node, retraction.removed)
        state = _with_withdrawn(removal.with_retraction(state, retraction), replacements)
        state = _with_replacement(state, replacements, batches)
        message += f", in place of {' and '.join(dict.fromkeys(each.shown for each in replacements))}"
    else:
        state = replace(state, retractions=[*state.retractions, retraction])
    change = _stage_load(replace(load, state=state), plan, planned_files, removal)
    rows_removed = removal.count if removal else 0
    outcome = replace(
        change.outcome,
        matched=matched,
        message=message,
        rows_removed=rows_removed,
        notes=[*change.outcome.notes, *notes],
    )
    withdrawals = decisions_about("withdraw", replacements, request.signature)
    decisions = [*decisions_about("undo_withdraw", returning, request.signature), *withdrawals]
    return _with_record(load, replace(change, outcome=outcome), decisions)


def _files_to_bring_back(plan: FilePlan, withdrawn: Sequence[Delivery]) -> list[PlannedFile]:
    """Find the files of these deliveries. Each gets its old batch number and time, so its rows get their ids back."""
    # To the survey, a file that was removed and then put back at its path is a repeat, and not the delivery.
    matched = set(plan.survey.present.values())
    put_back = {(file.key, digest): file for file, digest in plan.survey.digests.items() if file not in matched}
    found = []
    for delivery in reversed(withdrawn):
        file = plan.survey.present.get(delivery.batch) or put_back.pop((delivery.key, delivery.digest), None)
        if file:
            arrival = Arrival(replace(file, shown=delivery.shown), delivery.digest, delivery.unpacked)
            found.append(PlannedFile.again(arrival, delivery))
    found.reverse()
    if not found:
        raise Refused(
            f"cannot bring {withdrawn[-1].shown} back: that file is gone or changed. Put it back as it was first."
        )
    found_batches = {each.batch for each in found}
    gone = [each for each in withdrawn if each.batch not in found_batches]
    return [replace(each, earlier=earlier_parts(each.arrival.file, gone)) for each in found]


def _with_withdrawn(state: State, taken: Sequence[Delivery]) -> State:
    """Return the state after these deliveries have been withdrawn."""
    loads = state.loads
    kept = [each for each in loads.deliveries if each not in taken]
    return replace(
        state,
        loads=replace(loads, deliveries=kept, withdrawn=[*loads.withdrawn, *taken]),
        newest=max((each.loaded_at for each in kept), default=None),
    )


def _with_replacement(state: State, old: Sequence[Delivery], new_batches: list[int]) -> State:
    """Record which batches replace the `old` deliveries, so that an undo can take those out again."""
    replaced_by = state.loads.replaced_by | {each.batch: new_batches for each in old}
    return replace(state, loads=replace(state.loads, replaced_by=replaced_by))


def _loaded_in_place_of(loads: Loads, decisions: Decisions, withdrawn: Sequence[Delivery]) -> list[Delivery]:
    """Return the loaded deliveries that replaced the `withdrawn` ones, or that replaced their replacements."""
    reached = {each.batch for each in withdrawn}
    # A table that was dropped has lost `replaced_by`. The record of the withdrawal still names the new file.
    digests = {replacement_of(each, decisions) for each in withdrawn if each.batch not in loads.replaced_by}
    reached |= {each.batch for each in loads.deliveries if each.digest in digests}
    while more := {new for old in reached for new in loads.replaced_by.get(old, ())} - reached:
        reached |= more
    return [each for each in loads.deliveries if each.batch in reached]


def _require_no_erasure_since(decisions: Decisions, returning: Sequence[Delivery]) -> None:
    """An erasure sees only the rows that are loaded, so it cannot keep out the rows of a withdrawn file."""
    erased_at = {each.file: each.decided_at for each in decisions.history if each.action == "erase_withdrawn"}
    for delivery in returning:
        if delivery.shown in erased_at and erased_at[delivery.shown].timestamp() * 10**6 > delivery.loaded_at:
            raise Refused(
                f"cannot bring {delivery.shown} back: rows have been erased since it was withdrawn, and it may have "
                "more of them. Take those out of the file, and land it under another name."
            )


def _stage_load(
    load: Load,
    plan: FilePlan,
    planned_files: Sequence[PlannedFile],
    removal: BronzeRemoval | None,
) -> Change:
    """Stage the load of these files as one change with the `removal`. Refuse unless every file can be loaded."""
    reader = FileReader(_file_settings(load.node))
    found = reader.read_files(load, replace(plan, loads=load.state.loads), planned_files)
    if isinstance(found, NothingNew):
        _require_none_held_back(found.report)
        raise Refused(f"is left as it was, because {planned_files[0].arrival.file.shown} is empty.")
    change = stage_batch(load, reader, found, removal.malformed if removal else None)
    _require_none_held_back(change.outcome)
    assert change.write
    return replace(change, write=removal.rows.added_to(change.write)) if removal else change


def _require_none_held_back(outcome: Outcome) -> None:
    if outcome.held_back_files:
        first = outcome.held_back_files[0]
        raise Refused(
            f"is left as it was, because {first.file} cannot be loaded: {first.reason}.",
            quotes=[quote_in_reason(first.reason)],
        )


def _with_record(load: Load, change: Change, decisions: Sequence[Decision]) -> Change:
    """Return the change as a withdrawal, which writes these decisions to the audit record in its commit."""
    companions = [*change.companions, *decision_writes(load.update, load.node, decisions)]
    return replace(change, outcome=replace(change.outcome, operation="withdraw"), companions=companions)


def _file_settings(node: Node) -> FileSettings:
    """Return the settings of the table's file source, and refuse a table that has another kind of source."""
    assert isinstance(node.table.kind, Loaded)
    source = node.table.kind.source
    if not isinstance(source, FileSettings):
        raise Refused(
            f"loads no files: its source is {source.path}. Only a file can be withdrawn. "
            "To take rows out of this table, use medallion erase."
        )
    return source
