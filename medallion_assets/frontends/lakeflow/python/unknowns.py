"""Placeholders for the columns and rows of a symbolic DataFrame.

While a project is loaded, each table's function is called without an engine, to find out what it reads. Its DataFrames
are then *symbolic*: they have no columns and no rows. If the function asks for `df.columns` or `df.count()`, it gets a
placeholder from here, which lets it run on to its remaining reads.
"""

from collections.abc import Callable
from typing import Any

from pyspark.sql.types import StringType, StructField, StructType

from medallion_quality.connect_columns import ConnectColumn, null_column


class _AnyNames(list[Any]):
    """The placeholder for `df.columns`. It claims to have every name, so that `if "id" in df.columns:` is entered."""

    def __contains__(self, _: object) -> bool:
        return True

    def __getitem__(self, position: Any) -> Any:
        return self if isinstance(position, slice) else "column"


class _AnyFields(StructType):
    """The placeholder for `df.schema`. Any field that is asked for exists, and is a string."""

    def __init__(self) -> None:
        super().__init__()
        self.names = _AnyNames()

    def __getitem__(self, key: Any) -> Any:
        return StructField(str(key), StringType())

    def fieldNames(self) -> list[str]:
        return self.names


# The attributes of a DataFrame that describe its columns, and what makes the placeholder for each.
LAYOUT: dict[str, Callable[[], Any]] = {"columns": _AnyNames, "dtypes": list, "schema": _AnyFields}


def stand_in_for(member: str) -> Any:
    """Return the placeholder for an attribute of a DataFrame, such as `columns`, or for a method such as `collect`."""
    if member in LAYOUT:
        return LAYOUT[member]()
    return lambda *_, **__: null_column(_Unknown)


class _Unknown(ConnectColumn):
    """The placeholder for a value that comes from rows, such as `df.first()["day"]`.

    Arithmetic, comparisons, calls, items and attributes all return the placeholder again. It is also a Column, of NULL,
    so that it can be passed to PySpark's functions.
    """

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
