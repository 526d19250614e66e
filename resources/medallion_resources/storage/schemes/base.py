"""The interface that each kind of storage implements: a disk, S3, Azure and Google Cloud Storage."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self
from urllib.parse import quote

import obstore.exceptions
import obstore.store
from pyarrow import fs

from medallion_resources.errors import WrongSetting
from medallion_resources.storage.schemes import configs


@dataclass(frozen=True)
class Scheme(ABC):
    """A disk, a bucket or an account: how its addresses are spelled, and how each library reaches it.

    A `path` is a place as Arrow's file systems spell it: from the root of the disk, or from the bucket's name.
    """

    spellings: ClassVar[tuple[str, ...]]  # What users may type before `://`. We write the first.
    holds_tables: ClassVar[bool] = True  # Whether Delta tables may be here, and not only landing folders.
    connector: ClassVar[str | None] = None  # The Hadoop module that Spark needs.
    config_class: ClassVar[str]  # The name of dagster-deltalake's config for it.
    config_fields: ClassVar[tuple[str, ...]] = ()  # The fields of that config that every library here can be given.

    @classmethod
    def parse(cls, rest: str) -> tuple[Self, str]:
        """The scheme and the path of what follows `://` in an address."""
        return cls(), rest

    @property
    def place(self) -> str:
        """What one config applies to, as messages name it."""
        return f"{self.spellings[0]}://"

    @property
    def config(self) -> dict[str, str]:
        """The settings that the user has given for this place."""
        return configs.values_for(self.place)

    def check_config(self, settings: Mapping[str, object]) -> None:  # noqa: B027
        """Raise `WrongSetting` if these settings, which are all among `config_fields`, cannot work together."""

    @property
    def is_set_by_environment(self) -> bool:
        """Whether the environment alone says how to reach it. Sail takes its settings from nowhere else."""
        return True

    @property
    def shows_only_whole_files(self) -> bool:
        """Whether a file appears only once it is complete. On a disk and on Azure, a listed file may still grow."""
        return False

    def address(self, path: str) -> str:
        return f"{self.spellings[0]}://{path}"

    def url(self, path: str) -> str:
        """The address as Sail and obstore spell it."""
        return self.address(quote(path))

    def on_spark(self, path: str) -> str:
        """The address as Spark spells it."""
        return self.address(path)

    @abstractmethod
    def filesystem(self) -> Any: ...

    def info(self, path: str) -> Any:
        return self.filesystem().get_file_info(path)

    def listing(self, path: str, recursive: bool) -> list[Any]:
        return list(self.filesystem().get_file_info(fs.FileSelector(path, allow_not_found=True, recursive=recursive)))

    def write_at_once(self, path: str, data: bytes, mode: Literal["create", "overwrite"]) -> None:
        """Write a file atomically. In the mode `create`, raise `FileExistsError` if the file exists."""
        folder, _, name = path.rpartition("/")
        with self._store(folder) as store:
            store.put(name, data, mode=mode)

    def move(self, path: str, target: str) -> None:
        self.filesystem().move(path, target)

    def copy(self, path: str, target: str) -> None:
        """Copy a file that never changes. The copy may share its bytes with the original."""
        self.filesystem().copy_file(path, target)

    def delete(self, path: str) -> None:
        if self.info(path).type == fs.FileType.Directory:
            self.filesystem().delete_dir(path)
        else:
            self.filesystem().delete_file(path)

    def delta_options(self) -> dict[str, str]:
        """The storage options for delta-rs."""
        return {}

    def store_settings(self) -> dict[str, Any]:
        """The settings for obstore."""
        return {}

    def spark_settings(self) -> dict[str, str]:
        """Spark's start-up settings for this kind of storage. They hold no secrets, since `ps` shows them."""
        return {}

    def session_settings(self) -> dict[str, str]:
        """Hadoop's settings for this place alone. They are set on the running session, so they may hold credentials."""
        return {}

    def _require_all(self, settings: Mapping[str, object], *names: str) -> None:
        if missing := [name for name in names if name not in settings]:
            raise WrongSetting(f"The {self.config_class} for {self.place} also needs {missing[0]}=.")

    def _require_own(self, settings: Mapping[str, object], name: str, own: str) -> None:
        if isinstance(given := settings.get(name), str) and given != own:
            raise WrongSetting(f"The {self.config_class} for {self.place} has {name}={given!r}. Make the two agree.")

    @contextlib.contextmanager
    def _store(self, folder: str) -> Iterator[Any]:
        """obstore, for what Arrow's file systems cannot do. Its errors become those that Arrow would raise."""
        try:
            yield obstore.store.from_url(self.url(folder), **self.store_settings())
        except obstore.exceptions.AlreadyExistsError as error:
            raise FileExistsError(str(error)) from error
        except obstore.exceptions.BaseError as error:
            raise OSError(str(error).partition("\n")[0]) from error
