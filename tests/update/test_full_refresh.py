from types import SimpleNamespace

import pytest

import medallion_assets as ma
from harness import silver
from recovering import at_least, unreleased


@pytest.fixture(scope="module")
def refreshed(new_yard):
    """A rule is relaxed. A full refresh of silver fails, one succeeds, and then bronze has one."""
    yard = new_yard()

    def pipeline(least, *rules):
        first = at_least(yard, least)
        return silver(rules[0](first) if rules else first, name="second")

    def ids():
        return SimpleNamespace(
            clean=yard.rows("silver.clean", "id"),
            second=yard.rows("silver.second", "id"),
            quarantined=unreleased(yard, "id"),
        )

    yard.land("raw/a.csv", "id,n\na,9\nb,1")
    yard.update(pipeline(9))
    yard.failure(pipeline(0, ma.expect_or_fail("no", "n > 1")), full_refresh=["silver.clean"])
    after_failure = ids()
    yard.update(pipeline(0), full_refresh=["silver.clean"])
    after_silver = ids()
    yard.update(pipeline(0), full_refresh=["bronze.raw"])
    return SimpleNamespace(after_failure=after_failure, after_silver=after_silver, after_bronze=ids())


def test_a_failed_full_refresh_keeps_the_old_rows(refreshed):
    assert refreshed.after_failure.clean == ["a"]
    assert refreshed.after_failure.quarantined == ["b"]


def test_a_full_refresh_rebuilds_downstream(refreshed):
    assert refreshed.after_silver.second == ["a", "b"]


def test_a_full_refresh_rebuilds_the_quarantine(refreshed):
    assert refreshed.after_silver.quarantined == []


def test_a_full_refresh_of_bronze_doubles_no_row_downstream(refreshed):
    assert refreshed.after_bronze.second == ["a", "b"]


def protected(yard):
    return at_least(yard, 0, allow_full_refresh=False)


@pytest.fixture(scope="module")
def protected_yard(new_yard):
    yard = new_yard()
    yard.land("raw/a.csv", "id,n\na,1")
    yard.update(protected(yard))
    return yard


@pytest.mark.parametrize("name", ["silver.clean", "bronze.raw"])
def test_a_table_may_forbid_a_full_refresh_of_itself_and_its_input(protected_yard, name):
    assert "forbids a full refresh" in protected_yard.failure(protected(protected_yard), full_refresh=[name]).message


def test_a_full_refresh_is_refused_when_a_loaded_file_is_gone(yard):
    path = yard.land("raw/a.csv", "id,n\na,1")
    yard.update(yard.bronze())
    path.unlink()
    assert "a.csv, and their rows would be lost" in yard.failure(yard.bronze(), full_refresh=["bronze.raw"]).message
