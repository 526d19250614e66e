"""A table's Parquet files, and the statistics that let readers skip them."""

import datetime as dt
import json
import math
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from medallion_resources.errors import ResourceError, UnreadableParquet
from medallion_resources.storage.location import Location

_OUR_NAME = re.compile(r"part-(\d{19})-\d+\.parquet")
_OUR_OTHER_NAME = re.compile(r"(compacted-[0-9a-f]{32}|rest-\d{19}-\d+)\.parquet")
# Arrow would otherwise hold whole column chunks in memory.
STREAMING = {"pre_buffer": False, "buffer_size": 2**20}
_TEXT_BOUND = 64
_EXACT_DIGITS = 15


@dataclass(frozen=True)
class DataFile:
    """A Parquet file as the table's log describes it.

    `modified` is in milliseconds since 1970. `deleted` is the number of rows that a deletion vector marks, and `rows`
    does not count those.

    `former_columns` is set for a file that had left the table before columns were renamed or widened, and that a reader
    still has to read. For each column that the file may have, it holds the name today, and the field of then as JSON.

    `chosen_rows` is set if only some rows are meant, whatever the file's deletion vector says: Arrow booleans, true for
    each of those rows.
    """

    path: str
    size: int
    rows: int
    modified: int
    partition: dict[str, str | None] = field(default_factory=dict)
    deleted: int = 0
    former_columns: tuple[tuple[str, str], ...] = ()
    chosen_rows: Any = field(default=None, compare=False, repr=False)

    @property
    def update(self) -> int | None:
        """The id of the update that brought the file's rows. None for a compacted file, or another tool's file."""
        match = _OUR_NAME.fullmatch(self.path)
        return int(match[1]) if match else None

    @property
    def is_ours(self) -> bool:
        """Whether we wrote the file, and so know that Arrow reads it as an engine does."""
        return not self.deleted and bool(self.update or _OUR_OTHER_NAME.fullmatch(self.path))


def file_name(update: int, number: int) -> str:
    return f"part-{update}-{number:05}.parquet"


def rewritten_file_name(file: DataFile, update: int, number: int) -> str:
    """The name for a copy of `file` that lacks some deleted rows.

    The name keeps the id of the update that brought the rows, so that a reader can tell whether it has read them.
    """
    return f"part-{file.update}-{update}{number:05}.parquet" if file.update else f"rest-{update}-{number:05}.parquet"


@dataclass(frozen=True)
class StagedFile:
    """A Parquet file and its footer, to be read with Arrow.

    It is usually *staged*: written, but not yet part of a table. A table's committed file can be read this way too.
    """

    location: Location
    footer: Any

    @classmethod
    def at(cls, location: Location) -> "StagedFile":
        """Read the file's footer. Raises `UnreadableParquet` if there is none."""
        with location.open() as stream:
            try:
                return cls(location, pq.read_metadata(stream))
            except (pa.ArrowInvalid, OSError) as error:
                raise UnreadableParquet(f"{location} cannot be read: {error}") from error

    @property
    def rows(self) -> int:
        return int(self.footer.num_rows)

    def batches(self, columns: Sequence[str] | None = None, row_groups: Sequence[int] | None = None) -> Iterator[Any]:
        """The file's rows as Arrow batches, with these columns or with all, from these row groups or from all."""
        with self.location.open() as stream:
            file = pq.ParquetFile(stream, metadata=self.footer, **STREAMING)
            for batch in file.iter_batches(row_groups=row_groups, columns=columns and list(columns), use_threads=False):
                plain = pa.schema([_without_views(each) for each in batch.schema])
                yield batch if plain == batch.schema else batch.cast(plain)

    @cached_property
    def schema(self) -> Any:
        """Its columns in Arrow's types, as `batches` gives them."""
        return pa.schema(map(_without_views, self.footer.schema.to_arrow_schema()))

    def has(self, columns: Sequence[str]) -> bool:
        return set(columns) <= set(self.schema.names)

    def nulls(self, column: str) -> int:
        """How many rows are NULL in the column. All are, if the file lacks the column."""
        if not self.has([column]):
            return self.rows
        chunks = self._statistics(column)
        if chunks and all(chunk is not None and chunk.has_null_count for chunk in chunks):
            return sum(chunk.null_count for chunk in chunks)
        return sum(batch.column(0).null_count for batch in self.batches([column]))

    def partition(self, columns: Sequence[str]) -> dict[str, str | None]:
        """The values that all rows of the file share in these columns, as Delta's log spells them."""
        values = {}
        for name in columns:
            value = next(self.batches([name])).column(0)[0]
            if pa.types.is_timestamp(value.type) and value.type.tz:
                value = value.cast(pa.timestamp("us", "UTC"))
            try:
                values[name] = partition_text(value.as_py())
            except (OverflowError, ValueError):
                raise ResourceError(
                    f"its partition column {name} holds a value outside the years 1 to 9999 in UTC, which Delta's log "
                    "cannot spell. Drop such rows with a rule, or partition by another column."
                ) from None
        return values

    def add_action(self, path: str, partition: Mapping[str, str | None], statistics: str) -> dict[str, Any]:
        """The fields of the `add` action that puts this file in a table as `path`, with these `statistics`."""
        return {
            "path": path,
            "size": self.location.info().size,
            "partition_values": dict(partition),
            "modification_time": time.time_ns() // 1_000_000,
            "data_change": True,
            "stats": statistics,
        }

    def statistics(self, columns: Sequence[str]) -> str:
        """Delta's JSON statistics. A bound that a reader could get wrong is widened or left out."""
        lows, highs, nulls, wanted = {}, {}, {}, set(columns)
        for column in self.schema:
            chunks = self._statistics(column.name) if column.name in wanted else []
            if not chunks or not all(chunk is not None and chunk.has_null_count for chunk in chunks):
                continue
            nulls[column.name] = str(sum(chunk.null_count for chunk in chunks))
            filled = [chunk for chunk in chunks if chunk.num_values]
            if not filled or not all(chunk.has_min_max for chunk in filled) or self._has_nan(column):
                continue
            try:
                low, high = _json_bounds(min(chunk.min for chunk in filled), max(chunk.max for chunk in filled))
            except (OverflowError, ValueError):
                continue  # Dates past the year 9999 and broken text have no bounds that Python can hold.
            if low and high:
                lows[column.name], highs[column.name] = low, high
        parts = {"minValues": _json_object(lows), "maxValues": _json_object(highs), "nullCount": _json_object(nulls)}
        return _json_object({"numRecords": str(self.rows), **parts})

    def group_statistics(self, group: int, column: str) -> Any:
        """Parquet's statistics of the column in one row group. None for a nested column, or if the footer has none."""
        position = self._column_positions.get(column)
        return None if position is None else self.footer.row_group(group).column(position).statistics

    def _statistics(self, column: str) -> list[Any]:
        """Parquet's statistics of the column, for each row group."""
        groups = range(self.footer.num_row_groups) if column in self._column_positions else ()
        return [self.group_statistics(group, column) for group in groups]

    @cached_property
    def _column_positions(self) -> dict[str, int]:
        """The position in the footer of each column that is not nested."""
        columns = map(self.footer.schema.column, range(len(self.footer.schema)))
        return {column.name: position for position, column in enumerate(columns) if column.path == column.name}

    def _has_nan(self, column: Any) -> bool:
        """Whether the column has a NaN. Parquet's bounds leave NaN out, while SQL sorts it above every number."""
        return pa.types.is_floating(column.type) and any(
            pc.any(pc.is_nan(batch.column(0))).as_py() for batch in self.batches([column.name])
        )


