from types import SimpleNamespace

import pytest
from pyspark.sql import functions as F

import medallion_assets as ma
from harness import held, result, silver
from medallion_assets.corrections.withdraw import Withdrawal, withdraw
from medallion_assets.service.maintain import maintain
from medallion_assets.service.recovery import Recovery
from medallion_assets.service.refresh import refresh
from recovering import at_least, done, refusal, total, unreleased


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
    assert (
        "The last that it has loaded: " in yard.withdraw(yard.bronze(), str(yard.folder / "landing/raw/aa.csv")).message
    )


def orders(yard):
    """Priced orders with a unique id, a chain after them, and the history of each id."""
    raw = yard.bronze()
    priced = silver(
        raw,
        ma.expect_unique("once", "id", on_violation="drop"),
        ma.expect_or_drop("positive", "n > 0"),
        transform=lambda rows, prices: rows.crossJoin(prices.agg(F.max("price").alias("price"))),
        others=[yard.bronze("prices")],
        schema="id STRING, n INT, price INT",
        allow_full_refresh=False,
        partition_by="n",
    )
    onward = silver(priced, name="onward", allow_full_refresh=False)
    history = silver(raw, name="history", schema="id STRING, n INT", keys="id", sequence_by="n", scd_type=2)
    return total(onward), history


@pytest.mark.on_spark_deep
def test_a_withdrawal_takes_out_its_own_rows_and_its_undoing_brings_them_back(yard):
    tables = orders(yard)
    for month, rows in enumerate(["a,1\nb,2", "c,3\na,4\nbad,0", "c,5\nd,6"], 1):
        yard.land(f"prices/{month}.csv", f"price\n{month}")
        yard.land(f"raw/{month}.csv", f"id,n\n{rows}")
        yard.update(*tables)
        run = yard.context(*tables)
        assert all(not isinstance(each, str) for _, each in maintain(run.pipeline, run.lake))
    history = yard.rows("silver.history", "id n __START_AT __END_AT")

    outcomes = yard.recover(tables, "withdraw", "bronze.raw", file="2.csv")
    assert done(outcomes).rows_removed == 3
    assert outcomes["silver.clean"].rows_released == 1
    assert yard.rows("silver.onward", "id n price") == [("a", 1, 1), ("b", 2, 1), ("c", 5, 3), ("d", 6, 3)]
    assert unreleased(yard, "id") == []
    assert yard.rows("silver.history", "n __END_AT") == [(1, None), (2, None), (5, None), (6, None)]
    assert yard.rows("gold.total", "n") == [14]

    done(yard.recover(tables, "withdraw", "bronze.raw", file="2.csv", undo=True))
    assert yard.rows("silver.history", "id n __START_AT __END_AT") == history
    assert unreleased(yard, "id") == ["a", "bad", "c"]
    assert {each.status for each in yard.update(*tables).values()} == {"unchanged"}
    assert yard.rows("bronze.raw_fixes", "action") == ["undo_withdraw", "withdraw"]

    done(yard.recover(tables, "withdraw", "bronze.prices", file="1.csv"))
    assert yard.rows("silver.clean", "price") == [1, 1, 3, 3]


def test_a_file_that_was_taken_away_is_brought_back_once_it_is_put_back(yard):
    raw = yard.bronze()
    yard.load("n\n1")
    yard.withdraw(raw, "a.csv")
    (yard.folder / "landing/raw/a.csv").unlink()
    assert "Put it back" in yard.withdraw(raw, "a.csv", undo=True).message
    yard.land("raw/a.csv", "n\n1")
    assert yard.withdraw(raw, "a.csv", undo=True).rows_written == 1
    for rebuilt in ([], ["bronze.raw"]):
        assert not held(yard.update(raw, full_refresh=rebuilt)["bronze.raw"])
        assert yard.rows("bronze.raw", "n") == ["1"]


