"""Threads that update several tables side by side, in the process's one Spark session."""

import contextvars
import ctypes
import queue
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Generic, Self, TypeVar

from medallion_resources.engines.engine import Engine

_Result = TypeVar("_Result")
_SECONDS_TO_STOP = 10
# How soon a waiting thread sees Ctrl-C, if the signal was delivered to another thread.
_WAIT_SECONDS = 0.1


@dataclass(frozen=True, eq=False)
class Work(Generic[_Result]):
    """Something that is ready to be done, such as the update of a table whose inputs are up to date."""

    perform: Callable[[], _Result]
    # Whether nothing else may run meanwhile.
    is_alone: bool = False
    # Work with a higher priority starts first.
    priority: int = 0


class Workers(Generic[_Result]):
    """Does up to `width` pieces of work at a time. The caller adds each piece once all that it depends on has ended.

    Work that has nothing to run beside is done in the caller's own thread. Leaving the `with` block early, as on
    Ctrl-C, interrupts the work that is still running.
    """

    def __init__(self, width: int) -> None:
        self._width = width
        self._waiting: list[Work[_Result]] = []
        self._running: set[threading.Thread] = set()
        self._ended: queue.SimpleQueue[tuple[threading.Thread, Future[_Result]]] = queue.SimpleQueue()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """An interrupted update has either committed or changed nothing, as after Ctrl-C in the main thread."""
        if not self._running:
            return
        with Engine.not_starting():  # A JVM that PySpark has launched and stopped waiting for never exits.
            for thread in self._alive():
                _raise_interrupt_in(thread)
        deadline = time.monotonic() + _SECONDS_TO_STOP
        while (alive := self._alive()) and time.monotonic() < deadline:
            Engine.cancel_queries()  # A thread sees the interrupt only when its query returns.
            alive[0].join(_WAIT_SECONDS)

    @property
    def is_busy(self) -> bool:
        """Whether any work is waiting or running."""
        return bool(self._waiting or self._running)

    def add(self, work: Work[_Result]) -> None:
        self._waiting.append(work)
        self._waiting.sort(key=lambda each: -each.priority)

    def advance(self) -> Iterator[_Result]:
        """Start all work that may start, and wait briefly. Yield the result of a piece that has ended, if one has.

        An error that the work has raised is raised here.
        """
        if self._waiting and not self._running and self._has_nothing_beside_it():
            yield self._waiting.pop(0).perform()
            return
        while self._waiting and not self._waiting[0].is_alone and len(self._running) < self._width:
            self._start(self._waiting.pop(0))
        try:
            thread, result = self._ended.get(timeout=_WAIT_SECONDS)
        except queue.Empty:
            return
        self._running.remove(thread)
        yield result.result()

    def _has_nothing_beside_it(self) -> bool:
        """Whether the first waiting piece would be the only one to run."""
        first_two = self._waiting[:2]
        return self._width == 1 or len(first_two) == 1 or any(work.is_alone for work in first_two)

    def _start(self, work: Work[_Result]) -> None:
        def perform() -> None:
            result: Future[_Result] = Future()
            try:
                result.set_result(work.perform())
            except BaseException as error:
                result.set_exception(error)
            self._ended.put((thread, result))

        context = contextvars.copy_context()
        thread = threading.Thread(target=context.run, args=[perform], name="medallion-update", daemon=True)
        self._running.add(thread)
        thread.start()

    def _alive(self) -> list[threading.Thread]:
        return [thread for thread in self._running if thread.is_alive()]


def _raise_interrupt_in(thread: threading.Thread) -> None:
    """Python gives signals only to the main thread. This function of its C API raises an error in another."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(KeyboardInterrupt))
