"""Reading and changing the profiles of one table.

They are in files that never change, in the table's restricted folder. The table's state names those files, so a profile
is stored by the same commit as its delivery's rows. An update writes one file, which takes in the newest files of about
its size. A table thus has few files, and a profile is written again only a few times.
"""

import contextlib
from collections.abc import Callable, Collection, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.catalog.layout.state_fields import ProfileFile, ProfileIndex
from medallion_assets.catalog.profiles import files
from medallion_assets.catalog.profiles.delivery import DeliveryKey, ProfiledDelivery
from medallion_assets.catalog.state import state_of
from medallion_resources.delta.layout.folders import TableFolders
from medallion_resources.delta.table_version import TableVersion, attachment_location
from medallion_resources.delta.update import Update

# A file with this many profiles is not merged with later ones.
_FULL_FILE = 1024
# Gives what is to be stored in a delivery's place, or None to remove the delivery.
Edit = Callable[[ProfiledDelivery], ProfiledDelivery | None]


@dataclass(frozen=True)
class Profiles:
    """A table's profiles, oldest first, with any changes that an update has yet to store. Files are read on demand.

    Each of the `parts` is a stored file, or an Arrow table with the rows of a file that is still to be written.
    """

    folders: TableFolders | None = None
    parts: Sequence[Any] = ()
    index: ProfileIndex = field(default_factory=ProfileIndex)

    @classmethod
    def of(cls, table: TableVersion | None) -> Self:
        index = state_of(table).profiles
        return cls(table.folders if table else None, index.files, index)

    def newest_first(self, has_anomalies: bool | None = None) -> Iterator[ProfiledDelivery]:
        """Yield all deliveries, or only those with anomalies or without. Only what the caller takes is read."""
        for part in reversed(self.parts):
            if isinstance(part, ProfileFile) and has_anomalies is not None:
                matching = part.with_anomalies if has_anomalies else part.profiles - part.with_anomalies
                if not matching:
                    continue
            # Someone who may not read restricted storage sees no profiles. A rewrite of the file has to fail instead.
            with contextlib.suppress(PermissionError):
                for rows in self._groups_newest_first(part):
                    if has_anomalies is not None:
                        rows = rows.filter(pc.equal(rows["has_anomalies"], has_anomalies))
                    yield from map(files.parse, reversed(rows["profile"].to_pylist()))

    def with_added(self, deliveries: Sequence[ProfiledDelivery]) -> Self:
        """Return the profiles with these as the newest."""
        if not deliveries:
            return self
        parts, rows = list(self.parts), files.as_rows(deliveries)
        while parts and _size(parts[-1]) < min(2 * len(rows), _FULL_FILE):
            rows = pa.concat_tables([self._rows(parts.pop()), rows])
        parts += [rows.slice(start, _FULL_FILE) for start in range(0, len(rows), _FULL_FILE)]
        names = {column.name for each in deliveries for column in each.profile.columns if not column.sensitive}
        return replace(self, parts=parts)._having_values_of({*self.index.columns_with_values, *names})

    def edited(self, edit: Edit, keys: Collection[DeliveryKey] | None = None, only_anomalous: bool = False) -> Self:
        """Return the profiles with `edit` applied to all, to those with these `keys`, or to those with anomalies."""
        if keys is not None and not keys:
            return self
        parts = []
        for part in self.parts:
            if only_anomalous and isinstance(part, ProfileFile) and not part.with_anomalies:
                parts.append(part)
                continue
            rows = self._rows(part)
            after = _edited_rows(rows, edit, keys, only_anomalous)
            # A file that could not be read may have what the edit is to remove, so that file has to go.
            if after is rows and len(rows) == _size(part):
                parts.append(part)
            elif len(after):
                parts.append(after)
        return replace(self, parts=parts)

    def with_sensitive(self, sensitive: Container[str]) -> Self:
        """Return the profiles without the values of these columns. Nothing is read unless one has just been marked."""
        others = {name for name in self.index.columns_with_values if name not in sensitive}
        if len(others) == len(self.index.columns_with_values):
            return self
        return self.edited(lambda delivery: delivery.with_sensitive(sensitive))._having_values_of(others)

    def with_columns_renamed(self, renamed: Mapping[str, str]) -> Self:
        """Return the profiles with the new name of each column that `renamed` has by its old name."""
        if not renamed:
            return self
        names = {renamed.get(name, name) for name in self.index.columns_with_values}
        return self.edited(lambda delivery: delivery.with_columns_renamed(renamed))._having_values_of(names)

    def attached_to(self, update: Update) -> ProfileIndex:
        """Hand the new files to the update, and return the index for the state that it commits."""
        stored = []
        for part in self.parts:
            if not isinstance(part, ProfileFile):
                name = update.attach("profiles.parquet", files.encoded(part))
                part = ProfileFile(name, len(part), pc.sum(part["has_anomalies"]).as_py())
            stored.append(part)
        return replace(self.index, files=stored)

    def _having_values_of(self, columns: set[str]) -> Self:
        return replace(self, index=replace(self.index, columns_with_values=sorted(columns)))

    def _groups_newest_first(self, part: Any) -> Iterator[Any]:
        if not isinstance(part, ProfileFile):
            return iter([part])
        assert self.folders
        return files.groups_newest_first(attachment_location(self.folders, part.name))

    def _rows(self, part: Any) -> Any:
        groups = list(self._groups_newest_first(part))
        return pa.concat_tables(reversed(groups)) if groups else files.SCHEMA.empty_table()


def _size(part: Any) -> int:
    return part.profiles if isinstance(part, ProfileFile) else len(part)


def _edited_rows(rows: Any, edit: Edit, keys: Collection[DeliveryKey] | None, only_anomalous: bool) -> Any:
    """Return the rows of a file after the edit. If it changes nothing, that is the same object."""
    after, has_changed = [], False
    for row in rows.to_pylist():
        is_chosen = keys is None or (row["source"], row["batch"]) in keys
        if is_chosen and (row["has_anomalies"] or not only_anomalous):
            delivery = files.parse(row["profile"])
            if (edited := edit(delivery)) != delivery:
                has_changed = True
                after += files.as_rows([edited] if edited else []).to_pylist()
                continue
        after.append(row)
    return pa.Table.from_pylist(after, files.SCHEMA) if has_changed else rows
