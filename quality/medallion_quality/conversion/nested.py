"""Spark SQL that reads JSON text as an array, a map or a struct.

`from_json` rounds decimals, and each engine reads times in its own way. So `from_json` is used only to read the
structure, with every value as text, and each value is then converted as a column of its type would be. That is a few
times slower, so JSON that `from_json` is known to read correctly is left to it.

`from_json` also silently drops what does not fit the type. To notice that, the result is written back as JSON, and its
values are counted against those of the original text.
"""

from collections.abc import Callable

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
# A following colon is matched too, so that a number used as a key is still invalid JSON after it has been quoted.
_NUMBER = r"(?:-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?|NaN|-?Infinity)(?:\s*:)?"
# Starts a string that was a number in the original JSON. Unicode reserves this character for internal use.
NUMBER_MARK = "\ufdd0"


def nested(text: str, kind: T.DataType) -> str:
    """SQL: the value of a trimmed JSON text, or NULL if any part of it would be lost."""
    cases = f"WHEN {text} IS NULL OR NOT {_has_right_opening(text, kind)} THEN NULL"
    if by_from_json := _from_json_case(text, kind):
        cases += f" {by_from_json}"
    return f"CASE {cases} ELSE {_converted_value_by_value(text, kind)} END"


def parsed_without_loss(text: str, kind: T.DataType) -> str | None:
    """SQL: the value of a JSON text if `from_json` alone reads all of it, or NULL. None if it never does for `kind`."""
    by_from_json = _from_json_case(text, kind)
    return (
        by_from_json
        and f"CASE WHEN {text} IS NULL OR NOT {_has_right_opening(text, kind)} THEN NULL {by_from_json} END"
    )


def _has_right_opening(text: str, kind: T.DataType) -> str:
    return f"startswith({text}, {literal('[' if isinstance(kind, T.ArrayType) else '{')})"


def _from_json_case(text: str, kind: T.DataType) -> str | None:
    """SQL: the WHEN and THEN for a text that `from_json` reads correctly, or None if it cannot read this type."""
    json_kind = _type_for_from_json(kind)
    if json_kind is None:
        return None
    parsed = f"try_cast(from_json({text}, {literal(type_name(json_kind))}) AS {type_name(kind)})"
    # Spark reads strings such as "NaN" as numbers and writes them back as strings, so counting would miss them.
    is_finite = " AND ".join(f"NOT contains({text}, '{word}')" for word in ("NaN", "Infinity", "INF"))
    return f"WHEN {is_finite} AND {_weighted_count(text)} = {_weighted_count(f'to_json({parsed})')} THEN {parsed}"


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


def _type_for_from_json(kind: T.DataType) -> T.DataType | None:
    """The type with which `from_json` reads `kind` correctly by itself, or None if there is none.

    There is one for structs and arrays of text, whole numbers, doubles and booleans: the values that JSON itself has.
    """
    if isinstance(kind, T.StructType):
        parsed = T.StructType()
        for field in kind:
            member = _type_for_from_json(field.dataType)
            if member is None:
                return None
            parsed.add(field.name, member)
        return parsed
    if isinstance(kind, T.ArrayType):
        element = _type_for_from_json(kind.elementType)
        return None if element is None else T.ArrayType(element)
    if isinstance(kind, T.IntegralType):
        return T.LongType()  # With a narrower type, Sail would wrap around.
    return kind if isinstance(kind, T.StringType | T.DoubleType | T.BooleanType) else None


def _converted_value_by_value(text: str, kind: T.DataType) -> str:
    """SQL: the JSON text as `kind`, with each value converted separately. NULL if any value is lost."""
    parsed = f"from_json({with_quoted_numbers(text)}, {literal(type_name(with_text_values(kind)))})"
    # Wrapped in an array, the parsed JSON gets a name in the lambda, so it is parsed once and not for each field.
    converted = _converted_elements(f"array({parsed})", kind, 0)
    result = f"{INTERNAL}whole"
    # A part that does not fit has become NULL, so the values are counted before and after.
    complete = f"filter({converted}, {result} -> {_count_values(text)} = {_count_values(f'to_json({result})')})"
    return f"try_element_at({complete}, 1)"


