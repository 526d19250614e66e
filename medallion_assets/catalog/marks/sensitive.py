"""Which columns are sensitive: by the lake's record, and by today's declarations of the pipeline that opened the lake.

    if "email" in sensitive_columns(lake, "silver.customers_quarantine"): ...

No table is opened for this and no engine is needed. The answer is worked out once for each version of the record.
"""

import threading
from dataclasses import replace
from weakref import WeakKeyDictionary

from medallion_assets.catalog.marks.spreading import LakeMarks
from medallion_assets.model.marks.columns import SensitiveColumns
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.record import LakeRecord, TableRecord

_known: WeakKeyDictionary[Lake, tuple[LakeRecord, LakeMarks]] = WeakKeyDictionary()
_using_known = threading.Lock()


def sensitive_columns(lake: Lake, table: str) -> SensitiveColumns:
    """The sensitive columns of a table, or of a quarantine, a table of fixes, a change table or a snapshot table.

    Those four have rows from before the table's query too, so a column is sensitive there if it is so in an input.
    The columns that have whole rows, such as `raw_text` and `old_values`, are sensitive if any column is.
    """
    marks = marks_of(lake)
    return marks.masked(lake.names.full_name(table)) if marks.exist else SensitiveColumns()


def columns_to_keep_no_values_of(lake: Lake, table: str) -> SensitiveColumns:
    """The sensitive columns, for what cannot be undone, such as leaving their values out of stored profiles.

    A new mark downstream puts all of a table's columns in doubt until the marked table is updated. That does not count.
    """
    marks = marks_of(lake)
    return marks.settled(lake.names.full_name(table)) if marks.exist else SensitiveColumns()


def sensitive_in_update(lake: Lake, table: str) -> SensitiveColumns:
    """The sensitive columns that an update of the table meets: its own, and those of its inputs, views and queries.

    This is for samples, hints and errors. For the rows that the update is about to write, ask `sensitive_columns`.
    """
    marks = marks_of(lake)
    return marks.on_the_way_to(lake.names.full_name(table)) if marks.exist else SensitiveColumns()


def marks_of(lake: Lake) -> LakeMarks:
    """The marks of the whole lake, by its record as it was last read."""
    record = lake.record
    with _using_known:
        if lake not in _known or _known[lake][0] is not record:
            _known[lake] = record, LakeMarks(_as_declared_today(lake, record), _of_other_lakes(lake))
        return _known[lake][1]


def _of_other_lakes(lake: Lake) -> dict[str, SensitiveColumns]:
    """The sensitive columns in the catalogs that this lake only reads, by the records of the lakes that write them."""
    found = {}
    for catalog, place in lake.catalogs.read_only_places.items():
        tables, names_here = place.tables_of_writer(catalog)
        marks = LakeMarks(tables, {})
        for table, name in names_here.items():
            for store in {table, *tables[table].stores}:
                if store.startswith(table) and (columns := marks.marked(store)):
                    found[lake.names.full_name(name + store.removeprefix(table))] = columns
    return found


def _as_declared_today(lake: Lake, record: LakeRecord) -> dict[str, TableRecord]:
    """The record's tables, with the marks and inputs that the pipeline's next run will enter."""
    tables = dict(record.tables)
    full_name = lake.names.full_name
    for name, declared in lake.view.declared.items():
        known = tables.get(full_name(name), TableRecord())
        reads = sorted({*known.reads, *map(full_name, declared.reads)})
        tables[full_name(name)] = replace(known, marks=declared.marks, reads=reads)
    return tables
