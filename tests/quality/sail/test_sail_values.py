"""Expressions on which Sail, left alone, differs from Spark. Each value here is Spark's. Run this on both engines."""

import pytest
from pyspark.errors import PySparkException
from pyspark.sql import Window
from pyspark.sql import functions as F

from harness import ENGINE
from medallion_quality import sail
from medallion_quality.errors import DefinitionError
from medallion_resources.engines.frames import union

pytestmark = pytest.mark.on_spark

ROW = """SELECT 7 AS i, 2147483647 AS big, 9223372036854775807L AS huge, 1.005D AS d, 0.1F AS f,
CAST(2.55 AS DECIMAL(12, 2)) AS m, 'Hello wOrld-é' AS s, '1e2' AS t, TRUE AS b, DATE '2026-01-31' AS day,
TIMESTAMP '2026-03-29 00:30:00' AS at_night, array(3, NULL) AS a"""


@pytest.fixture
def row(spark):
    """In Oslo, on the night when the clocks go forward."""
    zone = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", "Europe/Oslo")
    frame = spark.sql(ROW)
    frame.createOrReplaceTempView("one_row")
    yield frame
    spark.conf.set("spark.sql.session.timeZone", zone)


def queried(row, query):
    spark = row.sparkSession
    return spark.sql(
        sail.query(spark, query if query.startswith(("SELECT", "WITH")) else f"SELECT {query} FROM one_row")
    )


def transformed(row, transform):
    with sail.transforming(row.sparkSession, [row]) as corrected:
        result = transform(row)
    return corrected(result)


