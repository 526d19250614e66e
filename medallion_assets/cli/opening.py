"""From the PIPELINE argument to Dagster definitions."""

import contextlib
import importlib.util
import itertools
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import dagster as dg

from medallion_assets.frontends.lakeflow import load_lakeflow
from medallion_assets.frontends.lakeflow.project.refusal import Unloadable
from medallion_assets.frontends.lakeflow.project.sources import declares
from medallion_assets.model.source_location import raised_at
from medallion_assets.orchestration.definitions import definitions
from medallion_assets.orchestration.runtime.resources import Project, ProjectResource
from medallion_quality.errors import DefinitionError
from medallion_resources.storage.location import Location


@dataclass(frozen=True)
class Opened:
    """The definitions that PIPELINE names, and the projects in them: several, if definitions were merged."""

    defs: dg.Definitions
    projects: list[Project]
    # What is wrong with the part that could not be opened.
    problems: str | None = None

    def owner(self, table: str) -> Project:
        """The project that has a table, where several were merged."""
        for project in self.projects[:-1]:
            with contextlib.suppress(DefinitionError):
                project.pipeline.find(table)
                return project
        self.projects[-1].pipeline.find(table)
        return self.projects[-1]

    def name_of(self, table: str) -> str:
        return self.owner(table).pipeline.find(table).name


@dataclass(frozen=True)
class LakeflowOptions:
    """The options that are for a Lakeflow project, as `ma.load_lakeflow` takes them."""

    schema: str | None = None
    parameters: Mapping[str, str] = field(default_factory=dict)
    paths: Mapping[str, str] = field(default_factory=dict)
    target: str | None = None
    pipeline: str | None = None


def open_pipeline(
    path: Path, options: LakeflowOptions, lake: str | None = None, engine: str | None = None, in_part: bool = False
) -> Opened:
    """With `in_part`, a Lakeflow project that has problems is opened without the tables that have them."""
    path, problems = path.absolute(), None
    if not path.exists():
        raise DefinitionError(f"There is no {path}. Give a Python file that has defs, or a Lakeflow project.")
    if path.suffix.lower() != ".py" or declares(path.read_text(encoding="utf-8-sig", errors="replace")):
        beside = str((path if path.is_dir() else path.parent) / "lake")
        lake = Location.parse(lake or os.environ.get("MEDALLION_LAKE") or beside).address
        paths = {prefix: Location.parse(place).address for prefix, place in options.paths.items()}
        try:
            tables = load_lakeflow(path, **vars(replace(options, paths=paths)), lake=lake, engine=engine)
        except Unloadable as error:
            if not in_part:
                raise
            tables, problems = list(error.rest), str(error)
        defs = definitions(tables, lake=lake)
    elif options not in (LakeflowOptions(), LakeflowOptions(schema="default")):
        raise DefinitionError(
            "--param, --schema, --path, --target and --pipeline are for Lakeflow projects. "
            "In Python, give them to ma.load_lakeflow or ma.load_sql."
        )
    else:
        defs = _import(path)
    projects = [
        resource.project for resource in (defs.resources or {}).values() if isinstance(resource, ProjectResource)
    ]
    if not projects:
        raise DefinitionError(f"The defs in {path.name} were not made by ma.definitions, nor merged with such.")
    return Opened(defs, projects, problems)


def _import(path: Path) -> dg.Definitions:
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
        has_place = ".py:" in str(error) or ".sql:" in str(error)
        raise DefinitionError(str(error) if has_place else f"{raised_at(error)}: {error}") from None
    except SyntaxError as error:
        raise DefinitionError(f"{Path(error.filename or path).name}:{error.lineno}: SyntaxError: {error.msg}") from None
    except Exception as error:
        raise DefinitionError(f"{raised_at(error) or path.name}: {type(error).__name__}: {error}") from None
    if not isinstance(defs, dg.Definitions):
        raise DefinitionError(f"{path.name} has no defs. End it with: defs = ma.definitions([your, tables])")
    return defs
