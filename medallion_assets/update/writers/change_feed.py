"""The rows that an update of a keyed table writes to its Delta change data feed.

The update rewrites entire data files. Without these rows, a reader of the feed would take every row in those files for
deleted and inserted again.
"""

import functools
import operator
from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_quality.spelling import INTERNAL, identifier
from medallion_resources.delta.streams.change_feed import (
    CHANGE_TYPE,
)
from medallion_resources.engines.frames import union


def changes_between(old: DataFrame, new: DataFrame, identity: Sequence[str]) -> DataFrame:
    """The rows that differ, each with its `_change_type`. The columns of `identity` tell one row from another."""
    return union(
        [
            _differing_rows(old, new, identity, if_unmatched="delete", if_changed="update_preimage"),
            _differing_rows(new, old, identity, if_unmatched="insert", if_changed="update_postimage"),
        ]
    )


def _differing_rows(
    rows: DataFrame, other: DataFrame, identity: Sequence[str], if_unmatched: str, if_changed: str
) -> DataFrame:
    """The `rows` that `other` does not have exactly so.

    The change type is `if_changed` where `other` has a row with the same identity, and otherwise `if_unmatched`.
    """
    other_names = {name: f"{INTERNAL}other_{n}" for n, name in enumerate(rows.columns)}
    other = other.select(*[F.col(identifier(name)).alias(renamed) for name, renamed in other_names.items()])
    spelled = {name.lower(): name for name in rows.columns}
    keys = [spelled[name.lower()] for name in identity]
    pairs = rows.join(other, [F.col(identifier(name)) == F.col(other_names[name]) for name in keys], "left")
    equal_columns = [
        _is_equal(F.col(identifier(field.name)), F.col(other_names[field.name]), field.dataType)
        for field in rows.schema
    ]
    change_type = F.when(F.col(other_names[keys[0]]).isNull(), if_unmatched).otherwise(if_changed)
    differing = pairs.filter(~functools.reduce(operator.and_, equal_columns))
    return differing.select(*map(identifier, rows.columns), change_type.alias(CHANGE_TYPE))


def _is_equal(one: Column, other: Column, data_type: T.DataType) -> Column:
    if "map<" in data_type.simpleString():  # Maps cannot be compared.
        one, other = F.to_json(one), F.to_json(other)
    return one.eqNullSafe(other)
