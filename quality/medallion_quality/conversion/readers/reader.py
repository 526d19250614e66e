"""The settings of a read of files that decide how its values are read."""

from dataclasses import dataclass
from typing import Literal

from pyspark.sql import types as T


@dataclass(frozen=True)
class Reader:
    """How one of Spark's file readers reads values.

    `format` is "typed" for a format such as Parquet, whose values had a type before they were stored as text. A time
    with no format is read as a cast would read it. With `rescues`, a JSON field that its struct's type lacks counts as
    lost. Otherwise such a field is only left out.
    """

    format: Literal["csv", "json", "typed"] = "csv"
    date_format: str | None = None
    timestamp_format: str | None = None
    timestamp_ntz_format: str | None = None
    rescues: bool = False

    def time_format(self, kind: T.DataType) -> str | None:
        """The date pattern for values of this type, if the read has one."""
        if isinstance(kind, T.DateType):
            return self.date_format
        if isinstance(kind, T.TimestampType):
            return self.timestamp_format
        return self.timestamp_ntz_format if isinstance(kind, T.TimestampNTZType) else None
