"""Finding the stored rows that have some keys, and copying files with or without them. No engine is needed."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from medallion_resources import machine
from medallion_resources.delta.copy_on_write import stage_filtered_copy
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.update import Update

# The types whose values are equal in SQL exactly when they are equal in Arrow. Floats differ, on 0.0 and -0.0.
_EXACT = (pa.types.is_string, pa.types.is_integer, pa.types.is_decimal, pa.types.is_temporal, pa.types.is_boolean)
_POSITION = "\0position"


@dataclass(frozen=True)
class KeySet:
    """A set of keys, as an Arrow table of the key columns with no row twice."""

    keys: Any

    @classmethod
    def of(cls, files: Sequence[StagedFile], columns: Sequence[str]) -> Self | None:
        """The keys in these files. None if Arrow may compare one of the columns otherwise than SQL does."""
        schema = pa.schema([files[0].schema.field(name).with_nullable(True) for name in columns])
        if not all(any(is_exact(field.type) for is_exact in _EXACT) for field in schema):
            return None
        keys = pa.concat_tables(_columns_of(file, schema) for file in files)
        return cls(keys.group_by(schema.names, use_threads=False).aggregate([]))

    def split(self, update: Update, files: Sequence[StagedFile], keep: bool) -> Mapping[int, list[StagedFile]]:
        """Copy each file that holds any of the keys: with `keep` only the rows of the keys, and else only the others.

        The copies are returned by the position of their file in `files`. A copy that has no rows is an empty list.
        """

        def copy(file: StagedFile) -> list[StagedFile] | None:
            mask = self._mask(file)
            return stage_filtered_copy(update, file, mask if keep else pc.invert(mask)) if mask.true_count else None

        with ThreadPoolExecutor(machine.cores()) as pool:
            return {position: made for position, made in enumerate(pool.map(copy, files)) if made is not None}

    def _mask(self, file: StagedFile) -> Any:
        """Arrow booleans, true for each row of the file that has one of the keys."""
        rows = _columns_of(file, self.keys.schema)
        if rows.num_columns == 1:
            return pc.is_in(rows.column(0), self.keys.column(0).combine_chunks()).combine_chunks()
        positions = pa.arange(0, len(rows))
        found = rows.append_column(_POSITION, positions).join(self.keys, self.keys.column_names, join_type="left semi")
        return pc.is_in(positions, found[_POSITION].combine_chunks())


def _columns_of(file: StagedFile, schema: Any) -> Any:
    return pa.Table.from_batches(
        [rows.select(schema.names).cast(schema) for rows in file.batches(schema.names)], schema
    )
