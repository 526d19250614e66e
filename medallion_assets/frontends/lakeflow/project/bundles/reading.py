"""Reading a bundle: its databricks.yml and included files, then one target, its variables and its presets."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wcmatch import glob

from medallion_assets.frontends.lakeflow.project.bundles.deployment import add_ids, git_values, workspace_values
from medallion_assets.frontends.lakeflow.project.bundles.presets import apply_presets
from medallion_assets.frontends.lakeflow.project.bundles.substitution import filled
from medallion_assets.frontends.lakeflow.project.bundles.targets import chosen_target, targets_of, with_target
from medallion_assets.frontends.lakeflow.project.bundles.variables import variable_values
from medallion_assets.frontends.lakeflow.project.bundles.workspace_ids import ID_VARIABLE, replace_workspace_ids
from medallion_assets.frontends.yaml_files import (
    COLUMNS_FILE,
    Section,
    as_list,
    merged,
    places_in,
    read_yaml,
    section,
)
from medallion_assets.model.bundles.bundle import Bundle
from medallion_quality.errors import DefinitionError

_ROOT_FILES = ("databricks.yml", "databricks.yaml", "bundle.yml", "bundle.yaml")


def bundle_file(path: Path) -> Path | None:
    """The databricks.yml that `path` is, or that it has if it is a folder. None if `path` is no bundle."""
    if path.is_dir():
        return next((path / name for name in _ROOT_FILES if (path / name).is_file()), None)
    return path if path.is_file() and path.suffix.lower() in (".yml", ".yaml") else None


def read_bundle(
    file: Path, target: str | None, variables: Mapping[str, object], parameters: Mapping[str, str]
) -> Bundle:
    """The bundle whose databricks.yml is `file`, for this target or else its default one."""
    root, in_files = file.parent, _with_includes(file)
    targets = targets_of(in_files, file)
    target = chosen_target(targets, target, file)
    settings = with_target(in_files, section(targets, target))
    places = dict(places_in(settings))
    # The name as it is written, without substitutions, so that it is the same for all targets.
    name = str(section(in_files, "bundle").get("name") or root.name)

    declared, of_target = section(settings, "variables"), section(section(targets, target), "variables")
    overrides_file = root / ".databricks/bundle" / target / "variable-overrides.json"
    given = {key: value for key, value in variables.items() if not ID_VARIABLE.fullmatch(key)}
    values = variable_values(declared, of_target, overrides_file, given, parameters)
    settings["workspace"] = workspace_values(settings, root)
    settings["bundle"] = _bundle_values(settings, name, target, root, values)
    add_ids(section(settings, "resources"))

    # The presets depend on substitutions, and change names that other substitutions use. So those are filled in twice.
    apply_presets(settings, filled(settings, {**settings, "var": values}))
    resolved = filled(settings, {**settings, "var": values})
    replace_workspace_ids(section(resolved, "resources"), variables)
    return Bundle(name, file, target, resolved, places)


def files_matching(folder: Path, pattern: str) -> list[Path]:
    found = glob.glob(pattern, flags=glob.GLOBSTAR, root_dir=folder)
    return sorted(Path(os.path.abspath(folder / each)) for each in found)


def _with_includes(file: Path) -> Section:
    """The settings of databricks.yml, merged with those of each file that it includes. No file is read twice."""
    settings = read_yaml(file)
    files = [file]
    for pattern in map(str, as_list(settings.get("include"))):
        found = files_matching(file.parent, pattern)
        if not found and not glob.is_magic(pattern):
            raise DefinitionError(f"{file.name} includes {pattern}, and there is no such file.")
        found = [each for each in found if each.name != COLUMNS_FILE]
        files += [each for each in found if each.suffix.lower() in (".yml", ".yaml", ".json")]
    for included in list(dict.fromkeys(files))[1:]:
        settings = merged(settings, read_yaml(included))
    return settings


def _bundle_values(
    settings: Section, name: str, target: str, root: Path, variables: Mapping[str, Any]
) -> dict[str, Any]:
    """The values of `${bundle.…}`. Git is asked only if the bundle may use its answer."""
    written = section(settings, "bundle")
    git = git_values(root) if "${bundle.git" in repr([settings, variables]) else {}
    git |= section(written, "git") | section(settings, "git")
    mode = settings.get("mode") or ""
    return {"name": name, **written, "target": target, "environment": target, "mode": mode, "git": git}
