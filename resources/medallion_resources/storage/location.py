"""A file or folder on a local disk or on an object store."""

import contextlib
import errno
import fcntl
import os
from dataclasses import dataclass
from typing import Any, Self

from pyarrow import fs

from medallion_resources.storage import schemes


@dataclass(frozen=True)
class Location:
    """An absolute local path or an object store's address. It holds no credentials, so it is safe to log."""

    address: str

    @classmethod
    def parse(cls, text: str, base: str = ".") -> Self:
        """Resolve what a user typed. A relative path starts at `base`."""
        prefix, separator, rest = text.partition("://")
        if not separator or prefix == "file":
            return cls(os.path.abspath(os.path.join(base, os.path.expanduser(rest if separator else text))))
        scheme, path = schemes.split(text)
        return cls(scheme.address(path.rstrip("/")))

    def __str__(self) -> str:
        return self.address

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.address.rstrip('/')}/{name}")

    @property
    def local(self) -> bool:
        return self.address.startswith("/")

    @property
    def name(self) -> str:
        return self.address.rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        return Location(self.address.rpartition("/")[0] or "/")

    @property
    def path(self) -> str:
        """The address as Arrow's file system spells it."""
        return schemes.split(self.address)[1]

    @property
    def url(self) -> str:
        """The address as a percent-encoded URL, also for a local path. Sail and obstore take it in this form."""
        return self.scheme.url(self.path)

    @property
    def filesystem(self) -> Any:
        return self.scheme.filesystem()

    @property
    def scheme(self) -> schemes.Scheme:
        return schemes.split(self.address)[0]

    def info(self) -> Any:
        return self.scheme.info(self.path)

    def exists(self) -> bool:
        return bool(self.info().type != fs.FileType.NotFound)

    def children(self, recursive: bool = False) -> dict[str, Any]:
        """Arrow's `FileInfo` for what is in this folder, by relative path. A missing folder is empty."""
        path = self.path
        return {info.path[len(path) :].lstrip("/"): info for info in self.scheme.listing(path, recursive)}

    def open(self) -> Any:
        return self.filesystem.open_input_file(self.path)

    def read(self) -> bytes:
        """Raises `FileNotFoundError` also if the file goes after it was opened, as an object can between requests."""
        with self.open() as stream:
            try:
                return bytes(stream.read())
            except OSError as error:
                if self.exists():
                    raise
                raise FileNotFoundError(f"{self} was removed while it was read") from error

    def create(self) -> Any:
        """Open the file for writing, in place of any that is there. Missing folders are made."""
        self.parent.make_folder()
        return self.filesystem.open_output_stream(self.path, compression=None)

    def write(self, data: bytes) -> None:
        with self.create() as stream:
            stream.write(data)

    def write_new(self, data: bytes) -> None:
        """Write the whole file at once, or raise `FileExistsError`. It is not synced to disk."""
        self.scheme.write_at_once(self.path, data, "create")

    def replace(self, data: bytes) -> None:
        """Write the whole file at once, so that a reader or a crash finds the old content or the new."""
        self.scheme.write_at_once(self.path, data, "overwrite")
        self.sync()

    def move(self, target: "Location") -> None:
        target.parent.make_folder()
        self.scheme.move(self.path, target.path)

    def copy(self, target: "Location") -> None:
        """Copy a file that never changes. The copy appears at once, and may share its bytes with the original."""
        target.parent.make_folder()
        try:
            self.scheme.copy(self.path, target.path)
        except OSError as error:
            if self.exists():
                raise
            raise FileNotFoundError(f"{self} was removed before it was copied") from error

    def delete(self) -> None:
        """Remove the file or folder, if it is there."""
        with contextlib.suppress(FileNotFoundError):
            self.scheme.delete(self.path)

    def sync(self) -> None:
        """Wait until a local file's content, or a local folder's list of names, is on the disk."""
        if not self.local:
            return
        descriptor = os.open(self.address, os.O_RDONLY)
        try:
            _flush_to_drive(descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.EROFS):  # Not every file system can.
                raise
        finally:
            os.close(descriptor)

    def make_folder(self) -> None:
        if self.local:
            os.makedirs(self.address, exist_ok=True)


def _flush_to_drive(descriptor: int) -> None:
    """On macOS, `fsync` leaves the data in the drive's own cache, where a power cut loses it. F_FULLFSYNC does not."""
    if hasattr(fcntl, "F_FULLFSYNC"):
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOTTY):  # Such as on a network share.
                raise
    os.fsync(descriptor)
