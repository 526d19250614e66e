"""When a table's log gets its next checkpoint.

A checkpoint names every file of the table, and every file that was removed in the last week. Writing one after every
ten commits would make each commit of a busy table cost more than the one before. So large ones are further apart.
"""

from collections.abc import Mapping

from medallion_resources.delta.protocol.log import LAST_CHECKPOINT, LOG_FOLDER, read_actions
from medallion_resources.storage.location import Location

INTERVAL_PROPERTY = "delta.checkpointInterval"
# What our tables are created with. Opening a table replays its log since the last checkpoint.
USUAL_INTERVAL = 10
# On average, a commit pays for writing this many of a checkpoint's actions, which is about 2 kB.
_ACTIONS_PER_COMMIT = 32
_LONGEST_INTERVAL = 500


def is_checkpoint_due(table: Location, version: int, properties: Mapping[str, str]) -> bool:
    """Whether this new version is to get a checkpoint. A table that states an interval of its own gets exactly that."""
    interval = int(properties.get(INTERVAL_PROPERTY, USUAL_INTERVAL))
    if (version + 1) % interval:  # As in delta-rs, it is versions 9, 19, 29 and so on for an interval of 10.
        return False
    match read_actions(table / LOG_FOLDER / LAST_CHECKPOINT):
        case [{"version": int(last_version), "size": int(actions)}] if interval == USUAL_INTERVAL:
            return version - last_version >= min(actions // _ACTIONS_PER_COMMIT, _LONGEST_INTERVAL)
    return True
