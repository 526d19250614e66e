"""What an update of a keyed table tells the readers of its change data feed.

The update rewrites whole files. From those alone, a reader would take every row in them for deleted and inserted.
"""

import functools
import operator
from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_quality.spelling import INTERNAL, identifier
from medallion_resources.engines.frames import union

_CHANGE_TYPE = "_change_type"


def changes_between(old: DataFrame, new: DataFrame, identity: Sequence[str]) -> DataFrame:
    """The rows that differ, each with its `_change_type`. The columns of `identity` tell one row from another."""
    return union(
        [
            _not_in(old, new, identity, alone="delete", changed="update_preimage"),
            _not_in(new, old, identity, alone="insert", changed="update_postimage"),
        ]
    )


def _not_in(rows: DataFrame, other: DataFrame, identity: Sequence[str], alone: str, changed: str) -> DataFrame:
    theirs = {name: f"{INTERNAL}other_{n}" for n, name in enumerate(rows.columns)}
    other = other.select(*[F.col(identifier(name)).alias(renamed) for name, renamed in theirs.items()])
    spelled = {name.lower(): name for name in rows.columns}
    keys = [spelled[name.lower()] for name in identity]
    pairs = rows.join(other, [F.col(identifier(name)) == F.col(theirs[name]) for name in keys], "left")
    alike = [_alike(F.col(identifier(field.name)), F.col(theirs[field.name]), field.dataType) for field in rows.schema]
    kind = F.when(F.col(theirs[keys[0]]).isNull(), alone).otherwise(changed)
    differing = pairs.filter(~functools.reduce(operator.and_, alike))
    return differing.select(*map(identifier, rows.columns), kind.alias(_CHANGE_TYPE))


def _alike(one: Column, other: Column, kind: T.DataType) -> Column:
    if "map<" in kind.simpleString():  # Maps cannot be compared.
        one, other = F.to_json(one), F.to_json(other)
    return one.eqNullSafe(other)
