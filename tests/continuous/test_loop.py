"""The continuous loop: which tables it tries, and how a failed table stops and resumes."""

import medallion_assets as ma
from harness import silver
from looping import Loop


def chain(yard):
    """bronze.raw, silver.clean with a fail rule, and silver.last."""
    clean = silver(yard.bronze(), ma.expect_or_fail("known", "id <> 'bad'"))
    return silver(clean, name="last")


def test_a_file_goes_through_only_the_tables_that_read_it(yard):
    yard.land("raw/a.csv", "id\n1\n")
    yard.land("other/a.csv", "id\n1\n")
    with Loop(yard, chain(yard), yard.bronze("other")) as loop:
        loop.until("silver.last")
        yard.land("raw/b.csv", "id\n2\n")
        tried = loop.until("silver.last")
        afterwards = loop.next_round()

    assert list(tried) == ["bronze.raw", "silver.clean", "silver.last"]
    assert yard.rows("silver.last", "id") == ["1", "2"]
    assert afterwards == {}


def test_a_broken_fail_rule_stops_its_readers_until_another_run_withdraws_the_file(yard):
    last, other = chain(yard), yard.bronze("other")
    yard.land("raw/a.csv", "id\n1\n")
    with Loop(yard, last, other) as loop:
        loop.until("silver.last")
        yard.land("raw/b.csv", "id\nbad\n")
        stopped = loop.until("silver.clean", "failed")
        yard.land("other/a.csv", "id\n1\n")
        meanwhile = loop.until("bronze.other")
        yard.recover([last], "withdraw", "bronze.raw", file="b.csv")
        yard.land("raw/c.csv", "id\n3\n")
        loop.until("silver.last")

    assert stopped["silver.last"].message == "waiting for silver.clean, which has failed"
    assert list(meanwhile) == ["bronze.other"]
    assert yard.rows("silver.last", "id") == ["1", "3"]


def test_the_loop_ends_when_it_is_told_to_stop(yard):
    with Loop(yard, yard.bronze()) as loop:
        loop.next_round()
        loop.stop.set()
        assert list(loop.rounds) == []
