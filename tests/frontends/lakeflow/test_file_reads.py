"""Which files a Lakeflow read loads, and the records that its bronze table gets from them."""

import datetime as dt
import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import medallion_assets as ma
from harness import held, result
from medallion_assets.service.refresh import refresh

BRONZE = "default.t_files"
READERS = {
    "spark": "spark.read.format({kind!r})",
    "auto_loader": "spark.readStream.format('cloudFiles').option('cloudFiles.format', {kind!r})",
}


def load(yard, kind="csv", reader="spark", path="", **options):
    """Update only the bronze table of this read of the folder `in`, and return its outcome."""
    read = f"{READERS[reader].format(kind=kind)}.options(**{options!r}).load('/Volumes/raw/in/{path}')"
    run = yard.context(*yard.lakeflow_tables(f"import dlt\n@dlt.table\ndef t():\n    return {read}"))
    return refresh(run, run.pipeline.nodes[BRONZE], False)


def rows(yard, columns):
    return yard.rows(BRONZE, columns)


def quarantined(yard):
    return yard.rows(f"{BRONZE}_quarantine", "raw_text")


FOLDER = ["orders.csv", "ORDERS_2.CSV", "_manifest.json", ".hidden", "archive/old.csv", "orders_old/returns.csv"]
NOT_HIDDEN = ["ORDERS_2.CSV", "archive/old.csv", "orders.csv", "orders_old/returns.csv"]


@pytest.mark.parametrize(
    ("read", "names"),
    [
        ({}, ["ORDERS_2.CSV", "orders.csv"]),
        ({"recursiveFileLookup": "true"}, NOT_HIDDEN),
        ({"reader": "auto_loader"}, NOT_HIDDEN),
        ({"reader": "auto_loader", "pathGlobFilter": "orders*"}, ["orders.csv"]),
        ({"path": "*.csv"}, ["orders.csv"]),
        ({"path": "{archive,other}"}, ["archive/old.csv"]),
        ({"path": "*.csv", "reader": "auto_loader"}, ["archive/old.csv", "orders.csv", "orders_old/returns.csv"]),
    ],
)
def test_the_files_that_are_read(yard, read, names):
    for name in FOLDER:
        yard.land(f"in/{name}", name)
    load(yard, "text", **read)
    assert rows(yard, "value") == names


def test_files_that_are_left_in_a_subfolder_are_named(yard):
    yard.land("in/archive/a.csv", "1")
    assert "archive/a.csv: it is in a subfolder" in load(yard).notes[0]


@pytest.mark.parametrize(
    ("text", "options", "row"),
    [
        (r'1,"say \"hi\""', {}, ("1", 'say "hi"')),
        (r'C:\a,"C:\b"', {}, (r"C:\a", r"C:\b")),
        ('1,"say ""hi"""', {}, ("1", '"say ""hi"""')),
        ('1,"say ""hi"""', {"escape": '"'}, ("1", 'say "hi"')),
        ("1;2, 3 ", {}, ("1;2", " 3 ")),
        (' 1 , " 2"', {"ignoreLeadingWhiteSpace": "true"}, ("1 ", " 2")),
        ('NA,""', {"nullValue": "NA"}, (None, "")),
        ('1,"a\r\nb"\r\n', {"multiLine": "true"}, ("1", "a\nb")),
        ("1||2", {"sep": "||"}, ("1", "2")),
        (",", {}, (None, None)),
    ],
)
def test_csv_is_split_as_spark_does(yard, text, options, row):
    yard.land("in/a.csv", text)
    load(yard, **options)
    assert rows(yard, "c0 c1") == [row]


UNEVEN = "1,a\n2\n3,c,extra\n"


def test_short_and_long_rows_are_loaded_with_their_text_and_counted(yard):
    yard.land("in/a.csv", UNEVEN)
    outcome = load(yard, schema="id STRING, name STRING, bad STRING", columnNameOfCorruptRecord="bad")
    assert rows(yard, "id name bad") == [("1", "a", None), ("2", None, "2"), ("3", "c", "3,c,extra")]
    assert result(outcome, "records_intact").failed == 2


def test_a_malformed_json_record_is_not_a_new_column(yard):
    options = {"cloudFiles.schemaEvolutionMode": "failOnNewColumns"}
    for name, text in {"a": '{"id": 1}', "b": '{"id": 2}\n{"id": }', "c": '{"id": 3}'}.items():
        yard.land(f"in/{name}.json", text)
        outcome = load(yard, "json", "auto_loader", **options)
        assert result(outcome, "columns_unchanged").failed == 0


def test_dropmalformed_sends_short_and_long_rows_to_quarantine(yard):
    yard.land("in/a.csv", UNEVEN)
    load(yard, mode="DROPMALFORMED")
    assert rows(yard, "c0") == ["1"]
    assert quarantined(yard) == ["2", "3,c,extra"]


