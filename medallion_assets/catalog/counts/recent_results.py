"""The rule history's rows about a table's latest updates, at a cost that does not grow with the history.

Files are read from the newest on, until no other can have one of those updates. A file never changes, so what it has
about the table is remembered. That matters for a file in which maintenance has merged all earlier updates.
"""

import datetime as dt
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.catalog.rule_history import RULE_RESULTS
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.renames import name_today
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.storage.location import Location
from medallion_resources.storage.recent import Recent

_UNKNOWN_TIME = dt.datetime.max.replace(tzinfo=dt.UTC)
# The log has a file's times only to the millisecond.
_ROUNDING = dt.timedelta(milliseconds=1)
_in_file: Recent[list[dict[str, Any]]] = Recent(4096)


def recent_entries(lake: Lake, table: str, updates: int) -> list[dict[str, Any]]:
    """The rows about so many of the table's latest `updates`, oldest first, also from before the table was renamed."""
    history = lake.open(RULE_RESULTS)
    if history is None:
        return []
    full_name, renames = lake.names.full_name(table), lake.record.renames
    names = [full_name, *(each.old for each in renames)]
    files = [
        (newest or _UNKNOWN_TIME, file)
        for (file, first, last), (_, _, newest) in zip(
            history.bounds("table_name"), history.bounds("updated_at"), strict=True
        )
        if any(_may_be_between(name, first, last) for name in names)
    ]

    entries: list[dict[str, Any]] = []
    times: list[dt.datetime] = []
    for newest, file in sorted(files, key=lambda pair: pair[0], reverse=True):
        if len(times) == updates and newest < times[0] - _ROUNDING:
            break
        found = _latest_in_file(history.locate(file), names, updates)
        found = [row for row in found if name_today(renames, row["table_name"], _nanoseconds(row)) == full_name]
        entries += found
        times = sorted({*times, *(row["updated_at"] for row in found)})[-updates:]
    return sorted((row for row in entries if row["updated_at"] >= times[0]), key=lambda row: row["updated_at"])


def _may_be_between(name: str, first: str | None, last: str | None) -> bool:
    """Whether a file with these least and greatest names may have this name. The log may have cut those short."""
    return first is None or last is None or (first <= name and name[: len(last)] <= last)


def _latest_in_file(file: Location, names: list[str], updates: int) -> list[dict[str, Any]]:
    """A file's rows about so many of the latest `updates` under each of these table names."""
    key = (file.address, *names, updates)
    found = _in_file.get(key)
    if found is None:
        staged, found = StagedFile.at(file), []
        batches = [batch.filter(pc.is_in(batch["table_name"], pa.array(names))) for batch in staged.batches()]
        rows = pa.Table.from_batches(batches, staged.schema)
        times = rows["updated_at"].cast(pa.timestamp("us", "UTC"))
        rows = rows.drop_columns("updated_at").append_column("updated_at", times)
        for name in rows["table_name"].unique():
            of_name = rows.filter(pc.equal(rows["table_name"], name))
            latest = of_name["updated_at"].unique().sort()[-updates:]
            found += of_name.filter(pc.is_in(of_name["updated_at"], latest)).to_pylist()
        _in_file.put(key, found)
    return found


def _nanoseconds(row: dict[str, Any]) -> int:
    return int(row["updated_at"].timestamp() * 1e9)