def shown(frame):
    """The type that a table would get, and the values."""
    kind = frame.schema[0].dataType
    values = frame.toDF("v").select(F.col("v").cast(kind).cast("string")).collect()
    return f"{kind.simpleString()} {', '.join(sorted(str(value) for (value,) in values))}"


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("try_cast(t AS DECIMAL(12, 2))", "decimal(12,2) 100.00"),
        ("t::decimal(5)::int", "int 100"),
        ("try_cast('-1.55e-1' AS DECIMAL(12, 2))", "decimal(12,2) -0.16"),
        ("try_cast('\u00a01' AS DECIMAL(12, 2))", "decimal(12,2) None"),
        ("try_cast(' 2026-01-15 ' AS DATE)", "date 2026-01-15"),
        ("to_date('2026-01-15T23:30:00Z')", "date 2026-01-15"),
        ("try_cast('on' AS BOOLEAN)", "boolean None"),
        ("try_cast('1d' AS DOUBLE)", "double 1.0"),
        ("CAST(at_night AS TIMESTAMP_NTZ)", "timestamp_ntz 2026-03-29 00:30:00"),
        ("CAST(at_night AS BIGINT)", "bigint 1774740600"),
        ("CAST(d AS DECIMAL(12, 2))", "decimal(12,2) 1.01"),
        ("concat(-1.25e10, ' ', 2.5e-5, ' ', d)", "string -1.25E10 2.5E-5 1.005"),
        ("concat('a''b', \"c\"\"d\", '''', '')", "string a'bc\"d'"),
        ("round(d, 2)", "double 1.01"),
        ("round(d / 1e7, 4)", "double 0.0"),
        ("(i+i+i+i+i+i+i+i) + (i+i+i+i+i+i+i+i)", "int 112"),
        ("round(m)", "decimal(11,0) 3"),
        ("m / i", "decimal(23,13) 0.3642857142857"),
        ("2.0 / 3 + m * 2 - 1", "decimal(20,6) 4.766667"),
        ("i + f", "double 7.100000001490116"),
        ("f = 0.1", "boolean false"),
        ("CASE WHEN NOT b THEN 0 ELSE d END", "double 1.005"),
        ("CASE i WHEN 1 THEN NULL WHEN 2 THEN i ELSE m END", "decimal(12,2) 2.55"),
        ("nvl(m, 0)", "decimal(12,2) 2.55"),
        ("coalesce(m, d)", "double 2.55"),
        ("nullif(i, d)", "int 7"),
        ("initcap(s)", "string Hello World-é"),
        ("substring(s, -15, 4)", "string He"),
        ("left(s, -1)", "string "),
        (r"regexp_replace(s, '(l+)\\w', '$1x')", "string Hellx wOrlx-é"),
        (r"s RLIKE '\\w$'", "boolean false"),
        (r"s NOT RLIKE '(?i)^hello' OR i NOT IN (7.0, 1)", "boolean false"),
        (r"'a\n' RLIKE '^a$'", "boolean true"),
        ("at_night > DATE '2026-03-29'", "boolean true"),
        ("at_night + INTERVAL 1 DAY", "timestamp 2026-03-30 00:30:00"),
        ("extract(dow FROM day)", "int 7"),
        ("weekday(at_night)", "int 6"),
        ("date_format(day, 'XXX')", "string +01:00"),
        ("isnull(from_json('', 'n BIGINT'))", "boolean true"),
        ("from_json('{\"n\": 3}', 'n BIGINT').n + 1", "bigint 4"),
        ("overlay(s PLACING i FROM 2 FOR 11)", "string H7é"),
        ("SELECT avg(m) OVER w FROM one_row WINDOW w AS (PARTITION BY i)", "decimal(16,6) 2.550000"),
        ("datediff(at_night, day)", "int 57"),
        ("date_trunc('month', day)", "timestamp 2026-01-01 00:00:00"),
        ("array_contains(a, 9)", "boolean None"),
        ("transform(a, x -> x / 2.0)[0]", "decimal(17,6) 1.500000"),
        ("SELECT avg(x) FROM VALUES (1.00), (1.00), (0.00) t(x)", "decimal(7,6) 0.666667"),
        ("SELECT sum(huge) OVER (PARTITION BY i ORDER BY d) - 1 FROM one_row", "bigint 9223372036854775806"),
        ("SELECT x / 4 AS x FROM VALUES (1), (2) t(x) ORDER BY x * -1 LIMIT 1", "double 0.5"),
        ("SELECT i FROM one_row LEFT ANTI JOIN (SELECT '07' AS k) o ON o.k = i + 1", "int 7"),
        ("SELECT i FROM one_row UNION SELECT m FROM one_row", "decimal(12,2) 2.55, 7.00"),
        ("SELECT NULL AS n UNION ALL SELECT 1 + 1 UNION ALL SELECT 2.5D", "double 2.0, 2.5, None"),
        ("SELECT i FROM one_row WHERE i IN (SELECT i FROM one_row)", "int 7"),
        ("SELECT i FROM one_row o WHERE EXISTS (SELECT 1 FROM VALUES (8) t(x) WHERE x = o.i + 1)", "int 7"),
        ("SELECT i + 1 AS n FROM one_row GROUP BY i + 1 HAVING count(*) > 0 ORDER BY n * 2", "int 8"),
        ("SELECT sum(m) / i AS n FROM one_row GROUP BY i HAVING n > 0.1", "decimal(33,13) 0.3642857142857"),
        (
            "WITH p AS (SELECT if(NOT b, i, d) AS n FROM one_row), q AS (SELECT n * 2 AS n FROM p) "
            "SELECT round(q.n / 2, 2) FROM q JOIN p ON p.n < q.n",
            "double 1.01",
        ),
    ],
)
def test_sql_gives_sparks_value(row, query, expected):
    assert shown(queried(row, query)) == expected


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (lambda: F.col("t").try_cast("decimal(12,2)"), "decimal(12,2) 100.00"),
        (lambda: F.lit("on").try_cast("boolean"), "boolean None"),
        (lambda: F.lit(" yes").cast("boolean"), "boolean true"),
        (lambda: F.col("t").cast("double"), "double 100.0"),
        (lambda: F.to_date(F.lit("2026-01-15T10:00:00")), "date 2026-01-15"),
        (lambda: F.col("at_night").cast("long"), "bigint 1774740600"),
        (lambda: F.col("at_night").cast("double") - 1774740599, "double 1.0"),
        (lambda: (F.col("d") * 1e10).cast("string"), "string 1.0049999999999998E10"),
        (lambda: F.round("d", 2), "double 1.01"),
        (lambda: F.col("m") / 3, "decimal(16,6) 0.850000"),
        (lambda: F.when(~F.col("b"), 0).otherwise(F.col("d")), "double 1.005"),
        (lambda: F.avg("m").over(Window.partitionBy("i")), "decimal(16,6) 2.550000"),
        (lambda: F.initcap("s"), "string Hello World-é"),
        (lambda: F.col("s").substr(-15, 4), "string He"),
        (lambda: F.regexp_extract("s", r"(\w*)$", 1), "string "),
        (lambda: F.col("i").isin(7, 8.5) & F.col("i").between(1, 9), "boolean true"),
        (lambda: F.col("at_night") + F.expr("INTERVAL 1 DAY"), "timestamp 2026-03-30 00:30:00"),
        (lambda: F.array_contains("a", 9), "boolean None"),
        (lambda: F.nullif(F.col("i"), F.col("d")), "int 7"),
        (lambda: F.get_json_object(F.lit('{"a": "1.50"}'), "$.a"), "string 1.50"),
        (lambda: F.transform("a", lambda x: x + 1)[0], "int 4"),
        (lambda: F.expr("'O''Brien'"), "string O'Brien"),
    ],
)
def test_a_transform_gives_sparks_value(row, column, expected):
    assert shown(transformed(row, lambda rows: rows.select(column()))) == expected


@pytest.mark.parametrize(
    "instant",
    [
        "timestamp_seconds(72000)",
        "timestamp_millis(72000000)",
        "timestamp_micros(72000000000)",
        "CAST(72000 AS TIMESTAMP)",
    ],
)
def test_a_timestamp_that_is_made_from_a_number_falls_on_the_day_of_the_zone(row, instant):
    row.sparkSession.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    assert shown(queried(row, f"to_date({instant})")) == "date 1970-01-02"


