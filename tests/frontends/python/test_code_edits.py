"""An edit of the user's Python is noticed by the tables whose rows it may change, and by no others."""

import ast
from dataclasses import replace
from types import SimpleNamespace

import pytest

from editing import EditedProject, noticed_by, tables_of
from harness import failed, result
from medallion_assets.catalog.sidecars import CODE_VERSIONS
from medallion_assets.frontends.python.side_effects import may_change_a_library
from medallion_assets.model.run import RefreshRequest
from medallion_assets.service.backlog import backlog_of

pytestmark = pytest.mark.on_spark

HELPERS = """
def within(rows, lo=0, hi=8):
    return rows.filter((F.col("n") > lo) & (F.col("n") < hi))
"""
# For each query: its code, an edit, and the values of `n` that it gives afterwards.
EDITS = {
    "keyword": ("keyword = lambda r: within(r, lo=5)", ("r, lo=5", "r, hi=5"), [1, 4]),
    "swapped": (
        "above = lambda n, limit: n > limit\ndef swapped(r): return r.filter(above(r.n, F.lit(5)))",
        ("lambda n, limit:", "lambda limit, n:"),
        [1, 4],
    ),
    "by_dict": (
        "def by_dict(r): return r.filter('n > {LEAST}'.format(**cfg.__dict__))",
        ("LEAST = 3", "LEAST = 8"),
        [9],
    ),
    "by_field": ("def by_field(r): return r.filter('n > {c.LIMIT}'.format(c=cfg))", ("LIMIT = 3", "LIMIT = 8"), [9]),
    "row": (
        "BOUNDS = Row(lo=0, hi=5)\ndef row(r): return within(r, BOUNDS.lo, BOUNDS.hi)",
        ("Row(lo=0, hi=5)", "Row(hi=0, lo=5)"),
        [],
    ),
    # The printed plan is the same before and after.
    "listed": (
        "VALUES = Row(new=['b', 'x'], old=['b,x'])\ndef listed(r): return r.filter(r.a.isin(VALUES.old))",
        ("new=['b', 'x'], old=", "old=['b', 'x'], new="),
        [1, 4],
    ),
    "in_udf": (
        "STEP = Row(up=1, down=-1)\nmoved = F.udf(lambda n: n + STEP.up, 'int')\n"
        "def in_udf(r): return r.select(moved('n').alias('n'))",
        ("up=1, down=", "down=1, up="),
        [0, 3, 6, 8],
    ),
}
LAKEFLOW_EDITS = {
    "column": (
        'SAME = F.col("a") == "b"\ndef column(r): return r.filter(SAME)',
        ('== "b"', '== F.col("b")'),
        [4],
    ),
}
# Queries that no edit concerns, each of a kind whose plan is hard to compare.
BYSTANDERS = {
    "escaping": "def escaping(r): return r.filter('n > {c.OTHER}'.format(c=cfg))",
    "calling": "@F.udf('int')\ndef double(n): return n * 2 * cfg.OTHER\n"
    "def calling(r): return r.select(double('n').alias('n'))",
    "nested": "def nested(r):\n"
    "    return r.select(F.transform(F.array('n'), lambda n: n + cfg.__dict__['OTHER']).alias('ns'))",
}
CFG = "LEAST = 3\nLIMIT = 3\nOTHER = 1\n"


@pytest.fixture(scope="module", params=["own", "lakeflow"])
def edited(request, new_yard, spark):
    """A project runs, gets all the edits at once, and runs again."""
    edits = EDITS | (LAKEFLOW_EDITS if request.param == "lakeflow" else {})
    code = {name: text for name, (text, _, _) in edits.items()} | BYSTANDERS
    project = EditedProject(new_yard(), request.param, "\n".join([HELPERS, *code.values()]), code, CFG)
    project.update()
    for _, edit, _ in edits.values():
        project.edit(*edit)
    return SimpleNamespace(project=project, edits=edits, outcomes=project.update())


def test_gold_follows_each_edit(edited):
    rows = {name: edited.project.yard.rows(f"gold.{name}", "n") for name in edited.edits}
    assert rows == {name: after for name, (_, _, after) in edited.edits.items()}


def test_the_edited_tables_notice_and_no_other_in_their_files_does(edited):
    assert noticed_by(edited.outcomes) == tables_of(*edited.edits)


def test_the_other_tables_are_not_written(edited):
    assert {edited.outcomes[name].status for name in tables_of(*BYSTANDERS)} == {"unchanged"}


def test_the_warning_names_the_code(edited):
    assert "a change to its code." in result(edited.outcomes["silver.row"], "definition_unchanged").note


def test_the_run_after_an_edit_and_a_new_comment_start_no_engine(edited, no_engine):
    edited.project.edit(
        "def within(rows, lo=0, hi=8):", '# Open bounds.\ndef within(rows, lo=0, hi=8):\n    """Filter."""'
    )
    no_engine()
    assert {outcome.status for outcome in edited.project.update().values()} == {"unchanged"}


@pytest.fixture
def project(yard):
    text = HELPERS + EDITS["keyword"][0] + "\n" + BYSTANDERS["escaping"]
    project = EditedProject(yard, "own", text, ["keyword", "escaping"])
    project.update()
    return project


@pytest.mark.on_spark_deep
def test_taking_an_edit_back_ends_the_warning(project):
    project.edit("r, lo=5", "r, hi=5")
    project.update()
    project.edit("r, hi=5)", "r, lo=5)\nUNUSED = 1")
    outcome = project.update()["silver.keyword"]
    assert outcome.status == "updated"
    assert failed(outcome) == {}


