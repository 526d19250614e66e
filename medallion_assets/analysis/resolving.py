"""Making a `Resolver`, which finds the column that a user means, with the column naming of the file loader."""

from collections.abc import Mapping

from medallion_quality.resolver import ColumnNaming, Resolver
from medallion_resources.sources import column_names

_NAMING = ColumnNaming(column_names.clean_name, column_names.is_numbered, column_names.can_be_shown)


def resolver_for(headers: Mapping[str, str]) -> Resolver:
    """The resolver for tables that have loaded these headers. `headers` maps each header to its column."""
    return Resolver(headers, _NAMING)
