"""Rows of a CSV file or a sheet that fit the header, but are no records: the header again, a total, and a footer."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from medallion_resources.sources.column_names import clean_name
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.formats.records import Malformed, Records
from medallion_resources.sources.formats.tabular.rows import Row

_TOTAL = re.compile(r"(grand |sub-?)?(total[set]?|totaal|sum|summa|summe|gesamt(summe)?|i alt)\b:?", re.IGNORECASE)
# How many rows from the end a total may stand, above notes.
_CLOSING_ROWS = 20
_MOST_NOTES = 3
_REPEATED_HEADER = "it repeats the header"
_CLOSING_TOTAL = "it is a closing total. Set skip_footer= to pass it over, or skip_footer=0 if it is a record"


def without_non_records(chunks: Iterator[Records], source: FileSettings, delimiter: str) -> Iterator[Records]:
    """Yield the chunks with repeated headers and closing totals as malformed records, and without the footer.

    There must be at least one chunk. The last rows are kept back until the file ends, since only then is it known which
    are its closing rows.
    """
    needed = (source.skip_footer or 0) + _CLOSING_ROWS
    tail: deque[Records] = deque()
    in_tail = 0
    for records in chunks:
        tail.append(_quarantined(records, _repeated_headers(records), _REPEATED_HEADER, delimiter))
        in_tail += records.count
        while in_tail - tail[0].count >= needed:
            in_tail -= tail[0].count
            yield tail.popleft()
    end = _joined(tail)
    totals = [] if source.skip_footer == 0 else _closing_totals(end)
    end = _quarantined(end, totals, _CLOSING_TOTAL, delimiter)
    yield _without_footer(end, source.skip_footer) if source.skip_footer else end


def _repeated_headers(records: Records) -> list[int]:
    """Return the indices of the rows that repeat the header, as happens where files were joined."""
    names = [clean_name(header) for header in records.headers]
    # The last name picks out the few rows to look at. The first may follow a byte-order mark, where files were joined.
    last = max((position for position, name in enumerate(names) if name), default=None)
    if last is None:
        return []
    header = records.headers[last].strip()
    spellings = pa.array([header, header.lower(), header.upper(), header.title(), records.headers[last]])
    found = []
    for index in pc.indices_nonzero(pc.is_in(records.columns[last], spellings)).to_pylist():
        if [clean_name(cell) for cell in _cells(records, index)] == names:
            found.append(index)
    return found


def _closing_totals(records: Records) -> list[int]:
    """Return the indices of the total rows that have nothing under them but other totals and notes."""
    start = max(0, len(records.numbers) - _CLOSING_ROWS)
    cells = zip(*(pc.fill_null(column[start:], "").to_pylist() for column in records.columns), strict=True)
    last_rows = [Row(index, row) for index, row in enumerate(cells, start)]
    found: list[int] = []
    others: list[Row] = []
    for row in reversed(last_rows):
        if _is_total(row, last_rows) and all(_is_note(other, row) for other in others):
            found.append(row.number)
        elif not row.is_remark:
            others.append(row)
        if len(others) > _MOST_NOTES:
            break
    return found


def _is_total(row: Row, rows: Sequence[Row]) -> bool:
    """Whether the row is a total: it has a label such as `Total` or `Sum`, and a number.

    A name may start with such a word too, as `Total Energies` does. So a longer label counts only if all other values
    are numbers, and no other of the `rows` has such a label.
    """
    label = row.values[0]
    if _TOTAL.fullmatch(label):
        return bool(row.numeric)
    if not _TOTAL.match(label) or not 0 < len(row.numeric) == len(row.values) - 1:
        return False
    return sum(bool(_TOTAL.match(other.values[0]) and not _TOTAL.fullmatch(other.values[0])) for other in rows) == 1


def _is_note(row: Row, total: Row) -> bool:
    """Whether a row under a total is a note: it has at most two values, and no amount where the total has a sum."""
    has_amount = any(n in row.numeric and row.form(n) != "date" for n in total.numeric)
    return not has_amount and len(row.values) <= 2


def _without_footer(records: Records, rows: int) -> Records:
    """Drop `rows` rows from the end, counted from the last record. Blank rows count, as for `skip_rows`."""
    last_kept = records.last_row - rows
    count = len(records.numbers.filter(pc.less_equal(records.numbers, last_kept)))
    kept = replace(
        records,
        columns=[column[:count] for column in records.columns],
        numbers=records.numbers[:count],
        malformed=[each for each in records.malformed if each.number <= last_kept],
    )
    return replace(kept, skipped=records.skipped + records.count - kept.count)


def _quarantined(records: Records, indices: Sequence[int], reason: str, delimiter: str) -> Records:
    """Return the chunk with the rows at these indices turned into malformed records."""
    if not indices:
        return records
    malformed = list(records.malformed)
    for index in indices:
        line = io.StringIO()
        csv.writer(line, delimiter=delimiter).writerow(_cells(records, index))
        malformed.append(Malformed(records.numbers[index].as_py(), line.getvalue().removesuffix("\r\n"), reason))
    kept = pc.invert(pc.is_in(records.numbers, records.numbers.take(indices)))
    return replace(
        records,
        columns=[column.filter(kept) for column in records.columns],
        numbers=records.numbers.filter(kept),
        malformed=sorted(malformed, key=lambda each: each.number),
    )


def _cells(records: Records, index: int) -> list[str]:
    return [column[index].as_py() or "" for column in records.columns]


def _joined(chunks: Sequence[Records]) -> Records:
    if len(chunks) == 1:
        return chunks[0]
    return Records(
        chunks[0].headers,
        [pa.concat_arrays(parts) for parts in zip(*(each.columns for each in chunks), strict=True)],
        pa.concat_arrays([each.numbers for each in chunks]),
        [record for each in chunks for record in each.malformed],
        skipped=sum(each.skipped for each in chunks),
    )
