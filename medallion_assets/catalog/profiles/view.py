"""A table's profiles as rows that SQL can query: `silver.flights_profiles` has those of `silver.flights`.

No such table is stored. A stored table of that name comes first.
"""

from typing import Any

import pyarrow as pa

from medallion_assets.catalog.marks.sensitive import sensitive_columns
from medallion_assets.catalog.profiles.store import Profiles
from medallion_assets.catalog.state import state_of
from medallion_quality.stability.profile import ColumnProfile, Profile, Quantiles
from medallion_resources.delta.lake import Lake

_ENDING = "_profiles"
_QUANTILES = list(Quantiles.__annotations__)
_SCHEMA = pa.schema(
    {
        "delivery": pa.string(),
        "moment": pa.timestamp("us", "UTC"),
        "row_count": pa.int64(),
        "column_name": pa.string(),
        "kind": pa.string(),
        "nulls": pa.int64(),
        "null_share": pa.float64(),
        "sampled": pa.int64(),
        "distinct_values": pa.int64(),
        **dict.fromkeys(_QUANTILES, pa.float64()),
        "common_values": pa.list_(pa.struct({"value": pa.string(), "share": pa.float64()})),
        "is_sensitive": pa.bool_(),
    }
)


def table_profiled_in(lake: Lake, name: str) -> str | None:
    """The table whose profiles this name stands for, if it stands for any."""
    table = name.removesuffix(_ENDING)
    if table == name or lake.has_log(name):
        return None
    return table if state_of(lake.open(table)).kind_name not in (None, "bronze") else None


def profiles_of(lake: Lake, table: str) -> list[Profile]:
    """Return a table's profiles, oldest first. A column that has just been marked as sensitive shows no values."""
    while True:
        stored = lake.open(table)
        deliveries = list(Profiles.of(stored).with_sensitive(sensitive_columns(lake, table)).newest_first())
        is_whole = len(deliveries) == sum(file.profiles for file in state_of(stored).profiles.files)
        if stored is None or is_whole or stored.is_latest():  # Otherwise an update has replaced a file meanwhile.
            return [each.profile for each in reversed(deliveries)]


def profile_rows(lake: Lake, table: str) -> Any:
    """Return an Arrow table with a row for each delivery and column. A delivery without rows has one, and no column."""
    rows = []
    for profile in profiles_of(lake, table):
        delivery = {"delivery": profile.delivery, "moment": profile.moment, "row_count": profile.rows}
        rows += [delivery | _figures(column, profile.rows) for column in profile.columns] or [delivery]
    return pa.Table.from_pylist(rows, _SCHEMA)


def _figures(column: ColumnProfile, rows: int) -> dict[str, Any]:
    return {
        "column_name": column.name,
        "kind": column.kind,
        "nulls": column.nulls,
        "null_share": column.nulls / rows,
        "sampled": column.sampled,
        "distinct_values": column.distinct,
        **(dict(zip(_QUANTILES, column.quantiles, strict=True)) if column.quantiles else {}),
        "common_values": [{"value": value, "share": share} for value, share in column.common],
        "is_sensitive": column.sensitive,
    }
