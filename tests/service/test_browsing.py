"""Browsing quarantines and the history of decisions, on real lakes."""

import re
import time

import pytest
from pyspark.sql import functions as F

import medallion_assets as ma
from faults import before_each_step
from harness import silver
from medallion_assets.service.browsing import cache
from medallion_assets.service.browsing.browser import Browser
from medallion_assets.service.browsing.results import ChangedValue, FileGroup, Page, Paging, RowFilter
from medallion_assets.service.browsing.stored import RowGroup
from medallion_quality.errors import DefinitionError
from medallion_quality.masking import MASK
from medallion_resources.errors import DamagedTable
from recovering import at_least, done
from stored_lakes import tables_in, unpack

ANY_STATUS = RowFilter(status=None)


def browse(yard, *tables, name="silver.clean", **settings):
    """A browser with a lake of its own, as another process has, and the node of this name."""
    run = yard.context(*tables)
    return Browser(run.lake, **settings), run.pipeline.nodes[name]


def cell(row, column):
    return next(each for each in row.cells if each.column == column)


def values(page, column="id"):
    return [cell(row, column).value for row in page.items]


def marked(row):
    return {each.column: [rule.name for rule in each.broke] for each in row.cells if each.broke}


def groups(cause):
    return [(dict(group.cells), group.rows) for group in cause.values.items]


@pytest.fixture(scope="module")
def people(new_yard):
    """Two updates. The query makes `n` of `amount`, and `email` is sensitive."""
    yard = new_yard()
    yard.table = silver(
        yard.bronze(),
        ma.expect_or_drop("big", "n >= 10"),
        ma.expect_or_drop("has_at", "email LIKE '%@%'"),
        transform=lambda rows: rows.select("id", "email", F.col("amount").alias("n")),
        schema="id STRING, email STRING, n INT",
        sensitive=["email"],
    )
    yard.land("raw/a.csv", "id,email,amount\nok,k@x,10\na,a@x,1\nb,secret-b,1\nc,secret-c,20\nm,secret@x,1,more\n")
    yard.update(yard.table)
    yard.land("raw/b.csv", 'id,email,amount\nd,d@x,1\nEve,e@x,2\nf,f@x,"t""e\\n\n!"\n')
    yard.update(yard.table)
    return yard


@pytest.fixture
def looking(people, no_engine):
    browser, node = browse(people, people.table)
    no_engine()
    return browser, node


def test_held_rows_are_grouped_by_cause_and_by_offending_value(looking):
    browser, node = looking
    big = browser.causes(node)[0]
    assert big.rule.words == "n must be at least 10, and must not be empty"
    assert groups(big)[:2] == [({"amount": "1"}, 3), ({"amount": "2"}, 1)]


def test_the_key_of_each_group_selects_exactly_its_rows(looking):
    browser, node = looking
    causes = {cause.rule.name: cause for cause in browser.causes(node)}
    assert groups(causes["n_type"]) == [({"amount": 't"e\\n\n!'}, 1)]
    for name, cause in causes.items():
        for group in cause.values.items:
            where = RowFilter(cause=name, value=group.key)
            assert len(browser.row_ids(node, where)) == group.rows
            assert browser.row_ids(node, where) == tuple(row.id for row in browser.rows(node, where).items)


def test_a_row_marks_its_bad_cells_and_names_its_file_and_line(looking):
    browser, node = looking
    row = browser.rows(node).items[1]
    assert marked(row) == {"email": ["has_at"], "amount": ["big"]}
    assert row.file.endswith("a.csv")
    assert row.line == 4


def test_pages_follow_each_other_across_files(looking):
    browser, node = looking
    pages = [browser.rows(node, paging=Paging(offset, 2)) for offset in (0, 2, 4, 6)]
    assert [values(page) for page in pages] == [["a", "b"], ["c", "d"], ["Eve", "f"], []]
    assert {page.total for page in pages} == {6}


def test_rows_are_found_by_file_and_by_text_in_any_case(looking):
    browser, node = looking
    file = browser.rows(node).items[-1].file
    assert FileGroup(file, 3) in browser.files(node).items
    assert values(browser.rows(node, RowFilter(file=file))) == ["d", "Eve", "f"]
    assert values(browser.rows(node, RowFilter(search="eVE"))) == ["Eve"]


