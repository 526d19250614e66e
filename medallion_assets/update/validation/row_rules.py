"""Judging rows once, by writing them with their verdicts: kept rows to some files, rejected rows to others."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.analysis.branches import BRANCH, Branch, Part, as_stored, storable
from medallion_assets.analysis.groups import GROUP
from medallion_assets.analysis.trace import FILE, LANDED, POSITION, SOURCE_ID, TRACE
from medallion_assets.catalog.layout.state_fields import QuarantineSchema
from medallion_assets.model.errors import Refused
from medallion_assets.update.inputs.tables import Inputs
from medallion_quality.changes.versions import DELETED, Versions
from medallion_quality.contracts.column_patterns import on_matching_columns
from medallion_quality.contracts.contract import Contract, unconverted
from medallion_quality.errors import DefinitionError
from medallion_quality.rules import conditions
from medallion_quality.rules.lookups import without_lookup_columns
from medallion_quality.rules.rule import Rule
from medallion_quality.rules.rule_results import RuleResults
from medallion_quality.rules.unique import validate_unique
from medallion_quality.spelling import INTERNAL, identifier, visible
from medallion_resources.delta.copy_on_write import CopyOnWriteDelete
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.protocol.row_ids import ORIGIN
from medallion_resources.delta.skipping import files_with_keys
from medallion_resources.delta.splitting import stage_apart
from medallion_resources.delta.update import Update
from medallion_resources.engines.engine import Engine
from medallion_resources.engines.frames import union
from medallion_resources.sources.column_names import FILE_PATH

UNCONVERTED = f"{INTERNAL}unconverted"
_REJECTED, _PARTITION = f"{INTERNAL}rejected", f"{INTERNAL}partition"
_TIEBREAK = f"{INTERNAL}tiebreak"
_UNIQUE_ROUNDS = 50


@dataclass(frozen=True)
class ValidatedFrame:
    """Rows with their verdicts, not evaluated yet. `columns` are those that will be stored.

    `present` names all that the frame has. Asking it would have the engine analyse its whole plan again.
    """

    frame: DataFrame
    present: Sequence[str]
    columns: T.StructType
    rule_results: RuleResults
    branches: Sequence[Branch]
    contract: Contract | None
    versions: Versions | None


@dataclass(frozen=True)
class StagedRows:
    """Judged rows on disk, which were `written` from this frame."""

    judged: ValidatedFrame
    written: DataFrame
    kept: list[StagedFile] = field(default_factory=list)
    rejected: list[StagedFile] = field(default_factory=list)

    @property
    def schema(self) -> T.StructType:
        """The stored columns and our internal ones."""
        return self.written.schema

    def read(self, engine: Engine, files: Sequence[StagedFile]) -> DataFrame:
        return engine.read([file.location for file in files], self.schema)

    def of_branch(self, engine: Engine, branch: Branch, files: Sequence[StagedFile]) -> DataFrame:
        frame = self.read(engine, files)
        return frame.filter(F.col(BRANCH) == branch.number) if len(self.judged.branches) > 1 else frame

    def source_ids(self, engine: Engine, files: Sequence[StagedFile], like: Branch | None = None) -> list[DataFrame]:
        """The source row's id for each row in these files, of all branches or of those that began where `like` did."""
        return [
            self.of_branch(engine, branch, files).select(branch.source_id.alias(SOURCE_ID))
            for branch in self.judged.branches
            if branch.row_id in self.schema.names
            and (like is None or (branch.flow, branch.source_key) == (like.flow, like.source_key))
        ]


@dataclass(frozen=True)
class Quarantined:
    """Staged rows of quarantine. Unless they are `all_rows`, they join the stored ones."""

    files: Sequence[StagedFile] = ()
    quarantine_schemas: Sequence[QuarantineSchema] = ()
    all_rows: bool = False


@dataclass(frozen=True)
class Validation:
    """All that one update has judged: rows that were judged on the way, as by `views`, and those at the end."""

    views: Sequence[StagedRows]
    table: StagedRows
    quarantined: Quarantined = Quarantined()

    @property
    def stages(self) -> list[StagedRows]:
        return [*self.views, self.table]

    @property
    def rejected(self) -> int:
        return sum(file.rows for stage in self.stages for file in stage.rejected)

    @property
    def rows(self) -> int:
        return self.rejected + sum(file.rows for file in self.table.kept)

    def source_ids(self, engine: Engine, like: Branch, end: StagedRows | None = None) -> DataFrame:
        """The source id of each row that began where `like` did, and was rejected, or kept at the `end`."""
        end = end or self.table
        rejected = [ids for stage in self.stages for ids in stage.source_ids(engine, stage.rejected, like)]
        return union([*rejected, *end.source_ids(engine, end.kept, like)])


