"""Deriving a keyed table's rows from its changes: each key's latest row (SCD type 1) or its history (SCD type 2).

A change is a row that inserts, updates or deletes one key. `Versions.annotate` has given it a SEQUENCE, a DELETED flag
and its ARRIVAL. The changes of a key are ordered by sequence, and by arrival where the sequence is the same.

A caller passes all changes of the affected keys to `rank`, with IS_NEW true for those of the current update, and passes
the result to `derive`.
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
# Working columns. _CONTENT is a change's values as text, and _IS_EFFECTIVE marks the changes that `derive` uses.
_CONTENT, _IS_DUPLICATE, _LOST_TIE = f"{INTERNAL}content", f"{INTERNAL}repeat", f"{INTERNAL}lost"
_IS_EFFECTIVE, _OPENS_VERSION, _DELETES_SO_FAR = f"{INTERNAL}counts", f"{INTERNAL}opens", f"{INTERNAL}deletes"
_SECONDS_IN_A_DAY = 86_400  # Repeated local times that are further apart belong to different changes of the clocks.


def rank(changes: DataFrame, versions: Versions, identifies_changes: bool) -> DataFrame:
    """Add the columns that say what each change does. `changes` must hold all changes of its keys.

    - APPLIED: the change is new, and `derive` will use it.
    - CONFLICT: the change is new and no duplicate, and a different change has the same key and sequence.
    - TEXT_ORDER, only if the sequence has text in it: see `_unusual_text_order`.

    Duplicates are ignored. If the sequence `identifies_changes`, a duplicate is a row that equals any earlier row of
    its key and sequence. Otherwise, as when the sequence is the load time, it has to equal the row just before it: the
    values A, B, A are then three changes.
    """
    keys = [identifier(key) for key in versions.keys]
    fields = [changes.schema[name] for name in sorted(visible(changes.columns))]
    arrival = [F.col(name) for name in ARRIVAL]
    same_sequence = Window.partitionBy(*keys, SEQUENCE)
    changes = changes.withColumn(_CONTENT, F.when(F.col(DELETED), "deleted").otherwise(comparable(fields)))
    if identifies_changes:
        same_content = Window.partitionBy(*keys, SEQUENCE, _CONTENT).orderBy(*arrival, IS_NEW)
        is_duplicate = F.row_number().over(same_content) > 1
    else:
        by_arrival = same_sequence.orderBy(*arrival, _tie_breaker_without_arrival(fields), IS_NEW)
        is_duplicate = F.lag(_CONTENT).over(by_arrival).eqNullSafe(F.col(_CONTENT))
    tie_breaker = _tie_breaker_without_arrival(fields)
    lost_tie = F.coalesce(tie_breaker != F.max(tie_breaker).over(same_sequence), F.lit(False))
    changes = changes.withColumns({_IS_DUPLICATE: is_duplicate, _LOST_TIE: lost_tie})

    is_candidate = ~F.col(_IS_DUPLICATE) & ~F.col(_LOST_TIE)
    newest_first = [part.desc() for part in _order(changes, versions)]
    is_latest = F.row_number().over(Window.partitionBy(*keys).orderBy(is_candidate.desc(), *newest_first)) == 1
    # History needs every change. So does `ignore_nulls`: an older change may supply a value that the latest lacks.
    is_effective = is_candidate if versions.scd_type == 2 or versions.ignore_nulls else is_latest
    has_conflict = F.min(_CONTENT).over(same_sequence) != F.max(_CONTENT).over(same_sequence)
    marks = {
        _IS_EFFECTIVE: is_effective,
        APPLIED: is_effective & F.col(IS_NEW),
        CONFLICT: F.col(IS_NEW) & is_candidate & has_conflict,
    }
    if any(isinstance(kind, T.StringType) for _, kind in _sequence_parts(changes, versions)):
        marks[TEXT_ORDER] = _unusual_text_order(changes, versions, Window.partitionBy(*keys).orderBy(*newest_first))
    return changes.withColumns(marks).drop(_CONTENT, _IS_DUPLICATE, _LOST_TIE)


def with_ambiguous_order(ranked: DataFrame, versions: Versions) -> DataFrame:
    """Add AMBIGUOUS_ORDER, which is true where the end of summer time may have put two changes in the wrong order.

    When the clocks go back, an hour of local times occurs twice, so such times do not say which change came first. A
    change is marked if it and the next change of its key both have such a time, one of the two is new, and they arrived
    in the opposite order.
    """
    local = LocalTimes.of(ranked.sparkSession)
    keys = [identifier(key) for key in versions.keys]
    in_order = Window.partitionBy(*keys).orderBy(*_order(ranked, versions))
    time_types = (T.TimestampType, T.TimestampNTZType, T.StringType)
    times = [part for part, kind in _sequence_parts(ranked, versions) if isinstance(kind, time_types)]
    if not times or not changes_clocks(local.zone):
        return ranked.withColumn(AMBIGUOUS_ORDER, F.lit(False))
    arrived_at, position = (F.coalesce(F.col(name), F.lit(0)) for name in ARRIVAL[:2])
    next_arrived_at, next_position = F.lead(arrived_at).over(in_order), F.lead(position).over(in_order)
    arrived_later = (arrived_at > next_arrived_at) | ((arrived_at == next_arrived_at) & (position > next_position))
    is_inverted = arrived_later & (F.col(IS_NEW) | F.lead(IS_NEW).over(in_order))
    column_pairs = [(f"{INTERNAL}time_{n}", f"{INTERNAL}next_time_{n}") for n in range(len(times))]
    instants = {}
    for (own, following), time in zip(column_pairs, times, strict=True):
        instants[own] = F.when(is_inverted, time).try_cast("timestamp")
        instants[following] = F.when(is_inverted, F.lead(time).over(in_order)).try_cast("timestamp")
    tests = [
        f"(unix_seconds({following}) - unix_seconds({own}) < {_SECONDS_IN_A_DAY} "
        f"AND {local.is_repeated(own)} AND {local.is_repeated(following)})"
        for own, following in column_pairs
    ]
    is_ambiguous = F.coalesce(F.expr(" OR ".join(tests)), F.lit(False))
    return ranked.withColumns(instants).withColumn(AMBIGUOUS_ORDER, is_ambiguous).drop(*instants)


def derive(ranked: DataFrame, versions: Versions) -> DataFrame:
    """The table's rows for the keys in `ranked`, which is the result of `rank`.

    With SCD type 1 that is one row for each key that is not deleted. With type 2 it is one row for each version of a
    key, valid from START until END.
    """
    columns = [identifier(name) for name in visible(ranked.columns)]
    effective = ranked.filter(_IS_EFFECTIVE)
    in_order = Window.partitionBy(*map(identifier, versions.keys)).orderBy(*_order(ranked, versions))
    if versions.ignore_nulls:
        effective = _with_earlier_values(effective, versions, versions.ignore_nulls.of(visible(ranked.columns)))
        if versions.scd_type == 1:
            is_latest = F.lead(_IS_EFFECTIVE).over(in_order).isNull()
            effective = effective.withColumn(_IS_EFFECTIVE, is_latest).filter(_IS_EFFECTIVE)
    if versions.scd_type == 1:
        return effective.filter(~F.col(DELETED)).select(*columns)

    tracked_columns = [DELETED, *versions.tracked.of(visible(ranked.columns))]
    tracked_values = comparable([ranked.schema[name] for name in tracked_columns])
    # A change that differs only in untracked columns updates the open version, which keeps its start.
    history = effective.withColumn(_OPENS_VERSION, ~F.lag(tracked_values).over(in_order).eqNullSafe(tracked_values))
    version_start = F.last(F.when(F.col(_OPENS_VERSION), F.col(SEQUENCE)), ignorenulls=True)
    is_last_of_version = F.coalesce(F.lead(_OPENS_VERSION).over(in_order), F.lit(True))
    history = history.withColumns(
        {
            START: version_start.over(in_order.rowsBetween(Window.unboundedPreceding, Window.currentRow)),
            END: F.lead(SEQUENCE).over(in_order),
            _IS_EFFECTIVE: is_last_of_version & ~F.col(DELETED),
        }
    )
    return history.filter(_IS_EFFECTIVE).select(*columns, START, END)


def with_truncation(changes: DataFrame, truncations: DataFrame, versions: Versions) -> DataFrame:
    """Apply the latest of the `truncations`: add a delete of every key, with that truncation's sequence and arrival."""
    keys = [identifier(key) for key in versions.keys]
    latest = truncations.orderBy(*[part.desc() for part in _order(truncations, versions)]).limit(1)
    deletes = changes.select(*keys).distinct().crossJoin(latest.drop(*versions.keys))
    return changes.unionByName(deletes)