@pytest.mark.on_spark_deep
def test_a_new_column_that_lands_with_an_edit_of_another_table_is_no_edit(project):
    project.edit("r, lo=5", "r, hi=5")
    project.yard.land("raw/b.csv", "n,a,b,c\n2,a,b,c")
    assert failed(project.update()["silver.escaping"]) == {}


@pytest.mark.on_spark_deep
def test_a_table_without_recorded_plans_tells_its_own_edit_from_anothers(yard):
    """So it is after an upgrade, or on another engine."""
    text = HELPERS + EDITS["keyword"][0] + "\nplain = lambda r: within(r, 2)"
    project = EditedProject(yard, "own", text, ["keyword", "plain"])
    project.update()
    for table in tables_of("keyword", "plain"):
        CODE_VERSIONS.clear(yard.context().lake, table)
    assert noticed_by(project.update()) == set()
    project.edit("r, lo=5", "r, hi=5")
    assert noticed_by(project.update()) == tables_of("keyword")


def test_a_function_that_looks_at_rows_follows_its_own_edits_alone(yard):
    text = """
        SIZES = Row(few=2, many=9)
        def sized(rows): return rows.limit(1) if rows.count() > SIZES.few else rows
        gold_sized = ma.gold(inputs=[typed])(sized)
    """
    project = EditedProject(yard, "own", text, [])
    project.update()
    project.edit("OTHER = 1", "OTHER = 2")
    assert project.update()["gold.sized"].status == "unchanged"
    project.edit("few=2, many=", "many=2, few=")
    project.update()
    assert yard.rows("gold.sized", "n") == [1, 4, 7, 9]


def test_a_plan_with_a_random_seed_is_no_edit(yard):
    text = "silver_drawn = ma.silver(inputs=[typed], name='drawn')(lambda r: r.withColumn('draw', F.rand()))"
    project = EditedProject(yard, "own", text, [])
    project.update()
    project.edit("OTHER = 1", "OTHER = 2")
    assert project.update()["silver.drawn"].status == "unchanged"


@pytest.mark.on_spark_deep
def test_a_value_from_the_environment_is_noticed_however_it_is_reached(yard, monkeypatch):
    text = "def large(r): return r.filter('n > {c.LEAST}'.format(c=cfg))"
    project = EditedProject(yard, "own", text, ["large"], cfg="import os\nLEAST = os.environ['LEAST']")
    for least in ("1", "8"):
        monkeypatch.setenv("LEAST", least)
        outcomes = project.update()
    assert noticed_by(outcomes) == tables_of("large")


@pytest.mark.on_spark_deep
def test_another_release_of_python_is_no_edit_of_a_udf(yard, no_engine):
    project = EditedProject(yard, "own", BYSTANDERS["calling"], ["calling"])
    project.update()
    lake = yard.context().lake
    for table in tables_of("calling"):
        stored = CODE_VERSIONS.read(lake, table)
        (version,) = stored.versions
        queries = [replace(version.queries[0], objects="of other bytecode"), *version.queries[1:]]
        version = replace(version, releases="cpython-30", digests=["of other bytecode"], queries=queries)
        CODE_VERSIONS.write(lake, table, stored.with_version(version))
    no_engine()
    assert noticed_by(project.update()) == set()


def test_sql_follows_an_edit_of_a_registered_function(yard):
    text = "STEP = Row(up=1, down=-1)\nspark.udf.register('moved', lambda n: n + STEP.up, 'int')"
    project = EditedProject(yard, "lakeflow", text, [])
    yard.write("project/moved.sql", "CREATE MATERIALIZED VIEW gold.moved AS SELECT moved(n) AS n FROM typed")
    project.update()
    project.edit("OTHER = 1", "OTHER = 2")
    assert project.update()["gold.moved"].status == "unchanged"
    project.edit("up=1, down=", "down=1, up=")
    project.update()
    assert yard.rows("gold.moved", "n") == [0, 3, 6, 8]


@pytest.mark.on_spark_deep
def test_a_sensor_sees_an_edit_without_an_engine(yard, no_engine):
    project = EditedProject(yard, "lakeflow", LAKEFLOW_EDITS["column"][0], ["column"])
    project.update()
    no_engine()

    def backlog():
        run = yard.context(*yard.lakeflow_tables())
        return backlog_of(run.lake, run.pipeline.nodes["gold.column"], RefreshRequest(run.engine))

    before = backlog()
    project.edit(*LAKEFLOW_EDITS["column"][1])
    assert not before
    assert backlog()
    assert backlog().signature != before.signature


def test_an_edit_that_reaches_a_udf_through_a_library_is_noticed(yard, monkeypatch):
    monkeypatch.setattr("fractions.moved", None, raising=False)
    text = """
        import fractions
        fractions.moved = lambda r: r.select(F.udf(lambda n: n + 1, 'int')('n').alias('n'))
        def query(r): return fractions.moved(r)
    """
    project = EditedProject(yard, "own", text, ["query"])
    project.update()
    project.edit("n + 1", "n - 1")
    assert noticed_by(project.update()) == tables_of("query")
    assert yard.rows("gold.query", "n") == [0, 3, 6, 8]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("import calendar\ncalendar.setfirstweekday(6)", True),
        ("import decimal\ndef setup(): decimal.getcontext().prec = 4", True),
        ("from calendar import setfirstweekday as first\ndef setup(): first(6)\nif True: setup()", True),
        ("import time\ndef slow(): time.sleep(1)", False),
        ("from pyspark import pipelines as dp\ndp.create_streaming_table('t')\nlimits = {}\nlimits['a'] = 1", False),
    ],
)
def test_a_file_that_may_change_a_library_is_told_from_one_that_only_uses_it(text, expected):
    assert may_change_a_library(ast.parse(text)) == expected
