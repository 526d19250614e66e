"""Avro and ORC files, and lines of plain text."""

import datetime as dt
import gzip
import io
from decimal import Decimal

import fastavro
import pyarrow as pa
import pytest
from pyarrow import orc

from harness import held, spark_only

NOON = dt.datetime(2026, 3, 1, 12, 0, 0, 250000, dt.UTC)
ORDER = {"id": 7, "price": Decimal("12.50"), "seen": NOON, "day": NOON.date(), "who": {"zip": "0150"}, "tags": ["ø"]}
AVRO_FIELDS = {
    "id": "long",
    "price": ["null", {"type": "bytes", "logicalType": "decimal", "precision": 10, "scale": 2}],
    "seen": {"type": "long", "logicalType": "timestamp-micros"},
    "day": {"type": "int", "logicalType": "date"},
    "who": {"type": "record", "name": "Who", "fields": [{"name": "zip", "type": "string"}]},
    "tags": {"type": "array", "items": "string"},
}


def avro(fields, rows, **settings):
    schema = {"type": "record", "name": "Row", "fields": [{"name": n, "type": kind} for n, kind in fields.items()]}
    stream = io.BytesIO()
    fastavro.writer(stream, schema, rows, **settings)
    return stream.getvalue()


def orc_file(rows, **settings):
    stream = io.BytesIO()
    orc.write_table(pa.Table.from_pylist(rows), stream, **settings)
    return stream.getvalue()


FILES = {"avro": avro(AVRO_FIELDS, [ORDER]), "orc": orc_file([ORDER])}


def logical(stored, name, **more):
    return {"type": stored, "logicalType": name, **more}


@pytest.mark.parametrize("format", FILES)
def test_values_load_as_text(yard, format):
    yard.load(FILES[format], f"a.{format}", format)
    (row,) = yard.rows("bronze.raw", "id price day who tags")
    assert row == ("7", "12.50", "2026-03-01", '{"zip": "0150"}', '["ø"]')
    assert list(map(dt.datetime.fromisoformat, yard.rows("bronze.raw", "seen"))) == [NOON]


@pytest.mark.parametrize("format", FILES)
def test_init_drafts_a_contract_that_gives_the_values_back(yard, format):
    assert yard.cli("init", yard.folder, "--from", yard.land(f"orders.{format}", FILES[format])).exit_code == 0
    assert yard.cli("run", yard.folder / "pipeline.py").exit_code == 0
    (row,) = yard.rows("silver.orders")
    assert {name: row[name] for name in ORDER} == ORDER


def test_lakeflows_readers_give_the_files_own_types(yard):
    for format, content in {**FILES, "text": "007\n"}.items():
        yard.land(f"{format}/a.{format}", content)
    yard.write(
        "project/a.sql",
        "CREATE STREAMING TABLE a AS SELECT * FROM STREAM read_files('/Volumes/raw/avro', format => 'avro')",
    )
    pipeline = """
        from pyspark import pipelines as dp

        @dp.table
        def b():
            return spark.readStream.format("cloudFiles").option("cloudFiles.format", "orc").load("/Volumes/raw/orc")

        @dp.materialized_view
        def c():
            return spark.read.text("/Volumes/raw/text")
    """
    yard.update(*yard.lakeflow_tables(pipeline))
    for table in ("default.a", "default.b"):
        (row,) = yard.rows(table)
        assert {name: row[name] for name in ORDER} == ORDER
    assert yard.rows("default.c", "value") == ["007"]


@pytest.mark.parametrize("format", FILES)
def test_a_file_that_is_cut_off_is_held_back_and_others_load(yard, format):
    yard.land(f"raw/cut.{format}", FILES[format][:-20])
    outcome = yard.load(FILES[format], f"whole.{format}", format)
    assert f"cannot be read as {format}" in held(outcome)
    assert yard.rows("bronze.raw", "id") == ["7"]


