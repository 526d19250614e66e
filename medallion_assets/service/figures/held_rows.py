"""A quarantine's held rows as a page shows them: counted by landed file, and the first few in full."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.catalog import quarantine as quarantine
from medallion_assets.catalog.counts.quarantine import is_held_in
from medallion_assets.catalog.layout.columns import shown
from medallion_assets.catalog.layout.quarantine_columns import (
    BROKEN_RULES,
    DISMISSED_AT,
    LANDED_FILE,
    QUARANTINED_AT,
    RELEASED_AT,
    RUN_ID,
    SCHEMA_NUMBER,
)
from medallion_assets.model.builtin_checks import UNMATCHED
from medallion_assets.model.node import Node
from medallion_quality.masking import Mask
from medallion_quality.python_values import python_rows
from medallion_quality.samples import plain
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.protocol.row_ids import ROW_ID
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.sources.column_names import FILE_MODIFIED_AT, FILE_PATH, INGESTED_AT
from medallion_resources.storage.location import Location
from medallion_resources.storage.recent import Recent

_MOST_SAMPLES = 10
# The held rows in one data file, by their landed file and the rules that they broke.
_Counts = Counter[tuple[str, tuple[str, ...]]]
# For each quarantine: the counts of each of its data files, by path.
_counted: Recent[dict[str, _Counts]] = Recent(256)


def held_rows_filter(quarantine: TableVersion, private_schemas: Sequence[int]) -> Any:
    """An Arrow filter for the rows that are neither released nor dismissed, nor of these quarantine schemas."""
    is_shown = pc.field(RELEASED_AT).is_null()
    if DISMISSED_AT in quarantine.schema.names:
        is_shown &= pc.field(DISMISSED_AT).is_null()
    if private_schemas:
        is_shown &= ~pc.field(SCHEMA_NUMBER).isin(private_schemas)
    return is_shown


def held_rows_by_file(
    node: Node, quarantine: TableVersion, private_schemas: Sequence[int]
) -> list[tuple[str, int, str]]:
    """Every landed file with held rows, the worst first, with that number and the rule that most of them broke.

    A row counts for the rules that put it in quarantine, and not for those that only warn. The rows of the quarantine
    schemas in `private_schemas` are left out. A data file that this process has counted is not read again.
    """
    key = (quarantine.location.address, quarantine.id, *private_schemas)
    known = _counted.get(key) or {}
    counted = {
        file.path: known[file.path] if file.path in known else _count(quarantine.locate(file), private_schemas)
        for file in quarantine.files
    }
    _counted.put(key, counted)

    warnings = {name for name, rule in node.checks.items() if rule.action == "warn"}
    rows: Counter[str] = Counter()
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    for counts in counted.values():
        for (file, rules), count in counts.items():
            rows[file] += count
            for rule in [rule for rule in rules if rule not in warnings] or rules:
                reasons[file][rule] += count
    return [(file, count, reasons[file].most_common(1)[0][0]) for file, count in rows.most_common()]


def _count(data_file: Location, private_schemas: Sequence[int]) -> _Counts:
    counts: _Counts = Counter()
    staged = StagedFile.at(data_file)
    file_columns = [name for name in (FILE_PATH, LANDED_FILE) if staged.has([name])]
    if not file_columns:
        return counts
    for batch in staged.batches([*file_columns, BROKEN_RULES, RELEASED_AT, DISMISSED_AT, SCHEMA_NUMBER]):
        held = batch.filter(is_held_in(batch))
        if private_schemas:
            held = held.filter(~pc.field(SCHEMA_NUMBER).isin(private_schemas))
        files = pc.coalesce(*(held[name].cast(pa.string()) for name in file_columns))
        # Arrow cannot group by a list. No rule's name has a NUL.
        rules = pc.binary_join(held[BROKEN_RULES].cast(pa.list_(pa.string())), "\0")
        groups = pa.table({"file": files, "rules": rules}).group_by(["file", "rules"]).aggregate([([], "count_all")])
        for each in groups.drop_null().to_pylist():
            counts[each["file"], tuple(each["rules"].split("\0"))] += each["count_all"]
    return counts


def first_held_rows(quarantine: TableVersion, shown_rows: Any, mask: Mask, drop_empty: bool) -> list[dict[str, Any]]:
    """The first held rows, as examples. Rows that an inner join has dropped are none: it may be a consent filter.

    With `drop_empty`, columns that are NULL in all of them are left out, since the name of a column may give away
    another supplier's data.
    """
    left_out = {FILE_MODIFIED_AT, INGESTED_AT, QUARANTINED_AT, RUN_ID, RELEASED_AT}
    left_out |= {DISMISSED_AT, ROW_ID}
    columns = [name for name in shown(quarantine.schema).names if name not in left_out]
    if BROKEN_RULES in columns:
        shown_rows &= pc.binary_join(pc.field(BROKEN_RULES), ",") != UNMATCHED
    first = quarantine.dataset().head(_MOST_SAMPLES, columns=columns, filter=shown_rows)
    if drop_empty:
        first = first.select([name for name in columns if first[name].null_count < len(first)])
    return [plain(mask.row(row)) for row in python_rows(first)]
