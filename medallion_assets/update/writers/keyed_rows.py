"""Reading and deleting the stored rows of some keys, for a merge. Only files that can hold one of the keys are opened.

Where it can, Arrow finds the rows and rewrites the files. That costs a fraction of an engine's join and write, and
leaves a file alone if it turns out to hold none of the keys. The engine does the work on a cluster, and for files that
another tool wrote.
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
    """A table without the rows of some keys. `delete` removes the files that held those rows.

    If Arrow did the work, `delete` has the rewritten files too. If the engine does it, `rows` are the other rows of the
    removed files, and the caller has to write them back.
    """

    delete: CopyOnWriteDelete
    rows: DataFrame | None = None


@dataclass(frozen=True)
class Keys:
    """The keys that occur in some staged `files`. The files have this `schema`, and `columns` make up the key."""

    update: Update
    engine: Engine
    files: Sequence[StagedFile]
    schema: StructType
    columns: Sequence[str]

    def among(self, rows: DataFrame, how: str = "left_semi") -> DataFrame:
        """Keep the rows that have one of the keys or, with `how="left_anti"`, the rows that have none of them."""
        names = [f"{INTERNAL}wanted_{n}" for n in range(len(self.columns))]
        pairs = list(zip(map(identifier, self.columns), names, strict=True))
        own = self.engine.read([file.location for file in self.files], self.schema)
        keys = own.select(*[F.col(column).alias(name) for column, name in pairs])
        return rows.join(keys, [F.col(column) == F.col(name) for column, name in pairs], how)

    def rows_in(self, stored: CopyOnWriteDelete) -> DataFrame | None:
        """The stored rows of the keys. None if no file can hold any of them.

        `stored` is the table together with a delete that the same update has staged, which may be of no rows. The
        rows that it deletes are left out.
        """
        candidates = files_with_keys(self.engine, stored.table, self.files, self.columns)
        if not candidates:
            return None
        if (keys := self._in_arrow(stored.table, candidates)) is None:
            return self.among(stored.read(self.engine, candidates))
        copies = keys.split(self.update, stored.remaining_files_of(candidates), keep=True).values()
        locations = [file.location for files in copies for file in files]
        return self.engine.read(locations, stored.table.schema) if locations else None

    def delete_from(self, table: TableVersion) -> Remainder:
        """Stage a delete of the keys' rows from the table."""
        candidates = files_with_keys(self.engine, table, self.files, self.columns)
        if not candidates:
            return Remainder(CopyOnWriteDelete(table))
        if (keys := self._in_arrow(table, candidates)) is None:
            other_rows = self.among(table.read(self.engine, candidates), "left_anti")
            return Remainder(CopyOnWriteDelete(table, candidates), other_rows)
        files = [StagedFile.at(table.locate(file)) for file in candidates]
        # By its position in `files`, each file that holds any key: its one copy, or no copy if no row is left.
        copies = keys.split(self.update, files, keep=False)
        rewritten_files = {candidates[position].path: copy[0] for position, copy in copies.items() if copy}
        return Remainder(CopyOnWriteDelete(table, [candidates[position] for position in copies], rewritten_files))

    def _in_arrow(self, table: TableVersion, files: Sequence[DataFile]) -> KeySet | None:
        """The keys as an Arrow set, or None if the engine has to find their rows in these files."""
        # A file that an update wrote has the partition columns too. A compacted file lacks them.
        is_compacted = any(file.update is None for file in files)
        lacks_key_column = is_compacted and not set(self.columns).isdisjoint(table.partition_by)
        is_from_another_tool = not all(file.is_ours for file in files)
        if self.engine.distributed or lacks_key_column or is_from_another_tool:
            return None
        table.require_plain()  # Arrow reads neither deletion vectors nor mapped columns.
        table.require_files_intact(files)
        return KeySet.of(self.files, self.columns)  # None for a key of floats, which Arrow compares differently.
