"""Patterns of keys and partitions that must not make an update much more costly than its size."""

from harness import silver


def test_new_keys_among_the_stored_ones_rewrite_no_file(yard):
    table = silver(yard.bronze(), schema="id INT, shop STRING, v INT", keys=["id", "shop"], sequence_by="v")
    yard.land("raw/a.csv", "id,shop,v\n1,a,1\n9,z,1")
    yard.update(table)
    before = set(yard.delta("silver.clean").file_uris())
    yard.land("raw/b.csv", "id,shop,v\n5,m,2\n1,z,2")
    yard.update(table)
    assert before < set(yard.delta("silver.clean").file_uris())
    yard.land("raw/c.csv", "id,shop,v\n1,a,3")
    yard.update(table)
    assert yard.rows("silver.clean", "id shop v") == [(1, "a", 3), (1, "z", 2), (5, "m", 2), (9, "z", 1)]


def test_keys_that_arrow_would_tell_apart_are_matched_as_sql_does(yard):
    table = silver(yard.bronze(), schema="id DOUBLE, v INT", keys="id", sequence_by="v")
    for name, row in (("a", "0.0,1"), ("b", "-0.0,2")):
        yard.land(f"raw/{name}.csv", f"id,v\n{row}")
        yard.update(table)
    assert yard.rows("silver.clean", "v") == [2]


def test_each_of_many_partitions_gets_its_own_rows(yard):
    yard.land("raw/a.csv", "\n".join(["shop,n", *(f"s{n % 100},{n if n % 7 else 'x'}" for n in range(300))]))
    yard.update(silver(yard.bronze(), schema="shop STRING, n INT", partition_by="shop"))
    assert yard.rows("silver.clean", "shop n") == sorted(((f"s{n % 100}", n) for n in range(300) if n % 7), key=repr)
    assert len(yard.rows("silver.clean_quarantine")) == 43
