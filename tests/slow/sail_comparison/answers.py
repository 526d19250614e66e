"""The form in which both engines' answers are kept, so that they can be compared."""

from dataclasses import dataclass, field

import pyarrow as pa

from sail_comparison import samples


@dataclass
class Answer:
    """The type of an expression, and its value for each row. A group's value stands at the group's first row.

    `failed` are the rows on which the engine raised an error. A row that is in neither was not evaluated.
    """

    kind: str | None = None
    values: dict = field(default_factory=dict)
    failed: set = field(default_factory=set)
    error: str = ""


def plain(column):
    """An Arrow column's values in Python. Times are numbers and text is bytes, as Python's own types hold less."""
    return column.cast(_plain_type(column.type)).to_pylist()


def _plain_type(kind):
    if pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        return pa.binary()
    if pa.types.is_date32(kind):
        return pa.int32()
    if pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
        return pa.int64()
    if pa.types.is_map(kind):
        return pa.map_(_plain_type(kind.key_type), _plain_type(kind.item_type))
    if pa.types.is_list(kind):
        return pa.list_(_plain_type(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([(each.name, _plain_type(each.type)) for each in kind])
    return kind


def whole_result(frame):
    """The types of a query's columns, and its rows in a fixed order."""
    rows = zip(*map(plain, frame.toArrow().columns), strict=True)
    return [column.dataType.simpleString() for column in frame.schema], sorted(map(repr, rows))


def units(shape, rows):
    """The smallest sets of rows that can be evaluated on their own."""
    size = 1 if shape == "row" else samples.GROUP_SIZE
    return [tuple(range(row, row + size)) for row in rows if row % size == 0]


def batches(items, size):
    return [items[start : start + size] for start in range(0, len(items), size)]
