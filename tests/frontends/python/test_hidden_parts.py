"""An edit to anything that a transform reaches changes its fingerprint, or is an unknown dependency of it."""

import runpy
import textwrap

import pytest
from pyspark.sql import functions as F

import medallion_assets as ma
from harness import ENGINE, failed, silver
from medallion_assets.frontends.python.code_fingerprint import of_function
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.run import RefreshRequest
from medallion_assets.update.planning.planner import plan_update
from medallion_resources.engines.engine import Engine

IMPORTS = "import collections, dataclasses, enum, functools, types, typing\n"
# Each defines rate() in terms of the number that is edited.
REACHED = {
    "named tuple": """
        class Tax(typing.NamedTuple):
            base: int
            def rate(self): return self.base + NUMBER
        TAX = Tax(1)
        def rate(): return TAX.rate()
    """,
    "enum": """
        class Zone(enum.Enum):
            NO = 1
            def rate(self): return NUMBER
        HOME = Zone.NO
        def rate(): return HOME.rate()
    """,
    "default factory": """
        @dataclasses.dataclass
        class Tax:
            rates: list = dataclasses.field(default_factory=lambda: [NUMBER])
        def rate(): return Tax().rates[0]
    """,
    "defaultdict": """
        RATES = collections.defaultdict(lambda: NUMBER)
        def rate(): return RATES["x"]
    """,
    "function attribute": """
        def rate(): return rate.value
        rate.value = NUMBER
    """,
    "overload": """
        @functools.singledispatch
        def of(value): return 0
        @of.register
        def _(value: int): return NUMBER
        def rate(): return of(1)
    """,
    "namespace": """
        SETTINGS = types.SimpleNamespace(rate=NUMBER)
        def rate(): return SETTINGS.rate
    """,
    "bound method": """
        look_up = {"x": NUMBER}.get
        def rate(): return look_up("x")
    """,
    "slots": """
        @dataclasses.dataclass(slots=True)
        class Tax:
            rate: int
        TAX = Tax(NUMBER)
        def rate(): return TAX.rate
    """,
    "subclass of text": """
        class Code(str):
            def rate(self): return NUMBER
        CODE = Code("x")
        def rate(): return CODE.rate()
    """,
    "cached property": """
        class Tax:
            @functools.cached_property
            def rate(self): return NUMBER
        def rate(): return Tax().rate
    """,
}


def transform_with(yard, code, number):
    text = IMPORTS + textwrap.dedent(code).replace("NUMBER", str(number))
    text += "\ndef rated(rows):\n    return rows.selectExpr(f'{rate()} AS n')\n"
    return runpy.run_path(str(yard.write(f"version_{number}.py", text)))["rated"]


@pytest.mark.parametrize("code", REACHED.values(), ids=REACHED)
def test_an_edit_changes_the_fingerprint_and_nothing_else_does(yard, code):
    first, again, edited = (of_function(transform_with(yard, code, number)) for number in (2, 2, 3))
    assert first.unknown_dependency is None
    assert first.digest == again.digest != edited.digest


def test_after_such_an_edit_gold_is_recomputed_and_an_incremental_table_warns(yard):
    yard.land("raw/a.csv", "id\n1")
    for number in (2, 3):
        rated, raw = transform_with(yard, REACHED["named tuple"], number), yard.bronze()
        outcomes = yard.update(ma.gold(inputs=[raw])(rated), silver(raw, transform=rated))
    assert yard.rows("gold.rated", "n") == [4]
    assert failed(outcomes["silver.clean"]) == {"definition_unchanged": 1}


def test_check_names_the_value_that_cannot_be_fingerprinted(yard):
    yard.land("raw/a.csv", "id\n1")
    pipeline = """
        import pathlib
        import medallion_assets as ma
        RATES = pathlib.Path("rates.txt")
        @ma.gold(inputs=[ma.bronze("raw", ma.Files("landing/raw"))])
        def rated(rows):
            return rows.selectExpr(f"'{RATES.name}' AS file")
        defs = ma.definitions([rated])
    """
    output = yard.cli("check", yard.write("pipeline.py", pipeline)).stdout
    assert "gold.rated: ok; it is recomputed in every run, because it uses a PosixPath" in output
    assert "by way of RATES" in output


@pytest.mark.parametrize(
    ("engine", "settings", "due"),
    [
        (ENGINE, {"spark.driver.memory": "9g"}, False),
        (ENGINE, {"spark.sql.ansi.enabled": "false"}, True),
        ("spark" if ENGINE == "sail" else "sail", {}, True),
    ],
)
def test_gold_follows_the_engine_and_the_settings_that_change_results(yard, engine, settings, due):
    yard.land("raw/a.csv", "id\n1")
    gold = ma.gold(inputs=[yard.bronze()], name="all")(lambda rows: rows.select("id"))
    yard.update(gold)
    lake, node = yard.context().lake, Pipeline([gold]).nodes["gold.all"]
    assert plan_update(lake, node, lake.open("gold.all"), RefreshRequest(Engine(engine, settings))).due == due


def test_gold_that_reads_the_clock_is_recomputed_and_a_column_named_uuid_is_no_clock(yard):
    yard.land("raw/a.csv", "uuid,now\n1,2")
    raw = yard.bronze()
    stamped = ma.gold(inputs=[raw], name="stamped")(lambda rows: rows.select(F.current_timestamp().alias("at")))
    plain = ma.expect("has_id", "uuid IS NOT NULL")(ma.gold(inputs=[raw], name="plain")(lambda rows: rows))
    (view,) = yard.sql_tables("CREATE MATERIALIZED VIEW gold.view AS SELECT uuid, now FROM bronze.raw")
    outcomes = [yard.update(stamped, plain, view) for _ in range(2)][1]
    assert [name for name, outcome in outcomes.items() if outcome.status == "updated"] == ["gold.stamped"]
