"""A planted sensitive value is in no command's output or file unless it is asked for, and never in Dagster."""

import csv
import json
import re

import pytest

from medallion_assets.ingest.files.reasons import quote_in_reason
from medallion_quality.masking import MASK, WITHHELD
from planted import files_with

SECRET = "zq-secret"
PIPELINE = """
    from pyspark.sql import functions as F
    import medallion_assets as ma

    @F.udf("string")
    def picky(text):
        raise ValueError("cannot use " + text)

    raw = ma.bronze("raw", ma.Files("landing/raw"))

    @ma.silver(inputs=[raw], schema="id STRING, email STRING, pin INT, n INT", sensitive={sensitive})
    @ma.expect_or_drop("has_at", "email LIKE '%@%'")
    {rule}
    def people(raw):
        return {body}

    defs = ma.definitions([people], settle_seconds=0)
"""
ROWS = f"""id,email,pin,n
a,{SECRET}-1@x,1,1
b,{SECRET}-2,2,2
c,{SECRET}-3@x,{SECRET}-pin,3
d,{SECRET}-4@x,4,four
e,{SECRET}-5@x,5,5,one too many
"""


def define(yard, sensitive=("email", "pin"), rule="", body="raw"):
    return yard.write("pipeline.py", PIPELINE.format(sensitive=list(sensitive), rule=rule, body=body))


def command(yard, name, *arguments):
    """Run a command on the pipeline, with Dagster's storage in the yard."""
    yard.write("dagster/dagster.yaml", "telemetry: {enabled: false}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DAGSTER_HOME", str(yard.folder / "dagster"))
        return yard.cli(name, yard.folder / "pipeline.py", *arguments)


def in_dagster(yard, value=SECRET):
    return files_with(value, yard.folder / "dagster")


@pytest.fixture(scope="module")
def loaded(new_yard):
    yard = new_yard()
    yard.land("raw/a.csv", ROWS)
    define(yard)
    yard.first_run = command(yard, "run")
    assert yard.first_run.exit_code == 0, yard.first_run.output
    return yard


def test_a_run_shows_hints_only_for_the_other_columns(loaded):
    assert SECRET not in loaded.first_run.output
    assert f"pin: {WITHHELD}" in loaded.first_run.output
    assert "'four'" in loaded.first_run.output


def test_dagster_gets_samples_without_the_sensitive_values(loaded):
    assert in_dagster(loaded, "four"), "the search finds the values of other columns"
    assert in_dagster(loaded) == []


@pytest.mark.parametrize("options", [[], ["--show-sensitive"]])
def test_the_report_has_the_values_only_if_asked(loaded, tmp_path, options):
    command(loaded, "report", "--out", tmp_path / "report.html", "--samples", *options)
    assert files_with("four", tmp_path) == ["report.html"]
    assert bool(files_with(SECRET, tmp_path)) == bool(options)


@pytest.mark.parametrize(
    "arguments",
    [
        ["replay", "people", "--json"],
        ["dismiss", "people", "--where", f"email = '{SECRET}-2'", "--reason", "r"],
        ["dismiss", "people", "--where", "CAST(email AS INT) = 1", "--reason", "r"],
        ["fix", "people", "--where", "id = 'b'", "--set", "pin=email", "--reason", "r"],
    ],
)
def test_corrections_show_and_record_no_sensitive_value(loaded, arguments):
    assert SECRET not in command(loaded, *arguments, "--dry-run").output
    assert in_dagster(loaded) == []


def test_dagster_does_not_record_a_mistyped_value(loaded):
    result = command(loaded, "fix", "people", "--where", "id = 'b'", "--set", f"email={SECRET}@x", "--reason", "r")
    assert "single quotes" in result.output
    assert in_dagster(loaded) == []


@pytest.mark.parametrize("table", ["people", "raw"])
@pytest.mark.parametrize("options", [[], ["--show-sensitive"]])
def test_a_sheet_has_the_values_only_if_asked(loaded, tmp_path, table, options):
    assert command(loaded, "fix", table, "--export", tmp_path / "held.csv", *options).exit_code == 0
    assert bool(files_with(SECRET, tmp_path)) == bool(options)


def import_edited(yard, sheet, row_id, **cells):
    """Export the held rows, change these cells of one row, and try the sheet."""
    command(yard, "fix", "people", "--export", sheet)
    rows = list(csv.DictReader(sheet.read_text(encoding="utf-8-sig").splitlines()))
    with sheet.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | cells if row["id"] == row_id else row for row in rows)
    result = command(yard, "fix", "people", "--from", sheet, "--reason", "r", "--dry-run", "--json")
    return json.loads(result.stdout)["tables"]["silver.people"]


@pytest.mark.parametrize(("row_id", "cells"), [("d", {"n": "4"}), ("b", {"email": "new@x"})])
def test_only_the_edited_cell_of_a_masked_sheet_is_a_fix(loaded, tmp_path, row_id, cells):
    table = import_edited(loaded, tmp_path / "held.csv", row_id, **cells)
    assert table["rows_decided"] == 1
    assert table["rows_released"] == 1, "the row's masked cells have kept their values, which pass the rules"


def test_a_cell_with_text_beside_the_mask_is_refused(loaded, tmp_path):
    table = import_edited(loaded, tmp_path / "held.csv", "b", email=f"{MASK}@x")
    assert "Type the whole value" in table["message"]


