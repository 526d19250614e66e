"""Judging quarantined rows again, by today's transform and rules."""

import datetime as dt
from collections.abc import Callable
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from medallion_assets.analysis.branches import OUTPUT
from medallion_assets.analysis.trace import FILE, SOURCE_ID, traced
from medallion_assets.catalog.decisions import Decisions
from medallion_assets.catalog.layout.quarantine_columns import ENTRY, LANDED_FILE, RELEASED_AT, SHAPE
from medallion_assets.catalog.layout.state_fields import QuarantineSchema
from medallion_assets.catalog.quarantine import is_held, read_quarantine
from medallion_assets.model.errors import Refused, rebuild_remedy
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.run import RefreshRequest, Run
from medallion_assets.update.commit import Change, commit_change
from medallion_assets.update.flows.evaluation import Entry, evaluate, output_columns
from medallion_assets.update.inputs.active_corrections import ActiveCorrections
from medallion_assets.update.inputs.removals import Removal
from medallion_assets.update.inputs.tables import StoredInputs
from medallion_assets.update.kinds import derived_strategy_of
from medallion_assets.update.retries import attempt
from medallion_assets.update.validation import counts
from medallion_assets.update.validation.quarantine_rows import QuarantineRows
from medallion_assets.update.validation.validated_rows import Quarantined
from medallion_assets.update.writers import evolution
from medallion_quality.spelling import identifier
from medallion_resources.delta.protocol.row_ids import ORIGIN
from medallion_resources.delta.update import Update, Write
from medallion_resources.engines.frames import union
from medallion_resources.sources.column_names import FILE_PATH, INGESTED_AT


def replay(run: Run, node: Node, dry_run: bool = False) -> Outcome:
    """A row is released when its table keeps a row made of it. One that breaks a fail rule just stays."""

    def operate(update: Update) -> Outcome:
        change = stage_replay(update, run, node, Decisions.of(run.lake, node), dry_run=dry_run)
        return commit_change(update, run, node, change)

    return attempt(run, node, "replay", operate)


def stage_replay(
    update: Update,
    run: Run,
    node: Node,
    decisions: Decisions,
    only: Callable[[DataFrame], DataFrame] = lambda held: held,
    dry_run: bool = False,
) -> Change:
    """`only` picks among the held rows. Nothing is to be written unless one is released."""
    if reason := node.table.kind.why_no_replay:
        raise Refused(reason)
    evolution.require_same_kind(node, update.before, full_refresh=False)
    strategy = derived_strategy_of(node)
    plan = strategy.plan(run.lake, update.before, RefreshRequest(run.engine))
    if plan.waiting:
        raise Refused(f"cannot be replayed without {', '.join(plan.waiting)}.")
    if plan.waits_for_gate:
        raise Refused(f"cannot be replayed until {plan.waits_for_gate} has checked the newest rows. Run the pipeline.")
    if plan.from_scratch:
        raise Refused("has nothing to replay until it has been brought up to date. Run the pipeline first.")
    quarantine_schemas = plan.kept.quarantine_schemas
    nothing = Change(Outcome(node.name, "unchanged", "replay", message="nothing is in quarantine"))
    quarantine = run.lake.open(node.quarantine_name)
    if quarantine is None or not quarantine.rows:
        return nothing
    everything = read_quarantine(run.engine, quarantine)
    held = only(everything.filter(is_held()))
    by_shape = {
        n: rows
        for n, rows in held.groupBy(SHAPE).count().collect()
        if n is not None and not quarantine_schemas[n].is_static
    }
    if not by_shape:
        return nothing

    inputs = StoredInputs(run, plan, ActiveCorrections(update, run.engine, decisions))
    entries = [_entry(node, inputs, quarantine_schemas[n], held.filter(F.col(SHAPE) == n)) for n in sorted(by_shape)]
    evaluated = evaluate(node, inputs, update, entries)
    judged = strategy.judge(update, plan, inputs, evaluated, keep_ids=True)
    entered = {entry.flow.name for entry in entries}
    if not all(branch.traced for branch in judged.table.validated.branches if branch.flow in entered):
        raise Refused(
            "cannot be replayed: its transform no longer lets a source row be followed to its result. "
            + rebuild_remedy(node.name)
        )
    rejects = QuarantineRows(run, inputs, update.id, quarantine_schemas, strategy.noted(judged.table))
    released = union(judged.table.source_ids(run.engine, judged.table.kept)).distinct()
    rows_read, rows_released = sum(by_shape.values()), released.count()
    outcome = Outcome(
        node.name,
        "unchanged",
        "replay",
        rows_read=rows_read,
        rows_released=rows_released,
        rows_quarantined=rows_read - rows_released,
        results=[replace(result, stops=False) for result in counts.merge(node, counts.tally_all(judged))],
        message=f"{rows_released:,} of {rows_read:,} rows {'would be' if dry_run else 'were'} released",
    )
    if not rows_released:
        return Change(outcome)
    rows = [_with_releases(everything, released), rejects.rejected_siblings(judged, released)]
    files = update.stage(run.engine, union([rejects.complete(each) for each in rows if each is not None]))
    judged = replace(judged, quarantined=Quarantined(files, rejects.quarantine_schemas, all_rows=True))
    written = strategy.write(update, plan, inputs, judged, Removal())
    outcome = replace(outcome, results=[*outcome.results, *counts.require_passed(node, written.results, rows_read)])
    if dry_run:
        return Change(outcome)

    # Replaced whole, so that the commit holds even if another tool compacts the quarantine before it is made.
    companions = [*written.companions, Write(node.quarantine_name, rejects.schema, files, replace=True)]
    progress = replace(
        plan.kept.also_validated_by(plan.definition),
        quarantine_schemas=rejects.quarantine_schemas,
        file_types=inputs.file_types,
    )
    progress = strategy.remember(progress, plan, evaluated, judged, written)
    outcome = replace(
        outcome, status="updated", rows_written=written.rows_written, rows_superseded=written.rows_superseded
    )
    # The examples of each drop rule are now those of the rows that are still held.
    results = counts.latest(plan.state.results, [result for result in outcome.results if result.action == "drop"])
    return Change(outcome, written.write, replace(plan.state, progress=progress, results=results), companions)


