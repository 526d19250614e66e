"""Data skipping: finding the files that can hold some values, from each file's *bounds*, its minimum and maximum."""

import bisect
import datetime as dt
import itertools
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from medallion_resources.delta.protocol.file_jobs import map_files
from medallion_resources.delta.protocol.files import DataFile, StagedFile
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.engines.engine import Engine

_ORDERED = (
    pa.types.is_string,
    pa.types.is_large_string,
    pa.types.is_integer,
    pa.types.is_decimal,
    pa.types.is_temporal,
)


def files_with_keys(
    engine: Engine, table: TableVersion, staged: Sequence[StagedFile], key: Sequence[str]
) -> list[DataFile]:
    """The table's files that can hold the key of some staged row. A file without bounds always can."""
    if not table.files:
        return []
    bounds = {name: [_comparable_bounds(low, high) for _, low, high in table.bounds(name)] for name in key}
    # The positions of the table's files that no batch has matched so far. Each task on an executor has its own copy,
    # so several tasks may find the same position.
    undecided = set(range(len(table.files)))

    def newly_matched(file: StagedFile) -> list[int]:
        found: list[int] = []
        for batch in file.batches(key):
            if not undecided:
                break
            keys = {name: _comparable(batch[name]) for name in key if any(test(batch[name].type) for test in _ORDERED)}
            ranges = {name: pc.min_max(column).as_py() for name, column in keys.items()}
            for position in sorted(undecided):
                if _can_hold({name: bounds[name][position] for name in keys}, keys, ranges):
                    found.append(position)
                    undecided.remove(position)
        return found

    positions = itertools.chain(*map_files(engine, newly_matched, staged, key))
    return [table.files[position] for position in dict.fromkeys(positions)]


def files_within(table: TableVersion, column: str, ranges: Sequence[tuple[Any, Any]], or_null: bool) -> list[DataFile]:
    """The files that can hold a value within one of the ranges, ends included, or with `or_null` a NULL."""
    ordered = sorted(_comparable_bounds(low, high) for low, high in ranges)
    starts = [low for low, _ in ordered]
    # For each range, the highest value that this range or an earlier one reaches.
    reaches = list(itertools.accumulate((high for _, high in ordered), max))
    found = []
    for (file, *bounds), nulls in zip(table.bounds(column), table.null_counts(column), strict=True):
        low, high = _comparable_bounds(*bounds)
        if low is None or high is None:
            holds = nulls != file.rows
        else:
            begun = bisect.bisect_right(starts, high)  # How many ranges start at or below the file's maximum.
            holds = begun > 0 and reaches[begun - 1] >= low
        if holds or (or_null and nulls != 0):
            found.append(file)
    return found


def _comparable(keys: Any) -> Any:
    """Dates as days and timestamps as microseconds since 1970. Python's types overflow near the years 1 and 9999."""
    if pa.types.is_timestamp(keys.type):
        return keys.cast(pa.timestamp("us", keys.type.tz)).cast(pa.int64())
    return keys.cast(pa.int32()) if pa.types.is_date32(keys.type) else keys


def _comparable_bounds(low: Any, high: Any) -> tuple[Any, Any]:
    """A file's bounds, in the units of `_comparable`."""
    if not (isinstance(low, dt.date) and isinstance(high, dt.date)):
        return low, high
    least, greatest = _comparable(pa.array([low, high])).to_pylist()
    if isinstance(high, dt.datetime):
        greatest += 1000  # Other writers round it down to a millisecond.
    return least, greatest


def _can_hold(file_bounds: dict[str, tuple[Any, Any]], keys: dict[str, Any], ranges: dict[str, dict[str, Any]]) -> bool:
    """Whether some row of `keys` lies within the file's bounds in every column.

    All three arguments are by column name. `ranges` has the minimum and maximum of `keys`, for a quick first test.
    """
    bounds = {}
    for name, (low, high) in file_bounds.items():
        if low is None or high is None:
            continue
        if ranges[name]["min"] is None or ranges[name]["max"] < low or high < ranges[name]["min"]:
            return False
        bounds[name] = low, high
    inside = pa.scalar(True)
    for name, (low, high) in bounds.items():
        inside = pc.and_(inside, pc.and_(pc.greater_equal(keys[name], low), pc.less_equal(keys[name], high)))
    return not bounds or bool(pc.any(inside).as_py())
