"""Finding the changes between snapshots: rows that are new or different, and keys that have disappeared.

A snapshot is a full extract of a source table, such as a nightly export. The functions here work on snapshot rows: one
for each row of a snapshot, whether it was valid or is held in quarantine. A held row changes no values, but it shows
that its key still exists.

A key is deleted by the first complete snapshot that lacks it. An incomplete snapshot deletes nothing. If a snapshot has
a held row with only a part of its key, such as (shop 7, item NULL), it deletes no key that matches that part.
"""

import functools
from collections.abc import Collection, Sequence

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_quality.changes.comparing import comparable
from medallion_quality.changes.versions import ARRIVAL, DELETED, SEQUENCE
from medallion_quality.spelling import INTERNAL, identifier

# Columns of a snapshot row. NUMBER is the position of its snapshot among all snapshots. The row is "due" at the next
# complete snapshot, which deletes its key unless the key appears again. DUE_NUMBER is the position of that snapshot,
# and DUE is its sequence value.
NUMBER, DUE_NUMBER, DUE = (f"{INTERNAL}snapshot_{part}" for part in ("number", "due_number", "due"))
# Whether the row is held in quarantine, and whether it has arrived in the current update.
IS_HELD, HAS_ARRIVED = f"{INTERNAL}is_held", f"{INTERNAL}has_arrived"
# Columns of the result of `changes_in`. If both are false, the row is an insert or an update. A rival reports that one
# snapshot has different rows for the same key. It changes nothing, and is only counted.
IS_DELETE, IS_RIVAL = f"{INTERNAL}is_delete", f"{INTERNAL}is_rival"
# Working columns. _CONTENT is a row's compared values as text, and _NEXT_NUMBER the NUMBER of the key's next row.
_CONTENT, _NEXT_NUMBER, _HAS_RIVAL, _DIFFERS, _DISAPPEARS, _KIND = (
    f"{INTERNAL}sighting_{part}" for part in ("content", "next", "rivalled", "differs", "goes", "kind")
)
_IS_SPARED, _OWN_DUE, _OWN_DUE_NUMBER = (f"{INTERNAL}key_{part}" for part in ("is_spared", "due", "due_number"))


def named_in(expression: str, columns: T.StructType) -> list[str]:
    """The columns that a SQL expression reads by their bare name, leaving out arrays, maps and structs.

    The expression is parsed, because a word in it may be a type or a unit, such as DATE, and also a column's name.
    """
    import sqlglot  # It is slow to import.

    try:
        read = sqlglot.parse_one(expression, "spark").find_all(sqlglot.exp.Column)
    except sqlglot.errors.SqlglotError:
        return []
    names = {column.name.lower() for column in read if not column.table}
    return [f.name for f in columns if f.name.lower() in names and isinstance(f.dataType, T.AtomicType)]


