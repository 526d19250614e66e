"""The file events of the continuous loop: which bronze tables have had a file renamed into their folder."""

import contextlib
import queue
import time
from collections.abc import Collection
from functools import partial

from medallion_assets.model.run import Run
from medallion_resources.sources.files.watching import FolderWatch, most_watches
from medallion_resources.storage.location import Location

_RENEW_SECONDS = 1.0


class FileEvents:
    """A watch on the folder of each of these tables that loads local files. `watches` has them by the table's name."""

    def __init__(self, run: Run, tables: Collection[str]) -> None:
        self._tables_with_events: queue.SimpleQueue[str] = queue.SimpleQueue()
        self.watches: dict[str, FolderWatch] = {}
        limit = most_watches()
        for name in tables:
            source = run.pipeline.nodes[name].file_source
            if source and Location.parse(source.path, source.base).local and len(self.watches) < limit:
                on_rename = partial(self._tables_with_events.put, name)
                self.watches[name] = FolderWatch(source, run.settle_seconds, on_rename)
        self._renew()

    def wait(self, seconds: float) -> set[str]:
        """Return the tables that have had an event since the last call. If none has, wait this long for one."""
        if time.monotonic() - self._renewed >= _RENEW_SECONDS:
            self._renew()
        tables = set()
        with contextlib.suppress(queue.Empty):
            tables.add(self._tables_with_events.get(timeout=max(0, seconds)))
            while True:
                tables.add(self._tables_with_events.get_nowait())
        return tables

    def close(self) -> None:
        for watch in self.watches.values():
            watch.close()

    def _renew(self) -> None:
        for watch in self.watches.values():
            watch.renew()
        self._renewed = time.monotonic()
