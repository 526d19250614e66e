"""A rule in words, for a reader who is no programmer: what it asks, and what happens when it is broken.

`toads_greater_than_or_equal_to` becomes "toads must be at least 0". A SQL condition that has no plain wording is quoted
as it was written, so the words never say more or less than the rule does.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pyspark.sql import types as T

from medallion_quality.rules.expectations import ColumnRule, Expectation
from medallion_quality.rules.reference import Reference
from medallion_quality.rules.rule import Rule
from medallion_quality.rules.table_rules import TableRule
from medallion_quality.spelling import counted, type_name

# A warning does not say that the row is loaded, since the same row may break another rule too.
CONSEQUENCES = {
    "warn": "This is only a warning",
    "drop": "The row is set aside",
    "fail": "The whole file is refused",
}


@dataclass(frozen=True)
class Wording:
    """Puts the rules of one table into words.

    `types` has the type of each column. `names` has what the reader calls a column, such as its header in a file, where
    that is not the column's own name. The keys of both are in lower case.
    """

    types: Mapping[str, T.DataType | None] = field(default_factory=dict)
    names: Mapping[str, str] = field(default_factory=dict)

    def of(self, rule: Rule) -> str:
        """What the rule asks, as a sentence without its full stop."""
        if isinstance(rule, ColumnRule):
            return self._of_column_rule(rule)
        if isinstance(rule, Expectation):
            return self._of_expectation(rule)
        if isinstance(rule, Reference):
            return f"{self._listed(rule.columns)} must be found as {', '.join(rule.to)} in the table {rule.table}"
        if isinstance(rule, TableRule):
            return f"All rows of the table together must meet the condition: {rule.text}"
        if rule.unique_columns:
            return f"No two rows may have the same {self._listed(rule.unique_columns)}"
        return capitalised(rule.text)

    def name(self, column: str) -> str:
        return self.names.get(column.lower(), column)

    def _listed(self, columns: tuple[str, ...]) -> str:
        return " and ".join(map(self.name, columns))

    def _of_column_rule(self, rule: ColumnRule) -> str:
        from medallion_quality.rules.condition_words import condition_in_words  # sqlglot is slow to import.

        name = self.name(rule.column)
        if rule.kind == "local_time":
            return "A time must not be in an hour that is skipped or repeated when the clocks change"
        if not rule.column:
            return capitalised(rule.text)
        if rule.kind == "type":
            return f"{name} must be {type_in_words(self.types.get(rule.column.lower()))}"
        if rule.kind == "not_null":
            return f"{name} must have a value"
        words = condition_in_words(rule.condition, lambda _: name, is_about_values=True)
        return words or f"{name} must meet the condition: {rule.text.removeprefix(f'{rule.column}: ')}"

    def _of_expectation(self, rule: Expectation) -> str:
        from medallion_quality.rules.condition_words import condition_in_words

        words = condition_in_words(rule.condition, self.name) if rule.condition else None
        return words or f"The row must meet the condition: {' '.join(rule.text.split())}"


def columns_of(rule: Rule) -> tuple[str, ...]:
    """The columns whose values the rule is about, as the rule spells them."""
    from medallion_quality.rules.condition_words import columns_in

    if isinstance(rule, ColumnRule):
        return (rule.column,) if rule.column else ()
    if isinstance(rule, Expectation):
        return columns_in(rule.condition)
    return rule.unique_columns or tuple(rule.referenced_columns.values())


def consequence_of(rule: Rule) -> str:
    """What happens when the rule is broken, as a sentence without its full stop."""
    words = CONSEQUENCES[rule.action]
    if rule.tolerance:
        words += f". If more than {rule.tolerance} break the rule, the whole file is refused"
    return words


def capitalised(text: str) -> str:
    """The text as the start of a sentence. A first word that is a name, such as `try_cast`, stays as it is."""
    return text[:1].upper() + text[1:] if text.partition(" ")[0].isalpha() else text


def type_in_words(kind: T.DataType | None) -> str:
    """A type as words that follow "must be", such as "a whole number"."""
    match kind:
        case None:
            return "a value of any type"
        case T.StringType():
            return "text"
        case T.ByteType() | T.ShortType() | T.IntegerType() | T.LongType():
            return "a whole number"
        case T.DecimalType(scale=0):
            return f"a whole number of at most {counted(kind.precision, 'digit')}"
        case T.DecimalType():
            return f"a number with at most {counted(kind.scale, 'decimal')}"
        case T.NumericType():
            return "a number"
        case T.BooleanType():
            return "true or false"
        case T.DateType():
            return "a date"
        case T.TimestampType() | T.TimestampNTZType():
            return "a date and time"
        case T.BinaryType():
            return "bytes, written in base64"
    return f"JSON of the form {type_name(kind)}"
