"""`ma.read_table`: a table of the lake as an Arrow table."""

import datetime as dt
import numbers
import os
import warnings
from collections.abc import Sequence

import pyarrow as pa

from medallion_assets.catalog.layout.columns import shown
from medallion_assets.model.errors import Refused
from medallion_assets.model.tables import qualified
from medallion_assets.service.reading.finding import open_named, wait_for_pending_commit
from medallion_assets.service.reading.time_travel import AsOf, choose_version, time_from_text
from medallion_quality.errors import DefinitionError, nearest
from medallion_quality.masking import NO_MASK
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.reading.arrow_rows import arrow_rows
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.storage.location import Location


def read_table(
    name: str,
    lake: str | os.PathLike[str] | Lake | None = None,
    *,
    columns: Sequence[str] | None = None,
    version: int | None = None,
    as_of: str | dt.datetime | None = None,
    show_sensitive: bool = False,
) -> pa.Table:
    """Read a table of the lake into memory, as an Arrow table. This starts no engine, and writes nothing.

        orders = ma.read_table("silver.orders", lake="shop/lake").to_pandas()

    It is for notebooks, scripts and tests. A table's own function takes other tables through `inputs=`, so that the
    lake knows what the table is made from.

    If the lake has no such table, column or version, it raises `DefinitionError`.

    Args:
        name: The table as `schema.table` or `catalog.schema.table`. A quarantine is `silver.orders_quarantine`.
        lake: The lake's folder or URL. By default it is `MEDALLION_LAKE`, or else `./lake`.
        columns: Read only these columns, in this order.
        version: Read this version of the table, as `DESCRIBE HISTORY` in `medallion sql` numbers them.
        as_of: Read the version that was the latest at this time. Give a `datetime` that has a time zone, or a text
            such as `"2026-03-15 08:00"`, which is in UTC unless it has an offset.
        show_sensitive: Read sensitive columns too. Otherwise they are left out, with a warning that names them.
    """
    name, wanted_version = qualified(name, "default"), _wanted_version(version, as_of)
    if not isinstance(lake, Lake):
        lake = Lake(Location.parse(os.fspath(lake or os.environ.get("MEDALLION_LAKE") or "lake")))

    def read() -> tuple[pa.Table, list[str]]:
        lake.latest_record()
        with_catalog = lake.naming_first([name])
        if wanted_version is None:
            wait_for_pending_commit(with_catalog, name)
        chosen = choose_version(
            with_catalog, open_named(with_catalog, name, f"{name} "), wanted_version, show_sensitive
        )
        names = _column_names(chosen.table, columns)
        lake.latest_record()  # An update enters a new mark in the record before it commits the rows.
        mask = NO_MASK if show_sensitive else chosen.mask(lake.naming_first([name]))
        sensitive = [each for each in names if mask.covers(each)]
        if sensitive and (columns is not None or sensitive == names):
            raise Refused(f"{_are_sensitive(name, sensitive)} To read them, give show_sensitive=True.")
        return arrow_rows(chosen.table, [each for each in names if each not in sensitive]), sensitive

    try:
        rows, left_out = lake.reading_latest(read)
    except Refused as refusal:
        raise DefinitionError(str(refusal)) from None
    if left_out:
        advice = "They were left out. Give show_sensitive=True to read them, or columns= to name the others."
        warnings.warn(f"{_are_sensitive(name, left_out)} {advice}", stacklevel=2)
    return rows


def _are_sensitive(table: str, columns: Sequence[str]) -> str:
    return f"These columns of {table} may have sensitive values: {', '.join(columns)}."


def _wanted_version(version: int | None, as_of: str | dt.datetime | None) -> AsOf | None:
    if version is not None and as_of is not None:
        raise DefinitionError("read_table takes version= or as_of=, and got both.")
    if version is not None and (isinstance(version, bool) or not isinstance(version, numbers.Integral)):
        raise DefinitionError(f"version= takes a whole number, and got {version!r}. For a time, give as_of=.")
    if as_of is None:
        return None if version is None else int(version)
    if isinstance(as_of, dt.datetime) and as_of.tzinfo is None:
        raise DefinitionError(f"as_of= got {as_of}, which has no time zone. For local time, add .astimezone().")
    return time_from_text(str(as_of), dt.UTC)


def _column_names(table: TableVersion, asked_for: Sequence[str] | None) -> list[str]:
    """The columns that were asked for, as the table spells them. None asks for all but the hidden ones."""
    names = {name.lower(): name for name in shown(table.schema).names}
    if asked_for is None:
        return list(names.values())
    if isinstance(asked_for, str) or len(asked_for) == 0:
        raise DefinitionError(f"columns= takes a list of one or more names, and got {asked_for!r}.")
    for name in asked_for:
        if name.lower() not in names:
            raise DefinitionError(f"{table.name} has no column {name!r}. {nearest(name, names.values())}")
    return list(dict.fromkeys(names[name.lower()] for name in asked_for))
