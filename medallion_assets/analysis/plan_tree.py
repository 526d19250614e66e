"""A query's analysed plan as a tree of the lines that the engine prints, and the marks that name inputs in it."""

import re
from dataclasses import dataclass, field

from pyspark.sql import DataFrame

from medallion_quality.plan_text import analysed

_MARK = re.compile(r"medallion_(?P<role>followed|whole)(?:_(?P<input>\d+))?\b")
_NODE = re.compile(r"(?:([ :+|-]*[+:]- )|( {2,}))?([A-Z].*)")


@dataclass(frozen=True)
class Mark:
    """Whether an input's rows are followed, and which of the table's inputs it is. A view is none of them."""

    followed: bool
    input: int | None


@dataclass
class PlanNode:
    """One step of a plan. Subqueries come first among its children."""

    text: str
    depth: int
    children: list["PlanNode"] = field(default_factory=list)

    @property
    def name(self) -> str:
        return re.split(r"\W", self.text)[0]

    @property
    def mark(self) -> Mark | None:
        found = _MARK.fullmatch(self.text.rpartition(" ")[2]) if self.name == "SubqueryAlias" else None
        return _mark_of(found) if found else None


def mark(frame: DataFrame, followed: bool, input: int | None = None) -> DataFrame:
    """Name an input in the plan, as the rows to follow or as a whole table."""
    role = "followed" if followed else "whole"
    return frame.alias(f"medallion_{role}" if input is None else f"medallion_{role}_{input}").select("*")


def marks_in(frame: DataFrame) -> set[Mark]:
    return set(map(_mark_of, _MARK.finditer(analysed(frame))))


def references(frame: DataFrame) -> int:
    """How many times the plan mentions a column."""
    return len(re.findall(r"#\d+", analysed(frame).partition("\n")[2]))


def tree(text: str) -> PlanNode:
    """Lines that are no node continue a name or a literal that holds a line break."""
    lines = text.split("\n")[1:]
    nested = next((n for n, line in enumerate(lines) if re.match(r"([+:]- |  )[A-Z]", line)), len(lines))
    root = PlanNode(next((line for line in reversed(lines[:nested]) if re.match(r"[A-Z]\w+\b(?!#)", line)), ""), 0)
    path = [root]
    for line in lines[nested:]:
        match = _NODE.fullmatch(line)
        if match and (depth := match.start(3)) and depth <= path[-1].depth + 6:
            while path[-1].depth >= depth:
                path.pop()
            path[-1].children.append(node := PlanNode(match[3], depth))
            path.append(node)
    return root


def _mark_of(found: re.Match[str]) -> Mark:
    return Mark(found["role"] == "followed", None if found["input"] is None else int(found["input"]))