def test_neither_rows_nor_groups_nor_search_give_a_sensitive_value_away(looking):
    browser, node = looking
    (has_at,) = browser.causes(node, RowFilter(cause="has_at"))
    assert groups(has_at) == [({"email": MASK}, 2)]
    assert "secret" not in repr(browser.rows(node))
    assert browser.rows(node, RowFilter(search="secret")).total == 0
    assert browser.rows(node, RowFilter(search=MASK)).total == 0


def test_a_key_does_not_carry_its_value(looking):
    browser, node = looking
    (group,) = browser.causes(node, RowFilter(cause="n_type"))[0].values.items
    assert re.fullmatch("[0-9a-f]{24}", group.key)
    assert browser.row_ids(node, RowFilter(cause="big", value='[["amount","1"]]')) == ()


def test_the_key_of_a_sensitive_value_finds_nothing_where_it_is_masked(people):
    unmasked, node = browse(people, people.table, show_sensitive=True)
    where = RowFilter(cause="has_at", value=unmasked.causes(node, RowFilter(cause="has_at"))[0].values.items[0].key)
    assert unmasked.rows(node, where).total == 1
    assert browse(people, people.table)[0].rows(node, where).total == 0


def test_sensitive_values_are_shown_to_whoever_asks(people):
    browser, node = browse(people, people.table, show_sensitive=True)
    assert values(browser.rows(node, RowFilter(search="secret-")), "email") == ["secret-b", "secret-c"]


def test_malformed_records_are_grouped_by_their_reason(people):
    browser, node = browse(people, people.table, name="bronze.raw")
    ((row_id, reason),) = people.rows("bronze.raw_quarantine", "_row_id reason")
    (row,) = browser.rows(node).items
    assert groups(browser.causes(node)[0]) == [({"reason": reason}, 1)]
    assert row.id == row_id
    assert row.line == 6
    assert marked(row) == {"raw_text": ["well_formed"]}
    assert cell(row, "raw_text").value == MASK


def test_a_second_look_reads_no_file_and_a_page_only_its_own(looking, monkeypatch):
    browser, node = looking
    browser.causes(node)
    browser.rows(node, paging=Paging(0, 1))
    read, original = [], RowGroup.read
    monkeypatch.setattr(RowGroup, "read", lambda group, columns: read.append(group) or original(group, columns))
    browser.causes(node)
    assert not read
    browser.rows(node, paging=Paging(5, 1))
    assert len(read) == 1


@pytest.mark.parametrize("make", [lambda: RowFilter(status="open"), lambda: RowFilter(value="[]"), lambda: Paging(-1)])
def test_a_filter_or_a_page_that_makes_no_sense_is_refused(make):
    with pytest.raises(DefinitionError):
        make()


def test_a_table_that_has_never_run_has_nothing_to_show(yard):
    browser, node = browse(yard, at_least(yard, 10))
    assert browser.causes(node) == ()
    assert browser.row_ids(node) == ()
    assert browser.rows(node) == browser.files(node) == browser.history([node]) == Page()


@pytest.fixture(scope="module")
def decided(new_yard):
    """A browser that has looked after each decision, and so has a cache of every earlier state."""
    yard = new_yard()
    table = at_least(yard, 10, schema="id STRING, n INT, pin STRING", sensitive=["pin"])
    yard.land("raw/a.csv", "id,n,pin\na,1,secret\nb,1,secret\nc,1,secret\nd,1,secret\ne,1,secret\n")
    yard.update(table)
    browser, node = browse(yard, table)
    for operation, options in [
        ("fix", {"where": "id IN ('a', 'b')", "assignments": ["n=5", "pin='secret2'"], "by": "kari", "reason": "typo"}),
        ("fix", {"where": "id = 'b'", "undo": True}),
        ("fix", {"where": "id = 'c'", "assignments": ["n=50"]}),
        ("dismiss", {"where": "id = 'd'"}),
    ]:
        browser.causes(node), browser.rows(node), browser.history([node])
        done(yard.recover([table], operation, "silver.clean", **options))
    return browser, node


def test_a_fixed_row_that_is_still_held_has_its_present_values(decided):
    browser, node = decided
    page = browser.rows(node)
    assert values(page, "n") == ["5", "1", "1"]
    assert [cell(row, "n").is_fixed for row in page.items] == [True, False, False]
    assert groups(browser.causes(node)[0]) == [({"n": "1"}, 2), ({"n": "5"}, 1)]
    assert browser.rows(node, RowFilter(search="secret2")).total == 0


