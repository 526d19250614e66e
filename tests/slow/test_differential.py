"""Drawn transforms and SQL are refused, or give the same tables in one batch and in many, on Spark and on Sail.

As a script, this stores what one engine makes of them.
"""

import itertools
import pickle
import random
import subprocess
import sys
import tempfile

import pytest
from pyspark.sql import Window
from pyspark.sql import functions as F

import medallion_assets as ma
from harness import DEEP, ENGINE, Yard, silver
from processes import IMPORTS, environment

pytestmark = pytest.mark.deep

PROGRAMS = 32 if DEEP else 12
REFUSED = "refused"
# Each step takes and gives the columns id, k and n, all INT, and may read `d`, which has the columns dk and m.
STEPS = [
    (lambda r, d: r.filter("n % 3 != 0"), "SELECT * FROM {r} WHERE n % 3 != 0"),
    (lambda r, d: r.withColumn("n", F.expr("coalesce(n, 7) - 2")), "SELECT id, k, coalesce(n, 7) - 2 AS n FROM {r}"),
    (
        lambda r, d: r.join(d, F.expr("k = dk")).selectExpr("id", "k", "n + m AS n"),
        "SELECT id, k, n + m AS n FROM {r} JOIN {d} ON k = dk",
    ),
    (
        lambda r, d: r.join(d, F.expr("k = dk"), "left").selectExpr("id", "k", "m AS n"),
        "SELECT id, k, m AS n FROM {r} LEFT JOIN {d} ON k = dk",
    ),
    (lambda r, d: r.join(d, F.expr("k = dk"), "left_anti"), "SELECT * FROM {r} LEFT ANTI JOIN {d} ON k = dk"),
    (
        lambda r, d: r.select("id", "k", F.explode(F.array("n", "k")).alias("n")),
        "SELECT id, k, explode(array(n, k)) AS n FROM {r}",
    ),
    (lambda r, d: r.unionByName(r.filter("n > 4")), "SELECT * FROM {r} UNION ALL SELECT * FROM {r} WHERE n > 4"),
    (lambda r, d: r.orderBy("n").repartition(2), "SELECT * FROM {r} ORDER BY n"),
]
RISKY = [
    (
        lambda r, d: r.dropDuplicates(["k"]).selectExpr("k AS id", "k", "k AS n"),
        "SELECT DISTINCT k AS id, k, k AS n FROM {r}",
    ),
    (lambda r, d: r.orderBy("id", "n").limit(5), "SELECT * FROM {r} ORDER BY id, n LIMIT 5"),
    (
        lambda r, d: r.withColumn("n", F.max("n").over(Window.partitionBy("k"))),
        "SELECT id, k, max(n) OVER (PARTITION BY k) AS n FROM {r}",
    ),
    (lambda r, d: r.withColumn("n", F.lit(r.count())), "SELECT id, k, (SELECT max(n) FROM {r}) AS n FROM {r}"),
    (
        lambda r, d: r.withColumn("n", F.monotonically_increasing_id().cast("int")),
        "SELECT id, k, CAST(row_number() OVER (ORDER BY id, k, n) AS INT) AS n FROM {r}",
    ),
    (
        lambda r, d: r.join(d, F.expr("k = dk"), "right").selectExpr("id", "dk AS k", "n"),
        "SELECT id, dk AS k, n FROM {r} RIGHT JOIN {d} ON k = dk",
    ),
]
TYPED = ("CAST(id AS INT) AS id", "CAST(k AS INT) AS k", "CAST(n AS INT) AS n")
LOOKUP = ("CAST(dk AS INT) AS dk", "CAST(m AS INT) AS m")


