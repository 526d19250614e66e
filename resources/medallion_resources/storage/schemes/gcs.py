"""Google Cloud Storage, for landing folders."""

import datetime as dt
import functools
import os
from typing import Any, Self
from urllib.parse import urlsplit

from pyarrow import fs

from medallion_resources.errors import WrongSetting
from medallion_resources.storage.schemes.base import Scheme

_RETRY_TIME = dt.timedelta(seconds=30)  # Arrow would go on for 15 minutes, also when it has no credentials.


class GoogleCloudStorage(Scheme):
    """It is read with Google's application default credentials."""

    spellings = ("gs",)
    holds_tables = False  # Commits have never been run here: no emulator has the conditional write that delta-rs uses.
    config_class = "GcsConfig"
    config_fields = ("bucket",)  # Arrow takes a key file only from GOOGLE_APPLICATION_CREDENTIALS.

    @classmethod
    def parse(cls, rest: str) -> tuple[Self, str]:
        bucket = rest.partition("/")[0]
        if "@" in bucket or ":" in bucket:
            raise WrongSetting("A gs:// address must not hold credentials. Set GOOGLE_APPLICATION_CREDENTIALS instead.")
        return cls(), rest

    @property
    def shows_only_whole_files(self) -> bool:
        return True

    def filesystem(self) -> Any:
        return _filesystem(os.environ.get("STORAGE_EMULATOR_HOST"))


@functools.cache
def _filesystem(emulator: str | None) -> Any:
    if not emulator:
        return fs.GcsFileSystem(retry_time_limit=_RETRY_TIME)
    url = urlsplit(emulator)
    return fs.GcsFileSystem(
        anonymous=True, endpoint_override=url.netloc, scheme=url.scheme, retry_time_limit=_RETRY_TIME
    )
