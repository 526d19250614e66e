"""How a run asks a continuous run to leave a table alone for a moment.

A correction starts again whenever another run commits first. Where a continuous run commits more often than a
correction takes, the correction would never get through. The request is no lock: it expires by itself, and what is
committed is right whether or not it is heeded.
"""

import contextlib
import datetime as dt

from medallion_assets.catalog.layout.sidecar_fields import WaitingRun
from medallion_assets.catalog.sidecars import WAITING_RUN
from medallion_resources.delta.lake import Lake
from medallion_resources.errors import STORAGE_ERRORS

_SHORTEST = dt.timedelta(seconds=30)
# A run that is killed cannot take its request back, and then holds the table up for at most this long.
_LONGEST = dt.timedelta(minutes=5)


def ask_for_turn(lake: Lake, table: str, lost_attempt: dt.timedelta) -> None:
    """Ask for enough time to repeat an attempt that took this long."""
    until = dt.datetime.now(dt.UTC) + min(max(_SHORTEST, 3 * lost_attempt), _LONGEST)
    with contextlib.suppress(*STORAGE_ERRORS):
        WAITING_RUN.write(lake, table, WaitingRun(until))


def end_turn(lake: Lake, table: str) -> None:
    with contextlib.suppress(*STORAGE_ERRORS):
        WAITING_RUN.clear(lake, table)


def is_another_runs_turn(lake: Lake, table: str) -> bool:
    try:
        waiting = WAITING_RUN.read(lake, table)
    except STORAGE_ERRORS:  # The update will meet the same error, and report it.
        return False
    return waiting is not None and dt.timedelta(0) < waiting.until - dt.datetime.now(dt.UTC) <= _LONGEST
