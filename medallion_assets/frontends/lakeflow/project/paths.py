"""The paths that a pipeline names, and the places here that stand for them."""

import re
from collections.abc import Mapping
from pathlib import Path

from medallion_quality.errors import DefinitionError
from medallion_resources.errors import WrongSetting
from medallion_resources.storage.location import Location

_ON_DATABRICKS = re.compile(r"dbfs:|/(Volumes|dbfs|Workspace|FileStore|databricks-datasets)(/|$)")
_UP_TO_WILDCARD = re.compile(r"(/[^/*?\[{]*)*(?=/|$)")


class Paths:
    """`mapped` has a place for each prefix. A relative path starts at `base`."""

    def __init__(self, base: Path, mapped: Mapping[str, str]) -> None:
        self.base = base
        self._mapped = {_plain(prefix).rstrip("/"): place for prefix, place in mapped.items()}

    def resolve(self, written: str) -> str:
        """The path to read. One within `base` is given from there, so that the project can be moved."""
        path = _plain(written)
        prefixes = [prefix for prefix in self._mapped if f"{path}/".startswith(f"{prefix}/")]
        if prefixes:
            prefix = max(prefixes, key=len)
            return (self._mapped[prefix].rstrip("/") + path[len(prefix) :]).removeprefix(f"{self.base}/")
        if _ON_DATABRICKS.match(written):
            folder = _UP_TO_WILDCARD.match(path)
            if not (folder and Path(folder[0]).exists()):
                raise DefinitionError(f"{written} is on Databricks, and not here. {_advice(written)}")
            return path
        try:
            Location.parse(written)
        except WrongSetting as error:
            advice = f" {_advice(written)}" if "not supported" in str(error) else ""
            raise DefinitionError(f"{error}{advice}") from None
        return written

    def locate(self, written: str) -> Location:
        return Location.parse(self.resolve(written), str(self.base))


def _plain(path: str) -> str:
    """dbfs:/a, /dbfs/a and /a are one place."""
    return re.sub(r"^(dbfs:/*|/dbfs/)", "/", path)


def _advice(written: str) -> str:
    prefix = re.split(r"/[^/]*[*?\[{]", written)[0].rstrip("/")
    return f"Map it to a folder: --path {prefix}=./landing, or paths= in Python."
