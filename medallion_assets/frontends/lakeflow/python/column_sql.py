"""Turns a PySpark Column into SQL text: `F.col("n") > 0` becomes `n > 0`.

Expectations and the clauses of a change flow are kept as SQL, but a Lakeflow file may give them as Columns. While a
project is loaded its Columns are Spark Connect's, whose expression trees can be read without a session.
"""

from typing import Any

from pyspark.sql import Column
from pyspark.sql import types as T
from pyspark.sql.connect import expressions as E

from medallion_assets.analysis.sql.tokens import Tokens
from medallion_assets.frontends.lakeflow.project import databricks_only
from medallion_assets.frontends.lakeflow.sql.json_paths import without_json_paths
from medallion_assets.model.source_location import SourceLocation
from medallion_quality.errors import DefinitionError
from medallion_quality.spelling import identifier, literal, type_name

_INFIX = {name: name.upper() for name in "< <= > >= <=> + - * / % & | ^ and or like rlike ilike".split()} | {"==": "="}
_UNARY = {"not": "NOT {}", "negative": "- {}", "isNull": "{} IS NULL", "isNotNull": "{} IS NOT NULL"}


def sql_of(given: object, what: str) -> str:
    """Return `given` as SQL text. It may be text already, or a Column. `what` names it in an error message."""
    if isinstance(given, str):
        return given
    if not isinstance(given, Column):
        raise DefinitionError(f"{what} takes SQL text or a Column, and got {given!r}.")
    return _sql(vars(given)["_expr"], what, stands_alone=True)


def condition_of(given: object, what: str, source_location: SourceLocation) -> str:
    """Return a condition as SQL that open-source Spark can run.

    Databricks' JSON paths, such as `payload:id`, are rewritten. Functions that only Databricks has are refused.
    """
    sql = sql_of(given, what)
    databricks_only.require_none(sql)
    return without_json_paths(Tokens.of(sql, source_location))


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
