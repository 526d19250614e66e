"""The warnings that count the local times which a change of the clocks skips or repeats.

Two belong to a contract that reads timestamps in a zone whose clocks change, and one to a keyed table there. They are
no part of a table's definition, because they follow from its columns, its keys and its time zone, which are.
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

# It stands between a text that did not convert and the cause. Unicode keeps this character for a program's own use.
CAUSE_MARK = "\ufdd1"
_SKIPPED, _REPEATED = f"{INTERNAL}skipped_time", f"{INTERNAL}repeated_time"

# Such a time breaks its column's type rule too, which decides what becomes of the row. This rule names the cause.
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
    """The warnings for columns with these settings, which hold timestamps, in a pipeline with this zone."""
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
        """The hidden columns that the rules test."""
        found = {_SKIPPED: self.skipped, _REPEATED: self.repeated}
        return {name: F.expr(" OR ".join(tests) or "FALSE") for name, tests in found.items()}


def with_cause(text: str, conversion: Conversion, options: Options, zone: str) -> str:
    """SQL: the text of a value that did not convert, and after `CAUSE_MARK` the cause, if a change of the clocks is."""
    if conversion.is_skipped is None:
        return text
    place = "its zone" if options.zone_names else zone
    causes = {conversion.is_skipped: f"has a time that does not exist in {place}, because the clocks skip it"}
    if options.ambiguous == "refuse" and conversion.is_repeated:
        causes[conversion.is_repeated] = f"occurs twice in {place}, and the column has ambiguous='refuse'"
    cases = " ".join(f"WHEN {test} THEN {literal(CAUSE_MARK + cause)}" for test, cause in causes.items())
    return f"concat({text}, CASE {cases} ELSE '' END)"
