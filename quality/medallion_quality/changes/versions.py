"""The settings of a keyed table: one that applies changes (inserts, updates and deletes) to its rows by key."""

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

# Internal columns of a change: the value of `sequence_by`, whether it deletes its key, and whether it deletes all keys.
SEQUENCE, DELETED = f"{INTERNAL}sequence", f"{INTERNAL}deleted"
TRUNCATES = f"{INTERNAL}truncates"
# The columns of an SCD type 2 table that say from which sequence value a version is valid, and until which.
START, END = "__START_AT", "__END_AT"
# The columns that order changes with the same key and sequence: when the source row was loaded, its position in that
# load, and a number that tells apart several changes that were made from one source row.
ARRIVAL = (f"{INTERNAL}arrived_at", f"{INTERNAL}arrival_position", f"{INTERNAL}arrival_sibling")


@dataclass(frozen=True)
class Selection:
    """A choice of columns: all except `names` if `excluded` is true, and otherwise only `names`."""

    names: tuple[str, ...] = ()
    excluded: bool = True

    def of(self, columns: Sequence[str]) -> list[str]:
        """The chosen ones among these columns."""
        return [name for name in columns if (name in self.names) != self.excluded]


@dataclass(frozen=True)
class Versions:
    """How a keyed table turns changes into rows. Call `resolved` before using it on a DataFrame.

    - `keys` are the columns that identify a row, and `sequence_by` are SQL expressions that order a key's changes.
    - `scd_type` is 1 to keep each key's latest row, or 2 to keep its history.
    - `delete_when` is a SQL condition for a change that deletes its key, and `truncate_when` for one that deletes every
      key.
    - `stored` are the columns that the table keeps. With type 2, a change in a `tracked` column starts a new version.
    - In the columns of `ignore_nulls`, a NULL leaves the value that the key had.
    - With `takes_snapshots`, the input is full extracts, each identified by its sequence value. An update fails if a
      snapshot would delete more keys than `delete_tolerance` allows.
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
        """These settings with each column spelled as the changes really have it.

        Expressions may use all `columns`. Keys and the other lists of columns may use only those of `storable` that the
        table stores, except to leave them out.
        """
        stored = replace(self.stored, names=resolver.require(self.stored.names, columns, "Choosing columns"))
        kept = stored.of(storable)

        def among_kept(selection: Selection, purpose: str) -> Selection:
            known = [*kept, *stored.names] if selection.excluded else kept
            return replace(selection, names=resolver.require(selection.names, known, purpose))

        return replace(
            self,
            keys=resolver.require(self.keys, kept, "its key"),
            sequence_by=tuple(resolver.expression(part, columns) for part in self.sequence_by),
            delete_when=self.delete_when and resolver.expression(self.delete_when, columns),
            stored=stored,
            tracked=among_kept(self.tracked, "Tracking history"),
            truncate_when=self.truncate_when and resolver.expression(self.truncate_when, columns),
            ignore_nulls=self.ignore_nulls and among_kept(self.ignore_nulls, "Ignoring NULL"),
        )

    @property
    def present(self) -> Expectation:
        """The built-in rule that quarantines a change whose key or sequence is NULL."""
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
        """The built-in warning about different changes that have the same key and sequence."""
        return Rule(name="one_row_per_sequence", action="warn", text="no two different rows share a key and a sequence")

    @property
    def conditions(self) -> list[Expectation]:
        """`delete_when` and `truncate_when` as expectations, so that their SQL can be checked like that of a rule."""
        given = {"delete_when": self.delete_when, "truncate_when": self.truncate_when}
        return [Expectation(name=name, action="warn", text=sql, condition=sql) for name, sql in given.items() if sql]

    @property
    def marks(self) -> list[str]:
        """The internal columns that `annotate` adds."""
        return [SEQUENCE, DELETED, *ARRIVAL, *([TRUNCATES] if self.truncate_when else [])]

    def implies(self, unique: Sequence[str]) -> bool:
        """Whether the `unique` columns include all keys, so that they are always unique among the current rows."""
        return {key.lower() for key in self.keys} <= {column.lower() for column in unique}

    @property
    def identifies_changes(self) -> bool:
        """Whether the sequence comes from the change's own data, so that it is the same if the change is sent again.

        That is not so if `sequence_by` has only keys, `ingested_at` or the current time.
        """
        keys = {key.lower() for key in self.keys}
        parts = [part.strip("` ").lower() for part in self.sequence_by]
        return any(part not in (*keys, "ingested_at") and not reads_clock(part) for part in parts)

    @property
    def _part_names(self) -> list[str]:
        """A field name for each `sequence_by` expression, chosen as Spark does for STRUCT(…)."""
        return [part if part.isidentifier() else f"col{n}" for n, part in enumerate(self.sequence_by, 1)]

    def annotate(self, frame: DataFrame, arrived_at: Column, position: Column) -> DataFrame:
        """Turn rows into changes, by adding SEQUENCE, DELETED, the ARRIVAL columns and, if it applies, TRUNCATES."""
        parts = [sail.expression(frame, part) for part in self.sequence_by]
        named = [part.alias(name) for part, name in zip(parts, self._part_names, strict=True)]
        deleted = F.coalesce(sail.expression(frame, self.delete_when or "FALSE"), F.lit(False))
        if self.truncate_when:
            frame = frame.withColumn(TRUNCATES, F.coalesce(sail.expression(frame, self.truncate_when), F.lit(False)))
            deleted |= F.col(TRUNCATES)
        arrival = dict(zip(ARRIVAL, (arrived_at, position, F.monotonically_increasing_id()), strict=True))
        sequence = F.struct(*named) if len(parts) > 1 else parts[0]
        return frame.withColumns({SEQUENCE: sequence, DELETED: deleted, **arrival})
