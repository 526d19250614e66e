"""Applying people's fixes and dismissals to rows that are read again, as in a replay or a full refresh.

A *fix* gives a quarantined row other values. A *dismissal* keeps it out of its table for good. Neither changes the
input table. They are joined to the rows whenever those are read (`decided_rows.py`). A fix or a dismissal is *active*
until it is undone.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from medallion_assets.analysis.branches import Part
from medallion_assets.analysis.identity import RowValues, is_plain
from medallion_assets.analysis.trace import TRACE
from medallion_assets.catalog.decisions import Decision, Decisions
from medallion_assets.catalog.layout.quarantine_columns import BROKEN_RULES, DISMISSED_AT
from medallion_assets.catalog.layout.state_fields import AlteredColumns
from medallion_assets.model.node import Node
from medallion_assets.update.inputs.bronze_ids import BronzeIds
from medallion_assets.update.inputs.column_history import alterations_of, names_today, present_names
from medallion_assets.update.inputs.decided_rows import DECIDED_ID, DecidedRows, as_frame, ids_in
from medallion_quality.rules.expectations import Expectation
from medallion_quality.spelling import INTERNAL, identifier
from medallion_resources.delta.protocol.row_ids import ROW_ID, SOURCE_ROW
from medallion_resources.delta.update import Update
from medallion_resources.engines.engine import Engine

# The columns that the join with the fixes or the dismissals adds to a row.
_ID = f"{INTERNAL}decision"
_DECIDED_AT = f"{INTERNAL}decided_at"
_DISMISSED = f"{INTERNAL}decided_out"
# This rule keeps a dismissed row out of its table, also if the rules that it broke are gone.
WAS_DISMISSED = Expectation(
    name="was_dismissed", action="drop", text="it is not dismissed", condition=f"NOT {_DISMISSED}"
)


class ActiveCorrections:
    """The fixes and dismissals that apply to the rows of one update of the table `node`."""

    def __init__(self, update: Update, engine: Engine, node: Node, decisions: Decisions) -> None:
        self._update, self._engine, self._node = update, engine, node
        self._fixes, self._dismissals = decisions.fixes, decisions.dismissals
        self.bronze_ids = BronzeIds(update.lake, node)
        alterations = self.alterations if decisions.active else []
        self._fixed_rows = DecidedRows(update, engine, self._fixes, self.bronze_ids, alterations)
        self._dismissed_rows = DecidedRows(update, engine, self._dismissals, self.bronze_ids, alterations)
        # For each input that `fixed` was given: its rows to which a fix applies.
        self._with_fixes: list[DataFrame] = []

    @cached_property
    def alterations(self) -> list[AlteredColumns]:
        """The renames and widenings that the table and its inputs have had, oldest first."""
        return alterations_of(map(self._update.lake.open, [self._node.name, *self._node.data_inputs]))

    @property
    def rules(self) -> Sequence[Expectation]:
        """The rules to validate after the table's own. They need the column that `flagged` adds."""
        return [WAS_DISMISSED] if self._dismissals else []

    def fixed(self, rows: DataFrame, is_bronze: bool, alterations: Sequence[AlteredColumns] = ()) -> DataFrame:
        """An input's rows with their fixed values. Each row's trace column still has the values that it came with.

        A value is replaced only if it is still the one that the fix was made for. A bronze row's may have changed with
        its source's settings. For any other row, that is known from the digest by which it was found.
        `alterations` are those of the input.
        """
        if not self._fixes:
            return rows
        schema = rows.drop(TRACE).schema
        values = {field.name: F.col(identifier(field.name)) for field in schema}
        row_values = None if is_bronze else [(field, values[field.name]) for field in schema]
        marked = self._fixed_rows.marked(rows, [F.col(TRACE)[name] for name in SOURCE_ROW], row_values)
        fixes = self._fixes
        if not is_bronze:
            fixes = {row_id: _renamed(fix, schema.names, alterations) for row_id, fix in fixes.items()}
        fixed_columns = sorted({name for fix in fixes.values() for name in fix.new_values})
        any_applies = F.lit(False)
        for number, name in enumerate(fixed_columns):
            if name in values and is_plain(schema[name].dataType):
                is_fixed, old, new = map(F.col, _fix_column_names(number))
                applies = is_fixed & old.eqNullSafe(values[name].cast("string")) if is_bronze else is_fixed
                values[name] = F.when(applies, new.cast(schema[name].dataType)).otherwise(values[name])
                any_applies |= applies
        with_fixes = marked.join(self._fix_frame(fixes, fixed_columns), F.col(DECIDED_ID) == F.col(_ID), "left")
        self._with_fixes.append(with_fixes.filter(any_applies))
        return with_fixes.select(*[value.alias(name) for name, value in values.items()], TRACE)

    def applied_fixes(self) -> set[str]:
        """The row ids of the fixes that apply to any row that `fixed` was given. This reads those rows again."""
        return {row_id for rows in self._with_fixes for row_id in ids_in(rows)}

    def flagged(self, part: Part, is_bronze: bool) -> Part:
        """A flow's rows, with a boolean column that says whether each one has been dismissed.

        Quarantine may have stored a row as its source row or as the query's output, so both ids are looked up.
        `is_bronze` says whether the rows were read from a bronze table.
        """
        if not self._dismissals:
            return part
        branch, frame = part.branch, part.frame
        bronze_row = [F.col(name) for name in SOURCE_ROW]
        held_as: list[RowValues | None] = []
        if branch.traced:
            source = [(field, F.col(branch.carried[field.name])) for field in branch.source_row.fields]
            held_as.append(None if is_bronze else source)
        if branch.may_hold_output:
            fields = frame.select(f"{branch.output}.*").schema
            held_as.append([(field, F.col(branch.output)[field.name]) for field in fields])
        frame = frame.withColumn(_DISMISSED, F.lit(False))
        for values in held_as:
            frame = self._dismissed_rows.marked(frame, bronze_row, values)
            frame = frame.withColumn(_DISMISSED, F.col(_DISMISSED) | F.col(DECIDED_ID).isNotNull()).drop(DECIDED_ID)
        return replace(part, frame=frame)

    def with_decided_ids(self, rows: DataFrame, values: RowValues | None) -> DataFrame:
        """Rejected rows that have a `_row_id`. A row that has a fix or a dismissal gets the id that it had then."""
        bronze_row = [F.col(name) for name in SOURCE_ROW]
        for decisions, decided_rows in ((self._fixes, self._fixed_rows), (self._dismissals, self._dismissed_rows)):
            if decisions:
                rows = decided_rows.marked(rows, bronze_row, values)
                rows = rows.withColumn(ROW_ID, F.coalesce(DECIDED_ID, ROW_ID)).drop(DECIDED_ID)
        return rows

    def with_dismissals(self, rows: DataFrame) -> DataFrame:
        """New quarantine rows, with `_dismissed_at` set for those that were dismissed earlier.

        `was_dismissed` is left among a row's broken rules only if it is the only one.
        """
        if not self._dismissals:
            return rows.withColumn(DISMISSED_AT, F.lit(None).cast("timestamp"))
        rules = F.col(BROKEN_RULES)
        own_reasons = F.when(F.size(rules) > 1, F.array_remove(rules, WAS_DISMISSED.name)).otherwise(rules)
        marked = rows.join(self._dismissal_frame, F.col(ROW_ID) == F.col(_ID), "left")
        return marked.withColumns({DISMISSED_AT: F.col(_DECIDED_AT), BROKEN_RULES: own_reasons}).drop(_ID, _DECIDED_AT)

    def _fix_frame(self, fixes_by_id: Mapping[str, Decision], fixed_columns: Sequence[str]) -> DataFrame:
        """One row for each fixed row: its id, and three columns for each column that any fix changes."""
        fixes = fixes_by_id.values()
        columns = {_ID: _string_array(list(fixes_by_id))}
        for number, name in enumerate(fixed_columns):
            is_fixed, old, new = _fix_column_names(number)
            columns[is_fixed] = pa.array([name in fix.new_values for fix in fixes])
            columns[old] = _string_array([fix.old_values.get(name) for fix in fixes])
            columns[new] = _string_array([fix.new_values.get(name) for fix in fixes])
        return as_frame(self._update, self._engine, pa.table(columns))

    @cached_property
    def _dismissal_frame(self) -> DataFrame:
        """One row for each dismissed row: its id, and when it was dismissed."""
        times = pa.array([each.decided_at for each in self._dismissals.values()], pa.timestamp("us", "UTC"))
        return as_frame(
            self._update, self._engine, pa.table({_ID: _string_array(list(self._dismissals)), _DECIDED_AT: times})
        )


def _renamed(fix: Decision, columns: Sequence[str], alterations: Sequence[AlteredColumns]) -> Decision:
    """The fix with its new values under the names that their columns have among these `columns`.

    A rename that the lake has not recorded is borne out only by the value that the row's digest has under the old name.
    A NULL is not in the digest, so such a column may as well have been removed, and another added.
    """
    if fix.row_key is None:
        return fix
    earlier = fix.row_key.columns
    names = dict(zip(earlier, names_today(earlier, columns, alterations), strict=True))
    for old, new in present_names(earlier, columns, alterations).items():
        if fix.old_values.get(old) is not None:
            names[old] = new
    return replace(fix, new_values={names.get(name, name): value for name, value in fix.new_values.items()})


def _fix_column_names(number: int) -> tuple[str, str, str]:
    """The names of the columns that say whether a fix sets the column with this number, from what, and to what."""
    return f"{_ID}_set_{number}", f"{_ID}_old_{number}", f"{_ID}_new_{number}"


def _string_array(values: Sequence[str | None]) -> Any:
    return pa.array(values, pa.string())