def _with_releases(quarantine: DataFrame, released: DataFrame) -> DataFrame:
    now = F.when(F.col(SOURCE_ID).isNotNull(), F.lit(dt.datetime.now(dt.UTC)))
    marked = quarantine.join(released, F.col(ENTRY) == F.col(SOURCE_ID), "left")
    return marked.withColumn(RELEASED_AT, F.coalesce(F.col(RELEASED_AT), now))


def _entry(node: Node, inputs: StoredInputs, shape: QuarantineSchema, rows: DataFrame) -> Entry:
    """Held rows of one shape, at the place in their flow where they were rejected from."""
    flow = next((flow for flow in node.reads if flow.name == shape.flow), None)
    read = next((read for read in node.all_reads(flow) if read.key == shape.key), None)
    if flow is None or (read is None and shape.key != OUTPUT):
        raise Refused(
            f"has quarantined rows from {shape.key.partition('#')[0]} in the flow {shape.flow!r}, which is gone. "
            + rebuild_remedy(node.name)
        )
    today = StructType()  # Columns that the source or the transform has gained since are NULL, as in stored rows.
    if read is None:
        today = output_columns(node, inputs, flow)
    elif not shape.output and not read.view:
        today = inputs.all_rows(read.name).schema
    values = {field.name: F.lit(None).cast(field.dataType) for field in today}
    values |= {name: F.col(identifier(stored)) for name, stored, _ in shape.columns}
    file = values.get(FILE_PATH, F.col(LANDED_FILE)).cast("string")
    origin = [F.col(name) for name in ORIGIN]
    labels = [F.col(ENTRY).alias(SOURCE_ID), file.alias(FILE), *origin]
    frame = rows.select(*[value.alias(name) for name, value in values.items()], *labels)
    # A row keeps its place in the order of arrival. Its entry starts with the update that judged it, and its position.
    update, position = (F.substring(SOURCE_ID, start, 19).try_cast("long") for start in (1, 21))
    landed = (update / 1000).cast("long")
    if read and not (shape.output or read.view) and inputs.is_bronze(read.name):
        landed = F.unix_micros(F.col(INGESTED_AT))
    return Entry(
        flow,
        shape.key,
        traced(frame, list(values), F.col(SOURCE_ID), position, landed, F.col(FILE), origin),
        shape.output,
    )
