"""The values of a bundle's variables. Each has the first of these values that is given:

1. `--var`, or else a `--param` of the same name
2. the environment variable `BUNDLE_VAR_<name>`
3. the file `.databricks/bundle/<target>/variable-overrides.json`
4. the target's value
5. the variable's default

A variable with a `lookup` asks a workspace for an id. There is none here, so only the first two can give it a value.
"""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from medallion_assets.model.bundles.bundle import Unresolved
from medallion_quality.errors import DefinitionError, nearest


def variable_values(
    declared: Mapping[str, Any],
    of_target: Mapping[str, Any],
    overrides_file: Path,
    given: Mapping[str, object],
    parameters: Mapping[str, str],
) -> dict[str, Any]:
    """The value of each variable. It may still have `${…}` in it, and is `Unresolved` if the variable has none."""
    names = list({**declared, **of_target})
    for name in given:
        if name not in names:
            raise DefinitionError(f"The bundle has no variable {name!r}. {nearest(name, names)}".strip())
    in_file = _read_overrides(overrides_file)
    values = {}
    for name in names:
        declaration = declared[name] if isinstance(declared.get(name), dict) else _declaration(declared.get(name))
        override = _declaration(of_target.get(name))
        setting = override if override.keys() & {"default", "lookup"} else declaration
        value = given.get(name, parameters.get(name, os.environ.get(f"BUNDLE_VAR_{name}")))
        if value is not None and declaration.get("type") == "complex" and not isinstance(value, dict | list):
            raise DefinitionError(
                f"The variable {name} is complex, so it cannot be given as text. Put its value in {overrides_file}."
            )
        if value is None and not setting.get("lookup"):
            value = setting.get("default") if in_file.get(name) is None else in_file[name]
        if value is None:
            why = "is looked up in a workspace, so it has" if setting.get("lookup") else "has"
            value = Unresolved(f"${{var.{name}}} {why} no value here. Give one with --var {name}=….")
        values[name] = value
    return values


def _declaration(written: Any) -> dict[str, Any]:
    """A variable in its long form. `catalog: main` is short for `catalog: {default: main}`."""
    if written is None:
        return {}
    is_long_form = isinstance(written, dict) and written.keys() <= {"default", "description", "type", "lookup"}
    return dict(written) if is_long_form else {"default": written}


def _read_overrides(file: Path) -> dict[str, Any]:
    if not file.is_file():
        return {}
    try:
        values = json.loads(file.read_bytes())
    except ValueError as error:
        raise DefinitionError(f"{file} is not JSON: {error}.") from None
    if not isinstance(values, dict):
        raise DefinitionError(f'{file} must have a value for each name, as in {{"catalog": "main"}}.')
    return values
