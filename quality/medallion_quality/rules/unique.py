"""The rule that no two rows have the same key."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from medallion_quality.resolver import Resolver
from medallion_quality.rules.lookups import LOOKUP, any_is_null, join_keys, without_lookup_columns
from medallion_quality.rules.rule import Rule
from medallion_quality.rules.rule_results import RuleResults
from medallion_quality.spelling import identifier

# 1 for a row that no rule rejects so far, and otherwise 0.
_IS_KEPT = f"{LOOKUP}kept"


@dataclass(frozen=True, kw_only=True)
class Unique(Rule):
    """No two rows may have the same values in these columns. The row that arrived first passes.

    A row with a NULL in one of the columns passes too.
    """

    columns: tuple[str, ...]

    is_row_level = True

    @property
    def unique_columns(self) -> tuple[str, ...]:
        return self.columns

    def definition(self) -> dict[str, Any]:
        return super().definition() | {"unique": self.columns}

    def resolved(self, resolver: Resolver, columns: Sequence[str], other_tables: Mapping[str, DataFrame]) -> Self:
        return replace(self, columns=resolver.require(self.columns, columns, self))


def validate_unique(
    rows: DataFrame,
    rules: Sequence[Rule],
    stored_rows: Mapping[Rule, DataFrame],
    arrival_order: Sequence[Column],
    results: RuleResults,
) -> DataFrame:
    """Record the results of these unique rules beside each row.

    A row breaks a rule if one of the `stored_rows` has its key, or an earlier row that no rule has rejected. With one
    unique rule, one call is enough. With several, a row that one rule drops frees its other keys, so the caller
    repeats the call until the number of rejected rows stops changing.
    """
    conditions: dict[Rule, Column] = {}
    rows = rows.withColumn(_IS_KEPT, F.expr(f"CAST(NOT {results.rejected} AS INT)"))
    for number, rule in enumerate(rules):
        key, is_stored = rule.unique_columns, F.lit(False)
        if rule in stored_rows:
            rows, is_stored = join_keys(rows, key, stored_rows[rule], key, number)
        # Rows without a key would otherwise all sort in one task.
        spread = F.when(any_is_null(key), arrival_order[-1]).otherwise(-1)
        same_key = Window.partitionBy(*map(identifier, key), spread).orderBy(*arrival_order)
        kept_so_far = F.sum(_IS_KEPT).over(same_key.rowsBetween(Window.unboundedPreceding, Window.currentRow))
        is_first = kept_so_far == F.col(_IS_KEPT)
        conditions[rule] = any_is_null(key) | (~is_stored & is_first)
    return without_lookup_columns(results.record(rows, conditions))
