from types import SimpleNamespace

import pytest
from deltalake import Field
from pyspark.sql import functions as F

from harness import failed, result, silver

pytestmark = pytest.mark.on_spark


@pytest.fixture(scope="module")
def widened(new_yard):
    """A table loses a NOT NULL and gains two columns. It is updated, and then fully refreshed."""
    yard = new_yard()
    yard.land("raw/a.csv", "id,n\na,1")
    yard.update(silver(yard.bronze(), schema="id STRING NOT NULL"))
    wider = silver(
        yard.bronze(),
        schema="id STRING, n INT, t TIMESTAMP_NTZ",
        transform=lambda raw: raw.withColumn("t", F.lit(None)),
    )
    yard.land("raw/b.csv", "id,n\n,2")
    seen = SimpleNamespace(yard=yard, update=yard.update(wider)["silver.clean"])
    seen.rows_after_update = yard.rows("silver.clean", "id n")
    seen.full_refresh = yard.update(wider, full_refresh=["silver.clean"])["silver.clean"]
    return seen


def test_a_changed_definition_is_reported_with_its_remedies(widened):
    note = result(widened.update, "definition_unchanged").note
    assert "medallion replay" in note
    assert "--full-refresh silver.clean" in note


def test_an_added_column_is_null_in_stored_rows(widened):
    assert widened.rows_after_update == [("a", None), (None, 2)]


def test_a_full_refresh_applies_the_changed_definition_to_all_rows(widened):
    assert failed(widened.full_refresh) == {}
    assert widened.yard.rows("silver.clean", "id n") == [("a", 1), (None, 2)]


@pytest.mark.parametrize("settings", [{}, {"keys": "id", "sequence_by": "n"}])
@pytest.mark.on_spark_deep
def test_a_column_that_another_tool_adds_stops_no_update(yard, settings):
    table = silver(yard.bronze(), schema="id STRING, n INT", **settings)
    for n in range(3):
        yard.land(f"raw/{n}.csv", f"id,n\na,{n}\nb{n},{n}")
        yard.update(table)
        if n == 0:
            yard.delta("silver.clean").alter.add_columns(Field("remark", "string"))
    assert ("a", 2, None) in yard.rows("silver.clean", "id n remark")


@pytest.fixture(scope="module")
def stored(new_yard):
    yard = new_yard()
    yard.land("raw/a.csv", "id,n,m\na,,1")
    yard.land("other/a.csv", "id,n\na,")
    yard.update(silver(yard.bronze(), schema="id STRING, n INT"))
    return yard


@pytest.mark.parametrize(
    ("source", "settings", "cause"),
    [
        ("raw", {"schema": "id STRING, n FLOAT"}, "n changes from INT to FLOAT"),
        ("raw", {"schema": "id STRING"}, "no longer has the column n"),
        ("raw", {"schema": "id STRING, n INT, m INT NOT NULL"}, "new column m is not nullable"),
        ("raw", {"schema": "id STRING, n INT NOT NULL"}, "NULL in stored rows"),
        ("raw", {"schema": "id STRING, n INT", "keys": "id", "sequence_by": "n"}, "is now keyed"),
        ("other", {"schema": "id STRING, n INT"}, "could double them"),
    ],
)
def test_a_change_that_stored_rows_cannot_follow_is_refused(stored, source, settings, cause):
    message = stored.failure(silver(stored.bronze(source), **settings)).message
    assert cause in message
    assert "--full-refresh silver.clean" in message
    assert stored.rows("silver.clean", "id") == ["a"]
