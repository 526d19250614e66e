"""The lake's record for a lake of format 1 or 2, which had none. It is worked out from what is stored."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from medallion_assets.catalog.layout.state_fields import State
from medallion_assets.catalog.migrations.folders_format_2 import OldFolder
from medallion_resources.delta.layout.names import without_inner
from medallion_resources.delta.layout.record import FORMAT, LakeRecord, TableRecord


def switched_to_format_3(record: LakeRecord, folders: Sequence[OldFolder], old_copies: Sequence[str]) -> LakeRecord:
    """The record once these folders have been copied. No table has an owner or a catalog yet."""
    tables = _lineage(folders)
    stored = {without_inner(name) for folder in folders for name in folder.tables}
    return replace(
        record,
        layout_format=FORMAT,
        old_copies=[*old_copies, *(path for folder in folders for path in folder.old_copies)],
        uncatalogued=dict.fromkeys(sorted({*stored, *tables})) | record.uncatalogued,
        tables=tables | record.tables,
    )


def _lineage(folders: Sequence[OldFolder]) -> dict[str, TableRecord]:
    """An entry for each table that a pipeline has kept, also if only its quarantine or its fixes are left."""
    reads: dict[str, set[str]] = defaultdict(set)
    stores: dict[str, set[str]] = defaultdict(set)
    for folder in folders:
        if folder.tables and (folder.is_companion or folder.has_states):
            stores[folder.main_table] |= {folder.main_table, *folder.tables}
            reads[folder.main_table].update(*map(_tables_read, folder.states.values()))
    return {name: TableRecord(reads=sorted(reads[name]), stores=sorted(stores[name])) for name in stores}


def _tables_read(state: State) -> set[str]:
    """Today's inputs, and the earlier ones of which the state still has a stream's cursor or rows in quarantine."""
    progress = state.progress
    # Such a key ends as in `silver.orders#1`. A view's name has no schema.
    keys = [*progress.streams, *(schema.key for schema in progress.quarantine_schemas)]
    names = {key.rpartition("\n")[2].rpartition("#")[0] for key in keys}
    return {*progress.inputs, *(name for name in names if "." in name)}
