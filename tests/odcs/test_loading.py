"""Reading documents that others have written."""

import datetime as dt
import json
import textwrap

import pytest
from pyspark.sql import types as T

import medallion_assets as ma
from harness import DEEP, SHARED, needs_shared, silver
from medallion_assets.frontends.odcs.loading import Unenforceable
from medallion_assets.frontends.yaml_files import read_yaml
from medallion_assets.model.graph import Pipeline


def document(yard, properties, rest="", version="v3.1.0"):
    """A file with the schema object `orders`, whose first property is on line 6."""
    head = f"apiVersion: {version}\nkind: DataContract\nschema:\n- name: orders\n  properties:\n"
    body = textwrap.indent(textwrap.dedent(properties).strip(), "  ")
    (yard.folder / "orders.yaml").write_text(f"{head}{body}\n{rest}\n", encoding="utf-8")
    return yard.folder / "orders.yaml"


def table_of(yard, properties, rest="", version="v3.1.0", **arguments):
    return silver(yard.bronze(), schema=ma.load_contract(document(yard, properties, rest, version), **arguments))


def refusal(yard, properties, rest="", **arguments):
    with pytest.raises(ma.DefinitionError) as raised:
        table_of(yard, properties, rest, **arguments)
    return raised.value


# For each property: its fields, a value that passes, and one that does not.
LIMITS = {
    "short": ("logicalType: string, physicalType: varchar(2)", "ab", "abc"),
    "found": ("logicalType: string, logicalTypeOptions: {pattern: '[0-9]'}", "a1", "a"),
    "mail": ("logicalType: string, logicalTypeOptions: {format: email}", "a@b.no", "a"),
    "country": ("logicalType: string, enum: [{value: NO}, {value: \"x') OR ('1'='1\"}]", "NO", "SE"),
    "byte": ("logicalType: integer, logicalTypeOptions: {format: u8}", "255", "256"),
    "cents": ("physicalType: 'numeric(9,2)', logicalTypeOptions: {multipleOf: 0.05}", "0.15", "0.16"),
    "single": ("logicalType: number, logicalTypeOptions: {format: f32, maximum: 0.1}", "0.1", "0.11"),
    "old": ("logicalType: integer, logicalTypeOptions: {minimum: 0, exclusiveMinimum: true}", "1", "0"),
    "day": ("logicalType: date, logicalTypeOptions: {format: d.M.yyyy, minimum: 2026-01-02}", "2.1.2026", "1.1.2026"),
    "known": (
        "logicalType: string, quality: [{metric: missingValues, arguments: {missingValues: [n/a]}, mustBe: 0}]",
        "a",
        "n/a",
    ),
    "a`b": (
        "logicalType: integer, quality: [{query: 'select count(*) from ${table} where {property} < 0', mustBe: 0}]",
        "0",
        "-1",
    ),
    "tags": (
        "logicalType: array, items: {logicalType: string}, logicalTypeOptions: {uniqueItems: true}",
        '["a"]',
        '["a","a"]',
    ),
    "lines": (
        "logicalType: array, items: {properties: [{name: n, logicalType: integer, required: true, "
        "logicalTypeOptions: {minimum: 1}}]}",
        '[{"n": 1}]',
        '[{"n": 1}, {"n": 0}]',
    ),
    "stock": (
        "logicalType: map, map: {key: {logicalType: string}, "
        "value: {logicalType: integer, logicalTypeOptions: {maximum: 5}}}",
        '{"a": 5}',
        '{"a": 6}',
    ),
}


@pytest.mark.on_spark
def test_each_limit_rejects_the_row_that_breaks_it(yard):
    table = table_of(yard, "\n".join(f"- {{name: {name}, {fields}}}" for name, (fields, _, _) in LIMITS.items()))
    good = {name: value for name, (_, value, _) in LIMITS.items()}
    trial = ma.try_table(table, [good, *({**good, name: bad} for name, (_, _, bad) in LIMITS.items())])
    assert len(trial.kept) == 1
    assert [result.failed for result in trial.rules.values() if result.failed] == [1] * len(LIMITS)


