import datetime as dt
import re

import pytest
from pyspark.sql import types as T

import medallion_assets as ma
from harness import ROOT, silver
from medallion_assets.analysis.resolving import resolver_for
from medallion_assets.service.suppliers.guide import guide_to
from medallion_assets.web.contract_page import render
from medallion_quality.contracts.contract import Column, Contract, unconverted
from medallion_quality.contracts.spellings import spellings_of
from medallion_quality.conversion.options import METADATA_KEY

SIGNS = {"trailing_minus": True, "parentheses": True}
COLUMNS = [
    (T.ByteType(), {"thousands": ",", "percent": "points"}),
    (T.LongType(), {"thousands": "'", "excel_text": True, "null_values": ["-", "n/a"]}),
    (T.DoubleType(), {"decimal": ",", "thousands": " ", "currency": ["kr", "$"], **SIGNS}),
    (T.DecimalType(2, 2), {"thousands": ","}),
    (T.DecimalType(6, 2), {"percent": "fraction", "thousands": ",", **SIGNS}),
    (T.DecimalType(6, 2), {"base64": True}),
    (T.BooleanType(), {"true_values": "Ja"}),
    (T.BinaryType(), {}),
    (T.StringType(), {"excel_text": True}),
    (T.DateType(), {"epoch": "days"}),
    (T.DateType(), {"formats": ["d MMM yy", "MMMM dd, yyyy[ hh:mm a]"], "serial_dates": 1904}),
    (T.TimestampType(), {"zone_names": True, "epoch": "millis"}),
    (T.TimestampType(), {"formats": ["dd.MM.yyyy'T'HH:mm:ss.SSSXXX", "M/d/yyyy h:mm a Z"], "serial_dates": 1900}),
    (T.TimestampNTZType(), {}),
]


@pytest.mark.on_spark
def test_every_example_converts(spark):
    columns = [
        Column(f"c{n}", kind, options=ma.column(**given)[METADATA_KEY]) for n, (kind, given) in enumerate(COLUMNS)
    ]
    examples = [[(text, each) for each in spellings_of(column) for text in each.examples] for column in columns]
    assert all(examples)
    rows = [(n, *(own[n % len(own)][0] for own in examples)) for n in range(max(map(len, examples)))]
    texts = spark.createDataFrame(rows, ", ".join(["n INT", *(f"{column.name} STRING" for column in columns)]))
    converted = Contract(tuple(columns)).apply(texts, resolver_for({}), keep_others=True)
    for row in converted.toArrow().to_pylist():
        for position, (column, own) in enumerate(zip(columns, examples, strict=True)):
            text, spelling = own[row["n"] % len(own)]
            value = row[column.name]
            assert row[unconverted(position)] is None, (column.kind, text)
            assert (value is None) == spelling.means_no_value, (column.kind, text)
            assert not isinstance(value, dt.date) or f"{value:%F}" == "2026-01-25", text


def page_of(yard, table):
    run = yard.context(table)
    return render(guide_to(run.pipeline, run.pipeline.nodes[table.name], run.lake))


def test_a_column_has_the_name_that_files_give_it(yard):
    yard.land("raw/a.csv", "Toad Count\n1\n")
    page = page_of(yard, silver(yard.bronze(), schema="toad_count INT"))
    assert "<h3>Toad Count</h3>" in page
    assert "Toad Count must be a whole number" in page


def test_users_text_stays_text(yard):
    raw = yard.bronze(null_values=["<i>"])
    table = silver(raw, ma.expect("rule", "`<b>` != '<script>'"), schema="`<b>` STRING COMMENT '<img src=x>'")
    page = page_of(yard, table)
    assert "&lt;img src=x&gt;" in page
    assert not re.search("<(i|b|script|img)[ >]", page)


@pytest.mark.parametrize(
    ("pipeline", "words"),
    [("toads/pipeline.py", "toads must be at least 0"), ("toads_sql", "toads must have a value and be at least 0")],
)
def test_the_command_writes_a_page_that_needs_no_network(yard, no_engine, pipeline, words):
    path = ROOT / "examples" / pipeline
    result = yard.cli("contract", path, "silver.sightings", "--format", "html", "--lake", yard.lake)
    assert words in result.stdout
    assert not re.search(r"https?:|src=|<link", result.stdout)


@pytest.mark.parametrize(
    ("name", "options", "is_page"), [("a.html", [], True), ("a.yaml", [], False), ("a.html", ["--format=odcs"], False)]
)
def test_the_name_of_the_file_gives_the_format_unless_an_option_does(yard, name, options, is_page):
    out = yard.folder / name
    pipeline = ROOT / "examples/toads/pipeline.py"
    yard.cli("contract", pipeline, "silver.sightings", "--out", out, *options, "--lake", yard.lake)
    assert ("<html" in out.read_text()) == is_page
