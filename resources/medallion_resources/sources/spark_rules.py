"""The rules by which Spark's reader and Databricks' Auto Loader choose files and split them into records.

A source that has `SparkRules` follows them in place of the stricter rules of `ma.Files`. It guesses nothing about a
file, and loads a malformed record as far as it goes unless it is told not to.
"""

from dataclasses import dataclass
from typing import Literal

CORRUPT_RECORD = "_corrupt_record"
# The column that has the text of every record, in a source that `keeps_text`.
RECORD_TEXT = "source_record_text"


@dataclass(frozen=True)
class SparkRules:
    """What a read says beyond the `FileSettings` that all file sources have. The defaults are Spark's."""

    # Which subfolders are read: all, or only partition folders such as `day=2026-01-01`.
    subfolders: Literal["all", "partitions"] = "partitions"
    # Whether a `*` in the path also matches `/`, and the path only has to match the start of a file's path.
    loose_globs: bool = False
    # A pattern that the name of each file has to match.
    name_filter: str | None = None
    includes_existing_files: bool = True

    # The partition folders that become columns, by name. None stands for all.
    partition_columns: tuple[str, ...] | None = None
    # Whether a partition folder that a pattern in the path has matched gives a column too.
    partitions_in_pattern: bool = False
    # The folders between `basePath` and the source's own folder, such as `year=2026/`.
    folders_above: str = ""
    # Columns that every row gets from its folders, and that are NULL if it is in no such folder.
    required_partitions: tuple[str, ...] = ()

    # The names of the columns that the read declares.
    schema: tuple[str, ...] = ()
    # Whether a malformed record becomes a row, as in the mode PERMISSIVE, and the column that then has its text.
    keeps_malformed: bool = True
    corrupt_column: str | None = None
    # Whether every row keeps its record's text, which it needs if one of its values turns out not to fit its type.
    keeps_text: bool = False
    # Whether a record may span lines. In the format `text`, the whole file is then one record.
    multi_line: bool = False

    # What happens to a CSV header that does not have just the names of the `schema`. Its columns are taken by
    # "position", or by "name", or "by_name_if_contained": by name if either has all the names of the other. With
    # "hold", the file is held back.
    other_header: Literal["position", "name", "by_name_if_contained", "hold"] = "position"
    # The CSV value that stands for NULL, and the value that `""` stands for.
    null_value: str = ""
    empty_value: str = ""
    # Whether white space is taken off the start and the end of a CSV value that has no quotes.
    trims_start: bool = False
    trims_end: bool = False
