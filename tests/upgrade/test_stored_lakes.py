"""Lakes that earlier releases wrote open whole, and go on. `write_lake.sh` made each archive."""

import runpy
import shutil
import tarfile
import time
from decimal import Decimal
from pathlib import Path

import pytest

from harness import failed
from medallion_assets.service.status import status_of
from stored_lakes import tables_in

HERE = Path(__file__).parent
HEADER = "Order No;Shop;Amount;Day\n"


@pytest.fixture(params=sorted(HERE.glob("format_*.tar.xz")), ids=lambda path: path.name)
def update(request, yard, monkeypatch):
    """Unpacks a stored lake in the yard, and gives a function that brings it up to date."""
    shutil.copytree(HERE / "project", yard.folder, dirs_exist_ok=True)
    with tarfile.open(request.param) as archive:
        archive.extractall(yard.folder, filter="data")
    monkeypatch.setenv("LEAST_AMOUNT", "6")

    def update(**settings):
        tables = runpy.run_path(str(yard.folder / "pipeline.py"))["tables"]
        return yard.update(*tables, timezone="Europe/Oslo", **settings)

    return update


def failed_checks(outcomes):
    return {name: failed(outcome) for name, outcome in outcomes.items() if failed(outcome)}


def test_with_nothing_new_nothing_is_done(yard, update, no_engine):
    before = yard.versions()
    no_engine()
    outcomes = update()
    assert {outcome.status for outcome in outcomes.values()} == {"unchanged"}
    assert failed_checks(outcomes) == {}
    assert yard.versions() == before


@pytest.mark.on_spark_deep
def test_only_new_rows_are_read_and_nothing_warns_falsely(yard, update):
    yard.land("orders/3.csv", HEADER + "2;a;40;2026-01-09\n")
    yard.land("visits/3.csv", "visitor,pages\ncy,5\n")
    outcomes = update()

    recomputed = {"gold.totals": 5, "web.pages": 3}
    read = {name: outcome.rows_read for name, outcome in outcomes.items()}
    assert read == dict.fromkeys(outcomes, 1) | recomputed | {"bronze.shops": 0}
    assert {outcome.operation for outcome in outcomes.values()} == {"refresh"}
    # Its rule was loosened before the replay, so this warning is true.
    assert failed_checks(outcomes) == {"silver.replayed": {"definition_unchanged": 1}}
    assert yard.rows("silver.orders", "id") == [1, 1, 2, 2, 3]
    assert yard.rows("silver.replayed", "id") == [1, 2, 2, 3]
    assert yard.rows("silver.latest", "id amount") == [(1, 7), (2, 40), (3, 30)]
    assert yard.rows("silver.history", "id shop") == [(1, "a"), (1, "a"), (2, "a"), (2, "b"), (3, "c")]
    assert yard.rows("silver.partitioned", "id shop") == [(1, "a"), (1, "a"), (2, "a"), (2, "b")]
    assert yard.rows("gold.totals", "shop amount") == [("a", Decimal("52.50")), ("b", 20), ("c", 30)]
    assert yard.rows("web.visitors", "visitor pages") == [("ann", 4), ("cy", 5)]
    assert {outcome.status for outcome in update().values()} == {"unchanged"}


def test_an_edit_made_with_the_upgrade_is_noticed(yard, update):
    pipeline = yard.folder / "pipeline.py"
    pipeline.write_text(pipeline.read_text().replace("le=1000", "le=900").replace("F.sum", "F.max"))
    assert failed(update()["silver.orders"]) == {"definition_unchanged": 1}
    assert yard.rows("gold.totals", "shop amount") == [("a", 7), ("b", 20), ("c", 30)]


def test_other_keys_are_refused(yard, update):
    pipeline = yard.folder / "pipeline.py"
    pipeline.write_text(pipeline.read_text().replace("coalesce(amount, 0)", "amount"))
    message = update(may_fail=True)["silver.latest"].message
    assert "was keyed by id as SCD type 1 in order of day, coalesce(amount, 0) and is now" in message


