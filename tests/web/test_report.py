import re

import pytest

from pipeline_files import pipeline


@pytest.fixture(scope="module")
def report(new_yard):
    """Gives the page of a run that has markup in a rule's name, a file's name and a value."""
    yard = new_yard()
    path = pipeline(yard, "@ma.expect_or_drop('<b>short</b>', 'length(t) < 3')")
    yard.land("raw/<i>.csv", "t\nok\n<script>alert(1)</script>\nok\nok")
    yard.cli("run", path)

    def report(*options):
        page = yard.folder / "report.html"
        yard.cli("report", path, "--out", page, *options)
        return page.read_text()

    return report


@pytest.fixture(scope="module")
def plain(report):
    return report("--select", "clean")


def test_names_of_rules_and_files_are_escaped(plain):
    assert "&lt;b&gt;short" in plain
    assert "landing/raw/&lt;i&gt;.csv" in plain


def test_failures_are_shown_with_their_share(plain):
    assert "1 of 4 (25%)" in plain


def test_values_are_left_out_by_default(plain):
    assert "alert(1)" not in plain


def test_tables_that_are_not_selected_are_left_out(plain):
    assert "bronze.raw" not in plain


def test_the_page_refers_to_no_address(plain):
    assert "://" not in plain


def test_values_on_request_are_escaped(report):
    page = report("--samples")
    assert "&lt;script&gt;alert(1)" in page
    assert "<script" not in page


def test_every_table_has_a_header_that_repeats_in_print(plain):
    assert plain.count("<thead>") == plain.count("<table") > 0


def test_the_page_has_nothing_to_press(report):
    assert not re.findall("<(?:form|button|input)", report("--samples"))


def test_every_link_leads_to_a_place_in_the_page(report):
    page = report()
    targets = set(re.findall('href="([^"]*)"', page))
    assert len(targets) == 3
    assert targets <= {f"#{name}" for name in re.findall(' id="([^"]*)"', page)}
