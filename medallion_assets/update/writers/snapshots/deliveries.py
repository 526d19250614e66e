"""Counting the rows of each snapshot by the delivery that they came from.

A *snapshot* is a full extract of a source. A *delivery* is one load of one landed file into a bronze table. Knowing
which deliveries make up a snapshot tells which snapshot is incomplete when a row of some delivery is in quarantine.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.update.writers.snapshots.series import names_of
from medallion_quality.changes.versions import SEQUENCE
from medallion_resources.delta.protocol.file_jobs import map_files
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.protocol.row_ids import PLACE_BITS, SOURCE_POSITION, SOURCE_ROW, SOURCE_TABLE
from medallion_resources.engines.engine import Engine

# The name that stands for the delivery of rows which do not say where they came from.
UNTRACED = ""


def delivery_name(table_number: int | None, batch: int | None) -> str:
    """A delivery's name: the number of its bronze table and its own number there, as in "3141592653-7"."""
    if not table_number or batch is None:
        return UNTRACED
    return f"{table_number}-{batch}"


def rows_by_snapshot(engine: Engine, files: Sequence[StagedFile]) -> dict[str, Counter[str]]:
    """By the name of each snapshot that these files have rows of: how many rows came from each delivery."""
    found: dict[str, Counter[str]] = {}
    for in_file in map_files(engine, _count_in_file, files, [SEQUENCE, *SOURCE_ROW]):
        for (name, delivery), count in in_file.items():
            found.setdefault(name or "", Counter())[delivery] += count
    return found


def _count_in_file(file: StagedFile) -> Counter[tuple[str | None, str]]:
    """The counts of `count_by_delivery` for all rows of a file."""
    counts: Counter[tuple[str | None, str]] = Counter()
    for rows in file.batches([name for name in (SEQUENCE, *SOURCE_ROW) if file.has([name])]):
        if file.has(SOURCE_ROW):
            bronze_row = [rows[name] for name in SOURCE_ROW]
        else:
            bronze_row = [pa.nulls(len(rows), pa.int64()) for _ in SOURCE_ROW]
        counts += count_by_delivery(rows[SEQUENCE], *bronze_row)
    return counts


def count_by_delivery(snapshot_values: Any, table_numbers: Any, positions: Any) -> Counter[tuple[str | None, str]]:
    """Count rows by (the name of their snapshot, the name of their delivery).

    The arguments are Arrow columns of the same rows: the value of `snapshot_by`, and the two parts of the id of each
    row's bronze row. The high bits of a position are the number of its delivery.
    """
    batches = pc.shift_right(positions, PLACE_BITS)
    rows = pa.table({SEQUENCE: snapshot_values, SOURCE_TABLE: table_numbers, SOURCE_POSITION: batches})
    groups = rows.group_by(rows.column_names, use_threads=False).aggregate([([], "count_all")])
    names = names_of(groups[SEQUENCE])
    deliveries = map(delivery_name, groups[SOURCE_TABLE].to_pylist(), groups[SOURCE_POSITION].to_pylist())
    found: Counter[tuple[str | None, str]] = Counter()
    for name, delivery, count in zip(names, deliveries, groups["count_all"].to_pylist(), strict=True):
        found[name, delivery] += count
    return found
