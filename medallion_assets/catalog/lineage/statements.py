"""Recording what the statements of `medallion sql` do to the lineage: copying rows, and dropping tables."""

import contextlib
import time
from collections.abc import Callable, Collection
from dataclasses import replace

from medallion_assets.catalog.lineage.graph import Lineage
from medallion_assets.catalog.lineage.unfinished_erasures import LakeErasures
from medallion_assets.catalog.state import state_of
from medallion_assets.model.errors import Refused
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.marks import OWN_STEP, Marks
from medallion_resources.delta.layout.record import TableRecord
from medallion_resources.errors import STORAGE_ERRORS


def record_copy(lake: Lake, table: str, sources: Collection[str], marks: Marks | None = None) -> None:
    """Record that CREATE TABLE or INSERT is about to write rows from these `sources`, of which there may be none.

    CREATE TABLE also gives the `marks` of the new table.
    """
    lineage = Lineage(lake)
    if not (sources or marks or lineage.entry(table).stores):
        return
    erasures = LakeErasures(lake)
    involved = {lineage.main_table(lineage.name_of(each)) for each in (table, *sources)}
    unfinished = {each.erasure for each in erasures.remainders() if each.table in involved}
    full_name = lake.names.full_name

    def with_sources(entry: TableRecord) -> TableRecord:
        reads = sorted({*entry.reads, *map(full_name, sources)})
        stores, clear_of = sorted({*entry.stores, full_name(table)}), sorted(erasures.ids - unfinished)
        if marks is not None:
            entry = entry.with_marks({OWN_STEP: marks} if marks else {})
        return replace(entry.with_lineage(None), reads=reads, stores=stores, is_made_by_sql=True, clear_of=clear_of)

    amend_entry(lake, table, with_sources)


def record_drop(lake: Lake, table: str) -> None:
    """Record that a table is about to be dropped, and which erasures have nothing left to do in what stays behind.

    Raises `Refused` for a bronze table whose erasure is unfinished in other tables, which would never learn of it.
    """
    lineage = Lineage(lake)
    table = lineage.name_of(table)
    if not lineage.entry(table).stores:
        return
    erasures = LakeErasures(lake)
    remainders = erasures.remainders()
    if others := sorted({each.table for each in remainders if each.source == table} - {table}):
        raise Refused(
            f"cannot be dropped yet: an erasure of its rows is unfinished in {', '.join(others)}. "
            "Finish that first, or drop those tables. medallion status says what is left."
        )
    clear_of = sorted(erasures.ids - {each.erasure for each in remainders if each.table == table})
    folder = None
    with contextlib.suppress(*STORAGE_ERRORS):  # A damaged table can be dropped too.
        folder = state_of(lake.open(table)).loads.folder
    amend_entry(
        lake, table, lambda entry: replace(entry, dropped_at=time.time_ns(), loaded_folder=folder, clear_of=clear_of)
    )


def amend_entry(lake: Lake, table: str, amend: Callable[[TableRecord], TableRecord]) -> None:
    """Store what `amend` makes of one table's entry in the lake's record."""
    lake.require_writable(table)
    name = lake.names.full_name(table)
    lake.amend_record(lambda old: replace(old, tables=old.tables | {name: amend(old.tables.get(name, TableRecord()))}))
