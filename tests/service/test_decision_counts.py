"""The counts of fixed and erased rows, which are cached for the files that a table of decisions has."""

import pytest

from medallion_assets.catalog.decision_counts import decision_counts
from medallion_assets.catalog.decisions import Decisions
from medallion_assets.catalog.sidecars import DECISION_COUNTS
from recovering import at_least, done

CLEAN, FIXES = "silver.clean", "silver.clean_fixes"


@pytest.fixture
def clean(yard):
    """A table in which the rows a and b have been fixed, b in two steps, and c is still held."""
    table = at_least(yard, 1)
    yard.land("raw/a.csv", "id,n\na,0\nb,0\nc,0")
    yard.update(table)
    done(yard.recover([table], "fix", CLEAN, where="id = 'b'", assignments=["n=-1"]))
    done(yard.recover([table], "fix", CLEAN, where="id < 'c'", assignments=["n=5"]))
    return table


def test_a_fix_caches_the_counts_and_they_are_those_of_the_files(yard, clean):
    run = yard.context(clean)
    cached = DECISION_COUNTS.read(run.lake, FIXES)
    assert cached.fixed == 2

    DECISION_COUNTS.clear(run.lake, FIXES)
    assert decision_counts(run.lake, run.pipeline.nodes[CLEAN]) == cached


def test_counts_that_were_cached_for_other_files_are_not_used(yard, clean):
    run = yard.context(clean)
    before_undo = DECISION_COUNTS.read(run.lake, FIXES)
    done(yard.recover([clean], "fix", CLEAN, where="id = 'b'", undo=True))
    DECISION_COUNTS.write(run.lake, FIXES, before_undo)

    assert decision_counts(run.lake, run.pipeline.nodes[CLEAN]).fixed == 1


def test_the_decisions_about_some_rows_are_read_without_the_others(yard, clean):
    run = yard.context(clean)
    node = run.pipeline.nodes[CLEAN]
    row_id, fix = next(iter(Decisions.of(run.lake, node).fixes.items()))

    assert Decisions.about_rows(run.lake, node, [row_id]).fixes == {row_id: fix}
    assert Decisions.withdrawals_and_erasures(run.lake, node).history == []
