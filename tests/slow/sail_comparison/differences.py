"""What counts as a difference between Sail's answer and Spark's. A refusal or an error of Sail's does not."""

import math
import re

import numpy as np

# As between two JVMs, the last digits of these can differ.
_APPROXIMATE = re.compile(
    r"\b(exp|ln|log\d*|pow(er)?|a?(sin|cos|tan)2?|sum|avg|mean|std\w*|var\w*|corr|randn|percentile|median)\("
)
# 0.0 and -0.0 are equal, so either may come first in an order.
_ORDERS = re.compile(r"\b(min|max|array_min|array_max|sort_array|array_sort)\((f32|f64|doubles)")
# Java 17 prints some numbers with one digit more than later versions do, and the text then has any last digit too.
_PRINTS_DIGITS = re.compile(r"CAST\(\((exp|ln|log\d*|pow(er)?|a?(sin|cos|tan)2?|float)\(.* AS STRING\)")


def difference(sql, spark, sail):
    """The first row on which the answers differ, or None for a difference in type; and what each engine gives."""
    if sail.kind is None:
        return None
    for row, value in sail.values.items():
        if row in spark.failed:
            return row, "an error", value
        expected, found = _comparable(sql, spark.values[row]), _comparable(sql, value)
        if not same(expected, found, approximately=bool(_APPROXIMATE.search(sql))):
            return row, spark.values[row], value
    return None if _stored(sail.kind) == _stored(spark.kind) else (None, spark.kind, sail.kind)


def _comparable(sql, value):
    """The value without what may differ between two runs of Spark."""
    if isinstance(value, list):
        return [_comparable(sql, each) for each in value]
    if isinstance(value, float) and _ORDERS.search(sql):
        return value + 0.0
    if isinstance(value, bytes) and (function := _PRINTS_DIGITS.fullmatch(sql)):
        return float(np.float32(value) if function[1] == "float" else value)
    return value


def _stored(kind):
    """No table holds an interval, so its units do not count."""
    return re.sub(r"interval (day|hour|minute|second)( to \w+)?", "interval", kind)


def same(one, other, approximately=False):
    if isinstance(one, float) and isinstance(other, float):
        return repr(one) == repr(other) or (approximately and math.isclose(one, other, rel_tol=1e-12))
    if isinstance(one, dict) and isinstance(other, dict):
        return same(list(one.values()), list(other.values()), approximately)
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(same(*pair, approximately) for pair in zip(one, other, strict=True))
    return one == other
