"""The latest version of each key, or its whole history, as a function of the changes and when each arrived.

Changes are in order of their sequence, and those with one key and sequence in order of arrival.
"""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame, Window, WindowSpec
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_quality.changes.comparing import FULL_TIMES, comparable
from medallion_quality.changes.text_order import are_usual
from medallion_quality.changes.versions import ARRIVAL, DELETED, END, SEQUENCE, START, Versions
from medallion_quality.conversion.local_times import LocalTimes, changes_clocks
from medallion_quality.spelling import INTERNAL, identifier, visible

IS_NEW, APPLIED, CONFLICT = f"{INTERNAL}new", f"{INTERNAL}applied", f"{INTERNAL}conflict"
TEXT_ORDER, AMBIGUOUS_ORDER = f"{INTERNAL}text_order", f"{INTERNAL}ambiguous_order"
_CONTENT, _REPEAT, _LOST = f"{INTERNAL}content", f"{INTERNAL}repeat", f"{INTERNAL}lost"
_COUNTS, _OPENS, _DELETES = f"{INTERNAL}counts", f"{INTERNAL}opens", f"{INTERNAL}deletes"
_LONGEST_REPEAT = 86_400  # In seconds. Times that are further apart were repeated on different days.


def rank(changes: DataFrame, versions: Versions, identifies_changes: bool) -> DataFrame:
    """Mark, among all changes of some keys, those that count, and what the new ones did.

    If the sequence `identifies_changes`, a row that equals an earlier one of its key and sequence is that change,
    delivered again. Otherwise, as when the sequence is the clock, it is a change back.
    """
    keys = [identifier(key) for key in versions.keys]
    fields = [changes.schema[name] for name in sorted(visible(changes.columns))]
    arrival = [F.col(name) for name in ARRIVAL]
    tie = Window.partitionBy(*keys, SEQUENCE)
    changes = changes.withColumn(_CONTENT, F.when(F.col(DELETED), "deleted").otherwise(comparable(fields)))
    if identifies_changes:
        repeat = F.row_number().over(Window.partitionBy(*keys, SEQUENCE, _CONTENT).orderBy(*arrival, IS_NEW)) > 1
    else:
        by_arrival = tie.orderBy(*arrival, _unstamped_order(fields), IS_NEW)
        repeat = F.lag(_CONTENT).over(by_arrival).eqNullSafe(F.col(_CONTENT))
    lost = F.coalesce(_unstamped_order(fields) != F.max(_unstamped_order(fields)).over(tie), F.lit(False))
    changes = changes.withColumns({_REPEAT: repeat, _LOST: lost})

    stands = ~F.col(_REPEAT) & ~F.col(_LOST)
    newest_first = [part.desc() for part in _order(changes, versions)]
    is_latest = F.row_number().over(Window.partitionBy(*keys).orderBy(stands.desc(), *newest_first)) == 1
    # A late change may hold the value that the latest one leaves as it was.
    counts = stands if versions.scd_type == 2 or versions.ignore_nulls else is_latest
    is_rivalled = F.min(_CONTENT).over(tie) != F.max(_CONTENT).over(tie)
    marks = {_COUNTS: counts, APPLIED: counts & F.col(IS_NEW), CONFLICT: F.col(IS_NEW) & stands & is_rivalled}
    if any(isinstance(kind, T.StringType) for _, kind in _sequence_parts(changes, versions)):
        marks[TEXT_ORDER] = _text_order(changes, versions, Window.partitionBy(*keys).orderBy(*newest_first))
    return changes.withColumns(marks).drop(_CONTENT, _REPEAT, _LOST)


def with_ambiguous_order(ranked: DataFrame, versions: Versions) -> DataFrame:
    """Mark each place in a key's order where the clocks going back may have put a new change on the wrong side.

    There, two neighbours both have a local time that occurs twice, and the one that counts as earlier arrived later.
    """
    local, keys = LocalTimes.of(ranked.sparkSession), [identifier(key) for key in versions.keys]
    in_order = Window.partitionBy(*keys).orderBy(*_order(ranked, versions))
    kinds = (T.TimestampType, T.TimestampNTZType, T.StringType)
    times = [part for part, kind in _sequence_parts(ranked, versions) if isinstance(kind, kinds)]
    if not times or not changes_clocks(local.zone):
        return ranked.withColumn(AMBIGUOUS_ORDER, F.lit(False))
    at, position = (F.coalesce(F.col(name), F.lit(0)) for name in ARRIVAL[:2])
    next_at, next_position = F.lead(at).over(in_order), F.lead(position).over(in_order)
    arrived_later = (at > next_at) | ((at == next_at) & (position > next_position))
    is_inverted = arrived_later & (F.col(IS_NEW) | F.lead(IS_NEW).over(in_order))
    pairs = [(f"{INTERNAL}time_{n}", f"{INTERNAL}next_time_{n}") for n in range(len(times))]
    instants = {}
    for (own, following), time in zip(pairs, times, strict=True):
        instants[own] = F.when(is_inverted, time).try_cast("timestamp")
        instants[following] = F.when(is_inverted, F.lead(time).over(in_order)).try_cast("timestamp")
    tests = [
        f"(unix_seconds({following}) - unix_seconds({own}) < {_LONGEST_REPEAT} "
        f"AND {local.is_repeated(own)} AND {local.is_repeated(following)})"
        for own, following in pairs
    ]
    is_ambiguous = F.coalesce(F.expr(" OR ".join(tests)), F.lit(False))
    return ranked.withColumns(instants).withColumn(AMBIGUOUS_ORDER, is_ambiguous).drop(*instants)


