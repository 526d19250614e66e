"""Honouring decisions when a file is loaded again: erased rows stay out, and malformed ones are fixed or dismissed."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.catalog.decisions import Decisions, Values
from medallion_assets.catalog.layout.quarantine_columns import DISMISSED_AT, RELEASED_AT
from medallion_assets.catalog.layout.state_fields import Loads
from medallion_resources.delta.copy_on_write import rewritten
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.protocol.row_ids import BATCH, ROW, ROW_ID, parse_row_id
from medallion_resources.delta.update import Update
from medallion_resources.errors import UnreadableFile
from medallion_resources.sources.column_names import (
    FILE_MODIFIED_AT,
    FILE_PATH,
    INGESTED_AT,
    LAYOUT,
    RAW_TEXT,
    ROW_NUMBER,
)
from medallion_resources.sources.file_settings import Source
from medallion_resources.sources.files.listing import folder_columns
from medallion_resources.sources.files.single_record import read_record

_INSTANT = pa.timestamp("us", "UTC")
_OWN_COLUMNS = {FILE_PATH: pa.string(), FILE_MODIFIED_AT: _INSTANT, INGESTED_AT: _INSTANT, BATCH: pa.int64()}


def row_digest(row: Mapping[str, Any]) -> str:
    """Of all of a bronze row's values. It tells the row when it comes again, and holds none of them."""
    left_out = (*_OWN_COLUMNS, ROW)
    values = sorted((name, value) for name, value in row.items() if value is not None and name not in left_out)
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:32]


def record_digest(record: Mapping[str, Any]) -> str:
    """The same for a malformed record."""
    return row_digest({RAW_TEXT: record[RAW_TEXT]})


def as_row(update: Update, source: Source, loads: Loads, record: Mapping[str, Any], text: str) -> dict[str, Any]:
    """The bronze row of a malformed record with this text in place of its own. Raises `UnreadableFile` if none."""
    folders = folder_columns(record[FILE_PATH].removeprefix(loads.path_prefix or ""))
    values: Values = read_record(
        text, json.loads(record[LAYOUT] or "[]"), folders, source, loads.headers, update.scratch()
    )
    return values | {name: record[name] for name in _OWN_COLUMNS} | {ROW: record[ROW_NUMBER]}


def stage_rows(update: Update, rows: Sequence[Mapping[str, Any]]) -> list[StagedFile]:
    kinds = {name: pa.string() for row in rows for name in row} | _OWN_COLUMNS | {ROW: pa.int64()}
    return update.stage_arrow(pa.Table.from_pylist(rows, pa.schema(kinds))) if rows else []


@dataclass
class Reload:
    """Decisions, applied to the staged files of one load. `last_batch` is the last delivery that was made before it."""

    update: Update
    source: Source
    loads: Loads
    decisions: Decisions
    last_batch: int
    fixed: list[dict[str, Any]] = field(default_factory=list)
    rows_erased: int = 0

    def __post_init__(self) -> None:
        erasures = self.decisions.erasures
        self._erased_files = pa.array({each.file for each in erasures}, pa.string())
        self._digests = {(each.file, each.detail["digest"]) for each in erasures}
        places = [(each.file, *parse_row_id(each.row_id or "")[1:]) for each in erasures]
        # A later delivery has such a number only if the table was dropped, and it is then another file.
        self._places = {place for place in places if place[1] <= self.last_batch}

    def rows(self, files: Sequence[StagedFile]) -> list[StagedFile]:
        return [left for file in files for left in self._without_erased(file, ROW)]

    def malformed(self, files: Sequence[StagedFile]) -> list[StagedFile]:
        """The rows that fixes make of these are gathered in `fixed`."""
        left = [each for file in files for each in self._without_erased(file, ROW_NUMBER)]
        if not (self.decisions.fixes or self.decisions.dismissals):
            return left
        return [marked for file in left for marked in rewritten(self.update, file, self._marked)]

    def _without_erased(self, file: StagedFile, place: str) -> list[StagedFile]:
        def is_suspect(rows: Any) -> Any:
            return pc.is_in(rows[FILE_PATH], self._erased_files)

        def without(rows: Any) -> Any:
            suspects = pc.indices_nonzero(is_suspect(rows))
            keep = [True] * len(rows)
            for index, row in zip(suspects.to_pylist(), rows.take(suspects).to_pylist(), strict=True):
                digest = row_digest(row) if place == ROW else record_digest(row)
                keep[index] = (row[FILE_PATH], digest) not in self._digests and (
                    row[FILE_PATH],
                    row[BATCH],
                    row[place],
                ) not in self._places
            self.rows_erased += keep.count(False)
            return rows.filter(pa.array(keep))

        has_suspects = self._digests and any(is_suspect(rows).true_count for rows in file.batches([FILE_PATH]))
        return rewritten(self.update, file, without) if has_suspects else [file]

    def _marked(self, records: Any) -> Any:
        released, dismissed = [], []
        for record in records.to_pylist():
            dismissal = self.decisions.dismissals.get(record[ROW_ID])
            dismissed.append(dismissal.decided_at if dismissal and dismissal.file == record[FILE_PATH] else None)
            released.append(None if dismissed[-1] else self._release(record))
        records = records.append_column(RELEASED_AT, pa.array(released, _INSTANT))
        return records.append_column(DISMISSED_AT, pa.array(dismissed, _INSTANT))

    def _release(self, record: Mapping[str, Any]) -> Any:
        """When the record was fixed, if it has a fix that makes a row of it."""
        fix = self.decisions.fixes.get(record[ROW_ID])
        if fix is None or fix.old_values[RAW_TEXT] != record[RAW_TEXT]:
            return None
        try:
            self.fixed.append(as_row(self.update, self.source, self.loads, record, fix.new_values[RAW_TEXT] or ""))
        except UnreadableFile:
            return None
        return fix.decided_at
