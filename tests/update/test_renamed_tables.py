"""Renaming a stored table with `renamed_from=`, and what happens to a rename that is not declared."""

import shutil

import pytest
from pyspark.sql import functions as F

import medallion_assets as ma
from faults import crash_states, raced_states
from harness import Yard, failed, silver
from medallion_assets.catalog.rule_history import RULE_RESULTS, RuleHistory
from medallion_assets.model.run import RefreshRequest
from medallion_assets.service.backlog import backlog_of
from medallion_assets.service.checking.check import check_pipeline
from medallion_assets.service.health.entries import entry_of
from medallion_assets.service.health.reading import HealthReader
from medallion_assets.service.recovery import Recovery
from medallion_assets.service.runner import Runner
from medallion_assets.service.status import status_of
from medallion_quality.errors import DefinitionError
from recovering import done


def bronze(yard, name="raw", **arguments):
    return ma.bronze(name, ma.Files(yard.folder / "landing" / "raw", "csv"), **arguments)


def clean(raw, name="clean", **arguments):
    return silver(raw, ma.expect_or_drop("big", "n >= 1"), name=name, schema="id STRING, n INT", **arguments)


def total(table):
    return ma.gold(inputs=[table], name="total")(lambda rows: rows.groupBy("id").agg(F.sum("n").alias("n")))


def old_code(yard):
    return [total(clean(bronze(yard)))]


def new_code(yard):
    return [total(clean(bronze(yard, "landed", renamed_from="raw"), "shop.orders", renamed_from="silver.clean"))]


def stored_files(yard):
    return {path: path.read_bytes() for path in yard.lake.rglob("*") if path.is_file()}


@pytest.fixture
def decided(yard):
    """Ann is erased, Bo is fixed, Cy is held, and Di's file has been archived."""
    yard.land("raw/a.csv", "id,n\nann,1\nbo,0\ncy,0\n")
    archived = yard.land("raw/b.csv", "id,n\ndi,4\n")
    yard.update(*old_code(yard))
    done(yard.recover(old_code(yard), "erase", "bronze.raw", where="id = 'ann'"))
    done(yard.recover(old_code(yard), "fix", "silver.clean", where="id = 'bo'", assignments=["n='2'"]))
    archived.unlink()
    return yard


@pytest.fixture
def loaded(tmp_path):
    """Its folder is inside the test's own, so that copies can be made beside it."""
    yard = Yard(tmp_path / "start")
    yard.land("raw/a.csv", "id\n1\n")
    yard.update(bronze(yard))
    return yard


def test_a_rename_keeps_rows_and_decisions_and_reads_nothing_again(decided):
    outcomes = decided.update(*new_code(decided))

    assert {outcome.status for outcome in outcomes.values()} == {"unchanged"}
    assert decided.rows("shop.orders", "id n") == [("bo", 2), ("di", 4)]
    assert decided.rows("shop.orders_fixes", "action") == ["fix"]
    assert not [path for path in decided.lake.rglob("*") if path.name.startswith(("raw", "clean"))]
    run = decided.context(*new_code(decided))
    assert RuleHistory(run.lake, run.lake.open(RULE_RESULTS), ["shop.orders"]).entries_of("shop.orders")
    assert run.lake.record.tables["gold.total"].reads == ["shop.orders"]

    decided.land("raw/c.csv", "id,n\ned,5\n")
    outcomes = decided.update(*new_code(decided))
    assert outcomes["shop.orders"].rows_read == 1
    assert not failed(outcomes["shop.orders"])
    done(decided.recover(new_code(decided), "fix", "shop.orders", where="id = 'cy'", assignments=["n='3'"]))
    done(decided.recover(new_code(decided), "erase", "bronze.landed", where="id = 'di'"))
    decided.update(*new_code(decided), full_refresh=["shop.orders"])
    assert decided.rows("gold.total", "id n") == [("bo", 2), ("cy", 3), ("ed", 5)]


def test_an_undeclared_rename_of_bronze_is_refused_also_in_a_full_refresh(decided):
    renamed = total(clean(bronze(decided, "landed")))
    refusal = decided.failure(renamed, full_refresh=["bronze.landed", "silver.clean"])

    assert "renamed_from='bronze.raw'" in refusal.message
    assert "b.csv" in refusal.message
    assert "decisions about rows of bronze.raw and silver.clean" in refusal.message
    assert not decided.exists("bronze.landed")
    assert decided.rows("silver.clean", "id n") == [("bo", 2), ("di", 4)]

    decided.sql("DROP TABLE bronze.raw PURGE")
    assert decided.update(bronze(decided, "landed"))["bronze.landed"].rows_written == 2


