"""Finding a table's data files that are missing or cut off, and saying the way back from any damaged file."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping

from pyarrow import ArrowInvalid

from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.errors import DamagedTable, UnreadableParquet
from medallion_resources.storage.location import Location

# The tables of this schema record past updates, so nothing can rebuild them.
_HISTORY_SCHEMA = "medallion"
# For more files of one folder than this, listing the folder is quicker than asking for each.
_LISTING_THRESHOLD = 10


def require_whole(table: str, location: Location, sizes: Mapping[Location, int], read_footers: bool) -> None:
    """Raise `DamagedTable` unless each file has the size that the log gives it, and if asked, a readable footer."""
    stored = _stored_sizes(list(sizes))
    for file, logged in sizes.items():
        size = stored[file]
        if size is None:
            raise damaged_rows(table, location, file, "is missing")
        if size < logged:
            raise damaged_rows(table, location, file, f"is cut off, at {size:,} of {logged:,} bytes")
        if read_footers:
            try:
                StagedFile.at(file)
            except UnreadableParquet as error:
                raise damaged_rows(table, location, file, "cannot be read") from error


def require_decodable(table: str, location: Location, files: Iterable[Location]) -> None:
    """Raise `DamagedTable` for the first file that is damaged within. This reads every row."""
    for file in files:
        try:
            for _ in StagedFile.at(file).batches():
                pass
        except (UnreadableParquet, ArrowInvalid, OSError) as error:
            raise damaged_rows(table, location, file, "cannot be read") from error


def damaged_rows(table: str, location: Location, file: Location, problem: str) -> DamagedTable:
    """The error for a data file. A full refresh reads none of those, so it is enough."""
    return _damaged(table, location, f"{file} {problem}", must_drop=False)


def damaged_metadata(table: str, location: Location, file: Location) -> DamagedTable:
    """The error for a manifest or a file of the log. Even a full refresh needs those, so the table has to go first."""
    problem = "cannot be read" if file.exists() else "is missing"
    return _damaged(table, location, f"{file} {problem}", must_drop=True)


def _damaged(table: str, location: Location, problem: str, must_drop: bool) -> DamagedTable:
    lake = location.address.removesuffix("/" + table.replace(".", "/"))
    schema, name = table.split(".")[:2]  # A change table lies inside its owner, and is rebuilt with it.
    drop = f'medallion sql "DROP TABLE {schema}.{name} PURGE" --lake {shlex.quote(lake)}'
    refresh = f"medallion run PIPELINE --full-refresh {schema}.{name}"
    if schema == _HISTORY_SCHEMA:
        other_way = ["Or give up the history that it holds:", drop]
    elif must_drop:
        advice = "Or, if a pipeline keeps it, rebuild it from the sources that remain, and then what streams from it:"
        other_way = [advice, drop, refresh]
    else:
        other_way = ["Or, if a pipeline keeps it, rebuild it with a full refresh:", refresh]
    message = f"{table} is damaged: {problem}.\n  Restore that from a backup. " + "\n    ".join(other_way)
    return DamagedTable(table, message)


def _stored_sizes(files: list[Location]) -> dict[Location, int | None]:
    by_folder = defaultdict(list)
    for file in files:
        by_folder[file.parent].append(file)
    sizes = {}
    for folder, members in by_folder.items():
        listed = folder.children() if len(members) > _LISTING_THRESHOLD else {}
        for file in members:
            sizes[file] = (listed.get(file.name) or file.info()).size
    return sizes
