"""Bronze: load each new file once, and account for every file that is not loaded."""

import contextlib
import datetime as dt
import itertools
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
from pyspark.errors import PySparkTypeError
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_type

from medallion_assets.model import builtin_checks as checks
from medallion_assets.model.graph import Node
from medallion_assets.quarantine import rows as quarantine
from medallion_assets.refresh import file_checks, gate
from medallion_assets.refresh.inputs import own_field
from medallion_assets.refresh.outcome import Outcome, Refused, Run
from medallion_assets.refresh.state import Loads, State, StoredKind, as_manifest, state_of
from medallion_resources.delta.files import StagedFile
from medallion_resources.delta.increments import BATCH, ROW
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.update import Update, Write
from medallion_resources.landing import names
from medallion_resources.landing.ledger import Arrival, Delivery, Sightings, Survey
from medallion_resources.landing.listing import Folder, folder_columns, list_files
from medallion_resources.landing.loading import RAW_TEXT, REASON, ROW_NUMBER, Loaded, Order, Staged, Task, load
from medallion_resources.landing.settling import unsettled
from medallion_resources.landing.source import Source
from medallion_resources.landing.survey import survey

SIGHTINGS = "sightings"


_PROVENANCE = [
    own_field(names.FILE_PATH, T.StringType(), "The file that the row came from"),
    own_field(names.FILE_MODIFIED_AT, T.TimestampType(), "When that file was last changed"),
    own_field(names.INGESTED_AT, T.TimestampType(), "When it was loaded"),
    own_field(BATCH, T.LongType(), "The file's place in the order of arrival", hidden=True),
]
_ROW = own_field(ROW, T.LongType(), "Where in the file the row starts", hidden=True)
_MALFORMED = T.StructType(
    [
        own_field(ROW_NUMBER, T.LongType(), "Where in the file the record starts"),
        own_field(RAW_TEXT, T.StringType(), "The record as the file had it"),
        own_field(REASON, T.StringType(), "Why it could not be read"),
        *_PROVENANCE,
        *quarantine.VERDICT_FIELDS,
    ]
)


def schema_of(columns: Sequence[str]) -> T.StructType:
    return T.StructType([*(T.StructField(name, T.StringType()) for name in columns), *_PROVENANCE, _ROW])


def look(lake: Lake, node: Node, loads: Loads) -> tuple[Folder, Survey]:
    """Compare the landing folder with the ledger, reading only files whose content is in doubt."""
    source = node.table.source
    assert source
    folder = list_files(source)
    # The same folder may come to be named by another path. Its files keep theirs, which may be a table's sequence.
    keys = {delivery.key for delivery in loads.deliveries}
    is_same = folder.location.address == loads.folder or any(file.key in keys for file in folder.files)
    if is_same and loads.path_prefix is not None:
        folder = folder.shown_as(loads.path_prefix)
    sightings = Sightings(**lake.recall(node.name, SIGHTINGS))
    found = survey(folder.files, loads.deliveries, loads.withdrawn, sightings, source)
    if found.sightings != sightings:
        lake.remember(node.name, SIGHTINGS, vars(found.sightings))
    return folder, found


