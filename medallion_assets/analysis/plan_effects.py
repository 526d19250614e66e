"""What a query does to the rows of one input, found by following those rows up through the engine's plan.

The followed input is the one that `plan_tree.mark` has marked so: for an incremental table, a stream's new rows. The
plan has the last word on whether a query is incremental, because it shows every step, however that was written.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame

from medallion_assets.analysis.joins import TWO_STREAMS, JoinKind, join_rule, why_join_not_incremental
from medallion_assets.analysis.operations import NotIncremental, Operation, why_not_incremental
from medallion_assets.analysis.plan_tree import PlanNode, PrintedPlan


@dataclass(frozen=True)
class PlanEffects:
    """What a query does to the followed rows."""

    # Why the result depends on how the rows are divided into batches. None if the query is incremental.
    batch_dependent: str | None = None
    # Whether a step other than a join can make several rows of one, as explode does.
    multiplies: bool = False
    # Whether the rows pass through a join of any kind.
    joins: bool = False
    # How many of those joins drop the rows that find no match. Such rows go to quarantine.
    inner_joins: int = 0
    # Whether the query reads the clock, a random number, or a table that is not one of its inputs.
    volatile: bool = False
    # Whether the query calls input_file_name().
    names_input_file: bool = False

    def __or__(self, other: "PlanEffects") -> "PlanEffects":
        """Combine the effects of two queries. Where both have a reason or a count, this one's is kept."""
        return PlanEffects(
            batch_dependent=self.batch_dependent or other.batch_dependent,
            multiplies=self.multiplies or other.multiplies,
            joins=self.joins or other.joins,
            inner_joins=self.inner_joins or other.inner_joins,
            volatile=self.volatile or other.volatile,
            names_input_file=self.names_input_file or other.names_input_file,
        )


def effects_of(frame: DataFrame) -> PlanEffects:
    """Return what the frame's query does to the rows of its followed inputs. No row is read."""
    plan, walk = PrintedPlan(frame), _Walk()
    if not walk.is_reached(plan.root):
        walk.effects |= PlanEffects(batch_dependent="returns rows that cannot be traced to the new rows")
    return walk.effects | PlanEffects(volatile=plan.calls_clock, names_input_file=plan.calls_input_file_name)


def is_row_wise(frame: DataFrame) -> bool:
    """Whether each row of the frame is known to have values of just one input row, as it has not after a window."""

    def holds_for(node: PlanNode) -> bool:
        is_known = node.operation in (Operation.MAP, Operation.FLAT_MAP) and len(node.children) == 1
        return bool(node.mark) or (is_known and holds_for(node.children[0]))

    return holds_for(PrintedPlan(frame).root)


class _Walk:
    """Visits each step of a plan after the steps that it reads, and gathers their `effects`."""

    def __init__(self) -> None:
        self.effects = PlanEffects()
        self._reached_ctes: dict[str, bool] = {}

    def is_reached(self, node: PlanNode) -> bool:
        """Return whether the followed rows reach this step, and note what the step does to them."""
        if mark := node.mark:
            return mark.followed
        if cte := node.defined_cte:
            self._reached_ctes[cte] = self.is_reached(node.children[-1])
            return False  # The rows go on from where the CTE is read.
        if cte := node.read_cte:
            return self._reached_ctes.get(cte, False)
        if node.reads_storage:  # The walk stops at each input's mark, so this is not one of the inputs.
            self.effects |= PlanEffects(volatile=True)

        reached = [self.is_reached(child) for child in node.children]
        if not any(reached):
            return False
        if node.operation is Operation.UNKNOWN and (kind := node.join_kind):
            reason = self._note_join(kind, reached)
        else:
            reason = self._note_operation(node, reached)
        if reason:
            self.effects |= PlanEffects(batch_dependent=reason.when_run)
        return True

    def _note_operation(self, node: PlanNode, reached: Sequence[bool]) -> NotIncremental | None:
        """Note the effects of a step that is no join. `reached` says which of its children give followed rows."""
        if node.operation is Operation.FLAT_MAP:
            self.effects |= PlanEffects(multiplies=True)
        reason = why_not_incremental(node.operation, reached, node.name)
        if reason or node.operation is Operation.UNION_ALL or node.is_lateral_join:
            return reason
        # The step has one input, so all its other children are subqueries.
        return why_not_incremental(Operation.SUBQUERY, reached[:-1])

    def _note_join(self, kind: JoinKind, reached: Sequence[bool]) -> NotIncremental | None:
        *subqueries, left, right = reached
        self.effects |= PlanEffects(joins=True)
        if join_rule(kind, stream_is_left=left).quarantines_unmatched:
            self.effects = replace(self.effects, inner_joins=self.effects.inner_joins + 1)
        if any(subqueries):
            return TWO_STREAMS
        return why_join_not_incremental(kind, left, right)
