import json
import tempfile
import zipfile
from types import SimpleNamespace

import pytest

import medallion_assets as ma
from harness import ROOT, silver
from medallion_assets.service.suppliers.validation import validate_file

PIPELINE = """
    import pandera.pyspark as pa
    from pyspark.sql import types as T
    import medallion_assets as ma

    raw = ma.bronze("raw", ma.Files("landing/raw/*.csv"))
    sites = ma.bronze("sites", ma.Files("landing/sites"))

    class Sighting(pa.DataFrameModel):
        id: T.StringType = pa.Field(metadata=ma.column(on_violation="fail", source="Sighting No"))
        site: T.StringType
        toad_count: T.IntegerType = pa.Field(ge=0)

    @ma.silver(inputs=[raw], schema=Sighting)
    @ma.expect("plausible", "toad_count IS NULL OR toad_count < 1000")
    @ma.expect_unique("one_per_id", "id", on_violation="drop")
    @ma.expect_reference("known_site", "site", sites)
    @ma.expect_table("enough", "count(*) > 100", on_violation="fail")
    def sightings(rows):
        return rows

    @ma.gold(inputs=[sightings])
    @ma.expect_or_fail("busy", "count > 100")
    def per_site(rows):
        return rows.groupBy("site").count()

    @ma.gold(inputs=[sightings, sites])
    def with_sites(rows, sites):
        return rows.join(sites, "site")

    defs = ma.definitions([per_site, with_sites])
"""
HEADER = "Sighting No,Site,Toad Count\n"
DIRTY = HEADER + '1,Pond,3\n\n2,"Two\nlines",many\n3,Pond,-1\n4,Pond\n1,Pond,5\n5,Pond,2000\n'


def validate(yard, content, *options, name="a.csv", pipeline=PIPELINE):
    return yard.cli("validate", yard.write("pipeline.py", pipeline), "raw", yard.write(name, content), *options)


def report_on(yard, file, *tables):
    run = yard.context(*tables)
    return validate_file(run.pipeline, run.pipeline.bronze[0], file, run.engine)


def places(report):
    return [(each.place and each.place.line, each.problem.rule) for each in report.findings]


@pytest.fixture(scope="module")
def dirty(new_yard):
    yard = new_yard()
    (temporary := yard.folder / "temporary").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tempfile, "tempdir", str(temporary))
        result = validate(yard, DIRTY, "--json")
    report = json.loads(result.stdout)
    by_rule = {each["rule"]: each for each in report["findings"]}
    return SimpleNamespace(yard=yard, status=result.exit_code, report=report, by_rule=by_rule, temporary=temporary)


@pytest.mark.on_spark
def test_each_bad_line_is_listed_as_an_editor_shows_it(dirty):
    assert [(each["line"], each["rule"], each["action"]) for each in dirty.report["findings"]] == [
        (4, "toad_count_type", "drop"),
        (6, "toad_count_greater_than_or_equal_to", "drop"),
        (7, "well_formed", "drop"),
        (8, "one_per_id", "drop"),
        (9, "plausible", "warn"),
    ]


def test_a_spreadsheet_has_lower_numbers_after_a_quoted_line_break(dirty):
    assert [each["spreadsheet_row"] for each in dirty.report["findings"]] == [None, 5, 6, 7, 8]


def test_a_cell_has_the_header_and_the_value_of_the_file(dirty):
    assert dirty.by_rule["toad_count_type"]["cells"] == [{"column": "Toad Count", "value": "many"}]
    assert dirty.by_rule["one_per_id"]["cells"] == [{"column": "Sighting No", "value": "1"}]
    assert dirty.by_rule["toad_count_type"]["words"] == "Toad Count must be a whole number"


def test_rows_that_would_be_set_aside_give_the_status_3(dirty):
    assert dirty.status == 3
    assert dirty.report["verdict"] == "partly_accepted"


def test_what_needs_other_data_is_named(dirty):
    named = {(each["table"], each["rule"]) for each in dirty.report["not_checked"]}
    assert named >= {("silver.sightings", rule) for rule in ("known_site", "enough", "one_per_id")}
    assert named >= {("gold.per_site", None), ("gold.with_sites", None), ("bronze.raw", "columns_unchanged")}


def test_nothing_is_left_behind(dirty):
    assert not dirty.yard.lake.exists()
    assert not (dirty.yard.folder / "landing").exists()
    assert not list(dirty.temporary.glob("medallion-validate-*"))


