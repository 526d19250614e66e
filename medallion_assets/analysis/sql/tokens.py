"""SQL text as statements and tokens.

Each token remembers its place in the text. So an expression can be cut out exactly as it was written, and an error can
name its line.
"""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import sqlglot
from sqlglot import TokenType
from sqlglot.errors import TokenError

from medallion_assets.model.errors import ErrorAtLine
from medallion_assets.model.source_location import SourceLocation

DIALECT = "spark"
_STRINGS = (TokenType.STRING, TokenType.RAW_STRING, TokenType.NATIONAL_STRING, TokenType.HEX_STRING)
# The stretches of text in which a semicolon or a quote has no meaning: comments, strings, quoted names and parameters.
_PIECES = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?\*/)|(?P<raw>\b[rR]'[^']*')|(?P<text>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
    r"|(?P<name>`[^`]*`)|\$\{[^}]*\}",
    re.DOTALL,
)
_PARAMETER = re.compile(r"\$\{\s*([^}]*?)\s*\}")


@dataclass(frozen=True)
class Token:
    """A word, sign, string or quoted name, with its place in the text.

    `word` is its text in upper case, and is empty for a string or a quoted name. `value` is its text in the case in
    which it was written, without quotes. `depth` counts the brackets around it.
    """

    word: str
    value: str
    is_string: bool
    start: int
    end: int
    depth: int

    @property
    def is_name(self) -> bool:
        """Whether it could be the name of a column or a table: a word, even a keyword, or a name in backticks."""
        return not self.is_string and (not self.word or re.fullmatch(r"\w+", self.word) is not None)


class Tokens:
    """A stretch of tokens with a cursor, `at`, for reading them from left to right.

    To pass a token is to move the cursor beyond it. A phrase is some words in upper case, such as "GROUP BY". The
    length and the truth of this object are those of the tokens that have not been passed. `source` is the entire text,
    of which the tokens may be only a part.
    """

    def __init__(self, text: str, tokens: Sequence[Token], file: Path, first_line: int = 1) -> None:
        self.source, self.tokens, self._file, self._first_line = text, tokens, file, first_line
        self.at = 0

    @classmethod
    def of(cls, text: str, location: SourceLocation) -> "Tokens":
        """Split a text that starts at this place in a file."""
        try:
            return cls(text, list(_scan(text)), location.file, location.line)
        except TokenError:
            unquoted = _PIECES.sub(lambda piece: re.sub(r"[^\n]", " ", piece[0]), text)
            opening = re.search(r"['\"`]|/\*", unquoted)
            line = location.line + unquoted.count("\n", 0, opening.start() if opening else 0)
            raise ErrorAtLine(
                SourceLocation(location.file, line), "a quote or comment is opened and never closed."
            ) from None

    def __bool__(self) -> bool:
        return self.at < len(self.tokens)

    def __len__(self) -> int:
        return len(self.tokens) - self.at

    @property
    def source_location(self) -> SourceLocation:
        """The file and line of the next token, or of the last one if all have been passed."""
        if not self.tokens:
            return self.location_at(0)
        return self.location_at(self.tokens[min(self.at, len(self.tokens) - 1)].start)

    def location_at(self, offset: int) -> SourceLocation:
        """Return the file and line of this offset in the text."""
        return SourceLocation(self._file, self._first_line + self.source.count("\n", 0, offset))

    @property
    def text(self) -> str:
        """The text of the tokens that have not been passed, as it was written."""
        return self.source[self.tokens[self.at].start : self.tokens[-1].end] if self else ""

    def word(self, ahead: int = 0) -> str | None:
        """Return the word of the next token, or of one further `ahead` or behind. None if there is no such token."""
        return self.tokens[self.at + ahead].word if 0 <= self.at + ahead < len(self.tokens) else None

    def sees(self, phrase: str) -> bool:
        """Whether this phrase comes next. Nothing is passed."""
        return all(self.word(n) == word for n, word in enumerate(phrase.split()))

    def sees_string(self) -> bool:
        return bool(self) and self.tokens[self.at].is_string

    def take(self, *phrases: str) -> str | None:
        """Pass and return the first of these phrases that comes next. Return None if none of them does."""
        found = next(filter(self.sees, phrases), None)
        if found:
            self.at += len(found.split())
        return found

    def expect(self, *phrases: str) -> str:
        """As `take`, but raise `DefinitionError` if none of the phrases comes next."""
        return self.take(*phrases) or self.unexpected(" or ".join(phrases))

    def next(self) -> Token:
        """Pass and return one token."""
        if not self:
            self.unexpected("more")
        self.at += 1
        return self.tokens[self.at - 1]

    def name(self) -> str:
        """Pass and return a name."""
        if not self or not self.tokens[self.at].is_name:
            self.unexpected("a name")
        return self.next().value

    def dotted_name(self) -> list[str]:
        """Pass a name such as `sales.orders`, and return its parts."""
        parts = [self.name()]
        while self.take("."):
            parts.append(self.name())
        return parts

    def string(self) -> str:
        """Pass a string in quotes, and return its value. Strings that follow each other are joined, as in Spark."""
        if not self.sees_string():
            self.unexpected("a string in quotes")
        value = self.next().value
        return value + self.string() if self.sees_string() else value

    def part(self, start: int, end: int | None = None) -> "Tokens":
        """Return the tokens from one index to another, with a cursor of their own. `part(0)` is a fresh copy."""
        return Tokens(self.source, self.tokens[start:end], self._file, self._first_line)

    def between(self, start: int, end: int | None = None) -> "Tokens":
        """Return the tokens between two offsets in the text, but none beyond the brackets that the first is in."""
        found = [token for token in self.tokens if 0 <= start <= token.start and (end is None or token.start < end)]
        inside = itertools.takewhile(lambda token: token.depth >= found[0].depth, found)
        return Tokens(self.source, list(inside), self._file, self._first_line)

    def until(self, *phrases: str) -> "Tokens":
        """Pass and return the tokens before the first of these phrases outside brackets, or all that are left."""
        start = self.at
        depth = self.tokens[start].depth if self else 0
        while self:
            could_be_keyword = self.tokens[self.at].depth <= depth and self.word(-1) != "."
            if could_be_keyword and any(map(self.sees, phrases)):
                break
            self.at += 1
        return self.part(start, self.at)

    def bracketed(self) -> "Tokens":
        """Pass a pair of brackets, and return what is in them."""
        self.expect("(")
        start, depth = self.at, self.tokens[self.at - 1].depth
        end = next((n for n in range(start, len(self.tokens)) if self.tokens[n].depth <= depth), None)
        if end is None:
            self.fail("a bracket that opens here is never closed")
        self.at = end + 1
        return self.part(start, end)

    def split(self) -> list["Tokens"]:
        """Pass all that is left, and return the parts between its commas."""
        parts = []
        while self:
            parts.append(self.until(","))
            self.take(",")
        return [part for part in parts if part]

    def names(self) -> tuple[str, ...]:
        """Pass all that is left, as a list of columns. Return the last part of each column's name."""
        found = []
        for part in self.split():
            found.append(part.dotted_name()[-1])
            part.finish()
        return tuple(found)

    def finish(self) -> None:
        """Raise `DefinitionError` if any token has not been passed."""
        if self:
            self.unsupported(" ".join(token.value for token in self.tokens[self.at : self.at + 4]))

    def fail(self, problem: str) -> NoReturn:
        """Raise `DefinitionError`, with the file and line of the next token."""
        raise ErrorAtLine(self.source_location, f"{problem}{'' if problem.endswith(('.', '?')) else '.'}")

    def unexpected(self, wanted: str) -> NoReturn:
        found = repr(self.tokens[self.at].value) if self else "nothing more"
        self.fail(f"expected {wanted}, and found {found}")

    def unsupported(self, what: str, advice: str = "") -> NoReturn:
        self.fail(f"{what} is not supported. {advice}".strip())


