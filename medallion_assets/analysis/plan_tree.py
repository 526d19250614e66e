"""A query's analysed plan, read from the text that the engine prints, as a tree of steps.

This module knows what Spark and Sail call their steps, and translates that into operations and kinds of join. Spark
prints a plan like this, and Sail indents its steps with spaces alone:

    Join LeftOuter, (id#1 = k#7)
    :- SubqueryAlias medallion_followed
    :  +- …
    +- SubqueryAlias medallion_whole
       +- …

A plan does not say which of its steps are the query's inputs. So each input is given an alias, its mark, before the
query is built on it. The two aliases above are marks.
"""

import re
from dataclasses import dataclass, field
from functools import cached_property

from pyspark.sql import DataFrame

from medallion_assets.analysis.joins import JoinKind, join_kind_named
from medallion_assets.analysis.operations import Operation
from medallion_quality.plan_text import analysed, calls_clock

# Marks are part of the plan digests that are stored, so their spelling cannot change. "whole" is a static input.
_MARK = re.compile(r"medallion_(?P<role>followed|whole)(?:_(?P<input>\d+))?\b")
# A line that holds a step: Spark's branches or Sail's spaces, and then the step's text.
_STEP_LINE = re.compile(r"(?:[ :+|-]*[+:]- | {2,})?(?P<text>[A-Z].*)")
# A plan is printed under this alias, which shows where it starts. The list of columns before it may have line breaks.
_RESULT = "medallion_result"
# After a join by column names, Sail puts one more step above the alias, which leaves out the join's hidden columns.
_PLAN_START = re.compile(rf"^SubqueryAlias:? {_RESULT}$|^(?=Projection: {_RESULT}\.)", re.MULTILINE)
# How much further than its parent a step can be indented. A subquery is indented twice.
_LARGEST_INDENT = 6

# The operations that look at several rows together, by how a step's text starts. The first that matches counts.
_OPERATIONS_BY_TEXT = {
    Operation.AGGREGATE: re.compile(r"Aggregate|Pivot|FlatMap(Co)?Groups|\w*GroupMap|CoGroup"),
    Operation.DEDUPLICATE: re.compile(r"Deduplicate|Distinct|Intersect|Except"),
    Operation.LIMIT: re.compile(r"(Global|Local)?Limit|Offset|Tail|Sort: .*fetch="),
    Operation.WINDOW: re.compile(r"Window"),
    Operation.NUMBER: re.compile(
        r"Monotonic|SparkPartitionId|.*\b(?i:monotonically_increasing_id|spark_partition_id)\("
    ),
}
_SPARK_MAPS = """Project Filter SubqueryAlias View WithCTE ResolvedHint Sort Repartition RepartitionByExpression
    RebalancePartitions CollectMetrics""".split()
_SAIL_MAPS = "Projection Subquery ExplicitRepartition SortWithinPartitions".split()
_SPARK_FLAT_MAPS = "Generate Expand Sample MapInPandas MapInArrow LateralJoin".split()
_SAIL_FLAT_MAPS = "Unnest MapPartitions".split()
_OPERATIONS_BY_NAME = {
    **dict.fromkeys(_SPARK_MAPS + _SAIL_MAPS, Operation.MAP),
    **dict.fromkeys(_SPARK_FLAT_MAPS + _SAIL_FLAT_MAPS, Operation.FLAT_MAP),
    "Union": Operation.UNION_ALL,
}
_JOIN = re.compile(r"Join (?P<spark>\w+)|(?P<sail>\w+) Join:")
_JOINS_ONLY_IN_SAIL = {"RightSemi": JoinKind.RIGHT_SEMI, "RightAnti": JoinKind.RIGHT_ANTI}


@dataclass(frozen=True)
class Mark:
    """What an input's alias says about it.

    The rows of a `followed` input are the ones that the analysis follows through the plan: a stream's new rows, or the
    first input of a query that reads only static inputs. `input` is its position among the table's inputs, if that was
    given. A view has none.
    """

    followed: bool
    input: int | None


