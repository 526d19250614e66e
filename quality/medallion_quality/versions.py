"""The latest version of each key, or its whole history, as a function of the set of changes alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pyspark.sql import Column, DataFrame, Window, WindowSpec
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_quality.errors import DefinitionError
from medallion_quality.resolver import Resolver
from medallion_quality.rules import Expectation, Rule
from medallion_quality.spelling import INTERNAL, identifier, visible
from medallion_quality.text_order import misleads

SEQUENCE, DELETED = f"{INTERNAL}sequence", f"{INTERNAL}deleted"
START, END = "__START_AT", "__END_AT"
IS_NEW, APPLIED, CONFLICT = f"{INTERNAL}new", f"{INTERNAL}applied", f"{INTERNAL}conflict"
MISORDERED = f"{INTERNAL}misordered"
_CONTENT, _WINS, _OPENS = f"{INTERNAL}content", f"{INTERNAL}wins", f"{INTERNAL}opens"
_EXACT_JSON = {
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}


@dataclass(frozen=True)
class Selection:
    """Some columns, or all but some."""

    names: tuple[str, ...] = ()
    excluded: bool = True

    def of(self, columns: Sequence[str]) -> list[str]:
        return [name for name in columns if (name in self.names) != self.excluded]


@dataclass(frozen=True)
class Versions:
    """How a keyed table keeps its rows. The methods on DataFrames need the names to be `resolved`."""

    keys: tuple[str, ...]
    sequence_by: tuple[str, ...]
    scd_type: Literal[1, 2] = 1
    delete_when: str | None = None
    stored: Selection = Selection()
    tracked: Selection = Selection()

    def __post_init__(self) -> None:
        if not self.keys or not self.sequence_by:
            raise DefinitionError(
                "keys= and sequence_by= go together: the sequence says which row of a key is the latest."
            )
        if self.scd_type not in (1, 2):
            raise DefinitionError(f"scd_type={self.scd_type!r} must be 1 (the latest row) or 2 (all history).")
        if self.tracked.names and self.scd_type == 1:
            raise DefinitionError("History is tracked only with SCD type 2.")

    def resolved(self, resolver: Resolver, columns: Sequence[str], storable: Sequence[str]) -> "Versions":
        """With the changes' own column names. Expressions may use all `columns`; a key has to be one that is stored."""
        stored = replace(self.stored, names=resolver.require(self.stored.names, columns, "Choosing columns"))
        kept = stored.of(storable)
        return replace(
            self,
            keys=resolver.require(self.keys, kept, "its key"),
            sequence_by=tuple(resolver.expression(part, columns) for part in self.sequence_by),
            delete_when=self.delete_when and resolver.expression(self.delete_when, columns),
            stored=stored,
            tracked=replace(self.tracked, names=resolver.require(self.tracked.names, kept, "Tracking history")),
        )

    @property
    def present(self) -> Expectation:
        parts = [*map(identifier, self.keys), *(f"({part}\n)" for part in self.sequence_by)]
        return Expectation(
            name="key_and_sequence_not_null",
            action="drop",
            text=f"{', '.join((*self.keys, *self.sequence_by))} are not NULL",
            condition=" AND ".join(f"{part} IS NOT NULL" for part in parts),
        )

    @property
    def distinct(self) -> Rule:
        return Rule(name="one_row_per_sequence", action="warn", text="no two different rows share a key and a sequence")

    @property
    def conditions(self) -> list[Expectation]:
        """`delete_when`, to be checked like any other condition."""
        when = self.delete_when
        return [Expectation(name="delete_when", action="warn", text=when, condition=when)] if when else []

    def implies(self, unique: Sequence[str]) -> bool:
        """Whether these columns are unique among the current rows because they include the keys."""
        return {key.lower() for key in self.keys} <= {column.lower() for column in unique}

    def _parts(self, frame: DataFrame) -> list[tuple[Column, T.DataType]]:
        kind = frame.schema[SEQUENCE].dataType
        if self.sequence_by[1:] and isinstance(kind, T.StructType):
            return [(F.col(SEQUENCE)[field.name], field.dataType) for field in kind]
        return [(F.col(SEQUENCE), kind)]

    def _order(self, frame: DataFrame) -> list[Column]:
        """Sail cannot order a window by a struct, nor by bytes."""
        return [F.hex(part) if kind == T.BinaryType() else part for part, kind in self._parts(frame)]

    @property
    def _part_names(self) -> list[str]:
        """As Spark names the fields of a STRUCT(…)."""
        return [part if part.isidentifier() else f"col{n}" for n, part in enumerate(self.sequence_by, 1)]

    def annotate(self, frame: DataFrame) -> DataFrame:
        parts = [F.expr(part) for part in self.sequence_by]
        sequence = (
            parts[0]
            if len(parts) == 1
            else F.struct(*[p.alias(n) for p, n in zip(parts, self._part_names, strict=True)])
        )
        deleted = F.coalesce(F.expr(self.delete_when or "FALSE"), F.lit(False))
        return frame.withColumns({SEQUENCE: sequence, DELETED: deleted})

    def rank(self, changes: DataFrame) -> DataFrame:
        """Mark, among all changes of some keys, the one that wins each key and sequence, and what the new ones did.

        Of different rows with one key and sequence, a delete wins, and then the row whose JSON text sorts last.
        """
        keys = [identifier(key) for key in self.keys]
        row = F.struct(*map(identifier, sorted(visible(changes.columns))))
        changes = changes.withColumn(_CONTENT, F.when(F.col(DELETED), "~").otherwise(F.to_json(row, _EXACT_JSON)))
        tie = Window.partitionBy(*keys).orderBy(
            *[part.desc() for part in self._order(changes)], F.col(_CONTENT).desc(), F.col(IS_NEW)
        )

        def same(column: str, offset: int) -> Column:
            return F.lag(column, offset).over(tie).eqNullSafe(F.col(column))

        wins = ~same(SEQUENCE, 1)
        counts = wins if self.scd_type == 2 else F.row_number().over(tie) == 1
        repeat = same(SEQUENCE, 1) & same(_CONTENT, 1)
        rivalled = F.min(_CONTENT).over(Window.partitionBy(*keys, SEQUENCE)) != F.max(_CONTENT).over(
            Window.partitionBy(*keys, SEQUENCE)
        )
        marks = {_WINS: counts, APPLIED: counts & F.col(IS_NEW), CONFLICT: F.col(IS_NEW) & ~repeat & rivalled}
        if any(isinstance(kind, T.StringType) for _, kind in self._parts(changes)):
            marks[MISORDERED] = self._misordered(changes, keys, tie)
        return changes.withColumns(marks).drop(_CONTENT)

    def _misordered(self, changes: DataFrame, keys: Sequence[str], descending: WindowSpec) -> Column:
        """Where text puts two changes of a key in a doubtful order: the key, the expression, and its two values."""
        found, tied = F.lit(None).cast("array<string>"), F.lit(True)
        key = F.concat_ws(", ", *[F.col(name).cast("string") for name in keys])
        for sql, (part, kind) in zip(self.sequence_by, self._parts(changes), strict=True):
            above = F.lag(part).over(descending)
            if isinstance(kind, T.StringType):
                found = F.coalesce(found, F.when(tied & misleads(part, above), F.array(key, F.lit(sql), part, above)))
            tied &= above == part
        return found

    def derive(self, ranked: DataFrame) -> DataFrame:
        """The table's rows for the keys that were ranked."""
        columns = visible(ranked.columns)
        winners = ranked.filter(_WINS)
        if self.scd_type == 1:
            return winners.filter(~F.col(DELETED)).select(*map(identifier, columns))
        keys = [identifier(key) for key in self.keys]
        by_sequence = Window.partitionBy(*keys).orderBy(*self._order(ranked))
        tracked = F.struct(DELETED, *map(identifier, self.tracked.of(columns)))
        state = F.to_json(tracked, _EXACT_JSON)
        # A change that differs only in untracked columns updates the open version, which keeps its start.
        versions = winners.withColumn(_OPENS, ~F.lag(state).over(by_sequence).eqNullSafe(state))
        opened = F.last(F.when(F.col(_OPENS), F.col(SEQUENCE)), ignorenulls=True)
        last_of_version = F.coalesce(F.lead(_OPENS).over(by_sequence), F.lit(True))
        versions = versions.withColumns(
            {
                START: opened.over(by_sequence.rowsBetween(Window.unboundedPreceding, Window.currentRow)),
                END: F.lead(SEQUENCE).over(by_sequence),
                _WINS: last_of_version & ~F.col(DELETED),
            }
        )
        return versions.filter(_WINS).select(*map(identifier, columns), START, END)
