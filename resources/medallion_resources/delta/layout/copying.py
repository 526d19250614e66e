"""Copying a table to other folders, in a way that can be interrupted and repeated.

Each file appears whole or not at all, and a file that the target already has is left as it is. So a copy that a crash
has cut short is completed by copying again, and two runs may make the same copy together. For the same reason, the
target's folders must not hold another table.

On a disk, the copy shares its data files with the original through hard links. An object store has to copy them.
"""

import contextlib
from collections.abc import Mapping

from medallion_resources.delta.layout.folders import INNER_FOLDERS, STAGING_FOLDER, TableFolders
from medallion_resources.delta.protocol.log import LAST_CHECKPOINT, LOG_FOLDER
from medallion_resources.delta.protocol.manifests import OWN_FOLDER
from medallion_resources.storage.location import Location

_FOLDERS_WITHOUT_DATA_FILES = (LOG_FOLDER, OWN_FOLDER, STAGING_FOLDER, *INNER_FOLDERS)


def copy_table(source: TableFolders, target: TableFolders) -> list[Location]:
    """Copy one Delta table with its manifests and sidecar files. Returns the copy's files, which are not yet synced.

    Staged files are left out. So are the table's change table and snapshot table, which are tables of their own.

    The log is read first, so the copy has every file that its log names even if the original is updated meanwhile.
    The log is written last, from its newest entry back, so a partial copy never opens as an earlier version.
    """
    log = read_files(source.table / LOG_FOLDER)
    copies = write_missing(read_files(source.table / OWN_FOLDER), target.table / OWN_FOLDER)
    if source.restricted != source.table or target.restricted != target.table:
        copies += write_missing(read_files(source.restricted / OWN_FOLDER), target.restricted / OWN_FOLDER)
    copies += _copy_data_files(source.table, target.table)
    # The file that names the last checkpoint comes last of all, when that checkpoint is there.
    newest_first = sorted(log, key=lambda name: (name != LAST_CHECKPOINT, name), reverse=True)
    return copies + write_missing({name: log[name] for name in newest_first}, target.table / LOG_FOLDER)


def read_files(folder: Location) -> dict[str, bytes]:
    """The content of each file in the folder, by its path there. A file that is deleted meanwhile is left out."""
    contents = {}
    for name in _files_in(folder):
        with contextlib.suppress(FileNotFoundError):
            contents[name] = (folder / name).read()
    return contents


def write_missing(contents: Mapping[str, bytes], folder: Location) -> list[Location]:
    """Write each of these files that the folder lacks, in order. Returns all of them.

    This is how files that may change are copied. A hard link would let a change of the copy reach the original.
    """
    for name, content in contents.items():
        (folder / name).parent.make_folder()
        with contextlib.suppress(FileExistsError):
            (folder / name).write_new(content)
    return [folder / name for name in contents]


def _copy_data_files(source: Location, target: Location) -> list[Location]:
    present = set(_files_in(target))
    copies = []
    for name in _files_in(source):
        if name.partition("/")[0] in _FOLDERS_WITHOUT_DATA_FILES:
            continue
        with contextlib.suppress(FileNotFoundError):  # Another run has deleted the original meanwhile.
            if name not in present:
                (source / name).copy(target / name)
            copies.append(target / name)
    return copies


def _files_in(folder: Location) -> list[str]:
    return [name for name, info in folder.children(recursive=True).items() if info.is_file]
