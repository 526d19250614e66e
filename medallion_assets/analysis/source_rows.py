"""The input row behind a judged row, as it is staged for quarantine and for examples."""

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
    """A struct whose text columns share one array: Parquet pays for each column in every kept row, even for a NULL."""

    fields: tuple[T.StructField, ...] = ()

    @property
    def names(self) -> list[str]:
        return [field.name for field in self.fields]

    def pack(self, values: Mapping[str, Column]) -> Column:
        texts = self._texts
        members = [values[name].alias(name) for name in self.names if name not in texts]
        return F.struct(*members, *([F.array(*[values[name] for name in texts]).alias(_TEXTS)] if texts else []))

    def unpack(self, row: Column) -> dict[str, Column]:
        texts = self._texts
        return {name: F.get(row[_TEXTS], texts[name]) if name in texts else row[name] for name in self.names}

    def values(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """`unpack`, for a row that has been read into Python."""
        texts = self._texts
        return {name: row[_TEXTS][texts[name]] if name in texts else row[name] for name in self.names}

    @property
    def _texts(self) -> dict[str, int]:
        names = (field.name for field in self.fields if field.dataType == T.StringType())
        return {name: position for position, name in enumerate(names)}
