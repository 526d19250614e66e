"""The desk, where a steward's actions are previewed, confirmed and performed, one at a time.

desk = Desk(perform)
action = desk.start(table, DismissRows(("3f2a…-7",)), by="steward")    # returns at once, while the dry run goes on
desk.action(action.id, wait=5)                                      # "ready", with the rows and what will come of them
desk.confirm(action.id, "test rows", by="steward")                     # returns at once, and is harmless to repeat
desk.action(action.id, wait=5)                                      # "done"

Actions are remembered in memory only. What they have decided is in the lake, and so is all that an undo needs.
"""

import datetime as dt
import logging
import queue
import secrets
import threading
import time
import traceback
from dataclasses import replace

from medallion_assets.catalog.erased_rows import record_files
from medallion_assets.model.errors import Refused
from medallion_assets.service.actions.performing import Case, Perform, Work
from medallion_assets.service.actions.planning import OpenTable, plan
from medallion_assets.service.actions.requests import Request
from medallion_assets.service.actions.results import Action, TableStep
from medallion_assets.service.browsing.results import Page
from medallion_assets.service.continuous.memory import MemoryGrowth
from medallion_assets.service.masking.masks import mask_of
from medallion_quality.errors import DefinitionError
from medallion_resources.errors import STORAGE_ERRORS, ResourceError

MOST_REMEMBERED = 200
MOST_WAITING = 20
# For the row ids and the sheets of all actions that have not ended.
MOST_BYTES = 256 * 2**20
PREVIEW_LASTS = dt.timedelta(hours=1)
# How often an idle worker looks for previews that have expired, and for the erasures of other processes.
_SECONDS_BETWEEN_EXPIRY_CHECKS = 5
# How long the pages of the last action stay, before a new process may forget them.
_QUIET_SECONDS = 60
_log = logging.getLogger(__name__)


