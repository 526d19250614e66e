"""The built-in warnings about local times that are skipped or repeated when the clocks change.

In Europe/Oslo, 02:30 does not exist on the night that summer time starts, and occurs twice on the night that it ends. A
contract that reads timestamps in such a zone gets the rules EXIST and UNAMBIGUOUS, and a keyed table gets
SEQUENCE_UNAMBIGUOUS. They are not stored in the table's definition, because they follow from its columns, keys and time
zone.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from pyspark.sql import Column
from pyspark.sql import functions as F

from medallion_quality.conversion.local_times import changes_clocks
from medallion_quality.conversion.options import Options
from medallion_quality.conversion.steps import Conversion
from medallion_quality.rules.expectations import ColumnRule
from medallion_quality.rules.rule import Rule
from medallion_quality.spelling import INTERNAL, literal

# Separates a text that did not convert from the explanation after it. Unicode reserves this character for internal use.
CAUSE_MARK = "\ufdd1"
_SKIPPED, _REPEATED = f"{INTERNAL}skipped_time", f"{INTERNAL}repeated_time"

# A skipped time also breaks its column's type rule, which decides what becomes of the row. This rule names the cause.
EXIST = ColumnRule(
    name="local_times_exist",
    action="warn",
    text="no local time is one that the clocks skip when they go forward",
    condition=f"NOT {_SKIPPED}",
    column="",
    kind="local_time",
)
UNAMBIGUOUS = ColumnRule(
    name="local_times_unambiguous",
    action="warn",
    text="no local time occurs twice as the clocks go back. One that does is read as the first, unless its column "
    "has ambiguous='second' or 'refuse'",
    condition=f"NOT {_REPEATED}",
    column="",
    kind="local_time",
)
SEQUENCE_UNAMBIGUOUS = Rule(
    name="sequence_unambiguous",
    action="warn",
    text="no change is put before one that arrived earlier by a local time that occurs twice",
)


def rules_for(timestamps: Iterable[Options], zone: str) -> tuple[ColumnRule, ...]:
    """The warnings that a contract needs, given the options of its timestamp columns and the pipeline's time zone."""
    is_needed = any(options.zone_names or changes_clocks(options.timezone or zone) for options in timestamps)
    return (EXIST, UNAMBIGUOUS) if is_needed else ()


def is_about_local_times(rule: Rule) -> bool:
    return isinstance(rule, ColumnRule) and rule.kind == "local_time"


@dataclass
class Findings:
    """Gathers, column by column, the SQL for whether a row has a skipped time or a repeated one."""

    skipped: list[str] = field(default_factory=list)
    repeated: list[str] = field(default_factory=list)

    def add(self, conversion: Conversion, options: Options) -> None:
        if conversion.is_skipped:
            self.skipped.append(conversion.is_skipped)
        if conversion.is_repeated and options.ambiguous not in ("first", "second"):
            self.repeated.append(conversion.is_repeated)

    @property
    def columns(self) -> dict[str, Column]:
        """The two internal columns that the rules EXIST and UNAMBIGUOUS test."""
        found = {_SKIPPED: self.skipped, _REPEATED: self.repeated}
        return {name: F.expr(" OR ".join(tests) or "FALSE") for name, tests in found.items()}


def with_cause(text: str, conversion: Conversion, options: Options, zone: str) -> str:
    """SQL: the `text` of a value that did not convert, with an explanation if a change of the clocks is the cause.

    The explanation is appended after `CAUSE_MARK`.
    """
    if conversion.is_skipped is None:
        return text
    place = "its zone" if options.zone_names else zone
    causes = {conversion.is_skipped: f"has a time that does not exist in {place}, because the clocks skip it"}
    if options.ambiguous == "refuse" and conversion.is_repeated:
        causes[conversion.is_repeated] = f"occurs twice in {place}, and the column has ambiguous='refuse'"
    cases = " ".join(f"WHEN {test} THEN {literal(CAUSE_MARK + cause)}" for test, cause in causes.items())
    return f"concat({text}, CASE {cases} ELSE '' END)"
