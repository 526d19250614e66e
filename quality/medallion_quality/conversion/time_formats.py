"""Examining a Spark date pattern such as `dd.MM.yyyy HH:mm`: its fields, any zone that it states, and its mistakes."""

import re

_TOKEN = re.compile(r"'[^']*'|([A-Za-z])\1*|.", re.DOTALL)
_UTC_NAME = r"(?<![A-Za-z])(?:UTC|GMT|UT|Z|Zulu)(?![A-Za-z])"
_NAMED_OFFSET = re.compile(_UTC_NAME + r" ?([+-])([0-9]{1,2}):?([0-9]{2})?", re.IGNORECASE)
_BARE_OFFSET = re.compile(r"([+-])([01][0-9]):?([0-5][0-9])?$")


def tokens(pattern: str) -> list[str]:
    """The pattern's fields (`yyyy`), quoted texts (`'T'`) and single marks, in order."""
    return [found[0] for found in _TOKEN.finditer(pattern)]


def is_field(token: str) -> bool:
    return token.isascii() and token.isalpha()


def literal_text(token: str) -> str:
    """The characters that a token which is not a field matches. Two quotes in a row mean an apostrophe."""
    return token.strip("'") or "'"


def has_offset(pattern: str) -> bool:
    """Whether values in this pattern give their own offset from UTC."""
    return any(token[0] in "XxZ" for token in tokens(pattern))


def has_short_year(pattern: str) -> bool:
    return "yy" in tokens(pattern)


def spelled_offset(pattern: str) -> str | None:
    """The UTC offset that the pattern's fixed text states, such as `+00:00` for `HH:mm 'UTC'`, or None.

    Spark itself would match such text and ignore its meaning.
    """
    texts = ["\0" if is_field(token) else literal_text(token) for token in tokens(pattern) if token not in "[]"]
    spelled = "".join(texts)
    offset = _NAMED_OFFSET.search(spelled)
    if not offset and {"H", "HH", "h", "hh"} & set(tokens(pattern)):
        offset = _BARE_OFFSET.search(spelled)
    if offset:
        sign, hours, minutes = offset.groups("00")
        return f"{sign}{hours.zfill(2)}:{minutes}"
    if re.search(_UTC_NAME, spelled, re.IGNORECASE):
        return "+00:00"
    return None


def variants(pattern: str) -> list[str]:
    """Every form of the pattern with or without each of its [optional] parts, the fullest first.

    `yyyy-MM[-dd]` gives `yyyy-MM-dd` and `yyyy-MM`.
    """
    parts = tokens(pattern)
    if "]" not in parts:
        return [pattern]
    end = parts.index("]")
    start = max(position for position in range(end) if parts[position] == "[")
    before, optional, after = parts[:start], parts[start + 1 : end], parts[end + 1 :]
    both = variants(_joined(before + optional + after)) + variants(_joined(before + after))
    return list(dict.fromkeys(both))


def _joined(parts: list[str]) -> str:
    """The tokens as a pattern. Quoted texts that touch are merged, or their two quotes would read as an apostrophe."""
    pattern = ""
    for part in parts:
        if pattern.endswith("'") and part.startswith("'") and part != "''":
            pattern = pattern[:-1] + part[1:]
        else:
            pattern += part
    return pattern


def problem(pattern: str) -> str | None:
    """Why the pattern is refused, or None. Spark would accept most of these patterns, and give the wrong time."""
    letters = re.sub(r"'[^']*'", "", pattern)
    if "%" in letters:
        return "is a strftime format, and Spark's patterns are needed"
    if "'" in letters or letters.count("[") != letters.count("]"):
        return "leaves a quote or bracket open"
    if not _brackets_nest(letters):
        return "closes a bracket that it has not opened"
    if "z" in letters or "V" in letters:
        return "has a zone's name (z or VV); leave that out, and set zone_names=True"
    if odd := re.search(r"(?![yMdHhmsSaXxZ])[A-Za-z{}#]|y{5}|M{5}|[dHhms]{3}(?<=ddd|HHH|hhh|mmm|sss)|aa", letters):
        return f"has {odd[0]!r}, which cannot be read (the year is yyyy, the day dd, and plain letters go in quotes)"
    if "y" not in letters or "M" not in letters:
        return "lacks a year (yyyy) or a month (MM; mm is minutes)"
    if "h" in letters and "a" not in letters:
        return "has a 12-hour clock (hh) but no AM or PM (a); the 24-hour clock is HH"
    if "m" in letters and not {"H", "h"} & set(letters):
        return "has minutes (mm) but no hour; the month is MM"
    return None


def _brackets_nest(letters: str) -> bool:
    return all(letters.count("[", 0, end) >= letters.count("]", 0, end) for end in range(len(letters)))
