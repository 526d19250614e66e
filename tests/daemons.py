"""Dagster's daemon and its pages, without their processes."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import dagster as dg
import pytest

from medallion_assets.orchestration.continuous import job as continuous_job
from medallion_assets.orchestration.continuous import reporting
from medallion_assets.orchestration.runtime import dagster_internals
from processes import until


class Daemon:
    """Ticks sensors as Dagster's daemon does, and runs what they ask for."""

    def __init__(self, instance):
        self.instance, self.cursors, self.defs = instance, {}, None

    def tick(self, name):
        sensor = self.defs.resolve_sensor_def(f"medallion_{name}")
        with dg.build_sensor_context(self.instance, self.cursors.get(name), definitions=self.defs) as context:
            ticked = sensor.evaluate_tick(context)
        self.cursors[name] = ticked.cursor
        return ticked

    def launch(self, name):
        """The tables that the sensor ran."""
        tables = []
        for request in self.tick(name).run_requests:
            self.run(request.job_name.removeprefix("medallion_"), request.asset_selection, request.tags)
            tables += [".".join(key.path) for key in request.asset_selection if "quarantine" not in key.path[1]]
        return tables

    @contextlib.contextmanager
    def running(self, name="continuous"):
        """Execute the run that the sensor asks for in a thread, and end it as new code does."""
        (request,) = self.tick(name).run_requests
        with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(1) as pool:
            patch.setattr(continuous_job, "_ASK_SECONDS", 0)
            patch.setattr(reporting, "_SECONDS_BETWEEN_NEWS", 0)
            # A run in this process has no code location to ask for the graph.
            graph = dagster_internals.graph_of_definitions(self.defs)
            patch.setattr(dagster_internals, "graph_of_code_location", lambda context: graph)
            # Each run in a process sets up logging anew, which deadlocks with a run that is logging in another thread.
            patch.setattr("logging.config.dictConfig", lambda settings: None)
            result = pool.submit(self.run, name, tags=request.tags)
            started = dg.RunsFilter(job_name=f"medallion_{name}", statuses=[dg.DagsterRunStatus.STARTED])
            (run,) = until(lambda: self.instance.get_runs(started) or (result.done() and result.result()), 30)
            try:
                yield run
            finally:
                self.instance.add_run_tags(run.run_id, {"medallion/outdated": run.run_id})
            assert result.result().success, [event for event in result.result().all_events if event.is_step_failure]

    def scheduled(self):
        """The assets that the schedule asks for."""
        context = dg.build_schedule_context(self.instance, repository_def=self.defs.get_repository_def())
        requests = self.defs.resolve_schedule_def("medallion_schedule").evaluate_tick(context).run_requests
        return {".".join(key.path) for request in requests for key in request.asset_selection}

    def submit(self, job, **form):
        return self.defs.resolve_job_def(f"medallion_{job}").execute_in_process(
            form, self.instance, raise_on_error=False
        )

    def check(self, table, name):
        """The evaluation that the UI shows."""
        key = dg.AssetCheckKey(dg.AssetKey(table.split(".")), name)
        return self.instance.event_log_storage.get_asset_check_execution_history(key, 1)[0].evaluation

    def metadata(self, table):
        event = self.instance.get_latest_materialization_event(dg.AssetKey(table.split(".")))
        return values(event.asset_materialization)

    def run(self, job="refresh", selection=None, tags=None):
        config = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
        job = self.defs.resolve_job_def(f"medallion_{job}")
        return job.execute_in_process(config, self.instance, raise_on_error=False, asset_selection=selection, tags=tags)


def values(event):
    return {key: value.value for key, value in event.metadata.items()}
