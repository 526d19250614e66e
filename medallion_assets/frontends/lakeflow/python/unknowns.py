"""What a function gets for the columns and rows of a sketch, which has none: values that let it go on."""

from collections.abc import Callable
from typing import Any

from pyspark.sql.connect.column import Column as ConnectColumn
from pyspark.sql.connect.expressions import SQLExpression
from pyspark.sql.types import StringType, StructField, StructType


class _AnyNames(list[Any]):
    """The names of the columns. A step that is taken only if a column is there should be seen, so each is there."""

    def __contains__(self, _: object) -> bool:
        return True

    def __getitem__(self, position: Any) -> Any:
        return self if isinstance(position, slice) else "column"


class _AnyFields(StructType):
    def __init__(self) -> None:
        super().__init__()
        self.names = _AnyNames()

    def __getitem__(self, key: Any) -> Any:
        return StructField(str(key), StringType())

    def fieldNames(self) -> list[str]:
        return self.names


LAYOUT: dict[str, Callable[[], Any]] = {"columns": _AnyNames, "dtypes": list, "schema": _AnyFields}


def stand_in_for(member: str) -> Any:
    """For a member of a DataFrame that gives its layout, or for a method that gives its rows."""
    if member in LAYOUT:
        return LAYOUT[member]()
    return lambda *_, **__: _Unknown(SQLExpression("NULL"))


class _Unknown(ConnectColumn):
    """A value from rows that there are none of yet. Whatever is done to it gives it again, so the function goes on."""

    def _same(self, *_: Any, **__: Any) -> Any:
        return self

    __call__ = __getitem__ = __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __truediv__ = _same
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _same

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __iter__(self) -> Any:
        return iter([self])

    def __bool__(self) -> Any:
        return True

    def __len__(self) -> int:
        return 1

    def __index__(self) -> int:
        return 1

    def __hash__(self) -> int:
        return 0

    def __format__(self, _: str) -> str:
        return "NULL"
