"""Applying people's earlier decisions to records that are loaded again, as in a full refresh.

A malformed record that was fixed becomes a row again, and one that was dismissed is marked as dismissed again.
"""

import datetime as dt
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import pyarrow as pa

from medallion_assets.catalog.decisions import Decision, Decisions
from medallion_assets.catalog.layout.quarantine_columns import DISMISSED_AT, RELEASED_AT
from medallion_assets.catalog.layout.state_fields import Loads
from medallion_assets.ingest.sources.source import Load, SourceReader
from medallion_assets.update.inputs.bronze_ids import BronzeIds, id_in_own_table
from medallion_resources.delta.copy_on_write import stage_changed_copy
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.protocol.row_ids import BATCH, ROW, ROW_ID, position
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

_INSTANT = pa.timestamp("us", "UTC")
# The columns that bronze adds to both rows and malformed records, with their Arrow types.
PROVENANCE_TYPES = {FILE_PATH: pa.string(), FILE_MODIFIED_AT: _INSTANT, INGESTED_AT: _INSTANT, BATCH: pa.int64()}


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


class Reload:
    """Gives the malformed records of one load their ids, and applies the recorded `decisions` to them.

    `loads` is the table's ledger with this load. While it works, it gathers the rows that fixes make of malformed
    records in `fixed`, and the row ids of the decisions that have found their records in `found`.
    """

    def __init__(self, load: Load, source: SourceReader, loads: Loads, decisions: Decisions) -> None:
        self._update, self._source, self._loads, self._decisions = load.update, source, loads, decisions
        self.bronze_ids = BronzeIds(load.run.lake, load.node, loads)
        self.fixed: list[dict[str, Any]] = []
        self.found: set[str] = set()

    def marked(self, files: Sequence[StagedFile]) -> list[StagedFile]:
        """Return the staged malformed records with their ids, and with the fixed and dismissed ones marked."""
        return [marked for file in files for marked in stage_changed_copy(self._update, file, self._marked)]

    def _marked(self, records: Any) -> Any:
        """Add each record's id, and the columns that say when it was released by a fix, or dismissed."""
        delivery_ids = {each.batch: each.id for each in self._loads.deliveries}
        ids, released_at, dismissed_at = [], [], []
        for record in records.select([*PROVENANCE_TYPES, ROW_NUMBER, RAW_TEXT, LAYOUT]).to_pylist():
            own_id = id_in_own_table(record, ROW_NUMBER, delivery_ids)
            # A record that has a decision keeps the id that it had then.
            row_id = self._decided_ids.get(position(record[BATCH], record[ROW_NUMBER]), own_id)
            dismissal, fix = self._decisions.dismissals.get(row_id), self._decisions.fixes.get(row_id)
            if fix and fix.old_values[RAW_TEXT] != record[RAW_TEXT]:
                fix = None
            if dismissal or fix:
                self.found.add(row_id)
            ids.append(row_id)
            dismissed_at.append(dismissal.decided_at if dismissal else None)
            released_at.append(self._apply_fix(record, fix) if fix and not dismissal else None)
        records = records.append_column(ROW_ID, pa.array(ids, pa.string()))
        records = records.append_column(RELEASED_AT, pa.array(released_at, _INSTANT))
        return records.append_column(DISMISSED_AT, pa.array(dismissed_at, _INSTANT))

    @cached_property
    def _decided_ids(self) -> dict[int, str]:
        """The row id of each active decision, by the position of its record. Without files, the ids alone tell."""
        if not self._loads.has_ledger:
            return {}
        active = self._decisions.active.items()
        return {at: row_id for row_id, decision in active for _, at in self.bronze_ids.rows_of(decision)}

    def _apply_fix(self, record: Mapping[str, Any], fix: Decision) -> dt.datetime | None:
        """If the fix makes a row of the record, add the row to `fixed`, and return the time of the fix."""
        try:
            row = corrected_row(self._update, self._source, self._loads, record, fix.new_values[RAW_TEXT] or "")
        except UnreadableFile:
            return None
        self.fixed.append(row)
        return fix.decided_at
