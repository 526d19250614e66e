"""Erasure and withdrawal follow what each table has read and stored, and not today's definitions."""

import json
import textwrap

import pytest
from pyspark.sql import Window
from pyspark.sql import functions as F

import medallion_assets as ma
from harness import silver
from medallion_assets.catalog.lineage.unfinished_erasures import LakeErasures
from planted import files_with
from recovering import done, refusal

SECRET = "zelda.planted"
WHERE = f"who = '{SECRET}'"
PEOPLE = f"who,n\nada,1\n{SECRET},-2"
SCHEMA = "who STRING, n INT"
POSITIVE = ma.expect_or_drop("positive", "n > 0")


def erase(yard, *tables, name="bronze.raw", where=WHERE, **options):
    return yard.recover(tables, "erase", name, where=where, **options)


def left(yard):
    """Each table in which an erasure is unfinished, with the problem."""
    return {each.table: each.problem for each in LakeErasures(yard.context().lake).remainders()}


def copy_of(table, name="people"):
    return ma.gold(inputs=[table], name=name)(lambda rows: rows.select("who", "n"))


def pipeline(yard, tables, name="a"):
    """Write the file of a pipeline, in which `raw(NAME)` is a bronze table of the one landing folder."""
    head = """
        import medallion_assets as ma
        def raw(name="raw"):
            return ma.bronze(name, ma.Files("landing/raw"))
        def silver(source, name="clean"):
            return ma.silver(inputs=[source], name=name)(lambda rows: rows)
    """
    return yard.write(f"{name}.py", f"{textwrap.dedent(head)}defs = ma.definitions([{tables}], name={name!r})\n")


def read_files(folder):
    return f"read_files('landing/{folder}', format => 'csv', header => true)"


def erase_command(yard, path, table="bronze.raw", *more):
    return yard.cli("erase", path, table, "--where", WHERE, "--reason", "a test", *more)


@pytest.mark.parametrize("change", ["full refresh", "recomputed", "flow removed"])
def test_an_erasure_follows_an_input_that_was_swapped(yard, change):
    old, new = yard.bronze(), yard.bronze("new")
    yard.land("raw/a.csv", PEOPLE)
    yard.land("new/a.csv", "who,n\nbo,3")
    if change == "flow removed":
        before, after = (_with_flows(each) for each in ([old, new], [new]))
    else:
        before, after = (silver(each, incremental=change != "recomputed") for each in (old, new))
    yard.update(copy_of(before))
    yard.update(copy_of(after), full_refresh=["silver.clean"] if change == "full refresh" else [])

    done(erase(yard, copy_of(after), old))

    assert files_with(SECRET, yard.lake) == []
    assert yard.rows("gold.people", "who") == (["ada", "bo"] if change == "flow removed" else ["bo"])
    assert left(yard) == {}


def _with_flows(sources, once=()):
    flows = [
        ma.flow(inputs=[each], name=each.name.partition(".")[2], once=each in once)(lambda rows: rows)
        for each in sources
    ]
    return ma.streaming_table("clean", flows=flows)


@pytest.mark.parametrize("operation", ["erase", "withdraw"])
def test_rows_of_a_deleted_once_flow_are_taken_out(yard, operation):
    old, new = yard.bronze(), yard.bronze("new")
    yard.land("raw/a.csv", f"who,n\n{SECRET},2")
    yard.land("raw/b.csv", "who,n\nada,1")
    yard.land("new/a.csv", "who,n\nbo,3")
    yard.update(_with_flows([old, new], once=[old]))
    streaming = silver(_with_flows([new]), name="next")
    yard.update(streaming)

    options = {"where": WHERE} if operation == "erase" else {"file": "a.csv"}
    done(yard.recover([streaming, old], operation, "bronze.raw", **options))

    assert yard.rows("silver.next", "who") == ["ada", "bo"]


