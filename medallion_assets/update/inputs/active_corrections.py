"""Applying people's fixes and dismissals to rows that are read again, as in a replay or a full refresh.

A *fix* gives a quarantined row other values. A *dismissal* keeps it out of its table for good. Neither changes the
input table. They are recorded by row id, and joined to the rows whenever those are read. A fix or a dismissal is
*active* until it is undone.

The id of a row that is read from bronze is its place there. The id of any other row also has a digest of its values.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from medallion_assets.analysis.branches import Part
from medallion_assets.analysis.identity import bronze_row_id, derived_row_id, is_plain
from medallion_assets.analysis.trace import TRACE
from medallion_assets.catalog.decisions import Decisions
from medallion_assets.catalog.layout.quarantine_columns import BROKEN_RULES, DISMISSED_AT
from medallion_quality.rules.expectations import Expectation
from medallion_quality.spelling import INTERNAL, identifier
from medallion_resources.delta.protocol.row_ids import ROW_ID, SOURCE_ROW
from medallion_resources.delta.update import Update
from medallion_resources.engines.engine import Engine
from medallion_resources.pyspark_internals import from_arrow_schema
from medallion_resources.sources.column_names import FILE_PATH

# The columns that the join with the fixes or the dismissals adds to a row.
_ID = f"{INTERNAL}decided_id"
_FILE = f"{INTERNAL}decided_file"
_DECIDED_AT = f"{INTERNAL}decided_at"
_DISMISSED = f"{INTERNAL}decided_out"
# This rule keeps a dismissed row out of its table, also if the rules that it broke are gone.
WAS_DISMISSED = Expectation(
    name="was_dismissed", action="drop", text="it is not dismissed", condition=f"NOT {_DISMISSED}"
)


def as_frame(update: Update, engine: Engine, rows: Any) -> DataFrame:
    """A DataFrame of an Arrow table's rows. They are staged as files, so that the engine's workers can read them."""
    return engine.read([file.location for file in update.stage_arrow(rows)], from_arrow_schema(rows.schema))


class ActiveCorrections:
    """The fixes and dismissals that apply to the rows of one update."""

    def __init__(self, update: Update, engine: Engine, decisions: Decisions) -> None:
        self._update, self._engine = update, engine
        self._fixes, self._dismissals = decisions.fixes, decisions.dismissals

    @property
    def rules(self) -> Sequence[Expectation]:
        """The rules to validate after the table's own. They need the column that `flagged` adds."""
        return [WAS_DISMISSED] if self._dismissals else []

    def fixed(self, rows: DataFrame, is_bronze: bool) -> DataFrame:
        """An input's rows with their fixed values. Each row's trace column still has the values that it came with.

        A value is replaced only if it is still the one that the fix was made for, in case the id has come to mean
        another row.
        """
        if not self._fixes:
            return rows
        trace, schema = F.col(TRACE), rows.drop(TRACE).schema
        bronze_row = [trace[name] for name in SOURCE_ROW]
        if is_bronze:
            is_same_row = (bronze_row_id(bronze_row) == F.col(_ID)) & (F.col(FILE_PATH) == F.col(_FILE))
        else:
            is_same_row = derived_row_id(bronze_row, [(f, F.col(identifier(f.name))) for f in schema]) == F.col(_ID)
        values = {field.name: F.col(identifier(field.name)) for field in schema}
        for number, name in enumerate(self._fixed_columns):
            if name in values and is_plain(schema[name].dataType):
                is_fixed, old, new = map(F.col, _fix_column_names(number))
                applies = is_fixed & old.eqNullSafe(values[name].cast("string"))
                values[name] = F.when(applies, new.cast(schema[name].dataType)).otherwise(values[name])
        with_fixes = rows.join(self._fix_frame, is_same_row, "left")
        return with_fixes.select(*[value.alias(name) for name, value in values.items()], TRACE)

    def flagged(self, part: Part, is_bronze: bool) -> Part:
        """A flow's rows, with a boolean column that says whether each one has been dismissed.

        Quarantine may have stored a row as its source row or as the query's output, so both ids are looked up.
        `is_bronze` says whether the rows were read from a bronze table.
        """
        if not self._dismissals:
            return part
        branch, frame = part.branch, part.frame
        bronze_row = [F.col(name) for name in SOURCE_ROW]
        ids = []
        if branch.traced:
            source = [(field, F.col(branch.carried[field.name])) for field in branch.source_row.fields]
            ids.append(bronze_row_id(bronze_row) if is_bronze else derived_row_id(bronze_row, source))
        if branch.may_hold_output:
            fields = frame.select(f"{branch.output}.*").schema
            ids.append(derived_row_id(bronze_row, [(field, F.col(branch.output)[field.name]) for field in fields]))
        frame = frame.withColumn(_DISMISSED, F.lit(False))
        for row_id in ids:
            frame = frame.join(self._dismissal_frame, row_id == F.col(_ID), "left")
            frame = frame.withColumn(_DISMISSED, F.col(_DISMISSED) | F.col(_ID).isNotNull()).drop(_ID, _DECIDED_AT)
        return replace(part, frame=frame)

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

    @cached_property
    def _fixed_columns(self) -> list[str]:
        return sorted({name for fix in self._fixes.values() for name in fix.new_values})

    @cached_property
    def _fix_frame(self) -> DataFrame:
        """One row for each fixed row: its id, its file, and three columns for each column that any fix changes."""
        fixes = self._fixes.values()
        columns = {_ID: _string_array(list(self._fixes)), _FILE: _string_array([fix.file for fix in fixes])}
        for number, name in enumerate(self._fixed_columns):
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


def _fix_column_names(number: int) -> tuple[str, str, str]:
    """The names of the columns that say whether a fix sets the column with this number, from what, and to what."""
    return f"{_ID}_set_{number}", f"{_ID}_old_{number}", f"{_ID}_new_{number}"


def _string_array(values: Sequence[str | None]) -> Any:
    return pa.array(values, pa.string())
