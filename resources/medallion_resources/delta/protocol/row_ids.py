"""Where a bronze row is stored: its table's number, its *delivery* (one load of one file), and its *place* in the file.

A bronze table has the delivery and the place as the columns `_batch` and `_row`. A row of a table downstream carries
these numbers of its *source row*, the bronze row that it was made from, in two columns that the Parquet files have and
the table's schema leaves out. The numbers last as long as the bronze table. `sources/source_ids.py` has the ids that
users see, which last longer.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

BATCH, ROW = "_batch", "_row"
# The id as text, in a quarantine.
ROW_ID = "_row_id"
# The hidden columns that name a row's source row: the number of its bronze table, and its `position` there.
SOURCE_TABLE, SOURCE_POSITION = "__ma_origin_table", "__ma_origin_row"
SOURCE_ROW = (SOURCE_TABLE, SOURCE_POSITION)
# A hidden column of a compacted file: the id of the update that brought each row. Other files have that in their name.
ARRIVED_IN = "__ma_arrived_in"
# The start of the name of a hidden boolean column that stays with its row, also when files are compacted.
FLAG = "__ma_flag_"
# The table number of a row that is known to come from no bronze table. If the source row is unknown, it is NULL.
NO_BRONZE = 0
PLACE_BITS = 36


def position(batch: int, place: int) -> int:
    """A delivery and a place in one number: the delivery in the high bits, and the place in the low bits."""
    return batch << PLACE_BITS | place


def batch_and_place(position: int) -> tuple[int, int]:
    """The two parts of a `position`."""
    return position >> PLACE_BITS, position & (2**PLACE_BITS - 1)


def address(table: int, position: int) -> str:
    """A bronze row's table number, delivery and place as text, such as `812-3-17`."""
    batch, place = batch_and_place(position)
    return f"{table}-{batch}-{place}"


def parse_address(text: str) -> tuple[int, int]:
    """The table number and the position in an `address`. What follows the address is ignored."""
    table, batch, place = map(int, text.split("-")[:3])
    return table, position(batch, place)


@dataclass(frozen=True)
class RowIds:
    """Some rows of one bronze table: all rows of these `deliveries`, and the rows at these `positions`."""

    table: int = NO_BRONZE
    deliveries: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.deliveries or self.positions)

    @property
    def first_delivery(self) -> int:
        return min([*self.deliveries, *(each >> PLACE_BITS for each in self.positions)])

    def mask(self, rows: Any, columns: tuple[str, str]) -> Any:
        """Arrow booleans, true for each row of the batch that has one of these ids.

        For a table downstream, `columns` is `SOURCE_ROW`. Otherwise it names the columns of the delivery and the place.
        """
        first, second = (rows[name].cast(pa.int64()) for name in columns)
        positions = second if columns == SOURCE_ROW else pc.bit_wise_or(pc.shift_left(first, PLACE_BITS), second)
        found = pc.or_(
            pc.is_in(pc.shift_right(positions, PLACE_BITS), pa.array(self.deliveries, pa.int64())),
            pc.is_in(positions, pa.array(self.positions, pa.int64())),
        )
        return pc.and_(found, pc.equal(first, self.table).fill_null(False)) if columns == SOURCE_ROW else found

    def condition(self, table: str, position: str) -> str:
        """The test of `mask` in SQL, given the expressions for a row's table number and position."""
        tests = [f"{position} IN ({', '.join(map(str, self.positions))})"] if self.positions else []
        if self.deliveries:
            tests.append(f"shiftright({position}, {PLACE_BITS}) IN ({', '.join(map(str, self.deliveries))})")
        return f"({table} = {self.table} AND ({' OR '.join(tests) or 'FALSE'}))"


def among(ids: Sequence[RowIds], rows: Any, columns: tuple[str, str]) -> Any:
    """Arrow booleans, true for each row of the batch that is in any of `ids`. See `RowIds.mask`."""
    return functools.reduce(pc.or_, [each.mask(rows, columns) for each in ids], pa.repeat(False, len(rows)))
