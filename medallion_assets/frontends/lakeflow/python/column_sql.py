"""A Column as SQL text, for the expectations and the clauses of a change flow that are given as Columns."""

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
_PATTERNS = {"not": "NOT {}", "negative": "- {}", "isNull": "{} IS NULL", "isNotNull": "{} IS NOT NULL"}


def sql_of(given: object, what: str) -> str:
    """`given` is SQL already, or a Column. `what` names it for the message."""
    if isinstance(given, str):
        return given
    if not isinstance(given, Column):
        raise DefinitionError(f"{what} takes SQL text or a Column, and got {given!r}.")
    return _sql(vars(given)["_expr"], what, is_whole=True)


def condition_of(given: object, what: str, origin: SourceLocation) -> str:
    """As `sql_of`, and in Spark's own SQL."""
    sql = sql_of(given, what)
    databricks_only.require_none(sql)
    return without_json_paths(Tokens.of(sql, origin))


def _sql(node: Any, what: str, is_whole: bool = False) -> str:
    """An expression that is a part of another is put in brackets."""

    def enclosed(text: str) -> str:
        return text if is_whole else f"({text})"

    match node:
        case E.ColumnReference():
            return _name(node._unparsed_identifier)
        case E.SQLExpression():
            return enclosed(node._expr + ("\n" if "--" in node._expr else ""))
        case E.LiteralExpression():
            return _literal(node._value, node._dataType, what)
        case E.ColumnAlias():
            return _sql(node._child, what, is_whole)
        case E.CastExpression():
            kind = node._data_type if isinstance(node._data_type, str) else type_name(node._data_type)
            return f"{'TRY_CAST' if node._eval_mode == 'try' else 'CAST'}({_sql(node._expr, what, True)} AS {kind})"
        case E.UnresolvedExtractValue():
            return f"{_sql(node._child, what)}[{_sql(node._extraction, what)}]"
        case E.CaseWhen():
            parts = [f"WHEN {_sql(when, what, True)} THEN {_sql(then, what)}" for when, then in node._branches]
            parts += [f"ELSE {_sql(node._else_value, what)}"] if node._else_value is not None else []
            return f"CASE {' '.join(parts)} END"
        case E.UnresolvedFunction():
            name, arguments = node._name, [_sql(argument, what) for argument in node._args]
            if name in _INFIX and len(arguments) == 2:
                return enclosed(f" {_INFIX[name]} ".join(arguments))
            if name in _PATTERNS:
                return enclosed(_PATTERNS[name].format(*arguments))
            if name == "in":
                return enclosed(f"{arguments[0]} IN ({', '.join(arguments[1:])})" if arguments[1:] else "FALSE")
            return f"{name}({', '.join(arguments)})"
    raise DefinitionError(f"{what} holds {node!r}, which has no SQL text. Compute it as a column, and name that.")


def _name(written: str) -> str:
    """As `F.col` reads it: dots lead into structs, and other signs belong to the name."""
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
