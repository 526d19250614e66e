"""A table's inputs, with one input narrowed to fewer rows: its changed rows, or the rows of the touched groups.

A *group* is a set of rows that can be recomputed by itself, such as one day. It is *touched* if an input row of it was
added or removed. A *key* says which group a row is in, and its *source* is the input column that it is made from: the
key `to_date(sold_at)` has the source `sold_at`.

A query asks for an input in one of two ways. `all_rows` gives plain rows. `followed` adds the *trace*, a hidden column
that ties each result row to its input row. Its `increment` is for streams, which a recomputed table does not have.
"""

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
# No time zone is further from UTC than this.
_ZONE_MARGIN = dt.timedelta(hours=18)


class _OneInputReplaced(Inputs):
    """The stored inputs. A subclass gives other rows for the input with this name."""

    def __init__(self, inputs: StoredInputs, name: str) -> None:
        self._inputs = inputs
        self._name = name
        # All but the rows is as in the real inputs.
        self.engine = inputs.engine
        self.resolver = inputs.resolver
        self.stored = inputs.stored
        self.file_types, self.folder_columns = inputs.file_types, inputs.folder_columns


class OnlyChanged(_OneInputReplaced):
    """The inputs, in which the input `name` has just these rows. Running the query on them shows their groups."""

    def __init__(self, inputs: StoredInputs, name: str, rows: DataFrame) -> None:
        super().__init__(inputs, name)
        self._rows = rows

    def all_rows(self, name: str) -> DataFrame:
        return self._rows if name == self._name else self._inputs.all_rows(name)

    def followed(self, name: str, increment: Increment | None = None) -> DataFrame:
        return traced(self.all_rows(name))


class OnlyTouched(_OneInputReplaced):
    """The inputs, in which the changed input has just the rows of the touched groups. Each key must have a source.

    `files_read` are the input's files that can hold such rows, going by their statistics.
    """

    def __init__(self, inputs: StoredInputs, changed: ChangedInput, touched: Touched) -> None:
        super().__init__(inputs, changed.name)
        self._touched = touched
        self._bounds: list[Column] = []
        table, files = changed.table, changed.table.files
        # A column that its query called `Order Id` may be stored as `order_id`. Statistics go by the stored name.
        stored_names = {given: name for name, given in state_of(table).progress.given_names.items()}
        for key, values in touched.values.items():
            assert key.source
            column = table.schema[stored_names.get(key.source, key.source)]
            ranges = _ranges(key, column.dataType, values)
            if ranges is None:
                continue
            has_null = None in values
            within = {file.path for file in files_within(table, column.name, ranges, or_null=has_null)}
            files = [file for file in files if file.path in within]
            if ranges and not has_null:
                self._bounds.append(_bounds(key.source, column.dataType, ranges))
        self.files_read = Increment.of(files)

    def all_rows(self, name: str) -> DataFrame:
        if name != self._name:
            return self._inputs.all_rows(name)
        return self._of_groups(self._inputs.of_files(name, self.files_read.files))

    def followed(self, name: str, increment: Increment | None = None) -> DataFrame:
        if name != self._name:
            return self._inputs.followed(name)
        return self._of_groups(self._inputs.followed(name, self.files_read))

    def _of_groups(self, rows: DataFrame) -> DataFrame:
        """Keep the rows of the touched groups."""
        keys = list(self._touched.values)
        for bound in self._bounds:
            rows = rows.filter(bound)
        return (
            with_keys_of_sources(rows, keys).filter(self._touched.condition).drop(*[key.hidden_column for key in keys])
        )


def _ranges(key: Key, source_type: T.DataType, values: Values) -> list[Range] | None:
    """For each value of a key, the least and the greatest value that its source can have. None if that is unknown."""
    texts = [value for value in values if value is not None]
    if isinstance(source_type, TIMES):
        try:
            return [_period(key, source_type, text) for text in texts]
        except (ValueError, OverflowError):
            return None  # The period is outside the years that Python can hold.
    readers: dict[type, Callable[[str], Any]] = {T.StringType: str, T.IntegralType: int, T.DecimalType: Decimal}
    parse = next((reader for kind, reader in readers.items() if isinstance(source_type, kind)), None)
    return [(parse(text), parse(text)) for text in texts] if parse else None


def _period(key: Key, source_type: T.DataType, text: str) -> Range:
    """The range of times in the source that can give this value of the key.

    `text` is the value: a year, a month, a date, a time without a zone, or an instant in microseconds. `key.days` is
    the longest that the key's period can last, and 0 if the key is the source's value itself.
    """
    if key.sql.startswith("year"):  # The analysis writes such a key as `year({})`, however the user spelled it.
        start = dt.datetime(int(text), 1, 1, tzinfo=dt.UTC)
    elif text.lstrip("-").isdigit():
        start = _EPOCH + dt.timedelta(microseconds=int(text))
    else:
        start = dt.datetime.fromisoformat(f"{text}-01" if len(text) == len("2026-01") else text).replace(tzinfo=dt.UTC)
    margin = _ZONE_MARGIN if key.days else dt.timedelta()
    low, high = start - margin, start + dt.timedelta(days=key.days) + margin
    if isinstance(source_type, T.DateType):
        return low.date(), high.date()
    return (
        (low, high)
        if isinstance(source_type, T.TimestampType)
        else (low.replace(tzinfo=None), high.replace(tzinfo=None))
    )


def _bounds(column: str, kind: T.DataType, ranges: list[Range]) -> Column:
    """A BETWEEN that spans all ranges. The engine can test it on Parquet's statistics, and so skip parts of a file."""
    ends = min(low for low, _ in ranges), max(high for _, high in ranges)
    spelled = [f"TIMESTAMP_NTZ '{end}'" if kind == T.TimestampNTZType() else literal(end) for end in ends]
    return F.expr(f"{identifier(column)} BETWEEN {spelled[0]} AND {spelled[1]}")
