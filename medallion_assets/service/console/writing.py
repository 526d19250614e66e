"""What the statements that write a table share: which tables they may write, and the casts of their rows."""

from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.catalog.decisions import is_fixes_table
from medallion_assets.catalog.quarantine import is_quarantine
from medallion_assets.catalog.rule_history import RULE_RESULTS
from medallion_assets.model.errors import Refused
from medallion_quality import sail
from medallion_quality.spelling import identifier
from medallion_resources.delta.layout.names import split_catalog
from medallion_resources.delta.table_version import TableVersion


def require_not_kept_by_pipeline(
    name: str, table: TableVersion | None, remedy: str = "Change its pipeline or its sources instead."
) -> None:
    """Raise `Refused` for a table that a pipeline keeps, for its quarantine and its fixes, and for the rule history."""
    if split_catalog(name)[1] == RULE_RESULTS or (
        table and (table.update or is_quarantine(table) or is_fixes_table(table))
    ):
        raise Refused(f"is kept by a pipeline, and this would corrupt its progress. {remedy}")


def cast_to_schema(query: DataFrame, names: Sequence[str], schema: T.StructType) -> DataFrame:
    """The query's rows in a table's schema. Its columns become `names` by position, and any other column is NULL.

    The casts are ANSI casts, which fail on a value that does not convert.
    """
    if len(query.columns) != len(names) or len(set(names)) < len(names):
        raise Refused(f"takes {len(set(names))} columns here ({', '.join(names)}), and was given {len(query.columns)}.")
    given = query.toDF(*names)
    columns = [
        (F.col(identifier(f.name)) if f.name in names else F.lit(None)).cast(f.dataType).alias(f.name) for f in schema
    ]
    with sail.transforming(query.sparkSession, [given]) as corrected:
        return corrected(given.select(*columns))
