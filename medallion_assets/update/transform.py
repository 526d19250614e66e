"""Step 2 of the update pipeline: run the table's views and queries on the rows that were read.

The result has one *part* for each input that rows came by. A backfill, or a refresh of changed groups, keeps only the
rows of its own partitions or groups.
"""

from collections.abc import Sequence
from dataclasses import replace

from medallion_assets.update.flows.evaluation import Transformed, evaluate
from medallion_assets.update.groups.changed_groups import ChangedGroups, has_same_groups
from medallion_assets.update.read import Batch
from medallion_assets.update.work import Partitions, Work
from medallion_assets.update.writers import evolution


def transform(work: Work, batch: Batch) -> Transformed:
    """The rows at the end of each flow, converted by the table's contract, and limited to the work's scope."""
    scope = work.scope
    transformed = evaluate(work.node, batch.query_inputs, work.update, batch.entries, batch.static_flows)
    if isinstance(scope, Partitions):
        evolution.partition_columns(work.node, transformed.parts[0].frame.schema.fields)  # Raises if one is missing.
        conditions = [scope.partitioning.condition(scope.keys, part.frame.schema) for part in transformed.parts]
        return _filtered(transformed, conditions)
    if isinstance(scope, ChangedGroups) and not scope.narrows_input and has_same_groups(work.plan, transformed):
        return _filtered(transformed, [scope.touched.condition] * len(transformed.parts))
    return transformed


def _filtered(transformed: Transformed, conditions: Sequence[str]) -> Transformed:
    """Keep the rows of each part that meet its SQL condition."""
    parts = []
    for part, condition in zip(transformed.parts, conditions, strict=True):
        parts.append(replace(part, frame=part.frame.filter(condition)))
    return replace(transformed, parts=parts)
