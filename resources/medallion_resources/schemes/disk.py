"""A local or mounted disk."""

from typing import Any
from urllib.parse import quote

from pyarrow import fs

from medallion_resources.schemes.base import Scheme


class Disk(Scheme):
    spellings = ("file",)

    def address(self, path: str) -> str:
        return path

    def url(self, path: str) -> str:
        return f"file://{quote(path)}"

    def on_spark(self, path: str) -> str:
        return f"file://{path}"

    def filesystem(self) -> Any:
        return fs.LocalFileSystem()
