"""The entry to every change of a table. A fault becomes a failed outcome with a message, never a stack."""

import contextlib
from collections.abc import Callable

from deltalake.exceptions import DeltaError
from py4j.protocol import Py4JError
from pyspark.errors import AnalysisException, PySparkException

from medallion_assets.model.graph import Node
from medallion_assets.model.origin import raised_at
from medallion_assets.operations.withdraw import withdraw
from medallion_assets.quarantine.replay import replay
from medallion_assets.refresh import gate, history, progress
from medallion_assets.refresh.derivation import derive
from medallion_assets.refresh.kinds.loaded import ingest
from medallion_assets.refresh.outcome import Operation, Outcome, Refused, Run, rebuild_remedy
from medallion_assets.refresh.state import StoredKind, own_state
from medallion_quality.errors import DefinitionError, ShapeError, engine_message, is_syntax_error
from medallion_resources.delta.update import Update
from medallion_resources.errors import STORAGE_ERRORS, Conflict, ResourceError, SourceRewritten

_ATTEMPTS = 5


def refresh(
    run: Run, node: Node, full_refresh: bool = False, upstream_assets: str = "", derives_next: bool = False
) -> Outcome:
    """`derives_next` says that the run goes on to a table that reads this one."""

    def operate(update: Update) -> Outcome:
        _require_own(update, node, full_refresh)
        if node.table.source:
            outcome = ingest(update, run, node, full_refresh, derives_next)
        else:
            plan = progress.plan(run.lake, node, own_state(node, update.before), full_refresh, upstream_assets)
            outcome = Outcome(node.name, "unchanged", "full_refresh" if plan.rebuilds or full_refresh else "refresh")
            if plan.waiting:
                return Outcome(node.name, "skipped", message=f"waiting for {', '.join(plan.waiting)} to be loaded")
            if plan.due or plan.volatile:
                outcome.status = "updated"
                derive(update, run, plan, outcome)
        if outcome.status == "unchanged":
            gate.label(update.before, node)
        return outcome

    return _attempt(run, node, "full_refresh" if full_refresh else "refresh", operate)


def replay_quarantine(run: Run, node: Node, dry_run: bool = False) -> Outcome:
    def operate(update: Update) -> Outcome:
        if node.table.source:
            raise Refused(
                "is bronze: its quarantine holds unreadable records. Withdraw the file, or use a full refresh."
            )
        if not node.table.incremental:
            raise Refused("is recomputed whole, so each run judges all its rows by today's rules. Run the pipeline.")
        _require_own(update, node, False)
        outcome = Outcome(node.name, "unchanged", "replay", message="nothing is in quarantine")
        plan = progress.plan(run.lake, node, own_state(node, update.before))
        if plan.waiting:
            raise Refused(f"cannot be replayed without {', '.join(plan.waiting)}.")
        replay(update, run, plan, outcome, dry_run)
        return outcome

    return _attempt(run, node, "replay", operate)


def withdraw_file(run: Run, node: Node, file: str) -> Outcome:
    def operate(update: Update) -> Outcome:
        outcome = Outcome(node.name, "unchanged", "withdraw")
        withdraw(update, run, node, file, outcome)
        return outcome

    return _attempt(run, node, "withdraw", operate)


def explain(node: Node, error: Exception) -> tuple[str, bool]:
    """The message for a fault, and whether the definitions are to blame."""
    table, place = node.table, raised_at(error)
    match error:
        case Refused():
            return f"{node.name} {error}", False
        case DefinitionError() | ShapeError():
            named = str(error) if str(error).startswith(node.name) else f"{table}: {error}"
            return named, isinstance(error, DefinitionError)
        case SourceRewritten():
            return f"{node.name} cannot tell which rows are new: {error}. {rebuild_remedy(node.name)}", False
        case ResourceError():
            return f"{node.name} was not updated: {error}", False
        case PySparkException() | Py4JError():
            message = engine_message(error)
            wrong = is_syntax_error(error) or (isinstance(error, AnalysisException) and "PATH_NOT_FOUND" not in message)
            if "Cannot cast string" in message:
                message += ". Use try_cast to get NULL instead, and a drop rule to quarantine the row."
            return f"{node.name} ({place or table.origin}) failed: {message}", wrong
        case OSError() | DeltaError() if place is None:
            return f"{node.name} could not use its storage: {' '.join(str(error).split())}", False
    if place is None:
        raise error
    return f"{node.name} ({place}) failed: {type(error).__name__}: {error}", False


def _attempt(run: Run, node: Node, operation: Operation, operate: Callable[[Update], Outcome]) -> Outcome:
    try:
        for _ in range(_ATTEMPTS - 1):
            with contextlib.suppress(Conflict), Update(run.lake, node.name) as update:
                return operate(update)
        with Update(run.lake, node.name) as update:
            return operate(update)
    except Exception as error:
        outcome = Outcome(node.name, "failed", operation)
        outcome.message, outcome.wrong_definition = explain(node, error)
        if outcome.wrong_definition and isinstance(error, PySparkException) and str(run.engine) == "sail":
            outcome.message += "\n  Sail lacks some of Spark's SQL. If this looks right, try --engine spark."
        if isinstance(error, Refused):
            outcome.results, outcome.rows_read = error.results, error.rows_read
            try:
                history.record_failure(run, node, outcome)
            except STORAGE_ERRORS as second:
                outcome.message += f"\n  Its rule history could not be written either: {second}"
        return outcome


def _require_own(update: Update, node: Node, full_refresh: bool) -> None:
    """Rows that this definition did not make are replaced only on request."""
    stored, wanted = own_state(node, update.before).kind, StoredKind.of(node.table)
    replaces = full_refresh or (wanted.name == "recomputed" and stored not in (None, wanted))
    if update.before and replaces and not node.table.allow_full_refresh:
        raise Refused(
            "forbids a full refresh (allow_full_refresh=False, or pipelines.reset.allowed). Nothing was changed."
        )
    if full_refresh or update.before is None or stored == wanted:
        return
    if stored is None and update.before.rows:
        raise Refused(
            f"is in the lake already, with rows that no pipeline wrote. Rename it here. Or: {rebuild_remedy(node.name)}"
        )
    if stored and ("recomputed" not in (stored.name, wanted.name) or "bronze" in (stored.name, wanted.name)):
        raise Refused(
            f"was {stored} and is now {wanted}, which its stored rows cannot follow. {rebuild_remedy(node.name)}"
        )
