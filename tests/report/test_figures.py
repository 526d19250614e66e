"""Figures that must not mislead."""

import datetime as dt

import medallion_assets as ma
from harness import silver
from medallion_assets.report.figures import Point, table_figures
from medallion_assets.report.page import chart, render
from pipeline_files import pipeline


def figures(yard, table, only=()):
    run = yard.context(table)
    return next(each for each in table_figures(run.pipeline, run.lake, only, True) if each.name == table.name)


def test_the_file_list_adds_up_and_blames_the_rule_that_drops(yard):
    for number in range(12):
        yard.land(f"raw/{number}.csv", f"n\n{number}")
    rules = ma.expect("before", "false"), ma.expect_or_drop("drops", "false"), ma.expect("after", "false")
    yard.update(table := silver(yard.bronze(), *rules))
    found = figures(yard, table)
    assert [(rows, rule) for _, rows, rule in found.files] == [(1, "drops")] * 10
    assert found.in_other_files == 2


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
    for word in ("theirs.csv", "secret", ">price<", "bronze.other"):
        assert word in everything
        assert word not in selected
    assert "ours.csv" in selected


def test_one_bad_load_among_many_keeps_its_height():
    points = [Point(dt.datetime(2026, 1, 1), 100, 90 if n == 70 else 0, True) for n in range(200)]
    drawn = chart(points)
    assert (drawn.top, drawn.loads_per_bar) == ("100%", 4)
    assert sum("90 of 100" in bar.title for bar in drawn.bars) == 1


def test_a_lake_with_none_of_the_tables_is_refused(yard):
    result = yard.cli("report", pipeline(yard), "--lake", yard.folder / "laek", "--out", yard.folder / "page.html")
    assert result.exit_code == 2
    assert "Check --lake" in result.stderr
