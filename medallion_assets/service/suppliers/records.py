"""The records of the file that is tried, by their place: their cells, and those that could not be read."""

import bisect
import itertools
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.analysis.resolving import resolver_for
from medallion_assets.catalog.state import state_of
from medallion_assets.service.suppliers.report import Place
from medallion_quality.python_values import python_rows
from medallion_resources.delta.protocol.row_ids import BATCH, PLACE_BITS, ROW, batch_and_place
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.errors import UnreadableFile
from medallion_resources.sources.column_names import PROVENANCE
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.files.listing import LandedFile, list_files
from medallion_resources.sources.files.reading import read_file
from medallion_resources.sources.formats.records import Malformed, Records
from medallion_resources.sources.spark_rules import RECORD_TEXT

_LINE_BREAK = r"\r\n|\r|\n"


@dataclass
class FileRecords:
    """What a reading of one file shows. `flaws` are of malformed records that Spark's rules load all the same."""

    key: str
    malformed: list[Malformed] = field(default_factory=list)
    flaws: dict[int, str] = field(default_factory=dict)
    # The first lines of the CSV records that have quoted line breaks, and how many breaks there are up to each.
    _lines: list[int] = field(default_factory=list)
    _breaks: list[int] = field(default_factory=list)

    @classmethod
    def read(cls, file: LandedFile, source: FileSettings) -> "FileRecords":
        found = cls(file.key)
        breaks: dict[int, int] = {}
        try:
            for records in read_file(file, source):
                found.malformed += records.malformed
                found.flaws |= records.flaws
                if source.format == "csv":
                    breaks |= dict(_line_breaks(records))
        except UnreadableFile:
            return cls(file.key)  # The load holds the file back, and says why.
        found._lines = sorted(breaks)
        found._breaks = [*itertools.accumulate(breaks[line] for line in found._lines)]
        return found

    def place(self, line: int) -> Place:
        records_before = bisect.bisect_left(self._lines, line)
        return Place(self.key, line, line - self._breaks[records_before - 1] if records_before else None)


def _line_breaks(records: Records) -> Iterator[tuple[int, int]]:
    """The first line of each record that has line breaks, with their number. The header's count as of line 0."""
    if in_header := sum(header.count("\n") for header in records.layout):
        yield 0, in_header
    yield from ((each.number, each.text.count("\n")) for each in records.malformed if "\n" in each.text)
    counts = pa.repeat(0, len(records.numbers))
    for header, column in zip(records.headers, records.columns, strict=True):
        if header != RECORD_TEXT:
            counts = pc.add(counts, pc.count_substring_regex(column, _LINE_BREAK).fill_null(0))
    has_breaks = pc.greater(counts, 0)
    yield from zip(records.numbers.filter(has_breaks).to_pylist(), counts.filter(has_breaks).to_pylist(), strict=True)


class LoadedRecords:
    """The rows that a bronze table has loaded from the file, or from each member of an archive."""

    def __init__(self, source: FileSettings, bronze: TableVersion | None) -> None:
        self.files = {file.key: FileRecords.read(file, source) for file in list_files(source).files}
        self._bronze, loads = bronze, state_of(bronze).loads
        self._keys = {delivery.batch: delivery.key for delivery in loads.deliveries}
        self.resolver = resolver_for(loads.headers)
        # The columns that have the file's own values.
        self.columns = [name for name in loads.columns if name not in (*PROVENANCE, RECORD_TEXT)]

    def place(self, position: int) -> Place:
        """The place of the row at this position of the bronze table."""
        batch, line = batch_and_place(position)
        return self.files[self._keys[batch]].place(line)

    def values(self, positions: Collection[int], columns: Collection[str]) -> dict[int, dict[str, Any]]:
        """The values in these columns, for the row at each of these positions."""
        if self._bronze is None or not (positions and columns):
            return {}
        found: dict[int, dict[str, Any]] = {}
        wanted = pa.array(list(positions), pa.int64())
        for rows in self._bronze.dataset().to_batches(columns=[*columns, BATCH, ROW]):
            at = pc.bit_wise_or(pc.shift_left(rows[BATCH], PLACE_BITS), rows[ROW])
            is_wanted = pc.is_in(at, wanted)
            values = python_rows(rows.select(list(columns)).filter(is_wanted))
            found |= dict(zip(at.filter(is_wanted).to_pylist(), values, strict=True))
        return found
