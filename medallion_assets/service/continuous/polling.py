"""How often the continuous loop looks for a table's work, when nothing tells it of any."""

from collections.abc import Collection
from typing import NamedTuple

from medallion_assets.model.node import Node
from medallion_assets.model.run import Run
from medallion_resources.storage.location import Location


class Pace(NamedTuple):
    """The shortest and the longest pause between two looks at a table, in seconds."""

    shortest: float
    longest: float


# An *entry* table gets its data from outside the loop: from a source, or from a table that something else updates.
_ENTRY_ON_DISK = Pace(0.1, 1)
_ENTRY_IN_OBJECT_STORE = Pace(0.5, 10)
# An *inner* table is looked at whenever an input has been tried. Polling only finds what other processes have done.
_INNER_ON_DISK = Pace(3, 3)
_INNER_IN_OBJECT_STORE = Pace(30, 60)
# Within its pace, the pause is this part of the time for which a table has been quiet.
_PART_OF_QUIET_TIME = 0.1
# The looks at all entry tables take at most this part of one core, and so do those at all inner tables.
_PART_OF_A_CORE = 0.02
_LONGEST_PAUSE_FOR_COST = 60


class Polling:
    """The pauses between the looks at one table. They grow while the table is quiet, and if a look is costly."""

    def __init__(self, pace: Pace, part_of_a_core: float) -> None:
        self.pace = pace
        self._part_of_a_core = part_of_a_core
        self._last_cost = 0.0

    def pause(self, quiet_seconds: float, cpu_seconds: float) -> float:
        """The seconds until the next look, after a look that took `cpu_seconds`."""
        # One slow look says little: it may have opened a log, or hashed a file.
        cost, self._last_cost = min(cpu_seconds, self._last_cost), cpu_seconds
        for_cost = min(cost / self._part_of_a_core, _LONGEST_PAUSE_FOR_COST)
        for_quiet = min(quiet_seconds * _PART_OF_QUIET_TIME, self.pace.longest)
        return max(self.pace.shortest, for_quiet, for_cost)


def pollings(run: Run, tables: Collection[str]) -> dict[str, Polling]:
    """The polling of each of the tables that the loop follows."""
    pipeline = run.pipeline
    entries = {name for name in tables if name in pipeline.bronze or not set(pipeline.parents(name)) <= set(tables)}
    found = {}
    for name in tables:
        is_on_disk = all(place.local for place in _places_looked_at(run, pipeline.nodes[name]))
        if name in entries:
            pace, sharing = _ENTRY_ON_DISK if is_on_disk else _ENTRY_IN_OBJECT_STORE, len(entries)
        else:
            pace, sharing = _INNER_ON_DISK if is_on_disk else _INNER_IN_OBJECT_STORE, len(tables) - len(entries)
        found[name] = Polling(pace, _PART_OF_A_CORE / sharing)
    return found


def _places_looked_at(run: Run, node: Node) -> list[Location]:
    view = run.lake.view
    places = [run.lake.root, *view.catalog_places.values()]
    places += [view.elsewhere[name].table for name in node.inputs if name in view.elsewhere]
    if source := node.file_source:
        places.append(Location.parse(source.path, source.base))
    return places
