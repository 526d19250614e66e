"""The checks that are about a table as a whole, and not about each of its new rows."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from medallion_assets.catalog.layout.state_fields import CODE
from medallion_assets.model.builtin_checks import DEFINITION_UNCHANGED
from medallion_assets.model.node import Node
from medallion_assets.update.inputs.tables import Inputs
from medallion_assets.update.planning.plan import Plan
from medallion_quality.changes.versions import END, START, Versions
from medallion_quality.resolver import Resolver
from medallion_quality.rules.check_result import CheckResult
from medallion_quality.rules.rule import Rule
from medallion_quality.rules.table_rules import validate_table
from medallion_quality.spelling import identifier
from medallion_resources.delta.copy_on_write import CopyOnWriteDelete
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import Write
from medallion_resources.engines.engine import Engine
from medallion_resources.engines.frames import union


def table_after(engine: Engine, stored: TableVersion | None, write: Write) -> DataFrame:
    """The rows that a table will have after this write. `stored` is None if the write replaces all of them."""
    frames = [engine.read([file.location for file in write.files], write.schema)]
    if stored:
        rewritten = {old.path: new for old, new in write.rewritten_files}
        frames.append(CopyOnWriteDelete(stored, write.remove, rewritten).read(engine, stored.files))
    return union(frames)


def validate_table_level(node: Node, table: DataFrame, inputs: Inputs) -> list[CheckResult]:
    """The results of the table's rules on aggregates and, if it is keyed, of its unique rules."""
    others = {name: inputs.all_rows(name) for name in node.compared}
    results = validate_table(table, node.table_level_rules, others)
    for rule in node.table_level_rules:
        if rule.unique_columns and node.versions:
            results.append(_validate_unique(table, rule, node.versions, inputs.resolver))
    return results


def _validate_unique(table: DataFrame, rule: Rule, versions: Versions, resolver: Resolver) -> CheckResult:
    """In a table that keeps history, only each key's current row counts, unless the rule names the period's start."""
    if versions.implies(rule.unique_columns):
        return CheckResult.of(rule, 1, 0)
    columns = resolver.require(rule.unique_columns, table.columns, rule)
    if versions.scd_type == 2 and START not in columns:
        table = table.filter(F.col(END).isNull())
    keys = table.select(*map(identifier, columns)).dropna()
    rows = keys.count()
    return CheckResult.of(rule, rows, rows - keys.distinct().count())


def definition_unchanged(plan: Plan) -> CheckResult:
    """The warning that an incremental table has rows which an earlier definition has transformed and validated."""
    name = plan.node.name
    edited = {part for earlier in plan.kept.validated_by for part in plan.edited_since(earlier)}
    if "transform" in edited:
        edited.discard(CODE)  # They are the same edit.
    note = (
        f"Older rows were validated before a change to its {' and '.join(sorted(edited))}. "
        f"To validate the quarantined ones again: medallion replay PIPELINE {name}. "
        f"To validate all of them again, with a full refresh: medallion run PIPELINE --full-refresh {name}"
    )
    return CheckResult.of(plan.node.checks[DEFINITION_UNCHANGED], 1, int(bool(edited)), note=note if edited else "")
