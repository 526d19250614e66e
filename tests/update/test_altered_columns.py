"""Renaming and widening the columns of stored tables."""

import datetime as dt
from decimal import Decimal
from types import SimpleNamespace

import dagster as dg
import pandera.pyspark as pa
import pyarrow
import pytest
from deltalake import write_deltalake
from deltalake.exceptions import DeltaError
from pyspark.sql import functions as F
from pyspark.sql import types as T

import medallion_assets as ma
from faults import crash_states, raced_states
from harness import failed, silver
from medallion_assets.service.checking.check import check_pipeline
from medallion_assets.service.refresh import refresh
from medallion_quality.contracts.renames import renamed_in_sql
from medallion_quality.contracts.widening import holds_all_values
from medallion_quality.errors import DefinitionError
from medallion_resources.delta.maintenance.compaction import compact

BEFORE, AFTER = "id STRING, n INT", "id STRING, total BIGINT RENAMED FROM n"


def types(yard, name):
    return {field.name: field.type.type for field in yard.delta(name).schema().fields}


def contract(name, **options):
    amount = pa.Column(T.IntegerType(), pa.Check.gt(0), metadata=ma.column(**options))
    return pa.DataFrameSchema({"id": pa.Column(T.StringType()), name: amount}, unique=["id", name])


def findings(yard, *tables):
    run = yard.context(*tables)
    return {each.table: each for each in check_pipeline(run.pipeline, run.lake, run.engine)}


@pytest.fixture(scope="module")
def renamed(new_yard):
    """A NOT NULL column with a CHECK is renamed. A table that passes it on is two deliveries behind."""
    yard = new_yard()

    def tables(name, **options):
        rule = ma.expect("small", f"{name} < 100")
        clean = silver(yard.bronze(), rule, schema=contract(name, **options))
        return clean, silver(clean, name="copy")

    yard.land("raw/a.csv", "id,n\na,1\nheld,x")
    yard.update(*tables("n"))
    yard.sql("ALTER TABLE silver.clean ADD CONSTRAINT below CHECK (n < 1000 AND id <> 'n')")
    yard.land("raw/b.csv", "id,n\nb,2")
    yard.update(tables("n")[0])
    after = tables("total", renamed_from="n")
    seen = SimpleNamespace(yard=yard, findings=findings(yard, *after))
    yard.land("raw/c.csv", "id,n\nc,3")
    yard.land("raw/d.csv", "id,total\nd,4")
    seen.outcomes = yard.update(*after)
    seen.again = yard.update(*after)
    return seen


@pytest.mark.on_spark
def test_a_renamed_column_keeps_its_rows_and_reads_either_header(renamed):
    assert renamed.yard.rows("silver.clean", "id total") == [("a", 1), ("b", 2), ("c", 3), ("d", 4)]
    assert renamed.outcomes["silver.clean"].rows_read == 2
    assert renamed.yard.rows("silver.clean_quarantine", "id") == ["held"]


def test_a_pure_rename_is_no_edit(renamed):
    assert failed(renamed.outcomes["silver.clean"]) == {}


def test_a_declaration_that_was_carried_out_does_nothing(renamed):
    assert {outcome.status for outcome in renamed.again.values()} == {"unchanged"}


def test_a_reader_that_is_behind_follows_the_rename_and_reads_only_its_new_rows(renamed):
    assert renamed.yard.rows("silver.copy") == renamed.yard.rows("silver.clean")
    assert renamed.outcomes["silver.copy"].rows_read == 3


def test_constraints_follow_a_renamed_column(renamed):
    table = renamed.yard.delta("silver.clean")
    assert table.metadata().configuration["delta.constraints.below"] == "`total` < 1000 AND id <> 'n'"
    assert not table.schema().fields[1].nullable
    with pytest.raises(DeltaError, match="1 rows failed validation"):
        write_deltalake(table, pyarrow.table({"id": ["z"], "total": pyarrow.array([1000], "int32")}), mode="append")


def test_check_says_what_will_be_renamed(renamed):
    assert "n renamed to total" in renamed.findings["silver.clean"].note
    assert "n renamed to total" in renamed.findings["silver.copy"].note


