"""What can go wrong with storage, engines and files."""

from deltalake.exceptions import DeltaError
from pyarrow import ArrowInvalid


class ResourceError(Exception):
    """A fault whose message is complete enough to show without a stack."""


class WrongSetting(ResourceError):
    """A lake or an engine is named in a way that cannot work."""


class UnsupportedStorage(WrongSetting):
    """A URL has a scheme that we cannot read, such as `ftp://`."""


class ReadOnlyCatalog(ResourceError):
    """A table was to be changed in a catalog that belongs to another lake."""


class Conflict(ResourceError):
    """Another writer committed first. Nothing of ours was published, so the update can start again."""


class SourceRewritten(ResourceError):
    """A table has changed in such a way that an incremental reader cannot tell which of its rows are new."""


class DamagedTable(ResourceError):
    """A file of `table` is missing or cannot be read. The message names the file, and says how to recover."""

    def __init__(self, table: str, message: str) -> None:
        super().__init__(message)
        self.table = table


class UnreadableParquet(ResourceError):
    """A Parquet file of the lake has no footer that can be read."""


class UnreadableManifest(ResourceError):
    """A manifest, one of the JSON files that we keep beside a table's log, is empty, cut off or not a manifest."""


class UnreadableFile(ResourceError):
    """A landed file cannot be read at all, or not without guessing."""


class WrongEncoding(UnreadableFile):
    """A text file was saved in another encoding than the one that it is read with."""


class UnclearHeader(UnreadableFile):
    """A file's header or separator is unclear. Knowing the columns of its table may resolve that."""


class LineTooLong(Exception):
    """A line of a text file is past the limit. Readers, which count the lines, turn this into an `UnreadableFile`."""


STORAGE_ERRORS = (OSError, DeltaError, ArrowInvalid, ResourceError)
