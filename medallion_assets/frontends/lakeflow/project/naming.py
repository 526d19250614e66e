"""Completing the table names that a Lakeflow project writes, with the current schema and the current catalog."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from medallion_assets.model.errors import ErrorAtLine
from medallion_assets.model.source_location import SourceLocation
from medallion_assets.model.tables import catalog_name, qualified
from medallion_quality.errors import DefinitionError


def name_parts(written: str) -> list[str]:
    """Split a dotted name into its parts, without their backticks. A dot between backticks does not split."""
    return [part.strip("`") for part in re.findall(r"`[^`]*`|[^.`]+", written)]


@dataclass(frozen=True)
class Naming:
    """Resolves names, given the pipeline's default schema and catalog, and those that `USE` has chosen since.

        orders           ->  <current catalog>.<current schema>.orders
        LIVE.orders      ->  <default catalog>.<default schema>.orders
        gold.summary     ->  <current catalog>.gold.summary
        hr.gold.summary  ->  hr.gold.summary

    Where there is no catalog, the name has two parts. `local_names.py` later shortens the names that it can.
    """

    default_schema: str
    default_catalog: str | None = None
    used_schema: str | None = None
    used_catalog: str | None = None

    def using(self, schema: str) -> "Naming":
        return replace(self, used_schema=schema)

    def using_catalog(self, catalog: str | None) -> "Naming":
        return replace(self, used_catalog=catalog and catalog_name(catalog))

    def with_defaults(self) -> "Naming":
        """Return the naming as it was before any `USE`."""
        return Naming(self.default_schema, self.default_catalog)

    def resolve_text(self, written: str, source_location: SourceLocation) -> str:
        return self.resolve(name_parts(written), source_location)

    def resolve(self, parts: Sequence[str], source_location: SourceLocation) -> str:
        if len(parts) > 3 or any("." in part for part in parts):
            raise ErrorAtLine(
                source_location, f"{'.'.join(parts)!r} is not a table name. Files are read with read_files(…)."
            )
        if len(parts) == 2 and parts[0].lower() == "live":
            return self.with_defaults().resolve(parts[1:], source_location)
        try:
            name = qualified(".".join(parts), self.used_schema or self.default_schema)
        except DefinitionError as error:
            raise ErrorAtLine(source_location, str(error)) from None
        catalog = self.used_catalog or self.default_catalog
        return f"{catalog}.{name}" if catalog and len(parts) < 3 else name
