"""The two names of a table: the one that a pipeline uses, and the one that the whole lake agrees on.

A table's *full name* is `schema.table` in the lake's first catalog, and `catalog.schema.table` in any other. Its *local
name* is what one pipeline calls it. A bundle that was first run with the catalog `stage` and then with `prod` has:

    local name    catalog    full name          folder
    gold.total    stage      gold.total         <lake>/gold/total
    gold.total    prod       prod.gold.total    <lake>/_catalogs/prod/gold/total
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from medallion_resources.delta.layout.renames import Rename, name_at, name_today, stored_under

# The schema of the rule history, which is one table for all catalogs.
HISTORY_SCHEMA = "medallion"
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


def main_table_of(name: str) -> str:
    """For a quarantine, a change table or the like, the name of the table that it goes with. Any other name stays."""
    return _COMPANION.sub("", name)


@dataclass(frozen=True)
class TableNames:
    """Translates between one pipeline's local names and the lake's full names.

    `catalogs` has every local name that the pipeline uses, with the catalog that the pipeline means by it, if any.
    `first_catalog` and `uncatalogued` are as in the lake's record. The catalogs in `outside` have a place of their own.
    `renames` are those in the record, those that the pipeline has yet to carry out, and those of lakes that it reads.
    """

    catalogs: Mapping[str, str | None] = field(default_factory=dict)
    first_catalog: str | None = None
    uncatalogued: Mapping[str, str | None] = field(default_factory=dict)
    outside: Collection[str] = ()
    renames: Sequence[Rename] = ()

    def catalog_of(self, name: str) -> str | None:
        """The catalog that the pipeline means by a local name, or None if it names none."""
        catalog, _ = split_catalog(name)
        return catalog or self.catalogs.get(name) or self.catalogs.get(main_table_of(name))

    def catalog_holding(self, full_name: str) -> str | None:
        """The catalog that a table is in. None for the rule history, and for a table that no catalog has yet."""
        catalog, name = split_catalog(full_name)
        if catalog or name.startswith(f"{HISTORY_SCHEMA}."):
            return catalog
        if self._is_uncatalogued(name):
            return self.uncatalogued.get(name) or self.uncatalogued.get(main_table_of(name))
        return self.first_catalog

    def full_name(self, name: str) -> str:
        """The full name under which the table is stored. Until a rename has been carried out, that is the old name."""
        declared = self.declared_name(name)
        return self._stored_under.get(declared, declared)

    def declared_name(self, name: str) -> str:
        """The full name that a local name spells, whether or not the table is being renamed."""
        catalog = self.catalog_of(name)
        _, rest = split_catalog(name)
        holder = self.catalog_holding(rest)
        if catalog in (None, UNNAMED_CATALOG, holder):
            return rest
        # The rule history, and an old table that no catalog has yet, are found through every catalog inside the lake.
        is_in_every_catalog = holder is None and (self._is_uncatalogued(rest) or rest.startswith(f"{HISTORY_SCHEMA}."))
        return rest if is_in_every_catalog and catalog not in self.outside else f"{catalog}.{rest}"

    def in_full(self, rename: Rename) -> Rename:
        """A declared rename, with full names. An old name of two parts is in the new one's catalog."""
        catalog = self.catalog_of(rename.new)
        prefix = f"{catalog}." if catalog and not split_catalog(rename.old)[0] else ""
        stores = {self.declared_name(prefix + old): self.declared_name(new) for old, new in rename.stores.items()}
        return Rename(self.declared_name(prefix + rename.old), self.declared_name(rename.new), stores)

    def local_name(self, full_name: str) -> str:
        """What the pipeline calls the table. If it does not use the table, any name that cannot mean another."""
        if full_name in self._local_names:
            return self._local_names[full_name]
        main_table = main_table_of(full_name)
        name = self._local_names.get(main_table, main_table) + full_name.removeprefix(main_table)
        if self.full_name(name) == full_name:
            return name
        return full_name if split_catalog(full_name)[0] else f"{UNNAMED_CATALOG}.{full_name}"

    def as_stored_in(self, table: str, name: str) -> str:
        """Spell a local name for the state of `table`, where a name of two parts is in that table's own catalog.

        In the state of `prod.gold.total`, for example, `prod.silver.orders` is stored as `silver.orders`, and
        `hr.silver.people` keeps its three parts. The state then means the same to every pipeline, also to one that
        reads this catalog from another lake.
        """
        own_catalog, _ = split_catalog(self.full_name(table))
        catalog, rest = split_catalog(self.full_name(name))
        if catalog == own_catalog:
            return rest
        return f"{catalog or self.catalog_holding(rest) or UNNAMED_CATALOG}.{rest}"

    def as_read_from(self, table: str, update: int, stored_name: str) -> str:
        """Today's local name for a name that `as_stored_in` has spelled for the state of `table` in this update."""
        own_catalog, _ = split_catalog(name_at(self.renames, self.full_name(table), update))
        catalog, rest = split_catalog(stored_name)
        catalog = catalog or own_catalog
        has_two_parts = catalog in (None, UNNAMED_CATALOG, self.catalog_holding(rest))
        return self.local_name(name_today(self.renames, rest if has_two_parts else f"{catalog}.{rest}", update))

    def _is_uncatalogued(self, name: str) -> bool:
        """Whether the table, or the one that it goes with, was stored before the lake told catalogs apart."""
        return name in self.uncatalogued or main_table_of(name) in self.uncatalogued

    @cached_property
    def _stored_under(self) -> dict[str, str]:
        return stored_under(self.renames)

    @cached_property
    def _local_names(self) -> dict[str, str]:
        return {self.full_name(name): name for name in self.catalogs}