def apply_rules(
    parts: Sequence[Part],
    rules: Sequence[Rule],
    inputs: Inputs,
    versions: Versions | None = None,
    is_delete: Column | None = None,
) -> ValidatedFrame:
    """Add the verdict of every rule that needs only the row, or another table.

    The rows of a keyed table are changes, as its `versions` describe. For a view on the way to one, `is_delete` tells
    the rows that are going to be deletes.
    """
    if contract := parts[0].contract:
        if any(part.contract and part.contract.names != contract.names for part in parts):
            raise DefinitionError("its flows give different columns for a pattern in its contract. Give each the same.")
        rules = [on_matching_columns(rule, contract) for rule in rules]
    frame = union([part.frame if len(parts) == 1 else part.frame.drop(TRACE) for part in parts])
    resolver, present = inputs.resolver, frame.columns
    names = contract.names if contract else visible(present)
    rules = [rule for rule in rules if rule.is_row_level]
    other_tables = {rule.other_table: inputs.all_rows(rule.other_table) for rule in rules if rule.other_table}
    rules = [rule.resolved(resolver, present, other_tables) for rule in rules]
    if versions:
        versions = versions.resolved(resolver, present, names)
        conditions.require_valid(frame, [versions.present, *versions.conditions])
        # A row that cannot be traced is known only to arrive with this update.
        arrived_at = F.when(F.col(LANDED) > 0, F.col(LANDED)).otherwise(time.time_ns() // 1000)
        frame = versions.annotate(frame, arrived_at, F.col(POSITION))
        names = [*versions.stored.of(names), *versions.marks]
        is_delete = F.col(DELETED) if versions.conditions else None
    rule_results = RuleResults(tuple(rules))
    schema = frame.schema
    frame = rule_results.record(frame, _conditions(frame, rules, versions, is_delete))
    for rule in rules:
        if lookup := rule.look_up(frame, other_tables):
            joined, condition = lookup
            frame = without_lookup_columns(rule_results.record(joined, {rule: condition}))
    fields = {each.name: each for each in schema}
    columns = T.StructType([T.StructField(name, storable(fields[name])) for name in names])
    branches = [part.branch for part in parts]
    return ValidatedFrame(frame, [*fields, *rule_results.columns], columns, rule_results, branches, contract, versions)


def settle_uniqueness(
    update: Update, engine: Engine, judged: ValidatedFrame, stored: CopyOnWriteDelete | None
) -> ValidatedFrame:
    """Stage the rows first: their keys say which of the table's files to look in, and a rule may be random."""
    rules = [rule for rule in judged.rule_results.rules if rule.unique_columns]
    if not rules:
        return judged
    frame = judged.frame.drop(TRACE).withColumn(_TIEBREAK, F.monotonically_increasing_id())
    schema = T.StructType([T.StructField(each.name, storable(each)) for each in frame.schema])

    def staged(rows: DataFrame) -> tuple[DataFrame, list[StagedFile]]:
        files = update.stage(engine, rows.select(*[F.col(identifier(f.name)).cast(f.dataType) for f in schema]))
        return engine.read([file.location for file in files], schema), files

    frame, files = staged(frame)
    tables: dict[Rule, DataFrame] = {}
    for rule in rules:
        key = rule.unique_columns
        has_key = stored and set(key) <= set(stored.table.schema.names)
        if stored and has_key and (candidates := files_with_keys(stored.table, files, key)):
            tables[rule] = stored.read(engine, candidates)
    ids = [F.col(branch.row_id) for branch in judged.branches if branch.traced]
    arrival = [F.col(LANDED), F.col(POSITION), *ids, F.col(_TIEBREAK)]
    rejected = -1
    for _ in range(_UNIQUE_ROUNDS):
        frame = validate_unique(frame, rules, tables, arrival, judged.rule_results)
        if len(rules) > 1:
            frame, _ = staged(frame)
        if len(rules) == 1 or rejected == (rejected := frame.filter(judged.rule_results.rejected).count()):
            return replace(judged, frame=frame)
    raise Refused(f"has rows whose unique keys overlap in a chain of more than {_UNIQUE_ROUNDS}. Drop by one key only.")


def bookkeeping(judged: ValidatedFrame, keep_ids: bool, inputs: Inputs) -> list[str]:
    """The internal columns that kept rows take along. Ids show which source rows became several, or none."""
    ids = [branch.row_id for branch in judged.branches if keep_ids or branch.effects.joins or branch.effects.multiplies]
    origins = ORIGIN if inputs.passes_on_origins else ()
    keys = [name for name in judged.present if name.startswith(GROUP)]
    return [*ids, *keys, *origins, *([POSITION] if inputs.ordered else []), *([FILE] if inputs.passes_on_files else [])]


def stage(
    update: Update, engine: Engine, judged: ValidatedFrame, partition_by: Sequence[str] = (), carry: Sequence[str] = ()
) -> StagedRows:
    """One write. A kept row takes its verdicts and the `carry` columns along, and nothing of its source row."""
    rule_results, frame = judged.rule_results, judged.frame
    rejected, present = F.expr(rule_results.rejected), set(judged.present)
    for_quarantine = {branch.output: F.col(branch.output) for branch in judged.branches if branch.output in present}
    for branch in (branch for branch in judged.branches if branch.traced):
        source = branch.source_row.pack({name: F.col(carried) for name, carried in branch.carried.items()})
        for_quarantine[branch.source] = F.when(F.col(BRANCH) == branch.number, source)
    for_quarantine |= {name: F.col(name) for name in ORIGIN if name not in carry}
    if FILE not in carry and any(FILE_PATH not in branch.source_row.names for branch in judged.branches):
        for_quarantine[FILE] = F.col(FILE)
    columns = [
        *map(as_stored, judged.columns),
        *[F.col(name) for name in [*rule_results.columns, *carry] if name in present],
        *[F.when(rejected, row).alias(name) for name, row in for_quarantine.items()],
    ]
    if len(judged.branches) > 1:
        columns.append(F.col(BRANCH))
    if type_rules := [rule for rule in rule_results.rules if rule.converted_column is not None]:
        texts = [unconverted(n) for n in range(len(judged.contract.columns if judged.contract else ()))]
        columns.append(F.when(F.expr(rule_results.broke(type_rules)), F.array(*texts)).alias(UNCONVERTED))
    frame = frame.select(*columns, rejected.alias(_REJECTED))
    files = stage_rows(update, engine, frame, partition_by, _REJECTED)
    return StagedRows(judged, frame.drop(_REJECTED), marked(files, _REJECTED, False), marked(files, _REJECTED, True))


def marked(files: Sequence[StagedFile], column: str, value: bool) -> list[StagedFile]:
    """Of files that were split by a boolean column, those for one of its values."""
    return [file for file in files if (f"/{column}=true/" in file.location.address) == value]


def as_partitioned(frame: DataFrame, partition_by: Sequence[str]) -> DataFrame:
    """Delta reads an empty partition value as NULL, so rules and constraints have to see it as that."""
    wanted = {name.lower() for name in partition_by}
    texts = (
        [f.name for f in frame.schema if f.name.lower() in wanted and f.dataType == T.StringType()] if wanted else []
    )
    return frame.withColumns({name: F.nullif(F.col(identifier(name)), F.lit("")) for name in texts}) if texts else frame


def stage_rows(
    update: Update, engine: Engine, frame: DataFrame, partition_by: Sequence[str], *split_by: str
) -> list[StagedFile]:
    """Each file gets the rows of one partition, and keeps the partition's columns."""
    if not partition_by:
        return update.stage(engine, frame, split_by)
    # In the session's zone, two instants are spelled alike when the clocks go back.
    instants = {f.name.lower() for f in frame.schema if f.dataType == T.TimestampType()}
    values = [F.unix_micros(identifier(n)) if n.lower() in instants else F.col(identifier(n)) for n in partition_by]
    texts = [F.concat(F.lit("="), value.cast("string")) for value in values]
    digests = [F.md5(F.coalesce(text, F.lit("")).cast("binary")) for text in texts]
    frame = frame.withColumn(_PARTITION, F.concat(F.lit("p"), F.md5(F.concat(*digests).cast("binary"))))
    return stage_apart(update, engine, frame, split_by, _PARTITION)


def _conditions(
    frame: DataFrame, rules: Sequence[Rule], versions: Versions | None, is_delete: Column | None
) -> dict[Rule, Column]:
    """Each rule's condition. A delete needs only its key, so a rule that is NULL for a delete does not stop it."""
    found = conditions.conditions_of(frame, rules)
    for rule in found:
        if versions and rule.required_column and rule.required_column not in versions.keys:
            found[rule] = F.col(DELETED) | found[rule]
        elif is_delete is not None:
            # `least` passes over NULL, and evaluates a random condition once.
            found[rule] = F.least(found[rule], F.when(is_delete, True))
    return found
