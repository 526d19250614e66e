"""Spark SQL that reads JSON text as a struct, an array or a map, and keeps the parts that fit, as Spark's reader does.

For `{"a": 1, "b": "x"}` as STRUCT<a: INT, b: INT>, the value is (1, NULL), and `{"b":"x"}` is lost. json_losses.py
finds what is lost.

As in nested.py, `from_json` reads only the structure, with the numbers marked and every value as text. Lambdas are
nested as little as possible, because Sail's time to plan multiplies with each level of them.
"""

from pyspark.sql import types as T

from medallion_quality.conversion.nested import (
    NUMBER_MARK,
    converted_struct,
    with_quoted_numbers,
    with_text_values,
    without_number_marks,
)
from medallion_quality.conversion.readers import json_losses, values
from medallion_quality.conversion.readers.reader import Reader
from medallion_quality.conversion.steps import Conversion
from medallion_quality.conversion.text import matches
from medallion_quality.spelling import INTERNAL, literal, type_name

CONTAINERS = (T.StructType, T.ArrayType, T.MapType)
_NOT_FINITE = "NaN|[+-]?Infinity|[+-]INF"
_ENTRY = f"{INTERNAL}entry"


def in_parts(text: str, kind: T.DataType, reader: Reader, prefix: str) -> Conversion:
    """The conversion of a JSON text to `kind`. The names of the intermediate columns start with `prefix`."""
    whole = json_losses.Part(f"{prefix}_marked", f"{prefix}_parsed", f"{prefix}_value")
    opening = "[" if isinstance(kind, T.ArrayType) else "{"
    steps = [
        {whole.text: f"CASE WHEN startswith({text}, '{opening}') THEN {with_quoted_numbers(text)} END"},
        {whole.parsed: f"from_json({whole.text}, {literal(type_name(with_text_values(kind)))})"},
        {whole.value: _value(whole.parsed, kind, reader, 0)},
    ]
    lost, steps_for_lost = json_losses.lost(text, whole, kind, reader, prefix)
    return Conversion(whole.value, steps=[*steps, *steps_for_lost], lost=lost)


def _value(parsed: str, kind: T.DataType, reader: Reader, depth: int) -> str:
    """SQL: a part of the parsed JSON as `kind`. `depth` keeps the names in nested lambdas apart."""
    if isinstance(kind, T.StructType):
        return converted_struct(parsed, kind, lambda member, member_kind: _value(member, member_kind, reader, depth))
    if isinstance(kind, T.ArrayType):
        converted, all_fit = _elements(parsed, kind.elementType, reader, depth)
        return f"CASE WHEN {all_fit} THEN {converted} END"
    if isinstance(kind, T.MapType):
        keys = f"transform(map_keys({parsed}), {_ENTRY} -> {values.value(_ENTRY, kind.keyType, reader)})"
        converted, all_fit = _elements(f"map_values({parsed})", kind.valueType, reader, depth)
        # A key that is NULL or repeated would fail the whole query.
        has_usable_keys = f"size(array_distinct(array_compact({keys}))) = size({parsed})"
        return f"CASE WHEN {has_usable_keys} AND {all_fit} THEN map_from_arrays({keys}, {converted}) END"
    if isinstance(kind, T.StringType):
        return without_number_marks(parsed)
    mark = literal(NUMBER_MARK)
    value = values.value(f"replace({parsed}, {mark}, '')", kind, reader)
    if reader.format == "json" and isinstance(kind, T.IntegralType | T.DoubleType | T.FloatType):
        # A string of digits is not a number.
        return f"CASE WHEN startswith({parsed}, {mark}) OR {matches(parsed, _NOT_FINITE)} THEN {value} END"
    return value


def _elements(array: str, kind: T.DataType, reader: Reader, depth: int) -> tuple[str, str]:
    """SQL for the array with each element as `kind`, and for whether each element that is a single value fits."""
    item = f"{INTERNAL}item_{depth}"
    value = _value(item, kind, reader, depth + 1)
    all_fit = f"{array} IS NOT NULL"
    if not isinstance(kind, (*CONTAINERS, T.StringType)):
        all_fit = f"NOT exists({array}, {item} -> {item} IS NOT NULL AND {value} IS NULL)"
    return f"transform({array}, {item} -> {value})", all_fit
