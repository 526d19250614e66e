"""A lake with fixes, a dismissal, an erasure, a withdrawal, snapshots and groups opens whole, and goes on.

Release 0.2.0 wrote the archive, through `write_corrected_lake.sh`.
"""

import json
import re
import runpy
import shutil
import tarfile
from pathlib import Path

import pytest

from harness import ENGINE, failed
from planted import files_with

HERE = Path(__file__).parent
# Row 7 is fixed, row 11 was malformed and is fixed, 8 is dismissed, 9 is held, 10 is erased, and 12 is withdrawn.
PAYMENTS = [1, 2, 3, 4, 5, 6, 7, 11]


@pytest.fixture
def update(yard):
    """Unpacks the stored lake in the yard, and gives a function that brings it up to date."""
    shutil.copytree(HERE / "corrected", yard.folder, dirs_exist_ok=True)
    with tarfile.open(HERE / "corrected_format_2.tar.xz") as archive:
        archive.extractall(yard.folder, filter="data")
    return lambda **settings: yard.update(*runpy.run_path(str(yard.folder / "pipeline.py"))["tables"], **settings)


def payments(yard):
    return sorted(yard.rows("silver.payments", "id"))


def command(yard, name, *arguments):
    done = yard.cli(name, yard.folder / "pipeline.py", *arguments)
    assert done.exit_code == 0, done.output
    return done.stdout


def test_with_nothing_new_no_incremental_table_is_updated_or_warns(yard, update):
    outcomes = update()
    del outcomes["gold.daily"]  # Another engine than the one that wrote it recomputes it.
    assert {outcome.status for outcome in outcomes.values()} == {"unchanged"}
    assert not any(map(failed, outcomes.values()))
    assert payments(yard) == PAYMENTS


def test_status_counts_the_stored_decisions(yard, update):
    status = json.loads(command(yard, "status", "--json"))["tables"]["silver.payments"]
    assert status["held"] == 1
    assert status["released"] == 1
    assert status["dismissed"] == 1


def test_every_decision_outlives_a_full_refresh(yard, update):
    update(full_refresh=["bronze.payments"])
    assert payments(yard) == PAYMENTS
    quarantine = yard.rows("silver.payments_quarantine", "id _dismissed_at")
    assert [row_id for row_id, dismissed_at in quarantine if dismissed_at] == ["8"]
    assert files_with("erased-payer", yard.lake) == []


def test_a_stored_erasure_keeps_its_row_out_of_another_table(yard, update):
    yard.land("copies/renamed.csv", (yard.folder / "landing/payments/2.csv").read_text())
    assert yard.update(yard.bronze("copies"))["bronze.copies"].rows_skipped == 1
    assert files_with("erased-payer", yard.lake) == []


def test_after_a_drop_no_stored_decision_reaches_another_row(yard, update):
    yard.sql("DROP TABLE bronze.payments PURGE")
    outcomes = update(full_refresh=["silver.payments"], may_fail=True)
    assert [Path(each.file).name for each in outcomes["bronze.payments"].held_back_files] == ["wrong.csv"]
    assert "would lose fixes or dismissals (2)" in outcomes["silver.payments"].message


def test_a_new_decision_about_a_stored_row_outlives_a_drop(yard, update):
    for name in ("fix", "dismiss"):
        command(yard, name, "silver.payments", "--undo", "--where", "TRUE", "--reason", "a test")
    command(yard, "fix", "silver.payments", "--where", "id = '9'", "--set", "amount=9", "--reason", "a test")
    yard.sql("DROP TABLE bronze.payments PURGE")
    update(full_refresh=["silver.payments"])
    assert 9 in payments(yard)


def test_a_sheet_with_old_ids_is_refused_once_the_rows_have_new_ones(yard, update):
    sheet = yard.folder / "held.csv"
    command(yard, "fix", "silver.payments", "--export", sheet)
    update(full_refresh=["silver.payments"])
    refused = yard.cli("fix", yard.folder / "pipeline.py", "silver.payments", "--from", sheet, "--reason", "a test")
    assert "has row ids of an earlier release" in " ".join(refused.output.split())


def test_a_stored_fix_can_be_undone(yard, update):
    command(yard, "fix", "silver.payments", "--undo", "--where", "id = '7'", "--reason", "a test")
    assert payments(yard) == [1, 2, 3, 4, 5, 6, 11]


def test_a_stored_withdrawal_can_be_undone(yard, update):
    command(yard, "withdraw", "bronze.payments", "wrong.csv", "--undo")
    assert payments(yard) == [*PAYMENTS, 12]


@pytest.mark.skipif(ENGINE != "sail", reason="Sail wrote the lake, and another engine recomputes gold in full")
def test_gold_goes_on_by_its_stored_groups(yard, update):
    yard.land("payments/3.csv", "id,payer,amount,day\n13,cy,5,2026-01-02\n")
    assert update()["gold.daily"].refresh == "incremental"
    assert [amount for _, amount in yard.rows("gold.daily", "day amount")] == [17, 15, 10, 10, 10, 21]


def test_the_next_snapshot_is_compared_with_the_stored_ones(yard, update):
    yard.land("members/3.csv", "id,town,day\n1,Voss,3\n")
    update()
    assert yard.rows("silver.members", "id town __START_AT __END_AT") == [
        (1, "Moss", 1, 2),
        (1, "Voss", 2, None),
        (2, "Oslo", 1, 3),
        (3, "Alta", 1, 2),
    ]


def test_the_lakeflow_project_reads_only_its_new_rows(yard, update):
    yard.land("visits/2.json", '{"visitor": "ann", "pages": 4}\n')
    outcomes = update()
    assert outcomes["web.visits"].rows_read == 1
    assert not failed(outcomes["web.visits"])
    assert yard.rows("web.visitors", "visitor pages") == [("ann", 4)]


def test_a_stored_bronze_table_can_be_renamed_in_the_run_that_migrates_it(yard, update):
    pipeline = yard.folder / "pipeline.py"
    yard.write("pipeline.py", pipeline.read_text().replace('ma.bronze("payments",', 'ma.bronze("landed",'))
    assert "renamed_from='bronze.payments'" in yard.cli("check", pipeline).output

    yard.write(
        "pipeline.py", re.sub(r'(ma.bronze\("landed",.*)\)', r'\1, renamed_from="payments")', pipeline.read_text())
    )
    assert "renames bronze.payments to bronze.landed" in command(yard, "status")
    assert update()["silver.payments"].status == "unchanged"
    update(full_refresh=["bronze.landed"])
    assert payments(yard) == PAYMENTS
