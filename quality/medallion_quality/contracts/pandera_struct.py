"""STRUCT as a column type of Pandera models. Pandera has only arrays and maps; importing this module adds it."""

from typing import Self

from pandera import dtypes
from pandera.engines import pyspark_engine
from pyspark.sql import types as T


@pyspark_engine.Engine.register_dtype
@dtypes.immutable(init=True)
class Struct(pyspark_engine.DataType):
    type: T.StructType

    @classmethod
    def from_parametrized_dtype(cls, kind: T.StructType) -> Self:
        return cls(kind)
