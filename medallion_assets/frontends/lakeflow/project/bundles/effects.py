"""Which keys of a bundle have no effect here, for `medallion check` to list: all that are not known to have one."""

import os
from collections import defaultdict
from collections.abc import Iterator

from medallion_assets.frontends.lakeflow.project.trigger_interval import TRIGGER_INTERVAL
from medallion_assets.model.bundles.bundle import Bundle, KeyPath

# The keys that have an effect, with everything under them. A `*` stands for any key, or any entry of a list.
_OF_BUNDLE = """
    bundle.name include variables mode workspace.root_path sync.paths experimental.skip_name_prefix_for_schema
    presets.name_prefix presets.trigger_pause_status presets.jobs_max_concurrent_runs
    resources.schemas.*.name resources.schemas.*.catalog_name
    resources.volumes.*.name resources.volumes.*.catalog_name resources.volumes.*.schema_name
""".split()
_OF_PIPELINE = """
    name catalog schema target root_path configuration.* libraries.*.notebook libraries.*.file libraries.*.glob
    continuous event_log.name event_log.schema event_log.catalog
""".split()
_OF_JOB = """
    description max_concurrent_runs schedule.quartz_cron_expression schedule.timezone_id schedule.pause_status
    trigger.pause_status trigger.periodic trigger.file_arrival trigger.table_update continuous.pause_status
    email_notifications.on_start email_notifications.on_success email_notifications.on_failure
    tasks.*.task_key tasks.*.depends_on tasks.*.run_if tasks.*.disabled tasks.*.max_retries
    tasks.*.min_retry_interval_millis tasks.*.pipeline_task.pipeline_id tasks.*.pipeline_task.full_refresh
    tasks.*.run_job_task.job_id
""".split()
_WITH_EFFECT = [
    *(key.split(".") for key in _OF_BUNDLE),
    *(f"resources.pipelines.*.{key}".split(".") for key in _OF_PIPELINE),
    *(f"resources.jobs.*.{key}".split(".") for key in _OF_JOB),
]


def keys_without_effect(bundle: Bundle) -> Iterator[KeyPath]:
    """Yield each key of the bundle and its target that has no effect. The keys under such a key are left out."""
    for path in bundle.places:
        if _may_have_effect(path[:-1]) and not _may_have_effect(path):
            yield path


def describe_keys_without_effect(bundle: Bundle) -> list[str]:
    """A line for each file and resource with such keys, as in `etl.yml, pipelines.etl: photon (line 7)`."""
    groups = defaultdict(list)
    for path in sorted(keys_without_effect(bundle), key=lambda each: bundle.places[each]):
        file, line = bundle.places[path]
        heading = os.path.relpath(file, bundle.file.parent)
        if path[0] == "resources" and len(path) > 3:
            heading, path = f"{heading}, {_spelled(path[1:3])}", path[3:]
        groups[heading].append(f"{_spelled(path)} (line {line})")
    return [f"{heading}: {', '.join(keys)}" for heading, keys in groups.items()]


def _may_have_effect(path: KeyPath) -> bool:
    """Whether this key, or any key under it, has an effect."""
    if path[:2] == ("resources", "pipelines") and path[3:4] == ("configuration",) and len(path) > 4:
        # Code can read any key of the configuration, but these are meant for Databricks.
        name = str(path[4])
        return (
            name == TRIGGER_INTERVAL or name.startswith("spark.sql.") or not name.startswith(("spark.", "pipelines."))
        )
    return any(all(part in ("*", key) for part, key in zip(allowed, path, strict=False)) for allowed in _WITH_EFFECT)


def _spelled(path: KeyPath) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).removeprefix(".")
