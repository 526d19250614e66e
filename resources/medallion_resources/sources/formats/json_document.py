"""Reading the records of one large JSON document, with only one record in memory at a time."""

import json
import re
from collections.abc import Iterator

from medallion_resources.errors import UnreadableFile
from medallion_resources.sources.formats.json_values import DECODER, TOO_DEEP
from medallion_resources.sources.formats.records import MAX_RECORD_CHARACTERS, record_too_long

ENVELOPE_ADVICE = ". If its records are in an array within it, set records= to that array's path"
_SPACE = re.compile(r"[ \t\r\n]*")


class Document:
    """A parser that walks through JSON text. It holds a window of the text, and reads more blocks as it needs them."""

    def __init__(self, blocks: Iterator[str]) -> None:
        self._blocks = blocks
        self._text = ""
        self._at = 0
        self._lines_before = 0
        self._count = 0

    def records(self, path: str | None) -> Iterator[tuple[str, object]]:
        """Yield the text and the parsed value of each record.

        With a `path` such as `result.items`, the records are the items of the array at that path, in each top-level
        object (the *envelope*). Without one, they are the items of top-level arrays, and any other top-level values.
        """
        while start := self._peek():
            if path is None:
                yield from self._items() if start == "[" else [self._value()]
            elif start == "[":  # Several pages of one answer.
                for _ in self._entries("[", "]"):
                    yield from self._envelope(path)
            else:
                yield from self._envelope(path)

    def values(self) -> Iterator[Iterator[tuple[str, object]]]:
        """Yield the records of each top-level value: an array's items, or else the value itself."""
        while start := self._peek():
            yield self._items() if start == "[" else iter([self._value()])

    def _envelope(self, path: str) -> Iterator[tuple[str, object]]:
        found: list[str] = []
        yield from self._under(path, found)
        if not found:
            raise UnreadableFile(f"it has no array at {path!r}. Set records= to the path of its array of records")

    def _under(self, path: str, found: list[str]) -> Iterator[tuple[str, object]]:
        """Yield the items of the array at `path` in the next value, and add to `found` if there is such an array.

        A key may have a dot itself, as `@odata.value` does.
        """
        if self._peek() != "{":
            self._value()
            return
        for _ in self._entries("{", "}"):
            _, key = self._value()
            self._take(":")
            if key == path and self._peek() == "[":
                found.append(path)
                yield from self._items()
            elif path.startswith(f"{key}."):
                yield from self._under(path.removeprefix(f"{key}."), found)
            else:
                self._pass_over()

    def _items(self) -> Iterator[tuple[str, object]]:
        for _ in self._entries("[", "]"):
            self._count += 1
            yield self._value()

    def _pass_over(self) -> None:
        """Skip a value. An array is skipped item by item, since one beside the records may be as long as they are."""
        if self._peek() != "[":
            self._value()
            return
        for _ in self._entries("[", "]"):
            self._value()

    def _entries(self, opening: str, closing: str) -> Iterator[None]:
        """Walk through an array or an object. It yields before each entry, which the caller then has to read."""
        self._take(opening)
        if self._peek() != closing:
            yield
            while self._peek() == ",":
                self._take(",")
                yield
        self._take(closing)

    def _peek(self) -> str:
        """Skip white space, and return the next character without taking it, or "" at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._at = space.end() if space else self._at
            if self._at < len(self._text) or not self._extend():
                return self._text[self._at : self._at + 1]

    def _take(self, mark: str) -> None:
        if self._peek() != mark:
            raise self._invalid(f"Expecting '{mark}'", self._at)
        self._at += 1

    def _value(self) -> tuple[str, object]:
        """Take the next value, and return its text and its parsed form."""
        self._peek()
        while True:
            try:
                value, end = DECODER.raw_decode(self._text, self._at)
            except RecursionError:
                raise UnreadableFile(f"record {self._count or 1} is {TOO_DEEP}") from None
            except json.JSONDecodeError as error:
                cut_off = error.pos > len(self._text) - 10 or error.msg.startswith("Unterminated")
                if cut_off and len(self._text) - self._at > MAX_RECORD_CHARACTERS:
                    raise record_too_long(self._count or 1, ENVELOPE_ADVICE) from None
                if not cut_off or not self._extend():
                    raise self._invalid(error.msg.removesuffix(" at"), error.pos) from None
                continue
            # A number near the edge may go on in the next block.
            length = end - self._at
            if end < len(self._text) - 2 or not self._extend():
                self._at += length
                return self._text[self._at - length : self._at], value

    def _extend(self) -> bool:
        """Add the next block to the window, and drop the text that has been read. Return False at the end."""
        if block := next(self._blocks, ""):
            self._lines_before += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :] + block, 0
        return bool(block)

    def _invalid(self, reason: str, position: int) -> UnreadableFile:
        line = self._lines_before + self._text.count("\n", 0, position) + 1
        return UnreadableFile(f"it is not valid JSON: {reason}, on line {line}. It may be cut off")
