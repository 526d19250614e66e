"""Where in the lake erased rows are still stored. `medallion erase` and `medallion status` both go by this.

It reads only the lake's record and the tables' states. So it needs no pipeline's code, and starts no engine.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from medallion_assets.catalog.layout.state_fields import Retraction, State
from medallion_assets.catalog.lineage.graph import Lineage, began_out_of_sight
from medallion_assets.catalog.sidecars import FINISHED_RETRACTIONS
from medallion_assets.catalog.state import state_of
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.row_ids import batch_and_place
from medallion_resources.errors import STORAGE_ERRORS

# Why a table may still have erased values. In each comment, "it" is that table.
Problem = Literal[
    "has_rows",  # It has not applied the erasure.
    "has_old_versions",  # It has applied the erasure, and has not deleted its earlier versions yet.
    "is_copy",  # `medallion sql` made it from rows that were not erased yet.
    "left_stores",  # It was dropped, but its quarantine or its fixes are still there.
    "loaded_same_files",  # It is another bronze table, which has loaded the rows too.
    "has_rows_of_same_files",  # It was made from such a bronze table.
    "has_rows_of_dropped_table",  # It was made from such a bronze table, which can no longer be searched.
    "is_unreadable",
]


@dataclass(frozen=True)
class Remainder:
    """A `table` that may still have values of the `erasure` with this id, which it got from the bronze `source`."""

    table: str
    erasure: int
    source: str
    problem: Problem


class LakeErasures:
    """All erasures that have been made in a lake's tables, and how far each has got."""

    def __init__(self, lake: Lake) -> None:
        self._lake, self._lineage = lake, Lineage(lake)
        self._states: dict[str, State | None] = {}
        recorded = self._lineage.tables
        # By each erasure's id: the tables that have applied it, and the erasure. One whose table is gone is left out.
        self._applied_by: dict[int, set[str]] = defaultdict(set)
        self._erasures: dict[int, Retraction] = {}
        for table in {*recorded, *(name for each in recorded for name in self._lineage.reads(each))}:
            for copy in self._erasures_in(table):
                self._applied_by[copy.update].add(table)
                is_still_there = any(each.update == copy.update for each in self._erasures_in(copy.table))
                if is_still_there or began_out_of_sight(lake, copy, [table]):
                    self._erasures[copy.update] = copy

    @property
    def ids(self) -> set[int]:
        return set(self._erasures)

    def remainders(self) -> list[Remainder]:
        """What is left of all erasures. If the list is empty, they are finished."""
        found = []
        for update, erasure in self._erasures.items():
            for table in self._lineage.downstream(self._applied_by[update]):
                if problem := self._problem(table, update):
                    found.append(Remainder(table, update, erasure.table, problem))
            for other_bronze in erasure.also_loaded_by:
                found += self._remainders_of_same_files(other_bronze, update)
        # What is left in a catalog of another lake is that lake's to finish.
        own = [each for each in found if not self._lake.is_read_only(each.table)]
        return sorted(own, key=lambda each: (each.table, each.erasure))

    def has_yet_to_apply_any(self, table: str) -> bool:
        """Whether the table may have rows that were erased upstream. This reads nothing that is restricted."""
        table = self._lineage.name_of(table)
        pending = self.ids - set(self._lineage.entry(table).clear_of)
        appliers = [self._applied_by[erasure] for erasure in pending]
        return any(table in self._lineage.downstream(tables) - tables for tables in appliers)

    def _problem(self, table: str, erasure: int) -> Problem | None:
        """What keeps an erasure from being finished in a table that is downstream of its bronze table."""
        state = self._state(table)
        if state is None:
            return "is_unreadable"
        if state.kind is not None:  # A pipeline keeps the table.
            if table not in self._applied_by[erasure]:
                return "has_rows"
            finished = FINISHED_RETRACTIONS.read(self._lake, table)
            return None if finished and erasure in finished.done else "has_old_versions"
        # The table has no state: it was dropped or never written, or it was made by SQL or by another tool.
        if erasure in self._lineage.entry(table).clear_of or not stores_left(self._lake, table):
            return None
        if not self._lake.has_log(table):
            return "left_stores"
        return "is_copy" if self._lineage.is_made_by_sql(table) else None  # Otherwise another tool has made it since.

    def _remainders_of_same_files(self, bronze: str, erasure: int) -> list[Remainder]:
        """What is left in another bronze table with the erased rows. An erasure of its own takes over from this one."""
        state = self._state(bronze)
        if state is None or state.kind is None:  # That bronze table cannot be read, or has been dropped.
            problems = {bronze: self._problem(bronze, erasure)}
            for table in made_from_dropped(self._lake, bronze):
                if self._problem(table, erasure):
                    problems[table] = "has_rows_of_dropped_table"
            return [Remainder(table, erasure, bronze, problem) for table, problem in problems.items() if problem]
        was_made_since = self._lineage.entry(bronze).dropped_at > erasure
        if was_made_since or self._has_taken_over(state, self._erasures[erasure]):
            return []
        found = [Remainder(bronze, erasure, bronze, "loaded_same_files")]
        for table in self._lineage.downstream([bronze]) - {bronze}:
            has_its_rows = bronze in (self._state(table) or State()).progress.upstream
            if has_its_rows or self._problem(table, erasure):
                found.append(Remainder(table, erasure, bronze, "has_rows_of_same_files"))
        return found

    def _has_taken_over(self, bronze: State, erasure: Retraction) -> bool:
        """Whether another bronze table has since had erasures of its own that cover the rows which `erasure` found.

        For example, a customer is erased from `bronze.raw`, and `bronze.other` has loaded the same file. That erasure
        stays unfinished until the same rows are erased from `bronze.other`. Erasing someone else there does not count.
        """
        later = [each for each in bronze.retractions if each.erases and each.update > erasure.update]
        if not later:
            return False
        if erasure.update < (bronze.epoch or 0) < later[-1].update:
            return True  # Its rebuild has kept the rows out, and the erasure after that deletes its old versions.
        found = [rows for rows in erasure.rows_elsewhere if rows.table == bronze.loads.table_number]
        erased_positions = {position for each in later for position in each.removed.positions}
        erased_deliveries = {batch for each in later for batch in each.removed.deliveries}
        left = {position for rows in found for position in rows.positions} - erased_positions
        return all(batch_and_place(position)[0] in erased_deliveries for position in left)

    def _erasures_in(self, table: str) -> list[Retraction]:
        return [each for each in (self._state(table) or State()).retractions if each.erases]

    def _state(self, table: str) -> State | None:
        """The table's state, or None if it cannot be read."""
        if table not in self._states:
            try:
                self._states[table] = state_of(self._lake.open(table))
            except STORAGE_ERRORS:
                self._states[table] = None
        return self._states[table]


def made_from_dropped(lake: Lake, bronze: str) -> list[str]:
    """The tables that may still store rows of a dropped bronze table. One that was dropped and made again has none."""
    lineage, found = Lineage(lake), []
    for table in sorted(lineage.downstream([bronze]) - {bronze}):
        is_made_anew = lake.has_log(table) and lineage.entry(table).dropped_at > lineage.entry(bronze).dropped_at
        if stores_left(lake, table) and not is_made_anew:
            found.append(table)
    return found


def stores_left(lake: Lake, table: str) -> list[str]:
    """Those of the table's recorded stores that exist, such as the table itself and its quarantine."""
    lineage = Lineage(lake)
    return [name for name in lineage.stores(table) if lineage.main_table(name) == table and lake.has_log(name)]
