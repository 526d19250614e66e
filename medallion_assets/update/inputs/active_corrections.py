"""Fixes and dismissals, applied to rows that are judged again."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from medallion_assets.analysis.branches import Part
from medallion_assets.analysis.identity import bronze_row_id, derived_row_id, is_plain
from medallion_assets.analysis.trace import TRACE
from medallion_assets.catalog.decisions import Decisions
from medallion_assets.catalog.layout.quarantine_columns import BROKEN_RULES, DISMISSED_AT
from medallion_quality.rules.expectations import Expectation
from medallion_quality.spelling import INTERNAL, identifier
from medallion_resources.delta.protocol.row_ids import ORIGIN, ROW_ID
from medallion_resources.delta.update import Update
from medallion_resources.engines.engine import Engine
from medallion_resources.sources.column_names import FILE_PATH

_ID, _FILE, _AT, _DISMISSED = (f"{INTERNAL}decided_{part}" for part in ("id", "file", "at", "out"))
# It keeps a dismissed row out of its table, also if the rules that it broke are gone.
WAS_DISMISSED = Expectation(
    name="was_dismissed", action="drop", text="it is not dismissed", condition=f"NOT {_DISMISSED}"
)


def as_frame(update: Update, engine: Engine, rows: Any) -> DataFrame:
    """Arrow rows, where the engine's workers can read them."""
    return engine.read(
        [file.location for file in update.stage_arrow(rows)], from_arrow_schema(rows.schema, prefer_timestamp_ntz=True)
    )


class ActiveCorrections:
    """The decisions that stand in one update."""

    def __init__(self, update: Update, engine: Engine, decisions: Decisions) -> None:
        self._update, self._engine = update, engine
        self._fixes, self._dismissals = decisions.fixes, decisions.dismissals

    @property
    def rules(self) -> Sequence[Expectation]:
        """What rows that have been through `flagged` are judged by, after the table's own rules."""
        return [WAS_DISMISSED] if self._dismissals else []

    def fixed(self, rows: DataFrame, is_bronze: bool) -> DataFrame:
        """Traced source rows, with their fixed values. The trace keeps the values that they came with.

        A fix applies only to the value that it was made for, in case its id has come to mean another row.
        """
        if not self._fixes:
            return rows
        trace, schema = F.col(TRACE), rows.drop(TRACE).schema
        origin = [trace[name] for name in ORIGIN]
        if is_bronze:
            is_same = (bronze_row_id(origin) == F.col(_ID)) & (F.col(FILE_PATH) == F.col(_FILE))
        else:
            is_same = derived_row_id(origin, [(f, F.col(identifier(f.name))) for f in schema]) == F.col(_ID)
        values = {field.name: F.col(identifier(field.name)) for field in schema}
        for number, name in enumerate(self._fixed_columns):
            if name in values and is_plain(schema[name].dataType):
                is_fixed, old, new = (F.col(f"{_ID}_{part}_{number}") for part in ("set", "old", "new"))
                applies = is_fixed & old.eqNullSafe(values[name].cast("string"))
                values[name] = F.when(applies, new.cast(schema[name].dataType)).otherwise(values[name])
        return rows.join(self._fix_frame, is_same, "left").select(*[v.alias(name) for name, v in values.items()], TRACE)

    def flagged(self, part: Part, is_bronze: bool) -> Part:
        """A flow's rows, with the column that `rules` test. `is_bronze` is said of the table that they entered from."""
        if not self._dismissals:
            return part
        branch, frame, origin = part.branch, part.frame, [F.col(name) for name in ORIGIN]
        ids = []
        if branch.traced:
            source = [(field, F.col(branch.carried[field.name])) for field in branch.source_row.fields]
            ids.append(bronze_row_id(origin) if is_bronze else derived_row_id(origin, source))
        if branch.may_hold_output:
            fields = frame.select(f"{branch.output}.*").schema
            ids.append(derived_row_id(origin, [(field, F.col(branch.output)[field.name]) for field in fields]))
        frame = frame.withColumn(_DISMISSED, F.lit(False))
        for row_id in ids:
            frame = frame.join(self._dismissal_frame, row_id == F.col(_ID), "left")
            frame = frame.withColumn(_DISMISSED, F.col(_DISMISSED) | F.col(_ID).isNotNull()).drop(_ID, _AT)
        return replace(part, frame=frame)

    def with_dismissals(self, rows: DataFrame) -> DataFrame:
        """Quarantine rows, with the time at which each is dismissed, if it is."""
        if not self._dismissals:
            return rows.withColumn(DISMISSED_AT, F.lit(None).cast("timestamp"))
        rules = F.col(BROKEN_RULES)
        own_reasons = F.when(F.size(rules) > 1, F.array_remove(rules, WAS_DISMISSED.name)).otherwise(rules)
        marked = rows.join(self._dismissal_frame, F.col(ROW_ID) == F.col(_ID), "left")
        return marked.withColumns({DISMISSED_AT: F.col(_AT), BROKEN_RULES: own_reasons}).drop(_ID, _AT)

    @cached_property
    def _fixed_columns(self) -> list[str]:
        return sorted({name for fix in self._fixes.values() for name in fix.new_values})

    @cached_property
    def _fix_frame(self) -> DataFrame:
        fixes = self._fixes.values()
        columns = {_ID: _texts(list(self._fixes)), _FILE: _texts([fix.file for fix in fixes])}
        for number, name in enumerate(self._fixed_columns):
            columns[f"{_ID}_set_{number}"] = pa.array([name in fix.new_values for fix in fixes])
            columns[f"{_ID}_old_{number}"] = _texts([fix.old_values.get(name) for fix in fixes])
            columns[f"{_ID}_new_{number}"] = _texts([fix.new_values.get(name) for fix in fixes])
        return as_frame(self._update, self._engine, pa.table(columns))

    @cached_property
    def _dismissal_frame(self) -> DataFrame:
        times = pa.array([each.decided_at for each in self._dismissals.values()], pa.timestamp("us", "UTC"))
        return as_frame(self._update, self._engine, pa.table({_ID: _texts(list(self._dismissals)), _AT: times}))


def _texts(values: Sequence[str | None]) -> Any:
    return pa.array(values, pa.string())
