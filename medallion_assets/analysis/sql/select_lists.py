"""Questions about a query's select lists: the items between each SELECT and its FROM."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlglot import exp

from medallion_assets.analysis.sql.syntax import ParsedQuery, reads, relations, start


@dataclass(frozen=True)
class SelectList:
    """Where a select list is in the query's text: between the offsets of its SELECT and its FROM.

    `plain_columns` are the offsets of the names in those items that are a column and nothing more.
    """

    start: int
    end: int
    plain_columns: set[int]


def select_lists_reading(query: ParsedQuery, tables: Collection[str]) -> list[SelectList]:
    """Return the list of each SELECT that reads one of these tables, directly or in a subquery of its FROM."""
    return [
        SelectList(
            start=start(select),
            end=start(select.args["from_"]),
            plain_columns={start(item.this) for item in select.expressions if isinstance(item, exp.Column)},
        )
        for select in query.selects
        if any(reads(relation, tables) for relation in relations(select))
    ]


def has_select_distinct_star(query: ParsedQuery) -> bool:
    return any(select.args.get("distinct") and select.is_star for select in query.selects)


def only_filters_a_table(query: ParsedQuery) -> bool:
    """Whether the query is one SELECT from one table, with no other clause than WHERE and no renamed columns."""
    select = query.tree
    clauses = {name for name, value in select.args.items() if value}
    if not isinstance(select, exp.Select) or not clauses <= {"expressions", "from_", "where"}:
        return False
    table = select.args["from_"].this
    return isinstance(table, exp.Table) and not table.args.get("pivots") and not table.alias_column_names


def returns_column_of(query: ParsedQuery, relation: str, column: str) -> bool:
    """Whether the query returns the column `relation.column` of its FROM clause, under the name `column`.

    Both names are in lower case. It is so for `e` and `city` in `SELECT e.city FROM events e`, and also if the list has
    `city`, `e.*` or `*` instead.
    """
    select = query.tree
    if not isinstance(select, exp.Select) or not select.args.get("from_"):
        return False
    if relation not in {each.alias_or_name.lower() for each in relations(select)}:
        return False
    if relation in {item.alias_or_name.lower() for item in select.expressions}:
        return False  # The result has a column of that name too, which may be a struct.
    if any(isinstance(item, exp.Star) for item in select.expressions):
        return True
    listed = {(item.table.lower(), item.name.lower()) for item in select.expressions if isinstance(item, exp.Column)}
    return bool(listed & {(relation, column), ("", column), (relation, "*")})
