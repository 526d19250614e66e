"""Reading the records of one large JSON document, with only a window of its text in memory."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec

from medallion_resources.errors import UnreadableFile
from medallion_resources.sources.formats import json_items, json_nested
from medallion_resources.sources.formats.json_values import DECODER, TOO_DEEP
from medallion_resources.sources.formats.records import MAX_RECORD_CHARACTERS, Records, record_too_long

ENVELOPE_ADVICE = ". If its records are in an array within it, set records= to that array's path"
_SPACE = re.compile(r"[ \t\r\n]*")
# This much of each array is read item by item, since a short array is not worth trying the fast path.
_LEAST_CHARACTERS = 2**15
# The fast path is given this much of an array at a time.
_STRETCH_CHARACTERS = 2**21


@dataclass(frozen=True)
class ReadItems:
    """Consecutive items of an array that the fast path has read: their texts, and their records numbered from 1."""

    texts: Sequence[msgspec.Raw]
    records: Records


# One record's text and parsed value, or many records at once.
Found = tuple[str, object] | ReadItems


class Document:
    """A parser that walks through JSON text. It holds a window of the text, and reads more blocks as it needs them."""

    def __init__(self, blocks: Iterator[str]) -> None:
        self._blocks = blocks
        self._text = ""
        self._at = 0
        self._lines_before = 0
        self._count = 0

    def records(self, path: str | None) -> Iterator[Found]:
        """Yield the text and the parsed value of each record, or `ReadItems` for many items of a large array.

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

    def values(self) -> Iterator[Iterator[Found]]:
        """Yield the records of each top-level value: an array's items, or else the value itself."""
        while start := self._peek():
            yield self._items() if start == "[" else iter([self._value()])

    def _envelope(self, path: str) -> Iterator[Found]:
        found: list[str] = []
        yield from self._under(path, found)
        if not found:
            raise UnreadableFile(f"it has no array at {path!r}. Set records= to the path of its array of records")

    def _under(self, path: str, found: list[str]) -> Iterator[Found]:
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

    def _items(self) -> Iterator[Found]:
        """Yield the items of the next array. A stretch that cannot be cut into items at once is read one by one."""
        until_next_try = _LEAST_CHARACTERS
        for _ in self._entries("[", "]"):
            if until_next_try <= 0:
                if texts := self._take_many_items():
                    yield from self._read_many(texts)
                    continue
                until_next_try = _STRETCH_CHARACTERS
            self._count += 1
            raw, value = self._value()
            until_next_try -= len(raw)
            yield raw, value

    def _take_many_items(self) -> list[msgspec.Raw]:
        """Take most items of the next stretch of an array and return their texts, or take none."""
        self._peek()
        if len(self._text) - self._at < _STRETCH_CHARACTERS:
            self._extend()
        texts, length = json_items.leading_items(self._text[self._at : self._at + _STRETCH_CHARACTERS])
        self._at += length
        return texts

    def _read_many(self, texts: Sequence[msgspec.Raw]) -> Iterator[Found]:
        """Yield the records of these items, which are valid JSON."""
        for run in json_nested.runs(texts):
            if run.records:
                self._count += run.records.count
                yield ReadItems(run.texts, run.records)
                continue
            for raw in (str(text, "utf-8") for text in run.texts):
                self._count += 1
                try:
                    value = DECODER.decode(raw)
                except RecursionError:
                    raise self._too_deep() from None
                yield raw, value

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
                raise self._too_deep() from None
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

    def _too_deep(self) -> UnreadableFile:
        return UnreadableFile(f"record {self._count or 1} is {TOO_DEEP}")

    def _invalid(self, reason: str, position: int) -> UnreadableFile:
        line = self._lines_before + self._text.count("\n", 0, position) + 1
        return UnreadableFile(f"it is not valid JSON: {reason}, on line {line}. It may be cut off")
