"""Taking rows out of a bronze table and its quarantine, for a withdrawal or an erasure."""

from dataclasses import dataclass, replace
from typing import Self

from medallion_assets.catalog.layout.quarantine_columns import MALFORMED_SCHEMA
from medallion_assets.catalog.layout.state_fields import Retraction, State
from medallion_assets.catalog.quarantine import count_removed, quarantine_writes
from medallion_assets.model.node import Node
from medallion_resources.delta.copy_on_write import CopyOnWriteDelete, delete_rows
from medallion_resources.delta.protocol.row_ids import BATCH, ROW, RowIds
from medallion_resources.delta.update import Update, Write
from medallion_resources.sources.column_names import ROW_NUMBER


@dataclass(frozen=True)
class BronzeRemoval:
    """Two staged deletes: of `rows` from a bronze table, and of `malformed` records from its quarantine."""

    rows: CopyOnWriteDelete
    malformed: CopyOnWriteDelete | None

    @classmethod
    def stage(cls, update: Update, node: Node, ids: RowIds) -> Self:
        """Rewrite the data files that have any of these rows. Nothing is committed yet."""
        assert update.before
        quarantine = update.lake.open(node.quarantine_name)
        malformed = delete_rows(update, quarantine, [ids], (BATCH, ROW_NUMBER)) if quarantine else None
        return cls(delete_rows(update, update.before, [ids], (BATCH, ROW)), malformed)

    @property
    def count(self) -> int:
        return count_removed(self.rows, self.malformed)

    @property
    def write(self) -> Write:
        return self.rows.added_to(Write(self.rows.table.name, self.rows.table.schema))

    def with_retraction(self, state: State, retraction: Retraction) -> State:
        """Return the table's next state, with the `retraction` that tells the tables downstream to follow.

        The last check results are dropped, because they may be about the rows that are taken out.
        """
        return replace(state, results=[], retractions=[*state.retractions, retraction])

    def companions(self, update: Update, node: Node) -> list[Write]:
        """Return the write to the quarantine, if it needs one."""
        return quarantine_writes(update, node, MALFORMED_SCHEMA, [], False, self.malformed)