def test_an_undeclared_rename_is_refused_with_the_declaration_as_its_first_remedy(yard):
    yard.land("raw/a.csv", "id,n\na,1")
    yard.update(silver(yard.bronze(), schema=BEFORE))
    edited = silver(yard.bronze(), schema="id STRING, total INT", transform=lambda r: r.withColumnRenamed("n", "total"))
    message = yard.failure(edited).message
    assert message.index('renamed_from="n"') < message.index("--full-refresh")


def test_a_null_that_the_query_gives_under_the_new_name_stays_null(yard):
    yard.land("raw/a.csv", "id,n\na,1")
    yard.update(silver(yard.bronze(), schema=AFTER, transform=lambda raw: raw.withColumn("total", F.lit(None))))
    assert yard.rows("silver.clean", "id total") == [("a", None)]


@pytest.mark.parametrize(
    ("schema", "problem"),
    [
        ("a INT RENAMED FROM b, b INT RENAMED FROM a", "by way of a third"),
        ("b INT RENAMED FROM a, a INT", "also has a column 'a'"),
        ("b INT RENAMED FROM a, c INT RENAMED FROM a", "both renamed from 'a'"),
    ],
)
def test_an_earlier_name_that_could_mean_two_columns_is_refused(yard, schema, problem):
    with pytest.raises(DefinitionError, match=problem):
        silver(yard.bronze(), schema=schema)


@pytest.mark.on_spark
def test_a_reader_gets_unread_rows_that_were_compacted_before_two_renames(yard):
    def tables(schema):
        clean = silver(yard.bronze(), schema=schema)
        return clean, silver(clean, name="copy")

    yard.land("raw/a.csv", "id,n\na,1")
    yard.update(*tables(BEFORE))
    yard.land("raw/b.csv", "id,n\nb,2")
    yard.update(tables(BEFORE)[0])
    lake = yard.context(*tables(BEFORE)).lake
    assert compact(lake, lake.open("silver.clean")) == 2
    yard.update(tables(AFTER)[0])
    outcomes = yard.update(*tables("id STRING, amount BIGINT RENAMED FROM total RENAMED FROM n"))
    assert yard.rows("silver.copy", "id amount") == [("a", 1), ("b", 2)]
    assert outcomes["silver.copy"].rows_read == 1


def test_a_withdrawal_finds_its_rows_after_an_alteration(yard):
    yard.land("raw/a.csv", "id,n\na,1")
    yard.land("raw/b.csv", "id,n\nb,2")
    yard.update(silver(yard.bronze(), schema=BEFORE))
    table = silver(raw := yard.bronze(), schema=AFTER)
    yard.update(table)
    yard.withdraw(raw, "a.csv", table)
    assert yard.update(table)["silver.clean"].refresh == "incremental"
    assert yard.rows("silver.clean", "id total") == [("b", 2)]


@pytest.mark.on_spark
def test_a_history_follows_its_renamed_and_widened_key_and_sequence(yard):
    yard.land("raw/a.csv", "id,n,m,v\n1,1,1,x\n1,3,1,z")
    schema = "id INT, n INT, m INT, v STRING"
    yard.update(silver(yard.bronze(), schema=schema, keys="id", sequence_by=["n", "m"], scd_type=2))
    yard.land("raw/b.csv", "id,n,m,v\n1,2,1,y")
    schema = "code BIGINT RENAMED FROM id, step BIGINT RENAMED FROM n, m INT, v STRING"
    yard.update(silver(yard.bronze(), schema=schema, keys="code", sequence_by=["step", "m"], scd_type=2))
    assert yard.rows("silver.clean", "code v __END_AT") == [
        (1, "x", {"step": 2, "m": 1}),
        (1, "y", {"step": 3, "m": 1}),
        (1, "z", None),
    ]


def test_snapshots_and_their_held_keys_follow_an_alteration(yard):
    yard.land("raw/a.csv", "id,day,n\n1,2026-01-01,1\n2,2026-01-01,1\n3,2026-01-01,1")
    yard.land("raw/b.csv", "id,day,n\n1,2026-01-02,2\n2,2026-01-02,x")
    yard.update(silver(yard.bronze(), schema="id INT, day DATE, n INT", keys="id", snapshot_by="day"))
    yard.land("raw/c.csv", "id,day,n\n4,2026-01-02,2")
    schema = "code BIGINT RENAMED FROM id, taken TIMESTAMP_NTZ RENAMED FROM day, n INT"
    yard.update(silver(yard.bronze(), schema=schema, keys="code", snapshot_by="taken"))
    assert yard.rows("silver.clean", "code n") == [(1, 2), (2, 1), (4, 2)]


