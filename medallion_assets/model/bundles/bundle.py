"""A Databricks bundle's settings for one target, with its variables filled in.

Each table of a bundle refers to it, so it is still known after the tables have been put into another list.
`Pipeline.bundles` has the bundles of a graph, and `Pipeline.tables_of` the tables of one of a bundle's pipelines.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from medallion_quality.errors import DefinitionError

# The keys that lead to one setting, as in ("resources", "jobs", "nightly", "tasks", 0, "task_key").
KeyPath = tuple[str | int, ...]


class Place(NamedTuple):
    """Where a key was written."""

    file: Path
    line: int


@dataclass(frozen=True)
class Unresolved:
    """Stands for a setting that needs a value which is not known here, such as a variable that nobody has set.

    That is an error only if the setting is used. Pass a setting through `required` before you use it.
    """

    problem: str

    def __str__(self) -> str:
        raise DefinitionError(self.problem)


def required(setting: Any) -> Any:
    """Return the setting. Raises `DefinitionError` if the setting, or anything inside it, is `Unresolved`."""
    if isinstance(setting, Unresolved):
        raise DefinitionError(setting.problem)
    if isinstance(setting, dict | list):
        for inner in setting.values() if isinstance(setting, dict) else setting:
            required(inner)
    return setting


@dataclass(frozen=True)
class Bundle:
    """A bundle, as the Databricks CLI would deploy it to one `target`. `file` is its databricks.yml.

    `settings` is its YAML as dicts, lists, text, numbers and booleans. The included files and the target are merged in,
    the target's mode and presets are applied, and each `${…}` is filled in or else `Unresolved`. The id of a resource
    is its key, so `${resources.pipelines.ingest.id}` is `ingest`.
    """

    name: str
    file: Path
    target: str
    settings: Mapping[str, Any] = field(compare=False, repr=False)
    # The place of each key that was written in a file. Others, such as a resource's `id`, have none.
    places: Mapping[KeyPath, Place] = field(default_factory=dict, compare=False, repr=False)
    # Where each path that the bundle names is here, as `--path` says.
    paths: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)

    @property
    def pipelines(self) -> dict[str, dict[str, Any]]:
        """The settings of each pipeline by its key, such as its `event_log`. Some pipelines may not be loaded."""
        return self._resources("pipelines")

    @property
    def jobs(self) -> dict[str, dict[str, Any]]:
        """The settings of each job by its key."""
        return self._resources("jobs")

    def place_of(self, *path: str | int) -> str:
        """The file and line of a setting, as in `resources/job.yml:12`."""
        file, line = self._nearest_place(path)
        return f"{os.path.relpath(file, self.file.parent)}:{line}"

    def folder_of(self, *path: str | int) -> Path:
        """The folder of the file that has a setting. A relative path in that setting starts there."""
        return self._nearest_place(path).file.parent

    def _nearest_place(self, path: KeyPath) -> Place:
        while path and path not in self.places:
            path = path[:-1]
        return self.places.get(path, Place(self.file, 1))

    def _resources(self, kind: str) -> dict[str, dict[str, Any]]:
        return dict((self.settings.get("resources") or {}).get(kind) or {})
