"""Which of a query's columns are stored under another name, because Delta would need column mapping for them.

Lakeflow gives a table with a column such as `Order Id` column mapping, which delta-rs cannot write. A table with
`cleans_names` stores that column as `order_id` instead, and the tables that read it get it back as `Order Id`.
"""

from collections.abc import Sequence

from medallion_assets.model.tables import Table
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.sources.column_names import names_without_column_mapping


def stored_names(table: Table, columns: Sequence[str], stored: TableVersion | None) -> dict[str, str]:
    """Return the name to store for each column that needs another.

    A name stays if the user has declared it, in a contract or as a partition column, or if the table already has it.
    """
    if not table.cleans_names or table.contract:
        return {}
    stored_columns = stored.schema.names if stored else []
    return names_without_column_mapping(columns, keep={*table.partition_by, *stored_columns})
