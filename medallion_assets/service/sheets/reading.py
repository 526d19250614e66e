"""Reading a sheet that has come back as lines of text. It is read in memory, by the readers of landed files."""

import io
import shutil
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from medallion_assets.service.sheets.columns import (
    EXPORTED_AT,
    OWN_COLUMNS,
    TABLE,
    WORKSHEET,
    format_of,
    without_inner_apostrophes,
)
from medallion_quality.errors import DefinitionError
from medallion_resources.delta.protocol.row_ids import ROW_ID
from medallion_resources.errors import UnclearHeader, UnreadableFile, WrongEncoding
from medallion_resources.sources.archives import READ_ERRORS
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.formats.records import Records
from medallion_resources.sources.formats.tabular import csv_file, sheet_file
from medallion_resources.sources.formats.tabular.workbook_xml import MAX_WORKBOOK_BYTES, column_letters, outlines

_NO_HEADER = f"its first row has to name each column, and {ROW_ID} among them, as exported"


@dataclass(frozen=True)
class SheetFile:
    """The `name` and the `content` of an .xlsx or .csv file. A workbook may unpack to `most_unpacked_bytes`."""

    name: str
    content: bytes
    most_unpacked_bytes: int = MAX_WORKBOOK_BYTES


@dataclass(frozen=True)
class Sheet:
    """A sheet's `headers` in order, and its `lines` by their numbers. Each line has its cells by their headers."""

    name: str
    headers: Sequence[str]
    lines: Mapping[int, Mapping[str, str | None]]
    # The number of empty columns that a worksheet has to the left of its headers.
    margin: int

    def cell(self, number: int, header: str) -> str:
        """What a message calls a cell, such as "cell E5 (toads)". A text editor knows only the lines of a CSV file."""
        if format_of(self.name) == "csv":
            return f"line {number}, column {header}"
        return f"cell {column_letters(self.margin + self.headers.index(header) + 1)}{number} ({header})"

    def error(self, number: int, header: str, problem: str) -> DefinitionError:
        """The error for a cell. It does not quote the cell, which may have a sensitive value."""
        return DefinitionError(f"{self.name}, {self.cell(number, header)}: {problem}")


def read_sheet(file: SheetFile) -> Sheet:
    """Read a sheet. An empty cell is None, and a column without a header is called by its number."""
    is_csv = format_of(file.name) == "csv"
    headers: list[str] = []
    lines: dict[int, dict[str, str | None]] = {}
    try:
        chunks, width = (_csv_records(file), 0) if is_csv else _workbook_records(file)
        for records in chunks:
            headers = _checked_headers(records.headers)
            if records.malformed:
                reason = records.malformed[0].reason.partition(";")[0]  # The rest is advice on a source's settings.
                raise UnreadableFile(f"its row {records.malformed[0].number} cannot be read ({reason})")
            columns = [column.to_pylist() for column in records.columns]
            for number, *cells in zip(records.numbers.to_pylist(), *columns, strict=True):
                lines[number] = {header: cell or None for header, cell in zip(headers, cells, strict=True)}
    except WrongEncoding:
        raise _unusable(file, "it is not UTF-8. Save it as CSV UTF-8, or as .xlsx") from None
    except UnclearHeader:
        raise _unusable(file, _NO_HEADER) from None
    except UnreadableFile as error:
        raise _unusable(file, str(error)) from None
    if not headers:
        raise _unusable(file, "it is empty")
    sheet = Sheet(file.name, headers, lines, margin=max(0, width - len(headers)))
    return _without_apostrophes(sheet) if _was_exported_as_csv(sheet) else sheet


def _was_exported_as_csv(sheet: Sheet) -> bool:
    """Whether its values have the apostrophes of a CSV export. People also save a sheet in the other format."""
    if format_of(sheet.name) == "csv" and TABLE not in sheet.headers:  # Earlier releases put none before a row's id.
        return True
    return any(
        (line.get(name) or "").startswith("'") for line in sheet.lines.values() for name in (ROW_ID, EXPORTED_AT)
    )


def _without_apostrophes(sheet: Sheet) -> Sheet:
    """The sheet without the apostrophes that a CSV export has added."""
    is_of_earlier_release = EXPORTED_AT in sheet.headers  # Those put none within a value.

    def as_stored(cell: str) -> str:
        cell = cell.removeprefix("'")
        return cell if is_of_earlier_release else without_inner_apostrophes(cell)

    headers = [as_stored(header) for header in sheet.headers]
    lines = {}
    for number, line in sheet.lines.items():
        cells = [as_stored(cell or "") or None for cell in line.values()]
        lines[number] = dict(zip(headers, cells, strict=True))
    return replace(sheet, headers=headers, lines=lines)


def _unusable(file: SheetFile, reason: str) -> DefinitionError:
    return DefinitionError(f"{file.name} cannot be used: {reason}.")


def _checked_headers(cells: Sequence[str]) -> list[str]:
    headers = [cell.strip() or f"#{position}" for position, cell in enumerate(cells, 1)]
    headers = [header.lower() if header.lower() in OWN_COLUMNS else header for header in headers]
    if ROW_ID not in headers:
        raise UnreadableFile(_NO_HEADER)
    if repeated := next((header for header in headers if headers.count(header) > 1), None):
        raise UnreadableFile(f"it has two columns called {repeated}. Keep one of them")
    return headers


def _csv_records(file: SheetFile) -> Iterator[Records]:
    return csv_file.read(io.BytesIO(file.content), FileSettings(file.name, "", "csv", skip_footer=0), OWN_COLUMNS)


def _workbook_records(file: SheetFile) -> tuple[Iterator[Records], int]:
    """The records of the exported worksheet, and the number of its last column. If renamed, it has to be alone."""
    try:
        workbook = _unpacked(file)
        worksheets = outlines(workbook)
    except (*READ_ERRORS, RuntimeError, KeyError, SyntaxError):  # An odd method, a missing part, and broken XML.
        raise UnreadableFile("it is no workbook, or is damaged, or has a password. Save it again as .xlsx") from None
    in_use = [name for name, outline in worksheets.items() if outline.values] or list(worksheets)
    if not in_use:
        raise UnreadableFile("it has no worksheet")
    if WORKSHEET not in in_use and len(in_use) > 1:
        raise UnreadableFile(f"it has several worksheets. Call the one with the rows {WORKSHEET!r} again")
    worksheet = WORKSHEET if WORKSHEET in in_use else in_use[0]
    workbook.seek(0)
    settings = FileSettings(file.name, "", "xlsx", skip_footer=0, sheet=worksheet)
    return sheet_file.read(workbook, settings, OWN_COLUMNS), worksheets[worksheet].width


def _unpacked(file: SheetFile) -> io.BytesIO:
    """The workbook without compression. Python unpacks no more than an archive declares, so the limit holds."""
    unpacked = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(file.content)) as packed, zipfile.ZipFile(unpacked, "w") as copy:
        if sum(member.file_size for member in packed.infolist()) > file.most_unpacked_bytes:
            raise UnreadableFile(
                f"it unpacks to more than the limit of {file.most_unpacked_bytes >> 20:,} MB. "
                "Delete the rows that you have not changed, or divide it into several sheets"
            )
        for member in packed.infolist():
            with packed.open(member) as source, copy.open(member.filename, "w") as target:
                shutil.copyfileobj(source, target)
    unpacked.seek(0)
    return unpacked
