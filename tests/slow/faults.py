"""Stepping in between the storage steps of an update, from outside the product."""

import contextlib
import functools

import pytest
from deltalake import DeltaTable
from deltalake.table import TableAlterer

from medallion_resources.delta import commit
from medallion_resources.engine import Engine
from medallion_resources.storage import Location

STEPS = [
    (Location, "create"),
    (Location, "write_new"),
    (Location, "replace"),
    (Location, "move"),
    (Location, "delete"),
    (Engine, "write"),
    (commit, "create_table_with_add_actions"),
    (DeltaTable, "create_write_transaction"),
    (DeltaTable, "create_checkpoint"),
    (DeltaTable, "cleanup_metadata"),
    (TableAlterer, "add_columns"),
]


class Crash(BaseException):
    """No handler of ordinary errors gets to tidy up after it."""


@contextlib.contextmanager
def before_step(number, intrude=None):
    """Before storage step `number`, call `intrude`, or else crash and let no later step happen. Yields the steps."""
    seen, intruding = [], []

    def wrapped(original):
        @functools.wraps(original)
        def step(*args, **kwargs):
            if not intruding:
                seen.append(original.__name__)
                if len(seen) > number and intrude is None:
                    raise Crash
                if len(seen) == number + 1:
                    intruding.append(True)
                    intrude()
                    intruding.clear()
            return original(*args, **kwargs)

        return step

    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(Crash):
        for owner, name in STEPS:
            patch.setattr(owner, name, wrapped(getattr(owner, name)))
        yield seen
