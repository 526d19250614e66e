"""A text file as a stream of blocks that end where a line ends."""

import gzip
import io
import itertools
from collections.abc import Iterator
from typing import IO

from medallion_resources.errors import UnreadableFile
from medallion_resources.landing.records import BLOCK_CHARACTERS, MAX_RECORD_CHARACTERS


def blocks(stream: IO[bytes], name: str, encoding: str) -> Iterator[str]:
    raw = gzip.GzipFile(fileobj=stream) if name.lower().endswith((".gz", ".gzip")) else stream
    text = io.TextIOWrapper(raw, encoding=encoding, newline="")
    block = _read(text, BLOCK_CHARACTERS).removeprefix("\ufeff")
    if block[:100].count("\0") * 5 > len(block[:100]):  # UTF-16 without a byte-order mark is valid UTF-8.
        raise UnreadableFile(
            f"it is not {encoding} text. Set encoding= to the one it was saved in, such as 'utf-16', or set format="
        )
    while block:
        yield block
        block = _read(text, BLOCK_CHARACTERS)


def _read(text: io.TextIOWrapper, size: int) -> str:
    try:
        return text.read(size)
    except UnicodeError as error:
        raise UnreadableFile(
            f"it is not {text.encoding} text{_near(error)}. "
            "Set encoding= to the one it was saved in, such as 'cp1252' or 'utf-16', or set format="
        ) from error


def whole_lines(source: Iterator[str]) -> Iterator[str]:
    """The same text, cut after line ends."""
    rest = ""
    for block, following in itertools.pairwise(itertools.chain(source, [""])):
        block = rest + block
        # A final carriage return may be the first half of a line end.
        end = max(block.rfind("\n"), block.rfind("\r", 0, -1)) + 1 if following else len(block)
        if (
            len(block) > MAX_RECORD_CHARACTERS
            and len(io.StringIO(block, newline="").readline()) > MAX_RECORD_CHARACTERS
        ):
            raise LineTooLong
        block, rest = block[:end], block[end:]
        if block:
            yield block


def lines(block: str) -> list[str]:
    """Split at line feeds and carriage returns alone; `str.splitlines` knows more line ends than files do."""
    return io.StringIO(block, newline="").readlines()


class LineTooLong(Exception):
    """Readers, which count the lines, turn this into `record_too_long`."""


def _near(error: UnicodeError) -> str:
    return f" (byte 0x{error.object[error.start]:02x})" if isinstance(error, UnicodeDecodeError) else ""