class Desk:
    """Keeps the actions of one server. Threads may share it. Its worker starts with the first action."""

    def __init__(self, perform: Perform) -> None:
        self._perform = perform
        self._memory = MemoryGrowth()
        self._has_too_much_memory = False
        self._last_run_at = time.monotonic()
        self._cases: dict[str, Case] = {}
        # It guards `_cases` and every change of an action's stage, and is notified when the worker ends a run.
        self._changed = threading.Condition()
        # None tells the worker to stop.
        self._queue: queue.SimpleQueue[Case | None] = queue.SimpleQueue()
        self._worker: threading.Thread | None = None
        self._is_closed = False

    def start(self, table: OpenTable, request: Request, by: str) -> Action:
        """Pin the request to the rows that it means now, and begin its dry run. Nothing is changed in the lake.

        Raises `DefinitionError`, with a message for the steward, if the request is plainly impossible.
        """
        erasures = record_files(table.lake)
        try:
            planned = plan(table, request)
        except Refused as refusal:
            # Most refusals continue a sentence after the table's name, and some start with that name.
            predicate = str(refusal).removeprefix(f"{table.node.name} ")
            raise DefinitionError(f"{table.node.name} {predicate}") from None
        action = Action(
            secrets.token_urlsafe(16), table.node.name, planned.kind, planned.title, by, dt.datetime.now(dt.UTC)
        )
        action = replace(action, notes=planned.notes)
        with self._changed:
            if sum(case.action.is_busy for case in self._cases.values()) >= MOST_WAITING:
                raise DefinitionError(f"{MOST_WAITING} actions are waiting already. Try again when they have ended.")
            case = Case(table, action, Work(request, planned.recovery), erasures)
            self._enqueue(case)
            self._cases[action.id] = case
            self._make_room()
        return action

    def action(self, action_id: str, wait: float = 0) -> Action | None:
        """The action as it is now, or None if it is not remembered. While it is busy, wait up to `wait` seconds."""
        with self._changed:
            case = self._cases.get(action_id)
            if case is None:
                return None
            self._changed.wait_for(lambda: not case.action.is_busy, wait)
        self._expire_if_outdated(case)
        return case.action

    def confirm(self, action_id: str, reason: str, by: str) -> Action | None:
        """Have a ready action performed. Any other is returned as it is, so a double click does no harm."""
        self.action(action_id)  # Its preview may have expired.
        with self._changed:
            case = self._cases.get(action_id)
            if case and case.action.stage == "ready":
                if not reason.strip():
                    raise DefinitionError("Say why. The reason is kept in the history.")
                self._enqueue(case)
                steps = tuple(TableStep(step.table) for step in case.action.steps)
                case.action = replace(
                    case.action, stage="queued", reason=reason.strip(), confirmed_by=by, steps=steps, problem=""
                )
            return case.action if case else None

    def cancel(self, action_id: str) -> Action | None:
        """Give up an action that is ready. Any other is returned as it is."""
        with self._changed:
            case = self._cases.get(action_id)
            if case and case.action.stage == "ready":
                _forget_values(case, "")
            return case.action if case else None

    def choose(self, action_id: str, choice: int, by: str) -> Action:
        """Start a new action in place of a refused one, in the way that `Action.choices` has at this index."""
        with self._changed:
            case = self._cases.get(action_id)
            if case is None or not 0 <= choice < len(case.other_ways):
                raise DefinitionError("That choice is no longer open. Start the action again.")
            request = case.other_ways[choice]
        return self.start(case.table, request, by)

    def wants_new_process(self) -> bool:
        """Whether Sail has kept so much memory that the process should be replaced, and no steward would notice."""
        with self._changed:
            has_open_action = any(case.work for case in self._cases.values())
            is_quiet = time.monotonic() - self._last_run_at > _QUIET_SECONDS
            return self._has_too_much_memory and is_quiet and not has_open_action

    def close(self) -> None:
        """Perform the actions that are confirmed, drop the others, and stop the worker.

        A process that ends without this loses nothing either: each table's update is one commit, and the next run of
        the pipeline brings the tables downstream up to date.
        """
        with self._changed:
            self._is_closed = True
            self._queue.put(None)
        if self._worker:
            self._worker.join()

    def _enqueue(self, case: Case) -> None:
        if self._is_closed:
            raise DefinitionError("The server is stopping. Start the action again when it is back.")
        self._queue.put(case)
        if self._worker is None:
            self._worker = threading.Thread(target=self._work, name="medallion-desk", daemon=True)
            self._worker.start()

    def _work(self) -> None:
        """The worker's loop. After each run, and every few seconds without one, it expires outdated actions."""
        while self._run_next():
            with self._changed:
                cases = list(self._cases.values())
            while cases:
                self._expire_if_outdated(cases.pop())

    def _run_next(self) -> bool:
        """Make the next dry run or real run, if one is queued soon. Returns False when the desk has closed."""
        try:
            case = self._queue.get(timeout=_SECONDS_BETWEEN_EXPIRY_CHECKS)
        except queue.Empty:
            return True
        if case is None:
            return False
        with self._changed:
            is_confirmed = case.action.stage == "queued"
            if is_confirmed:
                case.action = replace(case.action, stage="running")
        try:
            if is_confirmed:
                ended = case.carry_out(self._perform)
            elif self._is_closed:
                ended = replace(case.action, stage="cancelled")
            else:
                ended = case.preview(self._perform)
        except BaseException as error:  # A user's transform may even call `sys.exit`.
            ended = _after_error(case, error)
        with self._changed:
            case.action = ended
            if ended.stage != "ready":
                case.work = None
            self._has_too_much_memory = self._memory.is_excessive_after_round()
            self._last_run_at = time.monotonic()
            self._changed.notify_all()
        return True

    def _expire_if_outdated(self, case: Case) -> None:
        """Forget an action's values if rows have been erased since it started, or if it is old."""
        try:
            erasures = record_files(case.table.lake)
        except STORAGE_ERRORS:  # This counts as a change, unless the lake had no erasures before.
            erasures = []
        with self._changed:
            if case.action.is_busy:
                return
            if erasures != case.erasures:
                case.erasures = erasures
                _forget_values(case, "Rows have been erased since this preview was made. Start the action again.")
            elif dt.datetime.now(dt.UTC) - case.action.started_at > PREVIEW_LASTS:
                _forget_values(case, "This preview is more than an hour old. Start the action again.")

    def _make_room(self) -> None:
        """Forget the oldest actions that are not busy, until the rest are within the limits."""
        for case in [each for each in self._cases.values() if not each.action.is_busy]:
            if len(self._cases) > MOST_REMEMBERED:
                del self._cases[case.action.id]
            elif case.work and sum(each.work.size for each in self._cases.values() if each.work) > MOST_BYTES:
                _forget_values(case, "This preview has made way for newer ones. Start the action again.")


def _forget_values(case: Case, why_expired: str) -> None:
    """Drop all that an action may have from rows, and cancel it if it is ready. Its counts and its undo stay."""
    action = case.action
    if action.stage == "ready":
        action = replace(action, stage="cancelled", problem=why_expired, steps=(), effect=None)
    elif action.stage == "refused":
        action = replace(action, problem="This action was refused. Start it again to see why.")
    # What an erasure says of itself quotes no row, and names the places that it cannot reach.
    if not (action.kind == "erase" and action.stage == "done"):
        action = replace(action, steps=tuple(replace(step, message="", notes=()) for step in action.steps))
    rows, erased_rows = replace(action.rows, items=()), replace(action.erased_rows, items=())
    case.action = replace(action, rows=rows, erased_rows=erased_rows, new_values={}, choices=())
    case.work, case.other_ways = None, []


def _after_error(case: Case, error: BaseException) -> Action:
    """The action after an error that is not a table's outcome. An unknown error's text may quote a row."""
    if isinstance(error, DefinitionError | ResourceError):
        problem = str(error)
    else:
        _log.error("An action failed: %s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
        text = mask_of(case.table.lake, case.table.node).text(str(error))
        problem = f"The action failed with {type(error).__name__}: {text}"
    if case.action.stage == "previewing":
        return replace(case.action, stage="refused", problem=problem, steps=())
    problem += "\nThe history says whether the decision was recorded. The next run updates the tables downstream."
    return replace(case.action, stage="failed", problem=problem, effect=None, erased_rows=Page())