def _with_earlier_values(changes: DataFrame, versions: Versions, names: Sequence[str]) -> DataFrame:
    """Replace each NULL in these columns by the key's previous value, looking no further back than its last delete."""
    keys, order = [identifier(key) for key in versions.keys], _order(changes, versions)

    def so_far(*group: str) -> WindowSpec:
        return Window.partitionBy(*group).orderBy(*order).rowsBetween(Window.unboundedPreceding, Window.currentRow)

    changes = changes.withColumn(_DELETES_SO_FAR, F.sum(F.col(DELETED).cast("int")).over(so_far(*keys)))
    given = {name: F.when(~F.col(DELETED), F.col(identifier(name))) for name in names if name not in versions.keys}
    return changes.withColumns(
        {name: F.last(value, ignorenulls=True).over(so_far(*keys, _DELETES_SO_FAR)) for name, value in given.items()}
    )


def _tie_breaker_without_arrival(fields: Sequence[T.StructField]) -> Column:
    """Text that decides between changes with the same key and sequence if they have no arrival. Otherwise NULL.

    Changes that were stored in state format 1 have no arrival. The greatest text wins: a delete, or else the row whose
    JSON sorts last.
    """
    row = F.to_json(F.struct(*[identifier(field.name) for field in fields]), FULL_TIMES)
    return F.when(F.col(ARRIVAL[0]).isNull(), F.when(F.col(DELETED), "~").otherwise(row))


