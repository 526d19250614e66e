"""Applying people's earlier decisions to records that are loaded again, as in a full refresh.

A row that was erased stays out. A malformed record that was fixed becomes a row again, and one that was dismissed is
marked as dismissed again.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.catalog.decisions import Decisions
from medallion_assets.catalog.layout.quarantine_columns import DISMISSED_AT, RELEASED_AT
from medallion_assets.catalog.layout.state_fields import Loads
from medallion_assets.ingest.source import SourceReader
from medallion_resources.delta.copy_on_write import stage_changed_copy
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.protocol.row_ids import BATCH, ROW, ROW_ID, parse_row_id
from medallion_resources.delta.update import Update
from medallion_resources.errors import UnreadableFile
from medallion_resources.sources.column_names import FILE_MODIFIED_AT, FILE_PATH, INGESTED_AT, RAW_TEXT, ROW_NUMBER

_INSTANT = pa.timestamp("us", "UTC")
# The columns that bronze adds to both rows and malformed records, with their Arrow types.
PROVENANCE_TYPES = {FILE_PATH: pa.string(), FILE_MODIFIED_AT: _INSTANT, INGESTED_AT: _INSTANT, BATCH: pa.int64()}


def row_digest(row: Mapping[str, Any]) -> str:
    """Return a hash of a bronze row's values. An erasure stores this, and no value, to recognise the row later."""
    left_out = (*PROVENANCE_TYPES, ROW)
    values = sorted((name, value) for name, value in row.items() if value is not None and name not in left_out)
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:32]


def record_digest(record: Mapping[str, Any]) -> str:
    """Return a hash of a malformed record's text, for the same purpose as `row_digest`."""
    return row_digest({RAW_TEXT: record[RAW_TEXT]})


def corrected_row(
    update: Update, source: SourceReader, loads: Loads, record: Mapping[str, Any], text: str
) -> dict[str, Any]:
    """Return the bronze row that a malformed record becomes when `text` replaces its own text.

    The row keeps the record's provenance and position. Raises `UnreadableFile` if the text is malformed too.
    """
    values = source.parse_corrected(update, loads, record, text)
    provenance = {name: record[name] for name in PROVENANCE_TYPES}
    return {**values, **provenance, ROW: record[ROW_NUMBER]}


def stage_rows(update: Update, rows: Sequence[Mapping[str, Any]]) -> list[StagedFile]:
    """Write bronze rows, given as dicts, to a staged file."""
    if not rows:
        return []
    types = {name: pa.string() for row in rows for name in row} | PROVENANCE_TYPES | {ROW: pa.int64()}
    return update.stage_arrow(pa.Table.from_pylist(rows, pa.schema(types)))


@dataclass
class Reload:
    """Applies the recorded `decisions` to the staged files of one load.

    `last_batch` is the table's highest batch number before this load. While it works, it gathers the rows that fixes
    make of malformed records in `fixed`, and counts the rows and records that it leaves out in `rows_erased`.
    """

    update: Update
    source: SourceReader
    loads: Loads
    decisions: Decisions
    last_batch: int
    fixed: list[dict[str, Any]] = field(default_factory=list)
    rows_erased: int = 0

    def __post_init__(self) -> None:
        erasures = self.decisions.erasures
        self._erased_paths = pa.array({each.file for each in erasures}, pa.string())
        self._erased_digests = {(each.file, each.detail["digest"]) for each in erasures}
        self._erased_positions = set()
        for erasure in erasures:
            _, batch, row_number = parse_row_id(erasure.row_id or "")
            # A higher number dates from before the table was dropped, and now belongs to other data.
            if batch <= self.last_batch:
                self._erased_positions.add((erasure.file, batch, row_number))

    def rows(self, files: Sequence[StagedFile]) -> list[StagedFile]:
        """Return the staged rows without those that were erased."""
        return [kept for file in files for kept in self._without_erased(file, ROW)]

    def malformed(self, files: Sequence[StagedFile]) -> list[StagedFile]:
        """Return the staged malformed records without the erased ones, and with fixed and dismissed ones marked."""
        kept = [each for file in files for each in self._without_erased(file, ROW_NUMBER)]
        if not (self.decisions.fixes or self.decisions.dismissals):
            return kept
        return [marked for file in kept for marked in stage_changed_copy(self.update, file, self._marked)]

    def _without_erased(self, file: StagedFile, number_column: str) -> list[StagedFile]:
        """Only a staged file that has rows from the path of an erased row is rewritten."""

        def has_erased_path(rows: Any) -> Any:
            return pc.is_in(rows[FILE_PATH], self._erased_paths)

        def without_erased(rows: Any) -> Any:
            candidates = pc.indices_nonzero(has_erased_path(rows))
            keep = [True] * len(rows)
            for index, row in zip(candidates.to_pylist(), rows.take(candidates).to_pylist(), strict=True):
                keep[index] = not self._is_erased(row, number_column)
            self.rows_erased += keep.count(False)
            return rows.filter(pa.array(keep))

        if self._erased_digests and any(has_erased_path(rows).true_count for rows in file.batches([FILE_PATH])):
            return stage_changed_copy(self.update, file, without_erased)
        return [file]

    def _is_erased(self, row: Mapping[str, Any], number_column: str) -> bool:
        """Whether an erased row from the same path had this row's values, or its position."""
        path = row[FILE_PATH]
        digest = row_digest(row) if number_column == ROW else record_digest(row)
        position = (path, row[BATCH], row[number_column])
        return (path, digest) in self._erased_digests or position in self._erased_positions

    def _marked(self, records: Any) -> Any:
        """Add the columns that say when each malformed record was released by a fix, or dismissed."""
        released_at, dismissed_at = [], []
        for record in records.to_pylist():
            dismissal = self.decisions.dismissals.get(record[ROW_ID])
            dismissed = dismissal.decided_at if dismissal and dismissal.file == record[FILE_PATH] else None
            dismissed_at.append(dismissed)
            released_at.append(None if dismissed else self._apply_fix(record))
        records = records.append_column(RELEASED_AT, pa.array(released_at, _INSTANT))
        return records.append_column(DISMISSED_AT, pa.array(dismissed_at, _INSTANT))

    def _apply_fix(self, record: Mapping[str, Any]) -> Any:
        """If the record has a fix that makes a row of it, add the row to `fixed`, and return the time of the fix."""
        fix = self.decisions.fixes.get(record[ROW_ID])
        if fix is None or fix.old_values[RAW_TEXT] != record[RAW_TEXT]:
            return None
        try:
            row = corrected_row(self.update, self.source, self.loads, record, fix.new_values[RAW_TEXT] or "")
        except UnreadableFile:
            return None
        self.fixed.append(row)
        return fix.decided_at
