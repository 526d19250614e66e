"""Bronze: load each new file once, and account for every file that is not loaded."""

import contextlib
import itertools
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pyspark.errors import PySparkTypeError
from pyspark.sql.pandas.types import from_arrow_type

from medallion_assets.catalog.decisions import Decision, Decisions
from medallion_assets.catalog.layout.columns import bronze_schema
from medallion_assets.catalog.layout.quarantine_columns import MALFORMED_SCHEMA
from medallion_assets.catalog.layout.state_fields import Loads, State, StoredKind, TakenOut
from medallion_assets.catalog.quarantine import malformed_labels, quarantine_writes
from medallion_assets.catalog.sidecars import FILE_HASHES
from medallion_assets.catalog.state import state_of
from medallion_assets.ingest import file_checks
from medallion_assets.ingest.reloads import Reload, stage_rows
from medallion_assets.ingest.short_files import shortfalls
from medallion_assets.model import builtin_checks as checks
from medallion_assets.model.builtin_checks import FILES_DISTINCT
from medallion_assets.model.errors import Refused
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import HeldFile, Outcome
from medallion_assets.model.run import RefreshRequest, Run
from medallion_assets.update.commit import Change
from medallion_assets.update.validation import counts
from medallion_resources.delta.copy_on_write import CopyOnWriteDelete
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.protocol.row_ids import table_number
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import Update, Write
from medallion_resources.sources.file_settings import Source
from medallion_resources.sources.files.ledger import Arrival, Delivery, FileHashCache, Survey, starts_with
from medallion_resources.sources.files.listing import Folder, Landed, folder_columns, list_files
from medallion_resources.sources.files.loading import LoadedFile, LoadTask, PlannedFile, StagedFiles, stage_files
from medallion_resources.sources.files.settling import unsettled
from medallion_resources.sources.files.survey import survey


@dataclass(frozen=True)
class LoadPlan:
    """The files that a source has now, compared with the ledger in the table's `state`."""

    request: RefreshRequest
    stored: TableVersion | None
    state: State
    folder: Folder
    found: Survey
    # Whether the table mirrors its folder, and no longer does.
    outdated: bool

    @property
    def rebuilds(self) -> bool:
        return self.stored is not None and (self.request.full_refresh or self.outdated)

    @property
    def kept(self) -> Loads:
        """What the table has loaded and keeps."""
        return Loads(withdrawn=self.state.loads.withdrawn) if self.rebuilds else self.state.loads

    @property
    def arrivals(self) -> list[Arrival]:
        return [*self.found.changed, *self.found.arrivals]


