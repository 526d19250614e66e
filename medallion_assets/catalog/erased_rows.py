"""The lake's record of erased rows, by which every load keeps them out, whatever its table and its file are called.

The record is Parquet files in the folder `_erased` of restricted storage. It has no value of a row, and no digest of a
single value: only of whole rows. `ingest/erasures.py` makes the entries, and says how rows are compared with them.

An addition writes one new file with all entries, and then deletes the files that it has read. So two additions at the
same time lose nothing, and a load usually reads one file.
"""

import contextlib
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq

from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.folders import ERASED_FOLDER
from medallion_resources.errors import ResourceError
from medallion_resources.sources.source_ids import content_part, delivery_and_place, is_source_id
from medallion_resources.storage.location import Location


@dataclass(frozen=True)
class ErasedRow:
    """One erased row, or with no `place` all rows of a withdrawn file."""

    # The row's id or, for a withdrawn file, its delivery's.
    id: str
    # Its `source_file_path`, and its place in that file.
    file: str
    place: int | None = None
    # A digest of all its values.
    digest: str | None = None
    # The names of its columns, and a short hash of its values. They let a load pass over other rows quickly. An erasure
    # of format 2 has neither.
    columns: str | None = None
    fingerprint: int | None = None
    # Whether an equal row in any other file counts as this row.
    is_recognised_anywhere: bool = False


_SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "file": pa.string(),
        "place": pa.int64(),
        "digest": pa.string(),
        "columns": pa.string(),
        "fingerprint": pa.int64(),
        "is_recognised_anywhere": pa.bool_(),
    }
)


def record_files(lake: Lake) -> list[str]:
    """The names of the record's files. They are others after every erasure."""
    return sorted(name for name in (lake.restricted_root / ERASED_FOLDER).children() if name.endswith(".parquet"))


@dataclass(frozen=True)
class ErasedRows:
    """The record as it was read from these `files`. `entries` is an Arrow table with the fields of `ErasedRow`."""

    folder: Location
    files: Sequence[Location]
    entries: Any

    @classmethod
    def of(cls, lake: Lake) -> Self:
        folder = lake.restricted_root / ERASED_FOLDER
        while True:
            files = [folder / name for name in record_files(lake)]
            with contextlib.suppress(FileNotFoundError):  # An addition has replaced the file. List again.
                return cls(folder, files, pa.concat_tables([_SCHEMA.empty_table(), *map(_read, files)]))

    def add(self, rows: Sequence[ErasedRow]) -> "ErasedRows":
        """Store the record with these rows added, and return it."""
        entries = pa.concat_tables([self.entries, pa.Table.from_pylist([vars(row) for row in rows], _SCHEMA)])
        entries = entries.group_by(_SCHEMA.names).aggregate([]).cast(_SCHEMA)
        content, file = pa.BufferOutputStream(), self.folder / f"{uuid.uuid4().hex}.parquet"
        pq.write_table(entries, content, write_page_checksum=True)
        self.folder.make_folder()
        file.replace(content.getvalue().to_pybytes())
        self.folder.sync()
        for earlier in self.files:
            earlier.delete()
        return ErasedRows(self.folder, [file], entries)

    def where(self, condition: Any) -> list[ErasedRow]:
        """The entries that meet an Arrow expression."""
        return [ErasedRow(**entry) for entry in self.entries.filter(condition).to_pylist()]

    def has_row(self, row_id: str) -> bool:
        """Whether the bronze row with this id is erased, under whichever name its file had then."""
        delivery_id, place = delivery_and_place(row_id)
        return (content_part(delivery_id), place) in self._ids or (delivery_id, None) in self._ids

    def has_place(self, file: str | None, place: int) -> bool:
        """Whether the row at this place in a file of this path is erased."""
        return (file, place) in self._places

    @cached_property
    def _ids(self) -> set[tuple[str, int | None]]:
        ids = self.entries["id"].to_pylist()
        rows = [delivery_and_place(each) for each in ids if is_source_id(each)]
        withdrawn_files = [(each, None) for each in ids if "-" not in each]
        return {*((content_part(delivery_id), place) for delivery_id, place in rows), *withdrawn_files}

    @cached_property
    def _places(self) -> set[tuple[str | None, int]]:
        return set(zip(self.entries["file"].to_pylist(), self.entries["place"].to_pylist(), strict=True))


def _read(file: Location) -> Any:
    content = file.read()
    try:
        return pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True).read(use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise ResourceError(
            f"{file} is damaged. It keeps erased rows out of the lake, so nothing is loaded without it. Restore it "
            "from a backup. If you delete it, erased rows can come back."
        ) from error
