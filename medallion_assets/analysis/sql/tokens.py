"""SQL text as statements and tokens that remember their place, so that expressions are cut out, not rewritten."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import sqlglot
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import TokenType

from medallion_assets.model.source_location import SourceLocation
from medallion_quality.errors import DefinitionError

DIALECT = "spark"
_STRINGS = (TokenType.STRING, TokenType.RAW_STRING, TokenType.NATIONAL_STRING, TokenType.HEX_STRING)
_PIECES = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?\*/)|(?P<raw>\b[rR]'[^']*')|(?P<text>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
    r"|(?P<name>`[^`]*`)|\$\{[^}]*\}",
    re.DOTALL,
)
_PARAMETER = re.compile(r"\$\{\s*([^}]*?)\s*\}")


@dataclass(frozen=True)
class Token:
    """A word, sign, string or quoted name, with its place in the text.

    `word` is in upper case, and empty for a string or a quoted name. `depth` counts the brackets around it.
    """

    word: str
    value: str
    is_string: bool
    start: int
    end: int
    depth: int

    @property
    def is_name(self) -> bool:
        return not self.is_string and (not self.word or re.fullmatch(r"\w+", self.word) is not None)


class Tokens:
    """A stretch of tokens, read from left to right."""

    def __init__(self, text: str, tokens: Sequence[Token], file: Path, first_line: int = 1) -> None:
        self.source, self.tokens, self._file, self._first_line = text, tokens, file, first_line
        self.at = 0

    @classmethod
    def of(cls, text: str, origin: SourceLocation) -> "Tokens":
        try:
            return cls(text, list(_scan(text)), origin.file, origin.line)
        except TokenError:
            closed = _PIECES.sub(lambda piece: re.sub(r"[^\n]", " ", piece[0]), text)
            opening = re.search(r"['\"`]|/\*", closed)
            line = origin.line + closed.count("\n", 0, opening.start() if opening else 0)
            raise DefinitionError(
                f"{SourceLocation(origin.file, line)}: a quote or comment is opened and never closed."
            ) from None

    def __bool__(self) -> bool:
        return self.at < len(self.tokens)

    def __len__(self) -> int:
        return len(self.tokens) - self.at

    @property
    def origin(self) -> SourceLocation:
        return self.origin_at(self.tokens[min(self.at, len(self.tokens) - 1)].start if self.tokens else 0)

    def origin_at(self, offset: int) -> SourceLocation:
        return SourceLocation(self._file, self._first_line + self.source.count("\n", 0, offset))

    @property
    def text(self) -> str:
        """What is left, as it was written."""
        return self.source[self.tokens[self.at].start : self.tokens[-1].end] if self else ""

    def word(self, ahead: int = 0) -> str | None:
        return self.tokens[self.at + ahead].word if 0 <= self.at + ahead < len(self.tokens) else None

    def sees(self, phrase: str) -> bool:
        return all(self.word(n) == word for n, word in enumerate(phrase.split()))

    def sees_string(self) -> bool:
        return bool(self) and self.tokens[self.at].is_string

    def take(self, *phrases: str) -> str | None:
        """Pass the first of these phrases that comes next."""
        found = next(filter(self.sees, phrases), None)
        if found:
            self.at += len(found.split())
        return found

    def expect(self, *phrases: str) -> str:
        return self.take(*phrases) or self.unexpected(" or ".join(phrases))

    def next(self) -> Token:
        if not self:
            self.unexpected("more")
        self.at += 1
        return self.tokens[self.at - 1]

    def name(self) -> str:
        return self.next().value if self and self.tokens[self.at].is_name else self.unexpected("a name")

    def dotted_name(self) -> list[str]:
        parts = [self.name()]
        while self.take("."):
            parts.append(self.name())
        return parts

    def string(self) -> str:
        if not self.sees_string():
            self.unexpected("a string in quotes")
        value = self.next().value
        return value + self.string() if self.sees_string() else value

    def part(self, start: int, end: int | None = None) -> "Tokens":
        return Tokens(self.source, self.tokens[start:end], self._file, self._first_line)

    def between(self, start: int, end: int | None = None) -> "Tokens":
        """The tokens from one offset in the text to another, or to the end of the brackets that the first is in."""
        found = [token for token in self.tokens if 0 <= start <= token.start and (end is None or token.start < end)]
        inside = itertools.takewhile(lambda token: token.depth >= found[0].depth, found)
        return Tokens(self.source, list(inside), self._file, self._first_line)

    def until(self, *phrases: str) -> "Tokens":
        """Pass and return the tokens before the first of these phrases outside brackets, or all that are left."""
        start = self.at
        depth = self.tokens[start].depth if self else 0
        while self and (self.tokens[self.at].depth > depth or self.word(-1) == "." or not any(map(self.sees, phrases))):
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
        found = []
        for part in self.split():
            found.append(part.dotted_name()[-1])
            part.finish()
        return tuple(found)

    def finish(self) -> None:
        if self:
            self.unsupported(" ".join(token.value for token in self.tokens[self.at : self.at + 4]))

    def fail(self, problem: str) -> NoReturn:
        raise DefinitionError(f"{self.origin}: {problem}{'' if problem.endswith(('.', '?')) else '.'}")

    def unexpected(self, wanted: str) -> NoReturn:
        found = repr(self.tokens[self.at].value) if self else "nothing more"
        self.fail(f"expected {wanted}, and found {found}")

    def unsupported(self, what: str, advice: str = "") -> NoReturn:
        self.fail(f"{what} is not supported. {advice}".strip())


def statements(text: str, origin: SourceLocation) -> Iterator[Tokens]:
    """Each statement of the text. None is given unless all can be read."""
    yield from [Tokens.of(statement, place) for statement, place in statement_texts(text, origin)]


def statement_texts(text: str, origin: SourceLocation) -> Iterator[tuple[str, SourceLocation]]:
    """Each statement from its first word on. In a Databricks notebook, the end of a cell ends one too."""

    def blanked(piece: re.Match[str]) -> str:
        is_cell_end = re.fullmatch(r"-- COMMAND -+\s*", piece[0])
        filler = ";" if is_cell_end else " " if piece["comment"] else "x"
        return filler * len(piece[0])

    line, counted_to = origin.line, 0
    for statement in re.finditer(r"[^;\s]([^;]*[^;\s])?", _PIECES.sub(blanked, text)):
        line, counted_to = line + text.count("\n", counted_to, statement.start()), statement.start()
        yield text[statement.start() : statement.end()], SourceLocation(origin.file, line)


def fill(text: str, parameters: Mapping[str, str], origin: SourceLocation) -> str:
    """Replace `${name}`. In a string or a quoted name the value is escaped, so it cannot end either."""

    def filled(piece: re.Match[str]) -> str:
        def value(use: re.Match[str]) -> str:
            place = SourceLocation(origin.file, origin.line + text.count("\n", 0, piece.start() + use.start()))
            if (given := parameters.get(use[1])) is None:
                raise DefinitionError(
                    f"{place}: the parameter {use[0]} has no value. Give one with --param {use[1]}=…."
                )
            if piece["text"]:
                return re.sub(r"""(['"\\])""", r"\\\1", given).replace("\n", r"\n")
            if piece["name"]:
                return given.replace("`", "``")
            if re.search("'" if piece["raw"] else r"[^\w .+*/=<>-]|--|/\*", given):
                raise DefinitionError(
                    f"{place}: {use[0]} is {given!r}, which is not a name or a number. Put {use[0]} in quotes."
                )
            return given

        return piece[0] if piece["comment"] else _PARAMETER.sub(value, piece[0])

    return _PIECES.sub(filled, text)


def splice(text: str, edits: Iterable[tuple[int, int, str]]) -> str:
    """Replace stretches of text, each given by its start and end."""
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