@dataclass
class PlanNode:
    """One step of a plan: its line of `text`, how far that is indented, and the steps whose rows it reads.

    Any subqueries come first among its `children`, and its own inputs last.
    """

    text: str
    depth: int
    children: list["PlanNode"] = field(default_factory=list)

    @property
    def name(self) -> str:
        return re.split(r"\W", self.text, maxsplit=1)[0]

    @property
    def mark(self) -> Mark | None:
        """The mark, if this step is the alias of an input."""
        if self.name != "SubqueryAlias":
            return None
        found = _MARK.fullmatch(self.text.rpartition(" ")[2])
        return _mark_of(found) if found else None

    @cached_property
    def operation(self) -> Operation:
        """What the step does to rows. A join is `UNKNOWN` here unless its condition numbers rows: see `join_kind`."""
        for operation, pattern in _OPERATIONS_BY_TEXT.items():
            if pattern.match(self.text):
                return operation
        return _OPERATIONS_BY_NAME.get(self.name, Operation.UNKNOWN)

    @property
    def join_kind(self) -> JoinKind | None:
        """The kind of join, or None if the step is no join."""
        found = _JOIN.match(self.text)
        if not found:
            return None
        name = found["spark"] or found["sail"]
        return _JOINS_ONLY_IN_SAIL.get(name) or join_kind_named(name)

    @property
    def is_lateral_join(self) -> bool:
        """Whether the step runs a subquery for each row of its input, and joins the results to that row."""
        return self.name == "LateralJoin"

    @property
    def is_filter(self) -> bool:
        return self.name == "Filter"

    @property
    def reads_storage(self) -> bool:
        """Whether the step reads a table or files."""
        return self.text.startswith(("Relation", "TableScan", "HiveTableRelation"))

    @property
    def defined_cte(self) -> str | None:
        """The id of the CTE that this step defines. Its last child is that CTE's query."""
        found = re.match(r"CTERelationDef (\d+)", self.text)
        return found[1] if found else None

    @property
    def read_cte(self) -> str | None:
        """The id of the CTE that this step reads."""
        found = re.match(r"CTERelationRef (\d+)", self.text)
        return found[1] if found else None


class PrintedPlan:
    """The analysed plan of a DataFrame."""

    def __init__(self, frame: DataFrame) -> None:
        self._text = analysed(frame.alias(_RESULT))

    @cached_property
    def root(self) -> PlanNode:
        """The last step, which gives the query's result."""
        return _parse(self._text)

    @property
    def calls_clock(self) -> bool:
        """Whether the query calls a function that gives another value each time, such as now() or rand()."""
        return calls_clock(self._text)

    @property
    def calls_input_file_name(self) -> bool:
        return "input_file_name()" in self._text

    @property
    def has_session_window(self) -> bool:
        return "session_window" in self._text


def mark(frame: DataFrame, followed: bool, input: int | None = None) -> DataFrame:
    """Return the frame under an alias by which it can be found in the plan of any query that is built on it."""
    role = "followed" if followed else "whole"
    return frame.alias(f"medallion_{role}" if input is None else f"medallion_{role}_{input}").select("*")


def marks_in(frame: DataFrame) -> set[Mark]:
    """Return the marks of all inputs that the frame is built on."""
    return set(map(_mark_of, _MARK.finditer(analysed(frame))))


def count_column_references(frame: DataFrame) -> int:
    """Return how many times the frame's plan mentions a column."""
    return len(re.findall(r"#\d+", analysed(frame).partition("\n")[2]))


def _parse(text: str) -> PlanNode:
    """Build the tree of the steps under the alias `_RESULT`, and return the first of them.

    A line that holds no step continues a name or a literal with a line break in it, and is added to its step's text.
    """
    first_line, *lines = _PLAN_START.split(text, maxsplit=1)[-1].strip("\n").split("\n")
    root_text = first_line.lstrip("+- ")
    root = PlanNode(root_text, depth=len(first_line) - len(root_text))
    ancestors = [root]
    for line in lines:
        found = _STEP_LINE.fullmatch(line)
        if not found or not root.depth < found.start("text") <= ancestors[-1].depth + _LARGEST_INDENT:
            if not ancestors[-1].mark:
                ancestors[-1].text += f" {line}"
            continue
        node = PlanNode(found["text"], depth=found.start("text"))
        while ancestors[-1].depth >= node.depth:
            ancestors.pop()
        ancestors[-1].children.append(node)
        ancestors.append(node)
    return root


def _mark_of(found: re.Match[str]) -> Mark:
    return Mark(found["role"] == "followed", None if found["input"] is None else int(found["input"]))
