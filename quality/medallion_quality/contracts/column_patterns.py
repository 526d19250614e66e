"""Contract columns that are declared by a regular expression, such as `score_.*`.

Checks are declared before any file is seen, so a pattern has one set of rules, each of which covers all the columns
that it matches. Their conditions are written on two placeholders, which are filled in once the columns are known.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from medallion_quality.contracts.contract import Contract, unconverted
from medallion_quality.errors import ColumnMismatch
from medallion_quality.rules.expectations import ColumnRule
from medallion_quality.rules.rule import Rule
from medallion_quality.spelling import INTERNAL, identifier

# In a pattern's rules: a matching column's value, and its text if that did not convert.
MATCHED_VALUE, MATCHED_UNCONVERTED = f"{INTERNAL}matched_value", f"{INTERNAL}matched_unconverted"


def with_matching_columns(contract: Contract, names: Sequence[str]) -> Contract:
    """The contract, with a column for each of the names that a pattern matches and no other column has taken."""
    columns = list(contract.columns)
    for pattern in contract.patterns:
        taken = {column.name.lower() for column in columns}
        matching = [name for name in names if re.match(pattern.name, name) and name.lower() not in taken]
        if pattern.required and not matching:
            raise ColumnMismatch(
                f"its contract needs a column that matches {pattern.name!r}, and the input has only "
                f"{', '.join(names)}. Correct the pattern, or mark it Optional if such columns may be absent."
            )
        columns += [replace(pattern, name=name, matched_by=pattern.name) for name in matching]
    return replace(contract, columns=tuple(columns))


def on_matching_columns(rule: Rule, contract: Contract) -> Rule:
    """A pattern's rule, as one that each column it has matched in this contract must keep. Others stay as they are."""
    if not isinstance(rule, ColumnRule) or rule.column not in [pattern.name for pattern in contract.patterns]:
        return rule
    conditions = [
        rule.condition.replace(MATCHED_UNCONVERTED, unconverted(position)).replace(
            MATCHED_VALUE, identifier(column.name)
        )
        for position, column in enumerate(contract.columns)
        if column.matched_by == rule.column
    ]
    return replace(rule, condition=_all_of(conditions) if conditions else "TRUE")


def _all_of(conditions: Sequence[str]) -> str:
    """Their AND, as a balanced tree: a chain of hundreds would be too deep for the engines."""
    if len(conditions) == 1:
        return conditions[0]
    half = len(conditions) // 2
    return f"({_all_of(conditions[:half])}) AND ({_all_of(conditions[half:])})"
