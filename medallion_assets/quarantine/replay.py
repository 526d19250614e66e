"""Judging quarantined rows again, by today's transform and rules."""

import datetime as dt
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from medallion_assets.lineage.branches import OUTPUT
from medallion_assets.lineage.trace import POSITION, traced
from medallion_assets.model.tables import Flow
from medallion_assets.quarantine.rows import ENTRY, RELEASED_AT, SHAPE, Rejects
from medallion_assets.refresh import gate, tally
from medallion_assets.refresh.derivation import Derivation
from medallion_assets.refresh.evaluation import Entry
from medallion_assets.refresh.outcome import Outcome, Refused, Run, rebuild_remedy
from medallion_assets.refresh.progress import Plan, with_definition
from medallion_assets.refresh.state import Shape
from medallion_quality.spelling import identifier
from medallion_resources.delta.update import Update, Write
from medallion_resources.frames import union


def replay(update: Update, run: Run, plan: Plan, outcome: Outcome, dry_run: bool) -> None:
    """A row is released when its table keeps a row made of it. One that breaks a fail rule just stays."""
    node, engine = plan.node, run.engine
    if plan.from_scratch:
        raise Refused("has nothing to replay until it has been brought up to date. Run the pipeline first.")
    held = run.lake.open(node.quarantine_name)
    if held is None or not held.rows:
        return
    everything = held.read(engine)
    waiting = everything.filter(F.col(RELEASED_AT).isNull())
    rejects = Rejects(run, update.id, plan.kept.shapes)
    counts = {
        n: rows for n, rows in waiting.groupBy(SHAPE).count().collect() if n is not None and not rejects.shapes[n].whole
    }
    if not counts:
        return
    work = Derivation(update, run, plan, replaying=True)
    entries: dict[Flow, list[Entry]] = {}
    for number in sorted(counts):
        flow, entry = _entry(work, rejects.shapes[number], waiting.filter(F.col(SHAPE) == number))
        entries.setdefault(flow, []).append(entry)
    outcome.rows_read = sum(counts.values())
    outcome.results = tally.merge((replace(result, stops=False) for result in work.judge(entries)), node.checks)
    final = work.stages[-1]
    if not all(branch.traced for branch in final.judged.branches if branch.flow in {flow.name for flow in entries}):
        raise Refused(
            "cannot be replayed: its transform no longer lets a source row be followed to its result. "
            + rebuild_remedy(node.name)
        )
    released = union(rejects.ids(final, final.kept)).distinct()
    count = released.count()
    outcome.rows_released, outcome.rows_quarantined = count, outcome.rows_read - count
    outcome.message = f"{count:,} of {outcome.rows_read:,} rows {'would be' if dry_run else 'were'} released"
    if not count:
        return
    row_results, outcome.results = outcome.results, []
    write, *others = work.writes(outcome)
    work.stop_if_failed(outcome)
    outcome.results = [replace(result, stops=False) for result in row_results] + outcome.results
    if dry_run:
        outcome.rows_written = outcome.rows_superseded = 0
        return

    (released_id,) = released.columns
    now = F.when(F.col(released_id).isNotNull(), F.lit(dt.datetime.now(dt.UTC)))
    marked = everything.join(released, F.col(ENTRY) == F.col(released_id), "left")
    marked = marked.withColumn(RELEASED_AT, F.coalesce(F.col(RELEASED_AT), now))
    siblings = rejects.rows(work.stages, None, only=released)
    rows = union([rejects.complete(marked), *([] if siblings is None else [siblings])])
    # Replaced whole, so that the commit holds even if another tool compacts the quarantine before it is made.
    others.append(Write(node.quarantine_name, rejects.schema, update.stage(engine, rows), replace=True))
    judged_by = with_definition(plan.kept.judged_by, node)
    progress = replace(plan.kept, shapes=rejects.shapes, file_types=work.types, judged_by=judged_by)
    state = replace(plan.stored, progress=progress)
    outcome.status = "updated"
    gate.publish(update, run, node, outcome, write, state, others)


def _entry(work: Derivation, shape: Shape, rows: DataFrame) -> tuple[Flow, Entry]:
    node = work.node
    flow = next((flow for flow in node.reads if flow.name == shape.flow), None)
    read = next((read for read in node.all_reads(flow) if read.key == shape.key), None)
    if flow is None or (read is None and shape.key != OUTPUT):
        raise Refused(
            f"has quarantined rows from {shape.key.partition('#')[0]} in the flow {shape.flow!r}, which is gone. "
            + rebuild_remedy(node.name)
        )
    values = {name: F.col(identifier(stored)) for name, stored, _ in shape.columns}
    today = StructType()  # Columns that the source or the transform has gained since are NULL, as in stored rows.
    if read and not shape.output and not read.view:
        today = work.whole(read.name).schema
    elif read is None and (part := work.evaluation.of_nothing(flow)).branch.may_hold_output:
        today = part.frame.select(f"{part.branch.output}.*").schema
    values = {field.name: values.get(field.name, F.lit(None).cast(field.dataType)) for field in today} | values
    frame = rows.select(*[value.alias(name) for name, value in values.items()], F.col(ENTRY).alias(POSITION))
    return flow, Entry(shape.key, traced(frame, list(values), F.col(POSITION)), shape.output)
