"""Silver and gold: run the flows, judge their rows, and plan the writes."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from medallion_assets.lineage.branches import Part
from medallion_assets.lineage.trace import POSITION, TRACE
from medallion_assets.model import builtin_checks as checks
from medallion_assets.model.builtin_checks import UNMATCHED
from medallion_assets.model.tables import FileTypes, Flow, Probe
from medallion_assets.quarantine import rows as quarantine
from medallion_assets.refresh import evolution, file_types, gate, inputs, judgement, tally
from medallion_assets.refresh.evaluation import Entry, Evaluation
from medallion_assets.refresh.judgement import Stage
from medallion_assets.refresh.kinds import keyed
from medallion_assets.refresh.outcome import Outcome, Refused, Run
from medallion_assets.refresh.progress import Plan, edited_parts
from medallion_assets.refresh.state import state_of
from medallion_quality.resolver import Resolver
from medallion_quality.rules import Result, Rule, TableRule, Unique
from medallion_quality.table_rules import judge_table
from medallion_resources.delta.increments import Increment
from medallion_resources.delta.update import Update, Write
from medallion_resources.frames import union
from medallion_resources.landing.names import clean_name


class Derivation:
    """One update's work on the engine. It is the `Surroundings` of its own evaluation."""

    def __init__(self, update: Update, run: Run, plan: Plan, replaying: bool = False) -> None:
        self.update, self.run, self.plan, self.node = update, run, plan, plan.node
        self.stored = None if plan.from_scratch else update.before
        self.stages: list[Stage] = []
        self.types: dict[str, Any] = dict(plan.kept.file_types)
        self.evaluation = Evaluation(self.node, self)
        self._replaying = replaying
        self._ordered = run.pipeline.needs_arrival_order(self.node.name)

    @property
    def spark(self) -> SparkSession:
        return self.run.engine.spark

    def whole(self, name: str) -> DataFrame:
        return inputs.whole(self.run.engine, self.plan.snapshots[name])

    def followed(self, name: str, increment: Increment | None = None) -> DataFrame:
        snapshot = self.plan.snapshots[name]
        return inputs.followed(self.run.engine, snapshot, increment or Increment.of(snapshot.files), self._ordered)

    @property
    def resolver(self) -> Resolver:
        headers = [state_of(snapshot).loads.headers for snapshot in self.plan.snapshots.values()]
        return Resolver(ChainMap(*headers), clean_name)

    def file_types(self, spec: FileTypes, bronze: str) -> dict[str, Any]:
        self.types[bronze] = file_types.infer(spec, self.plan.snapshots[bronze], self.types.get(bronze, {}))
        return dict(self.types[bronze])

    def judge_view(self, part: Part, rules: Sequence[Rule]) -> DataFrame:
        judged = judgement.judge([part], rules, self.whole)
        self.stages.append(
            stage := judgement.stage(self.update, self.run.engine, judged, (), [TRACE, part.branch.row_id])
        )
        return stage.read(self.run.engine, stage.kept)

    def judge(self, entries: Mapping[Flow, Sequence[Entry]]) -> list[Result]:
        """Run every flow, also those with no rows, so that the table's columns do not depend on which have any."""
        table, parts = self.node.table, []
        for flow in self.node.reads:
            if self.plan.reads_whole(flow) and not self._replaying:
                parts.append(self.evaluation.of_whole_inputs(flow))
            elif entries.get(flow):
                parts += [self._in_order(flow, entry) for entry in entries[flow]]
            else:
                parts.append(self.evaluation.of_nothing(flow))
        parts = [replace(part, frame=judgement.as_partitioned(part.frame, table.partition_by)) for part in parts]
        rules = [rule for rule in table.all_rules if not (table.versions and isinstance(rule, Unique))]
        judged = judgement.judge(parts, rules, self.whole, table.versions)
        judged = judgement.settle_uniqueness(self.update, self.run.engine, judged, self.stored)
        carry = [b.row_id for b in judged.branches if self._replaying or b.effects.joins]
        carry += [POSITION] if self._ordered else []
        partition_by = () if table.versions else evolution.partition_columns(self.node, judged.columns.fields)
        self.stages.append(judgement.stage(self.update, self.run.engine, judged, partition_by, carry))
        return [result for stage in self.stages for result in tally.tally(stage)]

    def writes(self, outcome: Outcome) -> list[Write]:
        """The table's write, then its change table's if it has one. Adds their counts and checks to `outcome`."""
        node, stage, engine = self.node, self.stages[-1], self.run.engine
        versions = node.table.versions
        columns = keyed.columns_of(versions, stage.judged.columns) if versions else stage.judged.columns
        schema = evolution.declared_schema(node, columns)
        partition_by = evolution.partition_columns(node, schema.fields)
        if self.update.before:
            evolution.require_same_partitions(self.update.before, partition_by)
        has_rows = bool(self.stored and self.stored.rows)
        if self.stored and has_rows:
            evolution.require_compatible(engine, node.name, self.stored, schema)
        reshaped = self.update.before is not None and not has_rows and (not self.stored or self.stored.schema != schema)
        writes = [Write(node.name, schema, stage.kept, replace=reshaped, partition_by=partition_by)]
        outcome.rows_written = accepted = sum(file.rows for file in stage.kept)
        if versions:
            applied = keyed.apply_changes(self.update, self.run, node, stage, self.stored, partition_by)
            writes = [replace(writes[0], files=applied.files, remove=applied.remove), applied.changes]
            outcome.rows_written, outcome.rows_superseded = applied.applied, accepted - applied.applied
            note = "Of different rows with one key and sequence, a delete wins, then the row that sorts last as JSON."
            outcome.results.append(
                Result.of(versions.distinct, accepted, applied.conflicts, note=note if applied.conflicts else "")
            )
        outcome.results += self._judge_table(writes[0], schema)
        return writes

    def stop_if_failed(self, outcome: Outcome) -> None:
        outcome.results = tally.merge(outcome.results, self.node.checks)
        if stopping := [result for result in outcome.results if result.stops]:
            others = f"\n  It also failed {', '.join(repr(r.name) for r in stopping[1:])}." if stopping[1:] else ""
            message = tally.failure(self.node.checks[stopping[0].name], stopping[0])
            raise Refused(message + others, outcome.results, outcome.rows_read)

    def _in_order(self, flow: Flow, entry: Entry) -> Part:
        part = self.evaluation.of_entry(flow, entry)
        if part.branch.traced or not self._ordered:
            return part
        # The trace is lost, so only the order of the input can tell which row came first.
        return self.evaluation.of_entry(
            flow, replace(entry, frame=entry.frame.orderBy(f"{TRACE}.landed", f"{TRACE}.position"))
        )

    def _judge_table(self, write: Write, schema: StructType) -> list[Result]:
        table, engine = self.node.table, self.run.engine
        rules = [rule for rule in table.all_rules if isinstance(rule, TableRule)]
        unique = [rule for rule in table.all_rules if isinstance(rule, Unique) and table.versions]
        if not (rules or unique):
            return []
        frames = [engine.read([file.location for file in write.files], schema)]
        if self.stored and not write.replace:
            removed = {file.path for file in write.remove}
            frames.append(self.stored.read(engine, [file for file in self.stored.files if file.path not in removed]))
        after = union(frames)
        results = judge_table(after, rules, {name: self.whole(name) for name in self.node.compared})
        return results + [
            keyed.judge_unique(after, rule, table.versions, self.resolver) for rule in unique if table.versions
        ]


