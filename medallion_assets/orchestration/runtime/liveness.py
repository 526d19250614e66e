"""Which runs are alive. One whose process was killed would stay "started" for ever, so ours give a sign of life.

No time here is taken from the columns of Dagster's table of runs. Those have no zone, and a Postgres server fills them
in its own, so they can be hours off.
"""

import contextlib
import threading
import time
from collections.abc import Iterator

import dagster as dg

# Holds the run's id and the time of its last beat. The id tells it from the tag that a re-execution inherits.
_HEARTBEAT_TAG = "medallion/heartbeat"
_BEAT_SECONDS = 20
_DEAD_SECONDS = 180
# A run cannot beat before its process exists, which may take a new node and the pull of an image.
_LONGEST_START_SECONDS = 3600
_Status = dg.DagsterRunStatus
_UNFINISHED = [_Status.QUEUED, _Status.NOT_STARTED, _Status.STARTING, _Status.STARTED, _Status.CANCELING]


@contextlib.contextmanager
def heartbeat(instance: dg.DagsterInstance | None, run: dg.DagsterRun | None) -> Iterator[None]:
    """Keep writing the present time into a tag of the run."""
    if instance is None or run is None or instance.is_ephemeral:
        yield
        return
    ended = threading.Event()

    def beat() -> None:
        instance.add_run_tags(run.run_id, {_HEARTBEAT_TAG: f"{run.run_id} {int(time.time())}"})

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
        instance.add_run_tags(run.run_id, {_HEARTBEAT_TAG: "ended"})


def live_runs(instance: dg.DagsterInstance) -> list[dg.DagsterRun]:
    """The unfinished runs, without those that have long been silent. One whose heartbeat has stopped is failed.

    A silent run with no heartbeat may be in a long step of the user's own. Running beside it is safe.
    """
    live = []
    for run in instance.get_runs(dg.RunsFilter(statuses=_UNFINISHED)):
        if run.status == _Status.QUEUED:
            live.append(run)
            continue
        last_beat = _last_beat(run)
        silence = time.time() - max(last_beat or 0, _last_event(instance, run))
        if silence < (_LONGEST_START_SECONDS if run.status == _Status.STARTING else _DEAD_SECONDS):
            live.append(run)
        elif last_beat is not None:
            instance.report_run_failed(run, f"Its process has given no sign of life for {silence:.0f} seconds.")
    return live


def _last_beat(run: dg.DagsterRun) -> float | None:
    """When the run last beat, in seconds since 1970. None if it has no heartbeat."""
    run_id, _, seconds = run.tags.get(_HEARTBEAT_TAG, "").partition(" ")
    return float(seconds) if run_id == run.run_id and seconds.isdigit() else None


def _last_event(instance: dg.DagsterInstance, run: dg.DagsterRun) -> float:
    """When the run last logged an event, in seconds since 1970. Creating a run logs the assets that it plans."""
    records = instance.get_records_for_run(run.run_id, limit=1, ascending=False).records
    return records[0].timestamp if records else 0
