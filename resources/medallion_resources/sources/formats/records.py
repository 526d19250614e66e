"""What every format's reader yields, and the limits that the readers share."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from medallion_resources.errors import UnreadableFile

MAX_RECORD_CHARACTERS = 16 * 2**20
MAX_COLUMNS = 5000
MAX_JSON_DEPTH = 100

BLOCK_CHARACTERS = 4 * 2**20


@dataclass(frozen=True)
class Malformed:
    """A record for bronze's quarantine: the row on which it starts, its text, and what is wrong with it.

    `is_short` marks a row that looks like a record, and only lacks its last fields.
    """

    number: int
    text: str
    reason: str
    is_short: bool = False


@dataclass(frozen=True)
class Records:
    """A chunk of a file's records, as one Arrow column of text for each header.

    `numbers` has the row number at which each record starts. `kinds` has the Arrow type of each column for which the
    format itself gives one, and None for the others. `skipped` counts the lines that were passed over, and `notes` tell
    the user about skipped lines that they may not expect. `flaws` are only found under Spark's rules.
    """

    headers: Sequence[str]
    columns: Sequence[Any]
    numbers: Any
    malformed: Sequence[Malformed] = ()
    kinds: Sequence[Any] = ()
    skipped: int = 0
    notes: Sequence[str] = ()
    # The file's own headers, in its order, before columns are added for folders or left out for being empty.
    layout: Sequence[str] = ()
    # What is wrong with records that are loaded all the same, by their row numbers.
    flaws: Mapping[int, str] = field(default_factory=dict)
    # How the file's first row is at odds with the declared schema, if it is. This quotes nothing from the file.
    header_mismatch: str | None = None

    @classmethod
    def of_values(
        cls, headers: Sequence[str], rows: Sequence[Sequence[str | None]], numbers: Iterable[int]
    ) -> "Records":
        """Make a chunk from rows of Python values, in a format that tells an empty text from NULL."""
        columns = zip(*rows, strict=True) if rows else [() for _ in headers]
        return cls(headers, [pa.array(column, pa.string()) for column in columns], pa.array(numbers, pa.int64()))

    @classmethod
    def of_rows(
        cls,
        headers: Sequence[str],
        rows: Sequence[Sequence[str | None]] = (),
        numbers: Iterable[int] = (),
        malformed: Sequence[Malformed] = (),
        skipped: int = 0,
        notes: Sequence[str] = (),
    ) -> "Records":
        """Make a chunk from rows of Python values. An empty text becomes NULL."""
        records = cls.of_values(headers, rows, numbers)
        columns = list(map(empty_as_null, records.columns))
        return replace(records, columns=columns, malformed=malformed, skipped=skipped, notes=notes)

    @property
    def count(self) -> int:
        """The number of records, malformed ones included."""
        return len(self.numbers) + len(self.malformed)

    @property
    def size(self) -> int:
        """About how many bytes of text the records have, malformed ones included."""
        return sum(column.nbytes for column in self.columns) + sum(len(record.text) for record in self.malformed)

    @property
    def last_row(self) -> int:
        """Where the last record starts, or 0 if there is none."""
        last_good = self.numbers[-1].as_py() if len(self.numbers) else 0
        return int(max(last_good, self.malformed[-1].number if self.malformed else 0))


def limit_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise UnreadableFile(f"it has {count:,} columns, and the limit is {MAX_COLUMNS:,}")


def record_too_long(number: int, cause: str = "") -> UnreadableFile:
    return UnreadableFile(
        f"the record at row {number} is longer than the limit of {MAX_RECORD_CHARACTERS:,} characters{cause}"
    )


def empty_as_null(column: Any) -> Any:
    is_empty = pc.equal(column, "")
    return pc.if_else(is_empty, None, column) if is_empty.true_count else column


def one_array(column: Any) -> Any:
    """Return a column of an Arrow table as one array. `combine_chunks` would copy a column that is one already."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
