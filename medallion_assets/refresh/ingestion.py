"""Bronze: load each new file once, and account for every file that is not loaded."""

import contextlib
import datetime as dt
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
from pyspark.errors import PySparkTypeError
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_type

from medallion_assets import builtin_checks as checks
from medallion_assets.pipeline import Node
from medallion_assets.refresh import gate, quarantine
from medallion_assets.refresh.inputs import own_field
from medallion_assets.refresh.outcome import Outcome, Refused, Run
from medallion_assets.refresh.samples import plain
from medallion_assets.refresh.state import Loads, State, StoredKind, as_manifest, state_of
from medallion_quality.rules import Result
from medallion_resources.delta.files import StagedFile
from medallion_resources.delta.increments import BATCH, ROW
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.update import Update, Write
from medallion_resources.landing import names
from medallion_resources.landing.ledger import Arrival, Delivery, Survey, survey
from medallion_resources.landing.listing import list_files
from medallion_resources.landing.loading import RAW_TEXT, REASON, ROW_NUMBER, Loaded, Order, Staged, Task, load
from medallion_resources.landing.source import Source

HASHES = "hashes"
_NAMED = 20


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


def look(lake: Lake, node: Node, state: State) -> Survey:
    """Compare the landing folder with the ledger, reading only files whose content is in doubt."""
    source = node.table.source
    assert source
    hashed = lake.recall(node.name, HASHES)
    withdrawn = {delivery.digest: delivery.size for delivery in state.loads.withdrawn}
    found = survey(list_files(source), state.loads.deliveries, withdrawn, hashed, source.on_change)
    if found.hashed != hashed:
        lake.remember(node.name, HASHES, found.hashed)
    return found


def is_settled(modified: int, seconds: float) -> bool:
    return abs(time.time_ns() - modified) >= seconds * 1e9


def ingest(update: Update, run: Run, node: Node, full_refresh: bool, derives_next: bool) -> Outcome:
    source = node.table.source
    assert source
    state = state_of(update.before)
    found = look(run.lake, node, state)
    outdated = source.on_change == "reload" and bool(found.changed or found.gone)
    if outdated and not all(is_settled(file.modified, run.settle_seconds) for file in found.changed):
        return Outcome(node.name, "unchanged", message="a file is still being written")
    rebuild = bool(update.before) and (full_refresh or outdated)
    orders, held = _orders(found, state, node, run, rebuild)
    before = Loads() if rebuild else state.loads
    staged, headers = Staged(), before.headers
    if orders:
        task = Task(orders, source, headers, update.scratch(), _labels(run))
        staged, headers = load(task, run.engine, start_engine=derives_next)
    held |= {file.order.arrival.file.shown: file.error for file in staged.files if file.error}
    loaded = [file for file in staged.files if not file.error]
    if rebuild and (lost := [f for f in staged.files if f.error and (outdated or f.order.batch in found.present)]):
        raise Refused(
            f"keeps its old rows, because {lost[0].order.arrival.file.shown} cannot be loaded: {lost[0].error}."
        )
    loaded = [file for file in loaded if file.columns or file.rows or file.malformed]

    outcome = Outcome(node.name, "unchanged", "full_refresh" if rebuild else "refresh")
    notes = "\n".join(f"{path} is held back: {reason}." for path, reason in list(held.items())[:_NAMED])
    notes += f"\n{len(held) - _NAMED:,} more files are held back." if len(held) > _NAMED else ""
    files_loaded = Result.of(node.checks[checks.FILES_LOADED], len(loaded) + len(held), len(held), note=notes)
    if not (loaded or rebuild):
        if found.moved and update.before:
            moved = replace(state, loads=replace(state.loads, deliveries=found.deliveries))
            update.commit(Write(node.name, update.before.schema), as_manifest(moved))
        outcome.results = [files_loaded]
        outcome.message = "" if update.before or held else f"no files yet in {source.path}"
        return outcome

    known = [] if rebuild else found.deliveries
    outcome.status = "updated"
    outcome.rows_written = sum(file.rows for file in loaded)
    outcome.rows_quarantined = sum(file.malformed for file in loaded)
    outcome.rows_read = outcome.rows_written + outcome.rows_quarantined
    malformed = [StagedFile.at(place) for place in staged.malformed]
    outcome.results = [
        _well_formed(node, outcome, malformed),
        files_loaded,
        _repeats(node, loaded, known),
        _drift(node, loaded, before),
    ]
    if rule := node.checks.get(checks.WITHIN_TOLERANCE):
        outcome.results.append(checks.within_tolerance(rule, outcome.rows_read, outcome.rows_quarantined))
    _stop_if_strict(outcome, source)

    ledger = [*known, *map(_delivery, loaded)]
    columns = list(dict.fromkeys([*before.columns, *(c for file in loaded for c in file.columns.values())]))
    layouts = [list(file.columns.values()) for file in loaded if file.columns]
    loads = Loads(
        deliveries=ledger,
        withdrawn=state.loads.withdrawn,
        last_batch=max([state.loads.last_batch, *(order.batch for order in orders)]),
        headers=headers,
        columns=columns,
        first_columns=before.first_columns or (layouts[0] if layouts else []),
        latest_columns=layouts[-1] if layouts else before.latest_columns,
        given_types=_kinds(loaded) | before.given_types,
    )
    new_state = State(
        kind=StoredKind.of(node.table),
        epoch=update.id if rebuild or not state.kind else state.epoch,
        purged=state.purged,
        newest=max((delivery.loaded_at for delivery in ledger), default=None),
        loads=loads,
    )
    rejects = quarantine.writes(run.lake, node, _MALFORMED, malformed, from_scratch=rebuild or not state.kind)
    write = Write(node.name, schema_of(columns), [StagedFile.at(place) for place in staged.rows], replace=rebuild)
    gate.publish(update, run, node, outcome, write, new_state, rejects)
    return outcome