def with_quoted_numbers(text: str) -> str:
    """SQL: the JSON with each number as a string that starts with `NUMBER_MARK`.

    Otherwise `from_json` would pass the digits through a DOUBLE, and lose some.
    """
    # Strings are matched too, so that digits inside them are left alone. The replacement then appends a marked string
    # with no digits to each of them, which the outer `replace` removes again.
    tokens = f"({_STRING})|({_NUMBER})"
    quoted = f'$1"{NUMBER_MARK}$2"'
    empty = f'"{NUMBER_MARK}"'
    return f"replace(regexp_replace({text}, {literal(tokens)}, {literal(quoted)}), {literal(empty)}, '')"


def with_text_values(kind: T.DataType) -> T.DataType:
    """The same structure as `kind`, with STRING for every value in it."""
    if isinstance(kind, T.StructType):
        return T.StructType([T.StructField(field.name, with_text_values(field.dataType)) for field in kind])
    if isinstance(kind, T.ArrayType):
        return T.ArrayType(with_text_values(kind.elementType))
    if isinstance(kind, T.MapType):
        return T.MapType(T.StringType(), with_text_values(kind.valueType))
    return T.StringType()


def _converted_elements(array: str, kind: T.DataType, depth: int) -> str:
    """SQL: the array with each element converted to `kind`. `depth` keeps the names in nested lambdas apart."""
    item = f"{INTERNAL}item_{depth}"
    return f"transform({array}, {item} -> {_converted(item, kind, depth + 1)})"


def _converted(value: str, kind: T.DataType, depth: int) -> str:
    """SQL: a part of the parsed JSON as `kind`."""
    if isinstance(kind, T.StructType):
        return converted_struct(value, kind, lambda member, member_kind: _converted(member, member_kind, depth))
    if isinstance(kind, T.ArrayType):
        return _converted_elements(value, kind.elementType, depth)
    if isinstance(kind, T.MapType):
        keys = _converted_elements(f"map_keys({value})", kind.keyType, depth)
        values = _converted_elements(f"map_values({value})", kind.valueType, depth)
        # A key that is NULL or repeated would fail the whole query.
        usable = f"size(array_distinct(array_compact({keys}))) = size({value})"
        return f"CASE WHEN {usable} THEN map_from_arrays({keys}, {values}) END"
    unmarked = f"replace({value}, {literal(NUMBER_MARK)}, '')"
    if isinstance(kind, SCALARS):
        return scalar(unmarked, trimmed(unmarked), kind, Options())
    return f"try_cast({without_number_marks(value)} AS {type_name(kind)})"


def converted_struct(parsed: str, kind: T.StructType, convert: Callable[[str, T.DataType], str]) -> str:
    """SQL: a parsed struct as `kind`, or NULL if it is NULL. `convert` gives the SQL for a field as its type."""
    fields = [
        f"{literal(field.name)}, {convert(f'{parsed}.{identifier(field.name)}', field.dataType)}" for field in kind
    ]
    return f"CASE WHEN {parsed} IS NOT NULL THEN named_struct({', '.join(fields)}) END"


def without_number_marks(value: str) -> str:
    """SQL: a text from the parsed JSON as it was written. It may be a whole object or array, with numbers in it."""
    marks = f'"{NUMBER_MARK}([^"]*)"|{NUMBER_MARK}'
    restored = f"regexp_replace({value}, {literal(marks)}, '$1')"
    return f"CASE WHEN contains({value}, {literal(NUMBER_MARK)}) THEN {restored} ELSE {value} END"


def _count_values(text: str) -> str:
    """SQL: how many values other than null a JSON text has."""
    return f"regexp_count({_values_only(text)}, {literal(_VALUE)})"


def _weighted_count(text: str) -> str:
    """SQL: a count of the JSON's values, with one for each string and two for each other value but null.

    The count falls if a value is lost, and also if a number has turned into a string.
    """
    weighed = f"regexp_replace({_values_only(text)}, {literal(_BARE_VALUE)}, '..')"
    return f"length(translate({weighed}, {literal(_PUNCTUATION)}, ''))"


def _values_only(text: str) -> str:
    """SQL: the JSON without its keys and nulls, and with each string shortened to one quote character."""
    without_strings = f"""regexp_replace({text}, {literal(_STRING)}, '"')"""
    return f"regexp_replace({without_strings}, {literal(_KEY_OR_NULL)}, '')"
