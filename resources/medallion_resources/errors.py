"""What can go wrong with storage, engines and files."""

from deltalake.exceptions import DeltaError
from pyarrow import ArrowInvalid


class ResourceError(Exception):
    """A fault whose message is complete enough to show without a stack."""


class WrongSetting(ResourceError):
    """A lake or an engine is named in a way that cannot work."""


class Conflict(ResourceError):
    """Another writer committed first. Nothing of ours was published, so the update can start again."""


class SourceRewritten(ResourceError):
    """It can no longer be known which rows of a table a reader has not seen."""


class DamagedTable(ResourceError):
    """A file of `table` is missing or cannot be read. The message names the file, and says how to recover."""

    def __init__(self, table: str, message: str) -> None:
        super().__init__(message)
        self.table = table


class UnreadableParquet(ResourceError):
    """A Parquet file of the lake has no footer that can be read."""


class UnreadableManifest(ResourceError):
    """A manifest is empty, cut off, or something else."""


class UnreadableFile(ResourceError):
    """A landed file cannot be read at all, or not without guessing."""


class UnclearHeader(UnreadableFile):
    """A file's header or separator is in doubt, which the columns of its table may settle."""


STORAGE_ERRORS = (OSError, DeltaError, ArrowInvalid, ResourceError)
