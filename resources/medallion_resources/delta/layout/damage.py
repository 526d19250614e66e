"""Finding a table's damaged data files, and making the error that tells the user how to recover from damage."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from pyarrow import ArrowInvalid

from medallion_resources.delta.layout.folders import TableFolders, drop_command
from medallion_resources.delta.layout.names import HISTORY_SCHEMA, without_inner
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.errors import DamagedTable, UnreadableParquet
from medallion_resources.storage.location import Location

# In an object store, listing a folder is quicker than asking for more of its files than this. On a disk it never is,
# and the folder also has the files of earlier versions.
_LISTING_THRESHOLD = 10


def require_files_intact(table: str, folders: TableFolders, sizes: Mapping[Location, int], read_footers: bool) -> None:
    """Raise `DamagedTable` if a file is missing, is smaller than `sizes` says or, if asked, has no readable footer."""
    stored = _stored_sizes(list(sizes))
    for file, logged in sizes.items():
        size = stored[file]
        if size is None:
            raise damaged_rows(table, folders, file, "is missing")
        if size < logged:
            raise damaged_rows(table, folders, file, f"is cut off, at {size:,} of {logged:,} bytes")
        if read_footers:
            try:
                StagedFile.at(file)
            except UnreadableParquet as error:
                raise damaged_rows(table, folders, file, "cannot be read") from error


def require_decodable(table: str, folders: TableFolders, files: Iterable[Location]) -> None:
    """Raise `DamagedTable` for the first file that is damaged within. This reads every row."""
    for file in files:
        try:
            for _ in StagedFile.at(file).batches():
                pass
        except (UnreadableParquet, ArrowInvalid, OSError) as error:
            raise damaged_rows(table, folders, file, "cannot be read") from error


def damaged_rows(table: str, folders: TableFolders, file: Location, problem: str) -> DamagedTable:
    """The error for a data file. A full refresh does not read the table's data files, so it is enough to recover."""
    return _damaged(table, folders, f"{file} {problem}", must_drop=False)


def damaged_metadata(table: str, folders: TableFolders, file: Location) -> DamagedTable:
    """The error for a manifest or a log file. Even a full refresh reads those, so the table has to be dropped first."""
    problem = "cannot be read" if file.exists() else "is missing"
    return _damaged(table, folders, f"{file} {problem}", must_drop=True)


def _damaged(table: str, folders: TableFolders, problem: str, must_drop: bool) -> DamagedTable:
    # A change table lies inside its owner, and is rebuilt with it.
    drop = drop_command(folders.lake, without_inner(folders.full_name))
    refresh = f"medallion run PIPELINE --full-refresh {without_inner(table)}"
    if table.startswith(f"{HISTORY_SCHEMA}."):  # Nothing can rebuild a record of past updates.
        other_way = ["Or give up the history that it holds:", drop]
    elif must_drop:
        advice = "Or, if a pipeline keeps it, rebuild it from the sources that remain, and then what streams from it:"
        other_way = [advice, drop, refresh]
    else:
        other_way = ["Or, if a pipeline keeps it, rebuild it with a full refresh:", refresh]
    message = f"{table} is damaged: {problem}.\n  Restore that from a backup. " + "\n    ".join(other_way)
    return DamagedTable(table, message)


def _stored_sizes(files: list[Location]) -> dict[Location, int | None]:
    """The size of each file in storage, or None for a missing file."""
    by_folder = defaultdict(list)
    for file in files:
        by_folder[file.parent].append(file)
    sizes = {}
    for folder, members in by_folder.items():
        listed = folder.children() if len(members) > _LISTING_THRESHOLD and not folder.local else {}
        for file in members:
            sizes[file] = (listed.get(file.name) or file.info()).size
    return sizes
