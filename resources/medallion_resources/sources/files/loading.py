"""Reading landed files and writing their records to staged Parquet files.

The files are divided into tasks, which run in threads here or on a cluster's executors. The result is the same as if
the files had been read one by one.
"""

import bisect
import contextlib
import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from collections.abc import Set as AbstractSet
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from medallion_resources import machine
from medallion_resources.delta.protocol.row_ids import BATCH, ROW
from medallion_resources.engines.engine import Engine
from medallion_resources.engines.executors import map_on_executors
from medallion_resources.errors import UnclearHeader, UnreadableFile
from medallion_resources.sources.column_names import (
    FILE_MODIFIED_AT,
    FILE_PATH,
    INGESTED_AT,
    LAYOUT,
    RAW_TEXT,
    REASON,
    ROW_NUMBER,
    assign,
    is_unnamed,
)
from medallion_resources.sources.file_settings import TYPED_FORMATS, FileSettings
from medallion_resources.sources.files.ledger import Arrival, Delivery, half_written
from medallion_resources.sources.files.listing import LandedFile
from medallion_resources.sources.files.parquet_sink import Sink
from medallion_resources.sources.files.reading import read_file
from medallion_resources.sources.formats.records import BLOCK_CHARACTERS, limit_columns
from medallion_resources.storage.location import Location

_TASK_BYTES = 128 * 2**20
_SHORT_LOAD_SECONDS = 0.25
_INSTANT = pa.timestamp("us", "UTC")


@dataclass(frozen=True)
class PlannedFile:
    """A file to load, with the batch number and the load time, in microseconds, that its rows get.

    When a file that was loaded in parts is loaded again as a whole, `earlier` are the deliveries of the earlier parts.
    Their rows get their old numbers and times back. A delivery that is loaded again keeps its `delivery_id`,
    and the `first_size` that goes with it.
    """

    arrival: Arrival
    batch: int
    loaded_at: int
    earlier: Sequence[Delivery] = ()
    delivery_id: str = ""
    first_size: int | None = None

    @classmethod
    def again(cls, arrival: Arrival, delivery: Delivery) -> "PlannedFile":
        """The file of an earlier delivery, to be loaded as that delivery again."""
        return cls(arrival, delivery.batch, delivery.loaded_at, (), delivery.id, delivery.first_size)


@dataclass
class LoadedFile:
    """The result of staging one file. If it has an `error`, none of its rows were staged."""

    planned: PlannedFile
    error: str | None = None
    # Whether the error is that its header was not found for certain. The table's columns may settle that.
    has_unclear_header: bool = False
    digest: str = ""
    # The column of each header, for each set of headers that the file has. Only JSON can have more than one.
    layouts: dict[tuple[str, ...], dict[str, str]] = field(default_factory=dict)
    # The Arrow type of each column for which the file's format gives one.
    kinds: dict[str, Any] = field(default_factory=dict)
    rows: int = 0
    malformed: int = 0
    # These two count from the start of the file, also if only its end was new.
    all_malformed: int = 0
    skipped: int = 0
    last_row: int = 0
    notes: list[str] = field(default_factory=list)
    # Under Spark's rules: how many of its new rows have a flaw, the first such flaw, and how its header is at odds
    # with the declared schema.
    flawed: int = 0
    first_flaw: tuple[int, str] | None = None
    header_mismatch: str | None = None

    @property
    def file(self) -> LandedFile:
        return self.planned.arrival.file

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for layout in self.layouts.values() for column in layout.values()))

    @property
    def named_columns(self) -> set[str]:
        """The columns that the file has a header for, without unnamed ones and those that come from its folders."""
        folders = dict(self.file.folder_columns)
        pairs = (pair for layout in self.layouts.values() for pair in layout.items())
        return {column for header, column in pairs if not is_unnamed(header) and header not in folders}


@dataclass(frozen=True)
class LoadTask:
    """Files to stage, with all that is needed to do so on another machine."""

    planned_files: Sequence[PlannedFile]
    source: FileSettings
    # The column of each header that the table has met before.
    known: Mapping[str, str]
    # The table's columns, of which each file must have at least one. Empty for a new table, and under Spark's rules.
    columns: frozenset[str]
    # Where the Parquet files are written.
    folder: Location
    # The columns that are the same for all malformed records, such as the run's id.
    labels: Mapping[str, Any]


@dataclass
class StagedFiles:
    """The result for each landed file, and the Parquet files with all their rows and their malformed records."""

    files: list[LoadedFile] = field(default_factory=list)
    rows: list[Location] = field(default_factory=list)
    malformed: list[Location] = field(default_factory=list)