@pytest.mark.on_spark
@pytest.mark.parametrize("incremental", [True, False])
def test_a_partition_column_is_renamed_and_widened(yard, incremental):
    yard.land("raw/a.csv", "id,day\na,2026-01-01\nb,")
    yard.update(silver(yard.bronze(), schema="id STRING, day DATE", partition_by="day", incremental=incremental))
    schema = "id STRING, at TIMESTAMP_NTZ RENAMED FROM day"
    yard.update(silver(yard.bronze(), schema=schema, partition_by="at", incremental=incremental))
    assert yard.delta("silver.clean").metadata().partition_columns == ["at"]
    assert yard.rows("silver.clean", "id at") == [("a", dt.datetime(2026, 1, 1)), ("b", None)]


@pytest.mark.on_spark
def test_a_replay_widens_first_and_releases_the_rows_that_were_too_large(yard):
    yard.land("raw/a.json", '{"n": 1, "d": 1.5, "p": {"q": [1]}}\n{"n": 5000000000, "d": 2.5}')
    raw = yard.bronze(format="json")
    yard.update(silver(raw, schema="n INT, d DECIMAL(3,1), p STRUCT<q: ARRAY<INT>>"))
    yard.replay(silver(raw, schema="n BIGINT, d DECIMAL(9,2), p STRUCT<q: ARRAY<DOUBLE>>"))
    expected = [(1, Decimal("1.50"), {"q": [1.0]}), (5_000_000_000, Decimal("2.50"), None)]
    assert yard.rows("silver.clean", "n d p") == expected
    assert yard.delta("silver.clean").protocol().min_reader_version == 1


def test_a_recomputed_reader_follows_without_new_rows(yard):
    yard.land("raw/a.csv", "id,n\na,1")
    for schema in (BEFORE, AFTER):
        yard.update(silver(silver(yard.bronze(), schema=schema), name="copy", incremental=False))
    assert types(yard, "silver.copy") == {"id": "string", "total": "long"}


def test_a_lakeflow_table_declares_a_rename_by_a_property(yard):
    def tables(properties, column):
        query = f"SELECT id, {column} FROM STREAM read_files('{yard.folder}/landing/raw', format => 'csv')"
        return yard.sql_tables(f"CREATE OR REFRESH STREAMING TABLE silver.t {properties} AS {query};")

    yard.land("raw/a.csv", "id,n\na,1")
    yard.update(*tables("", "n"))
    outcomes = yard.update(*tables("TBLPROPERTIES ('medallion.renamedFrom.total' = 'n')", "n AS total"))
    assert yard.rows("silver.t", "id total") == [("a", 1)]
    assert outcomes["silver.t"].rows_read == 0
    assert failed(outcomes["silver.t"]) == {}


def test_an_optional_column_is_not_left_null_when_its_input_renames_it(yard):
    optional = pa.DataFrameSchema({"id": pa.Column(T.StringType()), "n": pa.Column(T.LongType(), required=False)})
    yard.land("raw/a.csv", "id,n\na,1")
    yard.update(silver(silver(yard.bronze(), schema=BEFORE), name="copy", schema=optional))
    failure = yard.failure(silver(silver(yard.bronze(), schema=AFTER), name="copy", schema=optional))
    assert "reads n, which its input has renamed to total" in failure.message


def test_a_file_that_another_tool_has_compacted_is_altered_too(yard):
    for name in "ab":
        yard.land(f"raw/{name}.csv", f"id,n\n{name},1")
        yard.update(silver(yard.bronze(), schema=BEFORE, partition_by="n"))
    yard.delta("silver.clean").optimize.compact()
    schema = "code STRING RENAMED FROM id, total BIGINT RENAMED FROM n"
    yard.update(silver(yard.bronze(), schema=schema, partition_by="total"))
    assert yard.rows("silver.clean", "code total") == [("a", 1), ("b", 1)]


