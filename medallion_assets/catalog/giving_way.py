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

_SHORTEST_TURN = dt.timedelta(seconds=30)
# A run that is killed cannot take its request back, and then holds the table up for at most this long.
_LONGEST_TURN = dt.timedelta(minutes=5)


def ask_for_turn(lake: Lake, table: str, lost_attempt: dt.timedelta) -> None:
    """Ask continuous runs to leave the table alone, for long enough to repeat an attempt that was overtaken."""
    until = dt.datetime.now(dt.UTC) + min(max(_SHORTEST_TURN, 3 * lost_attempt), _LONGEST_TURN)
    with contextlib.suppress(*STORAGE_ERRORS):
        WAITING_RUN.write(lake, table, WaitingRun(until))


def end_turn(lake: Lake, table: str) -> None:
    """Let continuous runs update the table again. If this fails, the request expires by itself."""
    with contextlib.suppress(*STORAGE_ERRORS):
        WAITING_RUN.clear(lake, table)


def is_another_runs_turn(lake: Lake, table: str) -> bool:
    """Whether a continuous run should leave the table alone for now."""
    try:
        waiting = WAITING_RUN.read(lake, table)
    except STORAGE_ERRORS:  # The update will meet the same error, and report it.
        return False
    if waiting is None:
        return False
    time_left = waiting.until - dt.datetime.now(dt.UTC)
    # No run asks for more than the longest turn, so such a request comes from a computer whose clock is wrong.
    return dt.timedelta(0) < time_left <= _LONGEST_TURN
