"""Taking turns with the process's one Spark session.

A session has one set of settings, temporary views and functions for all threads. An update of a table therefore holds
a *turn* from start to end. Updates that need the same settings hold their turns at the same time. An update that
changes the session holds its turn *alone*. Whatever an update has left in the session is removed when its turn ends.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field

_changed = threading.Condition()
# The turns that are held, followed by those that are waited for, in the order in which they were asked for.
_queue: list["Turn"] = []
_current: ContextVar["Turn | None"] = ContextVar("turn", default=None)
_users_code = threading.RLock()


class NeedsSessionAlone(BaseException):
    """An update was about to change the session while others were using it. The update has to start again, alone.

    This is no `Exception`, so that it passes through the user's code and ours without being taken for a failure.
    """


@dataclass(eq=False)
class Turn:
    """One update's use of the session. Merged pipelines have an `engine` each, and `settings` are the table's own."""

    engine: object
    settings: Mapping[str, str]
    is_alone: bool
    is_held: bool = False
    has_changed_session: bool = False
    must_start_again: bool = False
    cleanups: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)

    def goes_with(self, other: "Turn") -> bool:
        """Whether the two turns can be held at the same time."""
        return self.engine is other.engine and self.settings == other.settings and not (self.is_alone or other.is_alone)

    def at_end(self, clean_up: Callable[[], object]) -> None:
        """Call `clean_up` when the turn ends. If that fails, as when the engine has gone, the update still counts."""

        def clean_up_quietly() -> None:
            with contextlib.suppress(Exception):
                clean_up()

        self.cleanups.callback(clean_up_quietly)

    def require_alone(self) -> None:
        """Keep all other updates out until this turn ends. Raises `NeedsSessionAlone` if one is under way already."""
        with _changed:
            if any(other.is_held for other in _queue if other is not self):
                self.must_start_again = True
                raise NeedsSessionAlone
            self.is_alone = True


def current_turn() -> Turn | None:
    """The turn that this thread holds. There is none outside an update, as in a user's own asset."""
    return _current.get()


def held_turn() -> Turn | None:
    """One of the turns that any thread holds now. All of those have the same engine and settings."""
    with _changed:
        return next((turn for turn in _queue if turn.is_held), None)


@contextlib.contextmanager
def taking_turn(engine: object, settings: Mapping[str, str], is_alone: bool) -> Iterator[None]:
    """Wait until the session is free for these settings, and hold a turn within the block."""
    turn = Turn(engine, settings, is_alone)
    token = _current.set(turn)
    try:
        with _changed:
            _queue.append(turn)
            _changed.wait_for(lambda: _may_start(turn))
            turn.is_held = True
        with turn.cleanups:
            yield
    finally:
        _current.reset(token)
        with _changed:
            _queue[:] = [other for other in _queue if other is not turn]
            _changed.notify_all()


@contextlib.contextmanager
def running_users_code() -> Iterator[None]:
    """Let one thread at a time run the user's Python, which may keep state in its modules.

    The functions mostly just build queries. The engine runs those later, side by side.
    """
    with _users_code:
        try:
            yield
        finally:
            turn = current_turn()
            if turn and turn.must_start_again:  # The user's code may have caught the first one.
                raise NeedsSessionAlone


def _may_start(turn: Turn) -> bool:
    """No turn goes ahead of an earlier one that it cannot be held with, so none waits for ever."""
    others = [*_queue[: _queue.index(turn)], *(other for other in _queue if other.is_held)]
    return all(map(turn.goes_with, others))
