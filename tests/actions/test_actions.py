"""Each action that a steward can take at the desk: its preview, its result and its undo."""

import pytest

import medallion_assets as ma
from deliveries import FIRST_NEW_DAY, flights, land_day, land_history
from medallion_assets.catalog.decision_counts import decision_counts
from medallion_assets.service.actions.requests import (
    AcceptFiles,
    ApplySheet,
    DismissRows,
    EraseSources,
    EraseValue,
    FixRows,
    ReplayRows,
    WithdrawFile,
)
from medallion_assets.service.browsing.results import RowFilter
from medallion_quality.errors import DefinitionError
from medallion_quality.masking import MASK
from recovering import at_least, total
from stewards import WAIT, Steward, clean, steward_of

ODD_TEXT = 'O\'Neil \\n "${x}" `; -- é'


def test_a_preview_says_what_will_come_of_the_rows_and_changes_nothing(yard):
    table = clean(yard, ma.expect_or_drop("known", "town <> 'Nowhere'"))
    gold = ma.expect_or_fail("small", "n < 50")(total(table))
    kari = steward_of(yard, gold, rows="ok,Moss,10\na,Oslo,1\nb,Nowhere,2\n")
    before = yard.versions()
    action = kari.preview(FixRows(RowFilter(cause="big"), {"n": "70"}))
    assert action.title == "Change n in 2 rows"
    assert [row.cells[0].value for row in action.rows.items] == ["a", "b"]
    assert list(action.new_values.values()) == [{"n": "70"}, {"n": "70"}]
    assert action.effect.released == 1
    assert [(each.rule.name, each.rows) for each in action.effect.still_broken] == [("known", 1)]
    assert [rule.name for rule in action.steps[1].blocked_by] == ["small"]
    assert yard.versions() == before


@pytest.mark.on_spark
def test_a_new_value_is_text_and_never_sql(yard):
    kari = steward_of(yard)
    kari.do(FixRows(kari.ids("a"), {"town": ODD_TEXT, "n": "11"}))
    kari.do(FixRows(kari.ids("b"), {"town": None, "n": "12"}))
    assert yard.rows("silver.clean", "id town n") == [("a", ODD_TEXT, 11), ("b", None, 12), ("ok", "Moss", 10)]


def test_an_undo_takes_back_one_fix_and_leaves_the_earlier_one(yard):
    kari = steward_of(yard)
    row = kari.ids("a")
    first, second = kari.do(FixRows(row, {"town": "Hell"})), kari.do(FixRows(row, {"n": "11", "town": "Bø"}))
    assert "after that, kari fixed 1 row" in kari.preview_undo(first).problem
    kari.undo(second)
    assert yard.rows("silver.clean", "id") == ["ok"]
    assert kari.held()["a"] == {"id": "a", "town": "Hell", "n": "1"}
    assert decision_counts(kari.project.lake(), kari.table().node).fixed == 1
    assert "kari undid the fix of 1 row" in kari.preview_undo(second).problem
    kari.undo(first)
    assert kari.held()["a"]["town"] == "Oslo"


def test_a_fix_of_a_recomputed_table_counts_its_own_rows(yard):
    table = ma.expect_or_drop("big", "n >= 10")(
        ma.gold(inputs=[at_least(yard, 0)], name="top")(lambda rows: rows.select("id", "n"))
    )
    kari = steward_of(yard, table)
    effect = kari.preview(FixRows(kari.ids("a", table="gold.top"), {"n": "3"}), "gold.top").effect
    assert effect.still_held == 1
    assert kari.do(FixRows(kari.ids("a", table="gold.top"), {"n": "30"}), "gold.top").effect.released == 1


def test_an_older_dismissal_is_undone_without_a_later_one(yard):
    kari = steward_of(yard)
    first = kari.do(DismissRows(kari.ids("a")))
    kari.do(DismissRows(RowFilter()))
    with pytest.raises(DefinitionError, match="0 have been released and 2 dismissed"):
        kari.preview(DismissRows(RowFilter()))
    kari.undo(first)
    assert list(kari.held()) == ["a"]


