"""Keeping what has been worked out from data files, in memory and only for as long as the lake has those files.

A data file never changes, so an entry whose key names its files is never out of date. But an entry may have values that
are erased later. An erasure replaces files, so all of a table's entries go as soon as one of its files has gone.
"""

import hashlib
import threading
import time
import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from medallion_assets.service.browsing.stored import StoredTable, data_files
from medallion_resources.delta.lake import Lake
from medallion_resources.errors import STORAGE_ERRORS

# How often the lake is asked for removed files while nobody is browsing.
_WATCH_SECONDS = 5
_LEAST_ENTRY_BYTES = 4096


class _Shelf:
    """Arrow tables by key. Those that were used longest ago go first, and the newest stays whatever its size."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes, self.bytes = most_bytes, 0
        self._entries: OrderedDict[tuple[str, bytes], tuple[Any, int]] = OrderedDict()

    def get(self, key: tuple[str, bytes]) -> Any:
        if key not in self._entries:
            return None
        self._entries.move_to_end(key)
        return self._entries[key][0]

    def put(self, key: tuple[str, bytes], rows: Any) -> None:
        if key not in self._entries:
            size = max(rows.get_total_buffer_size(), _LEAST_ENTRY_BYTES)
            self._entries[key] = rows, size
            self.bytes += size
        while self.bytes > self._most_bytes and len(self._entries) > 1:
            self.bytes -= self._entries.popitem(last=False)[1][1]

    def forget(self, table: str) -> None:
        for key in [key for key in self._entries if key[0] == table]:
            self.bytes -= self._entries.pop(key)[1]


class Cache:
    """The figures and the rows that have been read from one lake. Threads may share it.

    Rows have a shelf of their own, so that paging through many does not push out the figures.
    """

    def __init__(self, lake: Lake) -> None:
        self._lake, self._lock = lake, threading.Lock()
        self._figures, self._rows = _Shelf(most_bytes=256 * 2**20), _Shelf(most_bytes=512 * 2**20)
        # For each table that has entries: the files that they may be made from, by the Delta table that has those.
        self._files: dict[str, dict[str, set[str]]] = {}
        self._watcher: threading.Thread | None = None

    @property
    def bytes(self) -> int:
        return self._figures.bytes + self._rows.bytes

    def figures(self, table: StoredTable, key: object, work_out: Callable[[], Any]) -> Any:
        """The Arrow table that `work_out` returns. The `repr` of `key` has to name all that it depends on."""
        return self._get(self._figures, table, key, work_out)

    def rows(self, table: StoredTable, key: object, read: Callable[[], Any]) -> Any:
        """Like `figures`, for the rows of a row group."""
        return self._get(self._rows, table, key, read)

    @property
    def tables(self) -> list[str]:
        """The tables that have entries."""
        with self._lock:
            return list(self._files)

    def forget_removed_files(self, table: str) -> None:
        """Drop all entries of a table if it has lost a file, or can no longer be read."""
        with self._lock:
            stores = {store: set(files) for store, files in self._files.get(table, {}).items()}
        if not all(self._still_has(store, files) for store, files in stores.items()):
            with self._lock:
                self._figures.forget(table)
                self._rows.forget(table)
                self._files.pop(table, None)

    def _still_has(self, store: str, files: set[str]) -> bool:
        try:
            return files <= data_files(self._lake.open(store))
        except STORAGE_ERRORS:
            return False

    def _get(self, shelf: _Shelf, table: StoredTable, key: object, work_out: Callable[[], Any]) -> Any:
        # A key may have a text that was searched for, so only its digest is kept.
        digest = table.node.name, hashlib.sha256(repr(key).encode()).digest()
        with self._lock:
            found = shelf.get(digest)
        if found is None:
            found = work_out()
            with self._lock:
                shelf.put(digest, found)
                known = self._files.setdefault(table.node.name, {})
                for store, files in table.files.items():
                    known.setdefault(store, set()).update(files)
                if self._watcher is None:
                    self._watcher = threading.Thread(target=_watch, args=[weakref.ref(self)], daemon=True)
                    self._watcher.start()
        return found


def _watch(reference: "weakref.ref[Cache]") -> None:
    """Notice another process's erasures for as long as the cache exists, also if nobody asks for a page."""
    while True:
        time.sleep(_WATCH_SECONDS)
        if (cache := reference()) is None:
            return
        for table in cache.tables:
            cache.forget_removed_files(table)
        del cache
