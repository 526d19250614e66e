import datetime as dt
import os
import runpy
import sys
from types import SimpleNamespace

import pytest
from pyspark.sql import functions as F

import medallion_assets as ma
from medallion_assets.frontends.python.code_fingerprint import of_function


@pytest.mark.parametrize(
    ("function", "volatile"),
    [
        (lambda rows: rows.filter(F.col("d") > dt.date(2026, 1, 1)), False),
        (lambda rows: rows.filter(F.col("d") > dt.date.today()), True),
        (lambda rows: rows.filter(os.environ["FILTER"]), True),
        (lambda rows: rows.sparkSession.read.csv("other.csv"), True),
        (lambda rows: rows.filter(defined_later), True),  # noqa: F821
    ],
)
def test_what_cannot_be_seen_counts_as_changed(function, volatile):
    assert of_function(function).volatile == volatile


@pytest.fixture
def digest(yard, spark, monkeypatch):
    monkeypatch.syspath_prepend(yard.folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def digest(limit="1", danish="(25, 12)", kind="int"):
        yard.write("limits.py", f"LIMIT = {limit}")
        sys.modules.pop("limits", None)
        code = f"""
            import limits
            from pyspark.sql import functions as F
            VAT = {{"SE": (25, 12), "DE": (19, 7), "DK": {danish}}}
            half = F.udf(lambda n: n / 2, "{kind}")
            def capped(rows, settings):
                return rows.limit(settings.LIMIT)
            def table(rows):
                return capped(rows.select(half(F.lit(VAT["DK"][0]))), limits)
        """
        return of_function(runpy.run_path(str(yard.write("transforms.py", code)))["table"]).digest

    return digest


def test_the_same_code_has_the_same_fingerprint(digest):
    assert digest() == digest()


def test_edits_that_are_easy_to_miss_change_the_fingerprint(digest):
    assert len({digest(), digest(limit="20"), digest(danish="(19, 7)"), digest(kind="double")}) == 4


@pytest.fixture(scope="module")
def edited(new_yard):
    """A gold table runs, and runs again after an edit of its description, and after one of its helper."""
    yard = new_yard()

    def run(factor="2", about="One."):
        yard.write("scaling.py", f"FACTOR = {factor}\ndef scale(n):\n    return n * FACTOR\n")
        sys.modules.pop("scaling", None)
        body = 'return rows.select(scaling.scale(rows.n.cast("int")).alias("n"))'
        code = f'import scaling\ndef scaled(rows):\n    """{about}"""\n    {body}\n'
        function = runpy.run_path(str(yard.write("transforms.py", code)))["scaled"]
        return yard.update(ma.gold(inputs=[yard.bronze()])(function))["gold.scaled"].status

    yard.land("raw/a.csv", "n\n5")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.syspath_prepend(yard.folder)
        monkeypatch.setattr(sys, "dont_write_bytecode", True)
        seen = SimpleNamespace(yard=yard, statuses=[run(), run(about="Another one.")])
        seen.description = yard.delta("gold.scaled").metadata().description
        seen.status_with_new_helper = run(factor="30")
    return seen


def test_a_new_description_is_stored_without_recomputing_gold(edited):
    assert edited.statuses == ["updated", "unchanged"]
    assert edited.description == "Another one."


def test_gold_follows_an_edit_of_its_helper(edited):
    assert edited.status_with_new_helper == "updated"
    assert edited.yard.rows("gold.scaled", "n") == [150]


def test_gold_that_reads_the_clock_is_always_recomputed(yard):
    yard.land("raw/a.csv", "n\n5")
    clock = ma.gold(inputs=[yard.bronze()], name="clock")(lambda rows: rows.select(F.expr("current_date()").alias("d")))
    assert [yard.update(clock)["gold.clock"].status for _ in range(2)] == ["updated"] * 2