def stage_files(task: LoadTask, engine: Engine, start_engine: bool) -> tuple[StagedFiles, dict[str, str]]:
    """Stage the task's files. Return the result, and the column of every header that the table then knows.

    The parts of the task run side by side, and cannot see each other's new headers. A part is run again if those, or
    the columns that a new table turns out to have, would have changed its result.

    With `start_engine`, the engine is needed next, so a load that takes a while starts it meanwhile.
    """
    parts = [replace(task, planned_files=planned_files) for planned_files in _split(task.planned_files)]
    results = _run_all(parts, engine, start_engine)
    columns = task.columns
    if not (columns or task.source.spark):  # Spark reads a file whatever columns the other files have.
        columns = _first_columns([file for result in results for file in result.files], task.source)
    known = dict(task.known)
    staged = StagedFiles()
    for part, result in zip(parts, results, strict=True):
        misfits = columns != task.columns and any(_depends_on_columns(file, columns) for file in result.files)
        if misfits or _with_new_headers(known, result) is None:
            (result,) = _run_all([replace(part, known=known, columns=columns)], engine)
        known = _with_new_headers(known, result) or known
        staged.files += result.files
        staged.rows += result.rows
        staged.malformed += result.malformed
    return staged, known


def _first_columns(files: Sequence[LoadedFile], source: FileSettings) -> frozenset[str]:
    """Choose the columns of a new table: those of the file that has a column in common with the most files.

    The oldest file would be a poor choice, since it may be a README.
    """
    uses = Counter(column for file in files for column in file.named_columns)

    def claim(file: LoadedFile) -> tuple[int, bool, int]:
        shared = max(map(uses.__getitem__, file.named_columns), default=0)
        return shared, f".{source.format}" in file.file.key.lower(), len(file.named_columns)

    return frozenset(max(files, key=claim).named_columns)


def _depends_on_columns(file: LoadedFile, columns: frozenset[str]) -> bool:
    """Whether a file that was read before the table had columns may get another result with these `columns`."""
    return file.has_unclear_header or _shares_no_column(file, columns)


def _shares_no_column(file: LoadedFile, columns: AbstractSet[str]) -> bool:
    return bool(file.named_columns) and columns.isdisjoint(file.named_columns)


def _with_new_headers(known: Mapping[str, str], part: StagedFiles) -> dict[str, str] | None:
    """Return `known` with the headers of this part's files added.

    Return None if the part has given a header another column than it would have with `known`.
    """
    extended = dict(known)
    layouts = (layout for file in part.files for layout in file.layouts.items())
    distinct_layouts = dict.fromkeys((headers, tuple(columns.values())) for headers, columns in layouts)
    for headers, columns in distinct_layouts:
        assigned, new_headers = assign(extended, headers)
        if tuple(assigned.values()) != columns:
            return None
        extended |= new_headers
    return extended


def _split(planned_files: Sequence[PlannedFile]) -> Iterator[list[PlannedFile]]:
    """Divide the files, in order, into parts of about `_TASK_BYTES`."""
    part: list[PlannedFile] = []
    size = 0
    for planned in planned_files:
        if part and size + planned.arrival.file.size > _TASK_BYTES:
            yield part
            part, size = [], 0
        part.append(planned)
        size += planned.arrival.file.size
    if part:
        yield part


def _run_all(tasks: Sequence[LoadTask], engine: Engine, start_engine: bool = False) -> list[StagedFiles]:
    """Run the tasks side by side, and return their results in order."""
    if engine.distributed and tasks:
        return map_on_executors(engine, _run, tasks, len(tasks))
    with ThreadPoolExecutor(machine.cores()) as pool:
        running = [pool.submit(_run, task) for task in tasks]
        try:
            if start_engine and wait(running, _SHORT_LOAD_SECONDS).not_done:
                # The table that needs the engine meets any fault again, and reports it.
                with contextlib.suppress(Exception):
                    _ = engine.spark
            return [each.result() for each in running]
        finally:
            pool.shutdown(cancel_futures=True)


def _run(task: LoadTask) -> StagedFiles:
    """Stage one task's files. Each is written to sinks of its own first, so that a file that fails leaves no rows."""
    rows, malformed = Sink(task.folder), Sink(task.folder)
    known, columns = dict(task.known), set(task.columns)
    files = []
    for planned in task.planned_files:
        own_rows, own_malformed, own_known = Sink(task.folder), Sink(task.folder), dict(known)
        try:
            file = _stage(planned, task, own_known, columns, own_rows, own_malformed)
            if task.columns and _shares_no_column(file, columns):
                raise UnreadableFile(_no_shared_column_advice(task.source))
        except UnreadableFile as error:
            own_rows.close()
            own_malformed.close()
            files.append(LoadedFile(planned, str(error), has_unclear_header=isinstance(error, UnclearHeader)))
            continue
        known = own_known
        columns.update(file.columns)
        files.append(file)
        rows.absorb(own_rows)
        malformed.absorb(own_malformed)
    return StagedFiles(files, rows.close(), malformed.close())