def test_an_undeclared_rename_of_a_table_with_decisions_is_refused(decided):
    renamed = clean(bronze(decided), "orders")
    run = decided.context(renamed)
    health = HealthReader(run.pipeline, run.lake).health_of(run.pipeline.nodes["silver.orders"])
    entry = entry_of(run.pipeline, run.lake, run.engine, health)
    *_, (_, dry_outcome) = Runner(run).run_in_order(Recovery.refreshing(run.pipeline, dry_run=True))

    assert "renamed_from='silver.clean'" in entry.backlog.other
    assert "renamed_from='silver.clean'" in dry_outcome.message
    assert "renamed_from='silver.clean'" in decided.failure(renamed).message


def test_a_rename_that_is_declared_after_its_refusal_is_not_listed_as_abandoned(yard):
    def write(arguments):
        table = f"ma.bronze({arguments}, source=ma.Files('landing/raw'))"
        return yard.write("pipeline.py", f"import medallion_assets as ma\ndefs = ma.definitions([{table}])\n")

    archived = yard.land("raw/a.csv", "id\n1\n")
    yard.cli("run", write("'raw'"))
    archived.unlink()
    assert yard.cli("run", write("'landed'")).exit_code == 1

    checked = yard.cli("check", write("'landed', renamed_from='raw'")).output
    assert "renames bronze.raw to bronze.landed" in checked
    assert "DROP TABLE" not in checked


def test_an_undeclared_rename_that_loses_nothing_runs(loaded):
    assert loaded.update(bronze(loaded, "landed"))["bronze.landed"].rows_written == 1


def test_check_status_and_a_dry_run_see_the_rename_and_change_nothing(decided):
    before, run = stored_files(decided), decided.context(*new_code(decided))
    node = run.pipeline.nodes["shop.orders"]

    findings = {each.table: each for each in check_pipeline(run.pipeline, run.lake, run.engine)}
    erasure = Recovery("erase", ["bronze.landed"], where="id = 'di'", reason="a test", dry_run=True)
    outcomes = [outcome for _, outcome in Runner(run).run_in_order(erasure)]

    assert not [each.error for each in findings.values() if each.error]
    assert "renames silver.clean to shop.orders" in findings["shop.orders"].note
    assert status_of(run.lake, node).held == 1
    assert "renames silver.clean" in backlog_of(run.lake, node, RefreshRequest(run.engine)).other
    assert [outcome.status for outcome in outcomes] == ["updated"] * 3
    assert stored_files(decided) == before


def test_another_pipeline_is_told_the_new_name_and_then_goes_on(decided):
    def reader(name):
        return silver(name, name="copy")

    decided.update(reader("silver.clean"))
    done(decided.recover(old_code(decided), "erase", "bronze.raw", where="id = 'di'"))
    decided.land("raw/c.csv", "id,n\ned,5\n")
    decided.update(*new_code(decided))

    assert "has been renamed to shop.orders" in decided.failure(reader("silver.clean")).message
    outcome = decided.update(reader("shop.orders"))["silver.copy"]
    assert outcome.rows_read == 1
    assert not failed(outcome)
    assert decided.rows("silver.copy", "id") == ["bo", "ed"]


def test_a_keyed_table_keeps_its_changes(yard):
    keys = {"keys": "id", "sequence_by": "n"}
    yard.land("raw/a.csv", "id,n\nann,5\n")
    yard.update(clean(bronze(yard), **keys))
    yard.land("raw/b.csv", "id,n\nann,3\n")
    yard.update(clean(bronze(yard), "people", renamed_from="clean", **keys))
    assert yard.rows("silver.people", "id n") == [("ann", 5)]
    assert yard.rows("silver.people._changes", "n") == [3, 5]


