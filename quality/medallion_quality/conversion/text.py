"""Spark SQL that trims and matches text, with regular expressions that Spark, Sail and Python all read alike."""

import re

from medallion_quality.spelling import literal

WHITE_SPACE = " \t\n\r\v\f\x85\u00a0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(
    map(chr, range(0x2000, 0x200C))
)
PADDING = f"[{WHITE_SPACE}]*"
# A formula such as ="00123".
EXCEL_TEXT = '="[^"]*(?:""[^"]*)*"'
_BETWEEN_QUOTES = '(?s)"(.*)"'


def stripped(text: str) -> str:
    """SQL: the text without the white space around it."""
    return f"btrim({text}, {literal(WHITE_SPACE)})"


def trimmed(text: str) -> str:
    """SQL: the stripped text, or NULL for a blank."""
    return f"nullif({stripped(text)}, '')"


def matches(text: str, pattern: str) -> str:
    """SQL: the whole text matches."""
    # $ would also match before a final line break.
    return f"{text} RLIKE " + literal(rf"\A(?:{pattern})\z")


def matches_padded(text: str, pattern: str) -> str:
    """SQL: the whole text matches, but for white space around it."""
    return matches(text, f"{PADDING}(?:{pattern}){PADDING}")


def escaped(word: str) -> str:
    """A regular expression for exactly this word. `re.escape` also escapes characters that Sail wants bare."""
    return re.sub(r"[\\.^$|?*+(){}\[\]]", r"\\\g<0>", word)


def without_excel_quotes(text: str) -> str:
    """SQL: `00123` for `="00123"`, the formula that keeps Excel from making a number of it. Other text is unchanged."""
    inside = f"regexp_extract({text}, {literal(_BETWEEN_QUOTES)}, 1)"
    return f"""CASE WHEN {matches_padded(text, EXCEL_TEXT)} THEN replace({inside}, '""', '"') ELSE {text} END"""


def first_of(values: list[str]) -> str:
    """SQL: the first of these values that is not NULL."""
    if len(values) == 1:
        return values[0]
    return f"coalesce({', '.join(values)})"
