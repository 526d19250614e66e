"""Sail's answers, after our corrections, for the rows on which Spark has answered or failed.

As a script, this reads Spark's answers from the folder that it is given, and stores Sail's beside them.
"""

import functools
import pickle
import random
import sys
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import pyarrow.parquet as pq
from pyspark.errors import PySparkException
from pyspark.sql.connect import proto

from harness import DEEP
from medallion_quality import sail
from medallion_quality.errors import DefinitionError
from medallion_quality.sail import sql
from medallion_quality.sail.connect import Corrector
from medallion_resources.engines.engine import Engine
from sail_comparison import columns, expressions, samples
from sail_comparison.answers import Answer, batches, plain, units, whole_result

BATCH = 24


class SailAnswers:
    """`effort` is how many queries to spend on an expression that fails, on either engine, for some of the rows."""

    def __init__(self, path, effort):
        self.spark, self._effort = Engine("sail").spark, effort
        self._samples = self.spark.read.parquet(path)
        self._samples.createOrReplaceTempView("samples")
        self._plan = self._samples._plan.plan(self.spark.client)
        # The corrections ask for the types of the same few columns again and again.
        self._query_schema = functools.cache(lambda text: self.spark.sql(text).schema)
        self._plan_schema = functools.cache(lambda plan: self.spark.client.schema(proto.Plan.FromString(plan)))

    def schema(self, plan):
        return self._plan_schema(plan.SerializeToString())

    def through_sql(self, case, zone):
        """The case's expression, as corrected in the text of a query."""
        start, end = "SELECT ", " AS v FROM samples" + (" GROUP BY grp" if case.shape == "group" else "")
        return _text(
            sql.corrected(start + case.sql + end, self._query_schema, zone).removeprefix(start).removesuffix(end)
        )

    def through_dataframes(self, case, zone):
        """The case's expression, as corrected in the plan of a DataFrame."""
        expression = columns.column(case.sql).alias("v").to_plan(self.spark.client)
        relation = proto.Relation(project=proto.Project(input=self._plan, expressions=[expression]))
        session = SimpleNamespace(client=self)  # So that the corrector asks for schemas through our cache.
        Corrector(session, {self._plan.common.plan_id}, zone).correct(relation)
        return relation.project.expressions[0].alias.expr

    def answers(self, zone, cases, expected, corrected):
        """`corrected` is through_sql or through_dataframes. A case that it cannot write has no answer."""
        self.spark.conf.set("spark.sql.session.timeZone", zone)
        found, alike = {}, defaultdict(list)
        for case in cases:
            try:
                expression = corrected(case, zone)
            except columns.OnlySql:
                continue
            except (DefinitionError, PySparkException) as error:
                found[case.sql] = Answer(error=str(error))
                continue
            found[case.sql] = answer = Answer()
            alike[case.shape, tuple(sorted(expected[case.sql].values))].append((expression, answer))
            failing = units(case.shape, sorted(expected[case.sql].failed))
            for unit in random.Random(case.sql).sample(failing, min(len(failing), self._effort // 4)):
                self._try(case.shape, [(expression, answer)], unit)
        for (shape, rows), pending in alike.items():
            for batch in batches(pending, BATCH):
                self._evaluate(shape, batch, units(shape, rows))
        return found

    def _evaluate(self, shape, batch, chosen):
        if self._try(shape, batch, [row for unit in chosen for row in unit]):
            return
        if len(batch) > 1:
            for part in batches(batch, -(-len(batch) // 5)):
                self._evaluate(shape, part, chosen)
        elif chosen:
            self._evaluate_around_failures(shape, batch, chosen)

    def _evaluate_around_failures(self, shape, batch, chosen):
        # The first row has each column's most ordinary value.
        parts = [chosen[:1], *batches(chosen[1:], max(1, len(chosen) // 2))]
        for _ in range(self._effort):
            if parts and not self._try(shape, batch, [row for unit in parts[0] for row in unit]) and len(parts[0]) > 1:
                parts += batches(parts[0], -(-len(parts[0]) // 2))
            del parts[:1]

    def _try(self, shape, batch, rows):
        """Add the values for these rows to each answer, and say whether the query ran."""
        try:
            kinds, values = self._run(shape, [expression for expression, _ in batch], rows)
        except (PySparkException, AssertionError) as error:  # PySpark asserts that there is a result.
            if len(batch) == 1:
                batch[0][1].error = str(error)
            return False
        for (_, answer), kind, column in zip(batch, kinds[1:], values[1:], strict=True):
            answer.kind = kind
            answer.values.update(zip(values[0], column, strict=True))
        return True

    def _run(self, shape, items, rows):
        chosen = proto.Relation(filter=proto.Filter(input=self._plan, condition=_text(_among(rows))))
        named = [_named(expression, f"c{n}") for n, expression in enumerate(items)]
        if shape == "group":
            grouped = proto.Aggregate(
                input=chosen,
                group_type=proto.Aggregate.GROUP_TYPE_GROUPBY,
                grouping_expressions=[_text(f"grp * {samples.GROUP_SIZE}")],
                aggregate_expressions=named,
            )
            query = proto.Relation(aggregate=grouped)
        else:
            query = proto.Relation(project=proto.Project(input=chosen, expressions=[_text("id"), *named]))
        table, schema, _ = self.spark.client.to_table(proto.Plan(root=query), {})
        return [each.dataType.simpleString() for each in schema], [plain(column) for column in table.columns]


def _among(rows):
    """SQL: whether a row is one of these. Unlike a list of ids, this is quick to plan and is not optimised away."""
    marks = "".join("y" if row in rows else "n" for row in range(samples.ROWS))
    return f"substring('{marks}', id + 1, 1) = 'y'"


def _text(expression):
    return proto.Expression(expression_string=proto.Expression.ExpressionString(expression=expression))


def _named(expression, name):
    return proto.Expression(alias=proto.Expression.Alias(expr=expression, name=[name]))


def main(folder):
    expected = pickle.loads((folder / "spark").read_bytes())["expressions"]
    pq.write_table(samples.table(), folder / "samples.parquet")
    engine = SailAnswers(str(folder / "samples.parquet"), effort=4)
    found = {"sql": {}, "dataframes": {}}
    for zone, cases in expressions.cases(DEEP).items():
        # An expression to which Spark gives no type is a mistake that Spark names, and has no answer to agree with.
        valid = [case for case in cases if expected[zone][case.sql].kind]
        found["sql"][zone] = engine.answers(zone, valid, expected[zone], engine.through_sql)
        # Both ways share their corrections, so the second gets fewer cases.
        usual = [case for case in valid if case.is_usual]
        found["dataframes"][zone] = engine.answers(zone, usual, expected[zone], engine.through_dataframes)
    found["queries"] = {
        query: whole_result(engine.spark.sql(sail.query(engine.spark, query))) for query in expressions.QUERIES
    }
    (folder / "sail").write_bytes(pickle.dumps(found))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
