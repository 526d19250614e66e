"""Reading a text file in large blocks, and cutting those where lines end."""

import io
import itertools
import re
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import pyarrow as pa

from medallion_resources.errors import LineTooLong, UnreadableFile, WrongEncoding
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.formats.records import BLOCK_CHARACTERS, MAX_RECORD_CHARACTERS

UNDECODABLE = "\ufffd"

_NARROW = "narrow the path with a pattern like *.csv"
# How other kinds of file start, and the advice for each. This only picks the message: no format is guessed from it.
_NOT_TEXT = {
    rb"%PDF-": f"a PDF. Remove it, or {_NARROW}",
    rb"PK\x03\x04": "a workbook or a zip archive. Set format='xlsx' for a workbook, or end an archive's name in .zip",
    rb"\xd0\xcf\x11\xe0": f"an Office document. Set format='xls' for a workbook, or {_NARROW}",
    rb"PAR1[\x00-\x1f]": "Parquet. Set format='parquet'",
    rb"Obj\x01": "Avro. Set format='avro'",
    rb"\x1f\x8b|BZh\d1AY|\x28\xb5\x2f\xfd": "packed. End its name in .gz, .bz2 or .zst, whichever it is",
}
# Control characters that are no white space, and that no format uses as a separator.
_CONTROL = re.compile(rb"[\x00\x02-\x08\x0e-\x1a]")


def blocks(stream: IO[bytes], source: FileSettings) -> Iterator[str]:
    """Yield the decoded text in blocks, without a byte-order mark. Raises `UnreadableFile` if it is not text.

    Under Spark's rules, bytes that the encoding does not have become the character `UNDECODABLE`.
    """
    buffered = io.BufferedReader(stream)  # type: ignore[type-var]
    _require_text(buffered.peek(1000)[:1000], source.encoding)
    text = io.TextIOWrapper(
        buffered, encoding=source.encoding, errors="replace" if source.spark else "strict", newline=""
    )
    block = _read(text, BLOCK_CHARACTERS).removeprefix("\ufeff")
    while block:
        yield block
        block = _read(text, BLOCK_CHARACTERS)


def _require_text(start: bytes, encoding: str) -> None:
    """Refuse bytes that are plainly not text. An encoding such as latin-1 would make text of any."""
    for signature, kind in _NOT_TEXT.items():
        if re.match(signature, start):
            raise UnreadableFile(f"it is not text, but {kind}")
    # An encoding such as UTF-16 has zero bytes in ordinary text.
    is_wide = len("ab".encode(encoding)) - len("a".encode(encoding)) > 1
    if is_wide or len(_CONTROL.findall(start)) <= max(2, len(start) // 25):
        return
    if re.match(rb"\xff\xfe|\xfe\xff|\x00?([^\x00]\x00){3}", start):
        raise WrongEncoding(f"it is not {encoding} text. Set encoding= to the one it was saved in, such as 'utf-16'")
    if start.startswith(b"ORC"):  # Tested last, because a text may start with these letters too.
        raise UnreadableFile("it is not text, but ORC. Set format='orc'")
    raise UnreadableFile(f"it is not text. Set format=, or {_NARROW}")


def _read(text: io.TextIOWrapper, size: int) -> str:
    try:
        return text.read(size)
    except UnicodeError as error:
        raise WrongEncoding(
            f"it is not {text.encoding} text{_near(error)}. "
            "Set encoding= to the one it was saved in, such as 'cp1252' or 'utf-16', or set format="
        ) from error


def whole_lines(source: Iterator[str]) -> Iterator[str]:
    """Yield the same text, in blocks that each end where a line ends. Raises `LineTooLong` past the limit."""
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
    """Split at line feeds and carriage returns only. `str.splitlines` would also split at form feeds and the like."""
    return io.StringIO(block, newline="").readlines()


def line_array(data: bytes) -> Any:
    """Return the lines, each with its line end, as a binary Arrow array. It is cut as by `lines`, and not copied."""
    characters = np.frombuffer(data, np.uint8)
    is_last = characters == ord("\n")
    if b"\r" in data:
        is_last[:-1] |= (characters[:-1] == ord("\r")) & ~is_last[1:]
    is_last[-1:] = True
    offsets = np.concatenate([[0], np.flatnonzero(is_last) + 1], dtype=np.int32)
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])


def joined(texts: Any) -> Any:
    """Return the texts of an Arrow array one after the other, as a buffer. They are not copied."""
    _, offset_buffer, data = texts.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32)
    return data[offsets[texts.offset] : offsets[texts.offset + len(texts)]]


def count_lines(block: str) -> int:
    ends = block.count("\n") + block.count("\r") - block.count("\r\n")
    return ends if block.endswith(("\n", "\r")) else ends + 1


def _near(error: UnicodeError) -> str:
    return f" (byte 0x{error.object[error.start]:02x})" if isinstance(error, UnicodeDecodeError) else ""
