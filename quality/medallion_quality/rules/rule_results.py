"""Validating each row once, and recording the result of every rule beside the row.

The results are packed into BIGINT columns, called words here, with 31 rules in each. A rule has two bits: 00 means that
the row passed, 01 that the condition was FALSE, and 11 that it was NULL, which also breaks the rule.

Counts, quarantine and example rows are all read from these columns after they have been written. So a rule that is not
deterministic, such as one that reads the clock, cannot give two answers for one row.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from medallion_quality.rules.rule import Rule
from medallion_quality.spelling import INTERNAL, literal

_RULES_PER_WORD = 31


@dataclass(frozen=True)
class RuleResults:
    """Writes and reads the result columns for these rules. A rule's position in `rules` decides which bits it has."""

    rules: tuple[Rule, ...]

    @cached_property
    def columns(self) -> list[str]:
        """The names of the result columns."""
        word_count = max(1, math.ceil(len(self.rules) / _RULES_PER_WORD))
        return [f"{INTERNAL}verdict_{n}" for n in range(word_count)]

    def record(self, frame: DataFrame, conditions: Mapping[Rule, Column]) -> DataFrame:
        """Evaluate these conditions and store their results in the frame. Other rules' results stay as they are."""
        present = set(frame.columns)
        conditions_by_word: dict[str, dict[int, Column]] = {word: {} for word in self.columns}
        for rule, condition in conditions.items():
            word, shift = self._word_and_shift(rule)
            conditions_by_word[word][shift] = condition
        null_result, words = F.lit(3).cast("long"), {}
        for word, by_shift in conditions_by_word.items():
            other_bits = 2**62 - 1 - sum(3 << shift for shift in by_shift)
            terms = [F.expr(f"{word} & {other_bits}L" if word in present else "0L")]
            for shift, condition in by_shift.items():
                # This gives 0 for TRUE, 1 for FALSE and 3 for NULL, because `least` skips NULL. With `coalesce`, Sail
                # would evaluate a random condition twice.
                terms.append(F.shiftleft(F.least((~condition).cast("long"), null_result), shift))
            words[word] = _bitwise_or(terms)
        # All in one projection: each further projection costs Sail planning time in the square of the column count.
        return frame.withColumns(words)

    def broke(self, rules: Iterable[Rule]) -> str:
        """SQL: the row broke at least one of these rules."""
        masks: Counter[str] = Counter()
        for word, shift in map(self._word_and_shift, rules):
            masks[word] |= 1 << shift
        return "(" + (" OR ".join(f"({word} & {mask}L) != 0" for word, mask in masks.items()) or "FALSE") + ")"

    @property
    def rejected(self) -> str:
        """SQL: the row broke a drop or fail rule, and so stays out of the table."""
        return self.broke(rule for rule in self.rules if rule.action != "warn")

    @property
    def broken_names(self) -> str:
        """SQL: an array of the names of all rules that the row broke."""
        names = ", ".join(f"CASE WHEN {self.broke([rule])} THEN {literal(rule.name)} END" for rule in self.rules)
        # Joining and splitting drops the NULLs. So would array_compact, but Spark interprets that, which is slower.
        separator = literal("\0")
        return f"split(concat_ws({separator}, {names}), {separator})"

    def breaking_rows(self, batch: Any, rule: Rule, most: int) -> Any:
        """The first rows of an Arrow batch that broke the rule, up to `most` of them."""
        word, shift = self._word_and_shift(rule)
        broken_bit = pc.bit_wise_and(batch.column(word), pa.scalar(1 << shift, pa.int64()))
        return batch.take(pc.indices_nonzero(broken_bit)[:most])

    def _word_and_shift(self, rule: Rule) -> tuple[str, int]:
        """The column that holds the rule's result, and the position of the lower of its two bits."""
        word, position = divmod(self._positions[rule.name], _RULES_PER_WORD)
        return self.columns[word], 2 * position

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {rule.name: position for position, rule in reversed(list(enumerate(self.rules)))}


def count_broken_rules(batches: Iterable[Any], columns: Sequence[str]) -> Counter[tuple[int, bool]]:
    """Count the broken rules in Arrow batches of the result `columns`.

    Each key is (the rule's position among the rules, whether its condition was NULL). Its value is a number of rows.
    """
    counts: Counter[tuple[int, bool]] = Counter()
    for batch in batches:
        for number, word in enumerate(columns):
            if word not in batch.schema.names:  # These rows were validated before this word's rules were added.
                continue
            rule_results = batch.column(word)
            value_counts = pc.value_counts(rule_results.filter(pc.not_equal(rule_results, 0)))
            for bits, rows in zip(value_counts.field(0).to_pylist(), value_counts.field(1).to_pylist(), strict=True):
                while bits:
                    shift = (bits & -bits).bit_length() - 1  # The position of the lowest bit that is set.
                    rule_position = number * _RULES_PER_WORD + shift // 2
                    was_null = bool(bits >> shift & 2)
                    counts[rule_position, was_null] += rows
                    bits &= ~(3 << shift)
    return counts


def _bitwise_or(terms: Sequence[Column]) -> Column:
    """The bitwise OR of all terms, as a balanced tree. A chain would be too deep for Spark Connect."""
    if len(terms) == 1:
        return terms[0]
    half = len(terms) // 2
    return _bitwise_or(terms[:half]).bitwiseOR(_bitwise_or(terms[half:]))
