"""Showing the report on a file, in the terminal or as JSON."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from medallion_assets.service.suppliers.report import Cell, FileReport, Finding, Place
from medallion_quality.rules.wording import capitalised
from medallion_quality.samples import plain
from medallion_quality.spelling import counted

_VERDICTS = {
    "accepted": "would be loaded, as far as it can be checked by itself",
    "partly_accepted": "would be loaded in part: some rows would be set aside in quarantine",
    "refused": "would be refused",
    "not_checked": "can be read, but no contract or rule could be checked with this file alone",
}


def as_json(report: FileReport) -> dict[str, Any]:
    """The whole report, with every finding."""
    return {
        "file": report.file,
        "verdict": report.verdict,
        "tables": {each.table: {k: v for k, v in vars(each).items() if k != "table"} for each in report.tables},
        "findings": [_finding_as_json(finding) for finding in report.findings],
        "not_checked": [asdict(each) for each in report.not_checked],
        "notes": report.notes,
    }


def _finding_as_json(finding: Finding) -> dict[str, Any]:
    place = finding.place
    return {
        "file": place and place.file,
        "line": place and place.line,
        "spreadsheet_row": place and place.spreadsheet_row,
        "cells": [{"column": cell.column or None, "value": cell.value} for cell in finding.cells],
        **vars(finding.problem),
        "detail": finding.detail,
    }


def as_lines(report: FileReport, limit: int | None) -> Iterator[str]:
    """The first findings up to `limit`, then a count for each problem, what was not checked, and the verdict."""
    # What refuses the file comes first, so that many warnings cannot push it beyond the limit.
    by_weight = sorted(
        enumerate(report.findings), key=lambda each: ("fail", "drop", "warn").index(each[1].problem.action)
    )
    for _, finding in sorted(by_weight[:limit], key=lambda each: each[0]):
        cells = ", ".join(map(_cell, finding.cells))
        yield f"{_place(report, finding.place, bool(cells))}{': ' if cells else ''}{cells}"
        detail = f" {capitalised(finding.detail).rstrip('.')}." if finding.detail else ""
        yield f"  {finding.problem.words}.{detail} {finding.problem.consequence}."
    if limit is not None and len(report.findings) > limit:
        yield f"… and {len(report.findings) - limit:,} more. --all or --json lists them all."
    if report.findings:
        yield "\nIn all:"
        for problem, count in report.problems.most_common():
            yield f"  {count:>7,}  {problem.action:<4}  {problem.words} ({problem.table}: {problem.rule})"
    if report.not_checked:
        yield "\nNot checked:"
        by_reason: dict[tuple[str, str], list[str]] = {}
        for each in report.not_checked:
            by_reason.setdefault((each.table, each.reason), []).extend([each.rule] if each.rule else [])
        for (name, reason), rules in by_reason.items():
            yield f"  {', '.join(rules)} of {name}: {reason}" if rules else f"  {name}: {reason}"
    yield from (f"\nNote: {note}" for note in report.notes)
    yield f"\n{report.file} {_VERDICTS[report.verdict]}."
    for table in report.tables:
        kept = (
            f"{counted(table.rows_read, 'row')} read, {table.rows_written:,} kept, {table.rows_quarantined:,} set aside"
        )
        yield f"  {table.table}: {'refused' if table.is_refused else kept}"


def _place(report: FileReport, place: Place | None, is_a_row: bool) -> str:
    if place is None:
        return f"A row whose {report.unit} is not known" if is_a_row else "The file"
    member = f" of {place.file}" if not place.file.endswith(report.file) else ""
    in_spreadsheet = f" (row {place.spreadsheet_row} in a spreadsheet)" if place.spreadsheet_row else ""
    return f"{report.unit.capitalize()} {place.line}{member}{in_spreadsheet}"


def _cell(cell: Cell) -> str:
    if cell.value is None:
        return f"{cell.column} is empty"
    value = json.dumps(plain(cell.value), ensure_ascii=False)
    return f"{cell.column} = {value}" if cell.column else value
