"""Databricks' `column:field`, which reads from JSON text, in Spark's own functions."""

import re
from collections.abc import Iterator

from medallion_assets.analysis.sql.tokens import Tokens, splice
from medallion_quality.spelling import literal


def without_json_paths(tokens: Tokens) -> str:
    """The tokens' whole source text, with each path rewritten."""
    return splice(tokens.source, _edits(tokens.part(0)))


def _edits(tokens: Tokens) -> Iterator[tuple[int, int, str]]:
    within_type = 0  # A colon there stands between a field and its type.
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
                value = _follow(column, tokens)
                end = tokens.tokens[tokens.at - 1].end
                yield token.start, end, value + "\n" * tokens.source.count("\n", token.start, end)


def _follow(value: str, tokens: Tokens) -> str:
    """A name matches in any case, and one in brackets only as it is written."""
    if not tokens.sees("["):
        value = _field(value, tokens.name())
    while step := tokens.take(".", ":", "["):
        if step == ":" and tokens.sees("["):
            continue
        if step != "[":
            value = _field(value, tokens.name())
        elif tokens.sees_string():
            value = f"try_element_at({_members(value)}, {literal(tokens.string())})"
            tokens.expect("]")
        else:
            index = tokens.next().value
            if not re.fullmatch(r"\d+", index):
                tokens.unsupported(f"[{index}] in a JSON path", "Use from_json, or get_json_object.")
            value = f"get_json_object({value}, '$[{index}]')"
            tokens.expect("]")
    return value


def _members(value: str) -> str:
    return f"from_json({value}, 'MAP<STRING, STRING>')"


def _field(value: str, name: str) -> str:
    matching = f"map_filter({_members(value)}, (key, value) -> lower(key) = {literal(name.lower())})"
    return f"try_element_at(map_values({matching}), 1)"
