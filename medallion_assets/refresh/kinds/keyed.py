"""Keyed tables: accepted changes go to a change table, and the rows of the keys they touch are derived again."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.model.graph import Node
from medallion_assets.refresh import evolution
from medallion_assets.refresh.judgement import Stage, marked, stage_rows
from medallion_assets.refresh.outcome import Refused, Run, rebuild_remedy
from medallion_assets.refresh.samples import plain
from medallion_quality.resolver import Resolver
from medallion_quality.rules import Result, Unique
from medallion_quality.spelling import identifier, visible
from medallion_quality.versions import APPLIED, CONFLICT, END, IS_NEW, MISORDERED, SEQUENCE, START, Versions
from medallion_resources.delta.files import DataFile, StagedFile
from medallion_resources.delta.skipping import files_with_keys
from medallion_resources.delta.snapshot import Snapshot
from medallion_resources.delta.update import Update, Write
from medallion_resources.frames import union


@dataclass(frozen=True)
class Applied:
    files: Sequence[StagedFile]
    remove: Sequence[DataFile]
    changes: Write
    applied: int
    conflicts: int


def changes_name(table: str) -> str:
    """Inside the table's folder, under a name that vacuum passes over."""
    return f"{table}._changes"


def columns_of(versions: Versions, changes: T.StructType) -> T.StructType:
    history = [T.StructField(name, changes[SEQUENCE].dataType) for name in (START, END) if versions.scd_type == 2]
    return T.StructType([*(changes[name] for name in visible(changes.names)), *history])


def apply_changes(
    update: Update, run: Run, node: Node, stage: Stage, stored: Snapshot | None, partition_by: Sequence[str]
) -> Applied:
    engine, versions, schema = run.engine, stage.judged.versions, stage.judged.columns
    assert versions
    earlier = run.lake.open(changes_name(node.name)) if stored else None
    if earlier and earlier.rows:
        evolution.require_compatible(engine, node.name, earlier, schema)
    write = Write(changes_name(node.name), schema, stage.kept, replace=not (earlier and earlier.rows))
    if not stage.kept:
        return Applied([], [], write, 0, 0)

    new = engine.read([file.location for file in stage.kept], schema)
    key = versions.keys
    changes = [new.withColumn(IS_NEW, F.lit(True))]
    if earlier and (candidates := files_with_keys(earlier, stage.kept, key)):
        changes.append(
            _with_keys(earlier.read(engine, candidates), new, key, "left_semi").withColumn(IS_NEW, F.lit(False))
        )
    ranked = versions.rank(union(changes))
    files = update.stage(engine, ranked, [APPLIED])
    if MISORDERED in ranked.columns:
        _require_ordered(node.name, files, stored is not None)
    applied = marked(files, APPLIED, True)
    conflicts = sum(pc.sum(batch[CONFLICT], min_count=0).as_py() for f in files for batch in f.batches([CONFLICT]))
    if not applied:
        return Applied([], [], write, 0, conflicts)

    ranked_schema = T.StructType([field for field in ranked.schema if field.name != APPLIED])
    touched = engine.read([file.location for file in applied], ranked_schema)
    every = engine.read([file.location for file in files], ranked_schema)
    rows = [versions.derive(_with_keys(every, touched, key, "left_semi") if len(files) > len(applied) else every)]
    remove = files_with_keys(stored, applied, key) if stored else []
    if stored and remove:
        rows.append(_with_keys(stored.read(engine, remove), touched, key, "left_anti"))
    # In key order, each file holds a narrow range, so that later updates can leave most files alone.
    ordered = union(rows).orderBy(*map(identifier, key))
    return Applied(
        stage_rows(update, engine, ordered, partition_by), remove, write, sum(f.rows for f in applied), conflicts
    )


def judge_unique(table: DataFrame, rule: Unique, versions: Versions, resolver: Resolver) -> Result:
    """A keyed table's rows replace each other, so uniqueness is judged on the table as a whole."""
    if versions.implies(rule.columns):
        return Result.of(rule, 1, 0)
    columns = resolver.require(rule.columns, table.columns, rule)
    current = table.filter(F.col(END).isNull()) if versions.scd_type == 2 and START not in columns else table
    keys = current.select(*map(identifier, columns)).dropna()
    rows = keys.count()
    return Result.of(rule, rows, rows - keys.distinct().count())


def _require_ordered(name: str, ranked: Sequence[StagedFile], is_stored: bool) -> None:
    for batch in (batch for file in ranked for batch in file.batches([MISORDERED])):
        for key, sequence, low, high in plain(batch[MISORDERED].drop_null()[:1].to_pylist()):
            raise Refused(
                f"cannot tell which row of the key {key} is the latest: {sequence} is text, which sorts {low!r} before "
                f"{high!r} whatever they stand for.\n  Nothing was written. Give it a number or date type in the "
                "contract, or make the sequence an expression that has one. If the order of the text is right, "
                f"use CAST({sequence} AS BINARY)." + f" {rebuild_remedy(name)}" * is_stored
            )


def _with_keys(rows: DataFrame, other: DataFrame, key: Sequence[str], how: str) -> DataFrame:
    names = [f"{IS_NEW}_{n}" for n in range(len(key))]
    keys = other.select(*[F.col(identifier(column)).alias(name) for column, name in zip(key, names, strict=True)])
    return rows.join(keys, [F.col(identifier(c)) == F.col(name) for c, name in zip(key, names, strict=True)], how)
