"""A row's value as HTML in which everything that it has can be seen.

NULL, empty text and the text "NULL" look different. So do spaces at either end, and characters that have no shape.
"""

import re
import unicodedata

from markupsafe import Markup, escape

_SIGNS = {" ": ("␣", "space"), "\n": ("↵", "line break"), "\t": ("⇥", "tab")}
# Spaces at either end, and any character but printable ASCII.
_MAY_BE_INVISIBLE = re.compile(r"(\A +| +\Z|[^ -~])")


def shown_value(value: str | None, most: int = 200) -> Markup:
    """The value as HTML. A text of over `most` characters loses its middle, and says how long it is."""
    if not value:
        return Markup('<span class="no-value">{}</span>').format("NULL" if value is None else "empty text")
    if len(value) <= most:
        return _visible(value)
    start, end = value[: most - most // 4], value[-(most // 4) :]
    gap = Markup('<span class="no-value">… {:,} characters in all …</span>').format(len(value))
    return _visible(start.rstrip(" ") or start) + gap + _visible(end.lstrip(" ") or end)


def _visible(text: str) -> Markup:
    if text.isprintable() and text == text.strip():
        return escape(text)
    plain_and_doubtful = _MAY_BE_INVISIBLE.split(text)
    return Markup().join(
        Markup().join(map(_character, part)) if index % 2 else part for index, part in enumerate(plain_and_doubtful)
    )


def _character(character: str) -> Markup:
    if character.isprintable() and character != " ":
        return escape(character)
    code = f"U+{ord(character):04X}"
    sign, name = _SIGNS.get(character) or (code, unicodedata.name(character, code).lower())
    return Markup('<span class="invisible" role="img" aria-label="{0}" title="{0}">{1}</span>').format(name, sign)
