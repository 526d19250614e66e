"""What has to be known of a sheet before calamine reads it, from the XML of an .xlsx or .ods workbook.

Calamine holds the whole rectangle around a sheet's values, so one far-off cell can cost gigabytes. It also reads a
formula that has no saved value as an empty cell.
"""

import posixpath
import re
import string
import zipfile
from dataclasses import dataclass, field
from typing import IO
from xml.etree import ElementTree
from xml.parsers import expat

from medallion_resources.errors import UnreadableFile
from medallion_resources.sources.archives import limit_expansion

MAX_WORKBOOK_BYTES = 2**30
MAX_SHEET_CELLS = 100_000_000
# A sheet's range may have this many cells, plus so many for each that has a value.
FREE_CELLS = 5_000_000
MAX_CELLS_PER_VALUE = 100

_FILLED_CELL = re.compile(rb'[<:]c [^>]*?\br="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>')
_UNSAVED_FORMULA = re.compile(
    rb'[<:]c (?![^>]*t="str")[^>]*?\br="([A-Z]{1,3})(\d+)"[^>]*>\s*'
    rb"<(?:\w+:)?f\b(?:[^>]*/>|[^>]*>[^<]*</(?:\w+:)?f>)\s*(?:<(?:\w+:)?v ?/>|<(?:\w+:)?v></(?:\w+:)?v>)?\s*</"
)


@dataclass
class Outline:
    """How far a sheet's values reach, and how many there are.

    `unsaved` has the rows with a formula that has no saved result, each with the address of its first such cell.
    """

    width: int = 0
    height: int = 0
    values: int = 0
    unsaved: dict[int, str] = field(default_factory=dict)

    def require_compact(self) -> None:
        """Refuse a sheet whose rectangle has too many cells in all, or for its number of values."""
        limit = min(MAX_SHEET_CELLS, FREE_CELLS + MAX_CELLS_PER_VALUE * self.values)
        if self.width * self.height > limit:
            raise UnreadableFile(
                f"a sheet reaches to cell {column_letters(self.width)}{self.height}, past the limit of "
                f"{limit:,} cells for its {self.values:,} values. Clear the far-off cells, or save it as CSV"
            )


def outlines(stream: IO[bytes]) -> dict[str, Outline]:
    """The outline of each sheet, by its name. An .xls workbook has none: its format keeps a sheet small."""
    if stream.read(2) != b"PK":
        return {}
    with zipfile.ZipFile(stream) as archive:
        size = sum(member.file_size for member in archive.infolist())
        if size > MAX_WORKBOOK_BYTES:
            raise UnreadableFile(
                f"it unpacks to more than the limit of {MAX_WORKBOOK_BYTES >> 20:,} MiB. Save it as CSV"
            )
        limit_expansion(size, sum(member.compress_size for member in archive.infolist()))
        if "content.xml" in archive.namelist():
            return _of_ods(archive.open("content.xml"))
        members = _xlsx_members(archive)
        return {name: _of_xlsx(archive.open(member)) for name, member in members.items()}


def _xlsx_members(archive: zipfile.ZipFile) -> dict[str, str]:
    """The member that holds each sheet."""
    if "xl/workbook.xml" not in archive.namelist():
        return {}
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): posixpath.join("/xl", link.get("Target", "")).lstrip("/") for link in links}
    members = {}
    for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        target = targets.get(next((value for key, value in sheet.items() if key.endswith("}id")), None))
        if target in archive.namelist():
            members[sheet.get("name", "")] = target
    return members


def _of_xlsx(xml: IO[bytes]) -> Outline:
    outline, rest = Outline(), b""
    while block := xml.read(2**22):
        rows, end, rest = (rest + block).rpartition(b"row>")
        cells = _FILLED_CELL.findall(rows)
        outline.values += len(cells)
        outline.height = max([outline.height, *(int(row) for row in {row for _, row in cells})])
        outline.width = max([outline.width, *map(_position, {column for column, _ in cells})])
        if re.search(rb"[<:]f[ >]", rows):
            for column, row in _UNSAVED_FORMULA.findall(rows + end):
                outline.unsaved.setdefault(int(row), (column + row).decode())
    return outline


def _of_ods(xml: IO[bytes]) -> dict[str, Outline]:
    """The outline of each sheet. Rows and cells have no addresses here, but say how many times they are repeated."""
    found: dict[str, Outline] = {}
    outline, row, column = Outline(), 0, 0

    def enter(tag: str, attributes: dict[str, str]) -> None:
        nonlocal outline, row, column
        if tag == "table:table":
            outline = found[attributes.get("table:name", "")] = Outline()
            row = 0
        elif tag == "table:table-row":
            row, column = row + int(attributes.get("table:number-rows-repeated", 1)), 0
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            column += int(attributes.get("table:number-columns-repeated", 1))
            if "office:value-type" in attributes:
                outline.values += 1
                outline.width, outline.height = max(outline.width, column), row
            elif "table:formula" in attributes:
                outline.unsaved.setdefault(row, f"{column_letters(column)}{row}")
        elif tag == "text:p" and row in outline.unsaved and outline.unsaved[row] == f"{column_letters(column)}{row}":
            del outline.unsaved[row]  # Its saved result is empty text.

    parser = expat.ParserCreate()
    parser.StartElementHandler = enter
    parser.ParseFile(xml)
    return found


def _position(letters: bytes) -> int:
    """Return a column's number from its letters: `A` is 1, and `AA` is 27."""
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def column_letters(position: int) -> str:
    """Return a column's letters from its number: 1 is `A`, and 27 is `AA`."""
    letters = ""
    while position:
        position, last = divmod(position - 1, 26)
        letters = string.ascii_uppercase[last] + letters
    return letters
