"""DESCRIBE, and the files that `medallion sql` writes."""

import csv
import io

import pyarrow.parquet as pq
import pytest

TEXTS = "SELECT * FROM VALUES ('007', 1), ('=1+1', -2), ('Bodø, \"x\"', NULL), ('', 4), (NULL, 5) AS t(text, n)"


@pytest.fixture(scope="module")
def people(new_yard):
    yard = new_yard()
    yard.sql(
        "CREATE TABLE people (id INT NOT NULL COMMENT 'The key', email STRING, town STRING) PARTITIONED BY (town) "
        "TBLPROPERTIES ('medallion.sensitive' = 'email'); INSERT INTO people VALUES (1, 'a@example.com', 'Oslo')"
    )
    return yard


def sql(yard, query, *options):
    return yard.cli("sql", query, "--lake", yard.lake, *options)


@pytest.mark.parametrize("statement", ["DESCRIBE people", "desc table default.people"])
def test_describe_lists_the_columns(people, statement):
    assert [list(row.values()) for row in people.sql(statement)] == [
        ["id", "int", False, False, False, "The key"],
        ["email", "string", True, False, True, None],
        ["town", "string", True, True, False, None],
    ]


def test_describe_takes_a_view(people):
    (column,) = people.sql("CREATE TEMP VIEW v AS SELECT upper(email) AS e FROM people; DESCRIBE v")
    assert column["col_name"] == "e"
    assert column["sensitive"]


@pytest.mark.on_spark
@pytest.mark.parametrize("column", ["twon", "p.twon"])
def test_an_unknown_column_is_named_with_the_nearest(people, column):
    message = " ".join(people.sql(f"SELECT {column} FROM people p", status=1).split())
    assert f"there is no column `{column}`. Did you mean 'town'?" in message


@pytest.mark.parametrize("zone", ["Europe", "Foo/Bar"])
def test_an_unknown_time_zone_is_refused(people, zone):
    assert "is not a time zone" in sql(people, "SELECT 1", "--timezone", zone).stderr


def test_csv_has_each_value_as_it_is_and_tells_null_from_an_empty_text(people):
    lines = sql(people, TEXTS, "--format", "csv").stdout.splitlines()
    assert lines == ['"text","n"', '"007",1', '"=1+1",-2', '"Bodø, ""x""",', '"",4', ",5"]


@pytest.mark.parametrize(
    ("text", "options"), [("+47 (22) 33", []), ("-5", []), ("@kari", []), ("=1+1", ["--format", "csv"])]
)
def test_a_csv_file_has_a_text_as_it_is_if_it_is_no_formula_or_is_for_a_program(people, tmp_path, text, options):
    sql(people, f"SELECT '{text}' AS a", "--out", tmp_path / "a.csv", *options)
    assert (tmp_path / "a.csv").read_text().splitlines() == ['"a"', f'"{text}"']


@pytest.mark.parametrize("file_format", ["csv", "spreadsheet"])
def test_a_decimal_has_no_exponent(people, file_format):
    lines = sql(people, "SELECT CAST(0 AS DECIMAL(20, 10)) AS d", "--format", file_format).stdout.splitlines()
    assert lines[1] == '"0.0000000000"'


def test_csv_for_a_spreadsheet_keeps_text_and_long_ids_as_text(people):
    query = f"SELECT *, 1234567890123456789 AS id, array(n) AS list FROM ({TEXTS}) LIMIT 2"
    content = sql(people, query, "--format", "spreadsheet").stdout_bytes.decode()
    assert list(csv.reader(io.StringIO(content.removeprefix("\ufeff"))))[1:] == [
        ["'007", "1", "'1234567890123456789", "'[1]"],
        ["'=1+1", "-2", "'1234567890123456789", "'[-2]"],
    ]


def test_csv_for_a_spreadsheet_rounds_no_decimal_and_names_the_zone_of_its_times(people):
    query = "SELECT 12345678901234567.89 AS long, 1.50 AS short, TIMESTAMP '2026-03-15 23:30:00' AS at"
    content = sql(people, query, "--format", "spreadsheet", "--timezone", "Asia/Tokyo").stdout_bytes.decode("utf-8-sig")
    assert list(csv.reader(io.StringIO(content))) == [
        ["long", "short", "at (UTC)"],
        ["'12345678901234567.89", "1.50", "2026-03-15 14:30:00.000000"],
    ]


def test_csv_with_one_column_has_no_empty_line(people):
    assert sql(people, "VALUES (1), (NULL)", "--format", "csv").stdout.splitlines()[1:] == ['"1"', '""']


def test_json_has_a_nested_nan_as_text(people):
    query = "SELECT array(named_struct('x', CAST('NaN' AS DOUBLE))) AS a"
    assert people.sql(query) == [{"a": [{"x": "NaN"}]}]


@pytest.mark.on_spark
def test_a_file_has_all_rows_and_is_masked(people):
    query = "SELECT email, 0 AS n, TIMESTAMP '2026-03-15 08:00:00' AS at, map('a', 1) AS m FROM people, range(1500)"
    for name in ("new/all.parquet", "all.csv"):
        assert "Wrote 1,500 rows" in sql(people, query, "--out", people.folder / name).stdout
    assert set(pq.read_table(people.folder / "new/all.parquet")["email"].to_pylist()) == {"***"}
    lines = (people.folder / "all.csv").read_text().splitlines()
    assert len(lines) == 1501
    assert '"***",0,"2026-03-15 08:00:00.000000Z","{""a"": 1}"' in lines


@pytest.mark.parametrize(
    ("query", "file", "message"),
    [
        ("SELECT 1", "a.txt", "does not say which format"),
        ("SELECT 1 AS a, 2 AS a", "a.parquet", "two columns named a"),
        ("USE SCHEMA other", "a.csv", "none of them is a query"),
        (TEXTS, "a.csv", "The column text has a text that a spreadsheet would run as a formula"),
        ("SELECT '-1+SUM(A1:A9)' AS a", "a.csv", "would run as a formula"),
        ("SELECT 'x;=1+1' AS a", "a.csv", "would run as a formula"),
        ("SELECT 1 AS `=1+1`", "a.csv", "would run as a formula"),
    ],
)
def test_a_result_that_cannot_be_written_leaves_no_file(people, query, file, message):
    assert message in " ".join(sql(people, query, "--out", people.folder / file).stderr.split())
    assert not (people.folder / file).exists()
