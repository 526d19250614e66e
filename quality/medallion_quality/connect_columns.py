"""The adapter that reads the expression tree within a Spark Connect Column. It is slow to import.

Such a Column is a plain Python object, so it can be read without a session. The classes of the tree's nodes, and all
their fields, are private to PySpark. tests/quality/test_pyspark_internals.py fails when an upgrade
changes one of them.
"""

from collections.abc import Callable
from typing import Any

from pyspark.sql import Column
from pyspark.sql import types as T
from pyspark.sql.connect import expressions as E
from pyspark.sql.connect.column import Column as ConnectColumn

from medallion_quality.errors import DefinitionError
from medallion_quality.spelling import identifier, literal, type_name

__all__ = ["ConnectColumn", "column_as_sql", "null_column", "udfs_in"]

_INFIX = {name: name.upper() for name in "< <= > >= <=> + - * / % & | ^ and or like rlike ilike".split()} | {"==": "="}
_UNARY = {"not": "NOT {}", "negative": "- {}", "isNull": "{} IS NULL", "isNotNull": "{} IS NOT NULL"}


def null_column(column_class: type[ConnectColumn]) -> Column:
    """Return a Column of NULL whose class is the given subclass of `ConnectColumn`."""
    return column_class(E.SQLExpression("NULL"))


def udfs_in(column: ConnectColumn) -> list[tuple[Callable[..., Any], T.DataType | str]]:
    """Return the function and the return type of each Python UDF that the Column calls."""
    nodes: list[Any] = []
    column._expr.foreach(nodes.append)
    udfs = [node._function for node in nodes if isinstance(node, E.CommonInlineUserDefinedFunction)]
    return [(udf._func, udf._output_type) for udf in udfs if isinstance(udf, E.PythonUDF)]


def column_as_sql(column: Column, what: str) -> str:
    """Return a Column as SQL text: `F.col("n") > 0` becomes `n > 0`. `what` names the Column in an error message."""
    return _sql(vars(column)["_expr"], what, stands_alone=True)


def _sql(node: Any, what: str, stands_alone: bool = False) -> str:
    """Return the SQL for one node of an expression tree. An operator is put in brackets unless it `stands_alone`."""

    def enclosed(text: str) -> str:
        return text if stands_alone else f"({text})"

    match node:
        case E.ColumnReference():
            return _column_name(node._unparsed_identifier)
        case E.SQLExpression():
            # A line break ends a trailing comment, which would otherwise swallow the closing bracket.
            return enclosed(node._expr + ("\n" if "--" in node._expr else ""))
        case E.LiteralExpression():
            return _literal(node._value, node._dataType, what)
        case E.ColumnAlias():
            return _sql(node._child, what, stands_alone)
        case E.CastExpression():
            data_type = node._data_type if isinstance(node._data_type, str) else type_name(node._data_type)
            cast = "TRY_CAST" if node._eval_mode == "try" else "CAST"
            return f"{cast}({_sql(node._expr, what, stands_alone=True)} AS {data_type})"
        case E.UnresolvedExtractValue():
            return f"{_sql(node._child, what)}[{_sql(node._extraction, what)}]"
        case E.CaseWhen():
            parts = [
                f"WHEN {_sql(when, what, stands_alone=True)} THEN {_sql(then, what)}" for when, then in node._branches
            ]
            if node._else_value is not None:
                parts.append(f"ELSE {_sql(node._else_value, what)}")
            return f"CASE {' '.join(parts)} END"
        case E.UnresolvedFunction():
            name = node._name
            arguments = [_sql(argument, what) for argument in node._args]
            if name in _INFIX and len(arguments) == 2:
                return enclosed(f" {_INFIX[name]} ".join(arguments))
            if name in _UNARY:
                return enclosed(_UNARY[name].format(*arguments))
            if name == "in":
                value, *choices = arguments
                return enclosed(f"{value} IN ({', '.join(choices)})" if choices else "FALSE")
            return f"{name}({', '.join(arguments)})"
    raise DefinitionError(f"{what} holds {node!r}, which has no SQL text. Compute it as a column, and name that.")


def _column_name(written: str) -> str:
    """Quote a name as `F.col` reads it: a dot leads into a struct, and any other sign is a part of the name."""
    if "`" in written:
        return written
    return ".".join(part if part.isidentifier() else identifier(part) for part in written.split("."))


def _literal(value: Any, kind: T.DataType, what: str) -> str:
    if value is not None and isinstance(kind, T.DateType | T.TimestampType):
        value = kind.fromInternal(value)
    elif value is not None and isinstance(kind, T.DayTimeIntervalType):
        return f"INTERVAL {value} MICROSECONDS"
    try:
        return str(value) if type(value) is int and value >= 0 else literal(value)
    except TypeError:
        raise DefinitionError(f"{what} holds {value!r}, which has no SQL text. Write it as SQL.") from None
