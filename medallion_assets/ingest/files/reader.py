"""Landed files as a source: each new file is loaded once, and every file that is not loaded is accounted for.

A file that cannot be loaded is *held back*: none of its rows are stored, it is named with the reason, and the next
run tries it again. A file that may still be being written *waits* for a later run.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from medallion_assets.catalog.decisions import Decisions
from medallion_assets.catalog.layout.state_fields import Loads, State
from medallion_assets.catalog.quarantine import malformed_labels
from medallion_assets.ingest.files import checks, withdrawals
from medallion_assets.ingest.files.grown_files import with_earlier_ids
from medallion_assets.ingest.files.ledger import next_loads, spark_types
from medallion_assets.ingest.files.plan import FilePlan, files_to_load, plan_files, record_existing_files
from medallion_assets.ingest.files.reasons import quote_in_reason
from medallion_assets.ingest.files.renamed_columns import record_possible_renames
from medallion_assets.ingest.files.short_files import shortfalls
from medallion_assets.ingest.sources.source import Batch, Load, NothingNew, Sample, SourceBacklog, SourceReader
from medallion_assets.model.builtin_checks import FILES_DISTINCT, HEADER_MATCHES, RECORDS_INTACT
from medallion_assets.model.errors import Refused, rebuild_remedy
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import HeldBackFile, Outcome
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.update import Update
from medallion_resources.errors import UnreadableFile
from medallion_resources.sources import column_names
from medallion_resources.sources.column_names import FILE_PATH, LAYOUT
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.files.listing import LandedFile, list_files, selection_of
from medallion_resources.sources.files.loading import LoadedFile, LoadTask, PlannedFile, StagedFiles, stage_files
from medallion_resources.sources.files.reading import read_start
from medallion_resources.sources.files.settling import unsettled
from medallion_resources.sources.files.single_record import read_record

_SAMPLED_VALUES = 1000


@dataclass(frozen=True)
class FileBacklog(SourceBacklog):
    """The backlog of a file source, which names the `files` that are not loaded. Their rows are not counted."""

    files: list[LandedFile] = field(default_factory=list)


class FileReader(SourceReader):
    """Reads the files that `settings` describe. Its offset is the ledger of loaded files in the table's state."""

    def __init__(self, settings: FileSettings) -> None:
        self.settings = settings

    def read(self, load: Load) -> Batch | NothingNew:
        run, name = load.run, load.node.name
        record_existing_files(run.lake, name, self.settings, load.state.loads)
        plan = self._plan(run.lake, load.node, load.state.loads, load.is_full_refresh)
        arrived = [arrival.file for arrival in plan.arrivals]
        waiting = unsettled(arrived, run.settle_seconds, run.watch_seconds, run.renamed_files.get(name, ()))
        if any(arrival.file in waiting for arrival in plan.survey.changed):
            return NothingNew(Outcome(name, "unchanged", message="a file is still being written"))
        planned_files = files_to_load(plan, self.settings, waiting, load.timestamp())
        if load.update.before is None and self.settings.on_change == "append":
            planned_files = with_earlier_ids(load, self.settings, planned_files)
        return self.read_files(load, plan, planned_files, waiting)

    def read_files(
        self, load: Load, plan: FilePlan, planned_files: Sequence[PlannedFile], waiting: Collection[LandedFile] = ()
    ) -> Batch | NothingNew:
        """Stage these files, apart from any that have to be held back. `waiting` are only named in the notes."""
        node, kept = load.node, plan.kept
        staged, headers = self._stage(load, kept, planned_files)
        short = shortfalls(staged.files, kept.deliveries, plan.loads.last_batch, self.settings.min_rows)
        if short.held_back:  # Their rows share staged files with the other files' rows, so those are staged again.
            others = [each for each in planned_files if each.arrival.file not in short.held_back]
            staged, headers = self._stage(load, kept, others)
        errors = short.held_back | {each.file: each.error for each in staged.files if each.error}
        if plan.rebuilds:
            _require_all_reloaded(plan, errors)

        loaded = [each for each in staged.files if each.columns or each.rows or each.malformed]
        held_back = plan.survey.held_back | errors
        held_back_files = [HeldBackFile(file.shown, reason, file.key, file.stamp) for file, reason in held_back.items()]
        notes = checks.notes(loaded, plan.survey.ignored, waiting) + checks.left_out_notes(plan.folder)
        quotes = list(dict.fromkeys(note for each in loaded for note in each.notes))
        files_loaded = checks.files_loaded(node, len(loaded), held_back_files)

        if not (loaded or plan.rebuilds):
            has_seen_files = load.update.before or held_back or waiting
            message = "" if has_seen_files else self._why_no_files(plan)
            # An object store has no empty folders, so only a disk can tell a missing folder from an empty one.
            if plan.folder.is_missing:
                message = f"{message or f'no files in {self.settings.path}'}. The folder does not exist"
            report = Outcome(
                node.name,
                "unchanged",
                results=[files_loaded],
                message=message,
                notes=notes,
                quotes=quotes,
                held_back_files=held_back_files,
            )
            return NothingNew(report, next_loads(plan, self.settings, [], headers) if plan.survey.moved else None)

        results = [files_loaded]
        if FILES_DISTINCT in node.checks:
            results.append(checks.files_distinct(node, loaded, kept))
        if RECORDS_INTACT in node.checks:
            results.append(checks.records_intact(node, loaded))
        if HEADER_MATCHES in node.checks:
            results.append(checks.header_matches(node, loaded))
        results.append(checks.files_usual_size(node, short))
        results.append(checks.columns_unchanged(node, loaded, kept, self.settings.spark))
        record_possible_renames(load.run.lake, node.name, kept.columns, loaded)
        rows_skipped = sum(_newly_skipped(file) for file in loaded)
        loads = next_loads(plan, self.settings, loaded, headers)
        return Batch(
            rows=[StagedFile.at(location) for location in staged.rows],
            malformed=[StagedFile.at(location) for location in staged.malformed],
            loads=loads,
            newest=max((delivery.loaded_at for delivery in loads.deliveries), default=None),
            report=Outcome(
                node.name,
                "updated",
                rows_skipped=rows_skipped,
                results=results,
                notes=notes,
                quotes=quotes,
                held_back_files=held_back_files,
            ),
            replaces_table=plan.rebuilds,
            checked_unit="files",
            remedy=f"Correct or remove the file in {self.settings.path}, or make the source less strict",
        )

    def _why_no_files(self, plan: FilePlan) -> str:
        if plan.existing_files:
            return (
                f"no new files yet in {self.settings.path}. includeExistingFiles is false, which leaves out the "
                f"{len(plan.existing_files):,} that it had at the first run"
            )
        return f"no files yet in {self.settings.path}"

    def backlog(self, lake: Lake, node: Node, state: State) -> FileBacklog:
        plan = self._plan(lake, node, state.loads)
        files = [*(arrival.file for arrival in plan.arrivals), *plan.survey.held_back]
        # A withdrawal can make a file loadable that was held back, so a sensor has to try the files again after one.
        retractions = str(len(state.retractions))
        if plan.mirror_is_outdated and not plan.survey.changed:
            gone = " ".join(str(delivery.batch) for delivery in plan.survey.gone)
            why = "a file that it mirrors is gone" if gone else "its options have changed"
            return FileBacklog(f"{retractions} {gone}", other=why, files=files)
        return FileBacklog(retractions, files=files)

    def sample(self, loads: Loads) -> Sample:
        """Read the first block of each file that is not loaded yet."""
        headers = dict(loads.headers)
        values: dict[str, list[str]] = {name: [] for name in loads.columns}
        loaded_keys = {delivery.key for delivery in loads.deliveries}
        folder = list_files(self.settings)
        new_files = [file for file in folder.files if file.key not in loaded_keys and file.size]
        problem, quotes = None, []
        arrow_types: dict[str, Any] = {}
        for file in new_files:
            try:
                chunks = read_start(file, self.settings, values)
            except UnreadableFile as error:
                problem, quotes = f"{file.shown} would be held back: {error}", [str(error)]
                continue
            for records in chunks:
                columns, new_headers = column_names.assign(headers, records.headers)
                headers |= new_headers
                arrow_types = dict(zip(columns.values(), records.kinds, strict=False)) | arrow_types
                for column, texts in zip(columns.values(), records.columns, strict=True):
                    values[column] = values.get(column) or texts[:_SAMPLED_VALUES].drop_null().to_pylist()
        if not (values or problem):
            problem = f"there are no files yet in {self.settings.path}"
        from_folders = {column_names.clean_name(name) for file in new_files for name, _ in file.folder_columns}
        warning = None
        if loaded_keys and folder.is_missing:
            warning = f"it has loaded files before, but the folder {self.settings.path} does not exist"
        return Sample(
            headers,
            values,
            problem,
            spark_types(arrow_types),
            from_folders,
            quotes,
            has_unreadable_file=bool(quotes),
            warning=warning,
        )

    def parse_corrected(
        self, update: Update, loads: Loads, record: Mapping[str, Any], text: str
    ) -> dict[str, str | None]:
        """Read the text as a line of the record's own file: under its headers, and with its folders' columns."""
        if record[LAYOUT] is None and self.settings.format != "json":
            raise Refused(
                f"has malformed records that were stored without their header. {rebuild_remedy(update.table)}"
            )
        file_headers = json.loads(record[LAYOUT] or "[]")
        from_folders = selection_of(self.settings).columns(record[FILE_PATH].removeprefix(loads.path_prefix or ""))
        return read_record(text, file_headers, from_folders, self.settings, loads.headers, update.scratch())

    def _plan(self, lake: Lake, node: Node, loads: Loads, is_full_refresh: bool = False) -> FilePlan:
        """Compare the folder with the ledger. A table that was dropped gets its withdrawals back from its decisions."""
        if not loads.table_number:
            withdrawn = withdrawals.withdrawn_deliveries(Decisions.withdrawals_and_erasures(lake, node))
            loads = replace(loads, withdrawn=withdrawn, last_batch=len(withdrawn))
        plan = plan_files(lake, node.name, self.settings, loads, is_full_refresh)
        if plan.survey.arrivals:
            decisions = Decisions.withdrawals_and_erasures(lake, node)
            plan = replace(plan, survey=withdrawals.with_possibly_withdrawn_held_back(plan.survey, loads, decisions))
        return plan

    def _stage(
        self, load: Load, kept: Loads, planned_files: Sequence[PlannedFile]
    ) -> tuple[StagedFiles, dict[str, str]]:
        """Write the files' records to Parquet. Also returns the column of every header that the table then knows."""
        if not planned_files:
            return StagedFiles(), kept.headers
        task = LoadTask(
            planned_files=planned_files,
            source=self.settings,
            known=kept.headers,
            columns=frozenset(kept.columns if kept.deliveries and not self.settings.spark else ()),
            folder=load.update.scratch(),
            labels=malformed_labels(load.run.id),
        )
        return stage_files(task, load.run.engine, start_engine=load.request.derives_next)


def _require_all_reloaded(plan: FilePlan, errors: Mapping[LandedFile, str]) -> None:
    """Refuse a rebuild that cannot load a file whose rows the table has, or any file of an outdated mirror."""
    stored_keys = {delivery.key for delivery in plan.survey.updated(plan.loads.deliveries)}
    for file, error in errors.items():
        if plan.mirror_is_outdated or file.key in stored_keys:
            raise Refused(
                f"keeps its old rows, because {file.shown} cannot be loaded: {error}.", quotes=[quote_in_reason(error)]
            )


def _newly_skipped(file: LoadedFile) -> int:
    """The skipped lines that no load has counted yet. A file that grew is read from its start again."""
    earlier = file.planned.arrival.continues
    return max(0, file.skipped - earlier.rows_skipped) if earlier else file.skipped
