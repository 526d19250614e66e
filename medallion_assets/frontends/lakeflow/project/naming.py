"""Table names as SQL writes them."""

import copy
import re
from collections.abc import Sequence

from medallion_assets.model.source_location import SourceLocation
from medallion_assets.model.tables import qualified
from medallion_quality.errors import DefinitionError


def name_parts(written: str) -> list[str]:
    """The parts of a name as Python code writes it, with or without backticks."""
    return [part.strip("`") for part in re.findall(r"`[^`]*`|[^.`]+", written)]


class Naming:
    """Turns a name in SQL into `schema.table`.

    A name of one part is in the current schema, and `LIVE.name` in the default one. A catalog stands for the lake.
    """

    def __init__(self, schema: str) -> None:
        self.default_schema = self._schema = schema
        self._catalogs: dict[str, tuple[str, SourceLocation]] = {}

    def using(self, schema: str) -> "Naming":
        """The same names, with another current schema."""
        other = copy.copy(self)
        other._schema = schema
        return other

    def resolve_text(self, written: str, origin: SourceLocation) -> str:
        return self.resolve(name_parts(written), origin)

    def resolve(self, parts: Sequence[str], origin: SourceLocation) -> str:
        lowered = [part.lower() for part in parts]
        if len(parts) > 3 or any("." in part for part in parts):
            raise DefinitionError(
                f"{origin}: {'.'.join(parts)!r} is not a table name. Files are read with read_files(…)."
            )
        is_live = len(parts) == 2 and lowered[0] == "live"
        try:
            name = (
                qualified(lowered[1], self.default_schema)
                if is_live
                else qualified(".".join(lowered[-2:]), self._schema)
            )
        except DefinitionError as error:
            raise DefinitionError(f"{origin}: {error}") from None
        if len(parts) == 3:
            catalog, first = self._catalogs.setdefault(name, (lowered[0], origin))
            if catalog != lowered[0]:
                raise DefinitionError(
                    f"{origin}: {name} is in the catalog {lowered[0]} here, and in {catalog} at {first}. "
                    "Every catalog stands for the one lake, so give the tables different names."
                )
        return name
