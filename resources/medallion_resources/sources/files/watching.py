"""Watching landing folders for files that are renamed into place, so that those can be loaded at once.

A watch only saves time. Files are always found by listing, and one whose rename was missed settles like any other. That
happens on a network file system, in an object store, outside Linux, and when the system has no watches left.
"""

import contextlib
import itertools
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from watchdog.events import DirCreatedEvent, FileClosedEvent, FileMovedEvent, FileSystemEvent, FileSystemEventHandler
from watchdog.observers.api import BaseObserver

from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.files.listing import LandedFile, landed_at, root_of
from medallion_resources.sources.files.settling import looks_finished
from medallion_resources.storage.location import Location

# Watchdog needs to hear of new folders, so that it can watch those too.
_EVENTS: list[type[FileSystemEvent]] = [FileMovedEvent, FileClosedEvent, DirCreatedEvent]
# Each folder takes one of the user's watches, which other programs need as well. A larger tree is only listed.
_MOST_FOLDERS = 4000


def most_watches() -> int:
    """How many sources one process may watch. Each takes an inotify instance, and half are left to other programs."""
    try:
        return int(Path("/proc/sys/fs/inotify/max_user_instances").read_text(encoding="ascii")) // 2
    except OSError:  # The system has no inotify.
        return 0


class _Rename(NamedTuple):
    # The file's stamp just after the rename, and the time of `time.monotonic` then.
    stamp: str
    seen_at: float


class FolderWatch(FileSystemEventHandler):
    """A watch on the local folder of a source. `file in watch` says whether the file is known to be complete.

    That is so if the file itself was renamed into the folder or within it, has not been touched since, and looks
    finished. The files of a folder that is moved in as a whole do not count: they may still be being written.

    `on_rename` is called in another thread. A rename is forgotten after `settle_seconds`, when it no longer matters.
    """

    def __init__(self, source: FileSettings, settle_seconds: float, on_rename: Callable[[], None]) -> None:
        self._source = source
        self._settle_seconds = settle_seconds
        self._on_rename = on_rename
        self._observer: BaseObserver | None = None
        # The inode of the folder that was last tried, whether or not it could be watched.
        self._inode: int | None = None
        self._renames: dict[str, _Rename] = {}
        self._lock = threading.Lock()

    def renew(self) -> None:
        """Start watching, if the folder has come to exist or has been replaced. Call this from time to time."""
        with contextlib.suppress(OSError):  # The folder is missing, or the system has no watches left.
            root = root_of(self._source)
            is_one_file = root.info().is_file
            folder = root.parent.address if is_one_file else root.address
            inode = os.stat(folder).st_ino
            has_ended = self._observer and not all(each.is_alive() for each in self._observer.emitters)
            if inode != self._inode or has_ended:
                self.close()
                self._inode = inode
                self._start(folder, recursive=not is_one_file)

    def close(self) -> None:
        if self._observer:
            self._observer.stop()
            self._observer.join()
            self._observer = None

    def __contains__(self, file: object) -> bool:
        if not isinstance(file, LandedFile):
            return False
        with self._lock:
            rename = self._renames.get(file.location.address)
        return rename is not None and rename.stamp == file.stamp and looks_finished(file, self._source.is_text)

    def on_moved(self, event: FileSystemEvent) -> None:
        path = os.fsdecode(event.dest_path)
        if event.is_synthetic or not path:  # The file's folder was moved, or the file has left.
            return
        try:
            stamp = landed_at(Location(path)).stamp
        except OSError:  # It has been moved on already.
            return
        now = time.monotonic()
        with self._lock:
            self._renames.pop(path, None)  # The dictionary stays in order of time.
            self._renames[path] = _Rename(stamp, now)
            while now - self._renames[oldest := next(iter(self._renames))].seen_at > self._settle_seconds:
                del self._renames[oldest]
        self._on_rename()

    def on_closed(self, event: FileSystemEvent) -> None:
        """A program has had the file open for writing since its rename. So the rename did not mean that it was done."""
        with self._lock:
            self._renames.pop(os.fsdecode(event.src_path), None)

    def _start(self, folder: str, recursive: bool) -> None:
        from watchdog.observers.inotify import InotifyObserver  # It can be imported only on Linux.

        if recursive and next(itertools.islice(os.walk(folder), _MOST_FOLDERS, None), None):
            return
        # Without full events, a file that is renamed in from outside would look like one that has just been created.
        observer = InotifyObserver(generate_full_events=True)
        observer.schedule(self, folder, recursive=recursive, event_filter=_EVENTS)
        observer.start()
        self._observer = observer
