"""Choosing one of a bundle's targets, such as `dev` or `prod`, and merging its settings into the bundle's own."""

import os
from pathlib import Path
from typing import Any

from medallion_assets.frontends.yaml_files import Section, merged, section
from medallion_quality.errors import DefinitionError

# For some of a job's lists, the key that identifies an entry. Two tasks with the same `task_key` are merged into one.
_MERGED_BY = {"tasks": "task_key", "parameters": "name", "job_clusters": "job_cluster_key"}


def targets_of(settings: Section, file: Path) -> dict[str, Any]:
    """The settings of each target by its name. `environments` is the older name of `targets`."""
    if "targets" in settings and "environments" in settings:
        raise DefinitionError(f"{file.name} has both targets and environments. Keep only targets.")
    return section(settings, "targets") or section(settings, "environments") or {"default": None}


def chosen_target(targets: dict[str, Any], wanted: str | None, file: Path) -> str:
    """The target that is asked for, or else the environment's, the only one, or the one that is marked as default."""
    wanted = wanted or os.environ.get("DATABRICKS_BUNDLE_TARGET") or os.environ.get("DATABRICKS_BUNDLE_ENV")
    defaults = [name for name in targets if len(targets) == 1 or is_true(section(targets, name).get("default"))]
    if wanted in targets or (not wanted and len(defaults) == 1):
        return wanted or defaults[0]
    problem = f"has no target {wanted!r}" if wanted else "has several targets"
    raise DefinitionError(f"{file.name} {problem}. Choose one with --target: {', '.join(targets)}.")


def with_target(settings: Section, target: dict[str, Any]) -> Section:
    """The bundle's settings with those of the target merged in, except for variables. The other targets are gone."""
    own, overrides = Section(), Section()
    for key, value in settings.items():
        if key not in ("targets", "environments"):
            own.take(settings, key, value)
    for key, value in target.items():
        if key not in ("default", "variables"):
            overrides.take(target, key, value)
    result: Section = merged(own, overrides)
    jobs = section(section(result, "resources"), "jobs")
    for job in (section(jobs, key) for key in jobs):
        for name, key in _MERGED_BY.items():
            if isinstance(job.get(name), list):
                job[name] = _merged_by(job[name], key)
    return result


def is_true(setting: Any) -> bool:
    """Whether a setting that the CLI expects to be a boolean is true. Only there does it take `yes` and `on`."""
    return setting is True or (isinstance(setting, str) and setting.lower() in ("true", "y", "yes", "on"))


def _merged_by(entries: list[Any], key: str) -> list[Any]:
    by_name: dict[str | int, Any] = {}
    for position, entry in enumerate(entries):
        name = str(entry[key]) if isinstance(entry, dict) and key in entry else position
        by_name[name] = merged(by_name.get(name), entry)
    return list(by_name.values())
