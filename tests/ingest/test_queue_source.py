"""A source that is not files: an in-memory queue, which is defined in this file alone."""

import ast
import datetime as dt
import json

import pytest

import medallion_assets as ma
from faults import crash_before_step, steps_to_interrupt
from harness import ROOT, Yard, failed, silver
from medallion_assets.catalog.profiles.view import profiles_of
from medallion_assets.catalog.state import state_of
from medallion_assets.ingest.sources.source import SourceBacklog, SourceReader
from medallion_assets.model.run import RefreshRequest
from medallion_assets.service.backlog import backlog_of
from medallion_assets.service.browsing.browser import Browser
from medallion_assets.service.checking.check import check_pipeline
from medallion_assets.service.status import status_of
from medallion_resources.sources.settings import SourceSettings
from queue_records import MalformedRecord, Record, sample_records, stage_records
from serving import served

SENT_AT = dt.datetime(2026, 3, 15, tzinfo=dt.UTC)
UNDECODABLE = b"{not json"


class Queue(SourceSettings, SourceReader):
    """Messages of JSON in a list. The offset is `{"next": n}`, where n is the index of the first unread message."""

    path = "queue://orders"

    def __init__(self):
        self.messages = []

    def send(self, *order_ids):
        self.messages += [json.dumps({"Order Id": each}).encode() for each in order_ids]

    def definition(self):
        return {"path": self.path}

    def read(self, load):
        return stage_records(load, self._records_from(load.offset), offset={"next": len(self.messages)})

    def backlog(self, lake, node, state):
        start, end = self._start(state.loads.offset), len(self.messages)
        return SourceBacklog(detail=f"{start} {end}", rows=end - start)

    def sample(self, loads):
        return sample_records(loads, self._records_from(loads.offset))

    def _start(self, offset):
        return offset["next"] if offset else 0

    def _records_from(self, offset):
        return [self._decode(index) for index in range(self._start(offset), len(self.messages))]

    def _decode(self, index):
        address, message = f"{self.path}/{index}", self.messages[index]
        try:
            return Record(address, SENT_AT, json.loads(message))
        except ValueError:
            return MalformedRecord(address, SENT_AT, message.decode(errors="replace"), "it is not JSON")


@pytest.fixture
def queue():
    return Queue()


@pytest.fixture
def raw(queue):
    return ma.bronze("raw", queue)


def backlog(yard, table):
    run = yard.context(table)
    return backlog_of(run.lake, run.pipeline.nodes[table.name], RefreshRequest(run.engine))


def stored_table(yard, table):
    return yard.context(table).lake.open(table.name)


def test_each_message_reaches_bronze_and_silver_once_over_several_runs(yard, queue, raw):
    clean = silver(raw)
    for order_ids in (["1", "2"], [], ["3"], ["3", "4"]):
        queue.send(*order_ids)
        outcomes = yard.update(clean)
        assert outcomes["bronze.raw"].rows_written == len(order_ids)
    assert yard.rows("bronze.raw", "order_id") == ["1", "2", "3", "3", "4"]
    assert yard.rows("silver.clean", "order_id") == ["1", "2", "3", "3", "4"]


def test_each_load_is_a_delivery_with_a_profile(yard, queue, raw):
    clean = silver(raw)
    for order_ids in (["1", "2"], ["3"]):
        queue.send(*order_ids)
        yard.update(clean)
    profiles = profiles_of(yard.context(clean).lake, "silver.clean")
    assert {each.delivery: each.rows for each in profiles} == {"load 1 of bronze.raw": 2, "load 2 of bronze.raw": 1}


def test_the_offset_is_committed_with_the_rows(yard, queue, raw):
    queue.send("1", "2")
    yard.update(raw)
    assert state_of(stored_table(yard, raw)).loads.offset == {"next": 2}


