"""Carrying out a table's `renamed_from=`: moving its folders, and those of its quarantine and its other stores.

1. The rename is entered in the lake's record. From then on, no update under the old name begins.
2. An empty update of the table is committed, so that an update which had already begun conflicts with it.
3. The folders are copied, and the record says so. From then on, the table is found in its new folders.
4. The old folders are deleted, and the record says so.

Each step can be repeated, and two runs can take it together. After a crash, the table's next update goes on from the
step that the record shows. `layout/renames.py` in the Delta package says where readers find the table meanwhile.
"""

import time
from dataclasses import replace

from medallion_assets.catalog.owners.ownership import describe_owner, other_owner, ownership_of
from medallion_assets.catalog.quarantine import is_quarantine_or_fixes
from medallion_assets.catalog.renames.old_names import renamed_to
from medallion_assets.catalog.state import commit_state, own_state
from medallion_assets.model.errors import Refused
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.node import Node
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.copying import copy_table
from medallion_resources.delta.layout.folders import drop_command
from medallion_resources.delta.layout.names import is_inner
from medallion_resources.delta.layout.record import LakeRecord, TableRecord
from medallion_resources.delta.layout.renames import Rename, was_renamed
from medallion_resources.delta.protocol.durability import sync_files
from medallion_resources.delta.update import Update
from medallion_resources.errors import Conflict


def unfinished_rename(lake: Lake, node: Node) -> Rename | None:
    """The rename from or to this table's name that is declared or begun, and not yet done."""
    name = lake.names.declared_name(node.name)
    return next((each for each in lake.names.renames if each.step != "done" and name in (each.old, each.new)), None)


def carry_out_rename(lake: Lake, pipeline: Pipeline, node: Node) -> None:
    """Rename the stored table if `node` declares that, or finish a rename that another run has begun."""
    require_renamable(lake, pipeline, node)
    while rename := unfinished_rename(lake, node):
        if rename not in lake.record.renames:
            _begin(lake, node)
        elif rename.step == "copying":
            _copy_unless_overtaken(lake, node, rename)
        else:
            _delete_old_folders(lake, rename)
        lake.latest_record()


def require_renamable(lake: Lake, pipeline: Pipeline, node: Node) -> None:
    """Refuse a declared rename if the lake has two tables that could be meant, or a table in the rename's way."""
    while node.table.renamed_from:
        record, rename = lake.record, unfinished_rename(lake, node)
        if rename in record.renames:
            return
        objection = _second_table(lake, pipeline, node) or (rename and _name_taken(lake, pipeline, rename))
        if not objection:
            return
        # Otherwise another run may have begun this same rename meanwhile, and its copies are what is in the way.
        if lake.latest_record() is record:
            raise Refused(objection)


def _second_table(lake: Lake, pipeline: Pipeline, node: Node) -> str | None:
    """The objection if the lake has tables under two of the table's names, and so either could be meant."""
    record, stored = lake.record, lake.names.full_name(node.name)
    for declared in map(lake.names.in_full, pipeline.renames_of(node)):
        if declared.old == stored or was_renamed(record.renames, declared.old, declared.new):
            continue
        is_stored = lake.folders_named(declared.old).has_log()
        if is_stored and not other_owner(lake, pipeline, lake.names.local_name(declared.old)):
            return (
                f"is renamed from {declared.old}, but the lake has both {declared.old} and {stored}.\n  Nothing was "
                f"written. To go on with the rows of {declared.old}, drop the other: "
                f"{drop_command(lake.root, stored)}\n"
                f"  To go on with those of {stored}, take {declared.old} out of renamed_from=."
            )
    return None


def _name_taken(lake: Lake, pipeline: Pipeline, rename: Rename) -> str | None:
    """The objection if another pipeline defines the new name, or a table has a name that the rename needs."""
    ownership, owner = ownership_of(lake, pipeline), lake.record.tables.get(rename.new, TableRecord()).owner
    if owner and ownership.is_another(owner) and ownership.is_defined(rename.new):
        return f"cannot take that name from {describe_owner(lake.record, owner)}. Choose another name."
    for new in rename.stores.values():
        if lake.folders_named(new).has_log():
            return (
                f"is renamed from {rename.old}, and needs the name {new}, which another table has.\n  Nothing was "
                f"written. Choose another name, or drop that table: {drop_command(lake.root, new)}"
            )
    return None


