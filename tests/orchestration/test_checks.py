"""Checks stay failed until their cause is gone, and then clear."""

import dagster as dg
import pytest

import medallion_assets as ma
from daemons import values
from harness import silver
from recovering import total


def define(yard, daemon, least=3):
    rules = (
        ma.expect_or_drop("big", f"n >= {least}"),
        ma.expect_or_fail("positive", "n > 0"),
        ma.expect("odd", "n % 2 != 0"),
    )
    daemon.defs = yard.definitions(total(silver(yard.bronze(), *rules, schema="n INT")))


def execute_check(daemon, table, name):
    key = dg.AssetCheckKey(dg.AssetKey(table.split(".")), name)
    job = daemon.defs.resolve_implicit_global_asset_job_def().get_subset(
        asset_selection=set(), asset_check_selection={key}
    )
    job.execute_in_process(instance=daemon.instance, raise_on_error=False)


@pytest.fixture
def loaded(yard, daemon):
    define(yard, daemon)
    yard.land("raw/a.csv", "n\n1\n2\n3")
    daemon.run()


@pytest.fixture
def blocked(yard, daemon, loaded):
    yard.land("raw/bad.csv", "n\n-1")
    return daemon.run()


def test_a_blocked_table_stays_so_until_its_file_is_withdrawn(yard, daemon, blocked):
    assert daemon.check("silver.clean", "definition_unchanged").passed
    assert not daemon.check("silver.clean", "odd").passed
    last_good = daemon.metadata("silver.clean")
    execute_check(daemon, "silver.clean", "positive")
    daemon.submit("replay", table="clean", dry_run=True)
    daemon.submit("full_refresh", tables=["gold.total"])
    define(yard, daemon, least=2)
    assert daemon.submit("replay", table="clean").success
    check = daemon.check("silver.clean", "positive")
    assert not check.passed
    assert check.severity.value == "ERROR"
    assert values(check)["blocked"] == 1
    assert daemon.metadata("silver.clean") == last_good

    assert daemon.submit("withdraw", table="raw", file="bad.csv").success
    assert daemon.check("silver.clean", "positive").passed
    assert daemon.metadata("gold.total")["status"] == "updated"
    of_bronze = ["well_formed", "files_loaded", "files_distinct", "columns_unchanged"]
    assert all(daemon.check("bronze.raw", name).passed for name in of_bronze)


def test_a_replay_shows_held_and_released_rows_and_the_last_one_clears_the_check(yard, daemon, loaded):
    define(yard, daemon, least=2)
    daemon.submit("replay", table="clean")
    shown = daemon.metadata("silver.clean_quarantine")
    assert [shown[key] for key in ("dagster/row_count", "rows_held", "rows_released")] == [1, 1, 1]
    assert shown["by_rule"]["big"] == {"held": 1, "released": 1}
    assert [row["input"]["n"] for row in values(daemon.check("silver.clean", "big"))["offending_rows"]] == ["1"]
    define(yard, daemon, least=1)
    daemon.submit("replay", table="clean")
    assert daemon.check("silver.clean", "big").passed


def test_a_table_that_is_run_alone_renews_its_quarantines_count(yard, daemon, loaded):
    yard.land("raw/b.csv", "n\n1\n1")
    daemon.run(selection=[dg.AssetKey(["bronze", "raw"]), dg.AssetKey(["silver", "clean"])])
    assert daemon.metadata("silver.clean_quarantine")["rows_held"] == 4


def test_an_edit_with_no_new_rows_passes_no_check_that_failed(yard, daemon, loaded):
    define(yard, daemon, least=4)
    daemon.run()
    assert [daemon.check("silver.clean", name).passed for name in ("big", "odd", "positive")] == [False, False, True]


def test_the_check_of_a_held_file_clears_when_the_file_is_taken_away(yard, daemon):
    daemon.defs = yard.definitions(yard.bronze())
    broken = yard.land("raw/broken.csv", b"n\n\xff")
    daemon.launch("landing")
    execute_check(daemon, "bronze.raw", "files_loaded")
    assert not daemon.check("bronze.raw", "files_loaded").passed
    assert daemon.tick("landing").skip_message.startswith("bronze.raw holds back 1 of its files")
    broken.unlink()
    assert daemon.launch("landing") == ["bronze.raw"]
    assert daemon.check("bronze.raw", "files_loaded").passed
    assert daemon.launch("landing") == []


def test_a_strict_source_clears_when_its_bad_file_is_taken_away(yard, daemon):
    daemon.defs = yard.definitions(yard.bronze(strict=True))
    ragged = yard.land("raw/a.csv", "n,m\n1,1\n1,2,3")
    assert daemon.launch("landing") == ["bronze.raw"]
    assert daemon.launch("landing") == []
    assert not daemon.check("bronze.raw", "well_formed").passed
    ragged.unlink()
    assert daemon.launch("landing") == ["bronze.raw"]
    assert daemon.check("bronze.raw", "well_formed").passed


def test_the_schedule_leaves_out_tables_with_nothing_to_do(yard, daemon, loaded):
    assert daemon.scheduled() == set()
    yard.land("raw/b.csv", "n\n5")
    assert {"bronze.raw", "silver.clean", "gold.total"} <= daemon.scheduled()


def examples(daemon, rule):
    return values(daemon.check("silver.clean", rule))["offending_rows"]


def test_examples_are_the_oldest_rows_that_are_held_now(yard, daemon, loaded):
    assert daemon.submit("fix", table="clean", where="n = 1", set=["n=5"], reason="a typo").success
    yard.land("raw/b.csv", "n\n01")
    daemon.run()
    assert [row["input"]["n"] for row in examples(daemon, "big")] == ["2", "01"]
    daemon.submit("withdraw", table="raw", file="b.csv")
    assert examples(daemon, "big") == [{"file": str(yard.folder / "landing/raw/a.csv"), "input": {"n": "2"}}]


def test_a_published_row_that_broke_a_warning_comes_before_a_held_one(yard, daemon):
    define(yard, daemon)
    yard.land("raw/a.csv", "n\n2\n4")
    daemon.run()
    published, held = examples(daemon, "odd")
    assert published["output"] == {"n": 4}
    assert held["input"] == {"n": "2"}


def test_a_blocked_table_shows_the_rows_of_the_lake(yard, daemon, blocked):
    check = daemon.check("silver.clean", "big")
    assert check.description == "Rows held in quarantine: 2, of which new: 0."
    assert [row["input"]["n"] for row in examples(daemon, "big")] == ["1", "2"]
    define(yard, daemon, least=2)
    daemon.submit("replay", table="clean")
    (record,) = daemon.instance.fetch_observations(dg.AssetKey(["silver", "clean"]), limit=1).records
    assert values(record.asset_observation)["dagster/row_count"] == 2


def test_a_warning_gives_no_count_as_exact_while_older_rows_are_uncounted(yard, daemon, loaded):
    daemon.defs = yard.definitions(silver(yard.bronze(), ma.expect("small", "n < 9"), schema="n INT"))
    yard.land("raw/b.csv", "n\n10")
    daemon.run()
    shown = values(daemon.check("silver.clean", "small"))
    assert "warned" not in shown
    assert shown["warned_at_least"] == 1
    assert shown["uncounted"] == len(yard.rows("silver.clean")) - 1
