"""The settings of a keyed table, and the columns that they add to its changes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from medallion_quality import sail
from medallion_quality.errors import DefinitionError
from medallion_quality.plan_text import reads_clock
from medallion_quality.resolver import Resolver
from medallion_quality.rules.expectations import Expectation
from medallion_quality.rules.rule import Rule, Tolerance
from medallion_quality.spelling import INTERNAL, identifier

SEQUENCE, DELETED = f"{INTERNAL}sequence", f"{INTERNAL}deleted"
TRUNCATES = f"{INTERNAL}truncates"
START, END = "__START_AT", "__END_AT"
# What orders changes with one key and sequence: when each landed, its position then, and its place among its siblings.
ARRIVAL = (f"{INTERNAL}arrived_at", f"{INTERNAL}arrival_position", f"{INTERNAL}arrival_sibling")


@dataclass(frozen=True)
class Selection:
    """Some columns, or all but some."""

    names: tuple[str, ...] = ()
    excluded: bool = True

    def of(self, columns: Sequence[str]) -> list[str]:
        return [name for name in columns if (name in self.names) != self.excluded]


@dataclass(frozen=True)
class Versions:
    """How a keyed table keeps its rows. The methods on DataFrames need the names to be `resolved`.

    A change for which `truncate_when` holds deletes every key. In the columns of `ignore_nulls`, a NULL leaves the
    value that the key had. If it `takes_snapshots`, each value of its one sequence names a full snapshot, and an
    update fails if one would delete more keys than `delete_tolerance` allows.
    """

    keys: tuple[str, ...]
    sequence_by: tuple[str, ...]
    scd_type: Literal[1, 2] = 1
    delete_when: str | None = None
    stored: Selection = Selection()
    tracked: Selection = Selection()
    truncate_when: str | None = None
    ignore_nulls: Selection | None = None
    takes_snapshots: bool = False
    delete_tolerance: Tolerance | None = None

    def __post_init__(self) -> None:
        if not self.keys or not self.sequence_by:
            raise DefinitionError(
                "keys= and sequence_by= go together: the sequence says which row of a key is the latest."
            )
        if self.scd_type not in (1, 2):
            raise DefinitionError(f"scd_type={self.scd_type!r} must be 1 (the latest row) or 2 (all history).")
        if self.tracked.names and self.scd_type == 1:
            raise DefinitionError("History is tracked only with SCD type 2.")
        if self.truncate_when and self.scd_type == 2:
            raise DefinitionError("A truncation is applied only with SCD type 1.")

    def resolved(self, resolver: Resolver, columns: Sequence[str], storable: Sequence[str]) -> "Versions":
        """With the changes' own column names. Expressions may use all `columns`; a key has to be one that is stored."""
        stored = replace(self.stored, names=resolver.require(self.stored.names, columns, "Choosing columns"))
        kept, ignore_nulls = stored.of(storable), self.ignore_nulls
        if ignore_nulls:
            ignore_nulls = replace(ignore_nulls, names=resolver.require(ignore_nulls.names, kept, "Ignoring NULL"))
        return replace(
            self,
            keys=resolver.require(self.keys, kept, "its key"),
            sequence_by=tuple(resolver.expression(part, columns) for part in self.sequence_by),
            delete_when=self.delete_when and resolver.expression(self.delete_when, columns),
            stored=stored,
            tracked=replace(self.tracked, names=resolver.require(self.tracked.names, kept, "Tracking history")),
            truncate_when=self.truncate_when and resolver.expression(self.truncate_when, columns),
            ignore_nulls=ignore_nulls,
        )

    @property
    def present(self) -> Expectation:
        keys = [f"{identifier(key)} IS NOT NULL" for key in self.keys]
        if self.truncate_when:  # A truncation has no key.
            keys = [f"({key} OR ({self.truncate_when}\n))" for key in keys]
        return Expectation(
            name="key_and_sequence_not_null",
            action="drop",
            text=f"{', '.join((*self.keys, *self.sequence_by))} are not NULL",
            condition=" AND ".join([*keys, *(f"({part}\n) IS NOT NULL" for part in self.sequence_by)]),
        )

    @property
    def distinct(self) -> Rule:
        return Rule(name="one_row_per_sequence", action="warn", text="no two different rows share a key and a sequence")

    @property
    def conditions(self) -> list[Expectation]:
        """`delete_when` and `truncate_when`, to be checked like any other condition."""
        given = {"delete_when": self.delete_when, "truncate_when": self.truncate_when}
        return [Expectation(name=name, action="warn", text=sql, condition=sql) for name, sql in given.items() if sql]

    @property
    def marks(self) -> list[str]:
        """The columns that `annotate` adds."""
        return [SEQUENCE, DELETED, *ARRIVAL, *([TRUNCATES] if self.truncate_when else [])]

    def implies(self, unique: Sequence[str]) -> bool:
        """Whether these columns are unique among the current rows because they include the keys."""
        return {key.lower() for key in self.keys} <= {column.lower() for column in unique}

    @property
    def identifies_changes(self) -> bool:
        """Whether the sequence is a change's own, and not just its key or the time at which it is loaded."""
        keys = {key.lower() for key in self.keys}
        parts = [part.strip("` ").lower() for part in self.sequence_by]
        return any(part not in (*keys, "ingested_at") and not reads_clock(part) for part in parts)

    @property
    def _part_names(self) -> list[str]:
        """As Spark names the fields of a STRUCT(…)."""
        return [part if part.isidentifier() else f"col{n}" for n, part in enumerate(self.sequence_by, 1)]

    def annotate(self, frame: DataFrame, arrived_at: Column, position: Column) -> DataFrame:
        """The rows as changes: with their sequence, whether they delete, and their arrival."""
        parts = [sail.expression(frame, part) for part in self.sequence_by]
        named = [part.alias(name) for part, name in zip(parts, self._part_names, strict=True)]
        deleted = F.coalesce(sail.expression(frame, self.delete_when or "FALSE"), F.lit(False))
        if self.truncate_when:
            frame = frame.withColumn(TRUNCATES, F.coalesce(sail.expression(frame, self.truncate_when), F.lit(False)))
            deleted |= F.col(TRUNCATES)
        arrival = dict(zip(ARRIVAL, (arrived_at, position, F.monotonically_increasing_id()), strict=True))
        return frame.withColumns({SEQUENCE: F.struct(*named) if parts[1:] else parts[0], DELETED: deleted, **arrival})
