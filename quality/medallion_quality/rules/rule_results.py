"""Judging each row once, and recording the verdict on every rule beside the row.

A verdict takes two bits of a 64-bit column: the low one says that the row broke the rule, the high one that the rule
was NULL. Counts, quarantine and samples are all read from these columns once they are written, so a rule that is not
deterministic cannot give two answers.
"""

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

_PER_WORD = 31


@dataclass(frozen=True)
class RuleResults:
    rules: tuple[Rule, ...]

    @cached_property
    def columns(self) -> list[str]:
        return [f"{INTERNAL}verdict_{n}" for n in range(max(1, -(-len(self.rules) // _PER_WORD)))]

    def record(self, frame: DataFrame, conditions: Mapping[Rule, Column]) -> DataFrame:
        """Record these rules' verdicts, in place of any that the frame has for them."""
        present = set(frame.columns)
        judged: dict[str, dict[int, Column]] = {word: {} for word in self.columns}
        for rule, condition in conditions.items():
            word, shift = self._place(rule)
            judged[word][shift] = condition
        null_verdict, words = F.lit(3).cast("long"), {}
        for word, by_shift in judged.items():
            other_bits = 2**62 - 1 - sum(3 << shift for shift in by_shift)
            terms = [F.expr(f"{word} & {other_bits}L" if word in present else "0L")]
            for shift, condition in by_shift.items():
                # `least` passes over NULL. With `coalesce`, Sail would evaluate a random condition twice.
                terms.append(F.shiftleft(F.least((~condition).cast("long"), null_verdict), shift))
            words[word] = _bits_of_all(terms)
        # In one projection: Sail's planner pays for each further one with the square of the columns.
        return frame.withColumns(words)

    def broke(self, rules: Iterable[Rule]) -> str:
        """SQL: the row broke at least one of these rules."""
        masks: Counter[str] = Counter()
        for word, shift in map(self._place, rules):
            masks[word] |= 1 << shift
        return "(" + (" OR ".join(f"({word} & {mask}L) != 0" for word, mask in masks.items()) or "FALSE") + ")"

    @property
    def rejected(self) -> str:
        return self.broke(rule for rule in self.rules if rule.action != "warn")

    @property
    def broken_names(self) -> str:
        """SQL: an array of the names of all rules that the row broke."""
        names = ", ".join(f"CASE WHEN {self.broke([rule])} THEN {literal(rule.name)} END" for rule in self.rules)
        return f"split(concat_ws({literal(chr(0))}, {names}), {literal(chr(0))})"  # array_compact is interpreted.

    def count(self, batch: Any) -> Counter[tuple[int, bool]]:
        """From an Arrow batch of the verdict columns: rows by (position of a rule that they broke, it was NULL)."""
        counts: Counter[tuple[int, bool]] = Counter()
        for number, word in enumerate(self.columns):
            if word not in batch.schema.names:  # Rows that were judged before its rules were added.
                continue
            rule_results = batch.column(word)
            tally = pc.value_counts(rule_results.filter(pc.not_equal(rule_results, 0)))
            for bits, rows in zip(tally.field(0).to_pylist(), tally.field(1).to_pylist(), strict=True):
                while bits:
                    shift = (bits & -bits).bit_length() - 1
                    counts[number * _PER_WORD + shift // 2, bool(bits >> shift & 2)] += rows
                    bits &= ~(3 << shift)
        return counts

    def breakers(self, batch: Any, rule: Rule, most: int) -> Any:
        """The first rows of an Arrow batch that broke the rule."""
        word, shift = self._place(rule)
        return batch.take(
            pc.indices_nonzero(pc.bit_wise_and(batch.column(word), pa.scalar(1 << shift, pa.int64())))[:most]
        )

    def _place(self, rule: Rule) -> tuple[str, int]:
        word, position = divmod(self._positions[rule.name], _PER_WORD)
        return self.columns[word], 2 * position

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {rule.name: position for position, rule in reversed(list(enumerate(self.rules)))}


def _bits_of_all(terms: Sequence[Column]) -> Column:
    """Their bitwise OR, as a balanced tree: a chain would be too deep for Spark Connect."""
    if len(terms) == 1:
        return terms[0]
    half = len(terms) // 2
    return _bits_of_all(terms[:half]).bitwiseOR(_bits_of_all(terms[half:]))
