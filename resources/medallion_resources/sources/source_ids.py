"""The id of a bronze row, which follows from its source alone: not from its table, its engine or when it was loaded.

For a row of a file it is the id of its *delivery* and its place in the file, as in `9f2c41d07be3a5c8104e-17`. The first
digits of a delivery's id stand for the file's content, and the others for its path within the source.
"""

import hashlib
import itertools
import json
from collections.abc import Collection, Mapping

_CONTENT_DIGITS, _PATH_DIGITS = 14, 6
ID_DIGITS = _CONTENT_DIGITS + _PATH_DIGITS
# The digits for the path in the id of a record, which has an address in place of both content and path.
_NO_PATH = "0" * _PATH_DIGITS


def new_delivery_id(content: str, path: str, taken: Collection[str] = ()) -> str:
    """The id for a file with this hash of its `content`. One that is delivered again gets one not yet `taken`."""
    ids = (_hash(content, _CONTENT_DIGITS) + _hash(f"{path}\n{copy}", _PATH_DIGITS) for copy in itertools.count())
    return next(each for each in ids if each not in taken)


def with_whole_path(delivery_id: str, path: str) -> str:
    """Another id for a delivery, to tell it from an equal file of the same name in another source's folder."""
    return content_part(delivery_id) + _hash(f"{delivery_id}\n{path}", _PATH_DIGITS)


def record_id(address: str, values: Mapping[str, str | None]) -> str:
    """The id of a row from a source without files. It has no place in a file, so the id ends with a hash of values."""
    texts = json.dumps(sorted(value for value in values.values() if value is not None))
    return f"{_hash(address, _CONTENT_DIGITS)}{_NO_PATH}-{int(_hash(address + texts, 8), 16)}"


def is_record_of(row_id: str, address: str) -> bool:
    """Whether `record_id` has made this id for a record at this address."""
    return content_part(row_id) == _hash(address, _CONTENT_DIGITS)


def is_source_id(row_id: str) -> bool:
    """Whether a `_row_id` starts with one of these ids. Otherwise it starts with an address (see `row_ids.py`)."""
    return row_id.find("-") == ID_DIGITS


def has_digest(row_id: str) -> bool:
    """Whether a `_row_id` ends with a digest of values, as that of a row which a query has made does."""
    return row_id.count("-") == (2 if is_source_id(row_id) else 3)


def content_part(any_id: str) -> str:
    """The part of the id of a delivery or a row that is the same under whatever name its file is loaded."""
    return any_id[:_CONTENT_DIGITS]


def path_part(delivery_id: str) -> str:
    return delivery_id[_CONTENT_DIGITS:]


def delivery_and_place(row_id: str) -> tuple[str, int]:
    delivery_id, place = row_id.split("-")[:2]
    return delivery_id, int(place)


def _hash(text: str, digits: int) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:digits]
