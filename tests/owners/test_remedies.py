"""What a message advises works when it is followed, and reaches no other table."""

import re
import shlex

import pytest

import medallion_assets as ma
from owners.projects import command
from stored_lakes import tables_in, unpack

PARTITIONED = "USE CATALOG {catalog}; CREATE MATERIALIZED VIEW gold.t PARTITIONED BY ({by}) AS SELECT 1 a, 2 b, 3 c;"


def paste_drop_command(yard, output):
    """Give the first command in the output that drops a table, exactly as it is printed."""
    printed = re.search(r'medallion (sql "DROP .*)', output)[1]
    assert "--lake" in printed
    done = yard.cli(*shlex.split(printed))
    assert done.exit_code == 0, done.output


@pytest.fixture
def stage_and_prod(yard):
    for catalog in ("stage", "prod"):
        command(yard, "run", yard.write(f"{catalog}.sql", PARTITIONED.format(catalog=catalog, by="a")))
    return yard


@pytest.mark.parametrize("options", [[], ["--dry-run"]])
def test_the_advice_to_drop_a_table_of_prod_leaves_that_of_stage(stage_and_prod, options):
    yard = stage_and_prod
    edited = yard.write("prod.sql", PARTITIONED.format(catalog="prod", by="b"))
    paste_drop_command(yard, command(yard, "run", edited, *options, status=1).output)
    assert not yard.path("prod.gold.t").exists()
    assert yard.rows("stage.gold.t", "a") == [1]


def test_the_advice_to_drop_an_abandoned_table_of_prod_leaves_that_of_stage(stage_and_prod):
    yard = stage_and_prod
    edited = yard.write("prod.sql", "USE CATALOG prod; CREATE MATERIALIZED VIEW gold.u AS SELECT * FROM gold.t;")
    command(yard, "run", edited)
    paste_drop_command(yard, command(yard, "status", edited).output)
    assert not yard.path("prod.gold.t").exists()
    assert yard.rows("stage.gold.t", "a") == [1]


def test_a_new_table_on_the_files_of_an_unclaimed_one_is_told_to_let_its_pipeline_run_first(yard):
    stored = tables_in(unpack(yard))
    audit = ma.bronze("audit", ma.Files(str(yard.folder / "landing/payments")))
    refusal = yard.update(audit, owner="audit", may_fail=True)["bronze.audit"].message
    assert "run that one first" in refusal
    yard.update(*stored, owner="payments")
    assert yard.update(audit, owner="audit")["bronze.audit"].status == "updated"


@pytest.mark.parametrize("kind", ["STREAMING TABLE", "MATERIALIZED VIEW"])
def test_the_advice_to_adopt_a_lakeflow_files_table_takes_the_table_that_reads_it_too(yard, kind):
    stream = "STREAM" if kind == "STREAMING TABLE" else ""
    for team in ("parks", "hr"):
        yard.write(f"{team}/in/{team}.csv", f"v\n{team}")
        yard.write(f"{team}/p.sql", f"CREATE {kind} gold.t AS SELECT v FROM {stream} read_files('in/*.csv');")
    command(yard, "run", yard.folder / "parks")
    refusal = command(yard, "run", yard.folder / "hr", status=1).output
    command(yard, "adopt", yard.folder / "hr", re.search(r"adopt PIPELINE (\S+)", refusal)[1])
    command(yard, "run", yard.folder / "hr")
    assert "hr" in yard.rows("gold.t", "v")


@pytest.mark.parametrize(
    "statement",
    ["CREATE OR REPLACE TABLE {0} AS SELECT 1 AS n", "INSERT INTO {0} SELECT * FROM {0}", "DROP TABLE {0}"],
)
def test_sql_does_not_change_the_decisions_of_a_table(yard, statement):
    unpack(yard)
    assert "is kept by a pipeline" in yard.sql(statement.format("silver.payments_fixes"), status=1)