def test_failfast_loads_nothing(yard):
    yard.land("in/a.csv", UNEVEN)
    assert "too few fields" in load(yard, mode="FAILFAST").message


def test_a_record_whose_values_in_spark_are_not_certain_goes_to_quarantine(yard):
    yard.land("in/a.csv", '1,a\n2,"b" c"')
    load(yard)
    assert quarantined(yard) == ['2,"b" c"']


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(("text", "warnings"), [("id,Cust Name,amt\n1,a,5", 1), ("ID,name,amount\n1,a,5", 0)])
def test_a_header_is_read_by_position_unless_it_has_the_names_of_the_schema(yard, reader, text, warnings):
    yard.land("in/a.csv", text)
    outcome = load(yard, reader=reader, header="true", schema="id INT, name STRING, amount INT")
    assert rows(yard, "id name amount") == [("1", "a", "5")]
    assert result(outcome, "header_matches_schema").failed == warnings


@pytest.mark.parametrize(("reader", "row", "warnings"), [("spark", ("b", "a"), 1), ("auto_loader", ("a", "b"), 0)])
def test_only_sparks_own_reader_takes_a_header_in_another_order_by_position(yard, reader, row, warnings):
    yard.land("in/a.csv", "last,first\nb,a")
    outcome = load(yard, reader=reader, header="true", schema="first STRING, last STRING")
    assert rows(yard, "first last") == [row]
    assert result(outcome, "header_matches_schema").failed == warnings


def test_allow_overwrites_loads_all_of_a_file_that_has_grown(yard):
    for text in ("id\n1\n", "id\n1\n2\n"):
        yard.land("in/a.csv", text)
        load(yard, reader="auto_loader", **{"cloudFiles.allowOverwrites": "true"})
    assert rows(yard, "id") == ["1", "1", "2"]


def test_a_header_that_the_read_does_not_expect_is_a_row_and_warns(yard):
    yard.land("in/a.csv", "id,name\n1,a")
    outcome = load(yard, schema="id STRING, name STRING")
    assert rows(yard, "id") == ["1", "id"]
    assert "Set header to true" in result(outcome, "header_matches_schema").note


def test_without_enforce_schema_a_file_with_another_header_is_held_back(yard):
    yard.land("in/a.csv", "key\n1")
    assert "enforceSchema" in held(load(yard, header="true", schema="id INT", enforceSchema="false"))


def test_partition_columns_names_the_folders_that_count(yard):
    yard.land("in/site=x/day=2026-01-01/a.csv", "id\n1")
    load(yard, reader="auto_loader", **{"cloudFiles.partitionColumns": "day, hour"})
    assert rows(yard, "id day hour") == [("1", "2026-01-01", None)]
    assert "site" not in yard.rows(BRONZE)[0]


def test_an_empty_string_stays_one_in_json(yard):
    yard.land("in/a.json", '{"a": "", "b": null}')
    load(yard, "json")
    assert rows(yard, "a b") == [("", None)]


def test_an_empty_string_stays_one_in_parquet(yard):
    pq.write_table(pa.table({"a": ["", None]}), content := io.BytesIO())
    yard.land("in/a.parquet", content.getvalue())
    load(yard, "parquet")
    assert rows(yard, "a") == ["", None]


def test_a_line_that_is_not_json_is_a_row_with_its_text(yard):
    yard.land("in/a.json", '{"a": "1"}\n{"a":\n[{"a": "2"}, {"a": "3"}]')
    load(yard, "json")
    assert rows(yard, "a corrupt_record") == [("1", None), ("2", None), ("3", None), (None, '{"a":')]


def test_json_values_that_spark_would_drop_in_silence_go_to_quarantine(yard):
    yard.land("in/a.json", '{"a": "1"}\n{"a": "2"}')
    load(yard, "json", multiLine="true")
    assert rows(yard, "a") == ["1"]
    assert quarantined(yard) == ['{"a": "2"}']


def test_wholetext_gives_a_row_for_each_file(yard):
    yard.land("in/a.txt", "one\ntwo\n")
    load(yard, "text", "auto_loader", wholetext="true")
    assert rows(yard, "value") == ["one\ntwo\n"]


@pytest.mark.parametrize("existing", [["old"], []])
def test_the_files_that_exist_at_the_first_run_can_be_left_out(yard, existing):
    options = {"cloudFiles.includeExistingFiles": "false"}
    for name in existing:
        yard.land(f"in/{name}", name)
    load(yard, "text", "auto_loader", **options)
    yard.land("in/new", "new")
    load(yard, "text", "auto_loader", **options)
    assert rows(yard, "value") == ["new"]


