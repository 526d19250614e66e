"""A user's Dagster definitions, opened so that a command can work on the pipelines in them."""

import contextlib
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import ModuleType

import dagster as dg

from medallion_assets.model.bundles.jobs import Job
from medallion_assets.model.source_location import is_library
from medallion_assets.orchestration.runtime import dagster_internals
from medallion_assets.orchestration.runtime.resources import ProjectResource
from medallion_assets.service.project import Project
from medallion_quality.contracts.contract import Contract
from medallion_quality.errors import DefinitionError, nearest


@dataclass(frozen=True)
class OpenedPipeline:
    """Dagster definitions, and the projects in them: one for each call of `ma.definitions` that was merged in."""

    defs: dg.Definitions
    # What is wrong with the part of a Lakeflow project that could not be opened.
    problems: str | None = None

    @property
    def projects(self) -> list[Project]:
        resources = (self.defs.resources or {}).values()
        return [resource.project for resource in resources if isinstance(resource, ProjectResource)]

    @property
    def contract_files(self) -> set[Path]:
        """The documents that the contracts of the tables and their views were read from."""
        nodes = [node for project in self.projects for node in project.pipeline.nodes.values()]
        contracts = [view.contract for node in nodes for view in node.views] + [node.table.contract for node in nodes]
        return {contract.file for contract in contracts if isinstance(contract, Contract) and contract.file}

    @cached_property
    def made_elsewhere(self) -> list[str]:
        """The names of the assets that may make a pipeline's external inputs. Empty if there is no such input."""
        reads_other_tables = any(project.pipeline.external for project in self.projects)
        return self.materializable_names() if reads_other_tables else []

    @property
    def code_files(self) -> set[Path]:
        """The user's files that the definitions may have come from, also those outside the pipeline's folder."""
        nodes = [node for project in self.projects for node in project.pipeline.nodes.values()]
        defining = [node.table.source_location.file for node in nodes]
        defining += [flow.source_location.file for node in nodes for flow in node.flows]
        modules = [vars(each).get("__file__") for each in list(sys.modules.values()) if isinstance(each, ModuleType)]
        imported = [Path(file) for file in modules if isinstance(file, str) and not is_library(file)]
        return {*self.contract_files, *defining, *imported}

    def owner(self, table: str) -> Project:
        """The first project that has a table of this name. If none has, the last project's error is raised."""
        *others, last = self.projects
        for project in others:
            with contextlib.suppress(DefinitionError):
                project.pipeline.find(table)
                return project
        last.pipeline.find(table)
        return last

    def name_of(self, table: str) -> str:
        """The full name of the table that a user means, such as silver.orders for "orders"."""
        return self.owner(table).pipeline.find(table).name

    def job(self, key: str) -> tuple[Project, Job]:
        """The bundle's job with this key, and the project that has it."""
        jobs = {job.key: (project, job) for project in self.projects for job in project.jobs}
        if key not in jobs:
            known = nearest(key, jobs) if jobs else "--job is for a bundle that has jobs: give its databricks.yml."
            raise DefinitionError(f"There is no job {key!r}. {known}")
        return jobs[key]

    def require_loadable(self) -> None:
        """Raise Dagster's own error if it would not load the definitions."""
        dg.Definitions.validate_loadable(self.defs)

    def materializable_names(self) -> list[str]:
        """The names of all assets that a run can make: our tables, and the user's own assets."""
        graph = dagster_internals.graph_of_definitions(self.defs)
        return [".".join(key.path) for key in graph.materializable()]
