"""Noticing the fixes and dismissals that no longer find their rows.

A decision is *lost* if its table has read all its rows again, and the decision's row was not among them. That happens
when its file has changed or is gone, or when a query now gives the row other values. A lost decision stays active, and
applies again if its row comes back. A decision about a row of a withdrawn file only waits for that file.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from medallion_assets.catalog.decisions import Decisions
from medallion_assets.model.errors import Refused
from medallion_assets.update.inputs.bronze_ids import BronzeIds
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.protocol.row_ids import ROW_ID

_MOST_IDS = 20


@dataclass(frozen=True)
class LostDecisions:
    """The row ids of `all` the lost decisions of a `table` after an update, and of those that are `new` among them."""

    table: str
    decisions: Decisions
    all: list[str]
    new: list[str]

    @classmethod
    def among(
        cls, table: str, decisions: Decisions, not_found: Collection[str], earlier: Collection[str], bronze: BronzeIds
    ) -> "LostDecisions":
        """The lost ones among the decisions whose rows were `not_found`. The `earlier` ones were lost already."""
        active = decisions.active
        lost = sorted(each for each in not_found if each in active and not bronze.is_withdrawn(active[each]))
        return cls(table, decisions, lost, sorted(set(lost) - set(earlier)))

    @property
    def notes(self) -> list[str]:
        if not self.new:
            return []
        return [f"Fixes or dismissals that no longer find their rows: {len(self.new):,}. {self._remedy}"]

    def require_none_new(self) -> None:
        """Refuse a full refresh that would lose a decision."""
        if self.new:
            first = self.decisions.active[self.new[0]]
            raise Refused(
                f"is left as it was: a full refresh would lose fixes or dismissals ({len(self.new):,}), because their "
                f"rows are gone or have changed. The first is about a row of {first.file or 'a query'}.\n"
                f"  Put back the files or the code that made those rows. {self._remedy}"
            )

    @property
    def _remedy(self) -> str:
        return f"To give them up, run {undo_commands(self.table, self.decisions, self.new)}"


def undo_commands(table: str, decisions: Decisions, row_ids: Sequence[str]) -> str:
    """The commands that undo the decisions with these row ids, or the first of them."""
    commands = []
    for command, active in (("fix", decisions.fixes), ("dismiss", decisions.dismissals)):
        if ids := [f"'{each}'" for each in row_ids if each in active]:
            where = f"{ROW_ID} IN ({', '.join(ids[:_MOST_IDS])})"
            more = f" (these are the first {_MOST_IDS} of {len(ids):,})" if ids[_MOST_IDS:] else ""
            commands.append(f'medallion {command} PIPELINE {table} --undo --where "{where}" --reason TEXT{more}')
    return " and ".join(commands)


def row_ids_in(files: Sequence[StagedFile]) -> set[str]:
    """The `_row_id` of each row in these files of a quarantine."""
    return {each for file in files for rows in file.batches([ROW_ID]) for each in rows[ROW_ID].to_pylist()}
