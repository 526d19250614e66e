"""`expect_stable(on_violation="fail")` keeps a delivery with an anomaly out of the table until a person decides."""

import pytest

import medallion_assets as ma
from deliveries import FIRST_NEW_DAY, flights, land_day, land_history
from harness import failed, silver
from looping import Loop


def strict(yard):
    return flights(yard, ma.expect_stable(on_violation="fail"))


def has_day(yard, day):
    return f"{day}-0000" in yard.rows("silver.flights", "flight")


def accept(yard, file):
    return yard.recover([strict(yard)], "accept", "silver.flights", deliveries=[file])["silver.flights"]


@pytest.fixture
def bad_file(yard):
    """A file in metres, which has landed after the table has loaded its history."""
    land_history(yard)
    yard.update(strict(yard))
    return land_day(yard, FIRST_NEW_DAY, distance_unit=1609)


def test_the_delivery_is_published_only_once_it_is_accepted(yard, bad_file):
    message = yard.failure(strict(yard)).message
    assert not has_day(yard, FIRST_NEW_DAY)
    assert bad_file in message
    assert "medallion accept PIPELINE silver.flights" in message
    assert "medallion withdraw" in message
    assert failed(accept(yard, bad_file)) == {}
    assert has_day(yard, FIRST_NEW_DAY)


def test_a_withdrawal_lets_the_later_deliveries_through(yard, bad_file):
    land_day(yard, FIRST_NEW_DAY + 1)
    yard.failure(strict(yard))
    yard.recover([strict(yard)], "withdraw", "bronze.raw", file=bad_file)
    assert not has_day(yard, FIRST_NEW_DAY)
    assert has_day(yard, FIRST_NEW_DAY + 1)


def test_an_acceptance_does_not_cover_a_replacement_of_the_file(yard, bad_file):
    yard.failure(strict(yard))
    accept(yard, bad_file)
    yard.recover([strict(yard)], "withdraw", "bronze.raw", file=bad_file)
    land_day(yard, FIRST_NEW_DAY, nulls=1)
    assert "arr_delay is NULL" in yard.failure(strict(yard)).message


def test_an_acceptance_lets_a_first_load_through_and_does_not_cover_rows_added_to_the_file(yard):
    raw = yard.bronze(on_change="append")
    table = silver(raw, ma.expect_stable(on_violation="fail"), name="flights")
    land_history(yard)
    file = land_day(yard, FIRST_NEW_DAY, nulls=1)
    yard.failure(table)
    assert not yard.exists("silver.flights")
    assert yard.recover([table], "accept", "silver.flights", deliveries=[file])["silver.flights"].status == "updated"
    content = (yard.folder / "landing" / "raw" / file).read_text()
    yard.land(f"raw/{file}", content + "".join(f"11-9{number:03},,,\n" for number in range(200)))
    assert "carrier is NULL" in yard.failure(table).message


def test_a_delivery_that_is_published_already_does_not_fail_a_rebuild(yard):
    land_history(yard)
    land_day(yard, FIRST_NEW_DAY, nulls=1)
    yard.update(flights(yard))
    outcome = yard.update(strict(yard), full_refresh=["silver.flights"])["silver.flights"]
    assert failed(outcome) == {"no_anomalies": 1}


def test_rows_that_cannot_be_compared_are_not_published(yard):
    yard.sql("CREATE TABLE other.numbers AS SELECT 1 AS n")
    table = silver("other.numbers", ma.expect_stable(on_violation="fail"))
    assert "cannot be traced to their deliveries" in yard.failure(table).message


def test_continuous_mode_goes_on_after_an_acceptance(yard, bad_file):
    with Loop(yard, strict(yard)) as loop:
        loop.until("silver.flights", "failed")
        accept(yard, bad_file)
        land_day(yard, FIRST_NEW_DAY + 1, distance_unit=1609)
        while not has_day(yard, FIRST_NEW_DAY + 1):
            loop.until("silver.flights", "updated", "unchanged", seconds=10)
    assert has_day(yard, FIRST_NEW_DAY)