def test_values_from_a_join_that_was_removed_need_a_rebuild(yard):
    people, orders = yard.bronze(), yard.bronze("orders")
    yard.land("raw/a.csv", PEOPLE)
    yard.land("orders/a.csv", "n\n-2")
    yard.update(silver(orders, others=[people], transform=lambda rows, names: rows.join(names["who", "n"], "n")))
    table = silver(orders, transform=lambda rows: rows.withColumn("who", F.lit("unknown")))
    yard.update(table)

    assert "may have taken values from bronze.raw" in refusal(yard, [table, people], "erase", "bronze.raw", where=WHERE)
    done(erase(yard, table, people, rebuild=True))
    assert files_with(SECRET, yard.lake) == []


def test_stores_of_an_earlier_definition_lose_the_value(yard):
    yard.land("raw/a.csv", f"{PEOPLE}\n{SECRET},3")
    yard.update(silver(yard.bronze(), POSITIVE, schema=SCHEMA, keys="who", sequence_by="n"))
    table = silver(yard.bronze(), schema=SCHEMA)
    yard.update(table, full_refresh=["silver.clean"])
    assert not yard.exists("silver.clean._changes")

    done(erase(yard, table))

    assert files_with(SECRET, yard.lake) == []


def test_what_a_dropped_table_leaves_behind_is_named(yard):
    yard.land("raw/a.csv", PEOPLE)
    yard.update(silver(yard.bronze(), POSITIVE, schema=SCHEMA))
    yard.sql("DROP TABLE silver.clean PURGE")

    result = erase_command(yard, pipeline(yard, "raw()"))

    assert result.exit_code == 1
    assert 'medallion sql "DROP TABLE silver.clean_quarantine PURGE"' in result.output
    yard.sql("DROP TABLE silver.clean_quarantine PURGE")
    assert left(yard) == {}
    assert files_with(SECRET, yard.lake) == []


def test_a_table_that_is_copied_and_dropped_under_its_catalogs_name_is_still_named(yard):
    yard.land("raw/a.csv", PEOPLE)
    yard.update(silver(yard.bronze(), POSITIVE, schema=SCHEMA, name="shop.silver.clean"))
    erase(yard, yard.bronze())

    yard.sql("CREATE TABLE gold.copy AS SELECT who FROM shop.silver.clean_quarantine")
    yard.sql("DROP TABLE shop.silver.clean PURGE")

    assert left(yard) == {"gold.copy": "is_copy", "silver.clean": "left_stores"}


def test_tables_that_were_renamed_in_the_code_are_named_and_can_be_erased_from(yard):
    yard.land("raw/a.csv", PEOPLE)
    yard.cli("run", pipeline(yard, "silver(raw('old'), 'old')"))
    path = pipeline(yard, "silver(raw())")
    yard.update(silver(yard.bronze()))

    first = erase_command(yard, path)
    assert first.exit_code == 1
    assert "Run medallion erase PIPELINE bronze.old" in first.output
    assert "unfinished in silver.old" in yard.sql("DROP TABLE bronze.old PURGE", status=1)
    assert "define it again" in yard.cli("withdraw", path, "bronze.old", "a.csv").output

    second = erase_command(yard, path, "bronze.old")
    assert second.exit_code == 1, second.output
    assert "DROP TABLE silver.old PURGE" in second.output
    yard.sql("DROP TABLE silver.old PURGE")
    assert erase_command(yard, path).exit_code == 0
    assert files_with(SECRET, yard.lake) == []


def test_a_lakeflow_table_that_is_no_longer_defined_is_erased_from_by_its_own_name(yard):
    yard.land("raw/a.csv", PEOPLE)
    yard.land("live/a.csv", "who,n\nbo,3")
    live = f"CREATE STREAMING TABLE live AS SELECT * FROM STREAM {read_files('live')};"
    old = f"CREATE STREAMING TABLE old AS SELECT * FROM STREAM {read_files('raw')};"
    yard.cli("run", yard.write("p.sql", live + old))

    result = erase_command(yard, yard.write("p.sql", live), "default.old")
    assert "default.old_files: rows erased: 1" in result.output


