"""What a query does to the rows of one input, read from the plan that the engine prints."""

import re
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame

from medallion_assets.analysis.plan_tree import PlanNode, tree
from medallion_quality.plan_text import analysed, calls_clock

# The nodes that treat each row on its own, in Spark's plans and then in Sail's. Joins and unions are looked at apart.
ONE_FOR_ONE = set(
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


def effects_of(frame: DataFrame) -> PlanEffects:
    plan = analysed(frame)
    walk = _Walk()
    if not walk.follows(tree(plan)):
        walk.found |= PlanEffects(batch_dependent="returns rows that are not seen to come from the new rows")
    found = replace(walk.found, inner_joins=walk.inner_joins, names_input_file="input_file_name()" in plan)
    return found | PlanEffects(volatile=calls_clock(plan))


def verb_of(node: PlanNode) -> str | None:
    """What a step does to rows in plain words, if it is one of those that look at several together."""
    return next((verb for verb, pattern in _VERBS.items() if re.match(pattern, node.text)), None)


def join_kind(node: PlanNode) -> str | None:
    join = re.match(r"Join (\w+)|(\w+) Join:", node.text)
    return (join[1] or join[2]) if join else None


class _Walk:
    def __init__(self) -> None:
        self.found = PlanEffects()
        self.inner_joins = 0
        self._named: dict[str, bool] = {}

    def follows(self, node: PlanNode) -> bool:
        """Whether the followed rows reach this node. Notes what the node does to them."""
        if node.mark:
            return node.mark.followed
        if named := re.match(r"CTERelation(Def|Ref) (\d+)", node.text):
            if named[1] == "Def":
                self._named[named[2]] = self.follows(node.children[-1])
            return named[1] == "Ref" and self._named.get(named[2], False)
        if re.match(r"Relation|TableScan|HiveTableRelation", node.text):
            self.found |= PlanEffects(volatile=True)  # It reads something that is not one of its inputs.
        reached = [self.follows(child) for child in node.children]
        if not any(reached):
            return False
        if problem := self._problem(node, reached):
            self.found |= PlanEffects(batch_dependent=problem)
        return True

    def _problem(self, node: PlanNode, reached: list[bool]) -> str | None:
        if verb := verb_of(node):
            return f"{verb} the new rows"
        name = node.name
        if name == "Union":
            return None if all(reached) else "unions the new rows with a whole input"
        if kind := join_kind(node):
            return self._join_problem(kind, reached)
        if name in _ONE_FOR_MANY:
            self.found |= PlanEffects(multiplies=True)
        elif name not in ONE_FOR_ONE:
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
