"""The source files and the settings of a bundle's pipelines."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from wcmatch import glob

from medallion_assets.frontends.lakeflow.project.bundles.reading import files_matching
from medallion_assets.frontends.lakeflow.project.bundles.substitution import as_text
from medallion_assets.frontends.lakeflow.project.bundles.targets import is_true
from medallion_assets.frontends.lakeflow.project.naming import name_parts
from medallion_assets.frontends.lakeflow.project.sources import ARCHIVE, SUFFIXES, Configuration, Sources, files_in
from medallion_assets.frontends.yaml_files import as_list, section
from medallion_assets.model.bundles.bundle import Bundle, KeyPath, Unresolved, required
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.source_location import PipelineIdentity
from medallion_assets.model.tables import catalog_name
from medallion_quality.errors import DefinitionError

_SECRET = re.compile(r"\{\{\s*secrets/.*\}\}")


def pipeline_keys(bundle: Bundle, wanted: str | None) -> list[str]:
    """The key of the pipeline that has this key or name, or all keys if none is `wanted`."""
    pipelines = bundle.pipelines
    if not pipelines:
        raise DefinitionError(f"{bundle.file.name} and the files that it includes have no resources.pipelines.")
    if not wanted:
        return list(pipelines)
    if wanted in pipelines:
        return [wanted]
    for key, settings in pipelines.items():
        name = settings.get("name")
        # A name is also found without the `[dev ada] ` that development mode puts before it.
        if isinstance(name, str) and wanted in (name, re.sub(r"^\[.*?\] ", "", name)):
            return [key]
    raise DefinitionError(
        f"{bundle.file.name} has no pipeline {wanted!r}. Choose one with --pipeline: {', '.join(pipelines)}."
    )


def sources_of(bundle: Bundle, key: str, schema: str | None, parameters: Mapping[str, str]) -> Sources:
    """The files and settings of the pipeline with this key. `schema` and `parameters` override the bundle's own."""
    settings, root = bundle.pipelines[key], bundle.file.parent
    path: KeyPath = ("resources", "pipelines", key)
    libraries = as_list(settings.get("libraries"))
    files = [file for index, each in enumerate(libraries) for file in _files(bundle, (*path, "libraries", index), each)]
    if not files:
        raise DefinitionError(f"{bundle.place_of(*path)}: its libraries have no notebook, file or glob with any code.")
    import_roots = [root / "src", root]
    if settings.get("root_path"):
        import_roots.insert(0, _local_path(bundle, (*path, "root_path"), settings["root_path"]))

    # `target` is the older name of `schema`. Either may start with a catalog, as in `main.sales`.
    written_schema = as_text(schema or settings.get("schema") or settings.get("target"))
    *catalogs, own_schema = name_parts(written_schema) or ["default"]
    catalog = ".".join(catalogs) or as_text(settings.get("catalog")).strip("`")
    return Sources(
        list(dict.fromkeys(files)),
        root,
        import_roots,
        own_schema,
        _configuration(bundle, key, parameters),
        catalog_name(catalog) if catalog else None,
        PipelineIdentity(bundle.file, f"{bundle.name}/{key}", bundle.target, bundle, key),
    )


def uploaded_files(bundle: Bundle) -> dict[str, str]:
    """Maps the workspace folder to which the CLI would upload the bundle's files to their folder here."""
    workspace = bundle.settings["workspace"]
    root_path = workspace["root_path"]
    return {f"{root_path.rstrip('/')}/files": workspace["file_path"]} if isinstance(root_path, str) else {}


def _configuration(bundle: Bundle, key: str, parameters: Mapping[str, str]) -> Configuration:
    """The pipeline's `configuration`. A value that is not known here is an error only once the pipeline reads it."""
    settings, configuration = bundle.pipelines[key], Configuration(parameters)
    for name, value in section(settings, "configuration").items():
        place = bundle.place_of("resources", "pipelines", key, "configuration", name)
        if isinstance(value, dict | list):
            value = Unresolved(f"it is a list or a mapping, and has to be text. Give it with --param {name}=….")
        elif isinstance(value, str) and _SECRET.search(value):
            value = Unresolved(f"it is one of Databricks' secrets. Give its value with --param {name}=….")
        if isinstance(value, Unresolved):
            configuration = configuration.with_unknown(name, f"{name} ({place}): {value.problem}")
        elif value is not None:
            configuration = configuration.with_value(name, as_text(value))
    return configuration


def _files(bundle: Bundle, path: KeyPath, library: Any) -> Iterator[Path]:
    """Yield the source files of one entry in a pipeline's `libraries`. A package, such as a `whl`, has none."""
    if not isinstance(library, dict):
        required(library)
        raise DefinitionError(f"{bundle.place_of(*path)}: a library is written as `- file: {{path: orders.sql}}`.")
    for kind, key in (("glob", "include"), ("notebook", "path"), ("file", "path")):
        if kind not in library:
            continue
        written, place = section(library, kind).get(key), bundle.place_of(*path, kind, key)
        if not written:
            raise DefinitionError(f"{place}: a library's {kind} needs its {key}.")
        local = _local_path(bundle, (*path, kind, key), written)
        if kind != "glob" and (file := _with_suffix(local)).exists():
            yield from files_in(file, SUFFIXES)
            continue
        # The bundle's own folder may have a name with characters such as [ in it.
        folder = bundle.folder_of(*path, kind, key)
        found = files_matching(folder, os.path.relpath(local, folder))
        if not found:
            what = "No file matches" if glob.is_magic(as_text(written)) else "There is no file for"
            raise DefinitionError(f"{place}: {what} the library {written} in {folder}.")
        for match in found:
            if match.is_dir() or match.suffix.lower() in (*SUFFIXES, ARCHIVE):
                yield from files_in(match, SUFFIXES)


def _local_path(bundle: Bundle, path: KeyPath, written: Any) -> Path:
    """Where the file is that the setting at `path` names. A relative path starts beside that setting's YAML file."""
    text = as_text(written)
    for uploaded, local in uploaded_files(bundle).items():
        if f"{text}/".startswith(f"{uploaded}/"):
            text = local + text.removeprefix(uploaded)
    return Path(os.path.abspath(bundle.folder_of(*path) / text))


def _with_suffix(path: Path) -> Path:
    """Add the suffix of a source file, if such a file exists. A bundle may name a notebook without its suffix."""
    for suffix in SUFFIXES:
        if (file := Path(f"{path}{suffix}")).exists():
            return file
    return path


def continuous_tables(pipeline: Pipeline) -> list[str]:
    """The tables of the bundles' pipelines that have `continuous: true`. Development mode has turned that off."""
    tables = []
    for bundle in pipeline.bundles:
        for key, settings in bundle.pipelines.items():
            if is_true(settings.get("continuous")):
                tables += pipeline.tables_of(bundle, key)
    return tables
