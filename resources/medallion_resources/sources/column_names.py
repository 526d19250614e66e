"""Column naming: how a header becomes a column name, and the names of the columns that bronze adds.

A *header* is a name as the source spells it, such as a CSV heading or a JSON key. `Order Id` becomes the column
`order_id`. A bronze table stores which column each header got, so that the header keeps its column in later loads.
"""

import functools
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

# The provenance columns, which say where and when each bronze row came from.
FILE_PATH = "source_file_path"
FILE_MODIFIED_AT = "source_file_modified_at"
INGESTED_AT = "ingested_at"
PROVENANCE = (FILE_PATH, FILE_MODIFIED_AT, INGESTED_AT)

# Columns that are not stored, and are added for a query that asks for them.
FILE_SIZE, ROW_INDEX = "source_file__size", "source_file__row_index"
FILE_DETAILS = (FILE_SIZE, ROW_INDEX)

# The columns of a malformed record in bronze's quarantine: its position, its text, and why it could not be read.
ROW_NUMBER, RAW_TEXT, REASON = "row_number", "raw_text", "reason"
# A hidden column with the headers of the malformed record's file, as JSON. A corrected text is read with these.
LAYOUT = "_layout"

# Separates a header from the number that makes it unique. It is stored in the state, as part of such headers.
_MARK = "\0"
_NUMBERED_COLUMN = re.compile(r".+__\d+")
_NEEDS_COLUMN_MAPPING = re.compile(r"[ ,;{}()\n\t=]")


@functools.lru_cache(maxsize=1024)  # Each of many small files has the same headers.
def clean_name(header: str) -> str:
    """Return the header in lower case, with `_` between its runs of letters and digits.

    `Temp. (°C)` becomes `temp_c`. Two headers can have the same clean name; `assign` keeps their columns apart.
    """
    lowered = unicodedata.normalize("NFC", header.lower())
    spaced = "".join(character if _is_part_of_word(character) else " " for character in lowered)
    return "_".join(spaced.split())


def unique_headers(headers: Sequence[str]) -> list[str]:
    """Return one file's headers, trimmed, and marked so that no two are equal.

    A repeated header is marked with the number of its occurrence, and an empty header with its position.
    """
    occurrences: Counter[str] = Counter()
    unique = []
    for position, header in enumerate(map(str.strip, headers), 1):
        occurrences[header] += 1
        if not header:
            unique.append(f"{_MARK}{position}")
        elif occurrences[header] > 1:
            unique.append(f"{header}{_MARK}{occurrences[header]}")
        else:
            unique.append(header)
    return unique


def is_unnamed(unique_header: str) -> bool:
    """Whether this result of `unique_headers` stands for an empty header."""
    return unique_header.startswith(_MARK)


def for_message(unique_header: str) -> str:
    """Return a result of `unique_headers` without a mark at either end."""
    return unique_header.strip(_MARK)


def can_be_shown(unique_header: str) -> bool:
    """Whether a result of `unique_headers` can stand for its column: it has no mark, nor other unprintable text."""
    return unique_header.isprintable()


def is_numbered(column: str) -> bool:
    """Whether a column name is like `id__2`, which `assign` gives to a header whose clean name is taken or empty."""
    return "__" in column


def assign(known: Mapping[str, str], headers: Sequence[str]) -> tuple[dict[str, str], dict[str, str]]:
    """Choose a column for each of one file's `unique_headers`.

    `known` has the column of each header that the table has met before, and such a header keeps its column. If new
    headers have the same clean name, a header that was already clean gets that name, and the others get `name__2`,
    `name__3` and so on. No clean name has two underscores in a row, so these cannot collide with a later header.

    Returns the column of each header, and the entries that the caller has to add to `known`.
    """

    def priority(header: str) -> tuple[bool, bool, str]:
        is_spelled_as_its_column = header == (known.get(header) or clean_name(header))
        return header not in known, not is_spelled_as_its_column, header

    taken = set(PROVENANCE)
    columns: dict[str, str] = {}
    new_entries: dict[str, str] = {}
    for header in sorted(headers, key=priority):
        # Two spellings that have shared a column across files cannot share it within one file.
        key = header + _MARK if known.get(header) in taken else header
        column = known.get(key)
        if column is None:
            column = _new_column(header, taken, known)
            new_entries[key] = column
        taken.add(column)
        columns[header] = column
    return {header: columns[header] for header in headers}, new_entries


def assign_written(names: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Choose a column for each name that a user has written in place of a file's headers, as a first load would.

    A name like `id__2` is taken as a column's own name. Returns the columns in order, and the column of each header.
    """
    unique = unique_headers(names)
    columns, headers = assign({}, [each for each in unique if not _NUMBERED_COLUMN.fullmatch(each)])
    return [columns.get(each, each) for each in unique], headers


def names_without_column_mapping(columns: Sequence[str], keep: Collection[str]) -> dict[str, str]:
    """Return a clean name for each column whose name Delta allows only with column mapping, such as `count(1)`.

    A column is left out if it is in `keep`, or if its clean name is empty or belongs to another column.
    """
    taken = {name.lower() for name in columns}
    renamed = {}
    for name in columns:
        cleaned = clean_name(name)
        if _NEEDS_COLUMN_MAPPING.search(name) and name not in keep and cleaned and cleaned not in taken:
            renamed[name] = cleaned
            taken.add(cleaned)
    return renamed


def _is_part_of_word(character: str) -> bool:
    """Whether it is a letter, a digit, or a combining mark such as an accent."""
    return character.isalnum() or unicodedata.category(character).startswith("M")


def _new_column(header: str, taken: Collection[str], known: Mapping[str, str]) -> str:
    """Name the column of a new header. `taken` are the names that its own file has already used."""
    name = clean_name(header.partition(_MARK)[0])
    if name and name not in taken:
        return name
    first_number = 2 if name else 1
    if is_unnamed(header):
        first_number = int(header[1:])  # Its position in the file.
    used = {*known.values(), *taken}
    numbered = (f"{name or 'column'}__{number}" for number in itertools.count(first_number))
    return next(each for each in numbered if each not in used)