def test_stored_quarantine_can_be_replayed(yard, update, monkeypatch):
    monkeypatch.setenv("LEAST_AMOUNT", "0")
    done = yard.cli("replay", yard.folder / "pipeline.py", "silver.replayed")
    assert "1 of 1 rows were released" in done.stdout
    assert yard.rows("silver.replayed", "id") == [1, 1, 2, 3]


def test_a_withdrawn_file_stays_out_of_a_full_refresh(yard, update):
    update(full_refresh=["bronze.orders"])
    assert yard.rows("silver.orders", "id") == [1, 1, 2, 3]


@pytest.mark.parametrize("update", [HERE / "format_2.tar.xz"], indirect=True, ids=["format 2"])
def test_a_stored_file_whose_rows_name_their_delivery_is_withdrawn_exactly(yard, update):
    before = yard.rows("silver.orders")
    assert yard.cli("withdraw", yard.folder / "pipeline.py", "bronze.orders", "1.csv").exit_code == 0
    assert not any("1.csv" in path for path in yard.rows("bronze.orders", "source_file_path"))
    assert len(yard.rows("silver.orders")) < len(before)


@pytest.mark.parametrize("update", [HERE / "format_1.tar.xz"], indirect=True, ids=["format 1"])
def test_a_new_file_is_withdrawn_exactly_and_a_stored_one_by_a_rebuild(yard, update):
    def withdraw(*arguments):
        return yard.cli("withdraw", yard.folder / "pipeline.py", "bronze.orders", *arguments)

    if time.time() < max(path.stat().st_mtime for path in yard.lake.rglob("*.parquet")) + 2 * 3600:
        pytest.skip("by this machine's clock, the stored rows are not older than the new file")
    before = [yard.rows(name) for name in ("silver.orders", "silver.latest", "silver.history")]
    yard.land("orders/3.csv", HEADER + "2;a;40;2026-01-09\n")
    update()
    assert withdraw("3.csv").exit_code == 0
    assert [yard.rows(name) for name in ("silver.orders", "silver.latest", "silver.history")] == before
    assert "silver.orders: some of its rows cannot be traced" in withdraw("1.csv").stderr
    assert withdraw("1.csv", "--rebuild").exit_code == 0
    assert not any("1.csv" in path for path in yard.rows("bronze.orders", "source_file_path"))
    assert len(yard.rows("silver.orders")) < len(before[0])


def test_stored_quarantine_can_be_fixed_and_dismissed(yard, update):
    def decide(command, table, where, *more):
        done = yard.cli(command, yard.folder / "pipeline.py", table, "--where", where, "--reason", "r", *more)
        assert done.exit_code == 0, done.output

    decide("dismiss", "bronze.orders", "TRUE")
    decide("fix", "silver.replayed", "id = 1", "--set", "amount=8")
    assert (1, 8) in yard.rows("silver.replayed", "id amount")
    decide("fix", "silver.orders", "amount = 'many'", "--set", "amount=44")
    for rebuilt in ([], ["bronze.orders"]):
        update(full_refresh=rebuilt)
        assert (4, 44) in yard.rows("silver.latest", "id amount")
        assert all(yard.rows("bronze.orders_quarantine", "_dismissed_at"))


def test_rows_that_did_not_record_their_warnings_are_uncounted_until_a_full_refresh(yard, update):
    def small():
        run = yard.context(*tables_in(yard), timezone="Europe/Oslo")
        status = status_of(run.lake, run.pipeline.find("silver.orders"))
        return {"warned": status.of_rule("small").warned, "uncounted": status.uncounted("small")}

    yard.land("orders/3.csv", HEADER + "2;a;400;2026-01-09\n")
    update()
    assert small() == {"warned": 1, "uncounted": 4}
    update(full_refresh=["silver.orders"])
    assert small() == {"warned": 1, "uncounted": 0}