def test_a_replay_is_of_the_rows_in_its_preview(yard):
    steward_of(yard, at_least(yard, 10))
    relaxed = at_least(yard, 2)
    kari = Steward(yard, total(relaxed))
    action = kari.preview(ReplayRows())
    assert action.effect.released == 1
    assert action.effect.still_held == 1
    yard.land("raw/b.csv", "id,town,n\nc,Oslo,3\n")
    yard.update(at_least(yard, 10))
    assert kari.confirm(action).stage == "done"
    assert list(kari.held()) == ["a", "c"]
    assert yard.rows("gold.total", "n") == [12]


def test_a_file_is_withdrawn_and_brought_back(yard):
    kari = steward_of(yard)
    action = kari.do(WithdrawFile("a.csv"), "bronze.raw")
    assert action.effect.rows == 3
    assert yard.rows("silver.clean") == []
    kari.undo(action)
    assert yard.rows("silver.clean", "id") == ["ok"]


def test_an_anomaly_is_accepted_and_that_is_undone(yard):
    table = flights(yard, ma.expect_stable(on_violation="fail"))
    land_history(yard)
    yard.update(table)
    file = land_day(yard, FIRST_NEW_DAY, distance_unit=1609)
    yard.failure(table)
    kari = Steward(yard, table)
    action = kari.do(AcceptFiles((file,)), "silver.flights")
    assert action.steps[0].rows_written > 0
    assert "took back the acceptance" in kari.undo(action).steps[0].message


def test_an_uploaded_sheet_is_applied(yard):
    kari = steward_of(yard)
    action = kari.do(ApplySheet("mine.csv", f"_row_id,n\n{kari.ids('a')[0]},11\n".encode()))
    assert action.effect.released == 1
    assert yard.rows("silver.clean", "id") == ["a", "ok"]


@pytest.mark.on_spark
def test_an_erasure_lists_its_rows_and_asks_about_malformed_records(yard):
    quoted = '"' + ODD_TEXT.replace('"', '""') + '"'
    kari = steward_of(yard, rows=f"ok,Moss,10\na,{quoted},11\nm,{quoted},1,more\n")
    refused = kari.preview(EraseValue("town", ODD_TEXT), "bronze.raw")
    assert refused.stage == "refused"
    action = kari.desk.action(kari.desk.choose(refused.id, 0, "kari").id, WAIT)
    assert action.erased_rows.total == 2
    assert action.erased_rows.items[0].values["town"] == ODD_TEXT
    assert kari.confirm(action).stage == "done"
    assert yard.rows("silver.clean", "id") == ["ok"]
    assert kari.held("bronze.raw") == {}


def test_the_desk_keeps_no_erased_value(yard):
    kari = steward_of(yard, rows="ok,Moss,10\na,Secret,1\nb,Oslo,2\n")
    fixed = kari.do(FixRows(kari.ids("a"), {"n": "2"}))
    waiting = kari.preview(DismissRows(kari.ids("a")))
    erased = kari.do(EraseSources(kari.ids("a")))
    assert yard.rows("bronze.raw", "id") == ["b", "ok"]
    assert kari.desk.confirm(waiting.id, "late", "kari").stage == "cancelled"
    assert "Secret" in repr(fixed)
    assert "Secret" not in repr([kari.desk.action(each.id) for each in (fixed, waiting, erased)])


def test_an_edit_does_not_tell_that_a_masked_value_was_guessed(yard):
    steward = steward_of(yard, clean(yard, sensitive=["town"]))
    assert steward.preview(FixRows(steward.ids("a"), {"town": "Oslo"})).effect.rows == 1


def test_a_preview_masks_sensitive_values(yard):
    kari = steward_of(yard, clean(yard, sensitive=["town"]))
    fix = kari.preview(FixRows(kari.ids("a"), {"town": "Hamar"}))
    erasure = kari.preview(EraseValue("id", "a"), "bronze.raw")
    assert list(fix.new_values.values()) == [{"town": MASK}]
    assert erasure.erased_rows.items[0].values["town"] == MASK
    assert "Oslo" not in repr([fix, erasure])
    with pytest.raises(DefinitionError, match="stands for a masked value"):
        kari.preview(FixRows(kari.ids("a"), {"town": f"{MASK}o"}))