def changes_in(
    snapshot_rows: DataFrame, columns: T.StructType, keys: Sequence[str], compared: Collection[str], numbers: range
) -> DataFrame:
    """The inserts, updates and deletes that the snapshots with these `numbers` make.

    `snapshot_rows` has the rows of these snapshots, and of earlier ones as far back as a complete snapshot. If a
    snapshot has two rows for a key, the later row is used. A row whose `compared` columns are the same as before is no
    change. The result has the given `columns`, IS_DELETE, IS_RIVAL and HAS_ARRIVED.
    """
    order = Window.partitionBy(*map(identifier, keys)).orderBy(NUMBER, F.col(IS_HELD).desc(), *ARRIVAL)
    number, content = F.col(NUMBER), F.col(_CONTENT)
    fields = [field for field in columns if field.name in compared]
    rows = snapshot_rows.withColumn(_CONTENT, F.when(~F.col(IS_HELD), comparable(fields)))

    # Keep the last row of each key in each snapshot, and note whether that snapshot had different rows for the key.
    is_rival = (F.lag(NUMBER).over(order) == number) & (F.lag(_CONTENT).over(order) != content)
    rows = rows.withColumns({_NEXT_NUMBER: F.lead(NUMBER).over(order), _HAS_RIVAL: F.when(is_rival, number)})
    so_far = order.rowsBetween(Window.unboundedPreceding, Window.currentRow)
    rows = rows.withColumn(_HAS_RIVAL, F.max(_HAS_RIVAL).over(so_far).eqNullSafe(number) & F.col(HAS_ARRIVED))
    rows = rows.filter(~F.col(_NEXT_NUMBER).eqNullSafe(number))

    # Keep the rows that differ from the key's previous row, and those after which the key disappears.
    was_deleted = F.coalesce(F.lag(DUE_NUMBER).over(order) < number, F.lit(False))
    differs = ~F.col(IS_HELD) & (was_deleted | ~F.lag(_CONTENT).over(order).eqNullSafe(content))
    is_missing_when_due = F.coalesce(F.col(_NEXT_NUMBER) > F.col(DUE_NUMBER), F.lit(True))
    disappears = F.col(DUE_NUMBER).between(numbers[0], numbers[-1]) & is_missing_when_due
    marks = {_DIFFERS: differs & (number >= numbers[0]), _DISAPPEARS: F.coalesce(disappears, F.lit(False))}
    rows = rows.withColumns(marks).filter(F.col(_DIFFERS) | F.col(_DISAPPEARS) | F.col(_HAS_RIVAL))

    # One snapshot row can give up to three results: its own values, the later delete of its key, and a rival.
    kind = F.col(_KIND)
    rows = rows.withColumn(_KIND, F.explode(F.array(F.lit("row"), F.lit("delete"), F.lit("rival"))))
    is_row, is_delete, is_rival = (kind == "row"), (kind == "delete"), (kind == "rival")
    rows = rows.filter((is_row & F.col(_DIFFERS)) | (is_delete & F.col(_DISAPPEARS)) | (is_rival & F.col(_HAS_RIVAL)))
    delete_values = {SEQUENCE: F.col(DUE), DELETED: F.lit(True), **dict.fromkeys(ARRIVAL, F.lit(0))}
    delete_values |= {key: F.col(identifier(key)) for key in keys}
    values = [
        F.when(is_delete, delete_values.get(field.name, F.lit(None)).cast(field.dataType))
        .otherwise(F.col(identifier(field.name)))
        .alias(field.name)
        for field in columns
    ]
    return rows.select(*values, is_delete.alias(IS_DELETE), is_rival.alias(IS_RIVAL), HAS_ARRIVED)


def postpone_deletes_for_partial_keys(
    snapshot_rows: DataFrame, keys: Sequence[str], partial_keys: Sequence[DataFrame], calendar: DataFrame
) -> DataFrame:
    """Postpone the deletion of keys that a held row with a partial key may belong to.

    A snapshot that holds (shop 7, item NULL) "spares" every key of shop 7. The rows of such a key get a later DUE and
    DUE_NUMBER: those of the next complete snapshot that does not spare it.

    Each of `partial_keys` has some of the key columns, and the SEQUENCE of the snapshot that holds the row. `calendar`
    has one row for each snapshot, with its SEQUENCE, NUMBER, DUE and DUE_NUMBER.
    """
    key_columns = [identifier(key) for key in keys]
    all_keys = snapshot_rows.select(*key_columns).distinct()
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
    may_delete = F.col(_IS_SPARED).isNull()
    own_calendars = entries.select(
        *key_columns,
        NUMBER,
        F.min(F.when(may_delete, F.col(DUE))).over(from_here_on).alias(_OWN_DUE),
        F.min(F.when(may_delete, F.col(DUE_NUMBER))).over(from_here_on).alias(_OWN_DUE_NUMBER),
        F.lit(True).alias(_IS_SPARED),
    )

    joined = snapshot_rows.join(own_calendars, [*keys, NUMBER], "left")
    postponed = {
        usual: F.when(F.col(_IS_SPARED), F.col(own)).otherwise(F.col(usual))
        for usual, own in ((DUE, _OWN_DUE), (DUE_NUMBER, _OWN_DUE_NUMBER))
    }
    return joined.withColumns(postponed).drop(_IS_SPARED, _OWN_DUE, _OWN_DUE_NUMBER)


def keys_before(snapshot_rows: DataFrame, keys: Sequence[str]) -> dict[int, int]:
    """For the number of each complete snapshot: how many keys existed before it, and so could be deleted by it."""
    distinct = snapshot_rows.filter(F.col(DUE_NUMBER).isNotNull()).select(DUE_NUMBER, *map(identifier, keys)).distinct()
    return {row[0]: row[1] for row in distinct.groupBy(DUE_NUMBER).count().collect()}
