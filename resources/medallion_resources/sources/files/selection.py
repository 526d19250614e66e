"""Which of the files in a source's folder are read, and which columns their folders give.

A *key* is a path within the source's folder, such as `2026/a.csv`. The *pattern* is the part of the source's path from
its first wildcard on, if it has one. `ma.Files` selects by our own rules, and a Lakeflow read by Spark's.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from urllib.parse import unquote

from wcmatch import fnmatch, glob

from medallion_resources.sources.spark_rules import SparkRules

FolderColumns = tuple[tuple[str, str | None], ...]

# The files and folders that `ma.Files` does not load.
_PASSED_OVER = re.compile(
    r"""
      (^|/) (\. | ~\$)                       # hidden, or an office program's lock
    | (^|/) _ ([^/=]*/ | [^./]*$)            # Hadoop's working folders and markers
    | (\.(tmp|temp|part|partial|filepart|crdownload|swp|_copying_) | ~) $
    | (^|/) (thumbs\.db | desktop\.ini) $
    """,
    re.IGNORECASE | re.VERBOSE,
)
# Those that Spark does not: a name that starts with `.`, or with `_` unless it has a `=`, and Hadoop's part copies.
_HIDDEN_FROM_SPARK = re.compile(r"(^|/)(\.|_[^/=]*(/|$))|\._COPYING_(/|$)")
# Hadoop's patterns heed case, and have no `**`.
_HADOOP_GLOB = glob.BRACE | glob.CASE | glob.DOTGLOB
_HADOOP_NAME = fnmatch.BRACE | fnmatch.CASE | fnmatch.DOTMATCH
# What Hive and Spark put in a partition folder's name for NULL.
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


class Selection(ABC):
    """The rules that choose a source's files."""

    @abstractmethod
    def is_hidden(self, key: str) -> bool:
        """Whether this file, or this folder if the key ends in `/`, is not even looked at."""

    @abstractmethod
    def wants(self, key: str) -> bool:
        """Whether the file is one of the source's, as far as its own path tells."""

    @abstractmethod
    def left_out(self, keys: Collection[str]) -> dict[str, str]:
        """Return the wanted files that are not read because of the folder they are in, each with the reason."""

    @abstractmethod
    def columns(self, key: str) -> FolderColumns:
        """The columns that the file's rows get from its folders."""


class OwnSelection(Selection):
    """Takes every file under the folder that is not hidden or temporary. A pattern matches in any case."""

    def __init__(self, pattern: str | None) -> None:
        self._matcher = glob.compile(pattern, flags=glob.GLOBSTAR | glob.BRACE | glob.IGNORECASE) if pattern else None

    def is_hidden(self, key: str) -> bool:
        return bool(_PASSED_OVER.search(key))

    def wants(self, key: str) -> bool:
        if self.is_hidden(key):
            return False
        return self._matcher is None or any(map(self._matcher.match, _folders_and_file(key)))

    def left_out(self, keys: Collection[str]) -> dict[str, str]:
        return {}

    def columns(self, key: str) -> FolderColumns:
        return folder_columns(key)


class SparkSelection(Selection):
    """Takes the files that Spark's reader or Auto Loader would.

    Each file or folder that the pattern matches is a *root*, and is read as if the path had named it alone.
    """

    def __init__(self, pattern: str | None, rules: SparkRules) -> None:
        self._rules = rules
        self._name_filter = fnmatch.compile(rules.name_filter or "*", flags=_HADOOP_NAME)
        self._loose = fnmatch.compile(f"{pattern}*", flags=_HADOOP_NAME) if pattern and rules.loose_globs else None
        self._strict = glob.compile(pattern, flags=_HADOOP_GLOB) if pattern and not rules.loose_globs else None

    def is_hidden(self, key: str) -> bool:
        """A root folder is read whatever its name is."""
        return bool(_HIDDEN_FROM_SPARK.search(self._below_root(key) or ""))

    def wants(self, key: str) -> bool:
        if self._below_root(key) is None or (self._loose and not self._loose.match(key)):
            return False
        name = _without_member(key).rpartition("/")[2]
        return self._name_filter.match(name) and not self.is_hidden(key)

    def left_out(self, keys: Collection[str]) -> dict[str, str]:
        """Spark reads the files in partition folders if there are any, and otherwise those right in a root."""
        if self._rules.subfolders == "all":
            return {}
        paths = {key: self._below_root(_without_member(key)) or "" for key in keys}
        unpartitioned = [key for key, path in paths.items() if not folder_columns(path)]
        if len(unpartitioned) < len(paths):
            return dict.fromkeys(unpartitioned, "other files are in partition folders, and it is in none")
        return {key: "it is in a subfolder" for key, path in paths.items() if "/" in path}

    def columns(self, key: str) -> FolderColumns:
        rules = self._rules
        path = key if rules.partitions_in_pattern else self._below_root(key) or ""
        found = dict(folder_columns(rules.folders_above + path))
        if rules.partition_columns is not None:
            wanted = {name.lower() for name in rules.partition_columns}
            found = {name: value for name, value in found.items() if name.lower() in wanted}
        missing = [name for name in rules.required_partitions if name.lower() not in map(str.lower, found)]
        return tuple((found | dict.fromkeys(missing)).items())

    def _below_root(self, key: str) -> str | None:
        """The path within its root, or the file's name if it is a root itself. None if it is in no root."""
        if self._strict is None:
            return key
        root = next(filter(self._strict.match, _folders_and_file(key)), None)
        if root is None:
            return None
        return key.rpartition("/")[2] if root == key else key[len(root) + 1 :]


def folder_columns(key: str) -> FolderColumns:
    """Return the columns that a path's folders give: `year=2026/a.csv` has the column `year`, with the value `2026`."""
    columns = {}
    for folder in key.split("/")[:-1]:
        name, separator, value = map(unquote, folder.partition("="))
        if name and separator:
            columns[name] = None if value in ("", _NO_VALUE) else value
    return tuple(columns.items())


def _folders_and_file(key: str) -> Iterator[str]:
    """For `a/b/c.csv`, yield `a`, `a/b` and `a/b/c.csv`."""
    return (key[: end.start()] for end in re.finditer(r"/|\Z", key))


def _without_member(key: str) -> str:
    """For a member of a zip archive, return the key of the archive."""
    return re.sub(r"(?i)(?<=\.zip)/.*", "", key)