def test_a_full_refresh_repairs_a_damaged_table_that_has_a_rename_to_make(yard):
    yard.land("raw/a.csv", "id,n\na,1")
    yard.update(silver(yard.bronze(), schema=BEFORE))
    next(yard.lake.glob("silver/clean/*.parquet")).unlink()
    yard.update(silver(yard.bronze(), schema=AFTER), full_refresh=["silver.clean"])
    assert yard.rows("silver.clean", "id total") == [("a", 1)]


def test_a_reader_goes_on_after_the_log_of_the_alteration_is_cleaned_away(yard):
    def tables(schema):
        clean = silver(yard.bronze(), schema=schema, properties={"delta.appendOnly": "true"})
        return clean, silver(clean, name="copy")

    yard.land("raw/a.csv", "id,n\na,1")
    yard.update(*tables(BEFORE))
    yard.land("raw/b.csv", "id,n\nb,2")
    yard.update(tables(BEFORE)[0])
    yard.update(tables(AFTER)[0])
    yard.delta("silver.clean").create_checkpoint()
    for entry in sorted(yard.lake.glob("silver/clean/_delta_log/*.json"))[:-1]:
        entry.unlink()
    yard.update(*tables(AFTER))
    assert yard.rows("silver.copy", "id total") == [("a", 1), ("b", 2)]


def test_a_backfill_keeps_the_other_partitions_and_their_held_rows(yard):
    def run_for(schema, column, keys):
        partitions = dg.StaticPartitionsDefinition(["x", "y"])
        table = silver(yard.bronze(), schema=schema, incremental=False, partition_by=column, partitions_def=partitions)
        run = yard.context(table)
        return refresh(run, run.pipeline.nodes[table.name], partitions=keys)

    yard.load("id,n\nx,1\ny,2\ny,bad")
    run_for(BEFORE, "id", [])
    outcome = run_for("code STRING RENAMED FROM id, n BIGINT", "code", ["x"])
    assert outcome.refresh == "incremental"
    assert yard.rows("silver.clean", "code n") == [("x", 1), ("y", 2)]
    assert yard.rows("silver.clean_quarantine", "n") == ["bad"]


def update_keyed(yard, schema=AFTER, sequence="total"):
    yard.update(silver(yard.bronze(), schema=schema, keys="id", sequence_by=sequence))


@pytest.fixture
def keyed(yard):
    yard.land("raw/a.csv", "id,n\na,2")
    update_keyed(yard, BEFORE, "n")
    yard.land("raw/b.csv", "id,n\na,1\nb,1")
    yard.update(yard.bronze())
    return yard


def test_an_alteration_survives_a_crash(keyed):
    for yard in crash_states(keyed, update_keyed):
        update_keyed(yard)
        assert yard.rows("silver.clean", "id total") == [("a", 2), ("b", 1)]


def test_an_alteration_survives_a_rival_run(keyed):
    for yard in raced_states(keyed, update_keyed, update_keyed):
        assert yard.rows("silver.clean", "id total") == [("a", 2), ("b", 1)]


@pytest.mark.parametrize(
    ("old", "new", "is_safe"),
    [
        (T.ByteType(), T.LongType(), True),
        (T.LongType(), T.IntegerType(), False),
        (T.IntegerType(), T.DoubleType(), True),
        (T.LongType(), T.DoubleType(), False),
        (T.IntegerType(), T.DecimalType(12, 2), True),
        (T.IntegerType(), T.DecimalType(11, 2), False),
        (T.DecimalType(5, 2), T.DecimalType(5, 3), False),
        (T.FloatType(), T.DoubleType(), False),
        (T.DateType(), T.TimestampType(), False),
    ],
)
def test_only_a_type_that_loses_nothing_is_wider(old, new, is_safe):
    assert holds_all_values(new, old) is is_safe


def test_only_columns_are_renamed_in_sql():
    sql = "day(`day`) > 1 AND DAY + INTERVAL 1 DAY > p.day AND note <> 'day'"
    assert renamed_in_sql(sql, {"day": "d"}) == "day(`d`) > 1 AND d + INTERVAL 1 DAY > p.day AND note <> 'day'"
