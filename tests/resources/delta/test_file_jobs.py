"""Executors count and rewrite files with the same results as the driver. Here every file is worth a job."""

from types import SimpleNamespace

import pandera.pyspark as pandera
import pyarrow as pa
import pytest
from pyspark.sql import functions as F
from pyspark.sql import types as T

import medallion_assets as ma
from harness import ENGINE, failed, result, silver
from medallion_resources.delta.protocol import file_jobs
from medallion_resources.delta.protocol.rewriting import rewrite
from medallion_resources.engines.engine import Engine
from medallion_resources.errors import UnreadableParquet
from medallion_resources.storage.location import Location

pytestmark = pytest.mark.on_spark

TABLES = {
    "silver.clean": "shop total price",
    "silver.clean_quarantine": "shop",
    "silver.latest": "shop n",
    "silver.listed": "shop",
    "gold.totals": "shop rows",
}


def sales(raw, name, **options):
    count = pandera.Column(T.IntegerType(), nullable=True, metadata=ma.column(on_violation="warn", **options))
    columns = {"shop": pandera.Column(T.StringType()), name: count, "price": pandera.Column(T.DoubleType())}
    return silver(raw, ma.expect_or_drop("open", "shop <> 'closed'"), schema=pandera.DataFrameSchema(columns))


def shops(rows):
    return rows.groupBy("shop").agg(F.count("price").alias("rows"))


def load_withdraw_and_rename(yard, use_executors):
    """Two loads, the withdrawal of a file that shares its data files with another, and the renaming of a column."""
    raw = yard.bronze()
    clean = sales(raw, "n")
    latest = silver(raw, name="latest", schema="shop STRING, n INT", keys="shop", sequence_by="n")
    day = "CASE WHEN source_file_path LIKE '%c.csv' THEN 2 ELSE 1 END"
    listed = silver(raw, name="listed", schema="shop STRING", keys="shop", snapshot_by=day)
    totals = ma.expect("busy", "rows > 1")(ma.gold(inputs=[clean], name="totals")(shops))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(file_jobs, "is_worth_a_job", lambda *_: use_executors)
        yard.land("raw/a.csv", "shop,n,price\na,1,1.5\nb,ask,2\nc,3,3\nd,4,4\nclosed,5,5")
        yard.land("raw/b.csv", "shop,n,price\ne,many,1\nclosed,6,6")
        first = yard.update(totals, latest, listed)
        yard.land("raw/c.csv", "shop,n,price\na,7,7")
        second = yard.update(totals, latest, listed)
        yard.withdraw(raw, "b.csv")
        withdrawn = yard.update(totals, latest, listed)
        yard.update(sales(raw, "total", renamed_from="n"))
    rows = {name: yard.rows(name, columns) for name, columns in TABLES.items()}
    return SimpleNamespace(rows=rows, first=first, second=second, withdrawn=withdrawn)


@pytest.fixture(scope="module")
def on_driver(new_yard):
    return load_withdraw_and_rename(new_yard(), use_executors=False)


@pytest.fixture(scope="module")
def on_executors(new_yard):
    results, map_on_executors = [], file_jobs.map_on_executors

    def recording(*arguments):
        results.append(map_on_executors(*arguments))
        return results[-1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(file_jobs, "map_on_executors", recording)
        seen = load_withdraw_and_rename(new_yard(), use_executors=True)
    seen.job_results = [each for of_job in results for each in of_job]
    return seen


def test_no_file_is_left_to_the_driver(on_executors):
    assert on_executors.job_results
    assert [each for each in on_executors.job_results if isinstance(each, file_jobs._Failure)] == []


def test_the_tables_have_the_same_rows(on_driver, on_executors):
    assert on_executors.rows == on_driver.rows


@pytest.mark.parametrize("step", ["first", "second", "withdrawn"])
def test_the_counts_are_the_same(on_driver, on_executors, step):
    def counts(seen):
        return {name: (failed(each), each.rows_written, each.rows_removed) for name, each in vars(seen)[step].items()}

    assert counts(on_executors) == counts(on_driver)


def test_the_other_groups_are_copied_and_counted(on_executors):
    outcome = on_executors.second["gold.totals"]
    assert outcome.refresh == "incremental"
    assert result(outcome, "busy").failed == 4


def test_a_hint_has_the_texts_that_did_not_convert(on_executors):
    hints = " ".join(each.hint for each in on_executors.first["silver.clean"].results)
    assert "ask" in hints


def test_a_damaged_file_gives_the_error_of_one_machine(tmp_path, monkeypatch):
    rows = pa.table({"n": [1]})
    file = rewrite(Location(str(tmp_path / "file")), rows.schema, [rows])
    (tmp_path / "file").write_text("damaged")
    monkeypatch.setattr(file_jobs, "is_worth_a_job", lambda *_: True)
    with pytest.raises(UnreadableParquet):
        file_jobs.map_files(Engine(ENGINE), lambda each: each.at(each.location).rows, [file])


@pytest.mark.parametrize(
    ("engine", "values", "is_job"),
    [
        ("spark", 10**10, False),
        ("sail", 10**10, False),
        ("sc://127.0.0.1", 1000, False),
        ("sc://127.0.0.1", 10**8, True),
    ],
)
def test_only_much_data_on_a_cluster_is_worth_a_job(engine, values, is_job):
    assert file_jobs.is_worth_a_job(Engine(engine), values) == is_job
