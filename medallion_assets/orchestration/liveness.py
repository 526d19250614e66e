"""Which runs are alive. One whose process was killed would stay "started" for ever, so ours give a sign of life."""

import contextlib
import threading
import time
from collections.abc import Iterator

import dagster as dg

# Holds the run's own id while it beats, so that a re-execution, which inherits tags, does not seem to.
_BEATING = "medallion/heartbeat"
_BEAT_SECONDS = 20
_DEAD_SECONDS = 180
_Status = dg.DagsterRunStatus
_UNFINISHED = [_Status.QUEUED, _Status.NOT_STARTED, _Status.STARTING, _Status.STARTED, _Status.CANCELING]


@contextlib.contextmanager
def heartbeat(instance: dg.DagsterInstance | None, run: dg.DagsterRun | None) -> Iterator[None]:
    """Keep renewing the time at which the run was last updated. Setting a tag does that."""
    if instance is None or run is None or instance.is_ephemeral:
        yield
        return
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(_BEAT_SECONDS):
            with contextlib.suppress(Exception):  # Dagster's storage may be back by the next beat.
                instance.add_run_tags(run.run_id, {_BEATING: run.run_id})

    instance.add_run_tags(run.run_id, {_BEATING: run.run_id})
    thread = threading.Thread(target=beat, name="medallion-heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        instance.add_run_tags(run.run_id, {_BEATING: "ended"})


def live_runs(instance: dg.DagsterInstance) -> list[dg.DagsterRun]:
    """The unfinished runs, without those that have long been silent. One whose heartbeat has stopped is failed.

    A silent run with no heartbeat may be in a long step of the user's own. Running beside it is safe.
    """
    live = []
    for record in instance.get_run_records(dg.RunsFilter(statuses=_UNFINISHED)):
        run, silence = record.dagster_run, time.time() - record.update_timestamp.timestamp()
        if silence < _DEAD_SECONDS or run.status == _Status.QUEUED:
            live.append(run)
        elif run.tags.get(_BEATING) == run.run_id:
            instance.report_run_failed(run, f"Its process has given no sign of life for {silence:.0f} seconds.")
    return live
