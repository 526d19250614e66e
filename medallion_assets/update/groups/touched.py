"""The groups that a change has touched, as the values that each key has in them."""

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
from medallion_resources.delta.protocol.files import StagedFile

# A key's values are written into a query. With more than this many, the other keys have to do.
MOST_VALUES = 10_000
_SIGN = f"{INTERNAL}sign"

Values = list[str | None]


@dataclass(frozen=True)
class Touched:
    """A row is in a touched group if each of these keys has one of its values there. Some others are so too."""

    values: Mapping[Key, Values]

    @property
    def condition(self) -> str:
        """SQL: a row that has the keys' hidden columns is in one."""
        tests = []
        for key, values in self.values.items():
            given = ", ".join(literal(value) for value in values if value is not None)
            ways = [f"{key.hidden} IN ({given})"] if given else []
            ways += [f"{key.hidden} IS NULL"] if None in values else []
            tests.append(f"({' OR '.join(ways) or 'FALSE'})")
        return " AND ".join(tests)

    def mask(self, rows: Any) -> Any:
        """`condition`, for an Arrow batch of stored rows."""
        holds = pa.repeat(True, len(rows))
        for key, values in self.values.items():
            holds = pc.and_(holds, pc.is_in(rows[key.hidden].cast(pa.string()), pa.array(values, pa.string())))
        return holds


def changed_rows(inputs: StoredInputs, changed: ChangedInput) -> DataFrame:
    """The input's rows that it has gained or lost. Of those in a rewritten file, most are neither."""
    added = inputs.of_files(changed.name, changed.difference.added)
    if not changed.difference.removed:
        return added
    removed = inputs.of_files(changed.name, changed.difference.removed)
    rows = added.withColumn(_SIGN, F.lit(1)).unionByName(removed.withColumn(_SIGN, F.lit(-1)))
    balance = F.sum(_SIGN).over(Window.partitionBy(comparable(added.schema.fields)))
    return rows.withColumn(_SIGN, balance).filter(F.col(_SIGN) != 0).drop(_SIGN)


def with_keys_of_sources(rows: DataFrame, keys: Sequence[Key]) -> DataFrame:
    """An input's rows with the hidden column of each key, made from its source."""
    made = {key.hidden: sail.expression(rows, key.sql.format(identifier(key.source or ""))) for key in keys}
    typed = rows.withColumns(made)
    return typed.withColumns({name: key_text(typed.schema[name]) for name in made})


def touched_by(rows: DataFrame, keys: Sequence[Key], rejected: Mapping[str, Values]) -> Touched | FullRecompute:
    """The groups of these rows, which have the keys' hidden columns, and those of the rows that were `rejected`.

    Those are judged again each time, so that quarantine is written anew as in a whole recomputation.
    """
    values = {}
    for key in (key for key in keys if key.hidden in rejected):
        found = {row[0] for row in rows.select(key.hidden).distinct().limit(MOST_VALUES + 1).collect()}
        if len(found) <= MOST_VALUES:
            values[key] = _in_order({*found, *rejected[key.hidden]})
    if not values:
        return FullRecompute(f"over {MOST_VALUES:,} of its groups have changed or have rows in quarantine")
    return Touched(values)


def values_in(files: Sequence[StagedFile], keys: Sequence[Key]) -> dict[str, Values]:
    """By its hidden column, the values of each key that has few enough in these files."""
    found: dict[str, set[str | None]] = {key.hidden: set() for key in keys}
    for rows in (rows for file in files if keys for rows in file.batches(list(found))):
        for name, values in found.items():
            values.update(rows[name].unique().to_pylist() if len(values) <= MOST_VALUES else ())
    return {name: _in_order(values) for name, values in found.items() if len(values) <= MOST_VALUES}


def _in_order(values: Iterable[str | None]) -> Values:
    return sorted(values, key=lambda value: (value is None, value))
