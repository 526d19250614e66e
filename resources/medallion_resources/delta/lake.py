"""The folder that holds the tables, as `<schema>/<table>`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from medallion_resources.delta.protocol.delta_rs import create_from_rows
from medallion_resources.delta.protocol.log import LOG_FOLDER
from medallion_resources.delta.table_version import TableVersion, open_table
from medallion_resources.errors import WrongSetting
from medallion_resources.storage.location import Location
from medallion_resources.storage.schemes import Scheme

# Rows that a Lakeflow project has read to declare its tables. They are read again if they are gone.
LOOKUPS_FOLDER = "_lookups"


@dataclass(frozen=True)
class Lake:
    """The Delta tables under one folder, named `schema.table`. `elsewhere` locates tables outside that folder."""

    root: Location
    elsewhere: Mapping[str, Location] = field(default_factory=dict, compare=False)
    _opened: dict[str, TableVersion | None] = field(default_factory=dict, compare=False, repr=False)

    def __post_init__(self) -> None:
        if escape := re.search(r"%[0-9A-Fa-f]{2}", self.root.address):
            raise WrongSetting(f"The lake's path holds {escape[0]}, which delta-rs misreads. Choose another --lake.")
        for location in (self.root, *self.elsewhere.values()):
            if not location.scheme.holds_tables:
                raise WrongSetting(
                    f"{location} can be a landing folder, but cannot hold Delta tables. "
                    "Keep those on a disk, on s3:// or on abfss://."
                )

    def location(self, table: str) -> Location:
        return self.elsewhere.get(table) or self.root / table.replace(".", "/")

    @property
    def schemes(self) -> set[Scheme]:
        """The kinds of storage that its tables are on."""
        return {location.scheme for location in (self.root, *self.elsewhere.values())}

    def open(self, table: str) -> TableVersion | None:
        """The table's latest version, or None. Replaying a log is slow, so one that is still the latest is reused."""
        latest = self._opened.get(table)
        if latest is None or not latest.is_latest():
            latest = self._opened[table] = open_table(table, self.location(table))
        return latest

    def tables(self) -> list[str]:
        schemas = [name for name, info in self.root.children().items() if not info.is_file]
        names = [f"{schema}.{table}" for schema in schemas for table in (self.root / schema).children()]
        return sorted(name for name in names if self.has_log(name))

    def has_log(self, table: str) -> bool:
        """Whether something is stored under the name, even if it is too damaged to open."""
        return (self.location(table) / LOG_FOLDER).exists()

    def drop(self, table: str) -> None:
        """Remove a table without opening it. The log goes first, so that a crash leaves no table that lacks files."""
        (self.location(table) / LOG_FOLDER).delete()
        self.location(table).delete()

    def create(self, table: str, rows: Any) -> None:
        """Make a table of Arrow rows, as another tool would."""
        create_from_rows(self.location(table), rows)
