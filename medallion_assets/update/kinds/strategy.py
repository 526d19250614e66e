"""What every kind of table has to provide."""

from abc import ABC, abstractmethod
from typing import ClassVar, Generic, TypeVar

from medallion_assets.model.graph import Node
from medallion_assets.model.outcome import RefreshRequest, Run
from medallion_assets.update.commit import Change
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import Update

AnyPlan = TypeVar("AnyPlan")


class Strategy(ABC, Generic[AnyPlan]):
    """How one table is kept."""

    # Why its quarantine cannot be replayed, or None if it can.
    no_replay: ClassVar[str | None] = None

    def __init__(self, node: Node) -> None:
        self.node = node

    @abstractmethod
    def plan(self, lake: Lake, stored: TableVersion | None, request: RefreshRequest) -> AnyPlan:
        """The work that the table has to do. Planning starts no engine, so a sensor can do it too."""

    @abstractmethod
    def stage(self, update: Update, run: Run, plan: AnyPlan) -> Change:
        """Do that work, up to the commit."""

    @property
    def stores(self) -> list[str]:
        """The Delta tables that hold its rows, itself first."""
        return [self.node.name, self.node.quarantine] if self.node.quarantine else [self.node.name]

    @property
    def accepted_store(self) -> str:
        """The one of those that has each row that it has accepted."""
        return self.node.name

    def rows_superseded(self, lake: Lake) -> int:
        """How many rows it has accepted that later ones have replaced or deleted."""
        return 0
