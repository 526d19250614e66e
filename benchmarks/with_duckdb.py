"""The workload in hand-written DuckDB: with_duckdb.py CSV_FOLDER OUT. It prints how many rows broke each rule.

Like our pipeline, it writes bronze with each row's file and load time, silver, and the rejected rows as they landed,
with the rules that they broke. It uses DuckDB's own lax casts, and writes plain Parquet files with no commit.
"""

import json
import sys
from pathlib import Path

import duckdb

from rules import DROP, WARN

TYPES = {
    "id": "BIGINT",
    "customer": "VARCHAR",
    "amount": "DECIMAL(12, 2)",
    "quantity": "INT",
    "ordered_at": "TIMESTAMP",
    "status": "VARCHAR",
    "email": "VARCHAR",
    "discount": "DOUBLE",
}
CONVERTED = ", ".join(f"try_cast({name} AS {kind}) AS {name}" for name, kind in TYPES.items())


def load(landing: str, out: str) -> dict[str, int]:
    """Bronze is read twice. The second pass keeps only the few rows that broke a rule, for the rejects and counts."""
    Path(out).mkdir(parents=True)
    duckdb.sql("SET enable_progress_bar = false")
    duckdb.sql("SET preserve_insertion_order = false")
    duckdb.sql(f"""
        COPY (
            SELECT *, now() AS loaded_at
            FROM read_csv('{landing}/*.csv', header = true, all_varchar = true, filename = true)
        ) TO '{out}/bronze.parquet'
    """)
    duckdb.sql(f"CREATE VIEW typed AS SELECT {CONVERTED}, bronze AS landed FROM '{out}/bronze.parquet' AS bronze")
    duckdb.sql(f"COPY (SELECT * EXCLUDE (landed) FROM typed WHERE {_passes(DROP)}) TO '{out}/kept.parquet'")

    rules = DROP | WARN
    broken = ", ".join(f"CASE WHEN ({condition}) IS NOT TRUE THEN '{name}' END" for name, condition in rules.items())
    duckdb.sql(f"""
        CREATE TABLE flawed AS
        SELECT landed, list_filter([{broken}], lambda rule: rule IS NOT NULL) AS broken_rules
        FROM typed WHERE ({_passes(rules)}) IS NOT TRUE
    """)
    duckdb.sql(f"""
        COPY (SELECT landed.*, broken_rules FROM flawed WHERE list_has_any(broken_rules, {list(DROP)}))
        TO '{out}/rejected.parquet'
    """)
    counts = duckdb.sql("SELECT rule, count(*) FROM flawed, unnest(broken_rules) AS each(rule) GROUP BY rule")
    return dict.fromkeys(rules, 0) | dict(counts.fetchall())


def _passes(rules: dict[str, str]) -> str:
    return " AND ".join(f"({condition})" for condition in rules.values())


if __name__ == "__main__":
    print(json.dumps(load(*sys.argv[1:])))
