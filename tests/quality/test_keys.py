import pandera.pyspark as pa
import pytest

import medallion_assets as ma
from harness import silver

pytestmark = pytest.mark.on_spark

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
