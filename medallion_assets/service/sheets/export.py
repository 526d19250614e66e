"""Making a sheet of held rows, with the values that they have now."""

from collections.abc import Sequence
from dataclasses import dataclass

from medallion_assets.catalog.decisions import Decisions
from medallion_assets.catalog.layout.quarantine_columns import BROKEN_RULES
from medallion_assets.model.node import Node
from medallion_assets.service.browsing.browser import Browser
from medallion_assets.service.browsing.results import Row
from medallion_assets.service.sheets import writing
from medallion_assets.service.sheets.columns import (
    AFTER_VALUES,
    BEFORE_VALUES,
    COMMENT,
    DECISION,
    LAST_DECIDED_AT,
    LINE,
    TABLE,
    Format,
    header_of,
)
from medallion_assets.service.sheets.writing import Line
from medallion_quality.errors import DefinitionError
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.row_ids import ROW_ID
from medallion_resources.sources.column_names import FILE_PATH


@dataclass(frozen=True)
class ExportedSheet:
    """The `content` of a sheet's file, its number of `rows`, and the columns whose values are `masked` in it."""

    content: bytes
    rows: int
    masked: Sequence[str]


def export_sheet(
    lake: Lake, browser: Browser, node: Node, row_ids: Sequence[str], file_format: Format
) -> ExportedSheet:
    """A sheet of those of these rows that are held. It is masked as the `browser` masks."""
    if len(row_ids) > writing.MOST_ROWS:
        raise DefinitionError(
            f"A sheet has room for {writing.MOST_ROWS:,} rows, and {len(row_ids):,} match. Take a part at a time."
        )
    # The decisions are read first. One that is made meanwhile then counts as later than the sheet, which is safe.
    decisions = Decisions.about_rows(lake, node, row_ids).history
    last_decided_at = {each.row_id: each.decided_at.isoformat() for each in decisions}
    rows = list(held_rows(browser, node, row_ids).values())

    value_headers = dict.fromkeys(header_of(cell.column) for row in rows for cell in row.cells)
    headers = [*BEFORE_VALUES, *value_headers, *AFTER_VALUES]
    lines = [_line_of(row, node, last_decided_at.get(row.id)) for row in rows]
    content = writing.as_workbook(headers, lines) if file_format == "xlsx" else writing.as_csv(headers, lines)
    masked = dict.fromkeys(cell.column for row in rows for cell in row.cells if cell.is_masked)
    return ExportedSheet(content, len(rows), list(masked))


def held_rows(browser: Browser, node: Node, row_ids: Sequence[str]) -> dict[str, Row]:
    """Those of these rows that are held, by their ids. Equal rows that share an id count as one."""
    return {row.id: row for row in browser.rows_with_ids(node, row_ids) if row.id and row.status == "held"}


def _line_of(row: Row, node: Node, last_decided_at: str | None) -> Line:
    own_cells = {
        BROKEN_RULES: "; ".join(f"Warning: {rule.words}" if rule.only_warns else rule.words for rule in row.broke),
        FILE_PATH: row.file,
        LINE: str(row.line) if row.line else None,
        ROW_ID: row.id,
        TABLE: node.name,
        LAST_DECIDED_AT: last_decided_at,
    }
    return Line(
        cells=own_cells | {header_of(cell.column): cell.value for cell in row.cells},
        bad={header_of(cell.column) for cell in row.cells if cell.broke},
        editable={DECISION, COMMENT, *(header_of(cell.column) for cell in row.cells if cell.can_be_fixed)},
    )
