"""What a kind of storage has to say of itself."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self
from urllib.parse import quote

import obstore.exceptions
import obstore.store
from pyarrow import fs


@dataclass(frozen=True)
class Scheme(ABC):
    """One kind of storage: how its addresses are spelled, and how each library reaches it.

    A `path` is a place as Arrow's file systems spell it: from the root of the disk, or from the bucket's name.
    """

    spellings: ClassVar[tuple[str, ...]]  # What users may type before `://`. We write the first.
    holds_tables: ClassVar[bool] = True  # Whether Delta tables may be here, and not only landing folders.
    connector: ClassVar[str | None] = None  # The Hadoop module that Spark needs.

    @classmethod
    def parse(cls, rest: str) -> tuple[Self, str]:
        """The scheme and the path of what follows `://` in an address."""
        return cls(), rest

    def address(self, path: str) -> str:
        return f"{self.spellings[0]}://{path}"

    def url(self, path: str) -> str:
        """For Sail and obstore."""
        return self.address(quote(path))

    def on_spark(self, path: str) -> str:
        return self.address(path)

    @abstractmethod
    def filesystem(self) -> Any: ...

    def info(self, path: str) -> Any:
        return self.filesystem().get_file_info(path)

    def listing(self, path: str, recursive: bool) -> list[Any]:
        return list(self.filesystem().get_file_info(fs.FileSelector(path, allow_not_found=True, recursive=recursive)))

    def write_at_once(self, path: str, data: bytes, mode: Literal["create", "overwrite"]) -> None:
        folder, _, name = path.rpartition("/")
        with self._store(folder) as store:
            store.put(name, data, mode=mode)

    def move(self, path: str, target: str) -> None:
        self.filesystem().move(path, target)

    def copy(self, path: str, target: str) -> None:
        """For a file that never changes."""
        self.filesystem().copy_file(path, target)

    def delete(self, path: str) -> None:
        if self.info(path).type == fs.FileType.Directory:
            self.filesystem().delete_dir(path)
        else:
            self.filesystem().delete_file(path)

    def delta_options(self) -> dict[str, str]:
        """For delta-rs."""
        return {}

    def store_settings(self) -> dict[str, Any]:
        """For obstore."""
        return {}

    def spark_settings(self) -> dict[str, str]:
        """They show in the list of processes, so they hold no credentials."""
        return {}

    @contextlib.contextmanager
    def _store(self, folder: str) -> Iterator[Any]:
        """obstore, for what Arrow's file systems cannot do. Its errors become those that Arrow would raise."""
        try:
            yield obstore.store.from_url(self.url(folder), **self.store_settings())
        except obstore.exceptions.AlreadyExistsError as error:
            raise FileExistsError(str(error)) from error
        except obstore.exceptions.BaseError as error:
            raise OSError(str(error).partition("\n")[0]) from error