def test_a_table_that_is_behind_gets_each_remaining_row_once(yard):
    first = silver(yard.bronze(), name="first", schema="n INT")
    second = silver(first, name="second")
    yard.land("raw/1.csv", "n\n1")
    yard.land("raw/2.csv", "n\n2")
    yard.update(second)
    for number in (3, 4, 5):
        yard.land(f"raw/{number}.csv", f"n\n{number}")
    yard.update(first)
    for file, undo in (("1.csv", False), ("4.csv", False), ("3.csv", False), ("1.csv", True)):
        done(yard.recover([first], "withdraw", "bronze.raw", file=file, undo=undo))
    yard.update(second)
    assert yard.rows("silver.second", "n") == [1, 2, 5]


def test_a_table_waits_until_a_withdrawal_has_come_by_each_of_its_ways(yard):
    tables = yard.sql_tables(
        """
        CREATE STREAMING TABLE raw AS SELECT n FROM STREAM read_files('landing/raw', format => 'csv');
        CREATE STREAMING TABLE early AS SELECT n FROM STREAM raw;
        CREATE STREAMING TABLE late AS SELECT n FROM STREAM raw;
        CREATE STREAMING TABLE merged;
        CREATE FLOW one AS INSERT INTO merged BY NAME SELECT n FROM STREAM early;
        CREATE FLOW other AS INSERT INTO merged BY NAME SELECT n FROM STREAM late;
        """
    )
    yard.land("raw/1.csv", "n\n1")
    yard.land("raw/2.csv", "n\n2")
    yard.update(tables)
    run = yard.context(tables)
    (bronze,) = (run.pipeline.nodes[name] for name in run.pipeline.bronze)
    withdraw(run, bronze, Withdrawal("1.csv"))
    outcomes = [refresh(run, run.pipeline.nodes[f"default.{name}"]) for name in ("raw", "early", "merged")]
    assert outcomes[-1].message.startswith("waiting for default.late")
    yard.update(tables)
    assert yard.rows("default.merged", "n") == [2, 2]


@pytest.mark.parametrize("where", ["elsewhere/2.csv", "landing/raw/2.csv", "landing/raw/corrected.csv"])
def test_a_replacement_is_one_commit_to_each_table(yard, where):
    gold = total(at_least(yard, 1, yard.bronze()))
    yard.land("raw/1.csv", "id,n\na,1")
    yard.land("raw/2.csv", "id,n\nb,10\nc,0\nragged")
    yard.update(gold)
    before, new = yard.versions(), yard.write(where, "id,n\nb,20\nc,300")
    done(yard.recover([gold], "withdraw", "bronze.raw", file="2.csv", replace=str(new)))
    assert [yard.versions()[name] - before[name] for name in ("bronze/raw", "silver/clean", "gold/total")] == [1, 1, 1]
    assert done(yard.recover([gold], "withdraw", "bronze.raw", file="2.csv", replace=str(new))).status == "unchanged"
    assert {each.status for each in yard.update(gold).values()} == {"unchanged"}
    assert not held(yard.update(gold, full_refresh=["bronze.raw"])["bronze.raw"])
    assert yard.rows("gold.total", "n") == [321]
    assert yard.rows("bronze.raw_quarantine") == []


@pytest.fixture
def replaced(yard):
    """Tables in which b.csv has replaced a.csv."""
    raw = yard.bronze()
    tables = [total(at_least(yard, 1, raw)), silver(raw, name="latest", keys="id", sequence_by="source_file_path")]
    yard.land("raw/0.csv", "id,n\nfirst,1")
    yard.land("raw/a.csv", "id,n\nx,10\nheld,0\nragged a")
    yard.update(*tables)
    new = yard.write("b.csv", "id,n\nx,200\nalso held,0\nragged b")
    done(yard.recover(tables, "withdraw", "bronze.raw", file="a.csv", replace=str(new)))
    return tables


def undo(yard, tables, file):
    return done(yard.recover(tables, "withdraw", "bronze.raw", file=file, undo=True))


