"""Turns the table names that a Lakeflow project writes into the lake's names, which are always `schema.table`."""

import copy
import re
from collections.abc import Sequence

from medallion_assets.model.errors import ErrorAtLine
from medallion_assets.model.source_location import SourceLocation
from medallion_assets.model.tables import qualified
from medallion_quality.errors import DefinitionError


def name_parts(written: str) -> list[str]:
    """Split a dotted name into its parts, without their backticks. A dot between backticks does not split."""
    return [part.strip("`") for part in re.findall(r"`[^`]*`|[^.`]+", written)]


class Naming:
    """Resolves names, given the pipeline's default schema and the current schema, which `USE SCHEMA` changes.

        orders           ->  <current schema>.orders
        LIVE.orders      ->  <default schema>.orders
        gold.summary     ->  gold.summary
        hr.gold.summary  ->  gold.summary, in the folder <lake>/gold/summary

    The catalog is dropped, because there is only one lake. So `hr.gold.summary` and `sales.gold.summary` would be the
    same table, and a project that uses both is refused.
    """

    def __init__(self, schema: str) -> None:
        self.default_schema = self._schema = schema
        # For each table that has been named with a catalog: that catalog, and the first_use place that named it.
        self._catalogs: dict[str, tuple[str, SourceLocation]] = {}

    def using(self, schema: str) -> "Naming":
        """Return a copy with another current schema. The copy shares the record of which catalogs have been used."""
        other = copy.copy(self)
        other._schema = schema
        return other

    def resolve_text(self, written: str, source_location: SourceLocation) -> str:
        return self.resolve(name_parts(written), source_location)

    def resolve(self, parts: Sequence[str], source_location: SourceLocation) -> str:
        lowered = [part.lower() for part in parts]
        if len(parts) > 3 or any("." in part for part in parts):
            raise ErrorAtLine(
                source_location, f"{'.'.join(parts)!r} is not a table name. Files are read with read_files(…)."
            )
        is_live = len(parts) == 2 and lowered[0] == "live"
        try:
            if is_live:
                name = qualified(lowered[1], self.default_schema)
            else:
                name = qualified(".".join(lowered[-2:]), self._schema)
        except DefinitionError as error:
            raise ErrorAtLine(source_location, str(error)) from None
        if len(parts) == 3:
            catalog, first_use = self._catalogs.setdefault(name, (lowered[0], source_location))
            if catalog != lowered[0]:
                raise ErrorAtLine(
                    source_location,
                    f"{name} is in the catalog {lowered[0]} here, and in {catalog} at {first_use}. "
                    "All catalogs map to the same lake, so give the tables different names.",
                )
        return name
