"""The names and tags that our steps, assets and runs have in Dagster."""

import re
from collections.abc import Iterable, Sequence

import dagster as dg

from medallion_assets.model.bundles.jobs import Job, Task
from medallion_assets.model.tables import asset_key
from medallion_assets.service.project import Project

# The tag of a run that a sensor or schedule has launched, and not a person.
AUTOMATIC_TAG = "medallion/automatic"
# A run's tag with the time before which it updates no table, in seconds since 1970.
NOT_BEFORE_TAG = "medallion/not_before"
# The tag of a table's step that may run beside others. Its value is the name of the table's project.
SIDE_BY_SIDE_TAG = "medallion/side_by_side"
# In the metadata of a failed step of a bundle's job: the sentences that say which tasks have stopped it.
TASK_PROBLEMS = "task_problems"


def dagster_name(text: str) -> str:
    """The text in ASCII letters, digits and _, as Dagster needs.

    A letter outside ASCII is spelled by its number, to keep names apart: "på lager" becomes "pu00e5_lager".
    """
    in_ascii = "".join(char if char.isascii() else f"u{ord(char):04x}" for char in text)
    return re.sub(r"\W", "_", in_ascii)


def table_step_name(project: Project, table: str) -> str:
    """The name of the step that updates a table, such as medallion__silver__orders."""
    return dagster_name(f"{project.name}__{table.replace('.', '__')}")


def recovery_step_name(project: Project) -> str:
    return f"{project.name}_recover"


def bundle_job_name(project: Project, job: Job) -> str:
    """The name of the Dagster job for a bundle's job, such as medallion_job_nightly."""
    return _distinct(f"{project.name}_job_", job.key, [each.key for each in project.jobs])


def continuous_job_name(project: Project, job: Job | None) -> str:
    """The name of a continuous run's job and of its sensor: medallion_continuous, or medallion_job_live_continuous."""
    return f"{bundle_job_name(project, job) if job else project.name}_continuous"


def task_step_name(project: Project, job: Job, task: Task) -> str:
    return _distinct(f"{bundle_job_name(project, job)}__", task.key, [each.key for each in job.tasks])


def _distinct(prefix: str, key: str, keys: Sequence[str]) -> str:
    """A name for one of the keys. If Dagster would spell two keys alike, as a-b and a_b, the later gets a number."""
    place = [each for each in keys if dagster_name(each) == dagster_name(key)].index(key)
    return dagster_name(prefix + key) + (f"__{place + 1}" if place else "")


def asset_keys_of(project: Project, tables: Iterable[str]) -> list[dg.AssetKey]:
    """The keys of these tables, and of their quarantines."""
    nodes = [project.pipeline.nodes[name] for name in tables]
    return [asset_key(name) for node in nodes for name in (node.name, node.quarantine) if name]
