"""What the pages show: the projects of an opened pipeline, each with its lake."""

from collections.abc import Callable
from dataclasses import dataclass

from medallion_assets.model.node import Node
from medallion_assets.orchestration.in_process.finished import FinishedRun
from medallion_assets.orchestration.in_process.opened import OpenedPipeline
from medallion_assets.orchestration.in_process.running import recover
from medallion_assets.service.actions.desk import Desk
from medallion_assets.service.actions.planning import OpenTable
from medallion_assets.service.browsing.browser import Browser
from medallion_assets.service.project import Overrides, Project
from medallion_assets.service.recovery import Recovery
from medallion_assets.service.runner import Observer
from medallion_quality.errors import DefinitionError, nearest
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
    """An opened pipeline, ready to be shown, with the `desk` that performs its actions. Making one starts no engine.

    `is_code_edited` says whether the pipeline's code has changed since it was opened.
    """

    def __init__(
        self, opened: OpenedPipeline, overrides: Overrides, is_code_edited: Callable[[], bool] = lambda: False
    ) -> None:
        self._is_code_edited = is_code_edited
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
        self.desk = Desk(self._perform)

    def table(self, name: str) -> SiteTable:
        """The table with this full name, such as silver.orders."""
        if name not in self.tables:
            raise UnknownTable(f"The pipeline has no table {name!r}. {nearest(name, self.tables)}".strip())
        return self.tables[name]

    def require_current_code(self) -> None:
        """Refuse to go on under rules that have been edited since."""
        if self._is_code_edited():
            raise DefinitionError(
                "The pipeline's code has been edited, so nothing was done. The pages are loading the new rules. "
                "Start the action again in a moment."
            )

    def _perform(self, project: Project, recovery: Recovery, progress: Observer) -> FinishedRun:
        self.require_current_code()  # The action may have waited for its turn since it was confirmed.
        return recover(self.opened, project, self.overrides, recovery, progress)
