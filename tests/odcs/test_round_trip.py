"""A contract that is written as ODCS and loaded again keeps and rejects the same rows."""

import datetime as dt
import json
import random
import shutil
from decimal import Decimal

import jsonschema
import pandera.pyspark as pa
import pytest
import yaml
from open_data_contract_standard.model import OpenDataContractStandard
from pyspark.sql import types as T

import medallion_assets as ma
from harness import DEEP, ROOT, silver
from medallion_assets.frontends.odcs.writing import write_document
from medallion_assets.model.graph import Pipeline
from medallion_assets.orchestration.in_process.opening import LakeflowOptions, open_pipeline

STANDARD = jsonschema.Draft201909Validator(json.loads(OpenDataContractStandard.json_schema()))
C = pa.Check
ODD_TEXTS = ["NO", "1e3", "08", "it's", "a\\b", "${x}", "{property}", "null", "å -- b"]
# For each type: its checks, its sets of options, and texts on both sides of those.
COLUMNS = [
    (
        T.StringType(),
        [
            *(C.isin(ODD_TEXTS[:7]), C.notin(ODD_TEXTS[3:]), C.eq("1e3"), C.ne("${x}"), C.str_length(2, 3)),
            *(C.str_matches("[a-z]|O"), C.str_contains(r"\d"), C.str_startswith("it'"), C.str_endswith("b"), C.ge("a")),
        ],
        [{}, {"null_values": ["NO", "08"]}, {"excel_text": True}],
        [*ODD_TEXTS, " NO ", '="08"'],
    ),
    (
        T.IntegerType(),
        [C.ge(0), C.ge(2), C.lt(5), C.gt(1.5), C.in_range(1, 5, include_min=False), C.isin([1, 5, 1000]), C.ne(2)],
        [{}, {"thousands": ","}, {"trailing_minus": True, "parentheses": True}],
        ["0", "1", "2", "5", "-1", "1,000", "(2)", "5-", "3000000000"],
    ),
    (
        T.DecimalType(9, 2),
        [C.gt(Decimal("0.10")), C.le(0.1), C.in_range(0, 2.5), C.isin([Decimal("0.1"), Decimal("2.5")])],
        [{}, {"decimal": ",", "currency": "kr"}, {"percent": "fraction"}],
        ["0", "0.1", "0.11", "2.5", "2,5 kr", "10%", "0.101"],
    ),
    (T.DoubleType(), [C.le(0.1), C.gt(1e-7), C.lt(1e300)], [{}], ["0.1", "1e-7", "1e300", "0.05"]),
    (
        T.DateType(),
        [C.ge(dt.date(2026, 1, 2)), C.isin([dt.date(2026, 1, 2)])],
        [{}, {"formats": "dd.MM.yy", "century_start": 1950}, {"formats": ["iso", "dd.MM.yy"]}, {"epoch": "days"}],
        ["2026-01-01", "2026-01-02", "02.01.26", "02.01.76", "20455"],
    ),
    (
        T.TimestampType(),
        [C.ge(dt.datetime(2026, 1, 1, 12)), C.lt(dt.datetime(2026, 1, 1, 12, tzinfo=dt.UTC))],
        [{}, {"timezone": "America/New_York"}, {"epoch": "seconds"}],
        ["2026-01-01 11:30", "2026-01-01 12:00", "2026-01-01T12:30+01:00", "1767225600"],
    ),
    (T.BooleanType(), [C.eq(True)], [{}, {"true_values": "on", "false_values": "NO"}], ["true", "on", "no", "1"]),
    (T.ArrayType(T.FloatType()), [], [{}], ["[1.5]", '["x"]', "[]"]),
]
RULES = [
    ma.expect_or_drop("odd", "id % 7 != 0 -- not sevens"),
    ma.expect("has_c0", "c0 IS NOT NULL OR '{object}' = 'x'", tolerance="99%"),
    ma.expect_or_fail("has_id", "id IS NOT NULL"),
    ma.expect_unique("pair", ["c0", "c1"], on_violation="drop"),
    ma.expect_table("many", "count(*) > 20"),
]


def reloaded(table, folder, timezone="UTC", **arguments):
    node = Pipeline([table], timezone).nodes[table.name]
    written = write_document(node, table.contract, ())
    STANDARD.validate(yaml.safe_load(written.text))
    (folder / "written.odcs.yaml").write_text(written.text, encoding="utf-8")
    return ma.load_contract(folder / "written.odcs.yaml", **arguments)


def random_case(seed):
    """A Pandera schema, some rules, and rows."""
    chance = random.Random(seed)
    columns = {"id": pa.Column(T.IntegerType())}
    rows = [{"id": number} for number in range(120)]
    for number in range(3):
        kind, checks, options, texts = COLUMNS[(3 * seed + number) % len(COLUMNS)]
        columns[f"c{number}"] = pa.Column(
            kind,
            chance.sample(checks, min(len(checks), chance.randint(1, 2))),
            nullable=chance.random() < 0.6,
            required=chance.random() < 0.8,
            metadata=ma.column(on_violation=chance.choice([None, None, "warn"]), **chance.choice(options)),
        )
        for row in rows:
            row[f"c{number}"] = chance.choice([*texts, None, None, "junk"])
    return pa.DataFrameSchema(columns), chance.sample(RULES, 2), rows


