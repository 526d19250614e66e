import pytest

import medallion_assets as ma

pytestmark = pytest.mark.on_spark


def test_a_streaming_table_keeps_the_latest_row_of_each_key_from_all_its_flows(yard):
    yard.land("shop/a.csv", "id,at,price\na,1,10\nb,5,20")
    yard.land("web/a.csv", "id,at,price\na,2,11\nb,4,21")
    flows = [ma.flow(inputs=[yard.bronze(name)], name=name)(lambda rows: rows) for name in ("shop", "web")]
    yard.update(
        ma.streaming_table("prices", flows=flows, schema="id STRING, at INT, price INT", keys="id", sequence_by="at")
    )
    assert yard.rows("silver.prices", "id price") == [("a", 11), ("b", 20)]