@pytest.mark.on_spark
@pytest.mark.parametrize(("condition", "warns"), [("n > '0'", False), ("n > '1'", True)])
def test_a_renamed_function_is_an_edit_only_if_its_plan_differs(yard, condition, warns):
    def first(raw):
        return raw.filter("n > '0'")

    def second(landed):
        return landed.filter(condition)

    yard.land("raw/a.csv", "id,n\nann,5\n")
    yard.update(ma.silver(inputs=[bronze(yard)])(first))
    yard.land("raw/b.csv", "id,n\nbo,3\n")
    outcome = yard.update(ma.silver(inputs=[bronze(yard)], renamed_from="first")(second))["silver.second"]
    assert ("definition_unchanged" in failed(outcome)) == warns


def test_a_lakeflow_table_takes_its_files_and_its_flow_along(yard):
    def tables(name, properties=""):
        return yard.sql_tables(f"""
            CREATE STREAMING TABLE {name} (CONSTRAINT big EXPECT (n > 0) ON VIOLATION DROP ROW) {properties};
            CREATE FLOW {name} AS INSERT INTO {name} BY NAME
                SELECT * FROM STREAM read_files('landing/raw', format => 'csv');
            CREATE STREAMING TABLE copy AS SELECT {name}.id FROM STREAM {name};
        """)

    archived = yard.land("raw/a.csv", "id,n\nann,5\nbo,0\n")
    yard.update(tables("orders"))
    archived.unlink()
    yard.land("raw/b.csv", "id,n\ncy,3\n")
    assert "give default.sales the table property medallion.renamedFrom" in yard.failure(tables("sales")).message

    renamed = tables("sales", "TBLPROPERTIES ('medallion.renamedFrom' = 'orders')")
    outcomes = yard.update(renamed)
    assert not [name for name, outcome in outcomes.items() if failed(outcome)]
    done(yard.recover(renamed, "fix", "default.sales", where="id = 'bo'", assignments=["n=1"]))
    assert yard.rows("default.copy", "id") == ["ann", "bo", "cy"]
    assert yard.path("default.sales_sales_files").parent.parent.name == "_restricted"


def test_a_lakeflow_function_can_be_renamed_with_its_table(yard):
    def tables(name, arguments=""):
        return yard.lakeflow_tables(f"""
            import dlt

            @dlt.table({arguments})
            def {name}():
                return spark.readStream.format("cloudFiles").option("cloudFiles.format", "csv").load("/Volumes/raw/raw")

            @dlt.table()
            def copy():
                return dlt.read_stream("{name}").select("id")
        """)

    yard.land("raw/a.csv", "id\n1\n")
    yard.update(tables("orders"))
    yard.land("raw/b.csv", "id\n2\n")
    outcomes = yard.update(tables("sales", "table_properties={'medallion.renamedFrom': 'orders'}"))
    assert [outcome.rows_read for outcome in outcomes.values()] == [1, 1, 1]
    assert not [name for name, outcome in outcomes.items() if failed(outcome)]


def test_a_declaration_is_harmless_on_a_new_lake_and_afterwards(yard):
    yard.land("raw/a.csv", "id\n1\n")
    for _ in range(2):
        yard.update(bronze(yard, "landed", renamed_from="raw"))
    assert yard.rows("bronze.landed", "id") == ["1"]


def test_a_table_can_be_renamed_past_a_missed_name_and_back(loaded):
    shutil.rmtree(loaded.folder / "landing")
    loaded.update(bronze(loaded, "third", renamed_from=["second", "raw"]))
    assert "has been renamed to bronze.third" in loaded.failure(bronze(loaded)).message
    loaded.update(bronze(loaded, renamed_from="third"))
    assert loaded.rows("bronze.raw", "id") == ["1"]
    assert not loaded.exists("bronze.third")


def test_an_old_name_can_be_given_to_another_table(loaded):
    loaded.update(bronze(loaded, "landed", renamed_from="raw"))
    loaded.land("other/a.csv", "id\n2\n")
    other = ma.bronze("raw", ma.Files(loaded.folder / "landing" / "other", "csv"))
    loaded.update(bronze(loaded, "landed"), silver(other))
    done(loaded.recover([bronze(loaded, "landed"), silver(other)], "erase", "bronze.raw", where="id = '2'"))
    assert loaded.rows("silver.clean") == []
    assert loaded.rows("bronze.landed", "id") == ["1"]


def test_a_rename_is_refused_while_the_lake_has_both_tables(loaded):
    loaded.update(bronze(loaded, "landed"))
    refusal = loaded.failure(bronze(loaded, "landed", renamed_from="raw"))
    assert "the lake has both bronze.raw and bronze.landed" in refusal.message