def _no_shared_column_advice(source: FileSettings) -> str:
    takes_header = source.format not in (*TYPED_FORMATS, "text")
    header = "If it lacks its header, add one, or set header= for such files. " if takes_header else ""
    return (
        f"it shares no column with its table. {header}If it does not belong there, remove it, or narrow the path with "
        f"a pattern like *.{source.format}. If the files loaded so far are the odd ones, withdraw those"
    )


def _stage(
    planned: PlannedFile, task: LoadTask, known: dict[str, str], columns: set[str], rows: Sink, malformed: Sink
) -> LoadedFile:
    """Write one file's records to the sinks, and add its new headers to `known`."""
    landed, continues = planned.arrival.file, planned.arrival.continues
    after_row = continues.last_row if continues else 0
    file = LoadedFile(planned, last_row=after_row)
    provenance = {
        FILE_PATH: pa.scalar(landed.shown, pa.string()),
        FILE_MODIFIED_AT: pa.scalar(landed.modified // 1000, _INSTANT),
        INGESTED_AT: pa.scalar(planned.loaded_at, _INSTANT),
        BATCH: pa.scalar(planned.batch, pa.int64()),
    }
    digest = _digest_meanwhile(planned.arrival)
    for records in read_file(landed, task.source, columns):
        headers = tuple(records.headers)
        if headers not in file.layouts:
            file.layouts[headers], new_headers = assign(known, headers)
            known |= new_headers
            limit_columns(len(file.columns))
        named = dict(zip(file.layouts[headers].values(), records.columns, strict=True))
        file.kinds |= {name: kind for name, kind in zip(named, records.kinds, strict=True) if kind is not None}
        if len(records.numbers):
            table = pa.table(named | _constants(provenance, len(records.numbers)) | {ROW: records.numbers})
            table = _as_first_delivered(table, ROW, planned.earlier)
            if after_row:
                table = table.filter(pc.field(ROW) > after_row)
            rows.add(table)
            file.rows += table.num_rows
        if rejects := [record for record in records.malformed if record.number > after_row]:
            reasons = {
                ROW_NUMBER: [record.number for record in rejects],
                RAW_TEXT: [record.text for record in rejects],
                REASON: [record.reason for record in rejects],
            }
            labels = {**provenance, **task.labels, LAYOUT: pa.scalar(json.dumps(list(records.layout)))}
            table = _as_first_delivered(
                pa.table(reasons | _constants(labels, len(rejects))), ROW_NUMBER, planned.earlier
            )
            malformed.add(table)
            file.malformed += len(rejects)
        file.all_malformed += len(records.malformed)
        file.skipped += records.skipped
        if not continues:
            file.notes += records.notes
            file.header_mismatch = file.header_mismatch or records.header_mismatch
        if flaws := [(number, flaw) for number, flaw in records.flaws.items() if number > after_row]:
            file.flawed += len(flaws)
            file.first_flaw = min([*flaws, file.first_flaw or flaws[0]])
        file.last_row = max(file.last_row, records.last_row)
    if continues and continues.rows_malformed not in (None, file.all_malformed - file.malformed):
        raise UnreadableFile(half_written(continues))  # Such as a quote that its new lines have closed.
    file.digest = digest()
    if landed.has_changed():
        raise UnreadableFile("it was still being written while it was read")
    return file


def _digest_meanwhile(arrival: Arrival) -> Callable[[], str]:
    """Return a function that gives the file's hash. A large file is hashed in another thread while it is read."""
    if arrival.digest or arrival.file.size < BLOCK_CHARACTERS:
        return lambda: arrival.digest or arrival.file.digest()
    pool = ThreadPoolExecutor(1)
    digest = pool.submit(arrival.file.digest)
    pool.shutdown(wait=False)
    return digest.result


def _as_first_delivered(rows: Any, place: str, earlier: Sequence[Delivery]) -> Any:
    """Give each row the batch number and load time of the `earlier` delivery that first loaded it, if one did.

    `place` names the column that has the row's number in its file.
    """
    if not earlier:
        return rows
    ends = [delivery.last_row for delivery in earlier]
    delivery_indices = pa.array([bisect.bisect_left(ends, number) for number in rows[place].to_pylist()], pa.int64())
    for name, values in (
        (BATCH, [each.batch for each in earlier]),
        (INGESTED_AT, [each.loaded_at for each in earlier]),
    ):
        first = pa.array([*values, None], rows[name].type).take(delivery_indices)
        rows = rows.set_column(rows.column_names.index(name), name, pc.coalesce(first, rows[name]))
    return rows


def _constants(values: Mapping[str, Any], count: int) -> dict[str, Any]:
    """Return a column of `count` copies of each value.

    Text is repeated through a dictionary, which Parquet stores without hashing each copy.
    """
    zeros = pa.repeat(pa.scalar(0, pa.int32()), count)
    return {
        name: pa.DictionaryArray.from_arrays(zeros, pa.repeat(value, 1), safe=False)
        if pa.types.is_string(value.type)
        else pa.repeat(value, count)
        for name, value in values.items()
    }