def partition_text(value: object) -> str | None:
    """A partition value as Delta's log spells it."""
    match value:
        case None:
            return None
        case bool():
            return str(value).lower()
        case dt.datetime() if value.tzinfo:
            # Without the Z, Delta-Spark would take it for a time in its session's zone.
            return value.astimezone(dt.UTC).replace(tzinfo=None).isoformat(timespec="microseconds") + "Z"
        case dt.datetime():
            return value.isoformat(" ")
        case Decimal():
            return f"{value:f}"
    return str(value)


def _without_views(column: Any) -> Any:
    """The column with plain strings and binaries. DataFusion writes views, which few Arrow functions take."""
    kind = column.type
    if pa.types.is_struct(kind):
        return column.with_type(pa.struct(map(_without_views, kind)))
    if pa.types.is_list(kind):
        return column.with_type(pa.list_(_without_views(kind.value_field)))
    return column.with_type({pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}.get(kind, kind))


def _json_object(members: dict[str, str]) -> str:
    """A JSON object from values that are JSON already: `json` cannot write a decimal as a number."""
    return "{" + ",".join(f"{json.dumps(name)}:{value}" for name, value in members.items()) + "}"


def _json_bounds(low: Any, high: Any) -> tuple[str | None, str | None]:
    """A column's minimum and maximum as JSON text, or two Nones if they cannot be stated safely."""
    match low:
        case bool() | bytes():
            return None, None
        case str():
            if len(high) > _TEXT_BOUND:  # Cut it, and raise its last character so that it stays an upper bound.
                high = high[: _TEXT_BOUND - 1] + chr(ord(high[_TEXT_BOUND - 1]) + 1)
                high.encode()  # Raises `ValueError` if the raised character is a surrogate.
            return json.dumps(low[:_TEXT_BOUND]), json.dumps(high)
        case dt.datetime():
            return _json_timestamp(low), _json_timestamp(high + dt.timedelta(microseconds=999))
        case dt.date():
            return f'"{low}"', f'"{high}"'
        case Decimal() if max(len(low.as_tuple().digits), len(high.as_tuple().digits)) <= _EXACT_DIGITS:
            return f"{low:f}", f"{high:f}"  # Some readers parse these as doubles.
        case int() | float() if math.isfinite(low) and math.isfinite(high):
            return repr(low), repr(high)
    return None, None


def _json_timestamp(value: dt.datetime) -> str:
    return json.dumps(value.isoformat(timespec="milliseconds").replace("+00:00", "Z"))
