from collections import Counter
from typing import Optional

import pandera.pyspark as pa
import pytest
from pyspark.sql import types as T

import medallion_assets as ma
from harness import DEEP, SHARED, needs_shared, silver

FORMATS = ["M/d/yyyy H:mm", "M/d/yy H:mm", "yyyy-MM-dd'T'HH:mm:ss", "yyyy-MM-dd HH:mm:ss"]


class Report(pa.DataFrameModel):
    source_file_path: str
    last_update: T.TimestampType = pa.Field(metadata=ma.column(formats=FORMATS))
    confirmed: int = pa.Field(nullable=True)
    deaths: int = pa.Field(nullable=True)
    active: Optional[int] = pa.Field(nullable=True)  # noqa: UP045


@needs_shared("covid-daily")
@pytest.mark.deep
@pytest.mark.parametrize("files_per_run", [10, 1] if DEEP else [10])
def test_the_covid_reports_give_the_published_figures(yard, files_per_run):
    drops = {
        "dated": "last_update >= TIMESTAMP '2020-01-01 00:00:00'",
        "cases": "confirmed >= 0",
        "deaths": "deaths <= confirmed",
    }
    table = silver(yard.bronze(), ma.expect_all_or_drop(drops), ma.expect("active", "active >= 0"), schema=Report)
    files, counts = sorted(SHARED.glob("covid-daily/landing/*.csv")), Counter()
    for start in range(0, len(files), files_per_run):
        for file in files[start : start + files_per_run]:
            yard.land(f"raw/{file.name}", file.read_bytes())
        for result in yard.update(table)["silver.clean"].results:
            counts += Counter({result.name: result.failed, f"{result.name} null": result.null})
    del counts["no_anomalies"]  # It counts files, and depends on how many are loaded at a time.
    assert counts == {
        "cases": 18,
        "cases null": 18,
        "deaths": 100,
        "deaths null": 81,
        "active": 674,
        "active null": 649,
    }
    rows = yard.rows("silver.clean", "source_file_path confirmed deaths")
    assert len(rows) == 14_867
    assert len(yard.rows("silver.clean_quarantine")) == 100
    for day, (row_count, total_confirmed, total_deaths) in {
        "01-22": (1, 444, 17),
        "03-22": (3415, 337_311, 14_579),
        "11-09": (3956, 51_006_110, 1_264_095),
    }.items():
        _, confirmed, deaths = zip(*(row for row in rows if f"/{day}-2020" in row[0]), strict=True)
        assert len(confirmed) == row_count
        assert sum(confirmed) == total_confirmed
        assert sum(deaths) == total_deaths
