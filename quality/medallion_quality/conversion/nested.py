"""Spark SQL that reads JSON as an array, a map or a struct.

`from_json` rounds decimals, and each engine has its own idea of a time. So it reads only the structure, with every
value as text, and the values are then converted as a column of their type would be. That takes a few times as long,
so JSON that `from_json` is known to read right is left to it.
"""

from pyspark.sql import types as T

from medallion_quality.conversion.options import Options
from medallion_quality.conversion.scalars import SCALARS, scalar
from medallion_quality.conversion.text import trimmed
from medallion_quality.spelling import INTERNAL, identifier, literal, type_name

_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
_KEY_OR_NULL = r'"\s*:|null'
_VALUE = r"[^\s\[\]{},]+"
_BARE_VALUE = r'[^\s\[\]{},"]+'
_PUNCTUATION = " \t\r\n[]{},"
# With the colon, a number that is used as a key stays invalid JSON once it is quoted.
_NUMBER = r"(?:-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?|NaN|-?Infinity)(?:\s*:)?"
_WAS_A_NUMBER = "\ufdd0"  # Unicode keeps this character for a program's own use.


def nested(text: str, kind: T.DataType) -> str:
    """SQL: the value of a trimmed JSON text, or NULL if any part of it would be lost."""
    opening = "[" if isinstance(kind, T.ArrayType) else "{"
    cases = f"WHEN {text} IS NULL OR NOT startswith({text}, {literal(opening)}) THEN NULL"
    if json_kind := _with_json_values(kind):
        parsed = f"try_cast(from_json({text}, {literal(type_name(json_kind))}) AS {type_name(kind)})"
        # Spark reads these strings as numbers, and writes them back as strings.
        is_finite = " AND ".join(f"NOT contains({text}, '{word}')" for word in ("NaN", "Infinity", "INF"))
        cases += f" WHEN {is_finite} AND {_weight(text)} = {_weight(f'to_json({parsed})')} THEN {parsed}"
    return f"CASE {cases} ELSE {_value_by_value(text, kind)} END"


def has_timestamp(kind: T.DataType | None) -> bool:
    """Whether the type is TIMESTAMP, or has one inside."""
    match kind:
        case T.StructType():
            return any(has_timestamp(field.dataType) for field in kind)
        case T.ArrayType():
            return has_timestamp(kind.elementType)
        case T.MapType():
            return has_timestamp(kind.keyType) or has_timestamp(kind.valueType)
    return isinstance(kind, T.TimestampType)


def _with_json_values(kind: T.DataType) -> T.DataType | None:
    """The type to give `from_json`, if `kind` has only the values that JSON itself has."""
    if isinstance(kind, T.StructType):
        parsed = T.StructType()
        for field in kind:
            member = _with_json_values(field.dataType)
            if member is None:
                return None
            parsed.add(field.name, member)
        return parsed
    if isinstance(kind, T.ArrayType):
        element = _with_json_values(kind.elementType)
        return None if element is None else T.ArrayType(element)
    if isinstance(kind, T.IntegralType):
        return T.LongType()  # With a narrower type, Sail would wrap around.
    return kind if isinstance(kind, T.StringType | T.DoubleType | T.BooleanType) else None


def _value_by_value(text: str, kind: T.DataType) -> str:
    parsed = f"from_json({_with_quoted_numbers(text)}, {literal(type_name(_with_text_values(kind)))})"
    # An array of one item gives the parsed JSON a name, so that it is parsed once and not for each field.
    converted = _each(f"array({parsed})", kind, 0)
    whole = f"{INTERNAL}whole"
    # A part that does not fit has become NULL, so the values are counted before and after.
    complete = f"filter({converted}, {whole} -> {_count_values(text)} = {_count_values(f'to_json({whole})')})"
    return f"try_element_at({complete}, 1)"


def _with_quoted_numbers(text: str) -> str:
    """SQL: the JSON with each number as a marked string, since `from_json` would pass its digits through a DOUBLE."""
    # Strings are matched only to be stepped over. Each gains an empty number, which is taken away again.
    tokens, quoted, empty = f"({_STRING})|({_NUMBER})", f'$1"{_WAS_A_NUMBER}$2"', f'"{_WAS_A_NUMBER}"'
    return f"replace(regexp_replace({text}, {literal(tokens)}, {literal(quoted)}), {literal(empty)}, '')"


def _with_text_values(kind: T.DataType) -> T.DataType:
    if isinstance(kind, T.StructType):
        return T.StructType([T.StructField(field.name, _with_text_values(field.dataType)) for field in kind])
    if isinstance(kind, T.ArrayType):
        return T.ArrayType(_with_text_values(kind.elementType))
    if isinstance(kind, T.MapType):
        return T.MapType(T.StringType(), _with_text_values(kind.valueType))
    return T.StringType()


def _each(array: str, kind: T.DataType, depth: int) -> str:
    item = f"{INTERNAL}item_{depth}"
    return f"transform({array}, {item} -> {_converted(item, kind, depth + 1)})"


def _converted(value: str, kind: T.DataType, depth: int) -> str:
    """SQL: a part of the parsed JSON as `kind`."""
    if isinstance(kind, T.StructType):
        fields = [
            f"{literal(field.name)}, {_converted(f'{value}.{identifier(field.name)}', field.dataType, depth)}"
            for field in kind
        ]
        return f"CASE WHEN {value} IS NOT NULL THEN named_struct({', '.join(fields)}) END"
    if isinstance(kind, T.ArrayType):
        return _each(value, kind.elementType, depth)
    if isinstance(kind, T.MapType):
        keys = _each(f"map_keys({value})", kind.keyType, depth)
        values = _each(f"map_values({value})", kind.valueType, depth)
        # A key that is NULL or repeated would fail the whole query.
        usable = f"size(array_distinct(array_compact({keys}))) = size({value})"
        return f"CASE WHEN {usable} THEN map_from_arrays({keys}, {values}) END"
    unmarked = f"replace({value}, {literal(_WAS_A_NUMBER)}, '')"
    if isinstance(kind, SCALARS):
        return scalar(unmarked, trimmed(unmarked), kind, Options())
    # Text may hold a whole object or array, whose numbers lose their quotes again.
    marks = f'"{_WAS_A_NUMBER}([^"]*)"|{_WAS_A_NUMBER}'
    restored = f"regexp_replace({value}, {literal(marks)}, '$1')"
    text = f"CASE WHEN contains({value}, {literal(_WAS_A_NUMBER)}) THEN {restored} ELSE {value} END"
    return f"try_cast({text} AS {type_name(kind)})"


def _count_values(text: str) -> str:
    """SQL: how many values other than null a JSON text has."""
    return f"regexp_count({_outline(text)}, {literal(_VALUE)})"


def _weight(text: str) -> str:
    """SQL: one for each string and two for each other value, so it falls when a value is lost or turns into text."""
    weighed = f"regexp_replace({_outline(text)}, {literal(_BARE_VALUE)}, '..')"
    return f"length(translate({weighed}, {literal(_PUNCTUATION)}, ''))"


def _outline(text: str) -> str:
    """SQL: the JSON without its keys and nulls, and with a lone quote for each string."""
    without_strings = f"""regexp_replace({text}, {literal(_STRING)}, '"')"""
    return f"regexp_replace({without_strings}, {literal(_KEY_OR_NULL)}, '')"
