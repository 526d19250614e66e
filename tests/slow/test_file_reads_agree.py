"""A Lakeflow read of files gives the rows of plain Spark, for folders, files, schemas and options drawn at random.

A record may be quarantined, or its file held back, where Spark's row is not certain. No row may differ from Spark's.
"""

import json
import random
from collections import Counter

import pyarrow.parquet as pq
import pytest

import file_cases
from delta_spark import DeltaSparkError
from harness import DEEP
from medallion_assets.service.refresh import refresh
from medallion_resources.sources.column_names import PROVENANCE, clean_name
from medallion_resources.sources.spark_rules import RECORD_TEXT

pytestmark = pytest.mark.deep

BRONZE, TABLE = "default.t_files", "default.t"
# Spark fails on some of the folders, paths and quotes that are drawn, so those have no rows to compare with.
REFUSED = ("PATH_NOT_FOUND", "CONFLICTING_", "UNABLE_TO_INFER_SCHEMA", "FAILED_READ_FILE")


def seeds(**counts):
    return [(name, seed) for name, count in counts.items() for seed in range(count * (15 if DEEP else 1))]


@pytest.mark.parametrize(("name", "seed"), seeds(folders=12, csv_text=20, json_text=5, lines=2))
def test_the_bronze_table_has_the_records_that_spark_reads(yard, databricks, name, seed):
    case = getattr(file_cases, name)(random.Random(seed))
    run = yard.context(*landed(yard, case))
    expected = rows_of_spark(yard, databricks, case)

    outcome = refresh(run, run.pipeline.nodes[BRONZE], False)

    assert outcome.status != "failed", outcome.message
    if outcome.held_back_files:
        assert all("quote" in each.reason or "line end" in each.reason for each in outcome.held_back_files), case
        return
    stored = yard.rows(BRONZE) if yard.exists(BRONZE) else []
    rows = counted(
        {k: v for k, v in row.items() if k not in (*PROVENANCE, RECORD_TEXT) and k[0] != "_"} for row in stored
    )
    expected = counted({k: str(v) for k, v in row.items()} for row in expected)
    assert not rows - expected, f"{case}\nOnly here: {rows - expected}\nOnly in Spark: {expected - rows}"
    assert (expected - rows).total() <= records_in_doubt(yard), f"{case}\nMissing: {expected - rows}"


@pytest.mark.parametrize(("name", "seed"), seeds(typed=5))
def test_the_table_has_the_typed_rows_that_spark_reads(yard, databricks, name, seed):
    case = getattr(file_cases, name)(random.Random(seed))

    yard.update(*landed(yard, case))

    # Spark reads our rows too, so that the values of both are spelled alike.
    pq.write_table(yard.delta(TABLE).to_pyarrow_dataset().to_table(), copy := yard.folder / "copy.parquet")
    rows = counted(databricks.sql(f"SELECT * FROM parquet.`{copy}`"))
    expected = counted(rows_of_spark(yard, databricks, case))
    assert rows == expected, f"{case}\nOnly here: {rows - expected}\nOnly in Spark: {expected - rows}"


def landed(yard, case):
    """Land the case's files, and return the tables of a pipeline that reads them."""
    (yard.folder / "landing" / "in").mkdir(parents=True)
    for name, content in case.files.items():
        yard.land(f"in/{name}", content)
    read = f"spark.read.load('/Volumes/raw/in/{case.path}', {case.kind!r}, {case.schema!r}, **{case.options!r})"
    return yard.lakeflow_tables(f"import dlt\n@dlt.table\ndef t():\n    return {read}")


def rows_of_spark(yard, databricks, case):
    options = {"path": f"{yard.folder}/landing/in/{case.path}", **case.options}
    listed = ", ".join(f"{name} {json.dumps(value)}" for name, value in options.items())
    columns = f"({case.schema})" if case.schema else ""
    try:
        return databricks.sql(
            f"CREATE OR REPLACE TEMP VIEW v {columns} USING {case.kind} OPTIONS ({listed})", "TABLE v"
        )
    except DeltaSparkError as error:
        if any(each in str(error) for each in REFUSED):
            pytest.skip("Spark refuses this read")
        raise


def counted(rows):
    """Count equal rows. Columns go by their clean names, and NULL is left out."""
    named = ({clean_name(name): value for name, value in row.items() if value is not None} for row in rows)
    return Counter(json.dumps(row, sort_keys=True, ensure_ascii=False) for row in named)


def records_in_doubt(yard):
    """The number of quarantined records with odd quotes, which Spark may have made a row of."""
    quarantine = f"{BRONZE}_quarantine"
    reasons = yard.rows(quarantine, "reason") if yard.exists(quarantine) else []
    return sum("quote" in reason for reason in reasons)
