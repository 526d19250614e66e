"""Maps the paths that a pipeline names on Databricks, such as /Volumes/main/raw, to places that can be read here."""

import re
from collections.abc import Mapping
from pathlib import Path

from medallion_quality.errors import DefinitionError
from medallion_resources.errors import UnsupportedStorage, WrongSetting
from medallion_resources.storage.location import Location

_ON_DATABRICKS = re.compile(r"dbfs:|/(Volumes|dbfs|Workspace|FileStore|databricks-datasets)(/|$)")
_UP_TO_WILDCARD = re.compile(r"(/[^/*?\[{]*)*(?=/|$)")


class Paths:
    """A project's mapping of paths. A relative path starts at `base`.

    `mapped` has a folder or a URL for each prefix. With `{"/Volumes/main/raw": "landing"}`, the path
    /Volumes/main/raw/orders is read from landing/orders. The longest prefix that matches is used.
    """

    def __init__(self, base: Path, mapped: Mapping[str, str]) -> None:
        self.base = base
        self._mapped = {_without_dbfs(prefix).rstrip("/"): place for prefix, place in mapped.items()}

    def resolve(self, written: str) -> str:
        """Return the path to read for a path in the project's code.

        A mapped path inside `base` is returned relative to `base`, so that the project can be moved. A Databricks path
        that is not mapped is refused, unless it exists on this computer.
        """
        path = _without_dbfs(written)
        prefixes = [prefix for prefix in self._mapped if f"{path}/".startswith(f"{prefix}/")]
        if prefixes:
            prefix = max(prefixes, key=len)
            mapped = self._mapped[prefix].rstrip("/") + path.removeprefix(prefix)
            return mapped.removeprefix(f"{self.base}/")
        if _ON_DATABRICKS.match(written):
            folder = _UP_TO_WILDCARD.match(path)
            if not (folder and Path(folder[0]).exists()):
                raise DefinitionError(f"{written} is on Databricks, and not here. {_advice(written)}")
            return path
        try:
            Location.parse(written)
        except UnsupportedStorage as error:
            raise DefinitionError(f"{error} {_advice(written)}") from None
        except WrongSetting as error:
            raise DefinitionError(str(error)) from None
        return written

    def locate(self, written: str) -> Location:
        return Location.parse(self.resolve(written), str(self.base))


def _without_dbfs(path: str) -> str:
    """Spell dbfs:/a and /dbfs/a as /a, since all three are the same place."""
    return re.sub(r"^(dbfs:/*|/dbfs/)", "/", path)


def _advice(written: str) -> str:
    prefix = re.split(r"/[^/]*[*?\[{]", written)[0].rstrip("/")
    return f"Map it to a folder: --path {prefix}=./landing, or paths= in Python."