def _orders(found: Survey, state: State, node: Node, run: Run, rebuild: bool) -> tuple[list[Order], dict[str, str]]:
    """What to load, and why the other files that are not loaded yet are held back."""
    held = {file.shown: f"it cannot be read ({reason})" for file, reason in found.unreadable.items()}
    arrivals, orders = found.arrivals, []
    if node.table.source and node.table.source.on_change == "reload":
        arrivals = [*map(Arrival, found.changed), *arrivals]
    else:
        remedy = "Give the new file another name, or take the old rows back with medallion withdraw"
        held |= {file.shown: f"it has changed since it was loaded. {remedy}" for file in found.changed}
        if rebuild and (gone := found.irreplaceable()):
            raise Refused(
                f"cannot be refreshed: {len(gone):,} of the files that it loaded are gone or changed, such as "
                f"{gone[0].shown}, and their rows would be lost. Put them back, or withdraw them first."
            )
    if rebuild:
        kept = [delivery for delivery in found.deliveries if delivery.batch in found.present]
        orders = [Order(Arrival(found.present[each.batch]), each.batch, each.loaded_at) for each in kept]
        arrivals = [replace(arrival, after_row=0) for arrival in arrivals]
    now = max(time.time_ns() // 1000, (state.newest or 0) + 1)
    ready = [arrival for arrival in arrivals if is_settled(arrival.file.modified, run.settle_seconds)]
    return orders + [Order(arrival, n, now) for n, arrival in enumerate(ready, state.loads.last_batch + 1)], held


def _labels(run: Run) -> dict[str, Any]:
    return {
        quarantine.BROKEN_RULES: pa.scalar([checks.WELL_FORMED]),
        quarantine.QUARANTINED_AT: pa.scalar(dt.datetime.now(dt.UTC), pa.timestamp("us", "UTC")),
        quarantine.RUN_ID: pa.scalar(run.id),
    }


def _delivery(file: Loaded) -> Delivery:
    order, landed = file.order, file.order.arrival.file
    return Delivery(
        order.batch, landed.key, landed.shown, landed.size, landed.stamp, file.digest, order.loaded_at, file.last_row
    )


def _kinds(loaded: Sequence[Loaded]) -> dict[str, Any]:
    """For `read_files`: the type that the first file with a column gave it, or None if its format gives none."""
    first = {name: file.kinds.get(name) for file in reversed(loaded) for name in file.columns.values()}
    kinds = dict.fromkeys(first)
    for name, kind in first.items():
        if kind is not None:
            with contextlib.suppress(PySparkTypeError):  # Spark has no such type, so the text is inferred from.
                kinds[name] = from_arrow_type(kind).jsonValue()
    return kinds


def _well_formed(node: Node, outcome: Outcome, malformed: Sequence[StagedFile]) -> Result:
    result = Result.of(node.checks[checks.WELL_FORMED], outcome.rows_read, outcome.rows_quarantined)
    if malformed:
        first = next(malformed[0].batches([names.FILE_PATH, ROW_NUMBER, REASON, RAW_TEXT]))
        result.samples = plain(first.slice(0, 5).to_pylist())
        sample = result.samples[0]
        result.note = f"The first is row {sample[ROW_NUMBER]} of {sample[names.FILE_PATH]}: {sample[REASON]}."
    return result


def _repeats(node: Node, loaded: Sequence[Loaded], known: Sequence[Delivery]) -> Result:
    first = {delivery.digest: delivery.key for delivery in reversed(known)}
    notes = []
    for file in loaded:
        landed = file.order.arrival.file
        if first.setdefault(file.digest, landed.key) != landed.key and file.rows:
            notes.append(f"{landed.shown} has the same content as {first[file.digest]}, and was loaded as well.")
    return Result.of(node.checks[checks.FILES_DISTINCT], len(loaded), len(notes), note="\n".join(notes[:_NAMED]))


def _drift(node: Node, loaded: Sequence[Loaded], loads: Loads) -> Result:
    """New means new to the table; missing means that the file before had it."""
    known, previous = set(loads.columns), loads.latest_columns
    notes, any_new = [], False
    for file in (file for file in loaded if file.columns):
        columns = list(file.columns.values())
        new = [name for name in columns if known and name not in known]
        missing = [name for name in previous if name not in columns]
        changes = [f"{label}: {', '.join(found)}" for label, found in (("new", new), ("missing", missing)) if found]
        if changes:
            notes.append(f"{file.order.arrival.file.shown} has other columns ({'; '.join(changes)}).")
        any_new |= bool(new)
        known.update(columns)
        previous = columns
    result = Result.of(node.checks[checks.COLUMNS_UNCHANGED], len(loaded), len(notes), note="\n".join(notes[:_NAMED]))
    result.stops &= any_new
    return result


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
