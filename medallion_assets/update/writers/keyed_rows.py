"""The stored rows of some keys, and those of all others. Only files that can hold one of the keys are looked at.

Where it can, Arrow finds the rows and copies the files, which costs a fraction of an engine's join and write, and
leaves alone a file that turns out to hold none. An engine does it on a cluster, and for other tools' files.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from medallion_quality.spelling import INTERNAL, identifier
from medallion_resources.delta.copy_on_write import CopyOnWriteDelete
from medallion_resources.delta.key_sets import KeySet
from medallion_resources.delta.protocol.files import DataFile, StagedFile
from medallion_resources.delta.skipping import files_with_keys
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import Update
from medallion_resources.engines.engine import Engine


@dataclass(frozen=True)
class Remainder:
    """A table without some keys: `pruned`, and the `rows` that its removed files still have to be replaced by."""

    pruned: CopyOnWriteDelete
    rows: DataFrame | None = None


@dataclass(frozen=True)
class Keys:
    """The values of the key `columns` in some staged `files`, which have this `schema`."""

    update: Update
    engine: Engine
    files: Sequence[StagedFile]
    schema: StructType
    columns: Sequence[str]

    def among(self, rows: DataFrame, how: str = "left_semi") -> DataFrame:
        """The rows that have one of the keys or, with `left_anti`, none."""
        names = [f"{INTERNAL}wanted_{n}" for n in range(len(self.columns))]
        pairs = list(zip(map(identifier, self.columns), names, strict=True))
        own = self.engine.read([file.location for file in self.files], self.schema)
        keys = own.select(*[F.col(column).alias(name) for column, name in pairs])
        return rows.join(keys, [F.col(column) == F.col(name) for column, name in pairs], how)

    def rows_in(self, stored: CopyOnWriteDelete) -> DataFrame | None:
        """Their rows in a table, unless it is plain that it has none."""
        candidates = files_with_keys(stored.table, self.files, self.columns)
        if not candidates:
            return None
        if (keys := self._in_arrow(stored.table, candidates)) is None:
            return self.among(stored.read(self.engine, candidates))
        copies = keys.split(self.update, stored.left_of(candidates), keep=True).values()
        locations = [file.location for files in copies for file in files]
        return self.engine.read(locations, stored.table.schema) if locations else None

    def taken_from(self, table: TableVersion) -> Remainder:
        candidates = files_with_keys(table, self.files, self.columns)
        if not candidates:
            return Remainder(CopyOnWriteDelete(table))
        if (keys := self._in_arrow(table, candidates)) is None:
            return Remainder(
                CopyOnWriteDelete(table, candidates), self.among(table.read(self.engine, candidates), "left_anti")
            )
        copies = keys.split(self.update, CopyOnWriteDelete(table).left_of(candidates), keep=False)
        rewritten_files = {candidates[position].path: files[0] for position, files in copies.items() if files}
        return Remainder(CopyOnWriteDelete(table, [candidates[position] for position in copies], rewritten_files))

    def _in_arrow(self, table: TableVersion, files: Sequence[DataFile]) -> KeySet | None:
        # A compacted file lacks the partition columns.
        has_keys = all(file.update for file in files) or set(self.columns).isdisjoint(table.partition_by)
        if self.engine.distributed or not has_keys or not all(file.is_ours for file in files):
            return None
        table.require_plain()
        table.require_whole(files)
        return KeySet.of(self.files, self.columns)
