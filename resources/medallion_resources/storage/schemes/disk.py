"""A local or mounted disk."""

import os
import uuid
from typing import Any
from urllib.parse import quote

from pyarrow import fs

from medallion_resources.storage.schemes.base import Scheme


class Disk(Scheme):
    spellings = ("file",)
    config_class = "LocalConfig"

    def address(self, path: str) -> str:
        return path

    def url(self, path: str) -> str:
        return f"file://{quote(path)}"

    def on_spark(self, path: str) -> str:
        return f"file://{path}"

    def filesystem(self) -> Any:
        return fs.LocalFileSystem()

    def copy(self, path: str, target: str) -> None:
        try:
            os.link(path, target)
        except FileExistsError:
            pass  # Another run has made the copy. Writing to that link would empty the original too.
        except OSError:  # Not every file system has hard links.
            partial = f"{target}.{uuid.uuid4().hex}.partial"
            super().copy(path, partial)
            os.replace(partial, target)
