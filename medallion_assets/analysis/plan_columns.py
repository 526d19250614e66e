"""The columns of a printed plan: which each step defines, and what they are made of.

Spark prints a column as `name#12`, and Sail as `#12` or by the text of its expression. Text that cannot be taken apart
gives no columns, so that nothing is concluded from it.
"""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

_BRACKETS = re.compile(r"[(\[]|[)\]]|\bCASE\b|\bEND\b|, | AS ")
_REFERENCE = re.compile(r"[\w.]*(#\d+)L?")
_FIELD = re.compile(r"(.+#\d+)(\.\w+|\[\w+\])|get_field\((\S+), Utf8\(\"\w+\"\)\)")


@dataclass(frozen=True)
class PlanColumn:
    """A column. Two with the same `formula` have the same values.

    `sources` are the positions of the input's columns that it is made of, and None for anything else that it uses.
    If it `has_one_spelling`, values that group together are known to be identical. 'oslo' and 'OSLO' under a collation
    are not, so a function of such a grouping key could tell apart the rows of one group.
    """

    formula: str
    sources: frozenset[int | None]
    has_one_spelling: bool = field(default=False, compare=False)

    @classmethod
    def of_input(cls, position: int, has_one_spelling: bool = False) -> "PlanColumn":
        return cls(f"<{position}>", frozenset([position]), has_one_spelling)


@dataclass(frozen=True)
class Scope:
    """The columns that a step gives to the one above it, by their names.

    Unless it `is_closed`, it has others too. Where it `has_bare_aggregates`, the next step names an aggregate or a
    window by its text, which then looks like a function of its arguments.
    """

    columns: Mapping[str, PlanColumn]
    is_closed: bool = False
    has_bare_aggregates: bool = False

    def resolve(self, expression: str) -> PlanColumn | None:
        """The column that an expression gives, if it is made of this scope's columns alone."""
        if column := self.named(expression):
            return column
        if self.has_bare_aggregates and not self.field_of(expression):
            return None
        by_id = {found[1]: column for name, column in self.columns.items() if (found := re.search(r"(#\d+)l?$", name))}
        used = _REFERENCE.findall(expression)
        if self.is_closed and not (used and set(used) <= by_id.keys()):
            return None
        if self.is_closed and not self.field_of(expression) and not all(by_id[name].has_one_spelling for name in used):
            return None
        parts = {name: by_id.get(name) or PlanColumn(name, frozenset([None])) for name in used}
        formula = _REFERENCE.sub(lambda found: parts[found[1]].formula, expression)
        sources = frozenset(source for part in parts.values() for source in part.sources)
        # A digest, because a formula can double in length with each step.
        return PlanColumn(hashlib.sha256(formula.encode()).hexdigest()[:24], sources or frozenset([None]))

    def named(self, expression: str) -> PlanColumn | None:
        """The column that the expression just names. Sail may put a view's name before it."""
        name = _normal(expression)
        return self.columns.get(name) or self.columns.get(re.sub(r"^\w+\.", "", name))

    def field_of(self, expression: str) -> PlanColumn | None:
        """The struct of which the expression takes a field."""
        found = _FIELD.fullmatch(expression)
        return self.named(found[1] or found[3]) if found else None


def lists_in(text: str) -> list[list[str]]:
    """The items of each outermost list in square brackets."""
    lists, depth, start = [], 0, 0
    for bracket in re.finditer(r"[\[\]]", text):
        depth += 1 if bracket[0] == "[" else -1
        if bracket[0] == "[" and depth == 1:
            start = bracket.end()
        elif depth == 0:
            lists.append(items_in(text[start : bracket.start()]))
    return lists if depth == 0 else []


def items_in(text: str) -> list[str]:
    return _split(text, ", ") if text else []


def definition(item: str) -> tuple[str, str]:
    """The name that an item of a list is known by from there on, and its expression. That is empty if in doubt."""
    expression, *aliases = _split(item, " AS ") or [""]
    name = aliases[-1] if aliases else re.sub(r"^\w+\.(?=#\d+$)", "", item)
    return _normal(name), "" if "#" in "".join(aliases[:-1]) else expression


def sails_name(expression: str) -> str:
    """What Sail calls a grouping expression that has no name of its own: its text, without the casts."""
    while cast := re.search(r"\b(TRY_)?CAST\(", expression):
        rest = expression[cast.end() :]
        ends = (end for end, character in enumerate(rest) if character == ")" and _split(rest[:end], " AS "))
        if (end := next(ends, None)) is None:
            break
        expression = expression[: cast.start()] + _split(rest[:end], " AS ")[0] + rest[end + 1 :]
    return definition(expression)[0]


def _normal(name: str) -> str:
    return name.lower().replace(", ", ",")


def _split(text: str, separator: str) -> list[str]:
    """The parts between separators that are in no bracket. There are none if the brackets do not match."""
    parts, depth, start = [], 0, 0
    for token in _BRACKETS.finditer(text):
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
