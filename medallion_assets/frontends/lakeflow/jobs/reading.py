"""Reads the jobs of the bundles that a pipeline's tables were loaded from."""

import graphlib
from collections.abc import Iterator, Sequence
from typing import cast, get_args

from medallion_assets.frontends.lakeflow.jobs import values
from medallion_assets.frontends.lakeflow.jobs.triggers import triggers_of
from medallion_assets.frontends.lakeflow.jobs.values import Settings
from medallion_assets.frontends.yaml_files import as_list
from medallion_assets.model.bundles.bundle import Bundle
from medallion_assets.model.bundles.jobs import CannotRun, Job, RunIf, RunJob, Task, UpdatePipeline, Work
from medallion_assets.model.graph import Pipeline
from medallion_quality.errors import DefinitionError, nearest

_MAIL_EVENTS = ("on_start", "on_success", "on_failure")
# For `max_retries: -1`, which has no end on Databricks. A broken rule fails each attempt, so a run here has to end.
_RETRIES_WITHOUT_LIMIT = 3


def jobs_of(pipeline: Pipeline) -> tuple[Job, ...]:
    """The jobs of the pipeline's bundles, without those that run only pipelines which were not loaded."""
    keys = [key for bundle in pipeline.bundles for key in bundle.jobs]
    shared_keys = {key for key in keys if keys.count(key) > 1}
    return tuple(job for bundle in pipeline.bundles for job in _JobReader(pipeline, bundle, shared_keys).jobs())


def pipelines_of_job(bundle: Bundle, key: str) -> list[str]:
    """The keys of the bundle's pipelines that this job names, itself or through the jobs that it runs."""
    if key not in bundle.jobs:
        known = nearest(key, bundle.jobs) if bundle.jobs else f"{bundle.file.name} has no jobs."
        raise DefinitionError(f"There is no job {key!r}. {known}")
    jobs = [key]
    for job in jobs:  # The list grows by the jobs that each one runs.
        jobs += {each for each in _ids(bundle.jobs[job], "job_id") if each in bundle.jobs and each not in jobs}
    named = {each for job in jobs for each in _ids(bundle.jobs[job], "pipeline_id")}
    return [pipeline for pipeline in bundle.pipelines if pipeline in named]


