"""Reads one pipeline of a Databricks bundle, from its databricks.yml and the files that are included there."""

import getpass
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from wcmatch import glob

from medallion_assets.frontends.lakeflow.project.sources import SUFFIXES, Configuration, Sources, files_in
from medallion_assets.model.bundles import bundle as model
from medallion_assets.model.source_location import PipelineIdentity
from medallion_assets.model.tables import catalog_name
from medallion_quality.errors import DefinitionError

_SUBSTITUTION = re.compile(r"\$\{([\w.-]+)\}")
# A key that we add to each pipeline's settings: the folder of its YAML file, at which its relative paths start.
_FOLDER = "declared in"


def sources_of(
    file: Path, target: str | None, pipeline: str | None, schema: str | None, parameters: Mapping[str, str]
) -> Sources:
    """Return the source files and the settings of one pipeline of the bundle whose databricks.yml is `file`.

    `parameters` override both the bundle's variables and the pipeline's configuration.
    """
    bundle = Bundle(file, target, parameters)
    pipeline_key, settings = bundle.pipeline(pipeline)
    root = file.parent
    folder = settings.get(_FOLDER, root)
    files = [found for library in bundle.filled(settings.get("libraries", [])) for found in _files(library, folder)]
    import_roots = [root / "src", root]
    if "root_path" in settings:
        import_roots.insert(0, _absolute(folder / bundle.filled(settings["root_path"])))
    configuration = Configuration(parameters)
    for key, value in settings.get("configuration", {}).items():
        if key not in parameters:
            configuration = configuration.with_value(key, str(bundle.filled(value)))
    schema = schema or str(bundle.filled(settings.get("schema") or settings.get("target") or "default"))
    identity = PipelineIdentity(file, f"{bundle.name}/{pipeline_key}", bundle.target, bundle.resolved(), pipeline_key)
    written_catalog = bundle.filled(settings.get("catalog"))
    catalog = catalog_name(str(written_catalog).strip("`")) if written_catalog else None
    return Sources(list(dict.fromkeys(files)), root, import_roots, schema, configuration, catalog, bundle=identity)


class Bundle:
    """A bundle's settings for one target, such as `dev` or `prod`.

    A variable's value is the first of these that is given: a parameter, the environment variable `BUNDLE_VAR_<name>`,
    the target's value, and the variable's default.
    """

    def __init__(self, file: Path, target: str | None, parameters: Mapping[str, str]) -> None:
        self._file = file
        settings = _read(file)
        for pattern in settings.get("include") or []:
            for included in _glob(file.parent, pattern):
                settings = _merged(settings, _read(included))
        targets = settings.get("targets") or {}
        defaults = [name for name, each in targets.items() if (each or {}).get("default")]
        target = _chosen(target or next(iter(defaults), None), list(targets) or ["default"], "target", file)
        overrides = targets.get(target) or {}
        self.target = target
        # The name as it is written, without substitutions, so that it is the same for all targets.
        self.name = str((settings.get("bundle") or {}).get("name") or file.parent.name)

        variables = {name: _variable_value(declared) for name, declared in (settings.get("variables") or {}).items()}
        variables |= {name: _variable_value(given) for name, given in (overrides.get("variables") or {}).items()}
        for name in variables:
            variables[name] = parameters.get(name, os.environ.get(f"BUNDLE_VAR_{name}", variables[name]))
        user = getpass.getuser()
        settings = _merged(settings, {key: overrides[key] for key in ("resources", "bundle") if key in overrides})
        self._settings = _merged(settings, {"bundle": {"target": target, "environment": target}, "var": variables})
        self._settings["workspace"] = {
            "file_path": str(file.parent),
            "current_user": {"short_name": re.sub(r"\W", "_", user), "userName": user},
        }

    def resolved(self) -> model.Bundle:
        def resolved(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: resolved(each) for key, each in value.items()}
            if isinstance(value, list):
                return [resolved(each) for each in value]
            try:
                return self.filled(value) if isinstance(value, str) else value
            except DefinitionError as error:
                return model.Unresolved(str(error))

        for resources in (self._settings.get("resources") or {}).values():
            for key, resource in (resources or {}).items():
                resource["id"] = key
        return model.Bundle(self.name, self._file, self.target, resolved(self._settings))

    def pipeline(self, wanted: str | None) -> tuple[str, dict[str, Any]]:
        """Return the key and settings of the pipeline with this key or name. `wanted` may be None if there is one."""
        pipelines = (self._settings.get("resources") or {}).get("pipelines") or {}
        if not pipelines:
            raise DefinitionError(f"{self._file.name} and the files that it includes have no resources.pipelines.")
        if wanted and wanted not in pipelines:
            wanted = next((key for key, each in pipelines.items() if self.filled(each.get("name")) == wanted), wanted)
        chosen = _chosen(wanted, list(pipelines), "pipeline", self._file)
        return chosen, dict(pipelines[chosen])

    def filled(self, value: Any, within: tuple[str, ...] = ()) -> Any:
        """Return the value with each substitution, such as `${var.catalog}`, replaced.

        Text that is nothing but one substitution may become a list or a mapping. `within` are the substitutions that
        are being resolved already, so that a cycle is noticed.
        """
        if isinstance(value, dict):
            return {key: self.filled(each, within) for key, each in value.items()}
        if isinstance(value, list):
            return [self.filled(each, within) for each in value]
        if isinstance(value, bool):
            return str(value).lower()
        if not isinstance(value, str):
            return value
        if substitution := _SUBSTITUTION.fullmatch(value):
            return self._look_up(substitution[1], within)
        return _SUBSTITUTION.sub(lambda use: str(self._look_up(use[1], within)), value)

    def _look_up(self, path: str, within: tuple[str, ...]) -> Any:
        """Return the value of a dotted path such as `var.catalog`, which may also be `variables.catalog.value`."""
        value: Any = self._settings
        for key in re.sub(r"^variables\.(.*)\.value$", r"var.\1", path).split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if value is None or path in within:
            advice = f" Give one with --param {path[4:]}=…." if path.startswith("var.") else ""
            raise DefinitionError(f"{self._file.name}: ${{{path}}} has no value here.{advice}")
        return self.filled(value, (*within, path))


