"""Telling live runs from dead ones.

A run whose process was killed would stay "started" in Dagster for ever, and sensors would keep waiting for it. So each
of our runs has a heartbeat: a thread that keeps writing the present time into a tag of the run.

No time here is taken from the columns of Dagster's table of runs. Those columns have no time zone, and a Postgres
server fills them in its own zone, so they can be hours off.
"""

import contextlib
import threading
import time
from collections.abc import Iterator, Mapping

import dagster as dg

from medallion_assets.orchestration.runtime import dagster_internals

# Holds the run's id and the time of its last beat. A re-execution inherits the tag, which then has another run's id.
_HEARTBEAT_TAG = "medallion/heartbeat"
_BEAT_SECONDS = 20
_DEAD_SECONDS = 180
# A run cannot beat before its process exists, which may take a new node and the pull of an image.
_LONGEST_START_SECONDS = 3600
_Status = dg.DagsterRunStatus
_UNFINISHED = [_Status.QUEUED, _Status.NOT_STARTED, _Status.STARTING, _Status.STARTED, _Status.CANCELING]


@contextlib.contextmanager
def heartbeat(instance: dg.DagsterInstance | None, run: dg.DagsterRun | None) -> Iterator[None]:
    """Keep writing the present time into a tag of the run, until the block ends."""
    if instance is None or run is None or dagster_internals.is_ephemeral(instance):
        yield
        return
    ended = threading.Event()

    def beat() -> None:
        dagster_internals.set_run_tag(instance, run, _HEARTBEAT_TAG, f"{run.run_id} {int(time.time())}")

    def keep_beating() -> None:
        while not ended.wait(_BEAT_SECONDS):
            with contextlib.suppress(Exception):  # Dagster's storage may be back by the next beat.
                beat()

    beat()
    thread = threading.Thread(target=keep_beating, name="medallion-heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        dagster_internals.set_run_tag(instance, run, _HEARTBEAT_TAG, "ended")


def live_runs(instance: dg.DagsterInstance, tags: Mapping[str, str] | None = None) -> list[dg.DagsterRun]:
    """The unfinished runs with these `tags`, without those that have long neither beaten nor logged an event.

    A silent run whose heartbeat has stopped is marked as failed. A silent run that has no heartbeat is only left out:
    it may be in a long step of the user's own, and it is safe to run beside it.
    """
    live = []
    for run in dagster_internals.find_runs(instance, dg.RunsFilter(statuses=_UNFINISHED, tags=tags)):
        if run.status == _Status.QUEUED:
            live.append(run)
            continue
        last_beat = _last_beat(run)
        # A run that has not started has events too, because Dagster logs the assets that a new run plans.
        silence = time.time() - max(last_beat or 0, dagster_internals.last_event_time(instance, run))
        allowed_silence = _LONGEST_START_SECONDS if run.status == _Status.STARTING else _DEAD_SECONDS
        if silence < allowed_silence:
            live.append(run)
        elif last_beat is not None:
            reason = f"Its process has sent no heartbeat for {silence:.0f} seconds."
            dagster_internals.mark_run_failed(instance, run, reason)
    return live


def _last_beat(run: dg.DagsterRun) -> float | None:
    """When the run last beat, in seconds since 1970. None if it has no heartbeat."""
    run_id, _, seconds = run.tags.get(_HEARTBEAT_TAG, "").partition(" ")
    return float(seconds) if run_id == run.run_id and seconds.isdigit() else None
