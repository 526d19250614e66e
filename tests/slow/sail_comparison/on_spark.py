"""Spark's answer for each case. As a script, this stores them in the folder that it is given.

Many expressions go into one query. A query that fails is split until the expression, and then the rows, are found.
"""

import pickle
import sys
from pathlib import Path

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql.pandas.types import from_arrow_schema

from harness import DEEP
from medallion_resources.engines.engine import Engine
from sail_comparison import expressions, samples
from sail_comparison.answers import Answer, batches, plain, whole_result

BATCH = 60
ALL_ROWS = tuple(range(samples.ROWS))


class SparkAnswers:
    def __init__(self):
        settings = {
            "spark.master": "local[1]",
            "spark.sql.shuffle.partitions": "1",
            "spark.sql.adaptive.enabled": "false",
            # Compiling an expression takes much longer than interpreting it on so few rows.
            "spark.sql.codegen.wholeStage": "false",
            "spark.sql.codegen.factoryMode": "NO_CODEGEN",
            "spark.sql.subexpressionElimination.enabled": "false",
            "spark.sql.constraintPropagation.enabled": "false",
            "spark.python.sql.dataFrameDebugging.enabled": "false",
        }
        self.spark = Engine("spark", settings).spark
        self.spark.sparkContext.setLogLevel("OFF")
        # On rows that are part of the plan, Spark evaluates a select list without starting a job.
        schema = from_arrow_schema(samples.table().schema, prefer_timestamp_ntz=True)
        self.spark.createDataFrame(samples.table(), schema).createOrReplaceTempView("samples")
        self._register_try_eval()

    def _register_try_eval(self):
        """Spark's own TryEval, which try_add() is made of, gives NULL for a row on which its operand fails."""
        jvm = self.spark._jvm
        catalyst = jvm.org.apache.spark.sql.catalyst
        tag = jvm.scala.reflect.ClassTag.apply(jvm.java.lang.Class.forName(f"{catalyst._fqn}.expressions.TryEval"))
        builder = catalyst.analysis.FunctionRegistryBase.build("try_eval", jvm.scala.Option.empty(), tag)._2()
        registry = self.spark._jsparkSession.sessionState().functionRegistry()
        registry.createOrReplaceTempFunction("try_eval", builder, "scala_udf")

    def answers(self, zone, cases):
        self.spark.conf.set("spark.sql.session.timeZone", zone)
        found = {case.sql: Answer() for case in cases}
        for shape in ("row", "group", "window"):
            for batch in batches([case.sql for case in cases if case.shape == shape], BATCH):
                self._evaluate(shape, batch, ALL_ROWS, found)
        return found

    def _evaluate(self, shape, batch, rows, found):
        try:
            frame = self.spark.sql(_query(shape, batch, rows))
            table = frame.toArrow()
        except (PySparkException, Py4JJavaError, ValueError) as error:  # Some VOID types have no Arrow form.
            # An aggregate fails outside try_eval(), and so does an expression whose types do not fit.
            is_invalid = isinstance(error, AnalysisException)
            if len(batch) > 1:
                valid = self._with_fitting_types(shape, batch) if is_invalid else batch
                for part in batches(valid, len(batch) if len(valid) < len(batch) else -(-len(batch) // 6)):
                    self._evaluate(shape, part, rows, found)
            elif shape != "row" and not is_invalid and len(rows) == samples.ROWS:
                for part in batches(rows, samples.ROWS // 4):
                    self._evaluate(shape, batch, part, found)
            return
        ids = table[0].to_pylist()
        for sql, column, described in zip(batch, table.columns[1:], frame.schema.fields[1:], strict=True):
            answer = found[sql]
            answer.kind = described.dataType.elementType.simpleString()
            for row, value in zip(ids, plain(column), strict=True):
                if value is None:
                    answer.failed.add(row)
                else:
                    answer.values[row] = value[0]

    def _with_fitting_types(self, shape, batch):
        """The expressions that the analyser resolves. Asking it is much quicker than a query for each."""
        state = self.spark._jsparkSession.sessionState()
        try:
            plan = state.analyzer().execute(state.sqlParser().parsePlan(_query(shape, batch, ALL_ROWS)))
        except (PySparkException, Py4JJavaError):
            return batch
        items = plan.expressions().takeRight(len(batch))
        return [sql for n, sql in enumerate(batch) if items.apply(n).resolved()]


def _query(shape, batch, rows):
    items = [f"try_eval(array({sql})) AS c{n}" for n, sql in enumerate(batch)]
    key, grouping = (f"grp * {samples.GROUP_SIZE}", "GROUP BY grp") if shape == "group" else ("id", "")
    return f"SELECT {key}, {', '.join(items)} FROM samples WHERE id BETWEEN {rows[0]} AND {rows[-1]} {grouping}"


def main(folder):
    spark = SparkAnswers()
    found = {zone: spark.answers(zone, cases) for zone, cases in expressions.cases(DEEP).items()}
    queries = {query: whole_result(spark.spark.sql(query)) for query in expressions.QUERIES}
    (folder / "spark").write_bytes(pickle.dumps({"expressions": found, "queries": queries}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
