"""The two names of a table: the one that a pipeline uses, and the one that the whole lake agrees on.

A table's *full name* is `schema.table` in the lake's first catalog, and `catalog.schema.table` in any other. Its *local
name* is what one pipeline calls it. A bundle that was first run with the catalog `stage` and then with `prod` has:

    local name    catalog    full name          folder
    gold.total    stage      gold.total         <lake>/gold/total
    gold.total    prod       prod.gold.total    <lake>/_catalogs/prod/gold/total
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

# Stands for the first catalog in a name of three parts, while that catalog has no name of its own.
UNNAMED_CATALOG = "_lake"
# The end of the name of a table that lies inside another's restricted folder, as in `silver.customers._changes`.
_INNER = re.compile(r"\._(changes|snapshots)$")
# The end of the name of any table that goes with another table, and so is in the same catalog.
_COMPANION = re.compile(rf"_(quarantine|fixes)(_auto)*$|{_INNER.pattern}")


def is_inner(name: str) -> bool:
    """Whether the name is that of a change table or a snapshot table."""
    return _INNER.search(name) is not None


def without_inner(name: str) -> str:
    """For a change table or a snapshot table, the name of the table that it lies in. Any other name stays."""
    return _INNER.sub("", name)


def split_catalog(name: str) -> tuple[str | None, str]:
    """Split `hr.gold.summary` into `hr` and `gold.summary`. A name without a catalog gives None and itself."""
    if without_inner(name).count(".") < 2:
        return None, name
    catalog, _, rest = name.partition(".")
    return catalog, rest


@dataclass(frozen=True)
class TableNames:
    """Translates between one pipeline's local names and the lake's full names.

    `catalogs` has every local name that the pipeline uses, with the catalog that the pipeline means by it, if any.
    `first_catalog` and `uncatalogued` are as in the lake's record.
    """

    catalogs: Mapping[str, str | None] = field(default_factory=dict)
    first_catalog: str | None = None
    uncatalogued: Mapping[str, str | None] = field(default_factory=dict)

    def catalog_of(self, name: str) -> str | None:
        """The catalog that the pipeline means by a local name, or None if it names none."""
        catalog, _ = split_catalog(name)
        return catalog or self.catalogs.get(name, self.catalogs.get(_COMPANION.sub("", name)))

    def full_name(self, name: str) -> str:
        catalog, (_, rest) = self.catalog_of(name), split_catalog(name)
        if catalog in (None, UNNAMED_CATALOG) or self._is_uncatalogued_in(catalog, rest):
            return rest
        return rest if catalog == self.first_catalog else f"{catalog}.{rest}"

    def local_name(self, full_name: str) -> str:
        """What the pipeline calls the table. If it does not use the table, any name that cannot mean another."""
        if full_name in self._local_names:
            return self._local_names[full_name]
        main_table = _COMPANION.sub("", full_name)
        name = self._local_names.get(main_table, main_table) + full_name.removeprefix(main_table)
        return name if self.full_name(name) == full_name else f"{UNNAMED_CATALOG}.{full_name}"

    def as_stored_in(self, table: str, name: str) -> str:
        """Spell a local name for the state of `table`, where a name of two parts is in that table's own catalog.

        The state then means the same to every pipeline, also to one that reads this catalog from another lake.
        """
        own_catalog, _ = split_catalog(self.full_name(table))
        catalog, rest = split_catalog(self.full_name(name))
        if catalog == own_catalog:
            return rest
        return f"{catalog or self.first_catalog or UNNAMED_CATALOG}.{rest}"

    def as_read_from(self, table: str, stored_name: str) -> str:
        """The local name for a name that `as_stored_in` has spelled for the state of `table`."""
        own_catalog, _ = split_catalog(self.full_name(table))
        catalog, rest = split_catalog(stored_name)
        catalog = catalog or own_catalog
        is_in_first = catalog in (None, UNNAMED_CATALOG, self.first_catalog)
        return self.local_name(rest if is_in_first else f"{catalog}.{rest}")

    def _is_uncatalogued_in(self, catalog: str | None, name: str) -> bool:
        """Whether the table dates from before catalogs, and belongs to this catalog or as yet to none."""
        main_table = _COMPANION.sub("", name)
        stored = main_table if main_table in self.uncatalogued else name
        return stored in self.uncatalogued and self.uncatalogued[stored] in (None, catalog)

    @cached_property
    def _local_names(self) -> dict[str, str]:
        return {self.full_name(name): name for name in self.catalogs}
