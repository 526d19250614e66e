"""The lake's *lineage*: which tables each table has ever read, in whichever pipeline and under whichever definition.

A pipeline's own graph (`model/graph.py`) has only today's definitions. Say that `silver.orders` read `bronze.old` last
year, and reads `bronze.new` now. It may still have rows of `bronze.old`, so in the lineage it is downstream of both.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property

from medallion_assets.catalog.layout.state_fields import Retraction
from medallion_assets.catalog.state import state_of
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.names import is_inner, main_table_of
from medallion_resources.delta.layout.record import TableRecord


class Lineage:
    """The lineage in the lake's record, under the local names of the pipeline that has opened the lake."""

    def __init__(self, lake: Lake) -> None:
        self._lake = lake
        self._upstream: dict[str, set[str]] = {}

    @property
    def tables(self) -> list[str]:
        """All recorded tables, also those that have been dropped."""
        return self._local(self._lake.record.tables)

    def name_of(self, table: str) -> str:
        """The one name that a table has in the lineage. A user may spell it with or without its catalog."""
        return self._lake.names.local_name(self._lake.names.full_name(table))

    def entry(self, table: str) -> TableRecord:
        """What the record says of the table, with full names. It is empty for a table that the record lacks."""
        return self._lake.record.tables.get(self._lake.names.full_name(table), TableRecord())

    def stores(self, table: str) -> list[str]:
        """The Delta tables in which the table may have stored rows, among them itself."""
        return self._local(self.entry(table).stores)

    def reads(self, table: str) -> list[str]:
        """The tables that the table has ever read."""
        return self._local(self.entry(table).reads)

    def joins(self, table: str) -> list[str]:
        """The tables whose values the table may have copied into rows that came from elsewhere."""
        return self._local(self.entry(table).joins)

    def is_made_by_sql(self, table: str) -> bool:
        """Whether `medallion sql` has made the table from other tables."""
        return self.entry(table).is_made_by_sql

    def main_table(self, name: str) -> str:
        """For a quarantine or a table of fixes, the table that it belongs to. Any other name is returned as it is."""
        main = name if is_inner(name) else main_table_of(name)
        is_companion = main != name and not self.entry(name).stores and name in self.stores(main)
        return main if is_companion else name

    def upstream(self, table: str) -> set[str]:
        """The table, and all that it has ever been made from. A quarantine stands for the table that it belongs to."""
        if table not in self._upstream:
            self._upstream[table] = _reached([self.main_table(table)], self._parents)
        return self._upstream[table]

    def downstream(self, tables: Iterable[str]) -> set[str]:
        """These tables, and all that has ever been made from them."""
        return _reached(tables, self.readers)

    def readers(self, table: str) -> list[str]:
        """The tables that have ever read this table, its quarantine or its fixes."""
        return self._readers.get(table, [])

    @cached_property
    def _readers(self) -> dict[str, list[str]]:
        readers = defaultdict(list)
        for table in self.tables:
            for parent in self._parents(table):
                readers[parent].append(table)
        return readers

    def _parents(self, table: str) -> set[str]:
        return set(map(self.main_table, self.reads(table)))

    def _local(self, full_names: Iterable[str]) -> list[str]:
        return [*map(self._lake.names.local_name, full_names)]


def original_of(lake: Lake, copy: Retraction) -> Retraction | None:
    """A retraction as its own table recorded it, given another table's `copy`. None if that table was dropped since."""
    return next((each for each in state_of(lake.open(copy.table)).retractions if each.update == copy.update), None)


def began_out_of_sight(lake: Lake, retraction: Retraction, found_in: Iterable[str]) -> bool:
    """Whether the retraction was found in another lake, and began there in a catalog that this lake has no place for.

    Its own table then seems to have been dropped, and yet the retraction has to be applied.
    """
    is_from_another_lake = any(map(lake.is_read_only, found_in))
    return is_from_another_lake and not (lake.is_read_only(retraction.table) and lake.has_log(retraction.table))


def _reached(start: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    """All tables that can be reached from `start`. Over time, tables may have read each other in a circle."""
    reached = set(start)
    to_visit = list(reached)
    while to_visit:
        new = set(neighbours(to_visit.pop())) - reached
        reached |= new
        to_visit += new
    return reached
