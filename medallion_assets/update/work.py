"""What one pass through the update pipeline is asked to do.

A refresh, a backfill, a replay and a fix differ in their *scope*, which is the rows that they supply.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pyspark.sql import DataFrame

from medallion_assets.catalog.decisions import Decision, Decisions
from medallion_assets.model.node import Node
from medallion_assets.model.partitions import Partitioning
from medallion_assets.model.run import Run
from medallion_assets.update.groups.changed_groups import ChangedGroups
from medallion_assets.update.planning.plan import Plan
from medallion_resources.delta.update import Update


@dataclass(frozen=True)
class PlannedRows:
    """The scope of a refresh: the new rows of an incremental table's streams, or all rows of a recomputed table."""


@dataclass(frozen=True)
class Partitions:
    """The scope of a backfill: the rows of a recomputed table in the Dagster partitions with these `keys`."""

    partitioning: Partitioning
    keys: Sequence[str]


@dataclass(frozen=True)
class HeldRows:
    """The scope of a replay or a fix: the `chosen` ones among all rows of the table's `quarantine`.

    `counts` has the number of chosen rows for each quarantine schema that can be replayed.
    """

    quarantine: DataFrame
    chosen: DataFrame
    counts: Mapping[int, int]


# With `ChangedGroups`, a refresh of a recomputed table makes only the groups that a change has touched.
Scope = PlannedRows | ChangedGroups | Partitions | HeldRows


@dataclass(frozen=True)
class Work:
    """One update of one table. Its files are staged in `update`, and go away with that unless it is committed."""

    update: Update
    run: Run
    plan: Plan
    scope: Scope = PlannedRows()
    # The fixes and dismissals to apply to the rows that are read.
    decisions: Decisions = field(default_factory=Decisions)
    # Those of them that have just been made, and are to be recorded in the same commit.
    new_decisions: Sequence[Decision] = ()
    commits: bool = True

    @property
    def node(self) -> Node:
        return self.plan.node
