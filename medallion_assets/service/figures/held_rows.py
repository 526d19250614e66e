"""A quarantine's held rows as a page shows them: counted by landed file, and the first few in full."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import pyarrow.compute as pc

from medallion_assets.catalog import quarantine as quarantine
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
from medallion_resources.delta.protocol.row_ids import ROW_ID
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.sources.column_names import FILE_MODIFIED_AT, FILE_PATH, INGESTED_AT

_MOST_SAMPLES = 10


def held_rows_filter(quarantine: TableVersion, private_schemas: Sequence[int]) -> Any:
    """An Arrow filter for the rows that are neither released nor dismissed, nor of these quarantine schemas."""
    is_shown = pc.field(RELEASED_AT).is_null()
    if DISMISSED_AT in quarantine.schema.names:
        is_shown &= pc.field(DISMISSED_AT).is_null()
    if private_schemas:
        is_shown &= ~pc.field(SCHEMA_NUMBER).isin(private_schemas)
    return is_shown


def held_rows_by_file(node: Node, quarantine: TableVersion, shown_rows: Any) -> list[tuple[str, int, str]]:
    """Every landed file with held rows, the worst first, with that number and the rule that most of them broke.

    A row counts for the rules that put it in quarantine, and not for those that only warn.
    """
    warnings = {name for name, rule in node.checks.items() if rule.action == "warn"}
    file_columns = [
        pc.field(name).cast("string") for name in (FILE_PATH, LANDED_FILE) if name in quarantine.schema.names
    ]
    if not file_columns:
        return []
    rows: Counter[str] = Counter()
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    columns = {"file": pc.coalesce(*file_columns), "rules": pc.field(BROKEN_RULES)}
    for batch in quarantine.dataset().to_batches(columns, shown_rows):
        for file, rules in zip(*batch.to_pydict().values(), strict=True):
            if file:
                rows[file] += 1
                reasons[file].update([rule for rule in rules if rule not in warnings] or rules)
    return [(file, count, reasons[file].most_common(1)[0][0]) for file, count in rows.most_common()]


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
