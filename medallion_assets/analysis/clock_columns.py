"""Which columns of a query are *stamps*: values made of the clock alone, such as `current_timestamp() AS loaded_at`.

A random value such as `uuid()` is a stamp too. An expression that also uses a row's data, such as
`datediff(current_date(), born)`, is not a stamp.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame

from medallion_assets.analysis.operations import Operation, is_aggregate_function
from medallion_assets.analysis.plan_columns import defined_columns, listed_names
from medallion_assets.analysis.plan_tree import PlanNode, PrintedPlan
from medallion_assets.analysis.trace import TRACE
from medallion_quality.plan_text import calls_clock

# An alias that lists the positions of a frame's stamps, for when its plan no longer shows how they were made.
_MARK = "medallion_stamps"
_COLUMN_ID = re.compile(r"#\d+")


@dataclass(frozen=True)
class ClockUse:
    """The names of a query's `stamps`, and whether it `has_other_uses` of the clock, as in a filter."""

    stamps: Sequence[str]
    has_other_uses: bool


def clock_use(frame: DataFrame) -> ClockUse:
    """Return what the frame's query does with the clock. No row is read."""
    frame, walk = frame.drop(TRACE), _Walk()
    result = walk.columns_of(PrintedPlan(frame.select("*")).root)
    if len(result.listed) != len(frame.columns):
        return ClockUse([], has_other_uses=True)
    return ClockUse([frame.columns[position] for position in result.positions], walk.has_other_uses)


def with_stamps_marked(frame: DataFrame, stamps: Collection[str]) -> DataFrame:
    """Return the frame with these columns marked as stamps, for `clock_use` on any query that is built on it."""
    positions = [str(position) for position, name in enumerate(frame.columns) if name in stamps]
    return frame.select("*").alias("_".join([_MARK, *positions])).select("*") if positions else frame


@dataclass(frozen=True)
class _Columns:
    """The columns of a step, by their ids or names in the plan: those `listed` in order, and the `stamps`."""

    listed: Sequence[str] = ()
    stamps: frozenset[str] = frozenset()

    @property
    def positions(self) -> list[int]:
        return [position for position, name in enumerate(self.listed) if name in self.stamps]


def _with_stamps_at(listed: Sequence[str], positions: Collection[int]) -> _Columns:
    return _Columns(listed, frozenset(name for position, name in enumerate(listed) if position in positions))


class _Walk:
    """Visits each step of a plan after the steps that it reads."""

    def __init__(self) -> None:
        self.has_other_uses = False
        self._ctes: dict[str, _Columns] = {}

    def columns_of(self, node: PlanNode) -> _Columns:
        inputs = [self.columns_of(child) for child in node.children]
        last = inputs[-1] if inputs else _Columns()
        stamps = frozenset(name for each in inputs for name in each.stamps)
        if node.defined_cte:
            self._ctes[node.defined_cte] = last
        if node.read_cte:
            return _with_stamps_at([*map(_key, listed_names(node))], self._ctes.get(node.read_cte, last).positions)
        if node.name == "SubqueryAlias" and _MARK in node.text:
            marked = node.text.rpartition(_MARK)[2].split("_")[1:]  # The alias ends as in `medallion_stamps_0_3`.
            return _with_stamps_at(last.listed, [int(position) for position in marked])
        if node.operation is Operation.UNION_ALL:
            in_all = set.intersection(*(set(each.positions) for each in inputs))
            self.has_other_uses |= any(set(each.positions) != in_all for each in inputs)
            return _with_stamps_at(inputs[0].listed, in_all)
        if defined := defined_columns(node):
            made = frozenset(_key(name) for name, expression in defined if self._is_stamp(expression, stamps))
            return _Columns([_key(name) for name, _ in defined], made)
        if node.is_filter or node.join_kind or calls_clock(node.text):
            self.has_other_uses |= calls_clock(node.text) or bool(stamps.intersection(_COLUMN_ID.findall(node.text)))
        return _Columns(() if node.join_kind else last.listed, stamps)

    def _is_stamp(self, expression: str, stamps: frozenset[str]) -> bool:
        """Whether a column with this expression is a stamp. Any other use of the clock sets `has_other_uses`."""
        used = set(_COLUMN_ID.findall(expression))
        if not used and expression.rpartition(".")[2].lower() in stamps:  # Sail has no ids for a view's columns.
            return True
        if not (calls_clock(expression) or used & stamps):
            return False
        is_stamp = used <= stamps and not any(map(is_aggregate_function, re.findall(r"(\w+)\(", expression)))
        is_our_trace = re.match(r"(named_)?struct\(.*\bsource\b", expression)
        self.has_other_uses |= not (is_stamp or is_our_trace)
        return is_stamp


def _key(name: str) -> str:
    """A column's id, such as `#12`, or its name if the plan gives it no id."""
    found = re.search(r"(#\d+)[lL]?$", name)
    return found[1] if found else name