def statements(text: str, location: SourceLocation) -> Iterator[Tokens]:
    """Yield the tokens of each statement. If any statement cannot be split into tokens, raise before the first."""
    yield from [Tokens.of(statement, place) for statement, place in statement_texts(text, location)]


def statement_texts(text: str, location: SourceLocation) -> Iterator[tuple[str, SourceLocation]]:
    """Yield the text of each statement, from its first word on, with the place where it starts.

    A statement ends at a semicolon or, in a Databricks notebook, at the end of a cell.
    """

    def blanked(piece: re.Match[str]) -> str:
        """Text of the same length, which has semicolons only if the piece ends a statement."""
        if re.fullmatch(r"-- COMMAND -+\s*", piece[0]):
            return ";" * len(piece[0])
        return (" " if piece["comment"] else "x") * len(piece[0])

    line, counted_to = location.line, 0
    for statement in re.finditer(r"[^;\s]([^;]*[^;\s])?", _PIECES.sub(blanked, text)):
        line, counted_to = line + text.count("\n", counted_to, statement.start()), statement.start()
        yield text[statement.start() : statement.end()], SourceLocation(location.file, line)


def fill(text: str, parameters: Mapping[str, str], location: SourceLocation) -> str:
    """Return the text with the value of each parameter in place of its `${name}`.

    A value cannot change the statement around it. In a string or a quoted name it is escaped. Anywhere else it may hold
    only names, numbers and operators.
    """

    def filled(piece: re.Match[str]) -> str:
        def value(use: re.Match[str]) -> str:
            place = SourceLocation(location.file, location.line + text.count("\n", 0, piece.start() + use.start()))
            if (given := parameters.get(use[1])) is None:
                raise ErrorAtLine(place, f"the parameter {use[0]} has no value. Give one with --param {use[1]}=….")
            if piece["text"]:
                return re.sub(r"""(['"\\])""", r"\\\1", given).replace("\n", r"\n")
            if piece["name"]:
                return given.replace("`", "``")
            if re.search("'" if piece["raw"] else r"[^\w .+*/=<>-]|--|/\*", given):
                raise ErrorAtLine(
                    place, f"{use[0]} is {given!r}, which is not a name or a number. Put {use[0]} in quotes."
                )
            return given

        return piece[0] if piece["comment"] else _PARAMETER.sub(value, piece[0])

    return _PIECES.sub(filled, text)


def splice(text: str, edits: Iterable[tuple[int, int, str]]) -> str:
    """Return the text with these edits made. Each is the start and the end of a stretch, and its new text."""
    pieces, at = [], 0
    for start, end, new in sorted(edits):
        pieces += [text[at:start], new]
        at = end
    return "".join([*pieces, text[at:]])


def _scan(text: str) -> Iterator[Token]:
    depth = 0
    for token in sqlglot.tokenize(text, DIALECT):
        start, end, kind = token.start, token.end + 1, token.token_type
        if kind in _STRINGS or kind == TokenType.IDENTIFIER:
            yield Token("", token.text, kind in _STRINGS, start, end, depth)
        elif kind != TokenType.HINT:
            if kind in (TokenType.R_PAREN, TokenType.R_BRACKET):
                depth -= 1
            elif kind == TokenType.SEMICOLON:
                depth = 0
            for word in re.finditer(r"\S+", text[start:end]):  # ORDER BY and the like are one token to sqlglot.
                yield Token(word[0].upper(), word[0], False, start + word.start(), start + word.end(), depth)
            if kind in (TokenType.L_PAREN, TokenType.L_BRACKET):
                depth += 1
