"""The first step of every command that writes to a lake. `migrations/` has the code that knows the old formats."""

from medallion_assets.catalog.catalogs import require_lake_of_its_own
from medallion_assets.catalog.migrations.lake_format_2 import migrate_lake
from medallion_resources.delta.lake import Lake


def migrate(lake: Lake) -> None:
    """Bring a lake that an earlier release has written to today's format."""
    require_lake_of_its_own(lake)
    migrate_lake(lake)
