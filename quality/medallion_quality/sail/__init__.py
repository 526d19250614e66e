"""Users' SQL and DataFrames on Sail: corrected so that they give Spark's answer, or refused.

On any other engine, these functions return what they are given. `functions.py` lists what is known to agree.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from medallion_quality import shortcuts
from medallion_quality.errors import DefinitionError
from medallion_quality.rules import ColumnRule, Expectation
from medallion_quality.spelling import identifier, type_name


def is_sail(spark: SparkSession) -> bool:
    """The engine is asked once for each session."""
    if "_medallion_is_sail" not in vars(spark):
        vars(spark)["_medallion_is_sail"] = not shortcuts.apply_on(spark)
    return bool(vars(spark)["_medallion_is_sail"])


def query(spark: SparkSession, text: str) -> str:
    """The text to run for a user's query."""
    if not is_sail(spark):
        return text
    from medallion_quality.sail import sql  # sqlglot is slow to import.

    return sql.corrected(text, lambda asked: spark.sql(asked).schema)


def expression(frame: DataFrame, text: str) -> Column:
    """A user's expression on the frame's columns."""
    if not is_sail(frame.sparkSession):
        return F.expr(text)
    from medallion_quality.sail import sql

    # A row of the same columns is analysed much sooner than the frame's own plan.
    fields = [f"CAST(NULL AS {type_name(f.dataType)}) AS {identifier(f.name)}" for f in frame.schema]
    row = frame.sparkSession.range(1).selectExpr(*fields)
    columns = {f"({identifier(field.name)})": field for field in frame.schema}
    columns |= {f"({field.name})": field for field in frame.schema if field.name.isidentifier()}

    def analyse(asked: str) -> StructType:
        return StructType([columns[asked]]) if asked in columns else row.selectExpr(asked).schema

    try:
        return F.expr(sql.corrected(text, analyse))
    except DefinitionError as error:
        raise DefinitionError(f"{error}\n  {text}") from None


def condition(frame: DataFrame, rule: Expectation) -> Column:
    """A rule's condition. A contract's are our own SQL, but for the values and patterns that its checks hold."""
    if isinstance(rule, ColumnRule) and rule.kind != "value":
        return F.expr(rule.condition)
    return expression(frame, rule.condition)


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
    corrector = Corrector(session.client, {vars(frame)["_plan"]._plan_id for frame in inputs})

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
