"""Prints the seconds that it takes to declare 500 tables, and for Dagster to load their definitions."""

import time

import medallion_assets as ma
from ours import Transaction
from rules import DROP, WARN

start = time.perf_counter()
tables = []
for number in range(125):
    raw = ma.bronze(f"t{number}", ma.Files(f"landing/t{number}"))
    clean = ma.silver(inputs=[raw], schema=Transaction, name=f"t{number}")(lambda rows: rows)
    clean = ma.expect_all_or_drop(DROP)(ma.expect_all(WARN)(clean))
    tables.append(ma.gold(inputs=[clean], name=f"by_status{number}")(lambda rows: rows.groupBy("status").count()))
    tables.append(ma.gold(inputs=[clean], name=f"by_customer{number}")(lambda rows: rows.groupBy("customer").count()))
ma.definitions(tables).get_repository_def().load_all_definitions()
print(time.perf_counter() - start)
