"""Opening what the PIPELINE argument names, as Dagster definitions."""

import importlib.util
import itertools
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import dagster as dg

from medallion_assets.frontends.lakeflow import load_lakeflow
from medallion_assets.frontends.lakeflow.project.sources import declares
from medallion_assets.model.errors import Unloadable
from medallion_assets.model.source_location import raised_at
from medallion_assets.orchestration.definitions import definitions
from medallion_assets.orchestration.in_process.opened import OpenedPipeline
from medallion_assets.service.project import Overrides
from medallion_quality.errors import DefinitionError
from medallion_resources.storage.location import Location


@dataclass(frozen=True)
class LakeflowOptions:
    """The options that are for a Lakeflow project, as `ma.load_lakeflow` takes them."""

    schema: str | None = None
    parameters: Mapping[str, str] = field(default_factory=dict)
    paths: Mapping[str, str] = field(default_factory=dict)
    target: str | None = None
    pipeline: str | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    job: str | None = None


def open_pipeline(
    path: Path, options: LakeflowOptions, overrides: Overrides | None = None, in_part: bool = False
) -> OpenedPipeline:
    """Open a Python file that has `defs`, or a Lakeflow project.

    With `in_part`, a Lakeflow project that has problems is opened without the tables that have them.
    """
    path = path.absolute()
    if not path.exists():
        raise DefinitionError(f"There is no {path}. Give a Python file that has defs, or a Lakeflow project.")
    if is_lakeflow(path):
        return _open_lakeflow(path, options, overrides or Overrides(), in_part)
    # --job also chooses among the jobs of the bundles that a Python file has loaded.
    if replace(options, job=None) not in (LakeflowOptions(), LakeflowOptions(schema="default")):
        raise DefinitionError(
            "--param, --schema, --path, --target, --var and --pipeline are for Lakeflow projects. "
            "In Python, give them to ma.load_lakeflow or ma.load_sql."
        )
    opened = OpenedPipeline(_import_definitions(path))
    if not opened.projects:
        raise DefinitionError(f"The defs in {path.name} were not made by ma.definitions, nor merged with such.")
    return opened


def is_lakeflow(path: Path) -> bool:
    """Whether the path is that of a Lakeflow project, and not of a Python file that has `defs`."""
    return path.suffix.lower() != ".py" or declares(path.read_text(encoding="utf-8-sig", errors="replace"))


def _open_lakeflow(path: Path, options: LakeflowOptions, overrides: Overrides, in_part: bool) -> OpenedPipeline:
    folder = path if path.is_dir() else path.parent
    lake = Location.parse(overrides.lake or os.environ.get("MEDALLION_LAKE") or str(folder / "lake")).address
    paths = {prefix: Location.parse(place).address for prefix, place in options.paths.items()}
    catalogs = {name: place.address for name, place in overrides.catalog_places.items()}
    problems = None
    try:
        tables = load_lakeflow(
            path, **vars(replace(options, paths=paths)), lake=lake, engine=overrides.engine, catalogs=catalogs
        )
    except Unloadable as error:
        if not in_part:
            raise
        tables, problems = list(error.rest), str(error)
    return OpenedPipeline(definitions(tables, lake=lake, _defined_in=path), problems)


def _import_definitions(path: Path) -> dg.Definitions:
    """Run a Python file and return its `defs`. An error in the file is reported with its line, and no stack."""
    name = "medallion_pipeline" if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    sys.path.insert(0, str(path.parent))
    if packages := [*itertools.takewhile(lambda folder: (folder / "__init__.py").exists(), path.parents)]:
        sys.path.insert(1, str(packages[-1].parent))  # As in a `dg` project, whose package may not be installed.
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
        defs = getattr(module, "defs", None)
        defs = defs() if callable(defs) else defs
    except DefinitionError as error:
        raise DefinitionError(str(error) if error.has_location else f"{raised_at(error)}: {error}") from None
    except SyntaxError as error:
        raise DefinitionError(f"{Path(error.filename or path).name}:{error.lineno}: SyntaxError: {error.msg}") from None
    except Exception as error:
        raise DefinitionError(f"{raised_at(error) or path.name}: {type(error).__name__}: {error}") from None
    if not isinstance(defs, dg.Definitions):
        raise DefinitionError(f"{path.name} has no defs. End it with: defs = ma.definitions([your, tables])")
    return defs
