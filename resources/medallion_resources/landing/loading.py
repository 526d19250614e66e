"""Loading landed files into staged Parquet files: in threads here, or on a cluster's executors."""

import contextlib
import os
import pickle
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from medallion_resources.delta.increments import BATCH, ROW
from medallion_resources.engine import Engine
from medallion_resources.errors import UnreadableFile
from medallion_resources.landing.ledger import Arrival
from medallion_resources.landing.names import FILE_MODIFIED_AT, FILE_PATH, INGESTED_AT, assign
from medallion_resources.landing.parquet_sink import Sink
from medallion_resources.landing.reading import read_file
from medallion_resources.landing.records import Records, limit_columns
from medallion_resources.landing.source import Source
from medallion_resources.storage import Place

ROW_NUMBER, RAW_TEXT, REASON = "row_number", "raw_text", "reason"
_TASK_BYTES = 128 * 2**20
_SHORT_LOAD_SECONDS = 0.25
_INSTANT = pa.timestamp("us", "UTC")


@dataclass(frozen=True)
class Order:
    """`loaded_at` is in microseconds."""

    arrival: Arrival
    batch: int
    loaded_at: int


@dataclass
class Loaded:
    """What became of one file. With an `error`, none of its rows were staged."""

    order: Order
    error: str | None = None
    digest: str = ""
    columns: dict[str, str] = field(default_factory=dict)
    kinds: dict[str, Any] = field(default_factory=dict)
    rows: int = 0
    malformed: int = 0
    last_row: int = 0


@dataclass(frozen=True)
class Task:
    """`labels` are constant columns for the malformed records."""

    orders: Sequence[Order]
    source: Source
    known: Mapping[str, str]
    folder: Place
    labels: Mapping[str, Any]


@dataclass
class Staged:
    files: list[Loaded] = field(default_factory=list)
    rows: list[Place] = field(default_factory=list)
    malformed: list[Place] = field(default_factory=list)


def load(task: Task, engine: Engine, start_engine: bool) -> tuple[Staged, dict[str, str]]:
    """Stage the files, and return them with every header's column, as if they had been read one by one.

    With `start_engine`, the engine is needed next, and a load that takes a while starts it meanwhile.
    """
    parts = [replace(task, orders=orders) for orders in _split(task.orders)]
    results = _run_all(parts, engine, start_engine)
    known = dict(task.known)
    staged = Staged()
    for part, result in zip(parts, results, strict=True):
        agreed = True
        for file in (file for file in result.files if not file.error):
            columns, learnt = assign(known, list(file.columns))
            known |= learnt
            agreed &= columns == file.columns
        if not agreed:  # Headers collided in a way that this part could not see.
            (result,) = _run_all([replace(part, known=known)], engine)
        staged.files += result.files
        staged.rows += result.rows
        staged.malformed += result.malformed
    return staged, known


def _split(orders: Sequence[Order]) -> Iterator[list[Order]]:
    part: list[Order] = []
    size = 0
    for order in orders:
        if part and size + order.arrival.file.size > _TASK_BYTES:
            yield part
            part, size = [], 0
        part.append(order)
        size += order.arrival.file.size
    if part:
        yield part


def _run_all(tasks: Sequence[Task], engine: Engine, start_engine: bool = False) -> list[Staged]:
    if not (engine.distributed and tasks):
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            running = [pool.submit(_run, task) for task in tasks]
            try:
                if start_engine and wait(running, _SHORT_LOAD_SECONDS).not_done:
                    # The table that needs the engine meets any fault again, and reports it.
                    with contextlib.suppress(Exception):
                        _ = engine.spark
                return [each.result() for each in running]
            finally:
                pool.shutdown(cancel_futures=True)

    def on_executor(batches: Any) -> Iterator[Any]:
        for number in (number for batch in batches for number in batch["id"].to_pylist()):
            yield pa.record_batch({"id": [number], "staged": [pickle.dumps(_run(tasks[number]))]})

    numbers = engine.spark.range(0, len(tasks), 1, len(tasks))
    return [
        pickle.loads(row.staged) for row in sorted(numbers.mapInArrow(on_executor, "id long, staged binary").collect())
    ]


def _run(task: Task) -> Staged:
    rows, malformed = Sink(task.folder), Sink(task.folder)
    known = dict(task.known)
    files = []
    for order in task.orders:
        own_rows, own_malformed = Sink(task.folder), Sink(task.folder)
        try:
            file, learnt = _stage(order, task, known, own_rows, own_malformed)
        except UnreadableFile as error:
            own_rows.close()
            own_malformed.close()
            files.append(Loaded(order, str(error)))
            continue
        known |= learnt
        files.append(file)
        rows.absorb(own_rows)
        malformed.absorb(own_malformed)
    return Staged(files, rows.close(), malformed.close())


def _stage(
    order: Order, task: Task, known: dict[str, str], rows: Sink, malformed: Sink
) -> tuple[Loaded, dict[str, str]]:
    landed, after_row = order.arrival.file, order.arrival.after_row
    file = Loaded(order, last_row=after_row)
    learnt: dict[str, str] = {}
    provenance = {
        FILE_PATH: pa.scalar(landed.shown, pa.string()),
        FILE_MODIFIED_AT: pa.scalar(landed.modified // 1000, _INSTANT),
        INGESTED_AT: pa.scalar(order.loaded_at, _INSTANT),
        BATCH: pa.scalar(order.batch, pa.int64()),
    }
    for records in read_file(landed.place, task.source):
        if not file.columns.keys() >= set(records.headers):
            headers = list(dict.fromkeys([*file.columns, *records.headers]))
            limit_columns(len(headers))
            file.columns, more = assign(known | learnt | file.columns, headers)
            learnt |= more
        named = {file.columns[header]: column for header, column in zip(records.headers, records.columns, strict=True)}
        file.kinds |= {name: kind for name, kind in zip(named, records.kinds, strict=True) if kind is not None}
        table = pa.table(named | _constants(provenance, len(records.numbers)) | {ROW: records.numbers})
        table = table.filter(pc.field(ROW) > after_row) if after_row else table
        rows.add(table)
        file.rows += table.num_rows
        if rejects := [record for record in records.malformed if record.number > after_row]:
            columns = {
                ROW_NUMBER: [record.number for record in rejects],
                RAW_TEXT: [record.text for record in rejects],
                REASON: [record.reason for record in rejects],
            }
            malformed.add(pa.table(columns | _constants({**provenance, **task.labels}, len(rejects))))
            file.malformed += len(rejects)
        file.last_row = max(file.last_row, _last_row(records))
    try:
        file.digest = landed.digest()
    except OSError as error:
        raise UnreadableFile(f"it cannot be read: {error}") from error
    if landed.has_changed():
        raise UnreadableFile("it was still being written while it was read")
    return file, learnt


def _constants(values: Mapping[str, Any], count: int) -> dict[str, Any]:
    """Text is repeated through a dictionary, which Parquet stores without hashing each copy."""
    zeros = pa.repeat(pa.scalar(0, pa.int32()), count)
    return {
        name: pa.DictionaryArray.from_arrays(zeros, pa.repeat(value, 1), safe=False)
        if pa.types.is_string(value.type)
        else pa.repeat(value, count)
        for name, value in values.items()
    }


def _last_row(records: Records) -> int:
    last_good = records.numbers[-1].as_py() if len(records.numbers) else 0
    return int(max(last_good, records.malformed[-1].number if records.malformed else 0))
