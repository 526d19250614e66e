"""Renames as other runs meet them: an old name that is used again, a rename during an update, and a preview."""

from medallion_assets.catalog.renames.moving import (
    require_renamable,
    unfinished_rename,
    with_name_reused,
)
from medallion_assets.catalog.renames.old_names import renamed_to, require_current_names
from medallion_assets.catalog.renames.undeclared import require_no_undeclared_rename
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.node import Node
from medallion_resources.delta.lake import Lake


def record_reused_name(lake: Lake, node: Node) -> None:
    """If another table was once renamed from this table's name, record that the name now means this table."""
    name = lake.names.full_name(node.name)
    if any(each.old == name and each.reused_at is None for each in lake.record.renames):
        lake.amend_record(lambda record: with_name_reused(record, name))


def require_not_renamed_meanwhile(lake: Lake, pipeline: Pipeline, node: Node) -> None:
    """Refuse an update that has just opened its table, if another run has begun to rename the table.

    A rename that begins later commits to the table first, so that the update conflicts with it and comes here again.
    """
    lake.latest_record()
    if renamed_to(lake, node.name) and not unfinished_rename(lake, node):
        # An attempt that lost the race may have left files with rows in the old folders, where nothing would find them.
        for name in [*node.stores, node.fixes_name]:
            if not lake.has_log(name):
                lake.folders(name).delete()
    require_current_names(lake, pipeline, node)


def preview_rename(lake: Lake, pipeline: Pipeline, node: Node) -> str | None:
    """A phrase on the rename that the next run carries out, if any. Refuses as that run would, and only reads."""
    require_renamable(lake, pipeline, node)
    require_current_names(lake, pipeline, node)
    require_no_undeclared_rename(lake, pipeline, node)
    rename = unfinished_rename(lake, node)
    return f"the next run renames {rename.old} to {rename.new}, and keeps its rows" if rename else None
