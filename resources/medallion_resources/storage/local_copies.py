"""Temporary files on this machine, through which Sail reads and writes what it cannot reach or read as it is."""

import atexit
import contextlib
import functools
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field

from medallion_resources.storage.location import Location

_BLOCK_BYTES = 8 * 2**20


@dataclass
class _Copies:
    """Local files and folders that are removed together."""

    places: list[Location] = field(default_factory=list)
    # The copy of each downloaded file, by the file, its size and the time of its last change.
    downloads: dict[tuple[Location, int | None, int | None], Location] = field(default_factory=dict)


_of_process = _Copies()
_of_block: ContextVar[_Copies] = ContextVar("copies", default=_of_process)


@contextlib.contextmanager
def removed_afterwards() -> Iterator[None]:
    """Remove the copies that this thread makes within the block when it ends. Others stay until the process ends."""
    copies = _Copies()
    token = _of_block.set(copies)
    try:
        yield
    finally:
        _of_block.reset(token)
        for place in copies.places:
            with contextlib.suppress(OSError):
                place.delete()


def unused_location(suffix: str = "") -> Location:
    """A place for a temporary file or folder."""
    place = _folder() / f"{uuid.uuid4().hex}{suffix}"
    _of_block.get().places.append(place)
    return place


def downloaded(file: Location) -> Location:
    """A copy of a Parquet file. It is used again until it is removed, or the file changes."""
    info, downloads = file.info(), _of_block.get().downloads
    key = (file, info.size, info.mtime_ns)
    if key not in downloads:
        copy = unused_location(".parquet")
        transfer(file, copy)
        downloads[key] = copy
    return downloads[key]


def transfer(file: Location, target: Location) -> None:
    """Copy a file from one kind of storage to another."""
    with file.open() as source, target.create() as stream:
        shutil.copyfileobj(source, stream, _BLOCK_BYTES)


@functools.cache
def _folder() -> Location:
    folder = tempfile.mkdtemp(prefix="medallion-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Location(folder)
