"""Compressed (*packed*) files: gzip, bzip2 and Zstandard streams, and the members of zip archives."""

import bz2
import functools
import gzip
import hashlib
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from typing import IO, Any

import pyarrow as pa

from medallion_resources.errors import UnreadableFile
from medallion_resources.storage.location import Location

# A file may unpack to this many bytes, plus so many times its packed size.
FREE_BYTES = 256 * 2**20
MAX_RATIO = 500

READ_ERRORS = (OSError, EOFError, zlib.error, zipfile.BadZipFile, pa.ArrowException)

_UNPACKERS: dict[str, Callable[[Any], Any]] = {
    "gz": gzip.open,
    "gzip": gzip.open,
    "bz2": bz2.open,
    "zst": lambda stream: pa.CompressedInputStream(stream, "zstd"),
    "zstd": lambda stream: pa.CompressedInputStream(stream, "zstd"),
}


def is_packed(name: str) -> bool:
    return _suffix(name) in _UNPACKERS


def is_zip(name: str) -> bool:
    return _suffix(name) == "zip"


def unpacked(name: str, packed: IO[bytes]) -> IO[bytes]:
    stream: IO[bytes] = _UNPACKERS[_suffix(name)](packed)
    return stream


def unpacked_digest(name: str, packed: IO[bytes]) -> str:
    """Return a hash of what a compressed file unpacks to. Raises `UnreadableFile` if that is past the size limit."""
    content, digest, size = unpacked(name, packed), hashlib.sha256(), 0
    while block := content.read(2**22):
        digest.update(block)
        size += len(block)
        limit_expansion(size, packed.tell())
    return digest.hexdigest()[:32]


def limit_expansion(unpacked_size: int, packed_size: int) -> None:
    """Refuse a file that unpacks to far more than its size, as a zip bomb does."""
    if unpacked_size > FREE_BYTES + MAX_RATIO * packed_size:
        raise UnreadableFile(
            f"it unpacks past the limit of {FREE_BYTES >> 20} MiB plus {MAX_RATIO} times its size. "
            "If it is sound, land it unpacked"
        )


@functools.lru_cache(maxsize=4)
def open_zip(location: Location, stamp: str) -> zipfile.ZipFile:
    """Open a zip archive, and keep it open, since each opening reads the list of all its members.

    `stamp` changes when the file does, and is only there as a part of the cache's key.
    """
    return zipfile.ZipFile(location.address if location.local else location.open())


def copied_out(member: IO[bytes]) -> IO[bytes]:
    """A temporary file with the same content, which goes away when it is closed."""
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    shutil.copyfileobj(member, copy)
    copy.seek(0)
    return copy


def _suffix(name: str) -> str:
    return name.lower().rpartition(".")[2]
