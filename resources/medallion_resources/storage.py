"""A file or folder on a local disk or on S3."""

import contextlib
import errno
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import quote

import obstore.exceptions
import obstore.store
from pyarrow import fs

from medallion_resources import s3
from medallion_resources.errors import WrongSetting


@dataclass(frozen=True)
class Scheme:
    """One kind of storage: what users may call it, what each engine does, and how each library reaches it.

    `connector` is the Hadoop module that Spark needs for it.
    """

    spellings: tuple[str, ...]
    on_spark: str
    on_sail: str
    filesystem: Callable[[], Any]
    store_settings: Callable[[], dict[str, Any]] = dict
    delta_options: Callable[[], dict[str, str]] = dict
    spark_settings: Callable[[], dict[str, str]] = dict
    connector: str | None = None


# By what a location's address starts with. A local path starts with nothing.
SCHEMES = {
    "": Scheme(("file",), on_spark="file://", on_sail="file://", filesystem=fs.LocalFileSystem),
    "s3://": Scheme(
        ("s3", "s3a"),
        on_spark="s3a://",
        on_sail="s3://",
        filesystem=s3.filesystem,
        store_settings=s3.store_settings,
        delta_options=s3.delta_options,
        spark_settings=s3.spark_settings,
        connector="hadoop-aws",
    ),
}


@dataclass(frozen=True)
class Location:
    """An absolute local path or an `s3://` address. It holds no credentials, so it is safe to log and to pickle."""

    address: str

    @classmethod
    def parse(cls, text: str, base: str = ".") -> Self:
        """Resolve what a user typed. A relative path starts at `base`."""
        typed, separator, rest = text.partition("://")
        prefix = next((prefix for prefix, scheme in SCHEMES.items() if typed in scheme.spellings), None)
        if not separator or prefix == "":
            return cls(os.path.abspath(os.path.join(base, os.path.expanduser(rest if separator else text))))
        if prefix is None:
            others = " or ".join(filter(None, SCHEMES))
            raise WrongSetting(f"{typed}:// storage is not supported. Use a local path or {others}.")
        bucket = rest.partition("/")[0]
        if "@" in bucket or (":" in bucket and "@" in rest):
            raise WrongSetting("An S3 address must not hold credentials. Set AWS_ACCESS_KEY_ID and its secret instead.")
        return cls(prefix + rest.rstrip("/"))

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
        return self.address if self.local else self.address.partition("://")[2]

    @property
    def url(self) -> str:
        return (self.address.removesuffix(self.path) or "file://") + quote(self.path)

    @property
    def filesystem(self) -> Any:
        return self.scheme.filesystem()

    @property
    def scheme(self) -> Scheme:
        return SCHEMES[self.address.removesuffix(self.path)]

    def info(self) -> Any:
        return self.filesystem.get_file_info(self.path)

    def exists(self) -> bool:
        return bool(self.info().type != fs.FileType.NotFound)

    def children(self, recursive: bool = False) -> dict[str, Any]:
        """Arrow's `FileInfo` for what is in this folder, by relative path. A missing folder is empty."""
        found = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True, recursive=recursive))
        return {info.path[len(self.path) :].lstrip("/"): info for info in found}

    def open(self) -> Any:
        return self.filesystem.open_input_file(self.path)

    def read(self) -> bytes:
        """Raises `FileNotFoundError` also if the file goes after it was opened, which on S3 is another request."""
        with self.open() as stream:
            try:
                return bytes(stream.read())
            except OSError as error:
                if self.exists():
                    raise
                raise FileNotFoundError(f"{self} was removed while it was read") from error

    def create(self) -> Any:
        self.parent.make_folder()
        return self.filesystem.open_output_stream(self.path, compression=None)

    def write(self, data: bytes) -> None:
        with self.create() as stream:
            stream.write(data)

    def write_new(self, data: bytes) -> None:
        """Write the whole file at once, or raise `FileExistsError`. Arrow's file systems cannot."""
        store = obstore.store.from_url(self.parent.url, **self.scheme.store_settings())
        try:
            store.put(self.name, data, mode="create")
        except obstore.exceptions.AlreadyExistsError as error:
            raise FileExistsError(str(self)) from error

    def move(self, target: "Location") -> None:
        target.parent.make_folder()
        self.filesystem.move(self.path, target.path)

    def delete(self) -> None:
        """Remove the file or folder, if it is there."""
        with contextlib.suppress(FileNotFoundError):
            if self.info().type == fs.FileType.Directory:
                self.filesystem.delete_dir(self.path)
            else:
                self.filesystem.delete_file(self.path)

    def sync(self) -> None:
        """Wait until a local file's content, or a local folder's list of names, is on the disk."""
        if not self.local:
            return
        descriptor = os.open(self.address, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.EROFS):  # Not every file system can.
                raise
        finally:
            os.close(descriptor)

    def make_folder(self) -> None:
        if self.local:
            os.makedirs(self.address, exist_ok=True)
