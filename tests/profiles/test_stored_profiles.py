"""Each delivery to a silver table has one profile, which follows what happens to the delivery and the table."""

from datetime import UTC, datetime

import pandera.pyspark as pa
import pytest
from pyspark.sql import functions as F
from pyspark.sql import types as T

import medallion_assets as ma
from harness import silver
from medallion_assets.catalog.profiles.store import Profiles
from medallion_assets.service.maintain import maintain
from medallion_resources.delta.lake import Lake
from medallion_resources.storage.location import Location
from planted import files_with
from recovering import done

SECRET = "zelda.planted"


def stored(yard, table="silver.clean"):
    """The table's profiles by the name of each file, oldest first. A file that has two fails the test."""
    deliveries = list(Profiles.of(Lake(Location(str(yard.lake))).open(table)).newest_first())
    profiles = {each.profile.delivery.rpartition("/")[2]: each.profile for each in reversed(deliveries)}
    assert len(profiles) == len(deliveries)
    return profiles


def rows_by_file(yard, table="silver.clean"):
    return {name: profile.rows for name, profile in stored(yard, table).items()}


def clean(yard, **settings):
    return silver(yard.bronze(), ma.expect_or_drop("positive", "n > 0"), schema="who STRING, n INT", **settings)


def land_two_days(yard):
    yard.land("raw/2024-03-02.csv", f"who,n\n{SECRET},7\nbo,9\n")
    yard.land("raw/2024-03-01.csv", "who,n\nada,1\nada,-2\n,3\nbo,4\n")


@pytest.mark.on_spark
def test_a_first_load_gives_each_file_a_profile_of_its_kept_and_rejected_rows(yard):
    land_two_days(yard)
    yard.update(clean(yard))

    profiles = stored(yard)
    assert list(profiles) == ["2024-03-01.csv", "2024-03-02.csv"]
    first = profiles["2024-03-01.csv"]
    assert first.moment == datetime(2024, 3, 1, tzinfo=UTC)
    assert first.rows == 4
    assert first.column("who").nulls == 1
    assert first.column("who").common[0] == ("ada", 2 / 3)
    assert first.column("n").quantiles.minimum == -2


def test_keyed_recomputed_and_further_silver_tables_profile_each_delivery_once(yard):
    raw = yard.bronze()
    first = silver(raw, ma.expect_or_drop("positive", "n > 0"), schema="who STRING, n INT")
    keyed = silver(raw, name="keyed", schema="who STRING, n INT", keys="who", sequence_by="n")
    recomputed = silver(raw, name="recomputed", incremental=False)
    tables = [keyed, recomputed, silver(first, name="further"), ma.gold(inputs=[first], name="all")(lambda rows: rows)]
    for name, rows in {"a.csv": "ada,1\nada,2\nbo,-1", "b.csv": "ada,3"}.items():
        yard.land(f"raw/{name}", f"who,n\n{rows}\n")
        yard.update(*tables)

    assert rows_by_file(yard, "silver.keyed") == {"a.csv": 3, "b.csv": 1}
    assert rows_by_file(yard, "silver.recomputed") == {"a.csv": 3, "b.csv": 1}
    assert rows_by_file(yard, "silver.further") == {"a.csv": 2, "b.csv": 1}
    assert rows_by_file(yard, "gold.all") == {}


def test_a_file_without_rows_has_a_profile(yard):
    table = clean(yard)
    for name, rows in {"a.csv": "ada,1\n", "b.csv": ""}.items():
        yard.land(f"raw/{name}", f"who,n\n{rows}")
        yard.update(table)

    assert rows_by_file(yard) == {"a.csv": 1, "b.csv": 0}


def test_a_fix_changes_no_profile_of_the_table_or_of_its_reader(yard):
    land_two_days(yard)
    tables = [silver(clean(yard), name="further")]
    yard.update(*tables)
    before = stored(yard), stored(yard, "silver.further")

    done(yard.recover(tables, "fix", "silver.clean", where="n = '-2'", assignments=["n=2"]))

    assert (stored(yard), stored(yard, "silver.further")) == before


