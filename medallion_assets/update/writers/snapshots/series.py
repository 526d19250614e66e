"""The snapshots of a keyed table, in their order.

A *snapshot* is a full extract of a source. The table's `snapshot_by` expression says which snapshot each row belongs
to, and that value as text is the snapshot's *name*, such as "2026-03-15". A snapshot's *number* is its place in the
order, from 0 for the oldest. Only a *complete* snapshot, which is known to lack no rows, deletes the keys that it does
not have.
"""

import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import pyarrow as pa
from pyspark.sql import types as T

from medallion_assets.catalog.layout.state_fields import KnownSnapshot
from medallion_assets.model.errors import Refused
from medallion_quality.changes.snapshots import DUE, DUE_NUMBER, NUMBER
from medallion_quality.changes.text_order import plainly_ordered
from medallion_quality.changes.versions import SEQUENCE
from medallion_quality.errors import DefinitionError
from medallion_quality.samples import plain
from medallion_quality.spelling import type_name
from medallion_resources.delta.protocol.files import partition_text
from medallion_resources.pyspark_internals import to_arrow_type

# About one a minute for a week. With more, `snapshot_by` most likely differs from row to row by mistake.
MOST_SNAPSHOTS = 10_000
_NAMEABLE_TYPES = (
    T.StringType,
    T.BinaryType,
    T.IntegralType,
    T.DecimalType,
    T.DateType,
    T.TimestampType,
    T.TimestampNTZType,
)


@dataclass(frozen=True)
class Series:
    """A table's snapshots by name, oldest first. `value_type` is the type of its `snapshot_by` expression."""

    snapshots: Mapping[str, KnownSnapshot]
    value_type: T.DataType

    def values(self, names: Iterable[str | None]) -> Any:
        """The values of `snapshot_by` that these names stand for, as an Arrow array."""
        if self.value_type == T.BinaryType():
            return pa.array([name and bytes.fromhex(name) for name in names], pa.binary())
        return pa.array(list(names), pa.string()).cast(to_arrow_type(self.value_type, timezone="UTC"))

    def affected_by(self, touched: Collection[str]) -> tuple[range, range]:
        """The numbers of the snapshots whose changes have to be made again, and of the snapshots to read for that.

        `touched` names the snapshots that an update has altered. One that has lost all its rows is no longer in the
        series.

        A snapshot's changes depend on the snapshots before it, as far back as one that deletes every missing key. Say
        that snapshots 0 to 5 all do, and that 3 is touched. Then the changes of 3 and 4 are made again, from the rows
        of 2, 3 and 4.
        """
        names = list(self.snapshots)
        complete = [number for number, each in enumerate(self.snapshots.values()) if each.deletes_every_missing_key]
        with_removed = in_order({*names, *touched}, self.value_type)
        places = [place for place, name in enumerate(with_removed) if name in touched]
        # A place becomes a number by counting the snapshots before it that are still in the series.
        first_touched = sum(name in self.snapshots for name in with_removed[: places[0]])
        after_touched = sum(name in self.snapshots for name in with_removed[: places[-1] + 1])
        start = max((number for number in complete if number < first_touched), default=0)
        end = next((number + 1 for number in complete if number >= after_touched), len(names))
        return range(first_touched, end), range(start, end)

    def calendar(self, numbers: range) -> Any:
        """An Arrow table with a row for each of these snapshots, to join to the snapshots' rows.

        It has the snapshot's value and number, and those of the next complete snapshot in the range, or NULL. That is
        where a key is *due*: it is deleted there unless it has appeared again by then.
        """
        names = list(self.snapshots)
        due_numbers: list[int | None] = []
        next_complete = None
        for number in reversed(numbers):
            due_numbers.append(next_complete)
            if self.snapshots[names[number]].is_complete:
                next_complete = number
        due_numbers.reverse()
        return pa.table(
            {
                SEQUENCE: self.values(names[number] for number in numbers),
                NUMBER: pa.array(numbers, pa.int32()),
                DUE: self.values(None if number is None else names[number] for number in due_numbers),
                DUE_NUMBER: pa.array(due_numbers, pa.int32()),
            }
        )


def require_nameable(expression: str, value_type: T.DataType) -> None:
    """Raise `DefinitionError` unless `snapshot_by` has a type whose values can be written as names and read back."""
    if not isinstance(value_type, _NAMEABLE_TYPES):
        raise DefinitionError(
            f"snapshot_by={expression!r} is {type_name(value_type)}. "
            "Make it a date, a timestamp, a whole number or text."
        )


def name_of(value: object) -> str | None:
    """The name of the snapshot that has this value of `snapshot_by`."""
    return value.hex() if isinstance(value, bytes | bytearray) else partition_text(value)


def names_of(values: Any) -> list[str | None]:
    """The snapshot name for each value in an Arrow array."""
    try:
        return [name_of(value) for value in values.to_pylist()]
    except (OverflowError, ValueError):
        raise Refused("has a snapshot outside the years 1 to 9999. Drop its rows with a rule.") from None


def in_order(names: Iterable[str], value_type: T.DataType) -> list[str]:
    """Snapshot names, oldest first. Numbers are sorted by value, and all else as text."""
    return sorted(names, key=Decimal if isinstance(value_type, T.NumericType) else None)


def require_ordered(names: Sequence[str], expression: str, value_type: T.DataType) -> None:
    """Raise `Refused` unless these sorted names make a believable series of snapshots.

    There may be too many, a name may be empty, or text may sort differently from what it stands for, as "10" and "9"
    do.
    """
    if len(names) > MOST_SNAPSHOTS:
        raise Refused(f"has over {MOST_SNAPSHOTS:,} snapshots. {expression} has to be the same in all rows of one.")
    if "" in names:
        raise Refused(
            f"has rows for which {expression} is empty, as after a regexp_extract that matches nothing.\n  Nothing "
            f"was written. Withdraw their file, or quarantine such rows with snapshot_by=\"nullif({expression}, '')\"."
        )
    if not isinstance(value_type, T.StringType):
        return
    for low, high in itertools.pairwise(names):
        if not plainly_ordered(low, high):
            order = f"{plain(low)!r} before {plain(high)!r}"
            raise Refused(
                f"cannot tell which snapshot is the later: {expression} is text, which sorts {order} "
                f"whatever they stand for.\n  Nothing was written. Give snapshot_by a cast, as in "
                f"to_date({expression}, 'dd.MM.yyyy'). If the order of the text is right, "
                f"use CAST({expression} AS BINARY).",
                quotes=[order],
            )
