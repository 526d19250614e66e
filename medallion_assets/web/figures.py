"""The numbers and examples that the quality report shows for each table, read from the lake without an engine.

A report can be limited to a *selection* of tables (`only`), to be sent to one supplier. It then names no other table,
and shows no row that may be another supplier's.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow.compute as pc

from medallion_assets.catalog import quarantine as quarantine
from medallion_assets.catalog.integrity import require_intact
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
from medallion_assets.catalog.lineage.upstream_tables import UpstreamTables
from medallion_assets.catalog.rule_history import RULE_RESULTS, RuleHistory
from medallion_assets.catalog.state import own_state
from medallion_assets.model.builtin_checks import UNMATCHED
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.node import Node
from medallion_assets.service.masking.masks import mask_of
from medallion_assets.service.status import (
    Corrections,
    TableStatus,
    corrections_of,
    require_used,
    rows_superseded,
    status_of,
)
from medallion_assets.web.rule_figures import RuleFigures, rule_figures
from medallion_quality.masking import Mask
from medallion_quality.python_values import python_rows
from medallion_quality.samples import plain
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.row_ids import ROW_ID
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.sources.column_names import FILE_MODIFIED_AT, FILE_PATH, INGESTED_AT

_MOST_FILES, _MOST_SAMPLES = 10, 10


@dataclass(frozen=True)
class TableFigures:
    """One table's part of the report.

    `superseded` counts the rows of a keyed table that later rows have replaced or deleted. `waits_for` is a failed
    table upstream. `files` has the landed files with the most held rows, each as (path, held rows, the rule that most
    of them broke). `shows_values` says whether error messages may be shown, as they can quote a row.
    """

    status: TableStatus
    description: str | None
    superseded: int
    waits_for: str | None
    rules: list[RuleFigures]
    files: list[tuple[str, int, str]]
    samples: list[dict[str, Any]]
    shows_values: bool
    corrections: Corrections

    @property
    def name(self) -> str:
        return self.status.name

    @property
    def kept(self) -> int:
        return self.status.rows or 0

    @property
    def in_other_files(self) -> int:
        """The rows in quarantine that `files` leaves out."""
        return self.status.held - sum(rows for _, rows, _ in self.files)

    @property
    def checked(self) -> int:
        """The rows that came out of its transform, or were rejected on the way."""
        return self.kept + self.superseded + self.status.held + self.status.dismissed


def table_figures(
    pipeline: Pipeline, lake: Lake, only: Sequence[str], samples: bool, show_sensitive: bool = False
) -> Iterator[TableFigures]:
    """The figures of the tables in `only`, or of all if that is empty. With `samples`, they have example rows."""
    require_used(pipeline, lake)
    rule_history = RuleHistory(lake, lake.open(RULE_RESULTS), only or pipeline.nodes)
    upstream = UpstreamTables(pipeline, lake)
    for node in pipeline.nodes.values():
        if only and node.name not in only:
            continue
        require_intact(lake, node)
        status = status_of(lake, node, show_sensitive=show_sensitive)
        state = own_state(node, lake.open(node.name))
        history = rule_history.entries_of(node.name)
        waits_for = upstream.failed_before(node.name)
        if waits_for and only and waits_for not in only:
            waits_for = "a table upstream"
        files, examples = [], []
        if status.held and (quarantine := lake.open(node.quarantine_name)):
            # A selection is sent to one supplier, and the rows of a view that is joined in may be another's.
            schemas = state.progress.quarantine_schemas
            private_schemas = [number for number, schema in enumerate(schemas) if only and schema.is_static]
            shown_rows = _held_rows_filter(quarantine, private_schemas)
            files = _worst_files(node, quarantine, shown_rows)
            if samples:
                mask = mask_of(lake, node, show_sensitive)
                examples = _samples(quarantine, shown_rows, mask, drop_empty=bool(private_schemas))
        yield TableFigures(
            status,
            node.table.comment,
            rows_superseded(lake, node),
            waits_for,
            rule_figures(node, state, status, history, only),
            files,
            examples,
            shows_values=samples and not only,
            corrections=corrections_of(lake, node, upstream),
        )


def _held_rows_filter(quarantine: TableVersion, private_schemas: Sequence[int]) -> Any:
    """An Arrow filter for the rows that are neither released nor dismissed, nor of these quarantine schemas."""
    is_shown = pc.field(RELEASED_AT).is_null()
    if DISMISSED_AT in quarantine.schema.names:
        is_shown &= pc.field(DISMISSED_AT).is_null()
    if private_schemas:
        is_shown &= ~pc.field(SCHEMA_NUMBER).isin(private_schemas)
    return is_shown


def _worst_files(node: Node, quarantine: TableVersion, shown_rows: Any) -> list[tuple[str, int, str]]:
    """The landed files with the most held rows, each with that number and the rule that most of them broke.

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
    return [(file, count, reasons[file].most_common(1)[0][0]) for file, count in rows.most_common(_MOST_FILES)]


def _samples(quarantine: TableVersion, shown_rows: Any, mask: Mask, drop_empty: bool) -> list[dict[str, Any]]:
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
