"""Java's regular expressions, respelled for Sail's, which are Rust's. There, \\w and \\d take in all of Unicode."""

import re

from medallion_quality.sail.calls import CALL, Call, Correction, Differs, slot, unless
from medallion_quality.spelling import literal

_LINE_ENDS = r"\n\r\x{85}\x{2028}\x{2029}"
_CLASSES = {"d": "0-9", "w": "a-zA-Z0-9_", "s": r" \t\n\x0B\f\r"}
_PIECE = re.compile(r"\\[pP]\{\w*\}|\\.|\(\?[a-zA-Z-]+[:)]|[*+?}]\+|\[:\w+:\]|\[\^?\]?|--|~~|.", re.DOTALL)
_SAME_ESCAPE = re.compile(r"\\([tnrfxuAzbB]|[pP]\{[A-Z][a-z]?\}|[^a-zA-Z0-9<>])")


def correction(call: Call) -> Correction:
    """For a function whose first operands are the text and the pattern."""
    pattern = call.operands[1].constant
    if not isinstance(pattern, str):
        raise Differs(f"{call.name}() with a pattern that is not a literal")
    only_tests = call.name in ("rlike", "regexp", "regexp_like")
    respelled, doubts = _respelled(pattern, only_tests)
    operands = {1: literal(respelled)} if respelled != pattern else {}
    leaves_a_mark = call.name in ("split", "regexp_count", "regexp_extract_all")
    if call.name == "regexp_replace":
        written = call.operands[2].constant
        operands[2] = literal(_replacement(written))
        leaves_a_mark = written != "" and not pattern.startswith("^")
    if leaves_a_mark and _matches_nothing(pattern):
        raise Differs(f"{call.name}() with the pattern {pattern!r}, which can match the empty text")
    whole = f"CAST({CALL} AS INT)" if call.name == "regexp_count" else CALL
    if doubts:
        doubt = f"rlike({slot(0)}, {literal('|'.join(sorted(doubts)))})"
        whole = unless(doubt, f"the pattern {pattern!r} on text with a last line break or letters outside ASCII", whole)
    return Correction(operands, whole)


def _respelled(pattern: str, only_tests: bool) -> tuple[str, set[str]]:
    """The pattern for Sail, and patterns for the texts on which that could still differ."""
    pieces, doubts, depth = [], set(), 0
    flags = re.match(r"\(\?([is]+)\)", pattern)
    rest = pattern[flags.end() :] if flags else pattern
    if flags and "i" in flags[1]:
        # Java folds only ASCII. Rust also takes the Kelvin sign for a k, and the long s for an s.
        doubts.add(r"[\x{17f}\x{212a}]" if pattern.isascii() else r"[^\x00-\x7f]")
    for found in _PIECE.finditer(rest):
        piece = found[0]
        if piece[0] == "\\" and piece[1:].lower() in _CLASSES:
            piece = f"[{'^' if piece.isupper() else ''}{_CLASSES[piece[1].lower()]}]"
        elif _differs(piece, in_class=depth > 0):
            raise Differs(f"{piece} in the pattern {pattern!r}")
        elif piece in (r"\b", r"\B"):
            doubts.add(r"[\w&&[^\x00-\x7f]]")
        elif piece[0] == "[":
            depth += 1
        elif piece == "]":
            depth = max(0, depth - 1)
        elif piece == "." and not depth and not (flags and "s" in flags[1]):
            piece = f"[^{_LINE_ENDS}]"
        elif piece == "$" and not depth:  # In Java it also matches before a last line break.
            if only_tests and found.end() == len(rest):
                piece = rf"(?:\r\n|[{_LINE_ENDS}])?\z"
            else:
                doubts.add(rf"[{_LINE_ENDS}]\z")
        pieces.append(piece)
    return (flags[0] if flags else "") + "".join(pieces), doubts


def _differs(piece: str, in_class: bool) -> bool:
    if piece[0] == "\\":
        return not _SAME_ESCAPE.fullmatch(piece)
    if in_class:
        return piece in ("--", "~~") or piece.startswith("[:")
    return piece.startswith("(?") or piece in ("*+", "++", "?+", "}+")


def _replacement(written: str | int | None) -> str:
    """Java's $1 is Rust's ${1}, and its \\$ is $$."""
    if not isinstance(written, str) or "\\\\" in written or re.search(r"\$\d\d", written):
        raise Differs("regexp_replace() with a replacement that is not a literal, or has a backslash or a tenth group")

    def respelled(found: re.Match[str]) -> str:
        return f"${{{found[2]}}}" if found[2] else found[1].replace("$", "$$")

    return re.sub(r"\\(.)|\$(\d)", respelled, written)


def _matches_nothing(pattern: str) -> bool:
    try:
        return re.search(re.sub(r"\\[pP]\{\w*\}", "x", pattern).replace(r"\b", ""), "") is not None
    except re.error:
        return True
