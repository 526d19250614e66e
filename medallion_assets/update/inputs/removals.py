"""The stored rows that an update takes out of a table and its quarantine.

An incremental table loses rows to a *retraction*: a file was withdrawn upstream, rows were erased, or a fix was undone.
A recomputed table loses the groups or the partitions that it is making again.
"""

from dataclasses import dataclass
from typing import Self

from medallion_assets.catalog.quarantine import count_removed
from medallion_assets.update.planning.plan import Plan
from medallion_resources.delta.copy_on_write import CopyOnWriteDelete, delete_rows
from medallion_resources.delta.protocol.row_ids import SOURCE_ROW
from medallion_resources.delta.update import Update


@dataclass(frozen=True)
class Removal:
    """The rows to delete from the table and from its quarantine, each as a staged copy-on-write delete, or None.

    For a keyed table, `rows` is a delete from its change table or snapshot table, from which its own rows are then
    derived.
    """

    rows: CopyOnWriteDelete | None = None
    quarantine: CopyOnWriteDelete | None = None

    @classmethod
    def stage(cls, update: Update, plan: Plan) -> Self:
        """Stage the removal of the rows that came from the bronze rows which the plan's retractions name."""
        if plan.kept_rows is None:
            return cls()
        ids = [each.removed for each in plan.retractions]
        store = plan.node.accepted_store
        accepted = update.before if store == plan.node.name else update.lake.open(store)
        quarantine = update.lake.open(plan.node.quarantine_name) if any(ids) else None
        return cls(
            delete_rows(update, accepted, ids, SOURCE_ROW) if accepted else None,
            delete_rows(update, quarantine, ids, SOURCE_ROW) if quarantine else None,
        )

    @property
    def rows_removed(self) -> int:
        return count_removed(self.rows, self.quarantine)
