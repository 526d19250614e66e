"""Temporary files on this machine, through which Sail reads and writes what it cannot reach or read as it is."""

import atexit
import functools
import shutil
import tempfile
import uuid

from medallion_resources.storage.location import Location

_BLOCK_BYTES = 8 * 2**20


def unused_location(suffix: str = "") -> Location:
    """A place for a file or a folder, which is removed when the process ends."""
    return _folder() / f"{uuid.uuid4().hex}{suffix}"


def downloaded(file: Location) -> Location:
    """A copy of a Parquet file. It is made once for as long as the file does not change."""
    info = file.info()
    return _download(file, info.size, info.mtime_ns)


def transfer(file: Location, target: Location) -> None:
    """Copy a file from one kind of storage to another."""
    with file.open() as source, target.create() as stream:
        shutil.copyfileobj(source, stream, _BLOCK_BYTES)


@functools.cache
def _download(file: Location, *_stamp: int | None) -> Location:
    copy = unused_location(".parquet")
    transfer(file, copy)
    return copy


@functools.cache
def _folder() -> Location:
    folder = tempfile.mkdtemp(prefix="medallion-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Location(folder)