def tables(yard):
    raw, lookup = yard.bronze(), yard.bronze("lookup")
    drawn, statements = [raw, lookup], []
    for number in range(PROGRAMS):
        draw = random.Random(number)
        steps = [draw.choice(RISKY if draw.random() < 0.12 else STEPS) for _ in range(draw.randint(1, 3))]
        if number % 2:
            ctes = [f"s0 AS (SELECT {', '.join(TYPED)} FROM STREAM bronze.raw)"]
            ctes.append(f"d AS (SELECT {', '.join(LOOKUP)} FROM bronze.lookup)")
            ctes += [f"s{n} AS ({sql.format(r=f's{n - 1}', d='d')})" for n, (_, sql) in enumerate(steps, 1)]
            statements.append(
                f"CREATE STREAMING TABLE silver.t{number} (CONSTRAINT small EXPECT (n < 8) ON VIOLATION DROP ROW) "
                f"AS WITH {', '.join(ctes)} SELECT * FROM s{len(steps)};"
            )
            continue

        def transform(rows, others, steps=steps):
            others = others.selectExpr(*LOOKUP)
            rows = rows.selectExpr(*TYPED)
            for apply, _ in steps:
                rows = apply(rows, others)
            return rows

        # The rows of one source row have no order among themselves, so only tables that make one of it get keys.
        is_one_for_one = all(step in STEPS[:2] or step == STEPS[4] for step in steps)
        keys = {"keys": "k", "sequence_by": "n % 2", "scd_type": draw.choice([1, 2])} if is_one_for_one else {}
        rule = ma.expect_or_drop("small", "n < 8")
        drawn.append(silver(raw, rule, transform=transform, others=[lookup], name=f"t{number}", **keys))
    return [*drawn, *yard.sql_tables("\n".join(statements))]


def results(cuts):
    """For each table: that it is refused, or its rows, its quarantine's ids and rules, and the rows filtered."""
    draw = random.Random(0)
    rows = [f"{id_},{draw.randrange(5)},{draw.choice(['', *'0123456789'])}" for id_ in range(30)]
    with tempfile.TemporaryDirectory() as folder:
        yard, filtered = Yard(folder), {}
        yard.land("lookup/a.csv", "dk,m\n0,1\n1,2\n1,9\n3,0")
        for start, end in itertools.pairwise([0, *cuts, len(rows)]):
            yard.land(f"raw/{start}.csv", "\n".join(["id,k,n", *rows[start:end]]))
            outcomes = yard.update(*tables(yard), may_fail=True)
            nodes = yard.context(*tables(yard)).pipeline.nodes
            for name, outcome in outcomes.items():
                assert outcome.status != "failed" or outcome.wrong_definition, outcome.message
                # A streaming table in SQL that cannot take new rows alone is recomputed.
                earlier = filtered.get(name, 0) if nodes[name].table.kind.is_incremental else 0
                filtered[name] = earlier + (outcome.rows_filtered or 0)
        return {
            name: REFUSED
            if outcome.status == "failed"
            else (yard.rows(name), yard.rows(f"{name}_quarantine", "_broken_rules"), filtered[name])
            for name, outcome in outcomes.items()
            if name.startswith("silver.")
        }


def test_drawn_queries_agree_across_batches_and_engines(tmp_path):
    found = []
    for engine in ("spark", "sail"):
        settings = environment(**IMPORTS) | {"MEDALLION_ENGINE": engine}
        subprocess.run([sys.executable, __file__, tmp_path / engine], env=settings, check=True)
        found += pickle.loads((tmp_path / engine).read_bytes())
    for name in found[0]:
        accepted = [each[name] for each in found if each[name] != REFUSED]
        assert all(each == accepted[0] for each in accepted), name
        assert (found[0][name] == REFUSED) == (found[1][name] == REFUSED), name
    for each in found:
        assert 1 <= list(each.values()).count(REFUSED) <= PROGRAMS // 3


if __name__ == "__main__":
    with open(sys.argv[1], "wb") as file:
        # Whether batches matter does not depend on the engine, and Sail is the quicker.
        batchings = [[], sorted(random.Random(1).sample(range(1, 30), 2))] if DEEP or ENGINE == "sail" else [[]]
        pickle.dump([results(cuts) for cuts in batchings], file)