@pytest.mark.on_spark
def test_a_threshold_is_checked_on_the_whole_table(yard):
    properties = """
    - name: a
      logicalType: integer
      quality:
      - {id: few_nulls, metric: nullValues, mustBeLessThan: 25, unit: percent, severity: warning}
      - {id: some_nulls, metric: nullValues, mustBeLessOrEqualTo: 25, unit: percent}
      - {id: mean, type: sql, query: 'SELECT avg({property}) FROM orders', mustBeBetween: [1, 2]}
    - {name: b, logicalType: integer}
    quality:
    - {id: pairs, metric: duplicateValues, arguments: {properties: [a, b]}, mustBe: 1}
    - {id: rows, metric: rowCount, mustBeGreaterThan: 4, severity: info}
    """
    trial = ma.try_table(table_of(yard, properties), [{"a": a, "b": 1} for a in (1, 1, 2, None)])
    assert len(trial.kept) == 4
    assert {name for name, result in trial.rules.items() if result.failed} == {"few_nulls", "rows"}


def test_a_primary_key_is_unique_and_not_null(yard):
    table = table_of(yard, "- {name: id, physicalName: order_no, logicalType: integer, primaryKey: true}")
    assert ma.try_table(table, [{"order_no": 1}, {"order_no": 1}, {"order_no": None}]).kept == [{"id": 1}]


@pytest.mark.parametrize(
    ("logical", "physical", "kind"),
    [
        ("integer", "unheard_of", T.LongType()),
        ("number", "int2", T.ShortType()),
        ("number", "float", T.DoubleType()),
        ("number", "numeric", T.DecimalType(38, 18)),
        ("integer", "NUMBER(12,0)", T.DecimalType(12, 0)),
        ("date", "timestamp", T.TimestampType()),
        ("boolean", "tinyint", T.BooleanType()),
    ],
)
def test_the_physical_type_makes_the_logical_type_exact(yard, logical, physical, kind):
    table = table_of(yard, f"- {{name: a, logicalType: {logical}, physicalType: '{physical}'}}")
    assert table.contract.columns[0].kind == kind


def test_the_rules_of_version_3_0_are_read(yard):
    properties = "- {name: a, logicalType: string, quality: [{rule: nullCheck}, {rule: validValues, validValues: [x]}]}"
    assert [rule.name for rule in table_of(yard, properties, version="v3.0.0").all_rules[1:]] == [
        "a_not_null",
        "a_isin",
    ]


def test_a_bad_row_fails_a_gold_table(yard):
    schema = ma.load_contract(document(yard, "- {name: a, logicalType: string, required: true}"))
    table = ma.gold(inputs=[yard.bronze()], name="g", schema=schema)(lambda rows: rows)
    assert {rule.action for rule in table.all_rules} == {"fail"}


def test_a_classification_marks_its_column(yard):
    properties = """
    - {name: open, classification: Public}
    - {name: secret, classification: level 3}
    - {name: holder, properties: [{name: mail, logicalType: string, classification: restricted}]}
    """
    assert table_of(yard, properties).marks.sensitive == ["secret", "holder"]


def test_a_latency_is_the_tables_freshness(yard):
    levels = "slaProperties: [{property: latency, value: 2, unit: d, element: orders.at}, {property: retention}]"
    freshness = table_of(yard, "- {name: at, logicalType: timestamp}", levels).freshness
    assert freshness.max_age == dt.timedelta(days=2)
    assert freshness.column == "at"


def test_a_relationship_looks_rows_up_in_the_table_that_is_given_for_it(yard):
    shops = silver(yard.bronze("shops"), name="shops", schema="id INT")
    properties = "- {name: shop, physicalType: int, relationships: [{to: schema/s/properties/k}]}"
    other = "- {id: s, name: stores, properties: [{id: k, name: id}]}"
    table = table_of(yard, properties, other, name="orders", tables={"stores": shops})
    assert ma.try_table(table, [{"shop": 1}, {"shop": 2}], [{"id": 1}]).kept == [{"shop": 1}]


UNENFORCEABLE = """
- {name: a, logicalType: string, requierd: true}
- {name: b, logicalType: time}
- name: c
  logicalType: integer
  quality: [{type: custom, engine: soda, implementation: x}, {type: text, description: Checked by hand}]
"""


def test_all_refusals_come_at_once_with_their_lines(yard):
    lines = str(refusal(yard, UNENFORCEABLE)).splitlines()
    assert (
        lines[1]
        == "  orders.yaml:6: orders.properties.a.requierd: No such field is known here. Did you mean 'required'?"
    )
    assert lines[2].startswith("  orders.yaml:7: orders.properties.b.logicalType: ")
    assert lines[3].startswith("  orders.yaml:10: orders.properties.c.quality.soda: ")
    assert len(lines) == 5


