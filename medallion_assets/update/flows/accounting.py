"""Accounting for the rows that an update read, and that never reached a rule.

Such a row was either *unmatched*, because an inner join found no partner for it, or *filtered* out by the query.
Unmatched rows go to quarantine, and filtered rows are only counted. If no source row became several rows, then:

    rows read = rows validated + rows unmatched + rows filtered

This needs rows that are *traced*: each output row of the query still has the id of its source row.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from medallion_assets.analysis.branches import OUTPUT, Branch, prepare
from medallion_assets.analysis.plan_effects import PlanEffects
from medallion_assets.analysis.trace import SOURCE_ID, TRACE
from medallion_assets.model.builtin_checks import UNMATCHED
from medallion_assets.update.flows.evaluation import Passage
from medallion_assets.update.inputs.tables import Inputs
from medallion_assets.update.planning.plan import Plan
from medallion_assets.update.validation.counts import count_results
from medallion_assets.update.validation.row_rules import apply_rules
from medallion_assets.update.validation.staging import stage_validated
from medallion_assets.update.validation.validated_rows import StagedRows, Validation
from medallion_quality.rules.check_result import CheckResult
from medallion_quality.rules.expectations import Expectation
from medallion_resources.delta.update import Update
from medallion_resources.engines.frames import union

_UNTRACED = (
    "its rows could not be traced through its transform, so those that it left out are not counted, and quarantine "
    "holds what it returned in place of the source rows."
)


@dataclass(frozen=True)
class Accounts:
    """What became of the rows that never reached a rule.

    `rows_filtered` is None if the rows could not be traced. `unmatched` are staged rows for quarantine, and `results`
    has the result of the check that counts them.
    """

    rows_filtered: int | None
    unmatched: Sequence[StagedRows] = ()
    results: Sequence[CheckResult] = ()
    notes: Sequence[str] = ()


def account(
    update: Update, plan: Plan, inputs: Inputs, passages: Sequence[Passage], validation: Validation
) -> Accounts:
    """Stage the unmatched rows, and count the filtered ones. A passage is one input's way through a flow."""
    # The rows of a view that is a static input are not among the rows read.
    stream_views = [stage for stage in validation.views if not stage.validated.branches[0].is_static]
    validation = Validation(stream_views, validation.table)
    missing = plan.rows_read - validation.rows
    unmatched = []
    for passage in passages:
        effects = passage.branch.effects
        if passage.branch.traced and (effects.joins or effects.multiplies):
            ids = validation.source_ids(inputs.engine, passage.branch)
            output_rows, source_rows = ids.agg(F.count(SOURCE_ID), F.count_distinct(SOURCE_ID)).collect()[0]
            missing += output_rows - source_rows  # A source row that became several rows counts once.
            if effects.inner_joins and passage.entry and source_rows < passage.entry.rows:
                unmatched.append(_stage_unmatched(update, inputs, passage, ids))

    untraced = [passage for passage in passages if not passage.branch.traced and passage.entry]
    results = []
    if rule := plan.node.checks.get(UNMATCHED):
        counted = [result for stage in unmatched for result in count_results(inputs.engine, stage)]
        result = CheckResult.of(rule, plan.rows_read, sum(each.failed for each in counted))
        # The join may be there to keep these rows out, as one with a table of consents is. So only files are named.
        files = dict.fromkeys(sample["file"] for each in counted for sample in each.samples if sample["file"])
        result = replace(result, samples=[{"file": file} for file in files])
        missing -= result.failed
        if missing > 0 and any(passage.branch.effects.inner_joins for passage in untraced):
            note = (
                f"Up to {missing:,} new rows had no match in an inner join. They cannot be traced, so they are in "
                "neither the table nor its quarantine. Use a left join with a drop rule to quarantine such rows."
            )
            result = CheckResult.of(rule, plan.rows_read, result.failed + missing, note=note)
        results.append(result)

    # If a flow has several static inputs, only the first is traced, although the rows of all count as read.
    reads_several = any(len(plan.node.all_reads(flow)) != 1 for flow in plan.static_flows)
    is_traced = all(passage.branch.traced for passage in passages) and not reads_several
    return Accounts(
        rows_filtered=missing if is_traced else None,
        unmatched=unmatched,
        results=results,
        notes=[_UNTRACED] if untraced else [],
    )


def _stage_unmatched(update: Update, inputs: Inputs, passage: Passage, validated_ids: DataFrame) -> StagedRows:
    """Stage the source rows that an inner join has dropped, as rows that a rule has rejected.

    They are among the source rows whose ids are not in `validated_ids`. If it is not known which of those a join
    dropped and which a filter did, all count as unmatched: a row in quarantine is safer than a lost one.
    """
    entry = passage.entry
    assert entry
    own_id = F.col(TRACE)["id"].cast("string")
    rows = entry.frame.join(validated_ids, own_id == F.col(SOURCE_ID), "left_anti")
    if passage.unmatched is not None:
        without_match = union([dropped.select(own_id.alias(SOURCE_ID)) for dropped in passage.unmatched])
        rows = rows.join(without_match, own_id == F.col(SOURCE_ID), "left_semi")
    branch = Branch(passage.branch.number, entry.flow.name, entry.key, OUTPUT, PlanEffects())
    part = prepare(rows, branch, None, inputs.resolver)
    rule = Expectation(name=UNMATCHED, action="drop", text="it has a match", condition="FALSE")
    return stage_validated(update, inputs.engine, apply_rules([part], [rule], inputs), (), [branch.row_id])
