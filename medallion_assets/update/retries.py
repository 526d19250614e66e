"""Running an operation on a table: again if another run commits first, and with any error as a failed outcome."""

import contextlib
import datetime as dt
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from pyspark.errors import PySparkException

from medallion_assets.catalog import giving_way, rule_history
from medallion_assets.catalog.integrity import damage_behind
from medallion_assets.model.errors import NotOwned, Refused
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Operation, Outcome
from medallion_assets.model.run import Run
from medallion_assets.update.error_messages import explain, quotes_of
from medallion_assets.update.planning.code_versions import compare_edited_code
from medallion_assets.update.prepare import prepare_to_read, prepare_to_write, require_still_writable
from medallion_quality.engine_errors import Fault, fault_of
from medallion_resources.delta.update import Update
from medallion_resources.errors import STORAGE_ERRORS, Conflict

_ATTEMPTS = 5
_Result = TypeVar("_Result")


def with_retries(
    run: Run, node: Node, operation: Operation, operate: Callable[[Update], Outcome], only_reads: bool = False
) -> Outcome:
    """Call `operate` with a new update of the table, and start again whenever another run has committed meanwhile.

    There are no locks, so this is how two runs on one table take turns. An error comes back as a failed outcome.
    An operation that `only_reads` leaves the lake's record and its format as they are.
    """

    def operate_once(update: Update) -> Outcome:
        require_still_writable(run, node)
        compare_edited_code(run, node)
        return operate(update)

    started, may_write = dt.datetime.now(dt.UTC), False
    prepare = prepare_to_read if only_reads else prepare_to_write

    def open_and_operate() -> Outcome:
        with Update(run.lake, node.name, run.engine) as update:
            return _unless_overtaken(update, operate_once)

    def operate_with_retries() -> Outcome:
        if only_reads or run.is_continuous:
            return _again_after_conflict(open_and_operate)
        return _again_asking_for_turn(run, node, open_and_operate)

    try:
        _again_after_conflict(lambda: prepare(run, node))
        may_write = not only_reads
        return run.engine.in_turn(node.table.spark_settings, operate_with_retries)
    except NotOwned as refusal:
        return Outcome(node.name, "failed", operation, message=str(refusal), is_not_owned=True)
    except Exception as error:
        outcome = _failure(run, node, operation, damage_behind(run.lake, node, error) or error)
        is_failed_refresh = may_write and operation in ("refresh", "full_refresh", "backfill")
        return _recorded(run, node, outcome, started) if is_failed_refresh or outcome.results else outcome


def _again_after_conflict(attempt: Callable[[], _Result]) -> _Result:
    """Call `attempt` until no other run gets in its way. The `Conflict` of the last attempt is raised."""
    for _ in range(_ATTEMPTS - 1):
        with contextlib.suppress(Conflict):
            return attempt()
    return attempt()


def _again_asking_for_turn(run: Run, node: Node, attempt: Callable[[], Outcome]) -> Outcome:
    """As `_again_after_conflict`, but after a conflict ask any continuous run to wait until the attempts have ended."""
    has_asked = False

    def attempt_or_ask() -> Outcome:
        nonlocal has_asked
        started = dt.datetime.now(dt.UTC)
        try:
            return attempt()
        except Conflict:
            has_asked = True
            giving_way.ask_for_turn(run.lake, node.name, dt.datetime.now(dt.UTC) - started)
            raise

    try:
        return _again_after_conflict(attempt_or_ask)
    finally:
        if has_asked:
            giving_way.end_turn(run.lake, node.name)


def _unless_overtaken(update: Update, operate: Callable[[Update], Outcome]) -> Outcome:
    """Call `operate`, and raise any error as a `Conflict` if another run has updated the table meanwhile.

    That run may be the cause of the error: an erasure even deletes files that this run is reading.
    """
    try:
        return operate(update)
    except Exception as error:
        if update.is_overtaken():
            raise Conflict(f"{update.table} was updated by another run meanwhile.") from error
        raise


def _failure(run: Run, node: Node, operation: Operation, error: Exception) -> Outcome:
    """The failed outcome for an error. If rules stopped the update, it has their results."""
    message, wrong_definition = explain(node, error)
    is_from_sail = isinstance(error, PySparkException) and run.engine.is_sail
    # The message of `DIFFERS_ON_SAIL` has this advice already.
    if wrong_definition and is_from_sail and Fault.DIFFERS_ON_SAIL not in fault_of(error):
        message += "\n  Sail lacks some of Spark's SQL. If this looks right, try --engine spark."
    outcome = Outcome(
        node.name, "failed", operation, message=message, quotes=quotes_of(error), wrong_definition=wrong_definition
    )
    if not isinstance(error, Refused):
        return outcome
    return replace(outcome, results=error.results, rows_read=error.rows_read)


def _recorded(run: Run, node: Node, outcome: Outcome, started: dt.datetime) -> Outcome:
    """Add a failed update to the rule history, and return its outcome.

    If the update has rule results and the history cannot be written, the outcome's message gains a line that says so.
    """
    try:
        rule_history.record_failure(run, node, outcome, started)
    except STORAGE_ERRORS as second:
        if outcome.results:
            message = f"{outcome.message}\n  Its rule history could not be written either: {second}"
            return replace(outcome, message=message)
    return outcome
