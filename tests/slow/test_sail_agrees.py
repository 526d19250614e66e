"""Every function and cast that is allowed on Sail gives Spark's answer, or is refused.

The package `sail_comparison` generates the cases and asks each engine.
"""

import pickle
import re
import subprocess
import sys

import pytest

from harness import DEEP
from medallion_quality.sail import functions, syntax
from processes import IMPORTS, environment
from sail_comparison import expressions
from sail_comparison.differences import difference

pytestmark = pytest.mark.deep

CASES = expressions.cases(DEEP)


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    """Spark's answers and Sail's. One process cannot have both engines."""
    folder = tmp_path_factory.mktemp("answers")
    for engine in ("spark", "sail"):
        script = [sys.executable, "-m", f"sail_comparison.on_{engine}", folder]
        subprocess.run(script, env=environment(**IMPORTS), check=True)
    return {engine: pickle.loads((folder / engine).read_bytes()) for engine in ("spark", "sail")}


def compared(answers, interface):
    """Each case that Sail was given, with its zone and both answers."""
    for zone, cases in CASES.items():
        for case in cases:
            if on_sail := answers["sail"][interface][zone].get(case.sql):
                yield zone, case, answers["spark"]["expressions"][zone][case.sql], on_sail


def calls_in(sql):
    """The functions by the names that are written, and the operators by the names that Spark Connect gives them."""
    calls = [syntax.call_of(node) for node in syntax.parse(sql).walk()]
    return {name for name, _ in filter(None, calls)} | set(re.findall(r"(\w+)\(", sql.lower()))


@pytest.mark.parametrize("interface", ["sql", "dataframes"])
def test_an_expression_gives_sparks_type_and_values_or_is_refused(answers, interface):
    differences = []
    for zone, case, on_spark, on_sail in compared(answers, interface):
        if found := difference(case.sql, on_spark, on_sail):
            row, spark_gives, sail_gives = found
            differences.append(f"{case.sql} in {zone}, row {row}: Spark gives {spark_gives!r}, Sail {sail_gives!r}")
    assert not differences, "\n".join(differences)


def test_a_query_that_makes_rows_or_groups_gives_sparks_result(answers):
    assert answers["sail"]["queries"] == answers["spark"]["queries"]


def test_every_allowed_function_has_been_compared_on_some_value(answers):
    answered = set()
    for _, case, _, on_sail in compared(answers, "sql"):
        if case.is_usual and on_sail.values:
            answered |= calls_in(case.sql)
    for query in expressions.QUERIES:
        answered |= calls_in(query)
    other_spellings = {"=", "!"}  # Of == and NOT.
    assert functions.ALLOWED - answered == other_spellings