def test_a_view_has_each_rows_last_decision_unless_that_was_undone(decided):
    browser, node = decided
    view = browser.view(node, ANY_STATUS, Paging(), Paging(), Paging())
    decisions = [view.last_decisions.get(row.id) for row in view.rows.items]
    assert [each and each.action for each in decisions] == ["fix", None, "fix", "dismiss", None]
    assert decisions[0].decided_by == "kari"
    assert cell(view.rows.items[0], "n").first_value == "1"
    assert view.rows_by_status == {"held": 3, "released": 1, "dismissed": 1}


def test_decided_rows_keep_their_place_and_are_found_by_their_status(decided):
    browser, node = decided
    assert values(browser.rows(node, ANY_STATUS)) == ["a", "b", "c", "d", "e"]
    assert values(browser.rows(node, RowFilter(status="released"))) == ["c"]
    assert values(browser.rows(node, RowFilter(status="dismissed"))) == ["d"]


def test_the_history_has_one_entry_for_each_command_newest_first(decided):
    browser, node = decided
    assert [entry.action for entry in browser.history([node]).items] == ["dismiss", "fix", "undo_fix", "fix"]
    (first,) = browser.history([node], Paging(3, 2)).items
    assert first.decided_by == "kari"
    assert first.reason == "typo"
    assert first.decisions == 2


def test_an_entry_lists_its_rows_with_masked_changes(decided):
    browser, node = decided
    first = browser.history([node]).items[-1]
    page = browser.decided_rows(node, first.update, first.action, Paging(1, 5))
    assert page.total == 2
    assert [row.changes for row in page.items] == [(ChangedValue("n", "1", "5"), ChangedValue("pin", MASK, MASK))]


@pytest.fixture
def small(yard):
    yard.table = at_least(yard, 10)
    yard.land("raw/a.csv", "id,n\nkari,1\nola,2\n")
    yard.update(yard.table)
    return yard


def test_an_erasure_empties_the_cache_though_nobody_looks(small, monkeypatch):
    monkeypatch.setattr(cache, "_WATCH_SECONDS", 0.05)
    browser, node = browse(small, small.table)
    assert values(browser.rows(node)) == ["kari", "ola"]
    done(small.recover([small.table], "erase", "bronze.raw", where="id = 'kari'"))
    deadline = time.monotonic() + 10
    while browser.cache.bytes and time.monotonic() < deadline:
        time.sleep(0.05)
    assert browser.cache.bytes == 0
    assert values(browser.rows(node)) == ["ola"]


def test_a_page_whose_files_are_deleted_under_it_is_read_again(small, monkeypatch):
    browser, node = browse(small, small.table)
    original = RowGroup.read

    def erase_first(group, columns):
        monkeypatch.setattr(RowGroup, "read", original)
        done(small.recover([small.table], "erase", "bronze.raw", where="id = 'kari'"))
        return original(group, columns)

    monkeypatch.setattr(RowGroup, "read", erase_first)
    assert values(browser.rows(node)) == ["ola"]


def test_at_each_step_of_an_update_a_page_has_the_rows_from_before_or_after_it(small, monkeypatch):
    monkeypatch.setattr("medallion_assets.service.browsing.stored._WAITS", ())
    browser, node = browse(small, small.table)
    seen = set()
    small.land("raw/b.csv", "id,n\nper,3\n")
    with before_each_step(lambda _: seen.add(tuple(values(browser.rows(node))))):
        small.update(small.table)
    assert seen | {tuple(values(browser.rows(node)))} == {("kari", "ola"), ("kari", "ola", "per")}


def test_the_history_of_several_tables_has_withdrawn_files(small):
    done(small.recover([small.table], "withdraw", "bronze.raw", file="a.csv", reason="sent twice"))
    run = small.context(small.table)
    (entry,) = Browser(run.lake).history(run.pipeline.nodes.values()).items
    assert entry.table == "bronze.raw"
    assert entry.action == "withdraw"
    assert entry.file.endswith("a.csv")


