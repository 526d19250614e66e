"""The rule that each row's key is found in another table, like a foreign key."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from pyspark.sql import Column, DataFrame
from pyspark.sql import types as T

from medallion_quality.errors import DefinitionError
from medallion_quality.resolver import Resolver
from medallion_quality.rules.lookups import any_is_null, join_keys
from medallion_quality.rules.rule import Rule
from medallion_quality.spelling import type_name


@dataclass(frozen=True, kw_only=True)
class Reference(Rule):
    """Each row's `columns` must match the columns `to` of a row in another `table`. A row with a NULL there passes."""

    columns: tuple[str, ...]
    table: str
    to: tuple[str, ...]

    is_row_level = True

    @property
    def other_table(self) -> str | None:
        return self.table

    @property
    def referenced_columns(self) -> Mapping[str, str]:
        return dict(zip(self.to, self.columns, strict=True))

    def definition(self) -> dict[str, Any]:
        return super().definition() | {"reference": {"columns": self.columns, "table": self.table, "to": self.to}}

    def resolved(self, resolver: Resolver, columns: Sequence[str], other_tables: Mapping[str, DataFrame]) -> Self:
        own = resolver.require(self.columns, columns, self)
        targets = resolver.require(self.to, other_tables[self.table].columns, f"{self}, in {self.table},")
        return replace(self, columns=own, to=targets)

    def look_up(self, rows: DataFrame, other_tables: Mapping[str, DataFrame]) -> tuple[DataFrame, Column] | None:
        other = other_tables[self.table]
        for column, target in zip(self.columns, self.to, strict=True):
            own_type, target_type = rows.schema[column].dataType, other.schema[target].dataType
            if isinstance(own_type, T.StringType) != isinstance(target_type, T.StringType):
                raise DefinitionError(
                    f"{self} compares {column} ({type_name(own_type)}) with {self.table}.{target} "
                    f"({type_name(target_type)}). Give them the same type."
                )
        joined, is_found = join_keys(rows, self.columns, other, self.to)
        return joined, any_is_null(self.columns) | is_found
