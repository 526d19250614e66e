"""How often the continuous loop looks for a table's work, when nothing tells it of any."""

from collections.abc import Collection
from typing import Self

from medallion_assets.model.kinds import Loaded
from medallion_assets.model.node import Node
from medallion_assets.model.run import Run
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.storage.location import Location

# The shortest and the longest pause in seconds, for a table whose data comes from outside the loop.
_SOURCE_ON_DISK = (0.1, 1.0)
_SOURCE_IN_OBJECT_STORE = (0.5, 10.0)
# Any other table is looked at whenever an input has been tried. Polling only finds what other processes have done.
_INNER_ON_DISK = (3.0, 3.0)
_INNER_IN_OBJECT_STORE = (30.0, 60.0)
# The pause is this part of the time for which a table has been quiet.
_PART_OF_QUIET_TIME = 0.1
# All tables' looks together take about this part of one core, unless that needs a pause of more than a minute.
_PART_OF_A_CORE = 0.02
_LONGEST_PAUSE_FOR_COST = 60


class Polling:
    """The pauses between the looks at one table. They grow while the table is quiet, and if a look is costly."""

    def __init__(self, shortest_pause: float, longest_pause: float, table_count: int) -> None:
        self.shortest_pause = shortest_pause
        self._longest_pause = longest_pause
        self._table_count = table_count
        self._last_cost = 0.0

    @classmethod
    def of(cls, run: Run, node: Node, tables: Collection[str]) -> Self:
        """The polling of one of the `tables` that the loop follows."""
        kind, places = node.table.kind, [run.lake.root, *run.lake.view.catalog_places.values()]
        if isinstance(kind, Loaded) and isinstance(kind.source, FileSettings):
            places.append(Location.parse(kind.source.path, kind.source.base))
        is_on_disk = all(place.local for place in places)
        if isinstance(kind, Loaded) or any(parent not in tables for parent in run.pipeline.parents(node.name)):
            pauses = _SOURCE_ON_DISK if is_on_disk else _SOURCE_IN_OBJECT_STORE
        else:
            pauses = _INNER_ON_DISK if is_on_disk else _INNER_IN_OBJECT_STORE
        return cls(*pauses, len(tables))

    def pause(self, quiet_seconds: float, cpu_seconds: float) -> float:
        """The seconds until the next look, after a look that took `cpu_seconds`."""
        # One slow look says little: it may have opened a log, or hashed a file.
        cost, self._last_cost = min(cpu_seconds, self._last_cost), cpu_seconds
        for_cost = min(cost * self._table_count / _PART_OF_A_CORE, _LONGEST_PAUSE_FOR_COST)
        for_quiet = min(quiet_seconds * _PART_OF_QUIET_TIME, self._longest_pause)
        return max(self.shortest_pause, for_quiet, for_cost)
