"""The changes that lie between full snapshots: rows that are new or different, and keys that are missing.

A key is sighted in a snapshot if that has a row for it, kept or held in quarantine. It is deleted by the first complete
snapshot after a sighting, unless it is sighted again by then. A snapshot that holds a row with only a part of its key
does not delete the keys that agree with that part.
"""

import functools
from collections.abc import Collection, Sequence

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_quality.changes.comparing import comparable
from medallion_quality.changes.versions import ARRIVAL, DELETED, SEQUENCE
from medallion_quality.spelling import INTERNAL, identifier

# Of a sighting: its snapshot's place in their order, and the place and the value of the next complete one.
NUMBER, DUE_NUMBER, DUE = (f"{INTERNAL}snapshot_{part}" for part in ("number", "due_number", "due"))
IS_HELD, HAS_ARRIVED = f"{INTERNAL}is_held", f"{INTERNAL}has_arrived"
# What a row of `changes_in` is, if it is not a key's new row. A rival is no change, and is only counted.
IS_DELETE, IS_RIVAL = f"{INTERNAL}is_delete", f"{INTERNAL}is_rival"
_CONTENT, _NEXT, _RIVALLED, _DIFFERS, _GOES, _KIND = (
    f"{INTERNAL}sighting_{part}" for part in ("content", "next", "rivalled", "differs", "goes", "kind")
)
_IS_SPARED, _OWN_DUE, _OWN_DUE_NUMBER = (f"{INTERNAL}key_{part}" for part in ("is_spared", "due", "due_number"))


def named_in(expression: str, columns: T.StructType) -> list[str]:
    """The columns of single values that a SQL expression plainly reads. A type or a unit may be named as one is."""
    import sqlglot  # It is slow to import.

    try:
        read = sqlglot.parse_one(expression, "spark").find_all(sqlglot.exp.Column)
    except sqlglot.errors.SqlglotError:
        return []
    names = {column.name.lower() for column in read if not column.table}
    return [f.name for f in columns if f.name.lower() in names and isinstance(f.dataType, T.AtomicType)]


def changes_in(
    sightings: DataFrame, columns: T.StructType, keys: Sequence[str], compared: Collection[str], numbers: range
) -> DataFrame:
    """The changes that the snapshots with these `numbers` make, in `columns` and marked by their kind.

    `sightings` are of those, and of the ones before them as far back as a complete one. Of two rows of a key in one
    snapshot, the later counts. A row is no change if the `compared` columns are as they were.
    """
    order = Window.partitionBy(*map(identifier, keys)).orderBy(NUMBER, F.col(IS_HELD).desc(), *ARRIVAL)
    number, content = F.col(NUMBER), F.col(_CONTENT)
    fields = [field for field in columns if field.name in compared]
    rows = sightings.withColumn(_CONTENT, F.when(~F.col(IS_HELD), comparable(fields)))

    is_rival = (F.lag(NUMBER).over(order) == number) & (F.lag(_CONTENT).over(order) != content)
    rows = rows.withColumns({_NEXT: F.lead(NUMBER).over(order), _RIVALLED: F.when(is_rival, number)})
    so_far = order.rowsBetween(Window.unboundedPreceding, Window.currentRow)
    rows = rows.withColumn(_RIVALLED, F.max(_RIVALLED).over(so_far).eqNullSafe(number) & F.col(HAS_ARRIVED))
    rows = rows.filter(~F.col(_NEXT).eqNullSafe(number))

    was_deleted = F.coalesce(F.lag(DUE_NUMBER).over(order) < number, F.lit(False))
    differs = ~F.col(IS_HELD) & (was_deleted | ~F.lag(_CONTENT).over(order).eqNullSafe(content))
    goes = F.col(DUE_NUMBER).between(numbers[0], numbers[-1]) & F.coalesce(
        F.col(_NEXT) > F.col(DUE_NUMBER), F.lit(True)
    )
    marks = {_DIFFERS: differs & (number >= numbers[0]), _GOES: F.coalesce(goes, F.lit(False))}
    rows = rows.withColumns(marks).filter(F.col(_DIFFERS) | F.col(_GOES) | F.col(_RIVALLED))

    kind = F.col(_KIND)
    rows = rows.withColumn(_KIND, F.explode(F.array(F.lit("row"), F.lit("delete"), F.lit("rival"))))
    is_row, is_delete, is_rival = (kind == "row"), (kind == "delete"), (kind == "rival")
    rows = rows.filter((is_row & F.col(_DIFFERS)) | (is_delete & F.col(_GOES)) | (is_rival & F.col(_RIVALLED)))
    of_delete = {SEQUENCE: F.col(DUE), DELETED: F.lit(True), **dict.fromkeys(ARRIVAL, F.lit(0))}
    of_delete |= {key: F.col(identifier(key)) for key in keys}
    values = [
        F.when(is_delete, of_delete.get(field.name, F.lit(None)).cast(field.dataType))
        .otherwise(F.col(identifier(field.name)))
        .alias(field.name)
        for field in columns
    ]
    return rows.select(*values, is_delete.alias(IS_DELETE), is_rival.alias(IS_RIVAL), HAS_ARRIVED)


def sparing(
    sightings: DataFrame, keys: Sequence[str], partial_keys: Sequence[DataFrame], calendar: DataFrame
) -> DataFrame:
    """The sightings, each due at the next complete snapshot that holds no partial key which may be its key.

    Each of `partial_keys` has some of the key columns, and the sequence of the snapshot that holds them. `calendar` has
    each snapshot's number, and the number and the value of the next complete one.
    """
    key_columns = [identifier(key) for key in keys]
    all_keys = sightings.select(*key_columns).distinct()
    matches = [
        all_keys.join(partial, [key for key in keys if key in partial.columns]).select(
            *key_columns, F.col(SEQUENCE).alias(DUE)
        )
        for partial in partial_keys
    ]
    spared = functools.reduce(lambda left, right: left.unionByName(right), matches).distinct()

    # A calendar for each spared key, in which the snapshots that spare it do not count as complete.
    entries = spared.select(*key_columns).distinct().crossJoin(calendar.drop(SEQUENCE))
    entries = entries.join(spared.withColumn(_IS_SPARED, F.lit(True)), [*keys, DUE], "left")
    from_here_on = Window.partitionBy(*key_columns).orderBy(F.col(NUMBER).desc())
    deletes = F.col(_IS_SPARED).isNull()
    own_calendars = entries.select(
        *key_columns,
        NUMBER,
        F.min(F.when(deletes, F.col(DUE))).over(from_here_on).alias(_OWN_DUE),
        F.min(F.when(deletes, F.col(DUE_NUMBER))).over(from_here_on).alias(_OWN_DUE_NUMBER),
        F.lit(True).alias(_IS_SPARED),
    )

    joined = sightings.join(own_calendars, [*keys, NUMBER], "left")
    dues = {
        usual: F.when(F.col(_IS_SPARED), F.col(own)).otherwise(F.col(usual))
        for usual, own in ((DUE, _OWN_DUE), (DUE_NUMBER, _OWN_DUE_NUMBER))
    }
    return joined.withColumns(dues).drop(_IS_SPARED, _OWN_DUE, _OWN_DUE_NUMBER)


def keys_before(sightings: DataFrame, keys: Sequence[str]) -> dict[int, int]:
    """By the number of each complete snapshot, how many keys there were for it to delete."""
    distinct = sightings.filter(F.col(DUE_NUMBER).isNotNull()).select(DUE_NUMBER, *map(identifier, keys)).distinct()
    return {row[0]: row[1] for row in distinct.groupBy(DUE_NUMBER).count().collect()}
