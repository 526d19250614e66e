"""What the pages show: the projects of an opened pipeline, each with its lake."""

from dataclasses import dataclass

from medallion_assets.model.node import Node
from medallion_assets.orchestration.in_process.opened import OpenedPipeline
from medallion_assets.orchestration.in_process.running import recover
from medallion_assets.service.actions.desk import Desk
from medallion_assets.service.actions.planning import OpenTable
from medallion_assets.service.browsing.browser import Browser
from medallion_assets.service.project import Overrides, Project
from medallion_quality.errors import nearest
from medallion_resources.delta.lake import Lake


class UnknownTable(LookupError):
    """An address or a form names a table that the pipeline does not have."""


@dataclass(frozen=True)
class SiteProject:
    """One project of a site, with the `Browser` that all requests share."""

    project: Project
    overrides: Overrides
    browser: Browser

    def lake(self) -> Lake:
        """The lake as it is now. A `Lake` remembers what it has read, so call this once for each page."""
        return self.project.lake(self.overrides)


@dataclass(frozen=True)
class SiteTable:
    """A table, and the project that has it."""

    node: Node
    owner: SiteProject

    def for_desk(self) -> OpenTable:
        return OpenTable(self.node, self.owner.project, self.owner.overrides, self.owner.browser)


class Site:
    """An opened pipeline, ready to be shown, with the `desk` that performs its actions. Making one starts no engine."""

    def __init__(self, opened: OpenedPipeline, overrides: Overrides) -> None:
        self.opened = opened
        self.overrides = overrides
        self.projects = [
            SiteProject(project, overrides, Browser(project.lake(overrides), overrides.show_sensitive))
            for project in opened.projects
        ]
        self.tables = {
            name: SiteTable(node, owner)
            for owner in self.projects
            for name, node in owner.project.pipeline.nodes.items()
        }
        self.desk = Desk(lambda project, recovery, progress: recover(opened, project, overrides, recovery, progress))

    def table(self, name: str) -> SiteTable:
        """The table with this full name, such as silver.orders."""
        if name not in self.tables:
            raise UnknownTable(f"The pipeline has no table {name!r}. {nearest(name, self.tables)}".strip())
        return self.tables[name]
