"""Figures that must not mislead."""

import datetime as dt
import re
from dataclasses import dataclass

import medallion_assets as ma
from harness import silver
from medallion_assets.service.maintain import maintain
from medallion_assets.service.tables.figures import table_figures
from medallion_assets.service.tables.rules import Point
from medallion_assets.web.pages.report import render
from medallion_assets.web.pages.trend import trend_of
from pipeline_files import pipeline
from recovering import done


def figures(yard, table, only=()):
    run = yard.context(table)
    return next(each for each in table_figures(run.pipeline, run.lake, only, True) if each.name == table.name)


def test_the_file_list_is_complete_and_blames_the_rule_that_drops(yard):
    for number in range(12):
        yard.land(f"raw/{number}.csv", f"n\n{number}")
    rules = ma.expect("before", "false"), ma.expect_or_drop("drops", "false"), ma.expect("after", "false")
    yard.update(table := silver(yard.bronze(), *rules))
    found = figures(yard, table)
    assert [(rows, rule) for _, rows, rule in found.files] == [(1, "drops")] * 12
    assert all(f"raw/{number}.csv" in render([found]) for number in range(12))


def test_a_selection_shows_nothing_of_other_suppliers(yard):
    yard.land("raw/ours.csv", "k,n\n1,-1")
    yard.land("other/theirs.csv", "k,price\n1,5\n2,secret")
    other = yard.bronze("other")

    @ma.view(inputs=[other])
    @ma.expect_or_drop("priced", "try_cast(price AS INT) > 0")
    def prices(rows):
        return rows

    rules = ma.expect_or_drop("positive", "n > 0"), ma.expect_reference("known", "n", other, to="k")
    table = silver(
        yard.bronze(), *rules, others=[prices], transform=lambda raw, p: raw.join(p.select("k"), "k", "left")
    )
    yard.update(table)
    everything, selected = (render([figures(yard, table, only)]) for only in ([], [table.name]))
    for word in ("theirs.csv", "secret", ">price<", "bronze.other", "priced"):
        assert word in everything
        assert word not in selected
    assert "ours.csv" in selected
    assert figures(yard, table).status.held == 2
    own = figures(yard, table, [table.name])
    assert own.status.held == 1
    assert own.status.checked == 1
    assert {rule.name for rule in own.rules if rule.is_broken} == {"positive", "known"}


def test_a_selection_counts_the_view_that_a_recomputed_table_is_made_from(yard):
    yard.land("raw/ours.csv", "k,n\n1,-1\n1,1")
    yard.land("other/theirs.csv", "k,n\n1,1\n2,-1\n3,-1")
    ours, theirs = (
        ma.view(inputs=[yard.bronze(source)], name=name)(ma.expect_or_drop(name, "n > 0")(lambda rows: rows))
        for source, name in [("raw", "ours"), ("other", "theirs")]
    )
    table = ma.gold(inputs=[ours, theirs], name="both")(lambda left, right: left.join(right.select("k"), "k", "left"))
    yard.update(table)
    assert figures(yard, table).status.held == 3
    assert figures(yard, table, [table.name]).status.held == 1


def test_one_bad_load_among_many_keeps_its_height():
    points = [Point(dt.datetime(2026, 1, 1), 100, 90 if n == 70 else 0, True) for n in range(200)]
    trend = trend_of(points)
    assert trend.highest == 0.9
    assert "90 of 100" in max(trend.bars, key=lambda bar: bar.height).title


def test_a_lake_with_none_of_the_tables_is_refused(yard):
    result = yard.cli("report", pipeline(yard), "--lake", yard.folder / "laek", "--out", yard.folder / "page.html")
    assert result.exit_code == 2
    assert "Check --lake" in result.stderr


@dataclass(frozen=True)
class BrokenBy:
    """The rows that broke one rule, by what became of them."""

    held: int = 0
    released: int = 0
    blocked: int = 0
    kept: int = 0


def rules_of(yard, table):
    """For each rule that is shown as broken: the rows that it holds, has released, blocks, and let in."""
    broken = [rule for rule in figures(yard, table).rules if rule.is_broken]
    return {
        each.name: BrokenBy(each.status.held, each.status.released, each.status.blocked, each.status.warned)
        for each in broken
    }


def checked(yard, least=3, warning="odd", condition="n % 2 = 1"):
    rules = (
        ma.expect_or_drop("big", f"n >= {least}"),
        ma.expect(warning, condition),
        ma.expect_or_fail("sane", "n < 99"),
    )
    return silver(yard.bronze(), *rules, schema="n INT")


def test_counts_leave_out_withdrawn_files_and_released_rows(yard):
    yard.land("raw/a.csv", "n\n1\n2\n3\n4")
    yard.update(checked(yard))
    yard.land("raw/b.csv", "n\n0\n6")
    yard.update(checked(yard))
    yard.withdraw(yard.bronze(), "b.csv")
    yard.update(checked(yard))
    assert rules_of(yard, checked(yard)) == {"big": BrokenBy(held=2), "odd": BrokenBy(held=1, kept=1)}
    yard.replay(table := checked(yard, least=2))
    assert rules_of(yard, table) == {"big": BrokenBy(held=1, released=1), "odd": BrokenBy(released=1, kept=2)}


def test_a_dropped_table_starts_its_counts_again(yard):
    yard.land("raw/a.csv", "n\n4")
    yard.update(table := checked(yard))
    yard.sql("DROP TABLE silver.clean PURGE")
    yard.update(table)
    assert rules_of(yard, table) == {"odd": BrokenBy(kept=1)}


