"""The type of a column that nobody has declared, inferred from its values."""

import json
from collections.abc import Iterable, Sequence

from pyspark.sql import types as T

from medallion_quality.conversion.options import Options
from medallion_quality.conversion.text import WHITE_SPACE
from medallion_quality.profiling.readings import fits, is_identifier


def plain_type(values: Iterable[str], nested: bool = False) -> T.DataType:
    """The narrowest type to which every value converts with no options.

    Digits with leading zeros are an identifier, and stay text. With `nested`, JSON objects and arrays become structs
    and arrays.
    """
    texts = [text for value in values if (text := value.strip(WHITE_SPACE))]
    if not texts:
        return T.StringType()
    no_settings = Options()
    for kind in (T.IntegerType(), T.LongType(), T.DoubleType(), T.DateType(), T.TimestampType()):
        if all(fits(text, kind, no_settings) and not is_identifier(text) for text in texts):
            return kind
    if {text.lower() for text in texts} <= {"true", "false"}:
        return T.BooleanType()
    if nested and all(text[0] in "[{" for text in texts):
        try:
            return _json_type([json.loads(text) for text in texts])
        except ValueError:
            pass  # Text that only starts like JSON.
    return T.StringType()


def _json_type(values: Sequence[object]) -> T.DataType:
    """The type that holds all of these parsed JSON values, or STRING if they are of mixed types."""
    present = [value for value in values if value is not None]
    objects = [value for value in present if isinstance(value, dict)]
    lists = [value for value in present if isinstance(value, list)]
    python_types = {type(value) for value in present}
    if python_types == {dict} and (keys := dict.fromkeys(key for value in objects for key in value)):
        return T.StructType([T.StructField(key, _json_type([value.get(key) for value in objects])) for key in keys])
    if python_types == {list}:
        return T.ArrayType(_json_type([item for value in lists for item in value]))
    if python_types == {int} and all(isinstance(value, int) and abs(value) < 2**63 for value in present):
        return T.LongType()
    if float in python_types and python_types <= {int, float}:
        return T.DoubleType()
    if python_types == {bool}:
        return T.BooleanType()
    return T.StringType()
