"""The columns of a printed plan: which columns each step defines, what they are made of, and which it groups by.

This module knows how Spark and Sail print a step's expressions. Spark prints a column as `name#12`, and Sail as `#12`
or by the text of its expression. Text that cannot be taken apart gives no columns, so nothing is concluded from it.
"""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from medallion_assets.analysis.plan_tree import PlanNode

_BRACKET_OR_SEPARATOR = re.compile(r"[(\[]|[)\]]|\bCASE\b|\bEND\b|, | AS ")
_COLUMN_REFERENCE = re.compile(r"[\w.]*(#\d+)L?")
_ID_AT_END = re.compile(r"(#\d+)l?$")
_STRUCT_FIELD = re.compile(r"(.+#\d+)(\.\w+|\[\w+\])|get_field\((\S+), Utf8\(\"\w+\"\)\)")


@dataclass(frozen=True)
class PlanColumn:
    """A column at some step of a plan. Two columns with the same `formula` have the same values.

    `sources` are the positions of the input's columns that it is made of, and None for anything else that it uses.
    If it `has_one_spelling`, values that group together are known to be identical. 'oslo' and 'OSLO' under a collation
    are not, so a function of such a grouping key could tell apart the rows of one group.
    """

    formula: str
    sources: frozenset[int | None]
    has_one_spelling: bool = field(default=False, compare=False)

    @classmethod
    def of_input(cls, position: int, has_one_spelling: bool = False) -> "PlanColumn":
        """The input's own column at this position."""
        return cls(f"<{position}>", frozenset([position]), has_one_spelling)


@dataclass(frozen=True)
class Scope:
    """The known `columns` that a step gives to the step above it, by their names in the plan."""

    columns: Mapping[str, PlanColumn]
    # Whether the rows have been grouped. `columns` then has only the keys, and only what is made of keys is a key.
    is_grouped: bool = False
    # Whether the next step names an aggregate or a window by its text, such as `sum(#3)`. That looks like a function
    # of the column #3, and must not be taken for one.
    has_bare_aggregates: bool = False
    # The names of all the step's columns in order, if the step lists them.
    listed: Sequence[str] = ()

    def resolve(self, expression: str) -> PlanColumn | None:
        """Return the column that an expression gives. After a grouping, that is None unless it is made of keys."""
        if column := self._named(expression):
            return column
        is_field = self._is_field_of_known_struct(expression)
        if self.has_bare_aggregates and not is_field:
            return None
        by_id = {found[1]: column for name, column in self.columns.items() if (found := _ID_AT_END.search(name))}
        used_ids = _COLUMN_REFERENCE.findall(expression)
        if self.is_grouped:
            if not used_ids or not set(used_ids) <= by_id.keys():
                return None
            if not is_field and not all(by_id[used].has_one_spelling for used in used_ids):
                return None
        parts = {used: by_id.get(used) or PlanColumn(used, frozenset([None])) for used in used_ids}
        formula = _COLUMN_REFERENCE.sub(lambda found: parts[found[1]].formula, expression)
        sources = frozenset(source for part in parts.values() for source in part.sources)
        # A digest, because a formula can double in length with each step.
        return PlanColumn(hashlib.sha256(formula.encode()).hexdigest()[:24], sources or frozenset([None]))

    def _named(self, expression: str) -> PlanColumn | None:
        """The column, if the expression is just its name. Sail may put a view's name before that."""
        name = _normalised(expression)
        return self.columns.get(name) or self.columns.get(re.sub(r"^\w+\.", "", name))

    def _is_field_of_known_struct(self, expression: str) -> bool:
        found = _STRUCT_FIELD.fullmatch(expression)
        return found is not None and self._named(found[1] or found[3]) is not None


def projected_names(projection: PlanNode) -> list[str]:
    """Return the names in the plan of the columns that a projection gives."""
    return [_name_and_expression(item)[0] for item in projected_items(projection)]


def defined_columns(node: PlanNode) -> list[tuple[str, str]]:
    """Return the name and the expression of each column, if the step lists all that it gives."""
    if node.name in ("Project", "Projection"):
        return [*map(_name_and_expression, projected_items(node))]
    lists = lists_in(node.text) if node.text.startswith("Aggregate [") else []  # Spark: [keys], [results]
    return [*map(_name_and_expression, lists[1])] if len(lists) > 1 else []


def listed_names(node: PlanNode) -> list[str]:
    """Return the names in the first list of the step's text."""
    return _first_list_in(node.text)


def after_projection(node: PlanNode, scope: Scope) -> Scope | None:
    """Return the columns that the step makes of those in `scope`, or None if the step is no projection."""
    if node.name not in ("Project", "Projection"):
        return None
    return _project(scope, projected_items(node))


def after_explode(node: PlanNode, scope: Scope) -> Scope | None:
    """Return the columns that keep their values through an explode or an unpivot, or None for any other step."""
    if node.name in ("Generate", "Expand"):
        return Scope(scope.columns)
    if node.name == "Unnest":
        unnested = set(re.findall(r"#\d+", node.text))  # Sail gives the elements of an array the name of that array.
        return Scope({name: column for name, column in scope.columns.items() if name not in unnested})
    return None


