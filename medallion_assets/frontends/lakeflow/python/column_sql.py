"""Turns a PySpark Column into SQL text: `F.col("n") > 0` becomes `n > 0`.

Expectations and the clauses of a change flow are kept as SQL, but a Lakeflow file may give them as Columns. While a
project is loaded its Columns are Spark Connect's, whose expression trees can be read without a session.
"""

from pyspark.sql import Column

from medallion_assets.analysis.sql.tokens import Tokens
from medallion_assets.frontends.lakeflow.project import databricks_only
from medallion_assets.frontends.lakeflow.sql.json_paths import without_json_paths
from medallion_assets.model.source_location import SourceLocation
from medallion_quality.connect_columns import column_as_sql
from medallion_quality.errors import DefinitionError


def sql_of(given: object, what: str) -> str:
    """Return `given` as SQL text. It may be text already, or a Column. `what` names it in an error message."""
    if isinstance(given, str):
        return given
    if not isinstance(given, Column):
        raise DefinitionError(f"{what} takes SQL text or a Column, and got {given!r}.")
    return column_as_sql(given, what)


def condition_of(given: object, what: str, source_location: SourceLocation) -> str:
    """Return a condition as SQL that open-source Spark can run.

    Databricks' JSON paths, such as `payload:id`, are rewritten. Functions that only Databricks has are refused.
    """
    sql = sql_of(given, what)
    databricks_only.require_none(sql)
    return without_json_paths(Tokens.of(sql, source_location))
