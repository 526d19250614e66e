import pandera.pyspark as pa
import pytest
from pyspark.sql import functions as F

import medallion_assets as ma
from harness import failed, result, silver

FILES = ["id,n\na,1\nb,-1\n,2\na,3", "id,n\nb,4\n,5\na,-6", "id,n\nb,7"]


def in_python(raw):
    return raw.select("id", "n").mapInArrow(lambda batches: batches, "id string, n string")


@pytest.mark.parametrize(("one_by_one", "through"), [(False, None), (True, None), (False, "silver"), (False, "python")])
def test_the_first_row_of_a_key_stays_however_files_are_batched(yard, one_by_one, through):
    source = silver(yard.bronze(), name="first") if through == "silver" else yard.bronze()
    rules = ma.expect_or_drop("positive", "n > 0"), ma.expect_unique("one_id", "id", on_violation="drop")
    transform = in_python if through == "python" else lambda raw: raw
    table = silver(source, *rules, schema="id STRING, n INT", transform=transform)
    for n, content in enumerate(FILES):
        yard.land(f"raw/{9 - n}.csv", content)
        if one_by_one or n == 2:
            yard.update(table)
    assert yard.rows("silver.clean", "id n") == [("a", 1), ("b", 4), (None, 2), (None, 5)]
    assert yard.rows("silver.clean_quarantine", "n _broken_rules") == [
        ("-1", ["positive"]),
        ("-6", ["positive", "one_id"]),
        ("3", ["one_id"]),
        ("7", ["one_id"]),
    ]


def test_a_row_dropped_by_one_key_does_not_claim_another(yard):
    class Row(pa.DataFrameModel):
        a: int
        b: int

        class Config:
            unique = ("a",)

    yard.land("raw/a.csv", "a,b\n1,1\n1,2\n2,2\n3,1\n3,3")
    yard.update(silver(yard.bronze(), ma.expect_unique("one_b", "b", on_violation="drop"), schema=Row))
    assert yard.rows("silver.clean", "a b") == [(1, 1), (2, 2), (3, 3)]


def test_references(yard):
    sites = silver(yard.bronze("sites"), name="sites")
    table = silver(
        yard.bronze(), ma.expect_reference("known", ["site", "n"], sites, ["code", "n"], on_violation="drop")
    )
    yard.land("raw/a.csv", "site,n\na,1\na,2\n,3")
    yard.land("sites/a.csv", "code,n\na,1\na,1")
    assert failed(yard.update(table)["silver.clean"]) == {"known": 1}
    assert yard.rows("silver.clean", "site n") == [("a", "1"), (None, "3")]
    assert sites.key in yard.definitions(table).resolve_asset_graph().get(table.key).parent_keys


def test_table_rules_see_the_table_as_it_would_be(yard):
    raw = yard.bronze()
    table = silver(
        raw,
        ma.expect_or_drop("positive", "n > 0"),
        ma.expect_table("small", "sum(n) < 10", on_violation="fail"),
        ma.expect_match("complete", "count(*)", raw),
        schema="n INT",
    )
    total = ma.gold(inputs=[table], name="total")(lambda rows: rows.agg(F.sum("n").alias("n")))
    yard.land("raw/a.csv", "n\n6\n-1")
    assert result(yard.update(total)["silver.clean"], "complete").hint == "it is 1 here and 2 in bronze.raw"
    yard.land("raw/b.csv", "n\n5")
    outcomes = yard.run(total)
    assert [outcome.status for outcome in outcomes.values()] == ["updated", "failed", "skipped"]
    assert "'small'" in outcomes["silver.clean"].message
    assert yard.rows("silver.clean", "n") == [6]
    with pytest.raises(ma.DefinitionError, match="no rows to drop"):
        ma.expect_table("any", "count(*) > 0", on_violation="drop")
