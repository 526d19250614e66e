"""Where the rows went that were read and not judged: an inner join left them unmatched, or a filter took them out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from medallion_assets.analysis.branches import OUTPUT, Branch, prepare
from medallion_assets.analysis.plans import PlanEffects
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
    """`unmatched` are staged rows for quarantine. `rows_filtered` is None if the rows could not be traced."""

    rows_filtered: int | None
    unmatched: Sequence[StagedRows] = ()
    results: Sequence[CheckResult] = ()
    notes: Sequence[str] = ()


def account(update: Update, plan: Plan, inputs: Inputs, passages: Sequence[Passage], judged: Validation) -> Accounts:
    """So that rows read = judged + unmatched + filtered, where no row became several."""
    stream_views = [stage for stage in judged.views if not stage.validated.branches[0].is_static]
    judged = Validation(stream_views, judged.table)
    missing = plan.rows_read - judged.rows
    unmatched = []
    for passage in (each for each in passages if each.branch.traced):
        effects = passage.branch.effects
        if effects.joins or effects.multiplies:
            ids = judged.source_ids(inputs.engine, passage.branch)
            rows, sources = ids.agg(F.count(SOURCE_ID), F.count_distinct(SOURCE_ID)).collect()[0]
            missing += rows - sources
            if effects.inner_joins and passage.entry and sources < passage.entry.rows:
                unmatched.append(_stage_unmatched(update, inputs, passage, ids))

    rule, results = plan.node.checks.get(UNMATCHED), []
    untraced = [each for each in passages if not each.branch.traced and each.entry]
    if rule:
        tallied = [result for stage in unmatched for result in count_results(stage)]
        result = CheckResult.of(rule, plan.rows_read, sum(each.failed for each in tallied))
        results = [replace(result, samples=next((each.samples for each in tallied if each.samples), []))]
        missing -= result.failed
        if missing > 0 and any(each.branch.effects.inner_joins for each in untraced):
            note = (
                f"Up to {missing:,} new rows had no match in an inner join. They cannot be traced, so they are in "
                "neither the table nor its quarantine. Use a left join with a drop rule to quarantine such rows."
            )
            results = [CheckResult.of(rule, plan.rows_read, result.failed + missing, note=note)]
    # Of whole inputs only the first is traced, while all count as read.
    reads_several = any(len(plan.node.all_reads(flow)) != 1 for flow in plan.static_flows)
    is_traced = all(each.branch.traced for each in passages) and not reads_several
    return Accounts(missing if is_traced else None, unmatched, results, [_UNTRACED] if untraced else [])


def _stage_unmatched(update: Update, inputs: Inputs, passage: Passage, came_out: DataFrame) -> StagedRows:
    """The source rows of which nothing came out, and that a join is to blame for. In doubt, it is."""
    entry = passage.entry
    assert entry
    own_id = F.col(TRACE)["id"].cast("string")
    rows = entry.frame.join(came_out, own_id == F.col(SOURCE_ID), "left_anti")
    if passage.unmatched is not None:
        without_match = union([probe.select(own_id.alias(SOURCE_ID)) for probe in passage.unmatched])
        rows = rows.join(without_match, own_id == F.col(SOURCE_ID), "left_semi")
    branch = Branch(passage.branch.number, entry.flow.name, entry.key, OUTPUT, PlanEffects())
    part = prepare(rows, branch, None, inputs.resolver)
    rule = Expectation(name=UNMATCHED, action="drop", text="it has a match", condition="FALSE")
    return stage_validated(update, inputs.engine, apply_rules([part], [rule], inputs), (), [branch.row_id])
