"""Rewriting Databricks' JSON paths, such as `payload:customer.id`, as calls of Spark's own functions.

A path reads a field from a column of JSON text. One that is selected without an alias is named after its last field.
"""

import itertools
import re
from collections.abc import Iterator

from medallion_assets.analysis.sql.tokens import Tokens, splice
from medallion_quality.spelling import identifier, literal

# A piece of the SQL that each plain name in a path becomes.
_MATCHING_NAME = "(key, value) -> lower(key) = "


def had_json_path(rewritten: str) -> bool:
    """Whether `without_json_paths` has rewritten a path such as `column:field` in this SQL."""
    return _MATCHING_NAME in rewritten


def without_json_paths(tokens: Tokens) -> str:
    """Return the entire text that the tokens are from, with each JSON path rewritten."""
    return splice(tokens.source, _edits(tokens.part(0)))


def _edits(tokens: Tokens) -> Iterator[tuple[int, int, str]]:
    """Yield the start, the end and the new text of each path. Its line breaks are kept, so that later lines stay."""
    within_type = 0  # How deep we are in a STRUCT<…>, where a colon stands between a field and its type.
    while tokens:
        first = tokens.at
        token = tokens.next()
        if token.word == "<" and (within_type or tokens.word(-2) == "STRUCT"):
            within_type += 1
        elif token.word in (">", ">>") and within_type:
            within_type = max(0, within_type - len(token.word))
        elif token.is_name and not within_type:
            while tokens.sees(".") and len(tokens) > 1 and tokens.tokens[tokens.at + 1].is_name:
                tokens.at += 2
            column = tokens.part(first, tokens.at).text
            if tokens.take(":"):
                value, last_field = _follow(column, tokens)
                if tokens.sees("::") and _ends_item(tokens, ahead=2):  # A cast such as `::int` keeps the name.
                    tokens.next()
                    value += f"::{tokens.next().value}"
                if last_field and _starts_select_item(tokens, first) and _ends_item(tokens):
                    value += f" AS {identifier(last_field)}"
                end = tokens.tokens[tokens.at - 1].end
                yield token.start, end, value + "\n" * tokens.source.count("\n", token.start, end)


def _starts_select_item(tokens: Tokens, index: int) -> bool:
    """Whether the token at this index is the first of an item in a SELECT list."""
    depth = tokens.tokens[index].depth
    same_brackets = itertools.takewhile(lambda token: token.depth >= depth, reversed(tokens.tokens[:index]))
    words_before = [token.word for token in same_brackets if token.depth == depth]
    clause = next((word for word in words_before if word in ("SELECT", "FROM", "BY")), None)
    return clause == "SELECT" and words_before[0] in ("SELECT", "DISTINCT", ",")


def _ends_item(tokens: Tokens, ahead: int = 0) -> bool:
    """Whether an item of a SELECT list ends before the next token, or before one further `ahead`."""
    return tokens.word(ahead) in (",", "FROM", ")", None)


def _follow(value: str, tokens: Tokens) -> tuple[str, str | None]:
    """Pass the steps of a path. Return the SQL that takes them into the JSON text `value`, and the last field's name.

    A plain name, as in `:city`, matches in any case. A name in brackets, as in `:['city']`, matches only exactly.
    """
    name = None
    if not tokens.sees("["):
        name = tokens.name()
        value = _field(value, name)
    while step := tokens.take(".", ":", "["):
        if step == ":" and tokens.sees("["):
            continue
        if step != "[":
            name = tokens.name()
            value = _field(value, name)
        elif tokens.sees_string():
            name = tokens.string()
            value = f"try_element_at({_members(value)}, {literal(name)})"
            tokens.expect("]")
        else:
            index = tokens.next().value
            if not re.fullmatch(r"\d+", index):
                tokens.unsupported(f"[{index}] in a JSON path", "Use from_json, or get_json_object.")
            value = f"get_json_object({value}, '$[{index}]')"
            tokens.expect("]")
    return value, name


def _members(value: str) -> str:
    """SQL for the members of a JSON object, as a map of texts."""
    return f"from_json({value}, 'MAP<STRING, STRING>')"


def _field(value: str, name: str) -> str:
    """SQL for the first member of a JSON object that has this name in any case."""
    matching = f"map_filter({_members(value)}, {_MATCHING_NAME}{literal(name.lower())})"
    return f"try_element_at(map_values({matching}), 1)"
