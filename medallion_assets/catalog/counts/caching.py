"""Keeping a table's cached counts up to date, so that status and the pages do not read every data file again."""

import contextlib

from medallion_assets.catalog.counts.quarantine import counts_of
from medallion_assets.catalog.counts.warnings import warned_rows
from medallion_assets.model.node import Node
from medallion_resources.delta.lake import Lake
from medallion_resources.errors import STORAGE_ERRORS


def cache_row_counts(lake: Lake, node: Node) -> None:
    """Count the data files that an update has added. If that fails, the next reader counts them itself."""
    with contextlib.suppress(*STORAGE_ERRORS):
        counts_of(lake, lake.open(node.quarantine_name), write_sidecar=True)
        warned_rows(lake, node, write_sidecar=True)
