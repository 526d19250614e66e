"""Fixing the malformed records in bronze's quarantine, so that they become bronze rows, and undoing that."""

from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import functions as F

from medallion_assets.catalog.decisions import Decision
from medallion_assets.catalog.layout.quarantine_columns import RELEASED_AT
from medallion_assets.catalog.layout.state_fields import Retraction
from medallion_assets.catalog.quarantine import is_held
from medallion_assets.catalog.state import state_of
from medallion_assets.corrections.open_quarantine import Quarantine
from medallion_assets.corrections.selecting import with_ids
from medallion_assets.ingest.readers import reader_of
from medallion_assets.ingest.sources.reloads import corrected_row, stage_rows
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.run import Run
from medallion_assets.update.commit import Change
from medallion_resources.delta.copy_on_write import delete_rows
from medallion_resources.delta.protocol.row_ids import BATCH, ROW, ROW_ID, RowIds, position
from medallion_resources.delta.update import Update, Write
from medallion_resources.errors import UnreadableFile
from medallion_resources.sources.column_names import FILE_PATH, RAW_TEXT, ROW_NUMBER

_MOST_NOTES = 20


def stage(update: Update, run: Run, node: Node, quarantine: Quarantine, fixes: Sequence[Decision]) -> Change:
    """Stage a bronze row for each fix whose text can be read, and mark its record in quarantine as released.

    The row gets the id that its record had. The tables downstream have already read past that id, so a retraction in
    the state tells them that the row has been added.
    """
    assert update.before
    source, state = reader_of(node), state_of(update.before)
    texts = {each.row_id or "": each.new_values[RAW_TEXT] or "" for each in fixes}
    rows, notes, quotes = {}, [], []
    for record in with_ids(update, run.engine, quarantine.rows, texts).toArrow().to_pylist():
        try:
            rows[record[ROW_ID]] = corrected_row(update, source, state.loads, record, texts[record[ROW_ID]])
        except UnreadableFile as error:
            notes.append(f"Row {record[ROW_NUMBER]} of {record[FILE_PATH]} is still malformed: {error}.")
            quotes.append(str(error))
    outcome = Outcome(
        node.name,
        "updated",
        rows_read=len(fixes),
        rows_written=len(rows),
        rows_released=len(rows),
        rows_quarantined=len(notes),
        notes=notes[:_MOST_NOTES],
        quotes=quotes[:_MOST_NOTES],
    )
    if not rows:
        return Change(outcome)
    ids = RowIds(state.loads.table_number, positions=[position(row[BATCH], row[ROW]) for row in rows.values()])
    retraction = Retraction(node.name, update.id, update.id // 1000, returned=ids)
    write = Write(node.name, update.before.schema, stage_rows(update, list(rows.values())))
    released = quarantine.marked(rows, RELEASED_AT, fixes[0].decided_at, is_held())
    return Change(outcome, write, replace(state, retractions=[*state.retractions, retraction]), [released])


def stage_undo(
    update: Update, node: Node, quarantine: Quarantine, retraction: Retraction, ids: Sequence[str]
) -> Change:
    """Stage the removal of the rows that fixes made, and mark their records, which have these `ids`, as held again."""
    assert update.before
    state, delete = state_of(update.before), delete_rows(update, update.before, [retraction.removed], (BATCH, ROW))
    return Change(
        Outcome(node.name, "updated", rows_removed=delete.deleted_row_count),
        delete.added_to(Write(node.name, update.before.schema)),
        replace(state, retractions=[*state.retractions, retraction]),
        [quarantine.marked(ids, RELEASED_AT, None, F.lit(True))],
    )
