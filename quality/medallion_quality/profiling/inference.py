"""The type that Spark's CSV and JSON readers infer for a column that nobody has declared.

NullType stands for "no value so far", also inside a struct or an array. `settled` replaces it in the end.
"""

import json
from collections.abc import Sequence
from typing import Any

import pyarrow.compute as pc
from pyspark.sql import types as T

from medallion_quality.conversion.readers import values
from medallion_quality.conversion.readers.reader import Reader
from medallion_quality.conversion.times import format_regex

# In the order in which one widens to the next.
_NUMBERS = (T.IntegerType, T.LongType, T.DecimalType, T.DoubleType)
_MOST_DIGITS = 38


def inferred_type(texts: Any, reader: Reader) -> T.DataType:
    """The narrowest type that holds all of the texts in an Arrow array."""
    texts = texts.drop_null()
    if reader.format == "json":
        texts = texts.filter(pc.not_equal(texts, ""))
    if not len(texts):
        return T.NullType()
    if _all_match(texts, values.INTEGER):
        return _integer_type(texts, T.LongType() if reader.format == "json" else T.IntegerType())
    if _all_match(texts, values.FLOATING):
        return T.DoubleType()
    if _all_match(texts, values.BOOLEAN):
        return T.BooleanType()
    return _container_type(texts) if reader.format == "json" else _time_type(texts, reader)


def common_type(one: T.DataType, other: T.DataType) -> T.DataType:
    """The narrowest type that holds the values of both types. STRING holds any."""
    if isinstance(one, T.NullType):
        return other
    if isinstance(other, T.NullType) or one == other:
        return one
    if isinstance(one, T.DecimalType) and isinstance(other, T.DecimalType):
        return max(one, other, key=lambda kind: kind.precision)
    if type(one) in _NUMBERS and type(other) in _NUMBERS:
        return max(one, other, key=lambda kind: [isinstance(kind, each) for each in _NUMBERS].index(True))
    if {type(one), type(other)} == {T.DateType, T.TimestampType}:
        return T.TimestampType()
    if isinstance(one, T.ArrayType) and isinstance(other, T.ArrayType):
        return T.ArrayType(common_type(one.elementType, other.elementType))
    if isinstance(one, T.StructType) and isinstance(other, T.StructType):
        fields = {field.name: field.dataType for field in one}
        for field in other:
            fields[field.name] = common_type(fields.get(field.name, T.NullType()), field.dataType)
        return T.StructType([T.StructField(name, fields[name]) for name in sorted(fields)])
    return T.StringType()


def settled(kind: T.DataType, as_text: bool = False) -> T.DataType:
    """The type with STRING for each part that had no value. With `as_text`, only its structs and arrays are kept."""
    if isinstance(kind, T.StructType) and kind.fields:
        return T.StructType([T.StructField(field.name, settled(field.dataType, as_text)) for field in kind])
    if isinstance(kind, T.ArrayType):
        return T.ArrayType(settled(kind.elementType, as_text))
    return T.StringType() if as_text or isinstance(kind, T.NullType | T.StructType) else kind


def _all_match(texts: Any, pattern: str) -> bool:
    """Whether each text matches. The first is tried alone, since that rules out most types at no cost."""
    whole = rf"\A(?:{pattern})\z"
    return all(pc.all(pc.match_substring_regex(part, whole)).as_py() for part in (texts[:1], texts))


def _integer_type(texts: Any, narrowest: T.DataType) -> T.DataType:
    longer_than_an_int = texts.filter(pc.greater(pc.binary_length(texts), 9))
    if not len(longer_than_an_int):
        return narrowest
    if pc.max(pc.binary_length(longer_than_an_int)).as_py() > 2 * _MOST_DIGITS:
        return T.DoubleType()
    numbers = [int(text) for text in longer_than_an_int.unique().to_pylist()]
    return common_type(_type_of_integer(min(numbers), narrowest), _type_of_integer(max(numbers), narrowest))


def _type_of_integer(number: int, narrowest: T.DataType) -> T.DataType:
    if -(2**31) <= number < 2**31:
        return narrowest
    if -(2**63) <= number < 2**63:
        return T.LongType()
    digits = len(str(abs(number)))
    return T.DecimalType(max(digits, 20), 0) if digits <= _MOST_DIGITS else T.DoubleType()


def _time_type(texts: Any, reader: Reader) -> T.DataType:
    if _all_match(texts, format_regex(reader.date_format) if reader.date_format else values.USUAL_DATE):
        return T.DateType()
    if _all_match(texts, format_regex(reader.timestamp_format) if reader.timestamp_format else values.ANY_TIMESTAMP):
        return T.TimestampType()
    return T.StringType()


def _container_type(texts: Any) -> T.DataType:
    """The type of texts that are all JSON objects or arrays, or else STRING."""
    if not _all_match(texts, r"(?s)[\[{].*"):
        return T.StringType()
    try:
        return _json_type([json.loads(text) for text in texts.unique().to_pylist()])
    except ValueError:
        return T.StringType()  # Text that only starts like JSON.


def _json_type(parsed: Sequence[Any]) -> T.DataType:
    """The type that holds all of these parsed JSON values. A struct's fields are in the order of their names."""
    present = [value for value in parsed if value is not None and value != ""]
    python_types = {type(value) for value in present}
    if not present:
        return T.NullType()
    if python_types == {dict}:
        by_key: dict[str, list[Any]] = {}
        for each in present:
            for key, value in each.items():
                by_key.setdefault(key, []).append(value)
        return T.StructType([T.StructField(key, _json_type(by_key[key])) for key in sorted(by_key)])
    if python_types == {list}:
        return T.ArrayType(_json_type([item for value in present for item in value]))
    if python_types == {int}:
        return common_type(_type_of_integer(min(present), T.LongType()), _type_of_integer(max(present), T.LongType()))
    if python_types <= {int, float}:
        return T.DoubleType()
    return T.BooleanType() if python_types == {bool} else T.StringType()
