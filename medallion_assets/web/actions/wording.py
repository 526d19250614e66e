"""Making the messages of an update fit for a steward, who has no command line."""

import re

from medallion_assets.service.own_words import OPTION, own_words

_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z]|medallion )")
_COMMAND = re.compile(
    rf"{OPTION.pattern}|\bmedallion (accept|adopt|dismiss|erase|fix|maintain|replay|run|status|withdraw)\b"
    r"|\bmedallion sql(?! made)|\bgive this command\b"
)
# A sentence that starts so only leads up to its command, and says nothing without it.
_LEAD_INS = ("To ", "Or", "If none", "If this")
_STACK_LINE = re.compile(r"\s*(Traceback \(|File \".*\", line \d|at [\w$.]+\(.*\)$)")
_ASK = "Whoever runs the pipeline can help with this."


def steward_lines(message: str) -> list[str]:
    """The lines of a message, without a stack. Advice on commands and their options gives way to one on whom to ask."""
    lines = [line.strip() for line in message.splitlines() if not _STACK_LINE.match(line)]
    kept = [" ".join(filter(None, map(_without_command, _sentences(line)))) for line in lines]
    return [*filter(None, kept), *([_ASK] if kept != lines else [])]


def _sentences(line: str) -> list[str]:
    """The line's sentences. A full stop within a value or a reason ends none."""
    gaps = list(_SENTENCE_END.finditer(own_words(line)))
    starts = [0, *(gap.end() for gap in gaps)]
    ends = [*(gap.start() for gap in gaps), len(line)]
    return [line[start:end] for start, end in zip(starts, ends, strict=True)]


def _without_command(sentence: str) -> str:
    """Of a sentence that names a command, only what it says before the colon that leads to the command, if anything."""
    words = own_words(sentence)
    command = _COMMAND.search(words)
    if command is None:
        return sentence
    colon = words.rfind(": ", 0, command.start())
    is_whole_thought = colon > 0 and not sentence.startswith(_LEAD_INS)
    return f"{sentence[:colon]}." if is_whole_thought else ""