def assert_same_rows(first, second):
    assert second.error == first.error
    assert sorted(second.kept, key=repr) == sorted(first.kept, key=repr)
    assert len(second.quarantined) == len(first.quarantined)


@pytest.mark.deep
@pytest.mark.parametrize("seed", range(48 if DEEP else 2))
def test_a_random_contract_keeps_the_same_rows(yard, seed):
    schema, rules, rows = random_case(seed)
    zone = ["UTC", "Europe/Oslo"][seed % 2]
    original = silver(yard.bronze(), *rules, schema=schema)
    copy = silver(yard.bronze(), schema=reloaded(original, yard.folder, zone))
    assert copy.not_null == original.not_null
    assert_same_rows(ma.try_table(original, rows, timezone=zone), ma.try_table(copy, rows, timezone=zone))


def test_a_list_of_columns_keeps_its_types_its_spaces_and_its_constraints(yard):
    columns = (
        "id BIGINT NOT NULL PRIMARY KEY, code VARCHAR(3), f FLOAT, b BINARY, t TIMESTAMP_NTZ, d DECIMAL(10, 0), "
        "m MAP<STRING, FLOAT>, s STRUCT<`a b`: ARRAY<SMALLINT>, f: FLOAT>, untyped"
    )
    original = silver(yard.bronze(), schema=columns)
    copy = silver(yard.bronze(), schema=reloaded(original, yard.folder))
    assert copy.contract.columns == original.contract.columns
    assert not copy.contract.trim
    assert {rule.name: rule.action for rule in copy.rules} == {"code_length": "fail", "primary_key": "warn"}
    assert not [rule for rule in copy.contract.rules if rule.required_column]


def test_a_keyed_table_takes_a_repeated_key_as_a_change(yard):
    keyed = {"keys": "id", "sequence_by": "n"}
    original = silver(yard.bronze(), schema="id INT, n INT", **keyed)
    copy = silver(yard.bronze(), schema=reloaded(original, yard.folder), **keyed)
    assert ma.try_table(copy, [{"id": 1, "n": 1}, {"id": 1, "n": 2}]).kept == [{"id": 1, "n": 2}]


def test_freshness_and_tolerance_come_back(yard):
    given = {"freshness": dt.timedelta(hours=26), "freshness_column": "at", "tolerance": 0.123456789}
    original = silver(yard.bronze(), schema="at TIMESTAMP", **given)
    copy = silver(yard.bronze(), schema=reloaded(original, yard.folder))
    assert copy.freshness == original.freshness
    assert copy.tolerance == original.tolerance


def test_a_comparison_with_another_table_comes_back(yard):
    raw = yard.bronze()
    original = silver(raw, ma.expect_match("all", "sum(n)", raw, to="count(*)", on_violation="fail"), schema="n INT")
    assert silver(raw, schema=reloaded(original, yard.folder)).rules == original.rules


def test_a_document_that_lacks_a_part_of_its_contract_is_refused(yard):
    schema = pa.DataFrameSchema({"id": pa.Column(int), "score_.*": pa.Column(int, regex=True)})
    with pytest.raises(ma.DefinitionError, match=r"Not written. The columns that match 'score_\.\*'"):
        reloaded(silver(yard.bronze(), schema=schema), yard.folder)


def example_table(yard, example, name):
    shutil.copytree(
        ROOT / "examples" / example, yard.folder / example, ignore=shutil.ignore_patterns("lake", "landing")
    )
    return open_pipeline(yard.folder / example / "pipeline.py", LakeflowOptions()).projects[0].pipeline.find(name).table


def test_the_toads_example_keeps_the_same_rows(yard):
    header, *lines = (ROOT / "examples/toads/landing/sightings/2026-04.csv").read_text().splitlines()
    rows = [dict(zip(header.split(","), line.split(","), strict=True)) for line in lines]
    original = example_table(yard, "toads", "silver.sightings")
    copy = silver(original.flows[0].inputs[0].source, schema=reloaded(original, yard.folder))
    trial = ma.try_table(copy, rows)
    assert len(trial.kept) == 4
    assert_same_rows(ma.try_table(original, rows), trial)
    assert [rule.definition() for rule in copy.all_rules] == [rule.definition() for rule in original.all_rules]


@pytest.mark.parametrize("name", ["airlines", "airports", "weather", "flights"])
def test_a_table_of_the_flights_example_has_the_same_columns_and_rules(yard, name):
    original = example_table(yard, "flights", f"silver.{name}")
    tables = {other.name: other for other in original.needs}
    copy = silver(original.flows[0].inputs[0].source, schema=reloaded(original, yard.folder, tables=tables))
    # A list of columns has no type rule for text, which always converts.
    texts = [column.name for column in original.contract.columns if column.kind == T.StringType()]

    def rules(table):
        return {rule.name: rule.definition() for rule in table.all_rules if rule.converted_column not in texts}

    assert copy.contract.columns == original.contract.columns
    assert rules(copy) == rules(original)
    assert copy.tolerance == original.tolerance
    assert copy.needs == original.needs
