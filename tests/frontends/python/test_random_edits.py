"""Sample pipelines are mutated at random. If that changes the rows of a fresh lake, the stored lake has to notice."""

import ast
import random
import shutil

import pytest

from editing import EditedProject, noticed_by, tables_of
from harness import DEEP
from medallion_assets import DefinitionError

pytestmark = [pytest.mark.on_spark_deep, pytest.mark.deep]

SETTINGS = """
from pyspark.sql import Row
LEAST = 2
MOST = 8
WEIGHTS = Row(light=1, heavy=3)
between = lambda n, lo=0, hi=9: (n > lo) & (n < hi)
"""
SAMPLES = {
    "expressions": """
        BOUNDS = Row(lo=1, hi=9)
        minus = lambda left, right: left - right
        narrow = lambda rows: rows.filter(cfg.between(F.col("n"), lo=3))

        def first(rows):
            rows = rows.filter("n > {LEAST} AND n < {c.MOST}".format(c=cfg, **cfg.__dict__))
            return rows.select(minus(F.col("n"), F.lit(cfg.WEIGHTS.heavy)).alias("n"))

        def second(rows):
            return narrow(rows).filter(F.col("n") < BOUNDS.hi).filter(F.col("a") != "b")
    """,
    "udfs": """
        class Scale:
            STEPS = Row(up=2, down=5)
            apply = lambda self, n, by: n * self.STEPS.up - by

        SCALE = Scale()
        scaled = F.udf(lambda n: SCALE.apply(n, by=cfg.WEIGHTS.light), "int")
        inside = F.udf(lambda n: cfg.between(n, hi=int("{c.MOST}".format(c=cfg))), "boolean")

        def first(rows):
            return rows.select(scaled("n").alias("n"))

        def second(rows):
            return rows.filter(inside("n"))
    """,
}
QUERIES = ["first", "second"]
OPERATORS = {ast.Gt: ast.Lt, ast.Lt: ast.Gt, ast.NotEq: ast.Eq, ast.Sub: ast.Add, ast.Mult: ast.Add}
KEYWORDS = {"lo": "hi", "hi": "lo"}


def mutations_of(node):
    """Each way to edit a node of the syntax tree in place."""

    def swap_names(first, second):
        first.arg, second.arg = second.arg, first.arg

    match node:
        case ast.Constant(value=int()):
            yield lambda: setattr(node, "value", node.value + 3)
        case ast.Compare(comparators=[ast.Constant(value=str() as name)]):
            yield lambda: setattr(node, "comparators", [ast.parse(f"F.col({name!r})", mode="eval").body])
        case ast.Compare() if type(node.ops[0]) in OPERATORS:
            yield lambda: setattr(node, "ops", [OPERATORS[type(node.ops[0])]()])
        case ast.BinOp() if type(node.op) in OPERATORS:
            yield lambda: setattr(node, "op", OPERATORS[type(node.op)]())
        case ast.arguments(args=[*_, first, second]):
            yield lambda: swap_names(first, second)
        case ast.Call(keywords=[first, second]) if first.arg and second.arg:
            yield lambda: swap_names(first, second)
        case ast.Call(keywords=[only]) if only.arg in KEYWORDS:
            yield lambda: setattr(only, "arg", KEYWORDS[only.arg])


def mutate(files, chance, edits):
    trees = [ast.parse(file.read_text()) for file in files]
    mutations = [mutation for tree in trees for node in ast.walk(tree) for mutation in mutations_of(node)]
    for mutation in chance.sample(mutations, edits):
        mutation()
    for file, tree in zip(files, trees, strict=True):
        file.write_text(ast.unparse(tree))


def rows_of(project):
    return {name: project.yard.rows(name) for name in tables_of(*QUERIES)}


ALL = [(front_end, sample) for front_end in ("own", "lakeflow") for sample in SAMPLES]


@pytest.mark.parametrize(("front_end", "sample"), ALL if DEEP else [("lakeflow", "expressions")])
def test_a_stored_lake_notices_each_edit_that_changes_a_fresh_one(new_yard, spark, front_end, sample):
    def new_project():
        return EditedProject(new_yard(), front_end, SAMPLES[sample], QUERIES, SETTINGS)

    stored = new_project()
    stored.update()
    before = rows_of(stored)
    first_lake = shutil.copytree(stored.yard.lake, stored.yard.folder / "first_lake")
    changes = 0
    for seed in range(30 if DEEP else 2):
        fresh = new_project()
        mutate(fresh.files, random.Random(seed), edits=1 + seed % 2)
        try:
            if any(outcome.status == "failed" for outcome in fresh.update(may_fail=True).values()):
                continue
        except DefinitionError:
            continue
        shutil.rmtree(stored.yard.lake)
        shutil.copytree(first_lake, stored.yard.lake)
        for file, mutant in zip(stored.files, fresh.files, strict=True):
            shutil.copyfile(mutant, file)

        noticed, expected = noticed_by(stored.update()), rows_of(fresh)
        changed = {name for name in expected if expected[name] != before[name]}
        assert changed <= noticed, f"seed {seed}"
        for name in (name for name in expected if name.startswith("gold.")):
            assert stored.yard.rows(name) == expected[name], f"seed {seed}"
        changes += len(changed)
    assert changes, "no mutation changed any rows"