def _read(file: Path) -> dict[str, Any]:
    """Parse one YAML file of a bundle, and record its folder in each pipeline whose libraries it lists."""
    try:
        settings = yaml.safe_load(file.read_bytes()) or {}
        for part in (settings, *(settings.get("targets") or {}).values()):
            resources = (part or {}).get("resources") or {}
            for pipeline in (resources.get("pipelines") or {}).values():
                if "libraries" in pipeline:
                    pipeline[_FOLDER] = file.parent
    except (yaml.YAMLError, AttributeError, TypeError) as error:
        raise DefinitionError(f"{file.name} is not a bundle's YAML: {' '.join(str(error).split())}") from None
    return dict(settings)


def _merged(first: Any, second: Any) -> Any:
    """Merge two settings: mappings key by key, and lists end to end. Otherwise `second` wins, unless it is None."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first | {key: _merged(first.get(key), value) for key, value in second.items()}
    if isinstance(first, list) and isinstance(second, list):
        return first + second
    return first if second is None else second


def _variable_value(variable: Any) -> Any:
    """Return a variable's value, which is given either directly or as the `default` of a declaration."""
    is_declaration = isinstance(variable, dict) and variable.keys() <= {"default", "description", "type", "lookup"}
    return variable.get("default") if is_declaration else variable


def _chosen(wanted: str | None, names: list[str], what: str, file: Path) -> str:
    """Return the name of the target or pipeline that is wanted, or of the only one if none was asked for."""
    if wanted in names or (wanted is None and len(names) == 1):
        return wanted or names[0]
    problem = f"has no {what} {wanted!r}" if wanted else f"has several {what}s"
    raise DefinitionError(f"{file.name} {problem}. Choose one with --{what}: {', '.join(names)}.")


def _files(library: Mapping[str, Any], folder: Path) -> Iterator[Path]:
    """Yield the source files of one entry in a pipeline's `libraries`."""
    if "glob" in library:
        pattern = library["glob"]["include"]
        found = _glob(folder, pattern)
        if not found:
            raise DefinitionError(f"No file matches the library {pattern} in {folder}.")
        for match in found:
            yield from (file for file in files_in(match, SUFFIXES) if file.suffix.lower() in SUFFIXES)
    elif "notebook" in library or "file" in library:
        kind = "notebook" if "notebook" in library else "file"
        path = _absolute(folder / library[kind]["path"])
        yield from files_in(_with_suffix(path), SUFFIXES)
    else:
        raise DefinitionError(
            f"A library of the kind {', '.join(library)} is not supported. "
            "Install it in the same Python environment as medallion-assets."
        )


def _with_suffix(path: Path) -> Path:
    """Add the suffix of a source file, if such a file exists. A bundle may name a notebook without its suffix."""
    for suffix in SUFFIXES:
        if (file := Path(f"{path}{suffix}")).exists():
            return file
    return path


def _glob(folder: Path, pattern: str) -> list[Path]:
    return sorted(_absolute(folder / found) for found in glob.glob(pattern, flags=glob.GLOBSTAR, root_dir=folder))


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))
