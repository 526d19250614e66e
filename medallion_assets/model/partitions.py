"""Mapping between a table's Delta partitions and the partition keys of its Dagster `partitions_def`.

With a daily definition, for example, the rows whose partition column is 2026-03-15 10:00 have the key "2026-03-15".
"""

import datetime as dt
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self
from zoneinfo import ZoneInfo

import dagster as dg
from pyspark.sql import types as T

from medallion_quality.errors import DefinitionError
from medallion_quality.spelling import identifier, literal, type_name

_TIMES = (T.DateType, T.TimestampType, T.TimestampNTZType)


@dataclass(frozen=True)
class Partitioning:
    """A table's Dagster partitions `definition`, and the table's columns that it is about.

    `dimensions` has a Dagster definition for each partition column. With one column, that is `definition` itself. With
    several, `definition` is a `MultiPartitionsDefinition` of them.

    A date or a timestamp belongs to the time window that contains it. Any other value, as text, is its own key.
    """

    definition: Any
    dimensions: Mapping[str, Any]

    @classmethod
    def of(cls, definition: object, partition_by: Sequence[str]) -> Self:
        if not isinstance(definition, dg.PartitionsDefinition):
            raise DefinitionError("partitions_def= takes one of Dagster's, such as DailyPartitionsDefinition(…).")
        if not partition_by:
            raise DefinitionError("partitions_def= needs partition_by=, the column that says where each row belongs.")
        if isinstance(definition, dg.MultiPartitionsDefinition):
            dimensions = {each.name: each.partitions_def for each in definition.partitions_defs}
        else:
            dimensions = {partition_by[0]: definition}
        if sorted(map(str.lower, dimensions)) != sorted(map(str.lower, partition_by)):
            raise DefinitionError(
                f"partitions_def= does not match partition_by ({', '.join(partition_by)}). Partition by one column, or "
                "give a MultiPartitionsDefinition whose dimensions are named as the columns."
            )
        return cls(definition, dimensions)

    def key_of(self, values: Mapping[str, str | None], columns: T.StructType) -> str | None:
        """The Dagster key of a data file, from its partition `values` in Delta's log. None if it has no key."""
        keys = {}
        for name, definition in self.dimensions.items():
            column = _dimension_column(name, definition, columns)
            text = values.get(column.name)
            if not text or (key := _key_of_value(definition, column, text)) is None:
                return None
            if "|" in key and len(self.dimensions) > 1:  # Dagster joins the keys of the dimensions with it.
                return None
            keys[name] = key
        return dg.MultiPartitionKey(keys) if len(keys) > 1 else next(iter(keys.values()))

    def condition(self, keys: Collection[str], columns: T.StructType, named: Callable[[str], str] = str) -> str:
        """The SQL condition that a row is in one of the partitions with these keys.

        `named` maps a partition column to the name that the rows have it under, which differs in a quarantine.
        """
        alternatives = []
        for key in keys:
            key_parts = self.keys_by_dimension(key)
            conditions = []
            for name, definition in self.dimensions.items():
                column = _dimension_column(name, definition, columns)
                conditions.append(_condition_for_key(definition, column, key_parts[name], named))
            alternatives.append(" AND ".join(conditions))
        return _any_of(alternatives)

    def keys_by_dimension(self, key: str) -> Mapping[str, str]:
        if len(self.dimensions) == 1:
            return dict.fromkeys(self.dimensions, key)
        parts: Mapping[str, str] = self.definition.get_partition_key_from_str(key).keys_by_dimension
        return parts

    def require_fit(self, columns: T.StructType) -> None:
        """Raise `DefinitionError` if the type of a partition column does not suit its Dagster definition."""
        for name, definition in self.dimensions.items():
            _dimension_column(name, definition, columns)


def _dimension_column(name: str, definition: Any, columns: T.StructType) -> T.StructField:
    """The partition column with this name. Raises `DefinitionError` if its type does not suit the definition."""
    column = next(field for field in columns if field.name.lower() == name.lower())
    data_type = column.dataType
    if isinstance(definition, dg.TimeWindowPartitionsDefinition):
        window = definition.time_window_for_partition_key(_time_key(definition, definition.start))
        is_shorter_than_a_day = window.end - window.start < dt.timedelta(hours=23)
        fits = isinstance(data_type, (*_TIMES, T.StringType, T.IntegralType)) and not (
            is_shorter_than_a_day and data_type == T.DateType()
        )
    else:
        fits = isinstance(data_type, T.StringType | T.IntegralType | T.BooleanType | T.DateType)
    if not fits:
        raise DefinitionError(
            f"its column {column.name} is {type_name(data_type)}, which does not match partitions_def=."
        )
    return column


def _key_of_value(definition: Any, column: T.StructField, text: str) -> str | None:
    """The key that one column's partition value has in its definition, or None if it is outside all partitions."""
    if isinstance(definition, dg.StaticPartitionsDefinition):
        return text if text in definition.get_partition_keys() else None
    if not isinstance(definition, dg.TimeWindowPartitionsDefinition):
        return text
    zone = ZoneInfo(definition.timezone)
    if isinstance(column.dataType, T.DateType):  # A day's window may start at any hour of it.
        instant = dt.datetime.combine(dt.date.fromisoformat(text), dt.time(23, 59, 59), zone)
    elif isinstance(column.dataType, _TIMES):
        instant = dt.datetime.fromisoformat(text)
    else:
        instant = _window_start(definition, column, text)
    instant = instant if instant.tzinfo else instant.replace(tzinfo=zone)
    if instant < definition.start or instant.year >= 9999 or (definition.end and instant >= definition.end):
        return None
    # An excluded day is given the key of the window before it, and a definition may start within a week or a month.
    key = _time_key(definition, instant)
    window = definition.time_window_for_partition_key(key)
    return key if definition.start <= window.start <= instant < window.end else None


def _window_start(definition: Any, column: T.StructField, text: str) -> dt.datetime:
    """The start of the window that has this text as its key."""
    try:
        start: dt.datetime = definition.time_window_for_partition_key(text).start
    except ValueError:
        start = definition.start
    if _time_key(definition, start) != text:
        raise DefinitionError(
            f"its column {column.name} holds a value that is no key of partitions_def=, whose keys are like "
            f"{_time_key(definition, definition.start)!r}. Give the column a date type, or the definition its fmt=."
        )
    return start


def _time_key(definition: Any, instant: dt.datetime) -> str:
    return str(definition.get_partition_key_for_timestamp(instant.timestamp()))


def _condition_for_key(definition: Any, column: T.StructField, key: str, named: Callable[[str], str]) -> str:
    """The SQL condition that one column's value belongs to the partition with this key."""
    value, data_type = identifier(named(column.name)), column.dataType
    if not (isinstance(definition, dg.TimeWindowPartitionsDefinition) and isinstance(data_type, _TIMES)):
        return f"CAST({value} AS STRING) = {literal(key)}"
    window = definition.time_window_for_partition_key(key)
    if isinstance(data_type, T.TimestampNTZType):
        start, end = (f"TIMESTAMP_NTZ '{each.replace(tzinfo=None)}'" for each in window)
    else:
        start, end = (literal(each.date() if isinstance(data_type, T.DateType) else each) for each in window)
    return f"{value} >= {start} AND {value} < {end}"


def _any_of(conditions: Sequence[str]) -> str:
    """The conditions joined by OR, as a balanced tree: an engine's parser runs out of stack on a chain of thousands."""
    if len(conditions) == 1:
        return f"({conditions[0]})"
    return f"({_any_of(conditions[: len(conditions) // 2])} OR {_any_of(conditions[len(conditions) // 2 :])})"