def after_grouping(node: PlanNode, scope: Scope) -> Scope | None:
    """Return the keys that are left after an aggregate, a window or a de-duplication, or None for any other step."""
    lists = [*lists_in(node.text), [], []]
    first_list, second_list = lists[:2]
    match node.name:
        case "Aggregate" if node.text.startswith("Aggregate:"):  # Sail: groupBy=[[keys]], aggr=[[…]]
            named = {}
            for item in inner_list(first_list):
                for key in _resolve_items(scope, [item]).values():
                    named[_sails_name(item)] = key
            return Scope(named, is_grouped=True, has_bare_aggregates=True)
        case "Aggregate":  # Spark: [keys], [results]
            keys = Scope(_resolve_items(scope, first_list), is_grouped=True, has_bare_aggregates=True)
            return Scope(_project(keys, second_list).columns, is_grouped=True)
        case "Window":  # Spark: [functions], [partitions], [order]. With no partitions, the order comes second.
            partitions = [item for item in second_list if " NULLS " not in item]
            return Scope(_shared_keys(scope, [partitions]), is_grouped=True)
        case "WindowAggr":  # Sail: windowExpr=[[function PARTITION BY [partitions] …, …]]
            windows = [_first_list_in(window.partition(" PARTITION BY ")[2]) for window in inner_list(first_list)]
            return Scope(_shared_keys(scope, windows), is_grouped=True, has_bare_aggregates=True)
        case "Deduplicate":  # Spark: [keys]
            return Scope(_shared_keys(scope, [first_list]), is_grouped=True)
        case "DistinctOn":  # Sail: on_expr=[[keys]], …
            return Scope(_shared_keys(scope, [inner_list(first_list)]), is_grouped=True)
        case "Distinct":
            return replace(scope, is_grouped=True, listed=())
    return None


def projected_items(node: PlanNode) -> list[str]:
    if node.name == "Projection":  # Sail puts no brackets around this list.
        return _items_in(node.text.partition(": ")[2])
    return _first_list_in(node.text)


def _project(scope: Scope, items: Sequence[str]) -> Scope:
    defined = [_name_and_expression(item) for item in items]
    names = [name for name, _ in defined]
    resolved = {name: scope.resolve(expression) for name, expression in defined if expression}
    columns = {name: column for name, column in resolved.items() if column}
    has_names_without_id = any(not _ID_AT_END.search(name) for name in names)
    return Scope(columns, scope.is_grouped, has_bare_aggregates=has_names_without_id, listed=names)


def _resolve_items(scope: Scope, items: Iterable[str]) -> dict[str, PlanColumn]:
    """The columns that a step groups by, by their names. A rollup gives none: its totals span several groups."""
    defined = [_name_and_expression(item) for item in items if not re.match("ROLLUP|CUBE|GROUPING SETS", item)]
    return {name: column for name, expression in defined if expression and (column := scope.resolve(expression))}


def _shared_keys(scope: Scope, partitionings: Sequence[Sequence[str]]) -> dict[str, PlanColumn]:
    """The columns that are in every one of these lists of expressions, under all the names that they have."""
    if not partitionings:
        return {}
    resolved = [_resolve_items(scope, items) for items in partitionings]
    shared = set.intersection(*[{column.formula for column in columns.values()} for columns in resolved])
    by_name = {name: column for columns in (*resolved, scope.columns) for name, column in columns.items()}
    return {name: column for name, column in by_name.items() if column.formula in shared}


def _name_and_expression(item: str) -> tuple[str, str]:
    """Split `expression AS name`. The expression is empty if it is not certain where the name starts."""
    expression, *aliases = split(item, " AS ") or [""]
    name = aliases[-1] if aliases else re.sub(r"^\w+\.(?=#\d+$)", "", item)
    if "#" in "".join(aliases[:-1]):
        expression = ""
    return _normalised(name), expression


def _sails_name(expression: str) -> str:
    """What Sail calls a grouping expression that has no name of its own: its text, without the casts."""
    while cast := re.search(r"\b(TRY_)?CAST\(", expression):
        rest = expression[cast.end() :]
        ends = (end for end, character in enumerate(rest) if character == ")" and split(rest[:end], " AS "))
        if (end := next(ends, None)) is None:
            break
        expression = expression[: cast.start()] + split(rest[:end], " AS ")[0] + rest[end + 1 :]
    return _name_and_expression(expression)[0]


def _normalised(name: str) -> str:
    return name.lower().replace(", ", ",")


def lists_in(text: str) -> list[list[str]]:
    """The items of each outermost list in square brackets. There are none if the brackets do not match."""
    lists, depth, start = [], 0, 0
    for bracket in re.finditer(r"[\[\]]", text):
        depth += 1 if bracket[0] == "[" else -1
        if bracket[0] == "[" and depth == 1:
            start = bracket.end()
        elif depth == 0:
            lists.append(_items_in(text[start : bracket.start()]))
    return lists if depth == 0 else []


def _first_list_in(text: str) -> list[str]:
    return next(iter(lists_in(text)), [])


def inner_list(items: Sequence[str]) -> list[str]:
    """Sail puts its lists in two pairs of brackets. Given the one item of the outer list, return the inner items."""
    return _first_list_in(items[0]) if items else []


def _items_in(text: str) -> list[str]:
    return split(text, ", ") if text else []


def split(text: str, separator: str) -> list[str]:
    """The parts between separators that are in no bracket. There are none if the brackets do not match."""
    parts, depth, start = [], 0, 0
    for token in _BRACKET_OR_SEPARATOR.finditer(text):
        if token[0] in ("(", "[", "CASE"):
            depth += 1
        elif token[0] in (")", "]", "END"):
            depth -= 1
        elif token[0] == separator and depth == 0:
            parts.append(text[start : token.start()])
            start = token.end()
        if depth < 0:
            return []
    return [*parts, text[start:]] if depth == 0 else []
