"""The global `dbutils` of a Lakeflow file. Only `dbutils.widgets` and `dbutils.fs.ls` are supported."""

from typing import Any, NamedTuple, NoReturn

from medallion_assets.frontends.lakeflow.project.paths import Paths
from medallion_assets.frontends.lakeflow.python.call import DriverOnly, current_call
from medallion_assets.frontends.lakeflow.python.session import Conf
from medallion_quality.errors import DefinitionError


class FileInfo(NamedTuple):
    """One entry that `dbutils.fs.ls` returns. If the entry is a folder, its path and its name end in a slash."""

    path: str
    name: str
    size: int
    modificationTime: int

    def isDir(self) -> bool:
        return self.name.endswith("/")

    def isFile(self) -> bool:
        return not self.isDir()


class Part(DriverOnly):
    """`dbutils` or one of its attributes, known by its dotted name.

    Any attribute that is not implemented is another `Part`. Calling that raises an error with the full name, such as
    "dbutils.secrets.get is not supported".
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> "Part":
        if name.startswith("_"):
            raise AttributeError(name)
        return Part(f"{self._name}.{name}")

    def __call__(self, *_: object, **__: object) -> NoReturn:
        raise DefinitionError(f"{self._name} is not supported. There are dbutils.widgets and dbutils.fs.ls.")


class Widgets(Part):
    """`dbutils.widgets`. A widget's value is the pipeline's parameter of that name, or else its default."""

    def get(self, name: str) -> Any:
        return Conf().get(name)

    def getArgument(self, name: str, defaultValue: str | None = None) -> Any:
        return Conf().get(name, defaultValue)

    def getAll(self) -> dict[str, str]:
        return {name: self.get(name) for name in current_call().configuration.values}

    def text(self, name: str, defaultValue: str, *_: object, **__: object) -> None:
        if name not in current_call().configuration.values:
            Conf().set(name, defaultValue)

    dropdown = combobox = multiselect = text


class Files(Part):
    """`dbutils.fs`."""

    def __init__(self, paths: Paths) -> None:
        super().__init__("dbutils.fs")
        self._paths = paths

    def ls(self, dir: str) -> list[FileInfo]:
        """List a folder. The paths start with `dir` as it was written, so that they can be passed to a read."""
        location = self._paths.locate(dir)
        written = dir.rstrip("/")
        if not location.exists():
            raise FileNotFoundError(f"There is no {location}.")
        if (info := location.info()).is_file:
            entries = [FileInfo(written, location.name, info.size, info.mtime_ns // 10**6)]
        else:
            entries = []
            for name, info in sorted(location.children().items()):
                shown = name if info.is_file else f"{name}/"
                entries.append(FileInfo(f"{written}/{shown}", shown, info.size or 0, (info.mtime_ns or 0) // 10**6))
        current_call().used += [entry.path for entry in entries]
        return entries


class Dbutils(Part):
    def __init__(self, paths: Paths) -> None:
        super().__init__("dbutils")
        self.widgets = Widgets("dbutils.widgets")
        self.fs = Files(paths)
