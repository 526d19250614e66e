"""Following columns up through a query's plan, from its inputs to its result.

A column's *sources* are the input columns whose values go into it. Columns that only choose, match or order rows are
not among them. A step that is not known here makes each of its columns from all that it reads.
"""

from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import DataFrame

from medallion_assets.analysis.column_sources.scope import ID_AT_END, InputColumn, Scope, Sources, all_of
from medallion_assets.analysis.plan_columns import inner_list, lists_in, projected_items, split
from medallion_assets.analysis.plan_tree import PlanNode, PrintedPlan, mark

# The steps that give the columns of their last child as they are.
_KEEP_COLUMNS = """Filter SubqueryAlias Subquery View WithCTE CTERelationDef ResolvedHint Sort SortWithinPartitions
    Repartition RepartitionByExpression ExplicitRepartition RebalancePartitions CollectMetrics Deduplicate Distinct
    Limit GlobalLimit LocalLimit Offset Tail Sample EventTimeWatermark""".split()


def as_input(frame: DataFrame, position: int) -> DataFrame:
    """The frame, marked as the input with this position of a query that `sources_of_columns` is to be asked about."""
    return mark(frame.toDF(*frame.columns), followed=True, input=position)


def sources_of_columns(result: DataFrame, input_widths: Sequence[int]) -> list[Sources]:
    """The sources of each column of a query's result. `input_widths` has the number of columns of each input."""
    root = PrintedPlan(result).root
    scope = _Follower(input_widths).scope_of(root, Scope(is_complete=True))
    if scope.is_complete and len(scope.columns) == len(result.columns):
        return [sources for _, sources in scope.columns]
    return [scope.all_sources] * len(result.columns)


class _Follower:
    """Works out the columns of each step of one plan."""

    def __init__(self, input_widths: Sequence[int]) -> None:
        self._inputs = [[InputColumn(n, column) for column in range(width)] for n, width in enumerate(input_widths)]
        self._everything = Scope(others=frozenset(column for columns in self._inputs for column in columns))
        self._ctes: dict[str, Scope] = {}

    def scope_of(self, node: PlanNode, outer: Scope) -> Scope:
        """The columns that a step gives. If it is in a subquery, `outer` has those of the query around it."""
        if node.mark and node.mark.input is not None:
            return self._of_input(node, node.mark.input)
        if node.read_cte:
            return _renamed(self._ctes.get(node.read_cte, self._everything), [*lists_in(node.text), []][0])
        if not node.children:
            return Scope()
        if node.name == "WithCTE":
            return [self.scope_of(child, outer) for child in node.children][-1]
        if node.name in ("Union", "Intersect", "Except"):
            scopes = [self.scope_of(child, outer) for child in node.children]
            return scopes[0] if node.name == "Except" else _by_position(scopes)
        if node.join_kind and len(node.children) > 1:
            left = self.scope_of(node.children[-2], outer)
            return _joined(node, left, self.scope_of(node.children[-1], outer + left))

        below = self.scope_of(node.children[-1], outer)
        if node.name in _KEEP_COLUMNS:
            if node.defined_cte:
                self._ctes[node.defined_cte] = below
            return below
        subqueries = [self.scope_of(child, outer + below) for child in node.children[:-1]]
        if node.is_lateral_join:
            return sum(subqueries, below)
        of_subqueries = all_of(each.all_sources for each in subqueries)
        return _made_by(node, below, outer, of_subqueries) or Scope(others=below.all_sources | of_subqueries)

    def _of_input(self, node: PlanNode, position: int) -> Scope:
        columns = self._inputs[position]
        names = [name for name, _ in _definitions(projected_items(node.children[-1]))]
        if len(names) != len(columns):
            return Scope(others=frozenset(columns))
        return Scope([(name, frozenset([column])) for name, column in zip(names, columns, strict=True)], True)


def _made_by(node: PlanNode, below: Scope, outer: Scope, of_subqueries: Sources) -> Scope | None:
    """The columns that a step computes from those `below` it, or None if its text is not understood."""
    in_sight = below + outer

    def defined(items: Sequence[str]) -> Scope:
        columns = [(name, in_sight.sources_of(sql, of_subqueries)) for name, sql in _definitions(items)]
        return Scope(columns, is_complete=True)

    lists = lists_in(node.text)
    match node.name:
        case "Projection" if items := projected_items(node):
            return defined(items)
        case "Project" if items := projected_items(node):
            return defined(_rejoined(items))
        case "Aggregate" if node.text.startswith("Aggregate [") and lists:  # Spark: [keys] if any, [results]
            return defined(_rejoined(lists[:2][-1]))
        case "Aggregate" | "WindowAggr" if node.text.startswith(f"{node.name}:"):
            # On Sail, the step above repeats the text of each aggregate, and so names the columns below.
            return replace(below, is_complete=False)
        case "Unnest":  # Sail gives the elements of an array the name of that array.
            return below if node.text.endswith("structs[]") else replace(below, is_complete=False)
        case "DistinctOn" if len(lists) > 1:  # Sail: [[keys]], [[results]], [[order]]
            return defined(inner_list(lists[1]))
        case "Window" if lists and lists[0]:  # Spark: [functions], [partitions], [order]
            return below + defined(lists[0])
        case "Generate" if lists:  # Spark: function, …, [results]
            sources = in_sight.sources_of(node.text.rpartition(", [")[0])
            return below + Scope([(name, sources) for name in lists[-1]], is_complete=True)
        case "Expand" if len(lists) == 2:  # Spark: [[values of one row], [of the next], …], [results]
            rows = [[("", in_sight.sources_of(value)) for value in inner_list([row])] for row in lists[0]]
            return _renamed(_by_position([Scope(row, True) for row in rows]), lists[1]) if all(rows) else None
    return None


def _rejoined(items: Sequence[str]) -> list[str]:
    """Spark's items, each of which ends with an id. It prints texts without quotes, so their commas have split some."""
    rejoined, pieces = [], []
    for item in items:
        pieces.append(item)
        if ID_AT_END.search(item):
            rejoined.append(", ".join(pieces))
            pieces = []
    return rejoined


def _definitions(items: Sequence[str]) -> list[tuple[str, str]]:
    """The name and the expression of each item of a list, which is `expression AS name` or else a column."""
    definitions = []
    for item in items:
        *expression, name = split(item, " AS ") or [item]
        definitions.append((name, " AS ".join(expression) or item))
    return definitions


def _joined(join: PlanNode, left: Scope, right: Scope) -> Scope:
    if join.text.startswith(("Join LeftSemi", "Join LeftAnti", "LeftSemi", "LeftAnti")):
        return left
    return right if join.text.startswith(("RightSemi", "RightAnti")) else left + right


def _by_position(scopes: Sequence[Scope]) -> Scope:
    """The columns of a union: each has the name that it has in the first scope, and its sources in all."""
    if not all(scope.is_complete and len(scope.columns) == len(scopes[0].columns) for scope in scopes):
        return Scope(others=all_of(scope.all_sources for scope in scopes))
    columns = []
    for position, (name, _) in enumerate(scopes[0].columns):
        columns.append((name, all_of(scope.columns[position][1] for scope in scopes)))
    return Scope(columns, is_complete=True)


def _renamed(scope: Scope, names: Sequence[str]) -> Scope:
    if not scope.is_complete or len(names) != len(scope.columns):
        return Scope(others=scope.all_sources)
    return Scope([(name, sources) for name, (_, sources) in zip(names, scope.columns, strict=True)], is_complete=True)