class _JobReader:
    """Reads the jobs of one bundle. A job whose key another bundle has too is called `<bundle>_<target>_<key>`."""

    def __init__(self, pipeline: Pipeline, bundle: Bundle, shared_keys: set[str]) -> None:
        self._pipeline = pipeline
        self._bundle = bundle
        self._tables = {key: pipeline.tables_of(bundle, key) for key in bundle.pipelines}
        self._names = {
            key: f"{bundle.name}_{bundle.target}_{key}" if key in shared_keys else key for key in bundle.jobs
        }

    def jobs(self) -> list[Job]:
        jobs = [self._job(key, ()) for key in self._bundle.jobs]
        is_all_loaded = all(self._tables.values())
        return [job for job in jobs if job.tasks and (job.tables or job.named_tables or is_all_loaded)]

    def _job(self, key: str, callers: tuple[str, ...]) -> Job:
        """Read a job. `callers` are the jobs that are being read, each of which runs the next."""
        place = self._bundle.place_of("resources", "jobs", key)
        try:
            settings = values.mapping(self._bundle.jobs[key], key)
            written = [values.mapping(each, "a task") for each in values.items(settings, "tasks")]
            tasks = [self._task(key, number, each, callers) for number, each in enumerate(written)]
            description = settings.get("description")
            pipeline_ids = _ids(written, "pipeline_id")
            return Job(
                key=self._names[key],
                description=description.strip() if isinstance(description, str) else "",
                tasks=_in_order(tasks),
                triggers=triggers_of(self._bundle, key),
                max_concurrent_runs=values.whole_number(settings, "max_concurrent_runs", 1),
                recipients=_recipients(settings),
                named_tables=frozenset(name for each in pipeline_ids for name in self._tables.get(each, ())),
            )
        except DefinitionError as error:
            if error.has_location:
                raise
            raise DefinitionError(f"{place}: in the job {key}, {error}", has_location=True) from None

    def _task(self, job_key: str, number: int, settings: Settings, callers: tuple[str, ...]) -> Task:
        before = [values.mapping(each, "an item of depends_on") for each in values.items(settings, "depends_on")]
        if_false = [each for each in before if values.choice(each, "outcome", ["true", "false"]) == "false"]
        retries = values.whole_number(settings, "max_retries", 0, least=-1)
        return Task(
            job_key=self._names[job_key],
            key=values.text(settings, "task_key"),
            place=self._bundle.place_of("resources", "jobs", job_key, "tasks", number, "task_key"),
            work=self._work(settings, (*callers, job_key)),
            depends_on=tuple(dict.fromkeys(values.text(each, "task_key") for each in before)),
            if_false=tuple(values.text(each, "task_key") for each in if_false),
            run_if=cast(RunIf, values.choice(settings, "run_if", get_args(RunIf))),
            is_disabled=values.flag(settings, "disabled"),
            retries=_RETRIES_WITHOUT_LIMIT if retries == -1 else retries,
            retry_seconds=values.whole_number(settings, "min_retry_interval_millis", 0) / 1000,
        )

    def _work(self, task: Settings, callers: tuple[str, ...]) -> Work:
        kinds = [key for key in task if key.endswith("_task")]
        try:
            if kinds == ["pipeline_task"]:
                return self._update(values.mapping(task["pipeline_task"], "pipeline_task"))
            if kinds == ["run_job_task"]:
                return self._run_job(values.mapping(task["run_job_task"], "run_job_task"), callers)
        except DefinitionError as error:
            if error.has_location:
                raise
            return CannotRun(str(error).rstrip("."))
        return CannotRun(f"it is a {' and a '.join(kinds) or 'task of an unknown kind'}")

    def _update(self, settings: Settings) -> Work:
        key = values.text(settings, "pipeline_id")
        if key not in self._tables:
            return CannotRun(_unknown_id("pipeline", key))
        if not self._tables[key]:
            return CannotRun(f"its pipeline {key} was not loaded")
        if others := [name for name in settings if name not in ("pipeline_id", "full_refresh") and settings[name]]:
            return CannotRun(f"pipeline_task.{others[0]} is not supported")
        tables = tuple(self._tables[key])
        if not values.flag(settings, "full_refresh"):
            return UpdatePipeline(tables)
        return UpdatePipeline(tables, self._resettable(tables))

    def _resettable(self, tables: Sequence[str]) -> tuple[str, ...]:
        """The tables that a full refresh of their pipeline rebuilds.

        As on Databricks, a table with `pipelines.reset.allowed=false` is only updated. So is the bronze table that
        loads its files.
        """
        nodes = [self._pipeline.nodes[name] for name in tables]
        kept = [node for node in nodes if not node.table.allow_full_refresh]
        readers = {node.name for node in kept} | {view.name for node in kept for view in node.views}
        return tuple(node.name for node in nodes if node.name not in readers and node.table.loads_for not in readers)

    def _run_job(self, settings: Settings, callers: tuple[str, ...]) -> Work:
        key = values.text(settings, "job_id")
        if key not in self._bundle.jobs:
            return CannotRun(_unknown_id("job", key))
        if key in callers:
            place, circle = self._bundle.place_of("resources", "jobs", key), " -> ".join((*callers, key))
            raise DefinitionError(f"{place}: these jobs run each other in a circle: {circle}.", has_location=True)
        if values.mapping(settings.get("pipeline_params"), "pipeline_params").get("full_refresh"):
            return CannotRun("run_job_task.pipeline_params is not supported")
        return RunJob(self._job(key, callers))


def _unknown_id(kind: str, written: str) -> str:
    """Why a task cannot run the pipeline or job with this id, and how to say which of the bundle's is meant."""
    advice = f"if it is one of the bundle's {kind}s, say which with --var resources.{kind}s.KEY.id={written}"
    return f"its {kind} has the id {written}, which only a workspace knows ({advice})"


def _in_order(tasks: Sequence[Task]) -> tuple[Task, ...]:
    """The tasks, each after those that it depends on."""
    by_key: dict[str, Task] = {}
    for task in tasks:
        if by_key.setdefault(task.key, task) is not task:
            raise DefinitionError(f"two tasks have the key {task.key}. Rename one.")
    for task in tasks:
        if missing := next((key for key in task.depends_on if key not in by_key), None):
            raise DefinitionError(f"{task.key} depends on {missing}, which is no task. {nearest(missing, by_key)}")
    try:
        order = graphlib.TopologicalSorter({task.key: task.depends_on for task in tasks}).static_order()
        return tuple(by_key[key] for key in order)
    except graphlib.CycleError as error:
        raise DefinitionError(f"these tasks depend on each other in a circle: {' -> '.join(error.args[1])}.") from None


def _ids(setting: object, key: str) -> Iterator[str]:
    """Each value of a key such as `pipeline_id` in the setting, at any depth, as inside a `for_each_task`."""
    if isinstance(setting, dict):
        if isinstance(setting.get(key), str):
            yield setting[key]
        setting = list(setting.values())
    if isinstance(setting, list):
        for inner in setting:
            yield from _ids(inner, key)


def _recipients(job: Settings) -> dict[str, tuple[str, ...]]:
    """The addresses for each event. One that only Databricks knows, such as the present user's, is left out."""
    notifications = job.get("email_notifications")
    if not isinstance(notifications, dict):
        return {}
    recipients = {}
    for event in _MAIL_EVENTS:
        written = as_list(notifications.get(event))
        if addresses := tuple(each for each in written if isinstance(each, str) and "@" in each):
            recipients[event] = addresses
    return recipients
