r"""Translating regular expressions from Java's dialect, which Spark uses, to Rust's, which Sail uses.

For example, \d matches only 0 to 9 in Java, and any Unicode digit in Rust, so it becomes [0-9]. A pattern that cannot
be translated is refused. If the translation differs only on certain texts, such a text fails the query.
"""

import re

from medallion_quality.sail.calls import CALL, Call, Correction, Differs, fail_if, slot
from medallion_quality.sail.operands import cast_to_signature
from medallion_quality.spelling import literal

_LINE_ENDS = r"\n\r\x{85}\x{2028}\x{2029}"
_CLASSES = {"d": "0-9", "w": "a-zA-Z0-9_", "s": r" \t\n\x0B\f\r"}
# One element of a pattern, such as an escape, the start of a group with flags, or a single character.
_PIECE = re.compile(r"\\[pP]\{\w*\}|\\.|\(\?[a-zA-Z-]+[:)]|[*+?}]\+|\[:\w+:\]|\[\^?\]?|--|~~|.", re.DOTALL)
# The escapes that mean the same in both dialects.
_SAME_ESCAPE = re.compile(r"\\([tnrfxuAzbB]|[pP]\{[A-Z][a-z]?\}|[^a-zA-Z0-9<>])")


def correction(call: Call) -> Correction:
    """The correction for a function whose first two operands are the text and the pattern."""
    pattern = call.operands[1].constant
    if not isinstance(pattern, str):
        raise Differs(f"{call.name}() with a pattern that is not a literal")
    only_tests = call.name in ("rlike", "regexp", "regexp_like")
    translated, risky_texts = _translated(pattern, only_tests)
    operands = cast_to_signature(call, "TA")
    if translated != pattern:
        operands[1] = literal(translated)
    empty_match_matters = call.name in ("split", "regexp_count", "regexp_extract_all")
    if call.name == "regexp_replace":
        written = call.operands[2].constant
        operands[2] = literal(_translated_replacement(written))
        empty_match_matters = written != "" and not pattern.startswith("^")
    if empty_match_matters and _can_match_empty_text(pattern):
        raise Differs(f"{call.name}() with the pattern {pattern!r}, which can match the empty text")
    replacement = f"CAST({CALL} AS INT)" if call.name == "regexp_count" else CALL
    if risky_texts:
        is_risky = f"rlike({slot(0)}, {literal('|'.join(sorted(risky_texts)))})"
        replacement = fail_if(
            is_risky, f"the pattern {pattern!r} on text with a last line break or letters outside ASCII", replacement
        )
    return Correction(operands, replacement)


def _translated(pattern: str, only_tests: bool) -> tuple[str, set[str]]:
    """The pattern in Rust's dialect, and regular expressions for the texts on which it could still differ.

    `only_tests` says that the call asks only whether the pattern matches, and not which text it matches.
    """
    pieces, risky_texts, class_depth = [], set(), 0
    flags = re.match(r"\(\?([is]+)\)", pattern)
    rest = pattern[flags.end() :] if flags else pattern
    if flags and "i" in flags[1]:
        # Java folds only ASCII. Rust also takes the Kelvin sign for a k, and the long s for an s.
        risky_texts.add(r"[\x{17f}\x{212a}]" if pattern.isascii() else r"[^\x00-\x7f]")
    for found in _PIECE.finditer(rest):
        piece = found[0]
        if piece[0] == "\\" and piece[1:].lower() in _CLASSES:
            negation = "^" if piece.isupper() else ""
            piece = f"[{negation}{_CLASSES[piece[1].lower()]}]"
        elif _differs(piece, in_class=class_depth > 0):
            raise Differs(f"{piece} in the pattern {pattern!r}")
        elif piece in (r"\b", r"\B"):
            risky_texts.add(r"[\w&&[^\x00-\x7f]]")
        elif piece[0] == "[":
            class_depth += 1
        elif piece == "]":
            class_depth = max(0, class_depth - 1)
        elif piece == "." and not class_depth and not (flags and "s" in flags[1]):
            piece = f"[^{_LINE_ENDS}]"
        elif piece == "$" and not class_depth:  # In Java it also matches before a last line break.
            if only_tests and found.end() == len(rest):
                piece = rf"(?:\r\n|[{_LINE_ENDS}])?\z"
            else:
                risky_texts.add(rf"[{_LINE_ENDS}]\z")
        pieces.append(piece)
    return (flags[0] if flags else "") + "".join(pieces), risky_texts


def _differs(piece: str, in_class: bool) -> bool:
    """Whether an element of a pattern means something else in Rust. `in_class` says that it is between [ and ]."""
    if piece[0] == "\\":
        return not _SAME_ESCAPE.fullmatch(piece)
    if in_class:
        return piece in ("--", "~~") or piece.startswith("[:")
    return piece.startswith("(?") or piece in ("*+", "++", "?+", "}+")


def _translated_replacement(written: str | int | None) -> str:
    r"""The replacement text of regexp_replace() in Rust's dialect: $1 becomes ${1}, and \$ becomes $$."""
    if not isinstance(written, str) or "\\\\" in written or re.search(r"\$\d\d", written):
        raise Differs("regexp_replace() with a replacement that is not a literal, or has a backslash or a tenth group")

    def translated(found: re.Match[str]) -> str:
        return f"${{{found[2]}}}" if found[2] else found[1].replace("$", "$$")

    return re.sub(r"\\(.)|\$(\d)", translated, written)


def _can_match_empty_text(pattern: str) -> bool:
    try:
        return re.search(re.sub(r"\\[pP]\{\w*\}", "x", pattern).replace(r"\b", ""), "") is not None
    except re.error:
        return True
