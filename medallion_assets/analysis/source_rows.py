"""How a source row is packed into one column while validated rows are staged in Parquet files.

A source row is the input row from which a query made a row. It is staged for quarantine, and for examples in messages.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_quality.spelling import INTERNAL

_TEXTS = f"{INTERNAL}texts"


@dataclass(frozen=True)
class SourceRow:
    """The `fields` of a source row, and the struct that they are packed into.

    All text fields share one array in that struct. Most staged rows are valid and need no source row, but Parquet would
    still pay for each separate column in each of them, even for a NULL.
    """

    fields: tuple[T.StructField, ...] = ()

    @property
    def names(self) -> list[str]:
        return [field.name for field in self.fields]

    def pack(self, values: Mapping[str, Column]) -> Column:
        """Return the struct that holds these values, which are given by the names of their fields."""
        texts = self._texts
        members = [values[name].alias(name) for name in self.names if name not in texts]
        if texts:
            members.append(F.array(*[values[name] for name in texts]).alias(_TEXTS))
        return F.struct(*members)

    def unpack(self, row: Column) -> dict[str, Column]:
        """Return the value of each field, by its name, from a struct that `pack` has made."""
        texts = self._texts
        return {name: F.get(row[_TEXTS], texts[name]) if name in texts else row[name] for name in self.names}

    def values(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """`unpack`, for a row that has been read into Python."""
        texts = self._texts
        return {name: row[_TEXTS][texts[name]] if name in texts else row[name] for name in self.names}

    @property
    def _texts(self) -> dict[str, int]:
        """The position of each text field in the shared array."""
        names = (field.name for field in self.fields if field.dataType == T.StringType())
        return {name: position for position, name in enumerate(names)}