def derive(ranked: DataFrame, versions: Versions) -> DataFrame:
    """The table's rows for the keys that were ranked."""
    columns = [identifier(name) for name in visible(ranked.columns)]
    counting = ranked.filter(_COUNTS)
    in_order = Window.partitionBy(*map(identifier, versions.keys)).orderBy(*_order(ranked, versions))
    if versions.ignore_nulls:
        counting = _with_earlier_values(counting, versions, versions.ignore_nulls.of(visible(ranked.columns)))
        if versions.scd_type == 1:
            counting = counting.withColumn(_COUNTS, F.lead(_COUNTS).over(in_order).isNull()).filter(_COUNTS)
    if versions.scd_type == 1:
        return counting.filter(~F.col(DELETED)).select(*columns)
    state = comparable([ranked.schema[name] for name in (DELETED, *versions.tracked.of(visible(ranked.columns)))])
    # A change that differs only in untracked columns updates the open version, which keeps its start.
    history = counting.withColumn(_OPENS, ~F.lag(state).over(in_order).eqNullSafe(state))
    opened = F.last(F.when(F.col(_OPENS), F.col(SEQUENCE)), ignorenulls=True)
    is_last_of_version = F.coalesce(F.lead(_OPENS).over(in_order), F.lit(True))
    history = history.withColumns(
        {
            START: opened.over(in_order.rowsBetween(Window.unboundedPreceding, Window.currentRow)),
            END: F.lead(SEQUENCE).over(in_order),
            _COUNTS: is_last_of_version & ~F.col(DELETED),
        }
    )
    return history.filter(_COUNTS).select(*columns, START, END)


def with_truncation(changes: DataFrame, truncations: DataFrame, versions: Versions) -> DataFrame:
    """The changes, and for each of their keys a delete in the place of the latest truncation."""
    keys = [identifier(key) for key in versions.keys]
    latest = truncations.orderBy(*[part.desc() for part in _order(truncations, versions)]).limit(1)
    deletes = changes.select(*keys).distinct().crossJoin(latest.drop(*versions.keys))
    return changes.unionByName(deletes)


def _with_earlier_values(changes: DataFrame, versions: Versions, names: Sequence[str]) -> DataFrame:
    """In these columns, each NULL gives way to the key's last value since it was last deleted."""
    keys, order = [identifier(key) for key in versions.keys], _order(changes, versions)

    def so_far(*group: str) -> WindowSpec:
        return Window.partitionBy(*group).orderBy(*order).rowsBetween(Window.unboundedPreceding, Window.currentRow)

    changes = changes.withColumn(_DELETES, F.sum(F.col(DELETED).cast("int")).over(so_far(*keys)))
    given = {name: F.when(~F.col(DELETED), F.col(identifier(name))) for name in names if name not in versions.keys}
    return changes.withColumns(
        {name: F.last(value, ignorenulls=True).over(so_far(*keys, _DELETES)) for name, value in given.items()}
    )


def _unstamped_order(fields: Sequence[T.StructField]) -> Column:
    """Changes that format 1 stored have no arrival, and keep its rule: a delete wins a tie, then the last as JSON."""
    row = F.to_json(F.struct(*[identifier(field.name) for field in fields]), FULL_TIMES)
    return F.when(F.col(ARRIVAL[0]).isNull(), F.when(F.col(DELETED), "~").otherwise(row))


def _sequence_parts(frame: DataFrame, versions: Versions) -> list[tuple[Column, T.DataType]]:
    kind = frame.schema[SEQUENCE].dataType
    if versions.sequence_by[1:] and isinstance(kind, T.StructType):
        return [(F.col(SEQUENCE)[field.name], field.dataType) for field in kind]
    return [(F.col(SEQUENCE), kind)]


def _order(frame: DataFrame, versions: Versions) -> list[Column]:
    """Sail cannot order a window by a struct, nor by bytes."""
    sequence = [F.hex(part) if kind == T.BinaryType() else part for part, kind in _sequence_parts(frame, versions)]
    return [*sequence, *map(F.col, ARRIVAL)]


def _text_order(changes: DataFrame, versions: Versions, newest_first: WindowSpec) -> Column:
    """Where unusual text decides between a new change and its neighbour: the key, the expression, its two values."""
    found, undecided = F.lit(None).cast("array<string>"), F.col(IS_NEW) | F.lag(IS_NEW).over(newest_first)
    key = F.concat_ws(", ", *[F.col(identifier(name)).cast("string") for name in versions.keys])
    for sql, (part, kind) in zip(versions.sequence_by, _sequence_parts(changes, versions), strict=True):
        later = F.lag(part).over(newest_first)
        if isinstance(kind, T.StringType):
            is_unusual = undecided & (later != part) & ~are_usual(part, later)
            found = F.coalesce(found, F.when(is_unusual, F.array(key, F.lit(sql), part, later)))
        undecided &= later == part
    return found
