"""Stepping in between the storage steps of an update, from outside the product."""

import contextlib
import functools
import shutil
import threading

import pytest
from deltalake import DeltaTable
from deltalake.table import TableAlterer

from harness import DEEP, Yard
from medallion_assets.update import prepare
from medallion_resources.delta import commit
from medallion_resources.delta.protocol import delta_rs
from medallion_resources.engines import turns
from medallion_resources.engines.engine import Engine
from medallion_resources.storage.location import Location

STEPS = [
    (Location, "create"),
    (Location, "write_new"),
    (Location, "replace"),
    (Location, "move"),
    (Location, "copy"),
    (Location, "delete"),
    (Engine, "write"),
    (delta_rs, "create_table_with_add_actions"),
    (DeltaTable, "create_write_transaction"),
    (DeltaTable, "create_checkpoint"),
    (DeltaTable, "cleanup_metadata"),
    (TableAlterer, "add_columns"),
]
COMMITS = ("create_table_with_add_actions", "create_write_transaction", "write_new")


class Crash(BaseException):
    """No handler of ordinary errors gets to tidy up after it."""


@contextlib.contextmanager
def as_another_process():
    """A rival stands for another process, so it waits for none of the locks that a paused update holds in this one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(turns, "_queue", [])
        patch.setattr(prepare, "_preparing_lake", threading.Lock())
        patch.setattr(commit, "_committing", {})
        yield


@contextlib.contextmanager
def before_each_step(callback):
    """Call `callback` with the number of each storage step, before that step. Yields the names of the steps so far.

    The steps that the callback takes itself are not counted.
    """
    seen, in_callback = [], []

    def wrapped(original):
        @functools.wraps(original)
        def step(*args, **kwargs):
            if not in_callback:
                seen.append(original.__name__)
                in_callback.append(True)
                try:
                    with as_another_process():
                        callback(len(seen) - 1)
                finally:
                    in_callback.clear()
            return original(*args, **kwargs)

        return step

    with pytest.MonkeyPatch.context() as patch:
        for owner, name in STEPS:
            patch.setattr(owner, name, wrapped(getattr(owner, name)))
        yield seen


@contextlib.contextmanager
def crash_before_step(number):
    """Crash before this storage step, and let no later step happen."""

    def crash(current):
        if current >= number:
            raise Crash

    with contextlib.suppress(Crash), before_each_step(crash):
        yield


def copy_of(yard, name):
    return Yard(shutil.copytree(yard.folder, yard.folder.with_name(f"{yard.folder.name}-{name}")))


def crash_states(start, action, every_step=DEEP):
    """The yards that a crash of `action` can leave. It runs once, and its yard is copied before its storage steps.

    Steps between two commits differ only in the files that no log names yet. Unless `every_step` is wanted, the last
    of them, which has the most such files, stands for all.
    """
    yard, states = copy_of(start, "crashing"), {}

    def keep(number):
        state = number if every_step else _what_recovery_reads(yard)
        if state in states:
            shutil.rmtree(states[state].folder)
        states[state] = copy_of(yard, f"crash-{number}")

    with before_each_step(keep):
        action(yard)
    assert len(states) > 1
    return list(states.values())


def _what_recovery_reads(yard):
    """The log entries, the sidecar files and the landed files."""
    sidecars = [path for path in yard.lake.glob("_restricted/*/*/_medallion/*.json.gz") if not path.name[0].isdigit()]
    paths = [*yard.lake.rglob("_delta_log/*.json"), *sidecars, *yard.folder.glob("landing/*/*")]
    return frozenset((path, path.stat().st_mtime_ns) for path in paths)


def steps_to_interrupt(yard, action, every_step=DEEP):
    """Do `action`, and return the numbers of its storage steps, or only those at the boundaries of the protocol.

    Those are its first step, the commit that decides, and the step after that commit.
    """
    with before_each_step(lambda _: None) as steps:
        action(yard)
    deciding = next(number for number, name in enumerate(steps) if name in COMMITS)
    return range(len(steps)) if every_step else sorted({0, deciding, deciding + 1})


def raced_states(start, action, rival, every_step=DEEP):
    """The yards in which `action` has been done, and `rival` has run before one of its storage steps."""
    for number in steps_to_interrupt(copy_of(start, "alone"), action, every_step):
        yard = copy_of(start, f"race-{number}")
        with before_each_step(lambda step, number=number, yard=yard: step == number and rival(yard)) as steps:
            action(yard)
        assert len(steps) > number
        yield yard
