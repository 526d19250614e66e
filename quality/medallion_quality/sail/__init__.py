"""Making users' SQL and DataFrames give Spark's answer on Sail, or refusing them.

Sail is an engine that runs Spark's API without a JVM, and some of its functions give other results than Spark's. Each
call in a user's query is therefore left alone if it is known to agree, rewritten if it can be corrected, and refused
otherwise. functions.py lists which is which, and calls.py defines a correction. sql.py applies corrections to SQL text,
and connect.py to DataFrames.

On any other engine, the functions here change nothing.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructField, StructType

from medallion_quality.errors import DefinitionError
from medallion_quality.spelling import identifier, type_name


def is_sail(spark: SparkSession) -> bool:
    """Whether the session's engine is Sail, which has no `spark.master`. The answer is cached on the session."""
    if "_medallion_is_sail" not in vars(spark):
        vars(spark)["_medallion_is_sail"] = spark.conf.get("spark.master", None) is None
    return bool(vars(spark)["_medallion_is_sail"])


def query(spark: SparkSession, text: str) -> str:
    """The SQL to run for a user's query: on Sail, the corrected query."""
    if not is_sail(spark):
        return text
    from medallion_quality.sail import sql  # sqlglot is slow to import.

    return sql.corrected(text, lambda sql_text: spark.sql(sql_text).schema, _session_zone(spark))


def expression(frame: DataFrame, text: str) -> Column:
    """A user's SQL expression on the frame's columns, as a Column that is corrected for Sail."""
    return Expressions(frame).corrected(text)


def row_like(frame: DataFrame) -> DataFrame:
    """A frame of one row with the same columns. The engine analyses an expression on it faster than on a long plan."""
    fields = [f"CAST(NULL AS {type_name(f.dataType)}) AS {identifier(f.name)}" for f in frame.schema]
    return frame.sparkSession.range(1).selectExpr(*fields)


def _session_zone(spark: SparkSession) -> str:
    return str(spark.conf.get("spark.sql.session.timeZone"))


class Expressions:
    """Corrects several SQL expressions on one frame, and asks the engine for the frame's schema only once."""

    def __init__(self, frame: DataFrame) -> None:
        self._frame = frame

    def corrected(self, text: str) -> Column:
        if not is_sail(self._frame.sparkSession):
            return F.expr(text)
        from medallion_quality.sail import sql

        try:
            return F.expr(sql.corrected(text, self._analyse, self._session_zone))
        except DefinitionError as error:
            raise DefinitionError(f"{error}\n  {text}") from None

    def _analyse(self, sql_text: str) -> StructType:
        """The schema of an expression's result. For a plain column it is known without asking the engine."""
        return (
            StructType([self._columns[sql_text]])
            if sql_text in self._columns
            else self._row.selectExpr(sql_text).schema
        )

    @cached_property
    def _columns(self) -> dict[str, StructField]:
        """Each column by the SQL with which sql.py asks for its type: its name in parentheses, quoted or not."""
        schema = self._frame.schema
        quoted = {f"({identifier(field.name)})": field for field in schema}
        return quoted | {f"({field.name})": field for field in schema if field.name.isidentifier()}

    @cached_property
    def _session_zone(self) -> str:
        return _session_zone(self._frame.sparkSession)

    @cached_property
    def _row(self) -> DataFrame:
        return row_like(self._frame)


@contextlib.contextmanager
def transforming(spark: SparkSession, inputs: Sequence[DataFrame]) -> Iterator[Callable[[DataFrame], DataFrame]]:
    """A context in which to run a user's transform function, which was given the frames `inputs`.

    Actions that the function runs inside the context, such as `first()`, are corrected for Sail. The context yields a
    function that corrects a DataFrame that the transform has built.
    """
    if not is_sail(spark):
        yield lambda frame: frame
        return
    from medallion_quality import connect_internals  # Spark Connect is slow to import.
    from medallion_quality.sail.connect import Corrector

    corrector = Corrector(spark, {connect_internals.plan_id(frame) for frame in inputs}, _session_zone(spark))

    def corrected(frame: DataFrame) -> DataFrame:
        relation = connect_internals.relation_of(spark, frame)
        before = relation.SerializeToString()
        corrector.correct(relation)
        return frame if relation.SerializeToString() == before else connect_internals.frame_of(spark, relation)

    with connect_internals.hooked(spark, corrector):
        yield corrected
