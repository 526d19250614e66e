"""What a query does to the rows of one input, read from the plan that the engine prints."""

import re
from dataclasses import dataclass, field, replace

from pyspark.sql import DataFrame

from medallion_quality.plan_text import calls_clock, plan_text

_FOLLOWED, _WHOLE = "medallion_followed", "medallion_whole"
_NODE = re.compile(r"(?:([ :+|-]*[+:]- )|( {2,}))?([A-Z].*)")
# The nodes that treat each row on its own, in Spark's plans and then in Sail's. Joins and unions are looked at apart.
_ONE_FOR_ONE = set(
    "Project Filter SubqueryAlias View WithCTE ResolvedHint Sort Repartition RepartitionByExpression "
    "RebalancePartitions CollectMetrics "
    "Projection Subquery ExplicitRepartition SortWithinPartitions".split()
)
_ONE_FOR_MANY = set("Generate Expand Sample MapInPandas MapInArrow LateralJoin Unnest MapPartitions".split())
# What a node that is not among those does, to say so in plain words.
_VERBS = {
    "aggregates": r"Aggregate|Pivot|FlatMap(Co)?Groups|\w*GroupMap|CoGroup",
    "de-duplicates": r"Deduplicate|Distinct|Intersect|Except",
    "limits": r"(Global|Local)?Limit|Offset|Tail|Sort: .*fetch=",
    "windows": r"Window",
    "numbers": r"Monotonic|SparkPartitionId|.*\b(?i:monotonically_increasing_id|spark_partition_id)\(",
}


@dataclass(frozen=True)
class PlanEffects:
    """What a query does to the followed rows. `batch_dependent` says why other batches would give another result."""

    batch_dependent: str | None = None
    multiplies: bool = False
    joins: bool = False
    inner_joins: int = 0
    volatile: bool = False
    names_input_file: bool = False

    def __or__(self, other: "PlanEffects") -> "PlanEffects":
        return PlanEffects(
            *(mine or theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True))
        )


@dataclass
class _Node:
    text: str
    depth: int
    children: list["_Node"] = field(default_factory=list)


def mark(frame: DataFrame, followed: bool) -> DataFrame:
    """Name an input in the plan, as the rows to follow or as a whole table."""
    return frame.alias(_FOLLOWED if followed else _WHOLE).select("*")


def references(frame: DataFrame) -> int:
    """How many times the plan mentions a column."""
    return len(re.findall(r"#\d+", _analysed(frame).partition("\n")[2]))


def _analysed(frame: DataFrame) -> str:
    return plan_text(frame).partition("== Analyzed Logical Plan ==\n")[2].partition("\n== Optimized")[0]


def effects_of(frame: DataFrame) -> PlanEffects:
    analysed = _analysed(frame)
    walk = _Walk()
    if not walk.follows(_tree(analysed)):
        walk.found |= PlanEffects(batch_dependent="returns rows that are not seen to come from the new rows")
    found = replace(walk.found, inner_joins=walk.inner_joins, names_input_file="input_file_name()" in analysed)
    return found | PlanEffects(volatile=calls_clock(analysed))


def reads_followed(frame: DataFrame) -> bool:
    return _FOLLOWED in _analysed(frame)


def _tree(text: str) -> _Node:
    """Lines that are no node continue a name or a literal that holds a line break."""
    lines = text.split("\n")[1:]
    nested = next((n for n, line in enumerate(lines) if re.match(r"([+:]- |  )[A-Z]", line)), len(lines))
    root = _Node(next((line for line in reversed(lines[:nested]) if re.match(r"[A-Z]\w+\b(?!#)", line)), ""), 0)
    path = [root]
    for line in lines[nested:]:
        match = _NODE.fullmatch(line)
        if match and (depth := match.start(3)) and depth <= path[-1].depth + 6:
            while path[-1].depth >= depth:
                path.pop()
            path[-1].children.append(node := _Node(match[3], depth))
            path.append(node)
    return root


class _Walk:
    def __init__(self) -> None:
        self.found = PlanEffects()
        self.inner_joins = 0
        self._named: dict[str, bool] = {}

    def follows(self, node: _Node) -> bool:
        """Whether the followed rows reach this node. Notes what the node does to them."""
        if node.text.startswith("SubqueryAlias") and node.text.endswith((_FOLLOWED, _WHOLE)):
            return node.text.endswith(_FOLLOWED)
        if named := re.match(r"CTERelation(Def|Ref) (\d+)", node.text):
            if named[1] == "Def":
                self._named[named[2]] = self.follows(node.children[-1])
            return named[1] == "Ref" and self._named.get(named[2], False)
        if re.match(r"Relation|TableScan|HiveTableRelation", node.text):
            self.found |= PlanEffects(volatile=True)  # It reads something that is not one of its inputs.
        reached = [self.follows(child) for child in node.children]
        if not any(reached):
            return False
        if problem := self._problem(node.text, reached):
            self.found |= PlanEffects(batch_dependent=problem)
        return True

    def _problem(self, text: str, reached: list[bool]) -> str | None:
        for verb, pattern in _VERBS.items():
            if re.match(pattern, text):
                return f"{verb} the new rows"
        name = re.split(r"\W", text)[0]
        if name == "Union":
            return None if all(reached) else "unions the new rows with a whole input"
        if join := re.match(r"Join (\w+)|(\w+) Join:", text):
            return self._join_problem(join[1] or join[2], reached)
        if name in _ONE_FOR_MANY:
            self.found |= PlanEffects(multiplies=True)
        elif name not in _ONE_FOR_ONE:
            return f"passes the new rows through {name}, which is not known to treat each on its own"
        return "reads the new rows in a subquery" if any(reached[:-1]) and name != "LateralJoin" else None

    def _join_problem(self, kind: str, reached: list[bool]) -> str | None:
        *subqueries, left, right = reached
        self.found |= PlanEffects(joins=True)
        if kind in ("Inner", "Cross"):
            self.inner_joins += 1
        if any(subqueries) or (left and right):
            return "joins the new rows to each other"
        if kind not in ("Inner", "Cross") and not kind.startswith("Left" if left else "Right"):
            side = (
                "looks for matches among"
                if kind.endswith(("Semi", "Anti"))
                else "has, on the nullable side of an outer join,"
            )
            return f"{side} the new rows"
        return None
