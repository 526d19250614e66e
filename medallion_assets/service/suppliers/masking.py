"""Masking the values of sensitive columns in the report on a file."""

from dataclasses import replace

from medallion_assets.catalog.marks.sensitive import sensitive_in_update
from medallion_assets.model.marks.columns import SensitiveColumns
from medallion_assets.service.suppliers.report import Cell, FileReport, Finding
from medallion_quality.masking import MASK, WITHHELD
from medallion_resources.delta.lake import Lake


def masked_report(report: FileReport, lake: Lake) -> FileReport:
    """Mask each column that is sensitive in a table that was tried.

    A mark on a table downstream that was not tried counts too. The lake does not know what that table's columns are
    made from, so it takes every column upstream for sensitive.
    """
    sensitive = SensitiveColumns()
    for tried in report.tables:
        sensitive |= sensitive_in_update(lake, tried.table)
    if not sensitive:
        return report
    findings = [_masked(finding, sensitive) for finding in report.findings]
    return replace(report, findings=findings, notes=[WITHHELD] if report.notes else [])


def _masked(finding: Finding, sensitive: SensitiveColumns) -> Finding:
    """Return the finding with `***` in place of each sensitive value.

    A finding that names no column, such as a malformed record, may quote any column. All of its text is hidden.
    """
    if not any(cell.column for cell in finding.cells):
        return replace(finding, cells=[Cell("", MASK) for _ in finding.cells], detail=finding.detail and WITHHELD)
    cells = []
    for cell in finding.cells:
        is_sensitive = cell.column in sensitive or cell.goes_into in sensitive
        cells.append(replace(cell, value=MASK) if is_sensitive and cell.value is not None else cell)
    return replace(finding, cells=cells)
