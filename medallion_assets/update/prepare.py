"""What happens before a table is written, in order. In the usual run nothing is due, and each step only reads."""

import threading

from medallion_assets.catalog.catalogs import record_catalogs
from medallion_assets.catalog.lineage.registration import record_table
from medallion_assets.catalog.migrating import migrate
from medallion_assets.catalog.migrations.lake_format_2 import restrict_files_table
from medallion_assets.catalog.owners.ownership import require_owner
from medallion_assets.catalog.renames.moving import carry_out_rename, unfinished_rename
from medallion_assets.catalog.renames.old_names import require_current_names
from medallion_assets.catalog.renames.renaming import record_reused_name, require_not_renamed_meanwhile
from medallion_assets.catalog.renames.undeclared import require_no_undeclared_rename
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.node import Node
from medallion_assets.model.run import Run
from medallion_assets.update.renaming.following import follow_renames, require_renames_followed
from medallion_resources.delta.lake import Lake

# Tables that are updated side by side prepare the lake one at a time. The first table migrates the lake and enters all
# tables in the lake's record, so the others find nothing left to do.
_preparing_lake = threading.RLock()


def prepare_to_write(run: Run, node: Node) -> None:
    """Make the lake ready for an update of this table, or raise if the pipeline may not write the table."""
    with _preparing_lake:
        _prepare_lake(run.lake, run.pipeline, node)

    # 4. The table's state has today's names for the table and its inputs.
    run.engine.in_turn(node.table.spark_settings, lambda: follow_renames(run, node))


def _prepare_lake(lake: Lake, pipeline: Pipeline, node: Node) -> None:
    # 1. The lake is in today's format, and its record describes the table.
    register(lake, pipeline, node)

    # 2. The table belongs to this pipeline.
    require_owner(lake, pipeline, node)

    # 3. The table is stored under the name that the code gives it.
    is_renaming = unfinished_rename(lake, node) is not None
    carry_out_rename(lake, pipeline, node)
    if is_renaming:
        register(lake, pipeline, node)  # The record now has to say that the pipeline defines the new name.
    require_current_names(lake, pipeline, node)
    require_no_undeclared_rename(lake, pipeline, node)
    record_reused_name(lake, node)


def register(lake: Lake, pipeline: Pipeline, node: Node) -> None:
    """Migrate the lake if it has an old format, and enter the table, its catalog and its owner in the lake's record."""
    migrate(lake)
    record_catalogs(lake, node.name)
    record_table(lake, pipeline, node)
    if node.table.loads_for:
        restrict_files_table(lake, node.name)


def prepare_to_read(run: Run, node: Node) -> None:
    """The checks for a dry run or an export, which leave the lake's format, its record and its names as they are."""
    require_owner(run.lake, run.pipeline, node)
    require_renames_followed(run.lake, node)


def require_still_writable(run: Run, node: Node) -> None:
    """Refuse an update that has just opened its table, if another run has adopted or renamed the table meanwhile.

    A later adoption or rename commits to the table. The update then conflicts, starts again, and is refused here.
    """
    require_owner(run.lake, run.pipeline, node)
    require_not_renamed_meanwhile(run.lake, run.pipeline, node)