@pytest.mark.on_spark
@pytest.mark.parametrize(
    "fault",
    [
        {"rule": '@ma.expect_or_fail("small", "n > 1")'},
        {"body": 'raw.withColumn("n", F.col("email").cast("int"))'},
        {"body": 'raw.withColumn("n", picky("email"))'},
    ],
    ids=["fail rule", "cast", "udf"],
)
def test_a_failure_shows_values_only_to_the_user_who_asks(yard, capfd, fault):
    yard.land("raw/a.csv", ROWS)
    define(yard, **fault)
    run = command(yard, "run")
    assert run.exit_code != 0
    assert SECRET not in run.output + "".join(capfd.readouterr())
    assert SECRET not in command(yard, "status", "--json").output
    assert SECRET in command(yard, "status", "--show-sensitive").output
    assert in_dagster(yard) == []


def test_a_sensitive_column_that_the_supplier_has_renamed_is_masked(yard):
    yard.land("raw/a.csv", "id,email,pin,n\na,a@x,1,1")
    yard.land("raw/b.csv", f"id,contact,pin,n\nrenamed-row,{SECRET}@x,2,2")
    define(yard)
    command(yard, "run")
    command(yard, "fix", "people", "--export", yard.folder / "held.csv")
    assert "renamed-row" in (yard.folder / "held.csv").read_text()
    assert files_with(SECRET, yard.folder, "held.csv") == []
    assert yard.sql("SELECT contact FROM silver.people_quarantine") == [{"contact": MASK}]
    assert yard.sql("SELECT contact FROM bronze.raw WHERE id = 'renamed-row'") == [{"contact": MASK}]
    assert in_dagster(yard) == []


def test_what_was_stored_before_the_mark_is_masked(yard):
    yard.land("raw/a.csv", ROWS)
    define(yard, sensitive=[])
    yard.cli("run", yard.folder / "pipeline.py")
    yard.land("raw/b.csv", f"id,email,pin,n\nf,{SECRET}-6@x,6,-6")
    rule = '@ma.expect_or_fail("positive", "id != \'f\'")'
    assert SECRET in yard.cli("run", define(yard, sensitive=[], rule=rule)).output

    define(yard, rule=rule)
    status = command(yard, "status").output
    assert f'"email": "{MASK}"' in status
    assert SECRET not in status
    assert SECRET in command(yard, "run", "--show-sensitive").output
    assert in_dagster(yard) == []


@pytest.mark.on_spark
@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (f"SELECT id, email FROM silver.people WHERE email = '{SECRET}-1@x'", {"id": "a", "email": MASK}),
        ("SELECT count(*) AS n, max(upper(email)) AS last FROM silver.people", {"n": 1, "last": MASK}),
        ("CREATE VIEW v AS SELECT email AS e, id FROM silver.people; SELECT * FROM v", {"e": MASK, "id": "a"}),
        ("SELECT id, pin FROM bronze.raw WHERE id = 'c'", {"id": "c", "pin": MASK}),
        ("SELECT raw_text FROM bronze.raw_quarantine", {"raw_text": MASK}),
        ("SELECT nullif(email, email) AS email FROM silver.people", {"email": None}),
    ],
)
def test_sql_runs_on_the_real_values_and_masks_what_is_made_from_them(loaded, query, expected):
    assert loaded.sql(query) == [expected]


def test_sql_shows_the_values_if_asked(loaded):
    assert SECRET in loaded.cli("sql", "SELECT * FROM silver.people", "--lake", loaded.lake, "--show-sensitive").output


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT CAST(email AS INT) FROM silver.people",
        "ALTER TABLE silver.people ADD CONSTRAINT large CHECK (n > 100)",
    ],
)
def test_an_error_of_sql_quotes_no_sensitive_value(loaded, statement):
    message = loaded.sql(statement, status=1)
    assert WITHHELD in message
    assert SECRET not in message


def test_a_copy_that_sql_makes_has_the_real_values_and_is_masked_too(loaded):
    loaded.sql("CREATE TABLE copy AS SELECT email AS e FROM silver.people")
    assert loaded.rows("default.copy") == [{"e": f"{SECRET}-1@x"}]
    assert loaded.sql("SELECT e FROM copy") == [{"e": MASK}]


def test_a_held_back_file_shows_the_part_of_its_reason_that_has_no_value(yard):
    yard.land("raw/a.csv", ROWS)
    yard.land("raw/b.csv", ROWS)
    yard.land("raw/c.csv", "").write_bytes(f"id,email,pin,n\nz,{SECRET}\xff,1,1\n".encode("latin-1"))
    define(yard)
    for output in (command(yard, "run").output, command(yard, "status").output):
        assert "it has the same content as landing/raw/a.csv" in output
        assert f"text ({WITHHELD}). Set encoding=" in output


@pytest.mark.parametrize("reason", [f"the table has no column for {SECRET!r}", f"it cannot be read as csv: {SECRET}"])
def test_any_other_reason_counts_as_a_quote(reason):
    assert SECRET in quote_in_reason(reason)


@pytest.mark.on_spark
@pytest.mark.parametrize(
    ("value", "cause"),
    [('F.col("email").cast("int")', "cannot cast string|cast_invalid"), ('1 / (F.length("id") - 1)', "by.zero")],
)
def test_a_failure_names_its_cause_without_the_value(yard, value, cause):
    yard.land("raw/a.csv", ROWS)
    define(yard, body=f'raw.withColumn("n", {value})')
    command(yard, "run")
    status = command(yard, "status").output
    assert re.search(cause, status.lower())
    assert SECRET not in status
