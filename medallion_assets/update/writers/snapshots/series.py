"""A table's snapshots in their order: the rows that each has, and those whose changes have to be made again."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_type

from medallion_assets.catalog.layout.state_fields import KnownSnapshot
from medallion_assets.model.errors import Refused
from medallion_quality.changes.snapshots import DUE, DUE_NUMBER, NUMBER
from medallion_quality.changes.text_order import plainly_ordered
from medallion_quality.changes.versions import SEQUENCE
from medallion_quality.errors import DefinitionError
from medallion_quality.samples import plain
from medallion_quality.spelling import type_name
from medallion_resources.delta.protocol.files import StagedFile, partition_text
from medallion_resources.delta.protocol.row_ids import ORIGIN, ORIGIN_ROW, ORIGIN_TABLE, PLACE_BITS

# One a minute for a week. With more, the expression names rows, and not snapshots.
MOST_SNAPSHOTS = 10_000
UNTRACED = ""
_KINDS = (T.StringType, T.BinaryType, T.IntegralType, T.DecimalType, T.DateType, T.TimestampType, T.TimestampNTZType)


@dataclass(frozen=True)
class Series:
    """Snapshots by their names, oldest first. A name is the value of `snapshot_by` as text, which is of this `kind`."""

    snapshots: Mapping[str, KnownSnapshot]
    kind: T.DataType

    def values(self, names: Iterable[str | None]) -> Any:
        """The values that have these names, as an Arrow array."""
        if self.kind == T.BinaryType():
            return pa.array([name and bytes.fromhex(name) for name in names], pa.binary())
        return pa.array(list(names), pa.string()).cast(to_arrow_type(self.kind, timezone="UTC"))

    def affected_by(self, touched: Collection[str]) -> tuple[range, range]:
        """The numbers of the snapshots whose changes depend on these, which may be gone, and of those to read for that.

        A snapshot's changes depend on those before it, as far back as one that deletes every missing key.
        """
        names = list(self.snapshots)
        complete = [number for number, each in enumerate(self.snapshots.values()) if each.deletes_every_missing_key]
        everything = in_order({*names, *touched}, self.kind)
        places = [place for place, name in enumerate(everything) if name in touched]
        first = sum(name in self.snapshots for name in everything[: places[0]])
        after = sum(name in self.snapshots for name in everything[: places[-1] + 1])
        end = next((number + 1 for number in complete if number >= after), len(names))
        start = max((number for number in complete if number < first), default=0)
        return range(first, end), range(start, end)

    def calendar(self, numbers: range) -> Any:
        """An Arrow table with the value and the number of each of these, and those of the next complete one."""
        names, following = list(self.snapshots), None
        due: dict[int, int | None] = {}
        for number in reversed(numbers):
            due[number] = following
            following = number if self.snapshots[names[number]].is_complete else following
        dues = [due[number] for number in numbers]
        return pa.table(
            {
                SEQUENCE: self.values(names[number] for number in numbers),
                NUMBER: pa.array(numbers, pa.int32()),
                DUE: self.values(None if number is None else names[number] for number in dues),
                DUE_NUMBER: pa.array(dues, pa.int32()),
            }
        )


def require_nameable(expression: str, kind: T.DataType) -> None:
    if not isinstance(kind, _KINDS):
        raise DefinitionError(
            f"snapshot_by={expression!r} is {type_name(kind)}. Make it a date, a timestamp, a whole number or text."
        )


def name_of(value: object) -> str | None:
    return value.hex() if isinstance(value, bytes | bytearray) else partition_text(value)


def names_of(values: Any) -> list[str | None]:
    try:
        return [name_of(value) for value in values.to_pylist()]
    except (OverflowError, ValueError):
        raise Refused("has a snapshot outside the years 1 to 9999. Drop its rows with a rule.") from None


def in_order(names: Iterable[str], kind: T.DataType) -> list[str]:
    return sorted(names, key=Decimal if isinstance(kind, T.NumericType) else None)


def require_ordered(names: Sequence[str], expression: str, kind: T.DataType) -> None:
    if len(names) > MOST_SNAPSHOTS:
        raise Refused(f"has over {MOST_SNAPSHOTS:,} snapshots. {expression} has to be the same in all rows of one.")
    if "" in names:
        raise Refused(
            f"has rows for which {expression} is empty, as after a regexp_extract that matches nothing.\n  Nothing "
            f"was written. Withdraw their file, or quarantine such rows with snapshot_by=\"nullif({expression}, '')\"."
        )
    for low, high in itertools.pairwise(names if isinstance(kind, T.StringType) else ()):
        if not plainly_ordered(low, high):
            raise Refused(
                f"cannot tell which snapshot is the later: {expression} is text, which sorts {plain(low)!r} before "
                f"{plain(high)!r} whatever they stand for.\n  Nothing was written. Give snapshot_by a cast, as in "
                f"to_date({expression}, 'dd.MM.yyyy'). If the order of the text is right, "
                f"use CAST({expression} AS BINARY)."
            )


def rows_by_snapshot(files: Iterable[StagedFile]) -> dict[str, Counter[str]]:
    """For each snapshot that these files have rows of, how many came of each delivery."""
    found: dict[str, Counter[str]] = {}
    for file in files:
        for rows in file.batches([name for name in (SEQUENCE, *ORIGIN) if file.has([name])]):
            origins = [rows[name] if file.has(ORIGIN) else pa.nulls(len(rows), pa.int64()) for name in ORIGIN]
            for (name, delivery), count in by_delivery(rows[SEQUENCE], *origins).items():
                found.setdefault(name or "", Counter())[delivery] += count
    return found


def by_delivery(values: Any, tables: Any, positions: Any) -> Counter[tuple[str | None, str]]:
    """How many rows there are of each snapshot and delivery, from their values of it and their origins."""
    rows = pa.table({SEQUENCE: values, ORIGIN_TABLE: tables, ORIGIN_ROW: pc.shift_right(positions, PLACE_BITS)})
    counts = rows.group_by(rows.column_names, use_threads=False).aggregate([([], "count_all")])
    deliveries = map(delivery_name, counts[ORIGIN_TABLE].to_pylist(), counts[ORIGIN_ROW].to_pylist())
    found: Counter[tuple[str | None, str]] = Counter()
    for name, delivery, count in zip(
        names_of(counts[SEQUENCE]), deliveries, counts["count_all"].to_pylist(), strict=True
    ):
        found[name, delivery] += count
    return found


def delivery_name(table: int | None, batch: int | None) -> str:
    return f"{table}-{batch}" if table and batch is not None else UNTRACED
