"""Rules that look beyond the row: references to another table, and uniqueness."""

from collections.abc import Mapping, Sequence

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_quality.errors import DefinitionError
from medallion_quality.rules.rule_results import RuleResults
from medallion_quality.rules.types import Reference, Rule, Unique
from medallion_quality.spelling import INTERNAL, identifier, type_name


def judge_reference(frame: DataFrame, rule: Reference, other: DataFrame, rule_results: RuleResults) -> DataFrame:
    """Record whether each row's columns are in the `other` table. Rules come here with their columns resolved."""
    columns, targets = rule.columns, rule.to
    for column, target in zip(columns, targets, strict=True):
        ours, theirs = frame.schema[column].dataType, other.schema[target].dataType
        if isinstance(ours, T.StringType) != isinstance(theirs, T.StringType):
            raise DefinitionError(
                f"{rule} compares {column} ({type_name(ours)}) with {rule.table}.{target} ({type_name(theirs)}). "
                "Give them the same type."
            )
    frame, found = _look_up(frame, columns, other, targets)
    return _without_lookups(rule_results.record(frame, {rule: _has_null(columns) | found}))


def judge_unique(
    frame: DataFrame,
    rules: Sequence[Unique],
    stored: Mapping[Unique, DataFrame],
    arrival: Sequence[Column],
    rule_results: RuleResults,
) -> DataFrame:
    """A row breaks the rule if a stored row has its key, or an earlier row that the frame's verdicts keep.

    With one rule that drops, this settles it. With several, dropping a row by one frees its other keys, so the
    caller repeats this until the number of kept rows stops changing.
    """
    conditions: dict[Rule, Column] = {}
    frame = frame.withColumn(f"{INTERNAL}key_kept", F.expr(f"CAST(NOT {rule_results.rejected} AS INT)"))
    for number, rule in enumerate(rules):
        columns, found = rule.columns, F.lit(False)
        if rule in stored:
            frame, found = _look_up(frame, columns, stored[rule], columns, number)
        # Rows without a key would otherwise all sort in one task.
        spread = F.when(_has_null(columns), arrival[-1]).otherwise(-1)
        earlier = Window.partitionBy(*map(identifier, columns), spread).orderBy(*arrival)
        claims = F.sum(f"{INTERNAL}key_kept").over(earlier.rowsBetween(Window.unboundedPreceding, Window.currentRow))
        conditions[rule] = _has_null(columns) | (~found & (claims == F.col(f"{INTERNAL}key_kept")))
    return _without_lookups(rule_results.record(frame, conditions))


def _look_up(
    frame: DataFrame, columns: Sequence[str], other: DataFrame, targets: Sequence[str], number: int = 0
) -> tuple[DataFrame, Column]:
    names = [f"{INTERNAL}key_{number}_{n}" for n in range(len(columns))]
    keys = other.select(*[F.col(identifier(t)).alias(name) for t, name in zip(targets, names, strict=True)]).distinct()
    equal = [F.col(identifier(column)) == F.col(name) for column, name in zip(columns, names, strict=True)]
    return frame.join(keys, equal, "left"), F.col(names[0]).isNotNull()


def _has_null(columns: Sequence[str]) -> Column:
    return F.expr(" OR ".join(f"{identifier(column)} IS NULL" for column in columns))


def _without_lookups(frame: DataFrame) -> DataFrame:
    return frame.drop(*[name for name in frame.columns if name.startswith(f"{INTERNAL}key_")])
