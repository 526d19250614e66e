"""Earlier versions of a table, in `medallion sql` and in `ma.read_table`."""

import shutil

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions as F

import medallion_assets as ma
from faults import crash_states
from harness import silver
from medallion_resources.errors import WrongSetting

SECRET = "zq-secret"


def versions(yard, name):
    """The rows of DESCRIBE HISTORY for the table's updates, oldest first."""
    return [row for row in reversed(yard.sql(f"DESCRIBE HISTORY {name}")) if row["run_id"]]


def load_twice(yard, *tables):
    for number in (1, 2):
        yard.land(f"raw/{number}.csv", f"n,email\n{number},{SECRET}-{number}")
        yard.update(*tables)


@pytest.fixture(scope="module")
def twice(new_yard):
    yard = new_yard()
    load_twice(yard, silver(yard.bronze(), sensitive=["email"]))
    return yard


def test_history_has_each_update_with_its_counts_and_no_value(twice):
    history = versions(twice, "silver.clean")
    assert [(row["operation"], row["rows_written"]) for row in history] == [("refresh", 1), ("refresh", 1)]
    assert SECRET not in repr(history)
    assert len(twice.sql("DESCRIBE HISTORY silver.clean LIMIT 1")) == 1


def test_a_version_and_columns_may_come_from_pandas(twice):
    rows = ma.read_table("silver.clean", twice.lake, version=np.int64(0), columns=pd.Index(["n"]))
    assert rows.to_pylist() == [{"n": "1"}]


def test_a_lake_that_does_not_exist_is_named(twice):
    with pytest.raises(ma.DefinitionError, match="there is no folder"):
        ma.read_table("silver.clean", twice.folder / "lak")


def test_a_file_is_refused_as_a_lake(yard):
    with pytest.raises(WrongSetting, match=r"pipeline\.py is a file\. A lake is the folder"):
        ma.read_table("silver.clean", yard.write("pipeline.py", ""))


def test_a_view_has_no_history(twice):
    assert "v is not a stored table" in twice.sql("CREATE VIEW v AS SELECT 1; DESCRIBE HISTORY v", status=2)


@pytest.mark.on_spark
def test_a_table_is_joined_with_an_earlier_version_of_itself(twice):
    first = versions(twice, "silver.clean")[0]["version"]
    query = f"SELECT a.n FROM silver.clean a JOIN silver.`clean` VERSION AS OF {first} b ON a.n <> b.n"
    assert twice.sql(query) == [{"n": "2"}]


def test_a_time_from_the_history_gives_that_version(twice):
    time = versions(twice, "silver.clean")[0]["timestamp"]
    assert twice.sql(f"SELECT n, email FROM silver.clean TIMESTAMP AS OF '{time}'") == [{"n": "1", "email": "***"}]
    assert ma.read_table("silver.clean", twice.lake, columns=["n"], as_of=time).to_pylist() == [{"n": "1"}]
    assert len(twice.sql("SELECT n FROM silver.clean FOR SYSTEM_TIME AS OF DATE '2999-01-01'")) == 2


@pytest.mark.parametrize(
    ("query", "status", "message"),
    [
        ("SELECT * FROM silver.clean VERSION AS OF 99", 1, "has no version 99. Its log goes from version 0"),
        ("SELECT * FROM silver.clean TIMESTAMP AS OF '2001-01-01'", 1, "has no version as of 2001"),
        ("SELECT * FROM silver.clean TIMESTAMP AS OF 'yesterday'", 2, "is not a time"),
        ("SELECT * FROM silver.clean TIMESTAMP AS OF now()", 2, "a time in quotes"),
        ("SELECT * FROM silver.clean c VERSION AS OF 0", 2, "before its alias"),
        ("WITH c AS (SELECT 1) SELECT * FROM c VERSION AS OF 0", 2, "name of a stored table"),
        ("CREATE TEMP VIEW v AS SELECT 1; SELECT * FROM v VERSION AS OF 0", 1, "has no versions"),
    ],
)
def test_a_version_that_cannot_be_meant_is_explained(twice, query, status, message):
    assert message in " ".join(twice.sql(query, status).split())


def test_a_vacuumed_version_is_an_error_and_not_empty(yard):
    yard.sql("CREATE TABLE t AS SELECT 1 AS n; CREATE OR REPLACE TABLE t AS SELECT 2 AS n")
    yard.delta("default.t").vacuum(0, dry_run=False, enforce_retention_duration=False)
    assert "can no longer be read" in yard.sql("SELECT count(*) FROM t VERSION AS OF 0", status=1)
    with pytest.raises(ma.DefinitionError, match="can no longer be read"):
        ma.read_table("t", yard.lake, version=0)


