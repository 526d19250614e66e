import os

import dagster as dg
import pandas as pd
import sqlalchemy as sa

from shop import LANDING, ROOT


@dg.asset(kinds={"sqlite", "pandas"})
def orders_extract() -> None:
    """The orders that the database has gained, as Parquet files that are named for their last order."""
    database = sa.create_engine(os.environ.get("SHOP_DATABASE", f"sqlite:///{ROOT / 'shop.db'}"))
    LANDING.mkdir(parents=True, exist_ok=True)
    last = max((int(file.stem) for file in LANDING.glob("*.parquet")), default=0)
    query = sa.text("SELECT * FROM orders WHERE id > :last ORDER BY id").bindparams(last=last)
    for orders in pd.read_sql(query, database, chunksize=500_000, dtype_backend="pyarrow"):
        if len(orders):
            # A name that ends in .part is passed over, so no half-written file is loaded.
            part = LANDING / f"{orders['id'].max()}.part"
            orders.to_parquet(part, index=False)
            part.rename(part.with_suffix(".parquet"))