def test_profiles_outlast_maintenance_and_a_full_refresh_makes_the_same(yard):
    land_two_days(yard)
    table = clean(yard)
    yard.update(table)
    before = stored(yard)

    run = yard.context(table)
    list(maintain(run.pipeline, run.lake))
    assert stored(yard) == before
    yard.update(table, full_refresh=["silver.clean"])
    assert stored(yard) == before


def test_a_withdrawn_file_takes_its_profile_along(yard):
    land_two_days(yard)
    table = clean(yard)
    yard.update(table)

    done(yard.recover([table], "withdraw", "bronze.raw", file="2024-03-02.csv"))

    assert rows_by_file(yard) == {"2024-03-01.csv": 4}
    assert files_with(SECRET, yard.lake, "*profiles*") == []


@pytest.mark.parametrize("incremental", [True, False])
def test_no_profile_has_an_erased_value(yard, incremental):
    land_two_days(yard)
    table = clean(yard, incremental=incremental)
    yard.update(table)
    (holder,) = files_with(SECRET, yard.lake, "*profiles*")
    assert holder.startswith("_restricted/")

    done(yard.recover([table], "erase", "bronze.raw", where=f"who = '{SECRET}'"))

    assert files_with(SECRET, yard.lake) == []
    assert stored(yard)["2024-03-01.csv"].column("who").common[0].value == "ada"


@pytest.mark.on_spark
def test_odd_values_give_the_figures_that_they_can(yard):
    def odd(rows):
        return rows.select(
            F.col("n").cast("double").alias("ratio"),
            F.lit("9" * 38).cast("decimal(38,0)").alias("huge"),
            F.when(F.col("n") == "1", F.array(F.struct("n"))).alias("nested"),
            F.col("n").cast("binary").alias("bytes"),
            F.lit("9999-12-31 23:59:59").cast("timestamp").alias("never"),
        )

    yard.land("raw/a.csv", "n\nNaN\nInfinity\n1\n")
    yard.update(silver(yard.bronze(), transform=odd))

    profile = stored(yard)["a.csv"]
    assert profile.column("ratio").quantiles.maximum == 1
    assert profile.column("huge").common[0].value == "9" * 38
    assert profile.column("nested").nulls == 2
    assert profile.column("bytes").kind == "other"
    assert profile.column("never").quantiles.median == pytest.approx(253402300799)


@pytest.mark.on_spark
def test_a_large_delivery_has_exact_counts_and_a_bounded_sample(yard):
    yard.land("raw/large.csv", "who,n\n" + "".join(f"{'x' * (n % 4)},{n + 1}\n" for n in range(80_000)))
    yard.update(clean(yard))

    (large,) = stored(yard).values()
    assert large.rows == 80_000
    assert large.column("who").nulls == 20_000
    assert large.column("n").sampled == pytest.approx(2000, rel=0.1)
    assert large.column("who").common[0].share == pytest.approx(1 / 3, abs=0.05)
    assert large.column("n").quantiles.maximum == 80_000


def test_marking_a_column_later_takes_its_values_out_of_the_stored_profiles(yard):
    land_two_days(yard)
    yard.update(clean(yard))

    yard.update(clean(yard, sensitive=["who"]))

    assert files_with(SECRET, yard.lake, "*profiles*") == []
    who = stored(yard)["2024-03-01.csv"].column("who")
    assert who.common[0] == (None, 2 / 3)
    assert who.quantiles is None


def test_a_sensitive_date_does_not_become_the_moment_of_its_delivery(yard):
    yard.land("raw/a.csv", "born\n1984-05-06\n")
    yard.update(silver(yard.bronze(), schema="born DATE", sensitive=["born"]))

    assert files_with("1984-05-06", yard.lake, "*profiles*") == []


