"""A pipeline of many small tables. BENCH_GRAPH names its shape and its number of tables, as in "deep 200"."""

import os

import medallion_assets as ma

SHAPE, TABLES = os.environ["BENCH_GRAPH"].split()
LAYER_WIDTH = 5


def _silver(number: int, parent: ma.Table) -> ma.Table:
    table = ma.silver(inputs=[parent], name=f"t{number}")(lambda rows: rows)
    return ma.expect_or_drop("positive", "CAST(amount AS INT) > 0")(ma.expect("named", "id IS NOT NULL")(table))


def _gold(number: int, first: ma.Table, second: ma.Table) -> ma.Table:
    table = ma.gold(inputs=[first, second], name=f"t{number}")(
        lambda one, other: one.select("id", "amount").union(other.select("id", "amount")).distinct()
    )
    return ma.expect("named", "id IS NOT NULL")(table)


def _bronze(number: int) -> ma.Table:
    return ma.bronze(f"t{number}", ma.Files(os.environ["BENCH_LANDING"]))


tables: list[ma.Table] = []
for number in range(int(TABLES)):
    if SHAPE == "wide":  # Pairs of a bronze and a silver table.
        tables.append(_silver(number, tables[-1]) if number % 2 else _bronze(number))
    elif SHAPE == "deep":  # One chain.
        tables.append(_silver(number, tables[-1]) if number else _bronze(number))
    elif number < LAYER_WIDTH:
        tables.append(_bronze(number))
    else:  # Each table reads two of the layer before.
        start = (number // LAYER_WIDTH - 1) * LAYER_WIDTH
        tables.append(_gold(number, tables[number - LAYER_WIDTH], tables[start + (number + 1) % LAYER_WIDTH]))

defs = ma.definitions(tables)
