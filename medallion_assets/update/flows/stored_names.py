"""Column names that Delta allows only with column mapping, such as `Order Id` and `count(1)`.

Lakeflow gives such a table column mapping, which delta-rs cannot write. A table that `cleans_names` stores them as
bronze would instead, and the tables that read it get them back as they were.
"""

import re
from collections.abc import Sequence

from medallion_assets.model.tables import Table
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.sources.column_names import clean_name

_NOT_ALLOWED = re.compile(r"[ ,;{}()\n\t=]")


def stored_names(table: Table, columns: Sequence[str], stored: TableVersion | None) -> dict[str, str]:
    """The name to store for each column that needs one. A name that is declared, or stored already, stays."""
    if not table.cleans_names or table.contract:
        return {}
    kept = {*table.partition_by, *(stored.schema.names if stored else ())}
    taken, renamed = {name.lower() for name in columns}, {}
    for name in columns:
        cleaned = clean_name(name)
        if _NOT_ALLOWED.search(name) and name not in kept and cleaned and cleaned not in taken:
            renamed[name] = cleaned
            taken.add(cleaned)
    return renamed
