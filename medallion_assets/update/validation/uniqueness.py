"""Validating new rows against their table's unique rules, which compare each with stored rows and with earlier ones."""

from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.analysis.branches import storable
from medallion_assets.analysis.trace import LANDED, POSITION, TRACE
from medallion_assets.model.errors import Refused
from medallion_assets.update.validation.validated_rows import ValidatedFrame
from medallion_quality.rules.rule import Rule
from medallion_quality.rules.unique import validate_unique
from medallion_quality.spelling import INTERNAL, identifier
from medallion_resources.delta.copy_on_write import CopyOnWriteDelete
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.skipping import files_with_keys
from medallion_resources.delta.update import Update
from medallion_resources.engines.engine import Engine

_TIEBREAK = f"{INTERNAL}tiebreak"
_MOST_ROUNDS = 50


def with_unique_results(
    update: Update, engine: Engine, validated: ValidatedFrame, stored: CopyOnWriteDelete | None
) -> ValidatedFrame:
    """The rows with the results of the unique rules too. `stored` are the table's rows that stay after this update.

    The rows are staged first, for two reasons: their keys say which of the table's files to look in, and a rule that
    is not deterministic must not be evaluated again.
    """
    rules = [rule for rule in validated.rule_results.rules if rule.unique_columns]
    if not rules:
        return validated
    frame = validated.frame.drop(TRACE).withColumn(_TIEBREAK, F.monotonically_increasing_id())
    schema = T.StructType([T.StructField(each.name, storable(each)) for each in frame.schema])

    def staged(rows: DataFrame) -> tuple[DataFrame, list[StagedFile]]:
        files = update.stage(engine, rows.select(*[F.col(identifier(f.name)).cast(f.dataType) for f in schema]))
        return engine.read([file.location for file in files], schema), files

    frame, files = staged(frame)
    stored_rows = _stored_rows_to_compare(engine, stored, files, rules) if stored else {}
    ids = [F.col(branch.row_id) for branch in validated.branches if branch.traced]
    arrival_order = [F.col(LANDED), F.col(POSITION), *ids, F.col(_TIEBREAK)]
    if len(rules) == 1:
        frame = validate_unique(frame, rules, stored_rows, arrival_order, validated.rule_results)
        return replace(validated, frame=frame)

    # A row that one rule drops frees its other keys for later rows. So repeat until nothing changes.
    rejected_before = None
    for _ in range(_MOST_ROUNDS):
        frame, _ = staged(validate_unique(frame, rules, stored_rows, arrival_order, validated.rule_results))
        rejected = frame.filter(validated.rule_results.rejected).count()
        if rejected == rejected_before:
            return replace(validated, frame=frame)
        rejected_before = rejected
    raise Refused(
        f"has rows whose unique keys overlap in a chain of more than {_MOST_ROUNDS}. "
        "Keep on_violation='drop' on only one of its unique rules."
    )


def _stored_rows_to_compare(
    engine: Engine, stored: CopyOnWriteDelete, new_files: Sequence[StagedFile], rules: Sequence[Rule]
) -> dict[Rule, DataFrame]:
    """For each rule, the rows of the table's files whose statistics allow them to have a new row's key."""
    rows = {}
    for rule in rules:
        key = rule.unique_columns
        is_stored = set(key) <= set(stored.table.schema.names)
        if is_stored and (candidates := files_with_keys(engine, stored.table, new_files, key)):
            rows[rule] = stored.read(engine, candidates)
    return rows
