"""Keyed tables: accepted changes go to a change table, and the rows of the keys they touch are derived again."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.model.errors import Refused, rebuild_remedy
from medallion_assets.model.node import Node
from medallion_assets.update.inputs.removals import Removal
from medallion_assets.update.inputs.tables import StoredInputs
from medallion_assets.update.kinds.appended import AppendedStrategy
from medallion_assets.update.kinds.derived import Written
from medallion_assets.update.planning.plan import Plan
from medallion_assets.update.validation.partition_files import files_where, stage_partitioned
from medallion_assets.update.validation.validated_rows import StagedRows, Validation
from medallion_assets.update.writers import evolution
from medallion_assets.update.writers.change_feed import changes_between
from medallion_assets.update.writers.keyed_rows import Keys
from medallion_quality.changes.change_history import (
    AMBIGUOUS_ORDER,
    APPLIED,
    CONFLICT,
    IS_NEW,
    TEXT_ORDER,
    derive,
    rank,
    with_ambiguous_order,
    with_truncation,
)
from medallion_quality.changes.text_order import plainly_ordered
from medallion_quality.changes.versions import END, SEQUENCE, START, TRUNCATES, Versions
from medallion_quality.contracts.local_time_rules import SEQUENCE_UNAMBIGUOUS
from medallion_quality.rules.check_result import CheckResult
from medallion_quality.rules.rule import Rule
from medallion_quality.samples import plain
from medallion_quality.spelling import identifier, visible
from medallion_resources.delta.copy_on_write import CopyOnWriteDelete
from medallion_resources.delta.log_repair import has_missed_removal
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import Update, Write
from medallion_resources.engines.engine import Engine
from medallion_resources.engines.frames import bare, union

# Fewer rows than this are not worth a sort across files.
_ONE_FILE = 250_000
_TIE_RULE = "Of different rows with one key and sequence, the one that arrived later wins."
_AMBIGUOUS_ORDER = (
    "When the clocks went back, the later of two changes of a key may have got the earlier local time, and lost. "
    "Sequence by a time with its offset, or by a counter; or land the later change again with its offset."
)


class KeyedStrategy(AppendedStrategy):
    versions: Versions

    def __init__(self, node: Node, versions: Versions) -> None:
        super().__init__(node)
        self.versions = versions

    def judge_table(self, table: DataFrame, inputs: StoredInputs) -> list[CheckResult]:
        unique = [
            self._judge_unique(table, rule, inputs) for rule in self.node.table_level_rules if rule.unique_columns
        ]
        return [*super().judge_table(table, inputs), *unique]

    def columns(self, judged: T.StructType) -> T.StructType:
        fields = [judged[name] for name in visible(judged.names)]
        if self.versions.scd_type == 2:
            fields += [T.StructField(name, judged[SEQUENCE].dataType) for name in (START, END)]
        return T.StructType(fields)

    def staged_partitions(self, judged: T.StructType) -> list[str]:
        """The judged rows go to the change table, which has none."""
        return []

    def apply(
        self, update: Update, plan: Plan, inputs: StoredInputs, judged: Validation, removal: Removal, write: Write
    ) -> Written:
        return self.apply_changes(update, inputs, judged.table, plan.kept_rows, write, removal.rows)

    def apply_changes(
        self,
        update: Update,
        inputs: StoredInputs,
        staged: StagedRows,
        stored: TableVersion | None,
        write: Write,
        pruned: CopyOnWriteDelete | None,
    ) -> Written:
        """Add the kept rows to the change table, of which `pruned` is what is left, and derive their keys again."""
        engine, versions, schema = inputs.engine, staged.validated.versions, staged.validated.columns
        assert versions
        table = update.lake.open(self.node.change_table) if stored else None
        if table and table.rows:
            evolution.require_compatible(engine, self.node.name, table, schema)
        changes = Write(self.node.change_table, schema, staged.kept, replace=not (table and table.rows))
        earlier = pruned or (CopyOnWriteDelete(table) if table else None)
        changes, taken = (earlier.added_to_companion(update, changes), earlier.taken) if earlier else (changes, [])
        write, applied, conflicts, ambiguous = replace(write, files=[]), 0, 0, 0
        checks_order = SEQUENCE_UNAMBIGUOUS.name in self.node.checks
        accepted = sum(file.rows for file in staged.kept)
        if staged.kept or taken:
            # Such a file's keys are there twice, and the change table has what each should be.
            every_key = stored is not None and has_missed_removal(stored)
            every_key |= bool(taken and versions.truncate_when)
            changes_of_keys = _changes_of_new_keys(update, engine, staged, earlier, versions, every_key)
            ranked = rank(changes_of_keys, versions, versions.identifies_changes and not inputs.stamped_by_clock)
            if checks_order:
                ranked = with_ambiguous_order(ranked, versions)
            files = update.stage(engine, ranked, [APPLIED])
            if TEXT_ORDER in ranked.columns:
                _require_ordered(self.node.name, files, stored is not None)
            # A truncation is applied once for each key.
            applied = min(accepted, sum(file.rows for file in files_where(files, APPLIED, True)))
            conflicts = _count(files, CONFLICT)
            ambiguous = min(accepted, _count(files, AMBIGUOUS_ORDER)) if checks_order else 0
            if every_key and stored:
                rows = derive(engine.read([file.location for file in files], ranked.drop(APPLIED).schema), versions)
                write = replace(
                    write, files=stage_partitioned(update, engine, rows, write.partition_by), remove=stored.files
                )
            elif applied or taken:
                write = _with_touched_keys(update, engine, versions, ranked.schema, files, taken, stored, write)
        results = [CheckResult.of(versions.distinct, accepted, conflicts, note=_TIE_RULE if conflicts else "")]
        if checks_order:
            note = _AMBIGUOUS_ORDER if ambiguous else ""
            results.append(CheckResult.of(SEQUENCE_UNAMBIGUOUS, accepted, ambiguous, note=note))
        return Written(write, applied, accepted - applied, [changes], results)

    def _judge_unique(self, table: DataFrame, rule: Rule, inputs: StoredInputs) -> CheckResult:
        if self.versions.implies(rule.unique_columns):
            return CheckResult.of(rule, 1, 0)
        columns = inputs.resolver.require(rule.unique_columns, table.columns, rule)
        if self.versions.scd_type == 2 and START not in columns:
            table = table.filter(F.col(END).isNull())
        keys = table.select(*map(identifier, columns)).dropna()
        rows = keys.count()
        return CheckResult.of(rule, rows, rows - keys.distinct().count())


def _count(files: Sequence[StagedFile], mark: str) -> int:
    """The rows for which a boolean column is true."""
    return sum(pc.sum(batch[mark], min_count=0).as_py() for file in files for batch in file.batches([mark]))


def _changes_of_new_keys(
    update: Update,
    engine: Engine,
    staged: StagedRows,
    earlier: CopyOnWriteDelete | None,
    versions: Versions,
    every_key: bool,
) -> DataFrame:
    """The new changes, and the earlier ones of the keys that gain or lose any. A new truncation concerns every key."""
    new = engine.read([file.location for file in staged.kept], staged.validated.columns).withColumn(IS_NEW, F.lit(True))
    changes, old = [new], F.lit(False)
    has_new_truncation = bool(versions.truncate_when) and not new.filter(TRUNCATES).isEmpty()
    if earlier and (every_key or has_new_truncation):
        changes.append(earlier.read(engine, earlier.table.files).withColumn(IS_NEW, old))
    elif earlier:
        concerned = Keys(update, engine, [*staged.kept, *earlier.taken], staged.validated.columns, versions.keys)
        if (of_keys := concerned.rows_in(earlier)) is not None:
            changes.append(of_keys.withColumn(IS_NEW, old))
    if not versions.truncate_when:
        return union(changes)
    everything = union([new, earlier.read(engine, earlier.table.files).withColumn(IS_NEW, old)] if earlier else [new])
    truncates = F.coalesce(F.col(TRUNCATES), F.lit(False))
    return with_truncation(union(changes).filter(~truncates), everything.filter(truncates), versions)


def _with_touched_keys(
    update: Update,
    engine: Engine,
    versions: Versions,
    ranked_schema: T.StructType,
    ranked: Sequence[StagedFile],
    taken: Sequence[StagedFile],
    stored: TableVersion | None,
    write: Write,
) -> Write:
    """The write that replaces the rows of each key for which a change was applied, or `taken` out."""
    key, applied = versions.keys, files_where(ranked, APPLIED, True)
    schema = T.StructType([field for field in ranked_schema if field.name != APPLIED])
    touched = Keys(update, engine, [*applied, *taken], schema, key)
    changes = engine.read([file.location for file in ranked], schema)
    rows = derive(touched.among(changes) if len(ranked) > len(applied) else changes, versions)
    is_merged = False
    if stored:
        left, undeclared = touched.taken_from(stored), evolution.undeclared(stored, write.schema)
        if left.pruned.remove and stored.properties.get("delta.enableChangeDataFeed", "").lower() == "true":
            sides = [
                _in_columns(each, write.schema)
                for each in (touched.among(stored.read(engine, left.pruned.remove)), rows)
            ]
            changed = changes_between(sides[0], sides[1], [*key, START] if versions.scd_type == 2 else key)
            write = replace(write, changes=stage_partitioned(update, engine, changed, write.partition_by))
            if not write.changes:
                return write
        write = left.pruned.added_to(write)
        if left.rows is not None:
            rows, is_merged = union([rows, left.rows.drop(*undeclared)]), True
    # In key order, each file holds a narrow range, so that later updates can leave most files alone.
    if is_merged or sum(file.rows for file in applied) > _ONE_FILE:
        rows = rows.orderBy(*map(identifier, key))
    return replace(write, files=stage_partitioned(update, engine, rows, write.partition_by))


def _in_columns(rows: DataFrame, schema: T.StructType) -> DataFrame:
    """The rows with just these columns. One that they lack is NULL."""
    present = {name.lower() for name in rows.columns}
    values = [F.col(identifier(f.name)) if f.name.lower() in present else F.lit(None) for f in schema]
    return rows.select(*[value.cast(f.dataType).alias(f.name) for value, f in zip(values, bare(schema), strict=True)])


def _require_ordered(name: str, ranked: Sequence[StagedFile], is_stored: bool) -> None:
    remedy = f" {rebuild_remedy(name)}" if is_stored else ""
    is_plain = functools.lru_cache(maxsize=10_000)(plainly_ordered)
    for batch in (batch for file in ranked for batch in file.batches([TEXT_ORDER])):
        for key, sequence, low, high in batch[TEXT_ORDER].drop_null().to_pylist():
            if not is_plain(low, high):
                raise Refused(
                    f"cannot tell which row of the key {plain(key)} is the latest: {sequence} is text, which sorts "
                    f"{plain(low)!r} before {plain(high)!r} whatever they stand for.\n  Nothing was written. Give it a "
                    f"number or date type in the contract, or a cast in the sequence, as in CAST({sequence} AS BIGINT) "
                    f"or to_timestamp({sequence}, 'dd.MM.yyyy'). If the order of the text is right, "
                    f"use CAST({sequence} AS BINARY).{remedy}"
                )
