from types import SimpleNamespace

import pytest

import medallion_assets as ma
from harness import result, silver
from medallion_assets.orchestration.recoveries import Recovery
from medallion_assets.refresh.updating import refresh
from recovering import total


@pytest.fixture(scope="module", params=[False, True], ids=["withdrawn first", "corrected first"])
def withdrawn(request, new_yard):
    """b.csv and the bad c.csv are withdrawn. Then c.csv is corrected, and its bad content comes under a new name."""
    yard, corrected_first = new_yard(), request.param
    gold = total(silver(yard.bronze(), ma.expect_or_fail("positive", "n > 0"), schema="n INT"))
    yard.land("raw/a.csv", "n,m\n1,1\nragged")
    yard.land("raw/b.csv", "n,m\n10,1\nragged too")
    yard.update(gold)
    yard.land("raw/c.csv", bad := "n,m\n-1,1")
    yard.failure(gold)
    if corrected_first:
        yard.land("raw/c.csv", "n,m\n100,1")
    yard.withdraw(yard.bronze(), "b.csv")
    seen = SimpleNamespace(yard=yard)
    seen.outcomes = yard.run(
        gold, recovery=Recovery("withdraw", ["bronze.raw"], str(yard.folder / "landing/raw/c.csv"))
    )
    seen.total = yard.rows("gold.total", "n")
    seen.quarantined = yard.rows("bronze.raw_quarantine", "raw_text")
    yard.land("raw/c.csv", "n,m\n100,1")
    yard.land("raw/again.csv", bad)
    seen.full_refresh = yard.update(gold, full_refresh=["bronze.raw"])["bronze.raw"]
    return seen


def test_a_withdrawal_takes_the_files_rows_out_of_gold(withdrawn):
    assert withdrawn.outcomes["gold.total"].status == "updated"
    assert withdrawn.total == [1]


def test_a_withdrawal_takes_the_files_rows_out_of_quarantine(withdrawn):
    assert withdrawn.quarantined == ["ragged"]


def test_a_full_refresh_loads_the_correction_and_nothing_that_was_withdrawn(withdrawn):
    assert withdrawn.yard.rows("gold.total", "n") == [101]


def test_withdrawn_content_under_a_new_name_is_held_back(withdrawn):
    files_loaded = result(withdrawn.full_refresh, "files_loaded")
    assert files_loaded.failed == 1
    assert "c.csv, which was withdrawn" in files_loaded.note


def test_withdrawing_an_unknown_file_suggests_the_nearest(withdrawn):
    yard = withdrawn.yard
    assert "Did you mean" in yard.withdraw(yard.bronze(), str(yard.folder / "landing/raw/aa.csv")).message


def test_a_withdrawal_reaches_a_table_by_each_of_its_ways(yard):
    rates = yard.bronze("rates")
    early, late = (
        silver(rates, name=name, transform=lambda rows: rows.select("id", "n")) for name in ("early", "late")
    )
    transform = lambda raw, _, rates: raw.select("id").join(rates, "id", "left")  # noqa: E731
    table = silver(yard.bronze(), others=[early, late], transform=transform)
    yard.land("raw/a.csv", "id\na")
    yard.land("rates/a.csv", "id,n\na,1")
    yard.update(table)
    yard.withdraw(rates, "a.csv")
    run = yard.context(table)
    for name in ("silver.early", "silver.clean"):
        refresh(run, run.pipeline.nodes[name])
    yard.update(table)
    assert yard.rows("silver.clean", "id n") == [("a", None)]


def test_a_file_is_withdrawn_from_the_sql_table_that_reads_it_through_a_view(yard):
    yard.land("raw/a.csv", "id\n1")
    yard.land("raw/b.csv", "id\n2")
    pipeline = yard.write(
        "pipeline.sql",
        """
        CREATE TEMPORARY VIEW v AS SELECT * FROM STREAM read_files('landing/raw', format => 'csv');
        CREATE STREAMING TABLE t AS SELECT id FROM STREAM v;
        """,
    )
    yard.cli("run", pipeline, "--lake", yard.lake)
    assert yard.cli("withdraw", pipeline, "t", "a.csv", "--lake", yard.lake).exit_code == 0
    assert yard.rows("default.t", "id") == [2]
