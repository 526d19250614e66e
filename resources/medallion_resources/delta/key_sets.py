"""Finding the stored rows that have some keys, and copying files with or without them. No engine is needed."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from medallion_resources import machine
from medallion_resources.delta.copy_on_write import filtered
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.update import Update

# The types whose values are equal in SQL just when they are in Arrow. Not so 0.0 and -0.0.
_EXACT = (pa.types.is_string, pa.types.is_integer, pa.types.is_decimal, pa.types.is_temporal, pa.types.is_boolean)
_POSITION = "\0position"


@dataclass(frozen=True)
class KeySet:
    """Distinct `keys`, as an Arrow table."""

    keys: Any

    @classmethod
    def of(cls, files: Sequence[StagedFile], columns: Sequence[str]) -> Self | None:
        """Those that these files have. None if they cannot be matched exactly."""
        schema = pa.schema([files[0].schema.field(name).with_nullable(True) for name in columns])
        if not all(any(is_exact(field.type) for is_exact in _EXACT) for field in schema):
            return None
        keys = pa.concat_tables(_columns_of(file, schema) for file in files)
        return cls(keys.group_by(schema.names, use_threads=False).aggregate([]))

    def split(self, update: Update, files: Sequence[StagedFile], keep: bool) -> Mapping[int, list[StagedFile]]:
        """By the position of each file that holds any of the keys: a copy with only their rows, or only the others."""

        def copy(file: StagedFile) -> list[StagedFile] | None:
            mask = self._mask(file)
            return filtered(update, file, mask if keep else pc.invert(mask)) if mask.true_count else None

        with ThreadPoolExecutor(machine.cores()) as pool:
            return {position: made for position, made in enumerate(pool.map(copy, files)) if made is not None}

    def _mask(self, file: StagedFile) -> Any:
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
