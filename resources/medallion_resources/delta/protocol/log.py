"""The files of a table's Delta log, and finding the damaged one among them.

An *entry* is the JSON file of one commit. A *checkpoint* is a Parquet file that sums up all entries up to a version.
"""

import json
import re
from typing import Any

from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.errors import UnreadableParquet
from medallion_resources.storage.location import Location

LOG_FOLDER = "_delta_log"
LAST_CHECKPOINT = "_last_checkpoint"
# The id of the Delta application transaction that each update of a pipeline commits. Its version is the update's id.
APPLICATION = "medallion"


def entry_location(table: Location, version: int) -> Location:
    return table / LOG_FOLDER / f"{version:020}.json"


def checkpoint_location(table: Location, version: int) -> Location:
    return table / LOG_FOLDER / f"{version:020}.checkpoint.parquet"


def locate_logged(table: Location, path: str) -> Location:
    """The data file that the log names by `path`, which has been decoded.

    Most paths start at the table's folder. A shallow clone's are absolute, and Hadoop spells those as `file:/data/…`.
    """
    if local := re.fullmatch(r"file:(?://(?:localhost)?)?(/.*)", path, re.DOTALL):
        return Location.parse(local[1])
    if re.match(r"\w+://", path) or (path.startswith("/") and table.local):
        return Location.parse(path)
    return table / path


def read_actions(entry: Location) -> list[dict[str, Any]] | None:
    """The actions of a log entry, or None if it is missing, empty or torn."""
    try:
        actions = [json.loads(line) for line in entry.read().splitlines() if line.strip()]
    except (FileNotFoundError, ValueError):
        return None
    return actions if actions and all(isinstance(action, dict) for action in actions) else None


def commit_details(table: Location, key: str) -> list[str]:
    """What the table's commits say under this key of their `commitInfo`, oldest first, as far as the log goes back."""
    folder = table / LOG_FOLDER
    entries = [folder / name for name in sorted(folder.children()) if re.fullmatch(r"\d{20}\.json", name)]
    infos = (action.get("commitInfo", {}) for entry in entries for action in read_actions(entry) or ())
    return [info[key] for info in infos if key in info]


def empty_entry(table: Location, version: int) -> Location | None:
    """Find an entry of 0 bytes since the last checkpoint. delta-rs would take it for a commit that did nothing."""
    for earlier in range(version, -1, -1):
        size = entry_location(table, earlier).info().size
        if size is None or checkpoint_location(table, earlier).exists():
            return None
        if size == 0:
            return entry_location(table, earlier)
    return None


def damaged_file(table: Location) -> Location | None:
    """The newest file that opening the table needs and that is missing or unreadable, if there is one."""
    folder = table / LOG_FOLDER
    names = sorted(folder.children())
    versions = [int(name[:20]) for name in names if re.match(r"\d{20}\.(json|checkpoint\..*parquet)$", name)]
    for version in range(max(versions, default=-1), -1, -1):
        if parts := [folder / name for name in names if re.match(rf"{version:020}\.checkpoint\..*parquet$", name)]:
            if part := next((part for part in parts if not _is_parquet(part)), None):
                return part
            break
        if read_actions(entry_location(table, version)) is None:
            return entry_location(table, version)
    if LAST_CHECKPOINT not in names:
        return None
    hint = read_actions(folder / LAST_CHECKPOINT)
    named = hint[0].get("version") if hint else None
    if not isinstance(named, int):
        return folder / LAST_CHECKPOINT
    is_there = any(name.startswith(f"{named:020}.checkpoint.") for name in names)
    return None if is_there else checkpoint_location(table, named)


def _is_parquet(file: Location) -> bool:
    try:
        StagedFile.at(file)
    except UnreadableParquet:
        return False
    return True
