"""A table's inputs with fewer rows in one of them: those that have changed, or those of the touched groups."""

import datetime as dt
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.analysis.groups import TIMES, Key
from medallion_assets.analysis.trace import traced
from medallion_assets.catalog.state import state_of
from medallion_assets.update.groups.choice import ChangedInput
from medallion_assets.update.groups.touched import Touched, Values, with_keys_of_sources
from medallion_assets.update.inputs.tables import Inputs, StoredInputs
from medallion_quality.spelling import identifier, literal
from medallion_resources.delta.increments import Increment
from medallion_resources.delta.skipping import files_within

Range = tuple[Any, Any]
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
# No zone is further from UTC.
_ZONE_MARGIN = dt.timedelta(hours=18)


class _Replaced(Inputs):
    """The stored inputs, but for the one with this name."""

    def __init__(self, stored: StoredInputs, name: str) -> None:
        self._stored, self._name = stored, name
        self.engine, self.resolver, self.stored = stored.engine, stored.resolver, stored.stored
        self.file_types = stored.file_types


class OnlyChanged(_Replaced):
    """One input has just these rows."""

    def __init__(self, stored: StoredInputs, name: str, rows: DataFrame) -> None:
        super().__init__(stored, name)
        self._rows = rows

    def all_rows(self, name: str) -> DataFrame:
        return self._rows if name == self._name else self._stored.all_rows(name)

    def followed(self, name: str, increment: Increment | None = None) -> DataFrame:
        return traced(self.all_rows(name))


class OnlyTouched(_Replaced):
    """The changed input has just the rows of the touched groups, whose keys all have a source in it.

    `read` are the files whose statistics do not rule those out.
    """

    def __init__(self, stored: StoredInputs, changed: ChangedInput, touched: Touched) -> None:
        super().__init__(stored, changed.name)
        self._touched, self._bounds = touched, []
        table, files = changed.table, changed.table.files
        stored_names = {given: name for name, given in state_of(table).progress.given_names.items()}
        for key, values in touched.values.items():
            assert key.source
            column = table.schema[stored_names.get(key.source, key.source)]
            if (ranges := _ranges(key, column.dataType, values)) is not None:
                within = {file.path for file in files_within(table, column.name, ranges, None in values)}
                files = [file for file in files if file.path in within]
                self._bounds += [_bounds(key.source, column.dataType, ranges)] if ranges and None not in values else []
        self.read = Increment.of(files)

    def all_rows(self, name: str) -> DataFrame:
        if name != self._name:
            return self._stored.all_rows(name)
        return self._of_groups(self._stored.of_files(name, self.read.files))

    def followed(self, name: str, increment: Increment | None = None) -> DataFrame:
        if name != self._name:
            return self._stored.followed(name)
        return self._of_groups(self._stored.followed(name, self.read))

    def _of_groups(self, rows: DataFrame) -> DataFrame:
        keys = list(self._touched.values)
        for bound in self._bounds:
            rows = rows.filter(bound)
        return with_keys_of_sources(rows, keys).filter(self._touched.condition).drop(*[key.hidden for key in keys])


def _ranges(key: Key, source: T.DataType, values: Values) -> list[Range] | None:
    """For each of a key's values, the least and the greatest that its source can have. None if that is not known."""
    texts = [value for value in values if value is not None]
    if isinstance(source, TIMES):
        try:
            return [_period(key, source, text) for text in texts]
        except (ValueError, OverflowError):
            return None  # It is outside Python's years.
    readers: dict[type, Callable[[str], Any]] = {T.StringType: str, T.IntegralType: int, T.DecimalType: Decimal}
    read = next((reader for kind, reader in readers.items() if isinstance(source, kind)), None)
    return [(read(text), read(text)) for text in texts] if read else None


def _period(key: Key, source: T.DataType, text: str) -> Range:
    """The text is a year, a month, a date, a time without a zone, or an instant in microseconds."""
    if key.sql.startswith("year"):
        start = dt.datetime(int(text), 1, 1, tzinfo=dt.UTC)
    elif text.lstrip("-").isdigit():
        start = _EPOCH + dt.timedelta(microseconds=int(text))
    else:
        start = dt.datetime.fromisoformat(f"{text}-01" if len(text) == len("2026-01") else text).replace(tzinfo=dt.UTC)
    margin = _ZONE_MARGIN if key.days else dt.timedelta()
    low, high = start - margin, start + dt.timedelta(days=key.days) + margin
    if isinstance(source, T.DateType):
        return low.date(), high.date()
    return (low, high) if isinstance(source, T.TimestampType) else (low.replace(tzinfo=None), high.replace(tzinfo=None))


def _bounds(column: str, kind: T.DataType, ranges: list[Range]) -> Column:
    """A test that the engine can make on a file's own statistics, and so pass over parts of it."""
    ends = min(low for low, _ in ranges), max(high for _, high in ranges)
    spelled = [f"TIMESTAMP_NTZ '{end}'" if kind == T.TimestampNTZType() else literal(end) for end in ends]
    return F.expr(f"{identifier(column)} BETWEEN {spelled[0]} AND {spelled[1]}")
