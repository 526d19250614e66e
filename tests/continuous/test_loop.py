"""The continuous loop: which tables it tries, and how a failed table stops and resumes."""

import medallion_assets as ma
from harness import silver
from looping import Loop
from medallion_assets.service.continuous import upkeep
from medallion_resources.delta.maintenance import scrubbing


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


def erase_while_the_loop_looks(yard, loop, monkeypatch):
    """Erase the row 1 of bronze.raw. The loop opens the table just before its new checkpoint is rewritten."""
    drop_tombstones = scrubbing._drop_tombstones

    def after_a_look(checkpoint, version):
        loop.run.lake.open("bronze.raw")
        drop_tombstones(checkpoint, version)

    monkeypatch.setattr(scrubbing, "_drop_tombstones", after_a_look)
    yard.recover([yard.bronze()], "erase", "bronze.raw", where="id = '1'")


def test_an_erasure_beside_the_loop_does_not_fail_its_next_update(yard, monkeypatch):
    yard.land("raw/a.csv", "id\n1\n2\n")
    with Loop(yard, yard.bronze()) as loop:
        loop.until("bronze.raw")
        erase_while_the_loop_looks(yard, loop, monkeypatch)
        yard.land("raw/b.csv", "id\n3\n")
        outcome = loop.until("bronze.raw", "updated", "failed")["bronze.raw"]

    assert outcome.status == "updated", outcome.message
    assert yard.rows("bronze.raw", "id") == ["2", "3"]


def test_a_failed_table_is_opened_anew_if_its_log_was_rewritten_unnoticed(yard, monkeypatch):
    monkeypatch.setattr(scrubbing, "_make_readers_open_again", lambda table: None)
    yard.land("raw/a.csv", "id\n1\n2\n")
    with Loop(yard, yard.bronze()) as loop:
        loop.until("bronze.raw")
        erase_while_the_loop_looks(yard, loop, monkeypatch)
        yard.land("raw/b.csv", "id\n3\n")
        loop.until("bronze.raw")

    assert yard.rows("bronze.raw", "id") == ["2", "3"]


def test_the_loop_ends_when_it_is_told_to_stop(yard):
    with Loop(yard, yard.bronze()) as loop:
        loop.next_round()
        loop.stop.set()
        assert list(loop.rounds) == []


def test_a_failure_that_passes_is_tried_again_with_no_new_input(yard):
    outage = yard.write("outage", "")

    def unless_down(rows):
        if outage.exists():
            raise ConnectionError("the service is down")
        return rows

    yard.land("raw/a.csv", "id\n1\n")
    with Loop(yard, silver(yard.bronze(), transform=unless_down)) as loop:
        loop.until("silver.clean", "failed")
        outage.unlink()
        loop.until("silver.clean")
    assert yard.rows("silver.clean", "id") == ["1"]


def test_a_selected_table_follows_an_input_that_another_run_updates(yard):
    raw = yard.bronze()
    with Loop(yard, silver(raw), selected=["silver.clean"]) as loop:
        loop.next_round()
        yard.load("id\n1\n")
        tried = loop.until("silver.clean")
    assert list(tried) == ["silver.clean"]


def test_the_loop_compacts_its_tables_between_updates(yard, monkeypatch):
    monkeypatch.setattr(upkeep, "ROUNDS_BETWEEN_PASSES", 3)
    with Loop(yard, silver(yard.bronze())) as loop:
        for number in range(3):
            yard.land(f"raw/{number}.csv", f"id\n{number}\n")
            loop.until("silver.clean")
        for _ in range(10):
            if len(yard.delta("silver.clean").file_uris()) > 1:
                loop.next_round()
        files = yard.delta("silver.clean").file_uris()
        yard.land("raw/3.csv", "id\n3\n")
        loop.until("silver.clean")

    assert len(files) == 1
    assert yard.rows("silver.clean", "id") == ["0", "1", "2", "3"]
