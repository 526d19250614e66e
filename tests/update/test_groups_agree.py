"""Whatever the query and whatever has happened upstream, a table kept group by group equals its full recompute."""

import itertools
import random
from collections import Counter

import pytest

import medallion_assets as ma
from harness import DEEP, silver

SEEDS = 4 if DEEP else 1
QUERIES, STEPS = 3, 5
# The first of each list needs no join.
FROM = ["{}", "{} JOIN silver.shops USING (shop)", "{} LEFT JOIN silver.shops USING (shop)"]
OWN_KEYS = ["shop", "to_date(at)", "date_trunc('day', at)", "date_format(at, 'yyyy-MM')", "amount", "at", "id % 9"]
JOINED_KEYS = ["region", "concat(region, shop)"]
AGGREGATES = ["sum(amount)", "count(*)", "count(DISTINCT shop)", "max(id) - min(amount)", "max_by(amount, id)"]
WINDOWS = ["row_number() OVER (PARTITION BY {} ORDER BY id, amount, region)", "sum(amount) OVER (PARTITION BY {})"]
RULES = [
    "",
    "(CONSTRAINT odd EXPECT (v % 2 = 1))",
    "(CONSTRAINT rare EXPECT (v % 11 != 3) ON VIOLATION DROP ROW, CONSTRAINT small EXPECT (v < 5))",
]


def draw_query(draw, source):
    rows = draw.choice(FROM).format(source)
    is_joined = "JOIN" in rows
    keys = draw.sample(OWN_KEYS + JOINED_KEYS * is_joined, draw.choice([1, 1, 2]))
    names = ", ".join(f"k{n}" for n in range(len(keys)))
    named = ", ".join(f"{key} AS k{n}" for n, key in enumerate(keys))
    where = draw.choice(["", "WHERE amount > 1"])
    keyed = f"(SELECT {named}, id, shop, amount, {'region' if is_joined else '1'} AS region FROM {rows} {where})"
    shapes = [
        f"SELECT {named}, {draw.choice(AGGREGATES)} AS v FROM {rows} {where} GROUP BY {', '.join(keys)}",
        f"SELECT {names}, {draw.choice(AGGREGATES)} AS v FROM {keyed} GROUP BY {names}",
        f"SELECT {names}, id, {draw.choice(WINDOWS).format(names)} AS v FROM {keyed}",
        f"SELECT DISTINCT {names}, amount AS v FROM {keyed}",
    ]
    above = ["{}", "{}", "SELECT * FROM ({}) WHERE v < 6", "SELECT k0, max(v) AS v FROM ({}) GROUP BY k0"]
    return draw.choice(above).format(draw.choice(shapes))


class History:
    """Deliveries of sales and of shops, and what people do about them."""

    def __init__(self, yard, draw):
        self.yard, self.draw, self.numbers, self.files = yard, draw, itertools.count(), []
        self.least = 0
        yard.land("shops/all.csv", "shop,region\n" + "\n".join(f"s{n},r{n % 14}" for n in range(1, 24)) + "\ns1,r2")
        self.deliver(60)

    def tables(self):
        raw, schema = self.yard.bronze(), "id INT, at TIMESTAMP, shop STRING, amount INT"
        rule = ma.expect_or_drop("enough", f"coalesce(amount, 0) >= {self.least}")
        return [
            silver(raw, rule, name="sales", schema=schema),
            silver(raw, rule, name="latest", schema=schema, keys="id", sequence_by="source_file_path"),
            silver(self.yard.bronze("shops"), name="shops", schema="shop STRING, region STRING"),
        ]

    def deliver(self, count=2):
        draw, lines = self.draw, ["id,at,shop,amount"]
        for _ in range(count):
            at = f"2026-{draw.randint(1, 9):02}-28T{draw.choice([0, 12, 23]):02}:30:00Z"
            values = [draw.randrange(70), at, f"s{draw.randrange(25)}", draw.choice([*range(-1, 15), "many"])]
            lines.append(",".join("" if n and draw.random() < 0.04 else str(v) for n, v in enumerate(values)))
        self.files.append(f"{next(self.numbers):03}.csv")
        self.yard.land(f"raw/{self.files[-1]}", "\n".join(lines))

    def step(self):
        event = self.draw.choice(["deliver", "deliver", "deliver", "withdraw", "replay", "fix", "shop"])
        if event == "withdraw" and self.files[1:]:
            file = self.files.pop(self.draw.randrange(1, len(self.files)))
            self._recover("withdraw", "bronze.raw", file=file)
        elif event == "replay" and self.least == 0:
            self.least = -1
            self._recover("replay", "silver.sales", "silver.latest")
        elif event == "fix":
            where = f"amount = 'many' AND CAST(id AS INT) % 2 = {self.draw.randrange(2)}"
            self._recover("fix", "silver.sales", "silver.latest", where=where, assignments=["amount='7'"])
        elif event == "shop":
            self.yard.land(
                f"shops/{next(self.numbers)}.csv", f"shop,region\ns{self.draw.randrange(25)},r{self.files[-1]}"
            )
        else:
            self.deliver()

    def _recover(self, operation, *names, **options):
        for name in names:
            outcomes = self.yard.recover(self.tables(), operation, name, **options)
            assert [each.message for each in outcomes.values() if each.status == "failed"] == []


def validation_results(yard, outcome):
    """The table's rows, its quarantine's, and its rules' counts."""
    quarantine = f"{outcome.table}_quarantine"
    held = yard.rows(quarantine) if yard.exists(quarantine) else []
    lasting = [
        {name: row[name] for name in row if name not in ("_quarantined_at", "_run_id", "_entry")} for row in held
    ]
    counts = [(each.name, each.passed, each.failed, each.null) for each in outcome.results]
    return yard.rows(outcome.table), sorted(lasting, key=repr), counts


@pytest.mark.deep
@pytest.mark.parametrize("seed", range(SEEDS))
def test_groups_equal_a_full_recompute(yard, seed):
    draw = random.Random(seed)
    history, zone = History(yard, draw), draw.choice(["UTC", "America/Los_Angeles"])
    sources = ["silver.sales", "silver.latest"]
    queries = [f"{draw.choice(RULES)} AS {draw_query(draw, draw.choice(sources))}" for _ in range(QUERIES)]
    statements = [f"CREATE MATERIALIZED VIEW {t}{n} {q}" for n, q in enumerate(queries) for t in ("kept", "whole")]
    views = yard.sql_tables(";\n".join(statements), schema="gold")
    ways = Counter()
    for step in range(STEPS + 1):
        if step:
            history.step()
        fully_recomputed = [f"gold.whole{n}" for n in range(QUERIES)]
        outcomes = yard.update(*history.tables(), *views, full_refresh=fully_recomputed, timezone=zone)
        for n, query in enumerate(queries):
            kept = outcomes[f"gold.kept{n}"]
            ways[kept.refresh] += 1
            assert "only the changed groups failed" not in kept.refresh_reason, query
            if kept.status == "updated":
                assert validation_results(yard, kept) == validation_results(yard, outcomes[fully_recomputed[n]]), (
                    step,
                    query,
                )
    assert ways["incremental"]
