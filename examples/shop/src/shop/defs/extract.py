"""Copies the database's table of orders into the landing folder, as one complete snapshot at a time."""

import filecmp
import os
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import dagster as dg
import dlt
import pandas as pd
import sqlalchemy as sa
from dagster_dlt import DagsterDltResource, DagsterDltTranslator
from dlt.sources.sql_database import sql_database

from shop import LANDING, ROOT


@dg.asset(kinds={"dlt"})
def orders_extract(context: dg.AssetExecutionContext) -> dg.MaterializeResult:
    """All orders that the database has, as one Parquet file that is named for the time of the extract."""
    address = os.environ.get("SHOP_DATABASE", f"sqlite:///{ROOT / 'shop.db'}")
    source = sql_database(address, table_names=["orders"], backend="pyarrow", table_adapter_callback=numbers_as_text)
    started = datetime.now(UTC)
    LANDING.mkdir(parents=True, exist_ok=True)
    # dlt works in a folder of this run's own. The lake passes over that folder, because its name starts with a dot.
    with TemporaryDirectory(prefix=".", dir=LANDING) as work:
        destination = dlt.destinations.filesystem(work)
        pipeline = dlt.pipeline("shop", pipelines_dir=work, destination=destination, dataset_name="extract")
        [result] = DagsterDltResource().run(
            context, source, pipeline, DagsterDltTranslator(), loader_file_format="parquet"
        )
        if "rows_loaded" in result.metadata:
            # A snapshot is one file, so that no run can load a part of it. This line fails if dlt has written several.
            [extract] = Path(work).glob("extract/orders/*.parquet")
        else:
            # dlt writes no file for an empty table, but the lake needs one to delete the last orders.
            extract = Path(work) / "empty.parquet"
            pd.DataFrame(columns=list(source.orders.columns)).to_parquet(extract, index=False)
        land(extract, LANDING / f"{started:%Y-%m-%dT%H%M%S.%f}.parquet")
    return dg.MaterializeResult(metadata=result.metadata)


def numbers_as_text(table: sa.Table) -> sa.Subquery:
    """Select whole numbers and decimals as text, for the contract to convert. dlt would cut SQLite's 1.5 to an INT."""
    exact = (sa.Integer, sa.NUMERIC, sa.DECIMAL)
    columns = [each.cast(sa.Text).label(each.name) if isinstance(each.type, exact) else each for each in table.columns]
    return sa.select(*columns).subquery(table.name)


def land(extract: Path, target: Path) -> None:
    """Move a finished extract into the landing folder in one step, unless it equals the latest one there."""
    latest = max(LANDING.glob("*.parquet"), default=None)
    if latest is None or not filecmp.cmp(extract, latest, shallow=False):
        extract.rename(target)