def _sequence_parts(frame: DataFrame, versions: Versions) -> list[tuple[Column, T.DataType]]:
    """The value and type of each `sequence_by` expression. If there are several, SEQUENCE is a struct of them."""
    kind = frame.schema[SEQUENCE].dataType
    if versions.sequence_by[1:] and isinstance(kind, T.StructType):
        return [(F.col(SEQUENCE)[field.name], field.dataType) for field in kind]
    return [(F.col(SEQUENCE), kind)]


def _order(frame: DataFrame, versions: Versions) -> list[Column]:
    """The columns that order a key's changes from oldest to newest.

    The sequence is taken apart, and bytes become text, because Sail cannot order a window by a struct or by bytes.
    """
    sequence = [F.hex(part) if kind == T.BinaryType() else part for part, kind in _sequence_parts(frame, versions)]
    return [*sequence, *map(F.col, ARRIVAL)]


def _unusual_text_order(changes: DataFrame, versions: Versions, newest_first: WindowSpec) -> Column:
    """A column that reports where text may have ordered two changes wrongly, as "10" sorts before "9".

    It looks at each change and the next one of its key, if either is new. If text decides their order and fails the
    quick test `are_usual`, the value is [key, `sequence_by` expression, earlier text, later text]. Otherwise it is
    NULL.
    """
    found = F.lit(None).cast("array<string>")
    # A part of the sequence decides the order only if all parts before it are equal.
    undecided = F.col(IS_NEW) | F.lag(IS_NEW).over(newest_first)
    key = F.concat_ws(", ", *[F.col(identifier(name)).cast("string") for name in versions.keys])
    for sql, (part, kind) in zip(versions.sequence_by, _sequence_parts(changes, versions), strict=True):
        later = F.lag(part).over(newest_first)
        if isinstance(kind, T.StringType):
            is_unusual = undecided & (later != part) & ~are_usual(part, later)
            found = F.coalesce(found, F.when(is_unusual, F.array(key, F.lit(sql), part, later)))
        undecided &= later == part
    return found
