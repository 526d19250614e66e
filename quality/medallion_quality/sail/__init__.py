"""Users' SQL and DataFrames on Sail: corrected so that they give Spark's answer, or refused.

On any other engine, these functions return what they are given. `functions.py` lists what is known to agree.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructField, StructType

from medallion_quality.errors import DefinitionError
from medallion_quality.spelling import identifier, type_name


def is_sail(spark: SparkSession) -> bool:
    """Whether the engine is Sail, which has no master. It is asked once for each session."""
    if "_medallion_is_sail" not in vars(spark):
        vars(spark)["_medallion_is_sail"] = spark.conf.get("spark.master", None) is None
    return bool(vars(spark)["_medallion_is_sail"])


def query(spark: SparkSession, text: str) -> str:
    """The text to run for a user's query."""
    if not is_sail(spark):
        return text
    from medallion_quality.sail import sql  # sqlglot is slow to import.

    return sql.corrected(text, lambda asked: spark.sql(asked).schema, _zone(spark))


def expression(frame: DataFrame, text: str) -> Column:
    """A user's expression on the frame's columns."""
    return Expressions(frame).corrected(text)


def row_like(frame: DataFrame) -> DataFrame:
    """One row of the frame's columns, on which an expression is analysed much sooner than on the frame's own plan."""
    fields = [f"CAST(NULL AS {type_name(f.dataType)}) AS {identifier(f.name)}" for f in frame.schema]
    return frame.sparkSession.range(1).selectExpr(*fields)


def _zone(spark: SparkSession) -> str:
    return str(spark.conf.get("spark.sql.session.timeZone"))


class Expressions:
    """Corrects expressions on one frame, whose columns it looks up only once."""

    def __init__(self, frame: DataFrame) -> None:
        self._frame = frame

    def corrected(self, text: str) -> Column:
        if not is_sail(self._frame.sparkSession):
            return F.expr(text)
        from medallion_quality.sail import sql

        try:
            return F.expr(sql.corrected(text, self._analyse, self._zone))
        except DefinitionError as error:
            raise DefinitionError(f"{error}\n  {text}") from None

    def _analyse(self, asked: str) -> StructType:
        return StructType([self._columns[asked]]) if asked in self._columns else self._row.selectExpr(asked).schema

    @cached_property
    def _columns(self) -> dict[str, StructField]:
        """By each way in which they are asked for."""
        schema = self._frame.schema
        quoted = {f"({identifier(field.name)})": field for field in schema}
        return quoted | {f"({field.name})": field for field in schema if field.name.isidentifier()}

    @cached_property
    def _zone(self) -> str:
        return _zone(self._frame.sparkSession)

    @cached_property
    def _row(self) -> DataFrame:
        return row_like(self._frame)


@contextlib.contextmanager
def transforming(spark: SparkSession, inputs: Sequence[DataFrame]) -> Iterator[Callable[[DataFrame], DataFrame]]:
    """Surrounds a user's function, to correct its actions. It gives what corrects the frames that it has made."""
    if not is_sail(spark):
        yield lambda frame: frame
        return
    from pyspark.sql.connect.dataframe import DataFrame as ConnectFrame
    from pyspark.sql.connect.plan import CachedRelation

    from medallion_quality.sail.connect import Corrector

    session: Any = spark
    corrector = Corrector(session.client, {vars(frame)["_plan"]._plan_id for frame in inputs}, _zone(spark))

    def corrected(frame: DataFrame) -> DataFrame:
        relation = vars(frame)["_plan"].plan(session.client)
        before = relation.SerializeToString()
        corrector.correct(relation)
        return frame if relation.SerializeToString() == before else ConnectFrame(CachedRelation(relation), session)

    session.client._session_hooks.append(corrector)
    try:
        yield corrected
    finally:
        session.client._session_hooks.remove(corrector)