class FileLoader:
    """Plans and stages the loads of one bronze table."""

    def __init__(self, node: Node, source: Source) -> None:
        self.node = node
        self.source = source

    def plan(self, lake: Lake, stored: TableVersion | None, request: RefreshRequest) -> LoadPlan:
        """Only files whose content is in doubt are read."""
        state, folder = state_of(stored), list_files(self.source)
        loads = state.loads
        # The same folder may come to be named by another path. Its files keep theirs, which may be a table's sequence.
        keys = {delivery.key for delivery in loads.deliveries}
        is_same = folder.location.address == loads.folder or any(file.key in keys for file in folder.files)
        if is_same and loads.path_prefix is not None:
            folder = folder.shown_as(loads.path_prefix)
        hash_cache = FILE_HASHES.read(lake, self.node.name) or FileHashCache()
        found = survey(folder.files, loads.deliveries, loads.withdrawn, hash_cache, self.source)
        if found.hash_cache != hash_cache:
            FILE_HASHES.write(lake, self.node.name, found.hash_cache)
        outdated = self.source.on_change == "reload" and bool(found.changed or found.gone)
        return LoadPlan(request, stored, state, folder, found, outdated)

    def stage(self, update: Update, run: Run, plan: LoadPlan) -> Change:
        waiting = unsettled([arrival.file for arrival in plan.arrivals], run.settle_seconds, run.watch_seconds)
        if any(arrival.file in waiting for arrival in plan.found.changed):
            return Change(Outcome(self.node.name, "unchanged", message="a file is still being written"))
        return self.stage_orders(update, run, plan, self._orders(plan, waiting), waiting)

    def stage_orders(
        self,
        update: Update,
        run: Run,
        plan: LoadPlan,
        planned_files: Sequence[PlannedFile],
        waiting: Collection[Landed] = (),
        pruned: CopyOnWriteDelete | None = None,
        new_decisions: Sequence[Decision] = (),
    ) -> Change:
        """Load these files. `pruned` is the quarantine without the records that it loses in the same update.

        `new_decisions` are those that it records.
        """
        node, found, kept = self.node, plan.found, plan.kept
        staged, headers = self._load(update, run, plan, planned_files)
        short = shortfalls(staged.files, kept.deliveries, plan.state.loads.last_batch, self.source.min_rows)
        if short.held:  # Their rows share staged files with the others'.
            others = [planned for planned in planned_files if planned.arrival.file not in short.held]
            staged, headers = self._load(update, run, plan, others)
        errors = short.held | {each.file: each.error for each in staged.files if each.error}
        if plan.rebuilds:
            _require_all_reloaded(plan, errors)
        held = found.held | errors
        loaded = [each for each in staged.files if each.columns or each.rows or each.malformed]
        notes = file_checks.notes(loaded, found.ignored, waiting)
        held_files = [HeldFile(file.shown, reason, file.key, file.stamp) for file, reason in held.items()]
        files_loaded = file_checks.files_loaded(node, len(loaded), held_files)

        if not (loaded or plan.rebuilds):
            message = "" if plan.stored or held or waiting else f"no files yet in {self.source.path}"
            outcome = Outcome(
                node.name, "unchanged", results=[files_loaded], message=message, notes=notes, held_files=held_files
            )
            if not (found.moved and plan.stored):
                return Change(outcome)
            state = replace(plan.state, loads=_next_loads(plan, [], headers))
            return Change(outcome, Write(node.name, plan.stored.schema), state)

        loads, from_scratch = _next_loads(plan, loaded, headers), plan.rebuilds or plan.state.kind is None
        reload = Reload(
            update, self.source, loads, Decisions.of(run.lake, node) + new_decisions, plan.state.loads.last_batch
        )
        malformed = reload.malformed([*map(StagedFile.at, staged.malformed)])
        rows = [*reload.rows([*map(StagedFile.at, staged.rows)]), *stage_rows(update, reload.fixed)]
        if reload.rows_erased:
            notes.append(f"Rows that stay out because they were erased: {reload.rows_erased:,}.")
        rows_written = sum(file.rows for file in rows)
        rows_quarantined = sum(file.rows for file in malformed) - len(reload.fixed)
        rows_read = rows_written + rows_quarantined
        results = [
            file_checks.well_formed(node, rows_read, rows_quarantined, malformed),
            files_loaded,
            *([file_checks.files_distinct(node, loaded, kept)] if FILES_DISTINCT in node.checks else []),
            file_checks.files_usual_size(node, short),
            file_checks.columns_unchanged(node, loaded, kept),
        ]
        if rule := node.checks.get(checks.WITHIN_TOLERANCE):
            results.append(checks.within_tolerance(rule, rows_read, rows_quarantined))
        file_checks.require_passed(results, rows_read, self.source)

        outcome = Outcome(
            node.name,
            "updated",
            "full_refresh" if plan.rebuilds else "refresh",
            rows_read=rows_read,
            rows_written=rows_written,
            rows_quarantined=rows_quarantined,
            rows_skipped=sum(map(_newly_skipped, loaded)) + reload.rows_erased,
            refresh="full" if from_scratch else "incremental",
            results=results,
            notes=notes,
            held_files=held_files,
        )
        state = State(
            kind=StoredKind.of(node.table.kind),
            epoch=update.id if from_scratch else plan.state.epoch,
            retractions=plan.state.retractions,
            taken_out=TakenOut() if from_scratch else plan.state.taken_out,
            newest=max((delivery.loaded_at for delivery in loads.deliveries), default=None),
            results=counts.latest([] if from_scratch else plan.state.results, results),
            loads=loads,
        )
        write = Write(node.name, bronze_schema(loads.columns), rows, replace=plan.rebuilds)
        quarantine = quarantine_writes(update, node, MALFORMED_SCHEMA, malformed, from_scratch, pruned)
        return Change(outcome, write, state, quarantine)

    def _load(
        self, update: Update, run: Run, plan: LoadPlan, planned_files: Sequence[PlannedFile]
    ) -> tuple[StagedFiles, dict[str, str]]:
        kept = plan.kept
        if not planned_files:
            return StagedFiles(), kept.headers
        columns = frozenset(kept.columns if kept.deliveries else self.source.declared_columns)
        labels, number = malformed_labels(run.id), table_number(self.node.name)
        task = LoadTask(planned_files, self.source, kept.headers, columns, update.scratch(), labels, number)
        return stage_files(task, run.engine, start_engine=plan.request.derives_next)

    def _orders(self, plan: LoadPlan, waiting: Collection[Landed]) -> list[PlannedFile]:
        """The files to load, each with the number and time of its delivery."""
        loads, arrivals, planned_files = plan.state.loads, plan.arrivals, []
        if plan.rebuilds:
            if self.source.on_change != "reload" and (gone := plan.found.irreplaceable(loads.deliveries)):
                raise Refused(
                    f"cannot be refreshed: {len(gone):,} of the files that it loaded are gone or changed, such as "
                    f"{gone[0].shown}, and their rows would be lost. Put them back, or withdraw them first."
                )
            if growing := [each.file for each in arrivals if each.continues and each.file in waiting]:
                raise Refused(f"cannot be refreshed while {growing[0].shown} is still being written.")
            planned_files = _reloads(plan.found, loads, plan.folder)
            arrivals = [replace(arrival, continues=None) for arrival in arrivals]
        now = max(time.time_ns() // 1000, (plan.state.newest or 0) + 1)
        ready = [arrival for arrival in arrivals if arrival.file not in waiting]
        planned_files += [PlannedFile(arrival, batch, now) for batch, arrival in enumerate(ready, loads.last_batch + 1)]
        if plan.rebuilds and self.source.on_change == "append":
            return [
                replace(planned, earlier=earlier_parts(planned.arrival.file, plan.found.gone))
                for planned in planned_files
            ]
        return planned_files


def earlier_parts(file: Landed, deliveries: Sequence[Delivery]) -> list[Delivery]:
    """Those of the deliveries that were the same file before it grew."""
    return [each for each in deliveries if file.key == each.key or file.shown == each.shown if starts_with(file, each)]


def _require_all_reloaded(plan: LoadPlan, errors: Mapping[Landed, str]) -> None:
    stored_keys = {delivery.key for delivery in plan.found.updated(plan.state.loads.deliveries)}
    for file, error in errors.items():
        if plan.outdated or file.key in stored_keys:
            raise Refused(f"keeps its old rows, because {file.shown} cannot be loaded: {error}.")


def _next_loads(plan: LoadPlan, loaded: Sequence[LoadedFile], headers: dict[str, str]) -> Loads:
    kept, new = plan.kept, [_delivery(each) for each in loaded]
    parts = [part for each in loaded for part in each.planned.earlier]
    layouts = [each.columns for each in loaded if each.columns]
    first_load = min((each.planned.loaded_at for each in loaded if each.columns), default=None)
    of_first_load = [each.columns for each in loaded if each.planned.loaded_at == first_load]
    return Loads(
        deliveries=sorted([*plan.found.updated([*kept.deliveries, *parts], new), *new], key=lambda each: each.batch),
        withdrawn=plan.found.updated(kept.withdrawn, new),
        replaced_by=plan.state.loads.replaced_by,
        folder=plan.folder.location.address,
        path_prefix=plan.folder.prefix,
        last_batch=max([plan.state.loads.last_batch, *(delivery.batch for delivery in new)]),
        headers=headers,
        columns=list(dict.fromkeys(itertools.chain(kept.columns, *layouts))),
        first_columns=kept.first_columns or list(dict.fromkeys(itertools.chain(*of_first_load))),
        latest_columns=layouts[-1] if layouts else kept.latest_columns,
        given_types=_given_types(loaded) | kept.given_types,
    )


def _reloads(found: Survey, loads: Loads, folder: Folder) -> list[PlannedFile]:
    """The deliveries to load again in a full refresh, each as it first came, also if its file has moved."""
    planned_files = []
    for delivery in loads.deliveries:
        if file := found.present.get(delivery.batch):
            first_key = delivery.shown.removeprefix(folder.prefix)
            if delivery.shown.startswith(folder.prefix):
                file = replace(file, folder_columns=folder_columns(first_key))
            arrival = Arrival(replace(file, shown=delivery.shown), found.digests[file], delivery.unpacked)
            planned_files.append(PlannedFile(arrival, delivery.batch, delivery.loaded_at))
    return planned_files


def _newly_skipped(file: LoadedFile) -> int:
    """A file that grew is read from its start, and the lines that it had were counted then."""
    earlier = file.planned.arrival.continues
    return max(0, file.skipped - earlier.rows_skipped) if earlier else file.skipped


def _delivery(loaded: LoadedFile) -> Delivery:
    planned, file = loaded.planned, loaded.file
    return Delivery(
        batch=planned.batch,
        key=file.key,
        shown=file.shown,
        size=file.size,
        stamp=file.stamp,
        digest=loaded.digest,
        loaded_at=planned.loaded_at,
        last_row=loaded.last_row,
        rows_skipped=loaded.skipped,
        rows_malformed=loaded.all_malformed,
        unpacked=planned.arrival.unpacked,
        records=None if planned.arrival.continues else loaded.rows + loaded.malformed,
    )


def _given_types(loaded: Sequence[LoadedFile]) -> dict[str, Any]:
    """For `read_files`: the type that the first file with a column gave it, or None if its format gives none."""
    first = {name: file.kinds.get(name) for file in reversed(loaded) for name in file.columns}
    kinds = dict.fromkeys(first)
    for name, kind in first.items():
        if kind is not None:
            with contextlib.suppress(PySparkTypeError):  # Spark has no such type, so the text is inferred from.
                kinds[name] = from_arrow_type(kind).jsonValue()
    return kinds