def test_every_row_that_breaks_a_fail_rule_is_counted_and_the_terminal_shows_50(yard):
    result = validate(yard, HEADER + "1,Pond,5000\n" + ",Pond,1\n" * 60)
    assert result.exit_code == 1
    assert result.stdout.count("Sighting No is empty") == 50
    assert "and 11 more" in result.stdout
    assert "60  fail  Sighting No must have a value" in result.stdout


def test_a_warning_does_not_say_that_a_rejected_row_is_loaded(yard):
    pipeline = PIPELINE.replace("toad_count IS NULL OR ", "")
    result = validate(yard, HEADER + "1,Pond,many\n", pipeline=pipeline)
    assert "The row is set aside." in result.stdout
    assert "The pipeline takes Toad Count as empty. This is only a warning." in result.stdout


def test_all_missing_columns_and_the_unknown_ones_are_named(yard):
    result = validate(yard, "Sighting No,Place\n1,Pond\n")
    assert result.exit_code == 1
    assert "must have the column site" in result.stdout
    assert "must have the column toad_count" in result.stdout
    assert "not in the contract. They are Place" in result.stdout


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.csv", '{"a": 1}\n', "would be held back"),
        ("a.txt", HEADER, "does not match *.csv"),
        ("a.csv", "", "refused"),
    ],
)
def test_a_file_that_would_not_be_loaded_is_refused(yard, name, content, words):
    result = validate(yard, content, name=name)
    assert result.exit_code == 1
    assert words in result.stdout


def test_the_counts_are_those_of_a_real_load(yard):
    table = silver(yard.bronze(), ma.expect_or_drop("positive", "int(n) > 0"), ma.expect_unique("once", "n"))
    report = report_on(yard, yard.land("raw/a.csv", "n,m\n1,a\n1,b\n0,c\n2\n"), table)
    real = yard.update(table)
    assert {each.table: (each.rows_written, each.rows_quarantined) for each in report.tables} == {
        name: (outcome.rows_written, outcome.rows_quarantined) for name, outcome in real.items()
    }


def test_too_many_bad_rows_refuse_the_file(yard):
    table = silver(yard.bronze(), schema="n INT", tolerance=1)
    report = report_on(yard, yard.write("a.csv", "n\n1\nx\n2\ny\n"), table)
    assert report.verdict == "refused"
    assert places(report) == [(None, "within_tolerance"), (3, "n_type"), (5, "n_type")]


def test_a_warning_in_a_recomputed_table_has_its_line_and_accepts_the_file(yard):
    table = silver(yard.bronze(format="json"), ma.expect("positive", "int(n) > 0"), incremental=False)
    report = report_on(yard, yard.write("a.json", '{"n": 1}\n\n{"n": 0}\n'), table)
    assert report.verdict == "accepted"
    assert places(report) == [(3, "positive")]


def test_a_finding_in_an_archive_names_its_member(yard):
    with zipfile.ZipFile(file := yard.folder / "both.zip", "w") as archive:
        archive.writestr("a.csv", "n\n1\n")
        archive.writestr("b.csv", "n\n2\nx\n")
    (finding,) = report_on(yard, file, silver(yard.bronze(), schema="n INT")).findings
    assert finding.place.file == "both.zip/b.csv"
    assert finding.place.line == 3


def test_a_lakeflow_read_lists_the_cell_that_does_not_fit_its_type(yard):
    tables = yard.sql_tables(
        """CREATE OR REFRESH STREAMING TABLE t AS SELECT * FROM STREAM
        read_files('landing/t', format => 'csv', header => true, schema => 'a INT, b INT',
        includeExistingFiles => false)"""
    )
    (finding,) = report_on(yard, yard.write("a.csv", "a,b\n1,2\n3,x\n"), *tables).findings
    assert finding.place.line == 3
    assert [(cell.column, cell.value) for cell in finding.cells] == [("b", "x")]


def test_a_bundle_is_tried_through_all_its_pipelines(yard):
    file = ROOT / "examples/toads/landing/sightings/2026-04.csv"
    result = yard.cli("validate", ROOT / "examples/toads_bundle/databricks.yml", "bronze_sightings", file, "--json")
    dropped = [each["line"] for each in json.loads(result.stdout)["findings"] if each["action"] == "drop"]
    assert dropped == [5, 7, 8]


