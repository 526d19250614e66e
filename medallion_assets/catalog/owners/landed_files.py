"""Telling a copy of a project from another project that was started from the same template.

Say that `parks/pipeline.py` and `hr/pipeline.py` have the same code, and each loads the folder `landing` beside it.
Only their files show that they are two pipelines: a copy would have some of the files that the original has loaded.
"""

import contextlib
from collections.abc import Sequence

from medallion_assets.catalog.state import state_of
from medallion_assets.model.kinds import Loaded
from medallion_assets.model.node import Node
from medallion_resources.delta.lake import Lake
from medallion_resources.errors import STORAGE_ERRORS
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.files.ledger import FileHashCache
from medallion_resources.sources.files.listing import list_files
from medallion_resources.sources.files.survey import survey
from medallion_resources.storage.location import Location


def has_files_of_its_own(lake: Lake, nodes: Sequence[Node]) -> bool:
    """Whether any of these is a stored bronze table, and would now load a folder that has none of its files."""
    for node in nodes:
        kind = node.table.kind
        if isinstance(kind, Loaded) and isinstance(kind.source, FileSettings):
            with contextlib.suppress(*STORAGE_ERRORS):  # The table's own update reports what cannot be read.
                if _is_unrelated_folder(lake, node.name, kind.source):
                    return True
    return False


def _is_unrelated_folder(lake: Lake, table: str, source: FileSettings) -> bool:
    loads = state_of(lake.open(table)).loads
    if not loads.folder or not Location(loads.folder).exists():
        return False  # The table is new, or its folder may have been moved.
    folder = list_files(source)
    if folder.location.address == loads.folder:
        return False
    return not survey(folder.files, loads.deliveries, loads.withdrawn, FileHashCache(), source).present