def test_an_erasure_from_a_lakeflow_table_does_not_pass_over_the_files_of_a_deleted_flow(yard):
    yard.land("raw/a.csv", PEOPLE)
    yard.land("live/a.csv", "who,n\nbo,3")
    live = "CREATE STREAMING TABLE t; "
    live += f"CREATE FLOW live AS INSERT INTO t BY NAME SELECT * FROM STREAM {read_files('live')};"
    once = f"CREATE FLOW back AS INSERT INTO ONCE t BY NAME SELECT * FROM {read_files('raw')};"
    path = yard.write("p.sql", live + once)
    yard.cli("run", path)
    assert "several sources of files" in erase_command(yard, path, "default.t").output

    refused = erase_command(yard, yard.write("p.sql", live), "default.t")
    assert refused.exit_code == 2, refused.output
    assert "default.t_back_files, default.t_live_files" in refused.output
    assert erase_command(yard, path, "default.t_back_files").exit_code == 0
    assert files_with(SECRET, yard.lake) == []


def test_erasing_someone_else_from_another_table_of_the_same_files_finishes_nothing(yard):
    yard.land("raw/a.csv", PEOPLE)
    ours, theirs = pipeline(yard, "raw()"), pipeline(yard, "raw('other')", name="b")
    yard.cli("run", ours)
    yard.cli("run", theirs)
    erase_command(yard, ours)

    for path, table in ((theirs, "bronze.other"), (ours, "bronze.raw")):
        assert yard.cli("erase", path, table, "--where", "who = 'ada'", "--reason", "asked").exit_code == 1

    assert erase_command(yard, theirs, "bronze.other").exit_code == 0
    assert files_with(SECRET, yard.lake) == []


def test_an_erasure_is_unfinished_until_another_pipeline_has_run(yard):
    yard.land("raw/a.csv", PEOPLE)
    ours, theirs = pipeline(yard, "raw()"), pipeline(yard, "silver('bronze.raw')", name="b")
    yard.cli("run", ours)
    yard.cli("run", theirs)
    assert "belongs to the pipeline 'a'" in erase_command(yard, theirs).output

    for options in (["--dry-run"], [], []):
        result = erase_command(yard, ours, "bronze.raw", *options)
        assert result.exit_code == 1
        assert (
            "silver.clean: it still has rows that were erased from bronze.raw. It belongs to the pipeline 'b'"
            in result.output
        )
    status = yard.cli("status", ours, "--json")
    (shown,) = json.loads(status.stdout)["unfinished_erasures"]
    assert (status.exit_code, shown["table"]) == (1, "silver.clean")

    yard.cli("run", theirs)
    assert yard.cli("status", ours).exit_code == 0
    assert erase_command(yard, ours).exit_code == 0
    assert files_with(SECRET, yard.lake) == []


def test_a_copy_made_with_sql_is_named_until_it_is_made_again(yard):
    yard.load(PEOPLE)
    create = "CREATE TABLE gold.copy AS SELECT who, n FROM bronze.raw"
    yard.sql(f"{create}; CREATE TABLE gold.list (who STRING); INSERT INTO gold.list SELECT who FROM gold.copy")
    tables = yard.bronze(), copy_of("gold.copy")
    yard.update(*tables)

    erase(yard, *tables)
    assert left(yard) == {"gold.copy": "is_copy", "gold.list": "is_copy", "gold.people": "has_rows"}

    yard.sql(f"DROP TABLE gold.list; DROP TABLE gold.copy; {create}")
    done(erase(yard, *tables))
    assert left(yard) == {}
    assert files_with(SECRET, yard.lake) == []


@pytest.mark.parametrize("source", ["gold", "keyed", "join"])
def test_a_fix_that_does_not_know_its_bronze_row_goes_with_the_row(yard, source):
    raw = yard.bronze()
    yard.land("raw/a.csv", f"who,n\nada,-1\n{SECRET},-2")
    yard.land("orders/a.csv", "n\n-1\n-2")
    between = {
        "gold": copy_of(raw, "between"),
        "keyed": silver(raw, name="between", schema=SCHEMA, keys="who", sequence_by="n"),
        "join": silver(
            yard.bronze("orders"), others=[raw], transform=lambda rows, names: rows.join(names["who", "n"], "n", "left")
        ),
    }[source]
    table = silver(between, POSITIVE, name="checked", schema=SCHEMA, incremental=source == "join")
    yard.update(table)
    done(yard.recover([table], "fix", "silver.checked", where="TRUE", assignments=["n=5"]))

    done(erase(yard, table, rebuild=True))

    assert files_with(SECRET, yard.lake) == []
    assert yard.rows("silver.checked", "who n") == [("ada", 5)]
    assert yard.rows("silver.checked_fixes", "action") == ["fix"]


