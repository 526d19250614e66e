"""What every kind of table has to provide."""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from medallion_assets.model.node import Node
from medallion_assets.model.run import RefreshRequest, Run
from medallion_assets.update.commit import Change
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import Update

AnyPlan = TypeVar("AnyPlan")


class Strategy(ABC, Generic[AnyPlan]):
    """How one table is kept."""

    def __init__(self, node: Node) -> None:
        self.node = node

    @abstractmethod
    def plan(self, lake: Lake, stored: TableVersion | None, request: RefreshRequest) -> AnyPlan:
        """The work that the table has to do. Planning starts no engine, so a sensor can do it too."""

    @abstractmethod
    def stage(self, update: Update, run: Run, plan: AnyPlan) -> Change:
        """Do that work, up to the commit."""
