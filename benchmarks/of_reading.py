"""Measures of reading a silver table as an analyst does, each as a whole process, for a small table and a large one."""

import sys
from pathlib import Path

import duckdb

from measuring import HERE, WORK, Bench, medallion, process
from workload import transactions

COLUMNS = transactions(1, 1).column_names
TOTALS = "SELECT status, sum(amount) AS total FROM {} GROUP BY status"
ALL_ROWS = f"SELECT {', '.join(COLUMNS)} FROM {{}}"


def reading(bench: Bench) -> None:
    for rows in (10_000, bench.rows):
        lake = WORK / "scratch-reading"
        medallion(HERE / "ours.py", lake, "sail", BENCH_LANDING=bench.csv(rows))
        _into_python(bench, lake, rows)
        _to_file(bench, lake, f"Totals of {rows:,} rows", TOTALS, "csv")
        _to_file(bench, lake, f"{rows:,} rows to Parquet", ALL_ROWS, "parquet")
        _to_file(bench, lake, f"{rows:,} rows to CSV", ALL_ROWS, "csv")


def _into_python(bench: Bench, lake: Path, rows: int) -> None:
    ours = f"import medallion_assets as ma; print(ma.read_table('silver.transactions', {str(lake)!r}).shape)"
    table = f"deltalake.DeltaTable({str(lake / 'silver/transactions')!r})"
    theirs = f"import deltalake; print({table}.to_pyarrow_table(columns={COLUMNS}, engine='datafusion').shape)"
    bench.in_turns(
        read_table=lambda: process(sys.executable, "-c", ours), delta_rs=lambda: process(sys.executable, "-c", theirs)
    )
    assert bench.results["read_table"] == bench.results["delta_rs"]
    bench.faster(f"`ma.read_table` of {rows:,} rows, against delta-rs", "read_table", "delta_rs", 1)


def _to_file(bench: Bench, lake: Path, label: str, query: str, suffix: str) -> None:
    """`medallion sql` on Sail, against DuckDB on the Parquet files of the table, which has only one version."""
    ours, theirs = WORK / f"ours.{suffix}", WORK / f"theirs.{suffix}"
    sql = [Path(sys.executable).with_name("medallion"), "sql", query.format("silver.transactions")]
    copy = f"COPY ({query.format(repr(str(lake / 'silver/transactions/*.parquet')))}) TO '{theirs}'"
    bench.in_turns(
        sql=lambda: process(*sql, "--lake", lake, "--engine", "sail", "--out", ours),
        duckdb_copy=lambda: process(sys.executable, "-c", f"import duckdb; duckdb.sql({copy!r})"),
    )
    contents = [duckdb.sql(f"SELECT count(*), bit_xor(hash(COLUMNS(*))) FROM '{file}'") for file in (ours, theirs)]
    assert contents[0].fetchall() == contents[1].fetchall()
    bench.faster(f"{label} by `medallion sql` on Sail, against DuckDB", "sql", "duckdb_copy", 1)


GROUPS = [reading]
