"""Tasks that name a pipeline or a job by its id in a workspace, as jobs that were exported from one do.

Only that workspace knows what such an id stands for. So the user says it, with a variable like
`resources.pipelines.ingest.id=4f1c…`, and the tasks get the resource's key in place of the id.
"""

import re
from collections.abc import Mapping
from typing import Any

from medallion_assets.frontends.yaml_files import section
from medallion_quality.errors import DefinitionError, nearest

ID_VARIABLE = re.compile(r"resources\.(pipelines|jobs)\.([\w-]+)\.id")
_TASK_SETTINGS = {"pipelines": "pipeline_id", "jobs": "job_id"}


def replace_workspace_ids(resources: dict[str, Any], variables: Mapping[str, object]) -> None:
    """In the jobs among the `resources`, replace each id that the `variables` give by the key of its resource."""
    keys: dict[tuple[str, str], str] = {}
    for name, workspace_id in variables.items():
        if not (named := ID_VARIABLE.fullmatch(name)):
            continue
        kind, key = named.groups()
        known = section(resources, kind)
        if key not in known:
            raise DefinitionError(f"{name} names none of the bundle's {kind}. {nearest(key, known)}".strip())
        first = keys.setdefault((_TASK_SETTINGS[kind], str(workspace_id)), key)
        if first != key:
            raise DefinitionError(f"The {kind} {first} and {key} are both given the id {workspace_id}. Change one.")
    _replace(resources.get("jobs"), keys)


def _replace(setting: Any, keys: Mapping[tuple[str, str], str]) -> None:
    """Replace ids at any depth. `keys` maps a pair such as `("pipeline_id", "4f1c")` to a key such as `ingest`."""
    if isinstance(setting, list):
        for inner in setting:
            _replace(inner, keys)
    elif isinstance(setting, dict):
        for name, inner in setting.items():
            if isinstance(inner, str | int):
                setting[name] = keys.get((name, str(inner)), inner)
            else:
                _replace(inner, keys)
