"""One decision is made once, whoever else works on the table, and whatever goes wrong."""

import threading
from concurrent.futures import ThreadPoolExecutor

import dagster as dg

from faults import as_another_process
from medallion_assets.corrections import dismiss
from medallion_assets.orchestration.jobs.run_log import DECIDED_BY_TAG
from medallion_assets.service.actions import desk
from medallion_assets.service.actions.requests import DismissRows, EraseValue, FixRows, WithdrawFile
from medallion_assets.service.browsing.results import RowFilter
from stewards import WAIT, Steward, clean, steward_of


def decisions(yard):
    return yard.rows("silver.clean_fixes", "action decided_by")


def before_first_commit(monkeypatch, interfere):
    """Have `interfere` run when a dismissal has made its tests, and is about to commit."""
    commit_change = dismiss.commit_change

    def commit_later(*arguments):
        monkeypatch.setattr(dismiss, "commit_change", commit_change)
        with as_another_process():
            interfere()
        return commit_change(*arguments)

    monkeypatch.setattr(dismiss, "commit_change", commit_later)


def test_a_double_click_is_one_decision(yard):
    kari = steward_of(yard)
    action = kari.preview(DismissRows(kari.ids("a")))
    with ThreadPoolExecutor(4) as clicks:
        list(clicks.map(lambda _: kari.desk.confirm(action.id, "a test", "kari"), range(4)))
    assert kari.desk.action(action.id, WAIT).stage == "done"
    assert kari.desk.confirm(action.id, "again", "ola").confirmed_by == "kari"
    assert decisions(yard) == [("dismiss", "kari")]


def test_the_second_steward_is_told_who_was_first(yard):
    kari, ola = steward_of(yard), Steward(yard, clean(yard), name="ola")
    row = kari.ids("a")
    late = kari.preview(FixRows(RowFilter(), {"n": "11"}))
    ola.do(DismissRows(row))
    assert "since the preview, ola dismissed 1 row at 20" in kari.confirm(late).problem
    assert "no longer held. ola dismissed 1 row" in kari.preview(DismissRows(row)).problem
    assert decisions(yard) == [("dismiss", "ola")]


def test_a_command_that_commits_just_before_the_steward_wins(yard, monkeypatch):
    kari = steward_of(yard)
    action = kari.preview(DismissRows(kari.ids("a")))
    fix = {"where": "id = 'a'", "assignments": ["n=2"], "by": "ola"}
    before_first_commit(monkeypatch, lambda: yard.recover([clean(yard)], "fix", "silver.clean", **fix))
    assert "ola fixed 1 row" in kari.confirm(action).problem
    assert decisions(yard) == [("fix", "ola")]


def test_rows_that_a_run_adds_meanwhile_are_left_alone(yard, monkeypatch):
    kari = steward_of(yard)
    action = kari.preview(DismissRows(RowFilter()))
    yard.land("raw/b.csv", "id,town,n\nc,Oslo,3\n")
    before_first_commit(monkeypatch, lambda: yard.update(clean(yard)))
    assert kari.confirm(action).stage == "done"
    assert list(kari.held()) == ["c"]


def test_an_undo_waits_for_a_run_that_is_catching_up(yard):
    kari = steward_of(yard)
    undo, perform = kari.preview_undo(kari.do(FixRows(kari.ids("a"), {"n": "11"}))), kari.perform
    yard.load("id,town,n\nc,Oslo,30\n", "b.csv")

    def perform_and_catch_up(*arguments):
        performed = perform(*arguments)
        yard.update(clean(yard))
        return performed

    kari.perform = perform_and_catch_up
    assert kari.confirm(undo).stage == "done"
    assert yard.rows("silver.clean", "id") == ["c", "ok"]


def test_an_erasure_takes_no_row_that_its_preview_lacked(yard):
    kari = steward_of(yard)
    action = kari.preview(EraseValue("town", "Oslo"), "bronze.raw")
    yard.load("id,town,n\nc,Oslo,3\n", "b.csv")
    assert "match now than in the preview" in kari.confirm(action).problem
    assert len(yard.rows("bronze.raw")) == 4


def test_a_steward_is_told_who_has_withdrawn_the_file(yard):
    kari = steward_of(yard)
    row, action = kari.ids("a"), kari.preview(WithdrawFile("a.csv"), "bronze.raw")
    yard.recover([clean(yard)], "withdraw", "bronze.raw", file="a.csv", by="ola")
    assert "since the preview, ola withdrew" in kari.confirm(action).problem
    assert "no longer held. ola withdrew" in kari.preview(DismissRows(row)).problem


def test_the_worker_outlives_a_failure_and_ends_confirmed_work_before_it_stops(yard):
    kari = steward_of(yard)
    perform, may_go_on = kari.perform, threading.Event()
    kari.perform = lambda *_: 1 / 0
    assert "ZeroDivisionError" in kari.preview(DismissRows(RowFilter())).problem
    kari.perform = perform
    action = kari.preview(DismissRows(RowFilter()))
    kari.perform = lambda *arguments: may_go_on.wait(WAIT) and perform(*arguments)
    kari.desk.confirm(action.id, "a test", "kari")
    threading.Timer(0.05, may_go_on.set).start()
    kari.desk.close()
    assert kari.held() == {}


def test_the_oldest_action_is_forgotten(yard, monkeypatch):
    monkeypatch.setattr(desk, "MOST_REMEMBERED", 1)
    kari = steward_of(yard)
    first, second = (kari.preview(DismissRows(("no-such-row",))) for _ in range(2))
    assert kari.desk.action(first.id) is None
    assert kari.desk.action(second.id) == second


def test_dagster_records_the_steward_and_no_typed_value(yard, daemon, monkeypatch):
    monkeypatch.setenv("DAGSTER_HOME", daemon.instance.root_directory)
    kari = steward_of(yard)
    row = kari.ids("a")
    kari.do(FixRows(row, {"town": "Hamar", "n": "11"}))
    with dg.DagsterInstance.get() as instance:
        run = instance.get_runs()[0]
        assert run.tags[DECIDED_BY_TAG] == "kari"
        assert row[0] not in repr(run.run_config)
        assert "Hamar" not in repr([run, instance.all_logs(run.run_id)])
