"""A short hash of each bronze row's values, made with whole-column operations.

A load compares it with those of the erased rows, and so has to look closely at only a few of its rows. It has 24 bits
and covers the whole row, so it tells nothing about a value that the erased row's digest does not.
"""

import re
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

_BITS = 24
_MULTIPLIERS = [np.uint64(each) for each in (0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93)]
# By a number of bytes from 0 to 8: the mask that keeps that many bytes of a word.
_MASKS = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)


def plain_name(column: str) -> str:
    """A column's name without what two tables may spell differently: `Order ID` and `order_id` are `orderid`."""
    return re.sub(r"[\W_]", "", column.lower())


def fingerprints(rows: Any, columns: Sequence[str]) -> Any:
    """An Arrow array with the fingerprint of each row's values in these columns. A NULL adds nothing."""
    total = np.zeros(len(rows), np.uint64)
    for column in columns:
        if rows[column].null_count < len(rows):
            hashes = _text_hashes(rows[column]) * np.uint64(2 * zlib.crc32(plain_name(column).encode()) + 1)
            total += hashes ^ (hashes >> np.uint64(29))
    return pa.array(((total * _MULTIPLIERS[2]) >> np.uint64(64 - _BITS)).astype(np.int64))


def _text_hashes(texts: Any) -> Any:
    """A hash of each text's length and its first and last eight bytes. It is 0 for NULL."""
    texts = texts.cast(pa.string()).fill_null("")
    _, offset_buffer, data = texts.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32)[texts.offset : texts.offset + len(texts) + 1].astype(np.intp)
    padded = np.concatenate([np.frombuffer(data or b"", np.uint8), np.zeros(8, np.uint8)])
    # The eight bytes that start at each byte, as one number.
    words: Any = np.ndarray((len(padded) - 7,), "<u8", padded, strides=(1,))
    starts, ends = offsets[:-1], offsets[1:]
    lengths = ends - starts
    masks = _MASKS[np.minimum(lengths, 8)]
    first, last = words[starts] & masks, words[np.maximum(ends - 8, starts)] & masks
    return first * _MULTIPLIERS[0] + last * _MULTIPLIERS[1] + lengths.astype(np.uint64)
