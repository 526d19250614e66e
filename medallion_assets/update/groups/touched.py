"""The groups that a change of an input has *touched*: those in which a row was added or removed.

A *group* is a set of rows that can be recomputed by itself, such as one day of a table that is grouped by day. A *key*
says which group a row is in. Its value is kept as text in a hidden column, which `Key.hidden_column` names.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from medallion_assets.analysis.groups import Key, key_text
from medallion_assets.update.groups.choice import ChangedInput, FullRecompute
from medallion_assets.update.inputs.tables import StoredInputs
from medallion_quality import sail
from medallion_quality.changes.comparing import comparable
from medallion_quality.spelling import INTERNAL, identifier, literal
from medallion_resources.delta.protocol.file_jobs import map_files
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.engines.engine import Engine

# A key's values are written into a query. A key with more values than this is not used to narrow the update.
MOST_VALUES = 10_000
_SIGN = f"{INTERNAL}sign"

Values = list[str | None]


@dataclass(frozen=True)
class Touched:
    """For each key, the values that it has in the touched groups.

    A row counts as touched if every key has one of its values. With several keys, that takes in some untouched groups
    too: (Monday, Oslo) and (Tuesday, Bergen) bring (Monday, Bergen) along. Recomputing those does no harm.
    """

    values: Mapping[Key, Values]

    @property
    def condition(self) -> str:
        """The SQL condition that a row is in a touched group. The row must have the keys' hidden columns."""
        tests = []
        for key, values in self.values.items():
            listed = ", ".join(literal(value) for value in values if value is not None)
            alternatives = []
            if listed:
                alternatives.append(f"{key.hidden_column} IN ({listed})")
            if None in values:
                alternatives.append(f"{key.hidden_column} IS NULL")
            tests.append(f"({' OR '.join(alternatives) or 'FALSE'})")
        return " AND ".join(tests)

    def mask(self, rows: Any) -> Any:
        """The test of `condition` for an Arrow batch of stored rows, as a boolean for each row."""
        holds = pa.repeat(True, len(rows))
        for key, values in self.values.items():
            holds = pc.and_(holds, pc.is_in(rows[key.hidden_column].cast(pa.string()), pa.array(values, pa.string())))
        return holds


def changed_rows(inputs: StoredInputs, changed: ChangedInput) -> DataFrame:
    """The rows that the input has gained or lost.

    Most rows of a rewritten file are in both an added and a removed file. Those cancel out, and are not returned.
    """
    added = inputs.of_files(changed.name, changed.difference.added)
    if not changed.difference.removed:
        return added
    removed = inputs.of_files(changed.name, changed.difference.removed)
    rows = added.withColumn(_SIGN, F.lit(1)).unionByName(removed.withColumn(_SIGN, F.lit(-1)))
    balance = F.sum(_SIGN).over(Window.partitionBy(comparable(added.schema.fields)))
    return rows.withColumn(_SIGN, balance).filter(F.col(_SIGN) != 0).drop(_SIGN)


def with_keys_of_sources(rows: DataFrame, keys: Sequence[Key]) -> DataFrame:
    """Add each key's hidden column to an input's rows, computed from the input column that is the key's source."""
    made = {key.hidden_column: sail.expression(rows, key.sql.format(identifier(key.source or ""))) for key in keys}
    typed = rows.withColumns(made)
    return typed.withColumns({name: key_text(typed.schema[name]) for name in made})


def touched_by(rows: DataFrame, keys: Sequence[Key], rejected: Mapping[str, Values]) -> Touched | FullRecompute:
    """The groups of these rows, which have the keys' hidden columns, together with the groups that have rejected rows.

    `rejected` has the key values of the rows that the last update rejected. Their groups are validated again each time,
    so that the quarantine is written anew, as a full recompute would write it.
    """
    values = {}
    for key in (key for key in keys if key.hidden_column in rejected):
        found = {row[0] for row in rows.select(key.hidden_column).distinct().limit(MOST_VALUES + 1).collect()}
        if len(found) <= MOST_VALUES:
            values[key] = _in_order({*found, *rejected[key.hidden_column]})
    if not values:
        return FullRecompute(f"over {MOST_VALUES:,} of its groups have changed or have rows in quarantine")
    return Touched(values)


def values_in(engine: Engine, files: Sequence[StagedFile], keys: Sequence[Key]) -> dict[str, Values]:
    """The values that each key has in these files, by its hidden column. A key with too many values is left out."""
    if not keys:
        return {}
    columns = [key.hidden_column for key in keys]
    by_file = map_files(engine, lambda file: _values_in_file(file, columns), files, columns)
    found = {name: {value for in_file in by_file for value in in_file[name]} for name in columns}
    return {name: _in_order(values) for name, values in found.items() if len(values) <= MOST_VALUES}


def _values_in_file(file: StagedFile, columns: Sequence[str]) -> dict[str, set[str | None]]:
    """The values of each column. No more are added once a column has too many."""
    found: dict[str, set[str | None]] = {name: set() for name in columns}
    for rows in file.batches(columns):
        for name, values in found.items():
            if len(values) <= MOST_VALUES:
                values.update(rows[name].unique()[: MOST_VALUES + 1].to_pylist())
    return found


def _in_order(values: Iterable[str | None]) -> Values:
    return sorted(values, key=lambda value: (value is None, value))
