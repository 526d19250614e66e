"""The one table of join rules: what each kind of join does to the rows of a stream on its left or its right side.

A stream is an input of which each update reads only the new rows. The other side of the join is a static input, which
is read in full every time.
"""

import enum
from dataclasses import dataclass

from medallion_assets.analysis.operations import NotIncremental


class JoinKind(enum.Enum):
    INNER = enum.auto()
    CROSS = enum.auto()
    LEFT_OUTER = enum.auto()
    RIGHT_OUTER = enum.auto()
    FULL_OUTER = enum.auto()
    LEFT_SEMI = enum.auto()
    LEFT_ANTI = enum.auto()
    # Only Sail has these two.
    RIGHT_SEMI = enum.auto()
    RIGHT_ANTI = enum.auto()


class Side(enum.Enum):
    LEFT = enum.auto()
    RIGHT = enum.auto()


@dataclass(frozen=True)
class JoinRule:
    """What a join does to the rows on one of its sides.

    It `may_drop` a row if the row can be missing from the result, and `may_multiply` a row if the row can be there
    several times. `not_incremental` is the reason why the join cannot be run on that side's new rows alone.
    """

    may_drop: bool
    may_multiply: bool
    not_incremental: NotIncremental | None = None

    @property
    def is_row_by_row(self) -> bool:
        """Whether the result is the same however the rows of this side are divided into batches."""
        return self.not_incremental is None

    @property
    def quarantines_unmatched(self) -> bool:
        """Whether the new rows that find no match go to quarantine, as they do for an inner or a cross join.

        A semi or an anti join drops rows too. But it never multiplies them: it is a filter, and is meant to drop them.
        """
        return self.is_row_by_row and self.may_drop and self.may_multiply


# A static row with no match in this batch is given with NULLs, though a later batch may bring its match.
_NULLABLE_SIDE = NotIncremental(
    "looks for matches in a stream", "has, on the nullable side of an outer join, the new rows"
)
# Whether a static row is kept depends on all rows of the stream, and not only on those of this batch.
_SEARCHED_SIDE = NotIncremental("looks for matches in a stream", "looks for matches among the new rows")
# A new row may match a row of an earlier batch on the other side.
TWO_STREAMS = NotIncremental("joins two streams", "joins the new rows to each other")

# By the kind of join, and the side that the stream is on.
JOIN_RULES: dict[tuple[JoinKind, Side], JoinRule] = {
    (JoinKind.INNER, Side.LEFT): JoinRule(may_drop=True, may_multiply=True),
    (JoinKind.INNER, Side.RIGHT): JoinRule(may_drop=True, may_multiply=True),
    # A cross join drops rows if its other side is empty, or if it has a condition.
    (JoinKind.CROSS, Side.LEFT): JoinRule(may_drop=True, may_multiply=True),
    (JoinKind.CROSS, Side.RIGHT): JoinRule(may_drop=True, may_multiply=True),
    (JoinKind.LEFT_OUTER, Side.LEFT): JoinRule(may_drop=False, may_multiply=True),
    (JoinKind.LEFT_OUTER, Side.RIGHT): JoinRule(may_drop=True, may_multiply=True, not_incremental=_NULLABLE_SIDE),
    (JoinKind.RIGHT_OUTER, Side.LEFT): JoinRule(may_drop=True, may_multiply=True, not_incremental=_NULLABLE_SIDE),
    (JoinKind.RIGHT_OUTER, Side.RIGHT): JoinRule(may_drop=False, may_multiply=True),
    (JoinKind.FULL_OUTER, Side.LEFT): JoinRule(may_drop=False, may_multiply=True, not_incremental=_NULLABLE_SIDE),
    (JoinKind.FULL_OUTER, Side.RIGHT): JoinRule(may_drop=False, may_multiply=True, not_incremental=_NULLABLE_SIDE),
    (JoinKind.LEFT_SEMI, Side.LEFT): JoinRule(may_drop=True, may_multiply=False),
    (JoinKind.LEFT_SEMI, Side.RIGHT): JoinRule(may_drop=True, may_multiply=False, not_incremental=_SEARCHED_SIDE),
    (JoinKind.LEFT_ANTI, Side.LEFT): JoinRule(may_drop=True, may_multiply=False),
    (JoinKind.LEFT_ANTI, Side.RIGHT): JoinRule(may_drop=True, may_multiply=False, not_incremental=_SEARCHED_SIDE),
    (JoinKind.RIGHT_SEMI, Side.LEFT): JoinRule(may_drop=True, may_multiply=False, not_incremental=_SEARCHED_SIDE),
    (JoinKind.RIGHT_SEMI, Side.RIGHT): JoinRule(may_drop=True, may_multiply=False),
    (JoinKind.RIGHT_ANTI, Side.LEFT): JoinRule(may_drop=True, may_multiply=False, not_incremental=_SEARCHED_SIDE),
    (JoinKind.RIGHT_ANTI, Side.RIGHT): JoinRule(may_drop=True, may_multiply=False),
}

# Spark's names for the kinds of join, in lower case and without underscores.
_SPARK_NAMES = {
    "inner": JoinKind.INNER,
    "cross": JoinKind.CROSS,
    **dict.fromkeys(["left", "leftouter"], JoinKind.LEFT_OUTER),
    **dict.fromkeys(["right", "rightouter"], JoinKind.RIGHT_OUTER),
    **dict.fromkeys(["outer", "full", "fullouter"], JoinKind.FULL_OUTER),
    **dict.fromkeys(["semi", "leftsemi"], JoinKind.LEFT_SEMI),
    **dict.fromkeys(["anti", "leftanti"], JoinKind.LEFT_ANTI),
}


def join_kind_named(name: str) -> JoinKind:
    """Return the kind of join that Spark means by a name such as "left_outer" or "LeftOuter".

    Any other name counts as a full outer join, which is incremental on neither side.
    """
    return _SPARK_NAMES.get(name.lower().replace("_", ""), JoinKind.FULL_OUTER)


def join_rule(kind: JoinKind, stream_is_left: bool) -> JoinRule:
    """Return what this kind of join does to a stream on its left side, or else on its right side."""
    return JOIN_RULES[kind, Side.LEFT if stream_is_left else Side.RIGHT]


def why_join_not_incremental(kind: JoinKind, left_is_stream: bool, right_is_stream: bool) -> NotIncremental | None:
    """Return the reason why the join cannot be run on new rows alone, or None if it can."""
    if left_is_stream and right_is_stream:
        return TWO_STREAMS
    if left_is_stream or right_is_stream:
        return join_rule(kind, left_is_stream).not_incremental
    return None