def test_the_existing_files_stay_out_when_their_sidecar_is_lost(yard):
    options = {"cloudFiles.includeExistingFiles": "false"}
    yard.land("in/old", "old")
    assert "includeExistingFiles is false" in load(yard, "text", "auto_loader", **options).message
    yard.land("in/new", "new")
    load(yard, "text", "auto_loader", **options)
    [sidecar] = yard.lake.rglob("existing_files.json.gz")
    sidecar.unlink()
    load(yard, "text", "auto_loader", **options)
    assert rows(yard, "value") == ["new"]


NO_FORMAT = "CREATE STREAMING TABLE t AS SELECT * FROM STREAM read_files('landing/in')"


@pytest.mark.parametrize(("name", "text"), [("a.csv", "n\n1"), ("part-0", '{"n": 1}')])
def test_read_files_finds_the_format(yard, name, text):
    yard.land(f"in/{name}", text)
    yard.update(*yard.sql_tables(NO_FORMAT))
    assert yard.rows("default.t", "n") == [1]


def test_files_of_two_formats_need_the_format_named(yard):
    yard.land("in/a.csv", "n\n1")
    yard.land("in/b.json", '{"n": 1}')
    with pytest.raises(ma.DefinitionError, match="not all of one format"):
        yard.sql_tables(NO_FORMAT)


@pytest.mark.parametrize("option", ["lineSep", "unescapedQuoteHandling", "modifiedAfter"])
def test_an_option_that_is_not_implemented_is_refused_by_name(yard, option):
    with pytest.raises(ma.DefinitionError, match=option):
        load(yard, **{option: "x"})


@pytest.mark.parametrize("read", [READERS["spark"], READERS["auto_loader"] + ".option('partitionColumns', 'day')"])
def test_a_partition_folder_gives_a_typed_column_beside_the_schema(yard, read):
    yard.land("in/day=2026-01-01/a.csv", "1")
    query = f"{read.format(kind='csv')}.schema('id INT').load('/Volumes/raw/in')"
    yard.update(*yard.lakeflow_tables(f"import dlt\n@dlt.table\ndef t():\n    return {query}"))
    assert yard.rows("default.t", "id day") == [(1, dt.date(2026, 1, 1))]


@pytest.mark.on_spark
def test_a_record_with_a_value_that_does_not_fit_has_its_text_in_the_corrupt_record_column(yard):
    yard.land("in/a.csv", "1\nN/A")
    query = "spark.read.csv('/Volumes/raw/in', 'n INT, _corrupt_record STRING')"
    yard.update(*yard.lakeflow_tables(f"import dlt\n@dlt.table\ndef t():\n    return {query}"))
    assert yard.rows("default.t") == [{"n": 1, "_corrupt_record": None}, {"n": None, "_corrupt_record": "N/A"}]


def test_a_read_that_is_no_stream_reads_its_files_again_when_an_option_changes(yard):
    yard.land("in/a.csv", "1;2")
    load(yard)
    load(yard, sep=";")
    assert rows(yard, "c0 c1") == [("1", "2")]


def test_a_malformed_record_can_be_fixed_with_the_options_of_its_read(yard):
    yard.land("in/a.csv", "id;name\n1;a\n2")
    sql = "CREATE LIVE TABLE t AS SELECT * FROM read_files('landing/in/*.csv', sep => ';', mode => 'DROPMALFORMED')"
    yard.update(*yard.sql_tables(sql))
    fixed = yard.cli(
        "fix", yard.folder / "pipeline.sql", BRONZE, "--where", "true", "--set", "raw_text='2;b'", "--reason", "x"
    )
    assert fixed.exit_code == 0, fixed.output
    assert rows(yard, "id name") == [("1", "a"), ("2", "b")]


def test_check_types_the_columns_of_files_that_are_not_loaded_yet(yard):
    yard.land("in/a.csv", "n\n1")
    pipeline = yard.write("pipeline.sql", "CREATE LIVE TABLE t AS SELECT n & 1 AS odd FROM read_files('landing/in')")
    checked = yard.cli("check", pipeline)
    assert checked.exit_code == 0, checked.output


@pytest.mark.parametrize(
    "condition", ["_corrupt_record IS NULL", "exists(array(0), _id -> _id < id) AND length('_id') = 3"]
)
def test_a_sql_expectation_names_a_column_as_the_read_does(yard, condition):
    yard.land("in/a.json", '{"id": 1}\n{"id": }')
    sql = f"""
    CREATE STREAMING TABLE t (CONSTRAINT whole EXPECT ({condition}) ON VIOLATION DROP ROW)
    AS SELECT * FROM STREAM read_files('/Volumes/raw/in', format => 'json')
    """
    yard.write("project/pipeline.sql", sql)
    yard.update(*yard.lakeflow_tables())
    assert yard.rows("default.t", "id") == [1]
