"""The numbers and examples that the quality report shows for each table, read from the lake without an engine.

A report can be limited to a *selection* of tables (`only`), to be sent to one supplier. It then names no other table,
and shows no row that may be another supplier's.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from medallion_assets.catalog import quarantine as quarantine
from medallion_assets.catalog.integrity import require_intact
from medallion_assets.catalog.lineage.upstream_tables import UpstreamTables
from medallion_assets.catalog.rule_history import RULE_RESULTS, RuleHistory
from medallion_assets.catalog.state import own_state
from medallion_assets.model.graph import Pipeline
from medallion_assets.service.figures.held_rows import first_held_rows, held_rows_by_file, held_rows_filter
from medallion_assets.service.masking.masks import mask_of
from medallion_assets.service.status import (
    Corrections,
    TableStatus,
    corrections_of,
    require_used,
    status_of,
)
from medallion_assets.web.rule_figures import RuleFigures, rule_figures
from medallion_resources.delta.lake import Lake


@dataclass(frozen=True)
class TableFigures:
    """One table's part of the report.

    `waits_for` is a failed table upstream. `files` has the landed files with held rows, the worst first, each as (path,
    held rows, the rule that most of them broke). `shows_values` says whether error messages may be shown, as they can
    quote a row.
    """

    status: TableStatus
    description: str | None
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
        """The held rows whose landed file is not known, or may not be shown."""
        return self.status.held - sum(rows for _, rows, _ in self.files)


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
        status = status_of(lake, node, show_sensitive=show_sensitive, own_rows_only=bool(only))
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
            shown_rows = held_rows_filter(quarantine, private_schemas)
            files = held_rows_by_file(node, quarantine, shown_rows)
            if samples:
                mask = mask_of(lake, node, show_sensitive)
                examples = first_held_rows(quarantine, shown_rows, mask, drop_empty=bool(private_schemas))
        yield TableFigures(
            status,
            node.table.comment,
            waits_for,
            rule_figures(node, state, status, history, only),
            files,
            examples,
            shows_values=samples and not only,
            corrections=corrections_of(lake, node, upstream),
        )