@pytest.mark.on_spark
def test_sql_reads_the_profiles_unless_a_table_has_their_name(yard):
    land_two_days(yard)
    yard.land("raw/2024-03-03.csv", "who,n\n")
    yard.update(clean(yard))

    query = (
        "SELECT row_count, maximum FROM silver.clean_profiles WHERE column_name IS DISTINCT FROM 'who' ORDER BY moment"
    )
    assert [tuple(row.values()) for row in yard.sql(query)] == [(4, 4), (2, 9), (0, None)]
    yard.sql("CREATE TABLE silver.clean_profiles AS SELECT 1 AS own")
    assert yard.sql("SELECT * FROM silver.clean_profiles") == [{"own": 1}]


def test_profiles_follow_a_renamed_table_and_column(yard):
    land_two_days(yard)
    yard.update(clean(yard))

    class Renamed(pa.DataFrameModel):
        who: T.StringType = pa.Field(nullable=True)
        total: T.IntegerType = pa.Field(nullable=True, metadata=ma.column(renamed_from="n"))

    def as_total(rows):
        return rows.withColumnRenamed("n", "total")

    yard.update(silver(yard.bronze(), transform=as_total, schema=Renamed, name="tidy", renamed_from="clean"))

    assert stored(yard, "silver.tidy")["2024-03-02.csv"].column("total").quantiles.maximum == 9
    assert [path.rpartition("/_medallion")[0] for path in files_with(SECRET, yard.lake, "*profiles*")] == [
        "_restricted/silver/tidy"
    ]


@pytest.mark.on_spark
def test_a_lakeflow_streaming_table_has_profiles(yard):
    land_two_days(yard)
    source = f"STREAM read_files('{yard.folder}/landing/raw', format => 'csv')"
    yard.update(*yard.sql_tables(f"CREATE STREAMING TABLE sales.orders AS SELECT * FROM {source}"))

    assert rows_by_file(yard, "sales.orders") == {"2024-03-01.csv": 4, "2024-03-02.csv": 2}


def test_a_damaged_file_of_profiles_fails_no_update(yard):
    yard.land("raw/a.csv", "who,n\nada,1\n")
    yard.update(clean(yard))
    (file,) = yard.lake.rglob("*.profiles.parquet")
    content = file.read_bytes()
    file.write_bytes(content[:150] + bytes(100) + content[250:])

    yard.land("raw/b.csv", "who,n\nbo,2\n")
    yard.update(clean(yard))

    assert rows_by_file(yard) == {"b.csv": 1}


def test_a_locked_file_of_profiles_is_not_merged_away(yard, monkeypatch):
    yard.land("raw/a.csv", "who,n\nada,1\n")
    yard.update(clean(yard))
    yard.land("raw/b.csv", "who,n\nbo,2\n")
    read = Location.read

    def read_unless_profiles(location):
        if location.name.endswith(".profiles.parquet"):
            raise PermissionError(location.name)
        return read(location)

    with monkeypatch.context() as patch:
        patch.setattr(Location, "read", read_unless_profiles)
        assert yard.update(clean(yard), may_fail=True)["silver.clean"].status == "failed"
    yard.update(clean(yard))

    assert rows_by_file(yard) == {"a.csv": 1, "b.csv": 1}


def test_a_value_that_a_join_gave_a_recomputed_table_is_erased_from_its_profiles(yard):
    yard.land("raw/a.csv", "id,n\n1,1\n2,2\n")
    yard.land("people/a.csv", f"id,who\n1,{SECRET}\n2,bo\n")
    table = silver(
        yard.bronze(),
        others=[yard.bronze("people")],
        transform=lambda rows, people: rows.join(people.select("id", "who"), "id", "left"),
        incremental=False,
    )
    yard.update(table)
    assert files_with(SECRET, yard.lake, "*profiles*")

    done(yard.recover([table], "erase", "bronze.people", where=f"who = '{SECRET}'"))

    assert files_with(SECRET, yard.lake) == []


def test_each_snapshot_file_has_a_profile(yard):
    yard.land("raw/1.csv", "id,day\n1,1\n2,1\n")
    yard.land("raw/2.csv", "id,day\n1,2\n")
    yard.update(silver(yard.bronze(), schema="id INT, day INT", keys="id", snapshot_by="day"))

    assert rows_by_file(yard) == {"1.csv": 2, "2.csv": 1}