def test_a_missing_file_is_reported_as_damage(small):
    browser, node = browse(small, small.table)
    next(small.path("silver.clean_quarantine").glob("*.parquet")).unlink()
    with pytest.raises(DamagedTable):
        browser.rows(node)


def test_each_row_has_the_cells_of_its_own_quarantine_schema(small):
    small.land("raw/b.csv", "id,n,town\nper,1,Moss\n")
    small.update(small.table)
    browser, node = browse(small, small.table)
    columns = [[each.column for each in row.cells] for row in browser.rows(node).items]
    assert columns == [["id", "n"], ["id", "n"], ["id", "n", "town"]]
    assert groups(browser.causes(node)[0]) == [({"n": "1"}, 2), ({"n": "2"}, 1)]


def test_a_rule_marks_the_cells_that_its_column_is_made_from(yard):
    table = at_least(yard, 10, transform=lambda rows: rows.select("id", F.concat("tens", "ones").alias("n")))
    yard.land("raw/a.csv", "id,n,tens,ones\na,99,0,7\n")
    yard.update(table)
    browser, node = browse(yard, table)
    (row,) = browser.rows(node).items
    assert marked(row) == {"tens": ["big"], "ones": ["big"]}


def test_a_row_that_an_inner_join_has_dropped_is_masked_and_cannot_be_searched_for(yard):
    yard.land("consents/a.csv", "id\nola\n")
    yard.land("people/a.csv", "id\nkari\nola\n")
    consents = [yard.bronze("consents")]
    table = silver(
        yard.bronze("people"), transform=lambda rows, ids: rows.join(ids.select("id"), "id"), others=consents
    )
    yard.update(table)
    browser, node = browse(yard, table)
    assert "kari" in repr(browse(yard, table, show_sensitive=True)[0].rows(node))
    assert values(browser.rows(node, RowFilter(cause="join_matched"))) == [MASK]
    assert browser.rows(node, RowFilter(search="kari")).total == 0


def test_the_history_masks_the_fix_of_a_row_that_an_inner_join_has_dropped(yard):
    yard.land("consents/a.csv", "id\nyes\n")
    yard.land("people/a.csv", "id,n\nno,-7\nyes,-1\n")
    table = silver(
        yard.bronze("people"),
        ma.expect_or_drop("positive", "n > 0"),
        transform=lambda rows, ids: rows.join(ids.select("id"), "id"),
        others=[yard.bronze("consents")],
    )
    yard.update(table)
    done(yard.recover([table], "fix", "silver.clean", where="true", assignments=["n=2"]))

    def changes(**settings):
        browser, node = browse(yard, table, **settings)
        (entry,) = browser.history([node]).items
        return [row.changes for row in browser.decided_rows(node, entry.update, "fix").items]

    assert changes() == [(ChangedValue("n", MASK, MASK),), (ChangedValue("n", "-1", "2"),)]
    assert changes(show_sensitive=True)[0] == (ChangedValue("n", "-7", "2"),)


@pytest.mark.on_spark
def test_the_result_of_a_query_is_shown_as_text_and_cannot_be_fixed(small):
    def totals(rows):
        return rows.agg(F.sum(F.col("n").cast("int")).alias("n"), F.sort_array(F.collect_list("id")).alias("ids"))

    table = ma.expect_or_drop("big", "n >= 10")(ma.gold(inputs=[small.bronze()], name="total")(totals))
    small.update(table)
    browser, node = browse(small, table, name="gold.total")
    (row,) = browser.rows(node).items
    assert {each.column: each.value for each in row.cells} == {"n": "3", "ids": '["kari", "ola"]'}
    assert marked(row) == {"n": ["big"]}
    assert not cell(row, "n").can_be_fixed
    assert row.line is None


@pytest.mark.parametrize("archive", ["format_1", "corrected_format_2"])
def test_the_lakes_of_earlier_releases_show_all_their_rows(yard, archive):
    run = yard.context(*tables_in(unpack(yard, archive)))
    browser = Browser(run.lake)
    stored = {
        node: table.rows for node in run.pipeline.nodes.values() if (table := run.lake.open(node.quarantine_name))
    }
    assert any(stored.values())
    assert {node: len(browser.rows(node, ANY_STATUS).items) for node in stored} == stored
    assert all(browser.causes(node, ANY_STATUS) for node, rows in stored.items() if rows)
    assert bool(browser.history(stored).total) == (archive != "format_1")