def ingest(update: Update, run: Run, node: Node, full_refresh: bool, derives_next: bool) -> Outcome:
    source = node.table.source
    assert source
    state = state_of(update.before)
    folder, found = look(run.lake, node, state.loads)
    new_files = [arrival.file for arrival in (*found.changed, *found.arrivals)]
    waiting = unsettled(new_files, run.settle_seconds, run.watch_seconds)
    outdated = source.on_change == "reload" and bool(found.changed or found.gone)
    if outdated and not waiting.isdisjoint(arrival.file for arrival in found.changed):
        return Outcome(node.name, "unchanged", message="a file is still being written")
    rebuild = bool(update.before) and (full_refresh or outdated)
    if rebuild and source.on_change != "reload" and (gone := found.irreplaceable(state.loads.deliveries)):
        raise Refused(
            f"cannot be refreshed: {len(gone):,} of the files that it loaded are gone or changed, such as "
            f"{gone[0].shown}, and their rows would be lost. Put them back, or withdraw them first."
        )
    if rebuild and (growing := [each for each in found.arrivals if each.continues and each.file in waiting]):
        raise Refused(f"cannot be refreshed while {growing[0].file.shown} is still being written.")

    before = Loads(withdrawn=state.loads.withdrawn) if rebuild else state.loads
    orders = _reloads(found, state.loads, folder) if rebuild else []
    arrivals = found.changed + found.arrivals
    now = max(time.time_ns() // 1000, (state.newest or 0) + 1)
    for batch, arrival in enumerate((a for a in arrivals if a.file not in waiting), state.loads.last_batch + 1):
        orders.append(Order(replace(arrival, continues=None) if rebuild else arrival, batch, now))
    staged, headers = Staged(), before.headers
    if orders:
        columns = frozenset(before.columns if before.deliveries else ())
        task = Task(orders, source, headers, columns, update.scratch(), _labels(run))
        staged, headers = load(task, run.engine, start_engine=derives_next)
    stored_keys = {delivery.key for delivery in found.updated(state.loads.deliveries)}
    for each in staged.files if rebuild else ():
        if each.error and (outdated or each.file.key in stored_keys):
            raise Refused(f"keeps its old rows, because {each.file.shown} cannot be loaded: {each.error}.")
    held = found.held | {each.file: each.error for each in staged.files if each.error}
    loaded = [each for each in staged.files if each.columns or each.rows or each.malformed]

    outcome = Outcome(node.name, "unchanged", "full_refresh" if rebuild else "refresh")
    outcome.results = [file_checks.files_loaded(node, loaded, held)]
    outcome.notes = [
        *file_checks.reading_notes(loaded),
        *file_checks.about_files(found.ignored, "is passed over"),
        *file_checks.about_files(dict.fromkeys(waiting, "it may still be being written"), "waits"),
    ]
    new = [_delivery(each) for each in loaded]
    loads = replace(
        state.loads,
        deliveries=new if rebuild else [*found.updated(state.loads.deliveries, new), *new],
        withdrawn=found.updated(state.loads.withdrawn, new),
        folder=folder.location.address,
        path_prefix=folder.prefix,
    )
    if not (loaded or rebuild):
        if found.moved and update.before:
            update.commit(Write(node.name, update.before.schema), as_manifest(replace(state, loads=loads)))
        outcome.message = "" if update.before or held or waiting else f"no files yet in {source.path}"
        return outcome

    outcome.status = "updated"
    outcome.rows_written = sum(file.rows for file in loaded)
    outcome.rows_quarantined = sum(file.malformed for file in loaded)
    outcome.rows_read = outcome.rows_written + outcome.rows_quarantined
    outcome.rows_skipped = sum(_newly_skipped(file) for file in loaded)
    malformed = [StagedFile.at(location) for location in staged.malformed]
    outcome.results = [
        file_checks.well_formed(node, outcome.rows_read, malformed),
        *outcome.results,
        file_checks.files_distinct(node, loaded, before),
        file_checks.columns_unchanged(node, loaded, before),
    ]
    if rule := node.checks.get(checks.WITHIN_TOLERANCE):
        outcome.results.append(checks.within_tolerance(rule, outcome.rows_read, outcome.rows_quarantined))
    _stop_if_strict(outcome, source)

    layouts = [file.columns for file in loaded if file.columns]
    loads = replace(
        loads,
        last_batch=max([loads.last_batch, *(order.batch for order in orders)]),
        headers=headers,
        columns=list(dict.fromkeys(itertools.chain(before.columns, *layouts))),
        first_columns=before.first_columns or (layouts[0] if layouts else []),
        latest_columns=layouts[-1] if layouts else before.latest_columns,
        given_types=_kinds(loaded) | before.given_types,
    )
    new_state = State(
        kind=StoredKind.of(node.table),
        epoch=update.id if rebuild or not state.kind else state.epoch,
        purged=state.purged,
        newest=max((delivery.loaded_at for delivery in loads.deliveries), default=None),
        loads=loads,
    )
    rejects = quarantine.writes(run.lake, node, _MALFORMED, malformed, from_scratch=rebuild or not state.kind)
    rows = [StagedFile.at(location) for location in staged.rows]
    write = Write(node.name, schema_of(loads.columns), rows, replace=rebuild)
    gate.publish(update, run, node, outcome, write, new_state, rejects)
    return outcome


def _reloads(found: Survey, loads: Loads, folder: Folder) -> list[Order]:
    """The deliveries to load again in a full refresh, each as it first came, also if its file has moved."""
    orders = []
    for delivery in loads.deliveries:
        if file := found.present.get(delivery.batch):
            first_key = delivery.shown.removeprefix(folder.prefix)
            if delivery.shown.startswith(folder.prefix):
                file = replace(file, folder_columns=folder_columns(first_key))
            arrival = Arrival(replace(file, shown=delivery.shown), found.digests[file], delivery.unpacked)
            orders.append(Order(arrival, delivery.batch, delivery.loaded_at))
    return orders


def _newly_skipped(file: Loaded) -> int:
    """A file that grew is read from its start, and the lines that it had were counted then."""
    earlier = file.order.arrival.continues
    return max(0, file.skipped - earlier.rows_skipped) if earlier else file.skipped


def _labels(run: Run) -> dict[str, Any]:
    return {
        quarantine.BROKEN_RULES: pa.scalar([checks.WELL_FORMED]),
        quarantine.QUARANTINED_AT: pa.scalar(dt.datetime.now(dt.UTC), pa.timestamp("us", "UTC")),
        quarantine.RUN_ID: pa.scalar(run.id),
    }


def _delivery(loaded: Loaded) -> Delivery:
    order, file = loaded.order, loaded.file
    return Delivery(
        batch=order.batch,
        key=file.key,
        shown=file.shown,
        size=file.size,
        stamp=file.stamp,
        digest=loaded.digest,
        loaded_at=order.loaded_at,
        last_row=loaded.last_row,
        rows_skipped=loaded.skipped,
        rows_malformed=loaded.all_malformed,
        unpacked=order.arrival.unpacked,
    )


def _kinds(loaded: Sequence[Loaded]) -> dict[str, Any]:
    """For `read_files`: the type that the first file with a column gave it, or None if its format gives none."""
    first = {name: file.kinds.get(name) for file in reversed(loaded) for name in file.columns}
    kinds = dict.fromkeys(first)
    for name, kind in first.items():
        if kind is not None:
            with contextlib.suppress(PySparkTypeError):  # Spark has no such type, so the text is inferred from.
                kinds[name] = from_arrow_type(kind).jsonValue()
    return kinds


def _stop_if_strict(outcome: Outcome, source: Source) -> None:
    if stopping := next((result for result in outcome.results if result.stops), None):
        unit = "files" if stopping.name == checks.COLUMNS_UNCHANGED else "records"
        total = stopping.passed + stopping.failed
        raise Refused(
            f"failed the check {stopping.name!r} for {stopping.failed:,} of {total:,} {unit}. "
            f"{stopping.note}\n  Nothing was written. Correct or remove the file in {source.path}, "
            "or make the source less strict, and run again.",
            outcome.results,
            outcome.rows_read,
        )