def derive(update: Update, run: Run, plan: Plan, outcome: Outcome) -> None:
    node, work = plan.node, Derivation(update, run, plan)
    entries: dict[Flow, list[Entry]] = {}
    for (flow, read), increment in plan.increments.items():
        if increment.rows:
            entries.setdefault(flow, []).append(Entry(read.key, work.followed(read.name, increment)))
    outcome.rows_read = plan.rows_read
    outcome.results = work.judge(entries)
    rejected = sum(file.rows for stage in work.stages for file in stage.rejected)
    judged = rejected + sum(file.rows for file in work.stages[-1].kept)
    outcome.results += _probe(work, outcome.rows_read, judged)
    if rule := node.checks.get(checks.WITHIN_TOLERANCE):
        outcome.results.append(checks.within_tolerance(rule, judged, rejected))
    work.stop_if_failed(outcome)
    write, *others = work.writes(outcome)
    state = plan.next_state(update.id, outcome.rows_written)
    if rule := node.checks.get(checks.DEFINITION_UNCHANGED):
        edited = {part for earlier in state.progress.judged_by for part in edited_parts(earlier, node)}
        note = (
            f"Older rows were judged before a change to its {' and '.join(sorted(edited))}. "
            f"To judge the quarantined ones again: medallion replay PIPELINE {node.name}. "
            f"To judge all of them again, with a full refresh: medallion run PIPELINE --full-refresh {node.name}"
        )
        outcome.results.append(Result.of(rule, 1, int(bool(edited)), note=note if edited else ""))
    work.stop_if_failed(outcome)

    rejects = quarantine.Rejects(run, update.id, plan.kept.shapes)
    rows = (
        rejects.rows(work.stages, run.lake.open(node.quarantine_name) if work.stored else None)
        if node.quarantine
        else None
    )
    files = update.stage(run.engine, rows) if rows is not None else []
    outcome.rows_quarantined = sum(file.rows for file in files)
    others += quarantine.writes(run.lake, node, rejects.schema, files, plan.from_scratch)
    progress = replace(state.progress, shapes=rejects.shapes, file_types=work.types, volatile=work.evaluation.volatile)
    gate.publish(update, run, node, outcome, write, replace(state, progress=progress), others)


def _probe(work: Derivation, rows_read: int, rows_judged: int) -> list[Result]:
    """One job counts what the queries' own checks look for."""
    node, probes = work.node, work.evaluation.probes
    flows = [*node.table.flows, *(view.flow for view in node.views)]
    names = {UNMATCHED, *(rule.name for flow in flows for rule in flow.query.checks)} & node.checks.keys()
    found = _count([probe for probe in probes if probe.check in names])
    if work.evaluation.unprobed_join and UNMATCHED not in found:  # Then rows that were filtered out count too.
        found[UNMATCHED] = max(0, rows_read - rows_judged), None
    results = []
    for name in names:
        failed, example = found.get(name, (0, None))
        results.append(result := Result.of(node.checks[name], max(rows_read, failed), failed))
        if failed and name == UNMATCHED:
            result.note = (
                f"{failed:,} new rows had no match in an inner join, and are in neither the table nor its quarantine. "
                "Use a left join with a drop rule to quarantine such rows."
            )
        elif failed:
            result.hint = f"{name}: {failed:,} value{'s' * (failed != 1)} such as {str(example)[:60]!r} became NULL"
    return results


def _count(probes: Sequence[Probe]) -> dict[str, tuple[int, str | None]]:
    if not probes:
        return {}
    rows = union([probe.rows.select(F.lit(probe.check).alias("check"), "value") for probe in probes])
    counted = rows.groupBy("check").agg(F.count(F.lit(1)), F.min("value")).collect()
    return {name: (count, example) for name, count, example in counted}