def test_summer_time_after_2099_is_right_or_refused(row):
    row.sparkSession.conf.set("spark.sql.session.timeZone", "America/New_York")
    query = "unix_seconds(CAST('2100-07-01 12:00:00' AS TIMESTAMP)) % 86400 div 3600"
    if ENGINE == "sail":
        with pytest.raises((DefinitionError, PySparkException), match="after 2099"):
            shown(queried(row, query))
    else:
        assert shown(queried(row, query)) == "bigint 16"


@pytest.mark.parametrize("key", ["upper(trim(s))", "floor(m / 5) * 5"])
def test_a_corrected_expression_can_be_a_grouping_key(row, key):
    grouped = queried(row, f"WITH g AS (SELECT {key} AS k, count(*) AS n FROM one_row GROUP BY {key}) SELECT k FROM g")
    assert shown(grouped) == shown(queried(row, key))


def test_sql_in_a_transform_is_corrected(row):
    frame = transformed(row, lambda rows: rows.sparkSession.sql("SELECT round(d, 2) FROM one_row"))
    assert shown(frame) == "double 1.01"


def test_sql_on_a_frame_in_a_transform_is_corrected(row):
    frame = transformed(row, lambda rows: rows.sparkSession.sql("SELECT round(d, 2) FROM {rows}", rows=rows))
    assert shown(frame) == "double 1.01"


def test_a_column_that_one_side_of_a_union_lacks_has_the_others_type(row):
    frame = transformed(row, lambda rows: rows.select("i").unionByName(rows.select("d"), allowMissingColumns=True))
    assert shown(frame.select("d")) == "double 1.005, None"


def test_flows_of_a_decimal_and_a_double_give_a_double(row):
    assert shown(union([row.select("m"), row.select(F.col("d").alias("m"))])) == "double 1.005, 2.55"


def test_a_running_total_of_doubles_is_allowed_in_a_transform_and_a_moving_one_is_not(row):
    def total(start):
        frame = Window.partitionBy("i").orderBy("i").rowsBetween(start, 0)
        return shown(transformed(row, lambda rows: rows.select(F.sum("d").over(frame))))

    assert total(Window.unboundedPreceding) == "double 1.005"
    if ENGINE == "sail":
        with pytest.raises(DefinitionError, match="a moving window frame"):
            total(-1)


def test_a_corrected_column_keeps_its_name(row):
    query = "SELECT CAST(t AS DOUBLE), round(d, 2) FROM one_row"
    assert queried(row, query).columns == row.sparkSession.sql(query).columns


@pytest.mark.parametrize(
    "query", ["big + i", "huge * 2", "SELECT sum(x) FROM VALUES (9223372036854775807L), (1L) t(x)"]
)
def test_an_overflow_fails(row, query):
    with pytest.raises(PySparkException):
        queried(row, query).collect()


@pytest.mark.parametrize(
    ("query", "expected", "named"),
    [
        ("from_json('{\"n\": 3000000000}', 'n INT').n", "int None", "Use BIGINT"),
        ("percentile_approx(i, 0.5)", "int 7", r"Use percentile\(\)"),
        ("+".join("i" * 20), "int 140", "a chain of more than 12"),
        ("chr(300)", "string ,", r"chr\(\)"),
        ("CAST(a AS STRING)", "string [3, null]", "a cast of ARRAY<INT> to STRING"),
        ("CAST(day - DATE '2026-01-30' AS INT)", "int 1", r"Use datediff\(\)"),
        ("day + INTERVAL 1 HOUR", "timestamp 2026-01-31 01:00:00", "Cast the date to TIMESTAMP"),
        ("round(rand(), 2) <= 1", "boolean true", "a random value"),
        ("to_json(struct(1e10 AS n))", 'string {"n":1.0E10}', r"to_json\(\) of a DOUBLE"),
        ("'aa' RLIKE 'a++a'", "boolean false", "in the pattern"),
        ("SELECT * FROM VALUES (1), (1) INTERSECT ALL SELECT 1", "int 1", "INTERSECT ALL"),
        ("SELECT * FROM (SELECT 1) UNION SELECT 9.99D", "double 1.0, 9.99", "Cast them to one type"),
        ("get_json_object('{\"n\": 1.50}', '$.n')", "string 1.5", "get_json_object"),
        ("try_cast('0x1p3' AS DOUBLE)", "double 8.0", "hexadecimal"),
        ("sum(d) OVER (ORDER BY i ROWS 1 PRECEDING)", "double 1.005", "a moving window frame"),
        ("SELECT sum(d) OVER w FROM one_row WINDOW w AS (ORDER BY i ROWS 1 PRECEDING)", "double 1.005", "a moving"),
        ("max(CAST('NaN' AS DOUBLE) + d)", "double NaN", r"max\(\) of NaN"),
    ],
)
def test_what_cannot_be_corrected_is_refused_by_name(row, query, expected, named):
    if ENGINE == "sail":
        with pytest.raises((DefinitionError, PySparkException), match=f"{named}.*--engine spark"):
            shown(queried(row, query))
    else:
        assert shown(queried(row, query)) == expected