def test_versions_that_snapshots_of_a_materialized_view_made_need_a_rebuild(yard):
    yard.land("people/a.csv", f"who,n\n{SECRET},2")
    yard.land("people/b.csv", "who,n\nada,1\nbo,2")
    tables = yard.lakeflow_tables("""
        from pyspark import pipelines as dp

        @dp.materialized_view
        def today():
            return spark.read.option("header", True).csv("/Volumes/raw/people")

        dp.create_streaming_table("history")
        dp.create_auto_cdc_from_snapshot_flow(target="history", source="today", keys=["who"], stored_as_scd_type=2)
    """)
    yard.update(*tables)
    (bronze,) = yard.context(*tables).pipeline.bronze

    assert "add --rebuild" in refusal(yard, tables, "withdraw", bronze, file="a.csv")
    done(yard.recover(tables, "withdraw", bronze, file="a.csv", rebuild=True))
    assert yard.rows("default.history", "who") == ["ada", "bo"]


@pytest.mark.parametrize("is_reloaded", [True, False])
def test_an_erasure_reaches_rows_from_before_bronze_was_dropped(yard, is_reloaded):
    table = silver(yard.bronze())
    file = yard.land("raw/a.csv", PEOPLE)
    yard.land("raw/b.csv", "who,n\nbo,3")
    yard.update(table)
    yard.sql("DROP TABLE bronze.raw PURGE")
    if not is_reloaded:
        file.unlink()
    yard.update(yard.bronze())

    message = refusal(yard, [table], "erase", "bronze.raw", where=WHERE)
    assert ("add --rebuild" if is_reloaded else "give --where FALSE") in message
    done(erase(yard, table, where=WHERE if is_reloaded else "FALSE", rebuild=True))
    assert files_with(SECRET, yard.lake) == []


def test_an_erasure_from_a_dropped_bronze_table_says_to_load_it_first(yard):
    yard.land("raw/a.csv", PEOPLE)
    yard.update(clean := silver(yard.bronze()))
    yard.sql("DROP TABLE bronze.raw PURGE")
    assert "other tables may still have its rows" in refusal(yard, [clean], "erase", "bronze.raw", where=WHERE)


def test_values_that_a_window_of_a_deleted_once_flow_has_copied_need_a_rebuild(yard):
    old, new = yard.bronze(), yard.bronze("new")
    yard.land("raw/a.csv", PEOPLE)
    yard.land("new/a.csv", "who,n\nbo,3")
    backfill = ma.flow(inputs=[old], name="backfill", once=True)(
        lambda rows: rows.withColumn("who", F.lag("who").over(Window.orderBy("n")))
    )
    table = _with_flows([new])
    yard.update(ma.streaming_table("clean", flows=[backfill, *table.flows]))
    yard.update(table)

    assert "add --rebuild" in refusal(yard, [table, old], "erase", "bronze.raw", where=WHERE)


def test_a_table_that_was_made_from_a_dropped_table_of_the_same_folder_is_named(yard):
    yard.land("raw/a.csv", PEOPLE)
    yard.update(silver(ma.bronze("old", ma.Files(yard.folder / "landing/raw")), name="old"))
    yard.sql("DROP TABLE bronze.old PURGE")
    yard.update(table := silver(yard.bronze()))

    done(erase(yard, table))
    assert left(yard)["silver.old"] == "has_rows_of_dropped_table"

    yard.sql("DROP TABLE silver.old PURGE; DROP TABLE bronze.old_quarantine PURGE")
    assert done(erase(yard, table)).message == "no row matches"
    assert left(yard) == {}
    assert files_with(SECRET, yard.lake) == []
