"""Contract columns that are declared by a regular expression, such as `score_.*`.

Dagster's checks have to be declared before any file is seen. So a pattern has one set of rules, and each rule covers
all the columns that the pattern matches. A rule's condition is written with placeholders for the column, which
`on_matching_columns` fills in once the input's columns are known.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from medallion_quality.contracts.contract import Contract, unconverted
from medallion_quality.errors import ColumnMismatch
from medallion_quality.rules.expectations import ColumnRule
from medallion_quality.rules.rule import Rule
from medallion_quality.spelling import INTERNAL, identifier

# The placeholders: for a matching column's converted value, and for its original text if conversion failed.
MATCHED_VALUE, MATCHED_UNCONVERTED = f"{INTERNAL}matched_value", f"{INTERNAL}matched_unconverted"


def with_matching_columns(contract: Contract, names: Sequence[str]) -> Contract:
    """The contract, with a column added for each of the input's `names` that matches a pattern.

    A name that the contract declares in full, or that an earlier pattern has matched, is not added again.
    """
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
    """For the rule of a pattern, a rule that requires its condition of every column that the pattern has matched.

    `contract` is the result of `with_matching_columns`. Any other rule is returned unchanged.
    """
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
    """SQL: all conditions joined by AND, as a balanced tree. A chain of hundreds would be too deep for the engines."""
    if len(conditions) == 1:
        return conditions[0]
    half = len(conditions) // 2
    return f"({_all_of(conditions[:half])}) AND ({_all_of(conditions[half:])})"
