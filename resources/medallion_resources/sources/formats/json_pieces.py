"""Dividing JSON Lines into the pieces that a fast path reads, and the pieces that are left to the careful reader."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from medallion_resources.errors import LineTooLong
from medallion_resources.sources.formats import json_flat, json_nested, text
from medallion_resources.sources.formats.records import Records

_READERS = 2
# A shorter text is faster to read line by line.
_LEAST_CHARACTERS = 2**15

# Whole lines in UTF-8, with their records numbered from 1, or with None if no fast path can read them.
Piece = tuple[bytes, Records | None]


def read_ahead(blocks: Iterator[str]) -> Iterator[Piece]:
    """Yield the pieces of a text in order, while other threads read the next blocks. Raises `LineTooLong`."""
    waiting: deque[Future[list[Piece]]] = deque()
    with ThreadPoolExecutor(_READERS) as pool:
        try:
            for block in text.whole_lines(blocks):
                waiting.append(pool.submit(pieces, block))
                if len(waiting) > _READERS:
                    yield from waiting.popleft().result()
        except LineTooLong:  # Its number follows from the lines before it.
            yield from (piece for each in waiting for piece in each.result())
            raise
        yield from (piece for each in waiting for piece in each.result())


def pieces(block: str) -> list[Piece]:
    """Divide a block of whole lines. An odd line takes only itself, or a few neighbours, to the careful reader."""
    data = block.encode()
    if len(block) < _LEAST_CHARACTERS:
        return [(data, None)]
    if records := json_flat.read(data):
        return [(data, records)]
    runs = json_nested.runs(data.splitlines(keepends=True))
    return [(b"".join(run.texts) if len(runs) > 1 else data, run.records) for run in runs]
