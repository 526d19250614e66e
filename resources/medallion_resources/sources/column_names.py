"""From a file's headers to column names."""

import functools
import itertools
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence

FILE_PATH = "source_file_path"
FILE_MODIFIED_AT = "source_file_modified_at"
INGESTED_AT = "ingested_at"
PROVENANCE = (FILE_PATH, FILE_MODIFIED_AT, INGESTED_AT)
# Columns that are not stored, and are added for a query that asks for them.
FILE_SIZE, ROW_INDEX = "source_file__size", "source_file__row_index"
FILE_DETAILS = (FILE_SIZE, ROW_INDEX)
_MARK = "\0"


@functools.lru_cache(maxsize=1024)  # Each of many small files has the same headers.
def clean_name(header: str) -> str:
    """Lower case, with `_` for each run of characters that are not letters or digits, and none at the ends."""
    lowered = unicodedata.normalize("NFC", header.lower())
    kept = (c if c.isalnum() or unicodedata.category(c).startswith("M") else " " for c in lowered)
    return "_".join("".join(kept).split())


def identities(headers: Sequence[str]) -> list[str]:
    """Tell headers apart: a repeated one by its turn, and an empty one by its position."""
    seen: Counter[str] = Counter()
    result = []
    for position, header in enumerate(map(str.strip, headers), 1):
        seen[header] += 1
        repeated = f"{header}{_MARK}{seen[header]}" if seen[header] > 1 else header
        result.append(repeated if header else f"{_MARK}{position}")
    return result


def is_unnamed(identity: str) -> bool:
    return identity.startswith(_MARK)


def assign(known: Mapping[str, str], headers: Sequence[str]) -> tuple[dict[str, str], dict[str, str]]:
    """The column for each of one file's headers, and the pairs that `known` must learn from it.

    A header keeps the column that it had before. Of new headers that collide, one that was already clean keeps the
    name, and the others get `name__2`, `name__3`…, which no clean name can equal.
    """
    taken = set(PROVENANCE)
    columns: dict[str, str] = {}
    learnt: dict[str, str] = {}
    for header in sorted(headers, key=lambda h: (h not in known, h != (known.get(h) or clean_name(h)), h)):
        # Two spellings that have shared a column cannot share it within one file.
        key = header + _MARK if known.get(header) in taken else header
        column = known.get(key)
        if column is None:
            base = clean_name(header.partition(_MARK)[0])
            column = base
            if not base or base in taken:
                first = 2 if base else 1
                if is_unnamed(header):
                    first = int(header[1:])  # Its position.
                used = {*known.values(), *taken}
                numbered = (f"{base or 'column'}__{n}" for n in itertools.count(first))
                column = next(name for name in numbered if name not in used)
            learnt[key] = column
        taken.add(column)
        columns[header] = column
    return {header: columns[header] for header in headers}, learnt