def test_a_run_with_no_new_message_commits_nothing(yard, queue, raw):
    queue.send("1")
    yard.update(raw)
    versions = yard.versions()
    assert yard.update(raw)["bronze.raw"].status == "unchanged"
    assert yard.versions() == versions


def test_a_crash_before_or_after_the_commit_neither_loses_nor_repeats_a_message(tmp_path, queue, raw):
    def yard_with_a_backlog(name):
        yard = Yard(tmp_path / name)
        queue.messages.clear()
        queue.send("1")
        yard.update(raw)
        queue.send("2", "3")
        queue.messages.append(UNDECODABLE)
        return yard

    steps = steps_to_interrupt(yard_with_a_backlog("uninterrupted"), lambda yard: yard.update(raw))
    left_by_crashes = set()
    for step in steps:
        yard = yard_with_a_backlog(f"crash-{step}")
        with crash_before_step(step):
            yard.update(raw)
        left_by_crashes.add(tuple(yard.rows("bronze.raw", "order_id")))
        queue.send("4")
        yard.update(silver(raw))
        assert yard.rows("bronze.raw", "order_id") == ["1", "2", "3", "4"]
        assert yard.rows("silver.clean", "order_id") == ["1", "2", "3", "4"]
        assert yard.rows("bronze.raw_quarantine", "raw_text") == ["{not json"]
    assert left_by_crashes == {("1",), ("1", "2", "3")}


def test_an_undecodable_message_goes_to_quarantine_once(yard, queue, raw):
    queue.send("1")
    queue.messages.append(UNDECODABLE)
    outcome = yard.update(raw)["bronze.raw"]
    yard.update(raw)
    assert failed(outcome) == {"well_formed": 1}
    assert yard.rows("bronze.raw", "order_id") == ["1"]
    (record,) = yard.rows("bronze.raw_quarantine")
    assert record["source_file_path"] == "queue://orders/1"
    assert record["raw_text"] == "{not json"
    assert record["reason"] == "it is not JSON"
    run = yard.context(raw)
    assert status_of(run.lake, run.pipeline.nodes["bronze.raw"]).held == 1


def test_a_failed_check_leaves_the_offset_where_it_was(yard, queue, raw):
    queue.on_malformed = "fail"
    queue.send("1")
    yard.update(raw)
    queue.send("2")
    queue.messages.append(UNDECODABLE)
    assert "failed the check 'well_formed' for 1 of 2 records" in yard.failure(raw).message
    assert yard.rows("bronze.raw", "order_id") == ["1"]
    assert backlog(yard, raw).rows == 2


def test_the_backlog_counts_the_unread_messages(yard, queue, raw):
    assert not backlog(yard, raw)
    queue.send("1", "2")
    first = backlog(yard, raw)
    assert first.rows == 2
    yard.update(raw)
    assert not backlog(yard, raw)
    queue.send("3", "4")
    second = backlog(yard, raw)
    assert second.rows == 2
    assert second.detail != first.detail, "a sensor would take this for work that it has launched"


@pytest.mark.parametrize(("column", "is_known"), [("order_id", True), ("customer", False)])
def test_check_knows_the_columns_of_waiting_messages(yard, queue, raw, column, is_known):
    queue.send("1")
    run = yard.context(silver(raw, transform=lambda rows: rows.select(column)))
    findings = {each.table: each for each in check_pipeline(run.pipeline, run.lake, run.engine)}
    assert findings["silver.clean"].unchecked is None
    assert (findings["silver.clean"].error is None) == is_known


def test_a_full_refresh_reads_from_the_start_and_keeps_erased_rows_out(yard, queue, raw):
    clean = silver(raw)
    queue.send("1", "2")
    yard.update(clean)
    yard.recover([clean], "erase", "bronze.raw", where="order_id = '2'")
    assert yard.rows("silver.clean", "order_id") == ["1"]
    queue.send("3")
    yard.update(clean, full_refresh=["bronze.raw"])
    assert yard.rows("bronze.raw", "order_id") == ["1", "3"]
    assert yard.rows("silver.clean", "order_id") == ["1", "3"]