def test_a_swap_is_refused(yard):
    with pytest.raises(DefinitionError, match="To swap or reuse names, go in steps"):
        yard.context(bronze(yard, "a", renamed_from="b"), bronze(yard, "b", renamed_from="a"))


def test_a_swapped_input_is_offered_renamed_from(loaded):
    loaded.update(silver(bronze(loaded)))
    assert "give it renamed_from='bronze.raw'" in loaded.failure(silver(bronze(loaded, "landed"))).message


def test_only_its_owner_can_rename_a_table(yard):
    def run(project, arguments):
        source = f"""
            import medallion_assets as ma
            raw = ma.bronze(source=ma.Files("../landing/raw", "csv"), {arguments})
            defs = ma.definitions([raw], name="{project}", lake="../lake")
        """
        return yard.cli("run", yard.write(f"{project}/pipeline.py", source))

    yard.land("raw/a.csv", "id\n1\n")
    assert run("sales", "name='raw'").exit_code == 0
    assert "belongs to the pipeline 'sales'" in run("hr", "name='mine', renamed_from='raw'").output
    assert run("sales", "name='landed', renamed_from='raw'").exit_code == 0
    assert "has been renamed to bronze.landed" in run("sales", "name='raw'").output
    assert not yard.exists("bronze.mine")
    assert not yard.exists("bronze.raw")


def test_a_table_can_move_to_another_catalog_and_its_input_can_gain_one(yard):
    yard.land("raw/a.csv", "id,n\nann,1\nbo,2\n")
    yard.update(bronze(yard, "main.bronze.raw"))
    yard.update(clean("bronze.raw"))
    moved = [clean(bronze(yard, "main.bronze.raw"), "hr.silver.clean", renamed_from="main.silver.clean")]
    assert yard.update(*moved)["hr.silver.clean"].status == "unchanged"
    done(yard.recover(moved, "erase", "main.bronze.raw", where="id = 'ann'"))
    assert yard.rows("hr.silver.clean", "id") == ["bo"]


def test_a_table_of_snapshots_and_a_rule_on_another_table_follow_a_rename(yard):
    def tables(raw, name, **arguments):
        people = silver(raw, name=name, keys="id", snapshot_by="day", **arguments)
        known = ma.expect_reference("known", "id", people)
        return [people, silver(raw, known, name="seen")]

    yard.land("raw/a.csv", "id,day\nann,1\nbo,1\n")
    yard.update(tables(bronze(yard), "people"))
    yard.land("raw/b.csv", "id,day\nann,2\n")
    outcomes = yard.update(tables(bronze(yard, "landed", renamed_from="raw"), "staff", renamed_from="people"))
    assert not any(map(failed, outcomes.values()))
    assert yard.rows("silver.staff", "id") == ["ann"]


def rename(yard):
    return yard.update(bronze(yard, "landed", renamed_from="raw"))


def test_a_crash_before_any_step_leaves_one_whole_table_and_the_next_run_finishes(loaded):
    shutil.rmtree(loaded.folder / "landing")
    for yard in crash_states(loaded, rename, every_step=True):
        lake = yard.context(bronze(yard, "landed", renamed_from="raw")).lake
        assert lake.open("bronze.landed").dataset().count_rows() == 1
        rename(yard)
        assert yard.rows("bronze.landed", "id") == ["1"]
        assert not (yard.lake / "bronze" / "raw").exists()


@pytest.mark.deep
def test_two_runs_can_rename_together(loaded):
    shutil.rmtree(loaded.folder / "landing")
    for yard in raced_states(loaded, rename, rename):
        assert yard.rows("bronze.landed", "id") == ["1"]
        assert not (yard.lake / "bronze" / "raw").exists()


def update_by_old_code(yard):
    yard.update(bronze(yard), may_fail=True)


@pytest.mark.deep
@pytest.mark.parametrize(("action", "rival"), [(update_by_old_code, rename), (rename, update_by_old_code)])
def test_an_update_by_the_old_code_never_makes_the_old_table_anew(loaded, action, rival):
    loaded.land("raw/b.csv", "id\n2\n")
    for yard in raced_states(loaded, action, rival):
        assert yard.rows("bronze.landed", "id") == ["1", "2"]
        assert not list(yard.lake.glob("**/raw*/**/*.parquet"))
        assert not [name for name in yard.versions() if "raw" in name]
