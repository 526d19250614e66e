"""The tables that a SQL query reads, and where its text names them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlglot import exp

from medallion_assets.analysis.sql.syntax import ParsedQuery


@dataclass(frozen=True)
class TableName:
    """A table's name in a query, such as `sales.orders`: its `parts`, and its `start` and `end` in the text."""

    parts: list[str]
    start: int
    end: int
    # Whether an alias can be written right after the name: the table has neither an alias nor a TABLESAMPLE.
    can_take_alias: bool


def only_reads(query: ParsedQuery) -> bool:
    """Whether the statement is a query, and has no INSERT, SELECT INTO or other change within it."""
    return isinstance(query.tree, exp.Query | exp.Values) and not query.tree.find(exp.DML, exp.Into)


def table_names(query: ParsedQuery) -> list[TableName]:
    """Return each read of a table, in the order of the text. Reads of the query's own CTEs are left out."""
    cte_reads = set()
    for scope in query.scopes:
        ctes = {name.lower() for name in scope.cte_sources}
        cte_reads |= {id(table) for table in scope.tables if not table.db and table.name.lower() in ctes}
    names = [
        TableName(
            parts=[part.name for part in table.parts],
            start=table.parts[0].meta["start"],
            end=table.parts[-1].meta["end"] + 1,
            can_take_alias=not table.alias and not table.args.get("sample"),
        )
        for table in query.tree.find_all(exp.Table)
        if isinstance(table.this, exp.Identifier | exp.Dot) and id(table) not in cte_reads
    ]
    return sorted(names, key=lambda name: name.start)


def schema_prefixes(query: ParsedQuery, tables: Sequence[TableName]) -> Iterator[tuple[int, int]]:
    """Yield the start and end of what stands before the table in a column's name: `sales.` in `sales.orders.id`."""
    qualified = {tuple(part.lower() for part in table.parts[-2:]) for table in tables}
    for column in query.tree.find_all(exp.Column):
        if len(column.parts) > 2 and (column.db.lower(), column.table.lower()) in qualified:
            yield column.parts[0].meta["start"], column.parts[-2].meta["start"]
