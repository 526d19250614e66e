"""Which tables are updated continuously: by `continuous=True`, or as a bundle's pipelines and jobs say."""

import contextlib
from collections.abc import Sequence

from medallion_assets.frontends.lakeflow.project.bundles.pipelines import continuous_tables
from medallion_assets.model.bundles.jobs import Job, RunJob, UpdatePipeline
from medallion_assets.model.bundles.triggers import Periodic
from medallion_assets.model.fingerprint import Fingerprint
from medallion_assets.service.continuous_groups import ContinuousGroup
from medallion_assets.service.project import Project
from medallion_quality.errors import DefinitionError


def continuous_groups(project: Project, continuous: bool | None, has_own_cron: bool) -> list[ContinuousGroup]:
    """A group for each continuous job, and one for the continuous tables that no job names.

    `continuous` is the argument of `ma.definitions`. A schedule of the user's own replaces a job's `continuous`.
    """
    if continuous is False:
        return []
    wanted = project.pipeline.nodes if continuous else continuous_tables(project.pipeline)
    chosen: dict[Job | None, list[str]] = {}
    if without_job := [name for name in project.tables_without_job if name in wanted]:
        chosen[None] = without_job
    for job in () if has_own_cron else project.jobs:
        is_shared = any(name in tables for name in job.tables for tables in chosen.values())
        if _is_continuous(job) and _only_updates_pipelines(job, project.skipped_tasks) and not is_shared:
            chosen[job] = job.tables
    if continuous and project.jobs and not chosen:
        raise DefinitionError(
            "continuous=True has no table to update, because the bundle's jobs update them all. "
            "Give such a job `continuous:` in the bundle, or leave out continuous=True."
        )
    code = _code_digest(project) if chosen else ""
    return [ContinuousGroup(tables, code, job) for job, tables in chosen.items()]


def _is_continuous(job: Job) -> bool:
    return any(each.setting == "continuous" and isinstance(each.when, Periodic) for each in job.triggers)


def _only_updates_pipelines(job: Job, skipped_tasks: Sequence[str]) -> bool:
    """Whether the job's tasks can all go on for ever: each is a plain update that waits for no other, or is skipped."""
    for task in job.tasks:
        is_skipped = task.is_among(skipped_tasks)
        if isinstance(task.work, UpdatePipeline):
            if is_skipped or task.is_disabled or task.depends_on or task.work.full_refresh:
                return False
        elif isinstance(task.work, RunJob) or not is_skipped:
            return False
    return bool(job.tables)


def _code_digest(project: Project) -> str:
    """A digest of the tables' definitions, of the files that define them and the pipeline, and of the settings."""
    pipeline = project.pipeline
    files = {node.table.source_location.file for node in pipeline.nodes.values()}
    if pipeline.identity:
        files.add(pipeline.identity.path)
    texts = []
    for file in sorted(files):
        with contextlib.suppress(OSError):  # It is a folder, or a notebook inside an archive.
            texts.append(file.read_text(encoding="utf-8", errors="replace"))
    definitions = [pipeline.nodes[name].fingerprint for name in sorted(pipeline.nodes)]
    settings = [
        project.lake_setting,
        project.catalog_settings,
        project.engine_setting,
        project.spark_settings,
        project.settle_seconds,
        project.samples,
        *(bundle.pipelines for bundle in pipeline.bundles),
    ]
    return Fingerprint.of(repr(settings), *texts, *definitions).digest