def test_a_full_refresh_gives_the_rows_the_same_ids_and_keeps_their_decisions(yard, queue, raw):
    clean = silver(raw, ma.expect_or_drop("is_first", "order_id = '1'"))
    for order_id in ("2", "3", "4"):
        queue.send(order_id)
        yard.update(clean)
    yard.recover([clean], "fix", "silver.clean", where="order_id = '3'", assignments=["order_id='1'"])
    yard.recover([clean], "dismiss", "silver.clean", where="order_id = '4'")
    held, _, dismissed = yard.rows("silver.clean_quarantine", "order_id _row_id _dismissed_at")
    yard.update(clean, full_refresh=["bronze.raw"])
    assert yard.rows("silver.clean_quarantine", "order_id _row_id _dismissed_at") == [held, dismissed]
    assert yard.rows("silver.clean", "order_id") == ["1"]


def test_a_withdrawal_is_refused(yard, queue, raw):
    queue.send("1")
    yard.update(raw)
    outcome = yard.withdraw(raw, "queue://orders/0")
    assert outcome.status == "failed"
    assert "Only a file can be withdrawn" in outcome.message


def test_a_fix_is_refused_if_the_source_cannot_read_corrected_records(yard, queue, raw):
    queue.send("1")
    queue.messages.append(UNDECODABLE)
    yard.update(raw)
    outcome = yard.recover([raw], "fix", "bronze.raw", where="TRUE", assignments=["raw_text = '{}'"])["bronze.raw"]
    assert outcome.status == "failed"
    assert "cannot read corrected records" in outcome.message


def test_it_runs_through_dagster(yard, queue, raw):
    queue.send("1", "2")
    yard.run(silver(raw))
    assert yard.rows("silver.clean", "order_id") == ["1", "2"]


def test_the_stored_state_of_a_file_source_has_no_offset(yard):
    yard.load("id\n1\n")
    table = stored_table(yard, yard.bronze())
    assert "offset" not in table.manifest.content_if_known(table.manifest.format, table.name)["loads"]


@pytest.mark.parametrize("module", ["bronze", "sources/source", "sources/reloads"])
def test_the_ingest_step_imports_nothing_of_the_file_source(module):
    tree = ast.parse((ROOT / "medallion_assets" / "ingest" / f"{module}.py").read_text(encoding="utf-8"))
    imported = [
        f"{node.module}.{name.name}" for node in tree.body if isinstance(node, ast.ImportFrom) for name in node.names
    ]
    file_modules = ("sources.file", "sources.formats", "ingest.files", "ingest.readers")
    assert [name for name in imported if any(part in name for part in file_modules)] == []


def test_a_quarantined_message_is_shown_with_its_address_and_no_line(yard, queue, raw):
    table = silver(raw, ma.expect_or_drop("known", "order_id <> 'x'"))
    queue.send("a", "x")
    queue.messages.append(UNDECODABLE)
    yard.update(table)
    run = yard.context(table)
    rows = [row for node in run.pipeline.nodes.values() for row in Browser(run.lake).rows(node).items]
    assert [(row.file, row.line) for row in rows] == [("queue://orders/2", None), ("queue://orders/1", None)]
    assert [row.id for row in rows] == [
        *yard.rows("bronze.raw_quarantine", "_row_id"),
        *yard.rows("silver.clean_quarantine", "_row_id"),
    ]


def test_the_quarantine_page_names_each_message_and_offers_no_files_to_choose(yard, queue, raw):
    table = silver(raw, ma.expect_or_drop("known", "order_id <> 'x'"))
    queue.send("x", "x")
    yard.update(table)
    with served(yard, table) as client:
        page = client.get("/tables/silver.clean/quarantine").text
    assert ">queue://orders/1</a>" in page
    assert "<select" not in page