@pytest.mark.parametrize("options", [(), ("--json",), ("--show-sensitive",)])
def test_sensitive_values_are_shown_only_when_asked_for(yard, options):
    pipeline = PIPELINE.replace('source="Sighting No"', 'source="Sighting No", sensitive=True')
    content = HEADER + "secret,Pond,1\nsecret,Pond,2\nsecret,Pond\nother,Pond,-17\n"
    result = validate(yard, content, *options, pipeline=pipeline)
    assert result.output.count("secret") == (2 if options == ("--show-sensitive",) else 0)
    assert "-17" in result.stdout


@pytest.mark.parametrize(("sensitive", "shown"), [([], "x"), (["toads"], "***")])
def test_a_column_that_the_query_renames_is_shown_as_the_files_cell(yard, sensitive, shown):
    def renamed(rows):
        return rows.withColumnRenamed("count", "toads")

    table = silver(yard.bronze(), transform=renamed, schema="toads INT", sensitive=sensitive)
    (finding,) = report_on(yard, yard.write("a.csv", "Count\n1\nx\n"), table).findings
    assert [(cell.column, cell.value) for cell in finding.cells] == [("Count", shown)]


def test_a_mark_on_a_table_that_cannot_be_tried_masks_every_cell(yard):
    pipeline = """
        import medallion_assets as ma

        raw = ma.bronze("raw", ma.Files("landing/raw"))
        sites = ma.bronze("sites", ma.Files("landing/sites"))

        @ma.silver(inputs=[raw], schema="site STRING, pay INT")
        def sightings(rows):
            return rows

        @ma.gold(inputs=[sightings, sites], sensitive=["salary"])
        def staff(rows, sites):
            return rows.join(sites, "site").withColumnRenamed("pay", "salary")

        defs = ma.definitions([staff])
    """
    result = validate(yard, "site,pay\nPond,secret\n", pipeline=pipeline)
    assert "***" in result.stdout
    assert "secret" not in result.output


def test_the_first_contract_is_tried_also_if_its_rows_have_no_line(yard):
    table = silver(yard.bronze(), transform=lambda rows: rows.select("n").distinct(), schema="n INT", incremental=False)
    report = report_on(yard, yard.write("a.csv", "n\n1\nx\n"), table)
    assert report.verdict == "partly_accepted"
    assert places(report) == [(None, "n_type")]


def test_a_file_for_which_no_rule_can_be_checked_gives_the_status_4(yard):
    pipeline = """
        import medallion_assets as ma

        raw = ma.bronze("raw", ma.Files("landing/raw"))
        sites = ma.bronze("sites", ma.Files("landing/sites"))

        @ma.silver(inputs=[raw, sites], schema="site STRING, n INT")
        def sightings(rows, sites):
            return rows.join(sites, "site")

        defs = ma.definitions([sightings])
    """
    result = validate(yard, "site,n\nPond,many\n", pipeline=pipeline)
    assert result.exit_code == 4
    assert "no contract or rule could be checked" in result.stdout


def test_an_exported_contract_stands_in_for_its_pipeline(yard):
    pipeline = yard.write("pipeline.py", PIPELINE.replace('*.csv"', '*.csv", null_values="NA"'))
    yard.cli("contract", pipeline, "sightings", "--out", document := yard.folder / "sightings.odcs.yaml")
    file = yard.write("a.csv", DIRTY + "6,NA,1\n")
    reports = [
        json.loads(yard.cli("validate", each, "sightings", file, "--json").stdout) for each in (pipeline, document)
    ]
    of_pipeline, of_document = (
        [(each["line"], each["cells"], each["action"]) for each in report["findings"]] for report in reports
    )
    assert (10, [{"column": "Site", "value": None}], "drop") in of_document
    assert of_document == of_pipeline


def test_what_a_contract_cannot_enforce_is_named_as_not_checked(yard):
    document = yard.write(
        "contract.yaml",
        """
        apiVersion: v3.1.0
        kind: DataContract
        schema:
        - name: orders
          properties:
          - {name: n, logicalType: integer}
          quality:
          - {type: custom, engine: soda, implementation: anything}
        """,
    )
    result = yard.cli("validate", document, "orders", yard.write("a.jsonl", '{"n": 1}\n'), "--json")
    assert result.exit_code == 0
    assert "orders.quality.soda" in [each["rule"] for each in json.loads(result.stdout)["not_checked"]]
