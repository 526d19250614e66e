"""One sheet of an Excel workbook, as text that converts back without loss."""

import datetime as dt
import itertools
import re
import zipfile
from collections.abc import Iterator
from decimal import Decimal
from typing import IO

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from medallion_resources.errors import UnreadableFile
from medallion_resources.landing.header import SAMPLE_ROWS, find_header, is_blank, misfit, names
from medallion_resources.landing.records import MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES, Malformed, Records
from medallion_resources.landing.source import Source

_ROWS_PER_STRETCH = 20_000
_FILLED_CELL = re.compile(rb'c [^>]*?r="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>')


def read(stream: IO[bytes], name: str, source: Source) -> Iterator[Records]:
    try:
        _limit_size(stream)
        stream.seek(0)
        sheet = _sheet(CalamineWorkbook.from_filelike(stream), source.sheet)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise UnreadableFile(f"it cannot be read as xlsx: {error}") from error
    if sheet is None or sheet.start is None:
        return
    numbered = enumerate(([_text(cell) for cell in row] for row in sheet.iter_rows(preserve_errors=True)), 1)
    rows = ((number, cells) for number, cells in numbered if number > (source.skip_rows or 0) and not is_blank(cells))
    head = list(itertools.islice(rows, SAMPLE_ROWS))
    if not head:
        return
    header = find_header(head, source)
    if header.doubt:
        raise UnreadableFile(header.doubt)
    headers = names(head[header.position][1], source)
    yield Records.of_rows(headers, [], [])
    body = itertools.chain(head[header.position + (source.header is True) :], rows)
    while stretch := list(itertools.islice(body, _ROWS_PER_STRETCH)):
        problems = {number: problem for number, cells in stretch if (problem := misfit(cells, len(headers), 0))}
        good = {n: (cells + [""] * len(headers))[: len(headers)] for n, cells in stretch if n not in problems}
        malformed = [Malformed(n, "\t".join(cells), problems[n]) for n, cells in stretch if n in problems]
        yield Records.of_rows(headers, list(good.values()), list(good), malformed)


def _limit_size(stream: IO[bytes]) -> None:
    """Calamine holds the whole rectangle around a sheet's values, so one far-off cell can cost gigabytes."""
    with zipfile.ZipFile(stream) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise UnreadableFile(
                f"it unpacks to more than the limit of {MAX_WORKBOOK_BYTES >> 20:,} MiB. Save it as CSV"
            )
        for member in (name for name in archive.namelist() if "worksheets/" in name and name.endswith(".xml")):
            letters, height = {b"A"}, 0
            with archive.open(member) as xml:
                while block := xml.read(2**22):
                    cells = _FILLED_CELL.findall(block)
                    letters.update(column for column, _ in cells)
                    height = max(height, int(cells[-1][1])) if cells else height
            last = max(letters, key=lambda column: (len(column), column))
            width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(last)))
            if width * height > MAX_SHEET_CELLS:
                raise UnreadableFile(
                    f"a sheet reaches to cell {last.decode()}{height}, past the limit of {MAX_SHEET_CELLS:,} cells"
                )


def _sheet(workbook: CalamineWorkbook, wanted: str | int | None) -> CalamineSheet | None:
    listed = ", ".join(map(repr, workbook.sheet_names))
    if wanted is not None:
        if wanted not in workbook.sheet_names and wanted not in range(len(workbook.sheet_names)):
            raise UnreadableFile(f"it has no sheet {wanted!r}. Its sheets are {listed}")
        return workbook.get_sheet_by_name(
            wanted if isinstance(wanted, str) else workbook.sheet_names[wanted], load_merged_cells=False
        )
    shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    sheets = [
        workbook.get_sheet_by_name(s.name, load_merged_cells=False)
        for s in workbook.sheets_metadata
        if (s.typ, s.visible) == shown
    ]
    filled = [sheet for sheet in sheets if sheet.start is not None]
    if len(filled) > 1:
        raise UnreadableFile(f"it has values on several sheets. Set sheet= to one of {listed}")
    return filled[0] if filled else None


def _text(cell: object) -> str:
    match cell:
        case bool():
            return str(cell).lower()
        case float():
            return f"{Decimal(repr(cell)).normalize():f}"
        case dt.date() | dt.time():
            return cell.isoformat()
        case dt.timedelta():
            minutes, rest = divmod(abs(cell), dt.timedelta(minutes=1))
            fraction = f".{rest.microseconds:06}" if rest.microseconds else ""
            return f"{'-' * (cell.days < 0)}{minutes // 60:02}:{minutes % 60:02}:{rest.seconds:02}{fraction}"
        case CellError():
            return cell.value
    return str(cell)
