"""Cutting many items off the start of a large JSON array at once, for the fast path in `json_nested`.

msgspec can only split a whole array. So the start of a late item is guessed, and the text before that item is closed
with a bracket. Only a right guess makes that a valid array: a wrong one leaves a string, an object or an array open.
"""

import contextlib
import itertools
import json
from collections.abc import Iterator

import msgspec

from medallion_resources.sources.formats.json_values import DECODER, Members

_MOST_GUESSES = 3
# An object is taken for an item if it starts with this many of the first item's keys.
_KEYS_COMPARED = 3

_split = msgspec.json.Decoder(list[msgspec.Raw]).decode


def leading_items(text: str) -> tuple[list[msgspec.Raw], int]:
    """Return the texts of the items that `text` starts with, and their length in it. There may be none."""
    for end in itertools.islice(_likely_ends(text), _MOST_GUESSES):
        with contextlib.suppress(msgspec.DecodeError, RecursionError):
            return _split(f"[{text[:end]}]".encode()), end
    return [], 0


def _likely_ends(text: str) -> Iterator[int]:
    """Yield, from the last, the place of each comma that stands before an object like the first."""
    keys = _first_keys(text, 0)
    if not keys:
        return
    opening = text[: text.index(":")]
    start = len(text)
    while (start := text.rfind(opening, 0, start)) > 0:
        comma = text.rfind(",", 0, start)
        if comma > 0 and not text[comma + 1 : start].strip() and _first_keys(text, start) == keys:
            yield comma


def _first_keys(text: str, start: int) -> list[str]:
    """The first keys of the object at `start`, or none if no whole object is there."""
    try:
        value, _ = DECODER.raw_decode(text, start)
    except (json.JSONDecodeError, RecursionError):
        return []
    return [key for key, _ in value[:_KEYS_COMPARED]] if isinstance(value, Members) else []