@pytest.mark.parametrize(
    ("content", "format"),
    [(FILES["avro"], "avro"), (FILES["orc"], "orc"), (orc_file([ORDER], compression="zstd"), "orc")],
    ids=["avro", "orc", "packed orc"],
)
def test_read_as_csv_it_is_held_back_with_the_format_to_set(yard, content, format):
    assert f"Set format='{format}'" in held(yard.load(content))


def test_every_codec_of_avro_is_read(yard):
    codecs = ["bzip2", "deflate", "null", "snappy", "xz", "zstandard"]
    for codec in codecs:
        yard.land(f"raw/{codec}.avro", avro({"codec": "string"}, [{"codec": codec}], codec=codec))
    yard.load(format="avro")
    assert yard.rows("bronze.raw", "codec") == codecs


def test_avros_awkward_values_lose_nothing(yard):
    link = {"type": "record", "name": "Link", "fields": [{"name": "next", "type": ["null", "Link"]}]}
    cases = {
        "small": ("float", 0.1, "0.1"),
        "flag": ("boolean", True, "true"),
        "raw": ("bytes", b"\xff\x00", "/wA="),
        "wide": (logical("bytes", "decimal", precision=38, scale=2), Decimal(f"-{'9' * 36}.01"), f"-{'9' * 36}.01"),
        "far": (logical("int", "date"), 2_932_897, "10000-01-01"),
        "early": (logical("long", "timestamp-millis"), -1000, "1969-12-31T23:59:59Z"),
        "fine": (logical("long", "timestamp-nanos"), 1, "1970-01-01T00:00:00.000000001Z"),
        "wall": (logical("long", "local-timestamp-micros"), 0, "1970-01-01T00:00:00"),
        "clock": (logical("int", "time-millis"), 3_600_500, "01:00:00.500"),
        "unknown": (logical("long", "furlongs"), 3, "3"),
        "either": (["null", "long", "string"], "x", "x"),
        "missing": (["null", "long"], None, None),
        "days": ({"type": "map", "values": logical("int", "date")}, {"k": 1}, '{"k": "1970-01-02"}'),
        "chain": (link, {"next": {"next": None}}, '{"next": {"next": null}}'),
    }
    fields, values, texts = ({name: case[n] for name, case in cases.items()} for n in range(3))
    yard.load(avro(fields, [values]), "a.avro", "avro")
    (row,) = yard.rows("bronze.raw")
    assert {name: row[name] for name in cases} == texts


def test_old_dates_in_sparks_legacy_calendar_hold_an_avro_file_back(yard):
    fields, mark = {"day": logical("int", "date")}, {"org.apache.spark.legacyDateTime": ""}
    yard.land("raw/old.avro", avro(fields, [{"day": dt.date(1000, 1, 1)}], metadata=dict(mark)))
    outcome = yard.load(avro(fields, [{"day": dt.date(2026, 1, 1)}], metadata=dict(mark)), "new.avro", "avro")
    assert "legacy calendar" in held(outcome)
    assert yard.rows("bronze.raw", "day") == ["2026-01-01"]


def test_an_orc_time_that_arrow_cannot_hold_holds_the_file_back(yard):
    outcome = yard.load(orc_file([{"until": dt.datetime(9999, 12, 31)}]), "a.orc", "orc")
    assert "out of range" in held(outcome)


@spark_only
def test_sparks_orc_files_load_unless_they_have_dates_of_the_legacy_calendar(yard, spark):
    for name, day in {"new": "2026-01-01", "old": "1000-01-01"}.items():
        rows = spark.sql(f"SELECT DATE '{day}' AS day, 12.50 AS price, map('k', array(1)) AS nested")
        rows.write.orc(str(yard.folder / "landing/raw" / name))
    assert "legacy calendar" in held(yard.load(format="orc"))
    assert yard.rows("bronze.raw", "day price nested") == [("2026-01-01", "12.50", '{"k": [1]}')]


def test_text_has_a_row_for_each_line_as_it_is_written(yard):
    yard.load(gzip.compress(b' a,"b \r\n\n{"c": 1}'), "a.log.gz", "text")
    assert yard.rows("bronze.raw", "_row value") == [(1, ' a,"b '), (2, None), (3, '{"c": 1}')]
