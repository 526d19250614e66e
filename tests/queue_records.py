"""Helpers for a source that has its records in memory, such as messages from a queue.

The source decodes each message into a `Record` or a `MalformedRecord`. These helpers name the columns, give each row
its id and its provenance, and stage the Parquet files.
"""

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
from pydantic import JsonValue

from medallion_assets.catalog.layout.state_fields import Loads
from medallion_assets.catalog.quarantine import malformed_labels
from medallion_assets.ingest.sources.reloads import PROVENANCE_TYPES, stage_rows
from medallion_assets.ingest.sources.source import Batch, Load, NothingNew, Sample
from medallion_assets.model.outcome import Outcome
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.protocol.row_ids import BATCH, ROW
from medallion_resources.sources import column_names
from medallion_resources.sources.column_names import (
    FILE_MODIFIED_AT,
    FILE_PATH,
    INGESTED_AT,
    LAYOUT,
    RAW_TEXT,
    REASON,
    ROW_NUMBER,
)


@dataclass(frozen=True)
class Record:
    """A record that was decoded. `values` has its text by header, as the source spells the header.

    `address` says where the record is in the source, such as "orders/17", and becomes its `source_file_path`. No other
    record may have it, and it has to be the same when the record is read again: the row's id is made of its address
    and its values, and an erasure keeps the address out.
    `created_at` becomes its `source_file_modified_at`.
    """

    address: str
    created_at: dt.datetime
    values: Mapping[str, str | None]


@dataclass(frozen=True)
class MalformedRecord:
    """A record that could not be decoded. It goes to quarantine with its `text` and the `reason`."""

    address: str
    created_at: dt.datetime
    text: str
    reason: str


def stage_records(load: Load, records: Sequence[Record | MalformedRecord], offset: JsonValue) -> Batch | NothingNew:
    """Stage these records as the table's next batch. `offset` is where the load after this one starts."""
    before = load.state.loads
    if not records and not load.is_full_refresh:
        moved = replace(before, offset=offset) if offset != before.offset else None
        return NothingNew(Outcome(load.node.name, "unchanged"), moved)

    kept = Loads() if load.is_full_refresh else before
    batch_number, ingested_at = before.last_batch + 1, load.timestamp()
    headers, columns = dict(kept.headers), dict.fromkeys(kept.columns)
    rows, malformed = [], []
    for row_number, record in enumerate(records, 1):
        provenance = {
            FILE_PATH: record.address,
            FILE_MODIFIED_AT: record.created_at,
            INGESTED_AT: ingested_at,
            BATCH: batch_number,
        }
        if isinstance(record, MalformedRecord):
            malformed.append(provenance | {ROW_NUMBER: row_number, RAW_TEXT: record.text, REASON: record.reason})
        else:
            values = _by_column(record, headers)
            columns |= dict.fromkeys(values)
            rows.append({**values, **provenance, ROW: row_number})
    return Batch(
        rows=stage_rows(load.update, rows),
        malformed=_stage_malformed(load, malformed),
        loads=replace(kept, offset=offset, last_batch=batch_number, headers=headers, columns=list(columns)),
        newest=ingested_at if records else None,
        report=Outcome(load.node.name, "updated"),
        replaces_table=load.is_full_refresh,
    )


def sample_records(loads: Loads, records: Sequence[Record | MalformedRecord]) -> Sample:
    """Return the columns that the table would have after loading these records, with the records' values."""
    headers = dict(loads.headers)
    values: dict[str, list[str]] = {column: [] for column in loads.columns}
    for record in records:
        if isinstance(record, MalformedRecord):
            continue
        for column, value in _by_column(record, headers).items():
            values.setdefault(column, [])
            if value is not None:
                values[column].append(value)
    return Sample(headers, values, None if values else "its source has no records yet")


def _by_column(record: Record, headers: dict[str, str]) -> dict[str, str | None]:
    """Return the record's values by column name, and add the column of each new header to `headers`."""
    columns, new_headers = column_names.assign(headers, column_names.unique_headers(list(record.values)))
    headers |= new_headers
    return dict(zip(columns.values(), record.values.values(), strict=True))


def _stage_malformed(load: Load, records: Sequence[Mapping[str, Any]]) -> list[StagedFile]:
    if not records:
        return []
    types = PROVENANCE_TYPES | {ROW_NUMBER: pa.int64(), RAW_TEXT: pa.string(), REASON: pa.string(), LAYOUT: pa.string()}
    table = pa.Table.from_pylist(records, pa.schema(types))
    for name, value in malformed_labels(load.run.id).items():
        table = table.append_column(name, pa.repeat(value, len(records)))
    return load.update.stage_arrow(table)