def test_an_edited_rule_says_nothing_of_older_rows(yard):
    yard.land("raw/a.csv", "n\n3\n4")
    yard.update(checked(yard))
    yard.land("raw/b.csv", "n\n8")
    yard.update(table := checked(yard, condition="n > 5"))
    found = {rule.name: rule for rule in figures(yard, table).rules}
    edited, unedited = found["odd"], found["big"]
    assert figures(yard, table).status.validated == {"odd": 1}
    assert edited.rows == 0
    assert edited.is_partial
    assert unedited.has_validated
    assert not unedited.is_partial


def test_a_blocked_load_is_drawn_once_and_names_its_rule_until_its_file_is_withdrawn(yard):
    yard.land("raw/a.csv", "n\n3\n123")
    table = checked(yard)
    yard.failure(table)
    yard.failure(table)
    found = figures(yard, table, only=[table.name])
    assert [(point.failed, point.committed) for point in found.rules[0].history] == [(1, False)]
    assert "(sane: 1 of 2)" in render([found])
    assert "123" not in render([found])
    yard.withdraw(yard.bronze(), "a.csv")
    yard.update(table)
    assert "was stopped" not in render([figures(yard, table)])


def test_a_failed_transform_and_a_held_file_are_shown(yard):
    yard.land("raw/a.csv", "n\n1")
    yard.land("raw/broken.csv", b"n\n\xff")
    yard.failure(table := silver(raw := yard.bronze(), transform=lambda rows: 1 / 0))
    assert "ZeroDivisionError" in render([figures(yard, table)])
    assert "broken.csv" in render([figures(yard, raw)])


def test_a_sql_pipeline_has_a_file_list(yard):
    yard.land("raw/a.csv", "n\n1\n-1")
    yard.land("raw/b.csv", "n\n-1\n-2")
    tables = yard.sql_tables("""
        CREATE OR REFRESH STREAMING TABLE raw AS SELECT * FROM STREAM read_files('landing/raw', format => 'csv');
        CREATE OR REFRESH STREAMING TABLE clean (CONSTRAINT positive EXPECT (n > 0) ON VIOLATION DROP ROW)
        AS SELECT * FROM STREAM raw;
    """)
    yard.update(*tables)
    run = yard.context(*tables)
    (found,) = table_figures(run.pipeline, run.lake, ["default.clean"], False)
    assert found.files == [("landing/raw/b.csv", 2, "positive"), ("landing/raw/a.csv", 1, "positive")]
    assert list(yard.rows("default.clean")[0]) == ["n", "_rescued_data"]


def test_a_warning_that_is_made_to_drop_is_not_said_to_be_kept_by_older_rows(yard):
    yard.land("raw/a.csv", "n\n500")
    yard.update(silver(yard.bronze(), ma.expect("small", "n < 100")))
    yard.update(table := silver(yard.bronze(), ma.expect_or_drop("small", "n < 100")))
    assert "Rules that every row kept" not in render([figures(yard, table)])


def test_rows_of_a_withdrawn_file_are_pointed_out_until_an_update_succeeds(yard):
    yard.land("raw/a.csv", "n\n3")
    yard.update(table := checked(yard))
    yard.land("raw/b.csv", "n\n123")
    yard.failure(table)
    yard.withdraw(yard.bronze(), "a.csv")
    yard.failure(table)
    assert "have been withdrawn" in render([figures(yard, table)])


def test_shares_are_of_the_rows_that_are_there_after_fixes_are_undone(yard):
    yard.land("raw/a.csv", "n\n" + "2\n" * 60 + "4\n" * 6 + "5\n" * 34)
    yard.update(table := checked(yard))
    done(yard.recover([table], "fix", table.name, where="n = 2", assignments=["n=6"]))
    done(yard.recover([table], "fix", table.name, where="n = 2", undo=True))
    page = render([figures(yard, table)])
    assert re.findall(r'<td class="number share">([\d.]+%)</td>', page) == ["66%", "60%"]


def test_warnings_and_fixes_are_counted_after_a_relaxed_rule_a_withdrawal_and_compaction(yard):
    for name, odd in [("a", 5), ("b", 7)]:
        yard.land(f"raw/{name}.csv", f"n\n0\n2\n4\n{odd}")
    yard.update(checked(yard))
    yard.replay(table := checked(yard, least=2))
    done(yard.recover([table], "fix", table.name, where="n = 0", assignments=["n=8"]))
    run = yard.context(table)
    assert dict(maintain(run.pipeline, run.lake))[table.name]
    assert len(yard.delta(table.name).file_uris()) == 1
    yard.withdraw(yard.bronze(), "b.csv")
    yard.update(table)
    found = figures(yard, table)
    assert found.status.of_rule("odd").warned == 3
    assert found.corrections.fixed == 1


def test_a_warning_of_a_view_is_shown_with_its_last_load(yard):
    yard.land("raw/a.csv", "n\n1\n2")
    view = ma.view(inputs=[yard.bronze()], name="seen")(ma.expect("small", "n < 2")(lambda rows: rows))
    yard.update(table := silver(view))
    assert "1<small>in the last load" in render([figures(yard, table)])


def test_a_keyed_tables_warning_counts_its_replaced_rows(yard):
    yard.land("raw/a.csv", "k,n\n1,2\n1,4\n2,5")
    rule = ma.expect("odd", "n % 2 = 1")
    yard.update(table := silver(yard.bronze(), rule, schema="k INT, n INT", keys=["k"], sequence_by="n"))
    assert "2<small>with replaced rows" in render([figures(yard, table)])
