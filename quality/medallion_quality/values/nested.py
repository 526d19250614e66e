"""Spark SQL that reads JSON as an array, a map or a struct.

`from_json` rounds decimals, and each engine has its own idea of a time. So it reads only the structure, with every
value as text, and the values are then converted as a column of their type would be.
"""

from pyspark.sql import types as T

from medallion_quality.options import Options
from medallion_quality.spelling import INTERNAL, identifier, literal, type_name
from medallion_quality.values.scalars import SCALARS, scalar
from medallion_quality.values.text import trimmed

_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
# With the colon, a number that is used as a key stays invalid JSON once it is quoted.
_NUMBER = r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?(?:\s*:)?"
_WAS_A_NUMBER = "\ufdd0"  # Unicode keeps this character for a program's own use.


def nested(text: str, kind: T.DataType) -> str:
    """SQL: the value of a trimmed JSON text, or NULL if any part of it would be lost."""
    parsed = f"from_json({_with_quoted_numbers(text)}, {literal(type_name(_with_text_values(kind)))})"
    # An array of one item gives the parsed JSON a name, so that it is parsed once and not for each field.
    converted = _each(f"array({parsed})", kind, 0)
    whole = f"{INTERNAL}whole"
    # A part that does not fit has become NULL, so the values are counted before and after.
    complete = f"filter({converted}, {whole} -> {_count_values(text)} = {_count_values(f'to_json({whole})')})"
    opening = "[" if isinstance(kind, T.ArrayType) else "{"
    return f"CASE WHEN startswith({text}, {literal(opening)}) THEN try_element_at({complete}, 1) END"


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
    string, key_or_null, value = map(literal, (_STRING, r"s\s*:|null", r"[^\s\[\]{},]+"))
    return f"regexp_count(regexp_replace(regexp_replace({text}, {string}, 's'), {key_or_null}, ''), {value})"
