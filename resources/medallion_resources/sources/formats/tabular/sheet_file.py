"""Reading one sheet of an .xlsx, .xls or .ods workbook. Each cell becomes text that converts back to its type."""

import datetime as dt
import itertools
import zipfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import IO
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from medallion_resources.errors import UnclearHeader, UnreadableFile
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.formats.records import Malformed, Records
from medallion_resources.sources.formats.tabular.header import find_header
from medallion_resources.sources.formats.tabular.non_records import without_non_records
from medallion_resources.sources.formats.tabular.rows import Row, is_blank, width_problem
from medallion_resources.sources.formats.tabular.workbook_xml import Outline, outlines

_ROWS_PER_CHUNK = 20_000


def read(stream: IO[bytes], source: FileSettings, columns: Collection[str]) -> Iterator[Records]:
    try:
        known = outlines(stream)
        for outline in known.values():
            outline.require_compact()
        stream.seek(0)
        sheet = _sheet(CalamineWorkbook.from_filelike(stream), source.sheet, known)
    except (CalamineError, zipfile.BadZipFile, KeyError, ValueError, ParseError, ExpatError) as error:
        raise UnreadableFile(f"it cannot be read as {source.format}: {error}") from error
    if sheet is None:
        return
    _require_saved_values(known.get(sheet.name, Outline()), source)
    rows = _rows(sheet, source)
    header = find_header(rows, source, columns)
    if header is None or sheet.end is None:
        return
    if header.why_unclear:
        raise UnclearHeader(header.why_unclear)
    header_rows = 1 if source.header is True else 0
    body = itertools.chain(header.rows[header.position + header_rows :], rows)
    headers, accounted = header.names(source), header_rows
    for records in without_non_records(_chunks(headers, body), source, "\t"):
        accounted += records.count
        yield replace(records, skipped=0)
    yield Records.of_rows(headers, skipped=sheet.end[0] + 1 - accounted, notes=header.notes)


def _rows(sheet: CalamineSheet, source: FileSettings) -> Iterator[Row]:
    """The rows that are not blank or comments."""
    all_rows: Iterable[Sequence[object]] = sheet.iter_rows(preserve_errors=True) if sheet.start else ()
    for number, values in enumerate(all_rows, 1):
        if values.count("") == len(values):
            continue
        cells = [_text(value) for value in values]
        if not is_blank(cells) and not (source.comment and cells[0].startswith(source.comment)):
            yield Row(number, cells)


def _chunks(headers: Sequence[str], rows: Iterator[Row]) -> Iterator[Records]:
    width = len(headers)
    yield Records.of_rows(headers)
    while chunk := list(itertools.islice(rows, _ROWS_PER_CHUNK)):
        good, malformed = {}, []
        for row in chunk:
            if problem := width_problem(row.cells, width, 0):
                malformed.append(Malformed(row.number, "\t".join(row.cells), problem))
            else:
                good[row.number] = [*row.cells, *[""] * (width - len(row.cells))][:width]
        yield Records.of_rows(headers, list(good.values()), list(good), malformed)


def _require_saved_values(outline: Outline, source: FileSettings) -> None:
    """Refuse a sheet that has a formula with no saved result in the rows to load. It would be read as empty."""
    for row, cell in outline.unsaved.items():
        in_footer = source.skip_footer and row > outline.height - source.skip_footer
        if row > (source.skip_rows or 0) and not in_footer:
            raise UnreadableFile(
                f"its cell {cell} is a formula with no saved value. Open it in a spreadsheet program, and save it"
            )


def _sheet(workbook: CalamineWorkbook, wanted: str | int | None, known: Mapping[str, Outline]) -> CalamineSheet | None:
    """Return the `wanted` sheet, or else the only visible sheet with values. Return None if none has values."""
    listed = ", ".join(map(repr, workbook.sheet_names))
    if wanted is not None:
        if wanted not in workbook.sheet_names and wanted not in range(len(workbook.sheet_names)):
            raise UnreadableFile(f"it has no sheet {wanted!r}. Its sheets are {listed}")
        name = wanted if isinstance(wanted, str) else workbook.sheet_names[wanted]
        return workbook.get_sheet_by_name(name, load_merged_cells=False)
    shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    sheets = [
        workbook.get_sheet_by_name(s.name, load_merged_cells=False)
        for s in workbook.sheets_metadata
        if (s.typ, s.visible) == shown
    ]
    filled = [sheet for sheet in sheets if sheet.start is not None or known.get(sheet.name, Outline()).unsaved]
    if len(filled) > 1:
        raise UnreadableFile(f"it has values on several sheets. Set sheet= to one of {listed}")
    return filled[0] if filled else None


def _text(cell: object) -> str:
    match cell:
        case bool():
            return str(cell).lower()
        case float() if cell.is_integer() and abs(cell) <= 2**53:
            return str(int(cell))
        case float():  # A sheet shows 15 digits. Any further ones are the noise of its arithmetic.
            return f"{Decimal(f'{cell:.15g}'):f}"
        case dt.date() | dt.time():
            return cell.isoformat()
        case dt.timedelta():
            minutes, rest = divmod(abs(cell), dt.timedelta(minutes=1))
            fraction = f".{rest.microseconds:06}" if rest.microseconds else ""
            sign = "-" if cell.days < 0 else ""
            return f"{sign}{minutes // 60:02}:{minutes % 60:02}:{rest.seconds:02}{fraction}"
        case CellError():
            return cell.value
    return str(cell)