def test_the_refused_names_can_be_left_out(yard):
    assert table_of(yard, UNENFORCEABLE, ignore=refusal(yard, UNENFORCEABLE).names).contract.names == ["a", "b", "c"]


def test_a_name_that_leaves_nothing_out_is_an_error(yard):
    assert "ignore= names 'orders.properties.b'" in str(refusal(yard, "- {name: a}", ignore="orders.properties.b"))


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ("required: 'yes'", "must be true or false"),
        ("unique: true, unique: false", "given twice"),
        ("logicalTypeOptions: {minimum: 1}", "cannot be enforced on STRING"),
        ("logicalTypeOptions: {maxLenght: 1}", "Did you mean 'maxLength'"),
        ("logicalTypeOptions: {pattern: '('}", "not a regular expression"),
        ("physicalName: '${spark.app.name}'", "would replace"),
        ("enum: [{value: 7}]", "Put it in quotes"),
        ("relationships: [{to: shops.id}]", "tables={'shops': your_table}"),
        ("quality: [{metric: nullValues}]", "needs a threshold"),
        ("quality: [{metric: nullValues, mustBe: '0 OR TRUE'}]", "takes a number"),
        ("quality: [{metric: nullValues, mustBe: 0, severity: meh}]", "severity"),
        ("customProperties: [{property: medallion, value: {decimal: ','}}]", "cannot apply"),
        ("customProperties: [{property: medallion, value: {sensitive: false}}]", "No such field"),
    ],
)
def test_a_wrong_field_is_refused(yard, fields, reason):
    assert reason in str(refusal(yard, f"- {{name: a, logicalType: string, {fields}}}"))


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        ("SELECT count(*) FROM other WHERE a = 1", "must be SELECT"),
        ("SELECT count(*) FROM {object} WHERE a IN (SELECT a FROM other)", "subquery"),
        ("SELECT count(*) FROM {object} WHERE a = 1 GROUP BY a", "not one expression"),
        ("SELECT count(*) FROM {object} WHERE a = 1) OR (a = 2", "not one expression"),
        ("SELECT count(*) FROM {object} WHERE a = 1; SELECT 1", "not one expression"),
        ("SELECT count(*) FROM {object} WHERE a = java_method('java.lang.Math', 'abs', 1)", "may not"),
        ("SELECT count(*) FROM {object} WHERE a = '${spark.app.name}'", "would replace"),
        ("SELECT count(*) FROM {object} WHERE my_udf(a)", "not a function"),
    ],
)
def test_a_query_may_only_compute_with_the_tables_columns(yard, query, reason):
    assert reason in str(refusal(yard, f"- {{name: a, quality: [{{query: {json.dumps(query)}, mustBe: 0}}]}}"))


def test_one_of_several_schema_objects_has_to_be_chosen(yard):
    assert "load_contract(path, 'orders')" in str(refusal(yard, "- {name: a}", "- {name: shops}"))


def test_version_2_is_refused(yard):
    assert "only version 3" in str(refusal(yard, "- {name: a}", version="v2.2.2"))


def test_only_an_edit_of_a_rule_changes_the_definition(yard):
    def definition(fields):
        return Pipeline([table_of(yard, f"- {{name: a, {fields}}}")], "UTC").nodes["silver.clean"].definition

    assert definition("required: true") != definition("required: false")
    assert definition("description: Old") == definition("description: New")


@needs_shared("odcs-examples")
@pytest.mark.deep
def test_each_example_of_the_standard_loads_once_what_is_refused_is_left_out():
    loaded, with_refusals = [], set()
    for file in (SHARED / "odcs-examples").rglob("*.yaml"):
        if "adventureworks" in file.name and not DEEP:  # It has 68 schema objects.
            continue
        for name in [each["name"] for each in read_yaml(file).get("schema", []) if "properties" in each]:
            try:
                loaded.append(ma.load_contract(file, name))
            except Unenforceable as error:
                with_refusals.add(file.name.removesuffix(".odcs.yaml"))
                loaded.append(ma.load_contract(file, name, ignore=error.names))
    assert len(loaded) == (82 if DEEP else 14)
    assert with_refusals - {"postgresql-adventureworks-contract"} == {"full-example", "all-data-types", "column-custom"}
