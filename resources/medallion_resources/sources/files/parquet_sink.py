"""Writing a stream of Arrow tables to few, large Parquet files."""

import uuid
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from medallion_resources.delta.protocol.row_ids import ROW
from medallion_resources.storage.location import Location

_GROUP_BYTES = 32 * 2**20
_FILE_BYTES = 512 * 2**20


class Sink:
    """Buffers tables, and writes full row groups in the background while the caller reads on."""

    def __init__(self, folder: Location) -> None:
        self._folder = folder
        self._buffer: list[Any] = []
        self._buffered = self._written = 0
        self._locations: list[Location] = []
        self._stream: Any = None
        self._writer: Any = None
        self._pool = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def add(self, table: Any) -> None:
        if table.num_rows:
            self._buffer.append(table)
            self._buffered += table.get_total_buffer_size()
            if self._buffered > _GROUP_BYTES:
                self._flush()

    def absorb(self, other: "Sink") -> None:
        """Take over the rows of `other`. If it has not begun to write, its rows go into this sink's files."""
        if other._writing is None:
            for table in other._buffer:
                self.add(table)
        else:
            self._locations.extend(other.close())

    def close(self) -> list[Location]:
        """Write what is left, and return the Parquet files."""
        self._flush()
        self._wait()
        self._close_file()
        self._pool.shutdown()
        return self._locations

    def _flush(self) -> None:
        if self._buffer:
            group = pa.concat_tables(self._buffer, promote_options="default")
            self._wait()
            self._writing = self._pool.submit(self._write, group)
            self._buffer, self._buffered = [], 0

    def _wait(self) -> None:
        if self._writing:
            self._writing.result()

    def _write(self, group: Any) -> None:
        if self._writer and (self._writer.schema != group.schema or self._written > _FILE_BYTES):
            self._close_file()
        if self._writer is None:
            # A name of its own, so that two attempts at one task never write the same file.
            self._locations.append(self._folder / f"{uuid.uuid4().hex}.parquet")
            self._stream, self._written = self._locations[-1].create(), 0
            repeating = [name for name in group.column_names if name != ROW and _repeats(group[name])]
            self._writer = pq.ParquetWriter(
                self._stream,
                group.schema,
                use_dictionary=repeating,
                column_encoding={ROW: "DELTA_BINARY_PACKED"} if ROW in group.column_names else None,
                store_schema=False,
            )
        self._writer.write_table(group.unify_dictionaries())
        self._written += group.get_total_buffer_size()

    def _close_file(self) -> None:
        if self._writer:
            self._writer.close()
            self._stream.close()
            self._writer = None


def _repeats(column: Any) -> bool:
    """Whether a column is worth dictionary encoding, which is most of the cost of writing if values rarely repeat."""
    sample = column.slice(0, 4096)
    return (
        pa.types.is_dictionary(column.type) or pa.types.is_list(column.type) or len(sample.unique()) * 2 <= len(sample)
    )