def test_an_earlier_version_has_no_erased_value_that_the_latest_lacks_also_after_a_crash(yard):
    table = silver(yard.bronze())
    load_twice(yard, table)

    def erase(each):
        each.recover([table], "erase", "bronze.raw", where="n = '1'")

    def has_value(each, name, version=None):
        try:
            return f"{SECRET}-1" in ma.read_table(name, each.lake, version=version)["email"].to_pylist()
        except ma.DefinitionError:
            return False

    crashed = crash_states(yard, erase)
    erase(yard)
    for each in (*crashed, yard):
        for name in ("bronze.raw", "silver.clean"):
            assert has_value(each, name) or not has_value(each, name, version=0)
    assert "from before an erasure" in yard.sql("SELECT * FROM silver.clean VERSION AS OF 0", status=1)


def test_a_column_that_was_marked_later_is_masked_in_earlier_versions(yard):
    load_twice(yard, silver(yard.bronze()))
    yard.update(silver(yard.bronze(), sensitive=["email"]))
    assert yard.sql("SELECT n, email FROM silver.clean VERSION AS OF 0") == [{"n": "1", "email": "***"}]


@pytest.mark.parametrize(
    "columns_later",
    [lambda: [F.col("email").alias("mail")], lambda: [F.col("n").alias("contact")]],
    ids=["renamed", "made from another column"],
)
def test_a_column_that_has_lost_its_mark_since_stays_masked_in_earlier_versions(yard, columns_later):
    raw = ma.bronze("raw", ma.Files(yard.folder / "landing/raw"), sensitive=["email"])
    load_twice(yard, silver(raw, transform=lambda rows: rows.select(F.col("email").alias("contact"))))
    yard.update(silver(raw, transform=lambda rows: rows.select(columns_later())), full_refresh=["silver.clean"])
    earlier = "silver.clean VERSION AS OF 0"

    assert yard.sql(f"SELECT upper(contact) AS c FROM {earlier}") == [{"c": "***"}]
    assert yard.sql(f"CREATE TEMP VIEW v AS SELECT * FROM {earlier}; SELECT contact FROM v") == [{"contact": "***"}]
    assert SECRET not in yard.sql(f"SELECT CAST(contact AS INT) FROM {earlier}", status=1)
    assert SECRET not in repr(yard.sql(f"CREATE TABLE copy AS SELECT * FROM {earlier}; SELECT * FROM copy"))
    with pytest.raises(ma.DefinitionError, match="show_sensitive"):
        ma.read_table("silver.clean", yard.lake, version=0)


def test_a_sensitive_column_that_was_removed_with_its_mark_is_not_shown_in_earlier_versions(yard):
    raw = yard.bronze()
    load_twice(yard, silver(raw, sensitive=["email"]))
    yard.update(silver(raw, transform=lambda rows: rows.select("n")), full_refresh=["silver.clean"])

    message = " ".join(yard.sql("SELECT * FROM silver.clean VERSION AS OF 0", status=1).split())
    assert "may have values of email, which silver.clean marked as sensitive" in message
    with pytest.raises(ma.DefinitionError, match="show_sensitive"):
        ma.read_table("silver.clean", yard.lake, version=0)
    shown = ma.read_table("silver.clean", yard.lake, version=0, show_sensitive=True)
    assert shown["email"].to_pylist() == [f"{SECRET}-1"]


def test_a_column_that_has_lost_only_its_mark_is_shown_in_earlier_versions(yard):
    load_twice(yard, silver(yard.bronze(), sensitive=["email"]))
    yard.update(silver(yard.bronze()))
    assert yard.sql("SELECT email FROM silver.clean VERSION AS OF 0") == [{"email": f"{SECRET}-1"}]


def test_an_edited_rule_and_a_copy_of_the_lake_mask_no_more_columns_of_an_earlier_version(yard):
    def total(*rules):
        clean = silver(yard.bronze(), *rules, sensitive=["email"])
        return ma.gold(inputs=[clean], name="total")(lambda rows: rows.agg(F.count("n").alias("rows")))

    load_twice(yard, total())
    yard.update(total(ma.expect("positive", "n > 0")))
    copy = shutil.copytree(yard.lake, yard.folder / "copy", copy_function=shutil.copyfile)
    assert ma.read_table("gold.total", copy, version=0).to_pylist() == [{"rows": 1}]


def test_a_mark_that_is_cleared_beside_a_new_query_stays_in_earlier_versions(yard):
    clean = silver(yard.bronze(), sensitive=["email"])
    audience = ma.gold(inputs=[clean], name="audience")(lambda rows: rows.select(F.col("email").alias("key")))
    load_twice(yard, audience)
    hashed = ma.gold(inputs=[clean], name="audience", not_sensitive=["key"])
    yard.update(hashed(lambda rows: rows.select(F.sha2("email", 256).alias("key"))))
    assert yard.sql("SELECT key FROM gold.audience VERSION AS OF 0") == [{"key": "***"}]


def test_a_recomputed_table_that_has_not_been_edited_shows_its_other_columns(yard):
    clean = silver(yard.bronze(), sensitive=["email"])
    load_twice(yard, ma.gold(inputs=[clean], name="total")(lambda rows: rows.agg(F.count("n").alias("rows"))))
    assert yard.sql("SELECT * FROM gold.total VERSION AS OF 0") == [{"rows": 1}]
