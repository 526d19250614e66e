"""A shortcut for an idle file source whose lake is in an object store, where a full look takes some twenty requests."""

import math

from medallion_resources.errors import STORAGE_ERRORS
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.files.listing import LandedFile, list_files

# The table may get work in other ways, as when another process drops it. So a full look is never put off for longer.
_LONGEST_SECONDS = 60


class IdleFolder:
    """Remembers which files a source had when a look last found its table with nothing to do."""

    def __init__(self, source: FileSettings) -> None:
        self._source = source
        self._files: list[LandedFile] | None = None
        self._idle_since = -math.inf

    def is_still_idle(self, now: float) -> bool:
        """List the folder, and say whether a full look can be left out. If not, it has to follow this call."""
        files_before = self._files
        try:
            self._files = list_files(self._source).files
        except STORAGE_ERRORS:  # The full look meets the same error.
            self._files = None
            return False
        return self._files == files_before and now - self._idle_since < _LONGEST_SECONDS

    def record_look(self, is_idle: bool, now: float) -> None:
        self._idle_since = now if is_idle else -math.inf