def test_undoing_a_replacement_takes_the_new_file_out(yard, replaced):
    assert undo(yard, replaced, "a.csv").message.endswith("b.csv")
    for rebuilt in ([], ["bronze.raw"]):
        yard.update(*replaced, full_refresh=rebuilt)
        assert yard.rows("gold.total", "n") == [11]
        assert yard.rows("silver.latest", "id n") == [("first", "1"), ("held", "0"), ("x", "10")]
        assert yard.rows("silver.clean_quarantine", "id") == ["held"]
        assert yard.rows("bronze.raw_quarantine", "raw_text") == ["ragged a"]


def test_bringing_a_replacement_back_takes_the_old_file_out_again(yard, replaced):
    undo(yard, replaced, "a.csv")
    undo(yard, replaced, "b.csv")
    assert yard.rows("gold.total", "n") == [201]


def test_undoing_a_replacement_takes_out_what_has_replaced_the_new_file(yard, replaced):
    done(yard.recover(replaced, "withdraw", "bronze.raw", file="b.csv", replace=str(yard.write("c.csv", "id,n\nx,3"))))
    yard.update(*replaced, full_refresh=["bronze.raw"])
    undo(yard, replaced, "a.csv")
    assert yard.rows("gold.total", "n") == [11]


def test_a_replacement_that_cannot_be_loaded_leaves_the_old_file_in(yard):
    yard.load("id,n\na,1")
    new = str(yard.write("new.csv", "other,columns\n1,2"))
    yard.load("id,n\nb,1", "b.csv")
    assert "shares no column" in refusal(yard, [yard.bronze()], "withdraw", "bronze.raw", file="a.csv", replace=new)
    yard.load("id,n,m\nc,1,1", "c.csv")
    yard.write("new.csv", "id,price\n1,2")
    assert "lacks most" in refusal(yard, [yard.bronze()], "withdraw", "bronze.raw", file="a.csv", replace=new)


def test_a_lookup_keeps_its_types_when_its_only_file_is_withdrawn(yard):
    tables = yard.sql_tables("CREATE MATERIALIZED VIEW t AS SELECT n FROM read_files('landing/raw', format => 'csv')")
    yard.land("raw/a.csv", "n\n1")
    (bronze, _), before = yard.update(tables), yard.delta("default.t").schema()
    done(yard.recover([tables], "withdraw", bronze, file="a.csv"))
    assert yard.rows("default.t") == []
    assert yard.delta("default.t").schema() == before


def test_tables_that_cannot_be_traced_are_named_and_rebuilt_only_on_request(yard):
    def by_sql(rows):
        return rows.sparkSession.sql("SELECT n FROM {rows}", rows=rows)

    raw = yard.bronze()
    last = silver(silver(raw, transform=by_sql), name="last")
    yard.land("raw/1.csv", "n\n1")
    yard.land("raw/2.csv", "n\n2")
    yard.update(last)
    before = yard.versions()
    message = yard.withdraw(raw, "1.csv", last).message
    assert all(part in message for part in ("silver.clean: some of its rows", "silver.last: it streams", "--rebuild"))
    assert yard.versions() == before
    protected = silver(raw, transform=by_sql, allow_full_refresh=False)
    assert "forbids a full refresh" in yard.withdraw(raw, "1.csv", protected, rebuild=True).message
    done(yard.recover([last], "withdraw", "bronze.raw", file="1.csv", rebuild=True))
    assert yard.rows("silver.last", "n") == ["2"]
    yard.load("n\n3", "3.csv")
    unread = yard.recover([last], "withdraw", "bronze.raw", file="3.csv")
    assert done(unread).notes == []
    assert unread["silver.last"].operation == "refresh"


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


def test_a_withdrawal_from_a_table_that_was_dropped_since_holds_up_no_new_table(yard):
    raw = yard.bronze()
    first = silver(raw, name="first")
    yard.land("raw/1.csv", "n\n1")
    yard.land("raw/2.csv", "n\n2")
    yard.update(first)
    done(yard.recover([first], "withdraw", "bronze.raw", file="1.csv"))
    yard.sql("DROP TABLE bronze.raw PURGE")
    both = ma.gold(inputs=[raw, first], name="both")(lambda rows, others: rows.union(others).select("n"))
    yard.update(both, full_refresh=["silver.first"])
    assert yard.rows("gold.both", "n") == ["2", "2"]