def with_name_reused(record: LakeRecord, name: str) -> LakeRecord:
    """The record, in which this full name no longer stands for a table that was renamed from it."""
    renames = [
        replace(each, reused_at=time.time_ns()) if each.old == name and each.reused_at is None else each
        for each in record.renames
    ]
    return replace(record, renames=renames)


def _begin(lake: Lake, node: Node) -> None:
    """Step 1: enter the rename in the record, with the stores that are to move."""

    def with_rename(record: LakeRecord) -> LakeRecord:
        rename = unfinished_rename(lake, node)
        if rename is None or rename in record.renames:  # Another run has come first.
            return record
        stores = {old: new for old, new in rename.stores.items() if old == rename.old or _goes_with_table(lake, old)}
        return replace(record, renames=[*record.renames, replace(rename, stores=stores)])

    lake.amend_record(with_rename)


def _goes_with_table(lake: Lake, full_name: str) -> bool:
    """Whether the store of this name moves with its table. A user's own table called `…_fixes`, say, does not."""
    table = None if is_inner(full_name) else lake.open(lake.names.local_name(full_name))
    return table is None or is_quarantine_or_fixes(table)


def _copy_unless_overtaken(lake: Lake, node: Node, rename: Rename) -> None:
    """Copy the table, and pass over any error if another run has done so first.

    That run goes on to delete the old folders, which can cause any error here.
    """
    try:
        _copy(lake, node, rename)
    except Exception as error:
        if rename in lake.latest_record().renames and not isinstance(error, Conflict):
            raise
        if renamed_to(lake, lake.names.local_name(rename.old)):
            lake.folders_named(rename.old).delete()  # The attempt may have written there again.


def _copy(lake: Lake, node: Node, rename: Rename) -> None:
    """Steps 2 and 3. Raises `Conflict` if another run updates the table first."""
    last_update = _commit_last_update(lake, node, rename)
    if rename not in lake.latest_record().renames:
        return
    for old, new in rename.stores.items():
        source = lake.folders_named(old)
        if source.has_log():
            target = lake.folders_named(new, is_restricted=source.table == source.restricted)
            sync_files(copy_table(source, target), up_to=lake.root.parent)
    _advance(lake, rename, replace(rename, step="copied", last_update=last_update))


def _commit_last_update(lake: Lake, node: Node, rename: Rename) -> int:
    """Commit the table's state once more under its old name, unless another run has. Returns that update's id.

    This also makes the table's pending commits, and stores what a state of an old format took from the table's name.
    """
    with Update(lake, node.name) as update:
        stored = update.before
        if stored is None or stored.update is None or rename not in lake.latest_record().renames:
            return 0
        state = own_state(node, stored)
        if state.renamed_from == rename.old:
            return stored.update
        commit_state(update, replace(state, renamed_from=rename.old))
        return update.id


def _delete_old_folders(lake: Lake, rename: Rename) -> None:
    for old in rename.stores:
        lake.folders_named(old).delete()
    _advance(lake, rename, replace(rename, step="done"))


def _advance(lake: Lake, rename: Rename, after: Rename) -> None:
    """Enter the rename's next step in the record, unless another run has. The step `copied` brings in the new names."""

    def advanced(record: LakeRecord) -> LakeRecord:
        if rename not in record.renames:
            return record
        record = replace(record, renames=[after if each == rename else each for each in record.renames])
        if after.step == "copied":
            record = _with_new_names(with_name_reused(record, rename.new), rename)
        return record

    lake.amend_record(advanced)


def _with_new_names(record: LakeRecord, rename: Rename) -> LakeRecord:
    """The record with the table's entry under its new name, and with the new names in the lineage of every table."""

    def renamed(names: list[str]) -> list[str]:
        return sorted({rename.stores.get(name, name) for name in names})

    def with_lineage_renamed(entry: TableRecord) -> TableRecord:
        return replace(entry, reads=renamed(entry.reads), joins=renamed(entry.joins), stores=renamed(entry.stores))

    tables = dict(record.tables)
    if moved := tables.pop(rename.old, None):
        # The new name has an entry if a dropped table had it, or if a run under it was refused.
        earlier = tables.get(rename.new, TableRecord())
        tables[rename.new] = replace(
            moved,
            reads=moved.reads + earlier.reads,
            joins=moved.joins + earlier.joins,
            stores=moved.stores + earlier.stores,
        )
    return replace(
        record,
        tables={name: with_lineage_renamed(entry) for name, entry in tables.items()},
        uncatalogued={name: catalog for name, catalog in record.uncatalogued.items() if name not in rename.stores},
    )
