"""What counts as a difference between Sail's answer and Spark's. A refusal or an error of Sail's does not."""

import math
import re

# As between two JVMs, the last digits of these can differ.
_APPROXIMATE = re.compile(
    r"\b(exp|ln|log\d*|pow(er)?|a?(sin|cos|tan)2?|sum|avg|mean|std\w*|var\w*|corr|randn|percentile|median)\("
)


def difference(sql, spark, sail):
    """The first row on which the answers differ, or None for a difference in type; and what each engine gives."""
    if sail.kind is None:
        return None
    for row, value in sail.values.items():
        if row in spark.failed:
            return row, "an error", value
        if not same(spark.values[row], value, approximately=bool(_APPROXIMATE.search(sql))):
            return row, spark.values[row], value
    return None if _stored(sail.kind) == _stored(spark.kind) else (None, spark.kind, sail.kind)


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
