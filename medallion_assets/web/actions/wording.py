"""Making the messages of an update fit for a steward, who has no command line."""

import re

_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z]|medallion )")
_COMMAND = re.compile(
    r"(?<![\w'\"-])--[a-z]{2}|\bmedallion (accept|adopt|dismiss|erase|fix|maintain|replay|run|status|withdraw)\b"
    r"|\bmedallion sql(?! made)|\bgive this command\b"
)
# A message quotes somebody's reason in brackets, and a reason may say anything.
_IN_BRACKETS = re.compile(r"\(.*?(\)|$)")
_STACK_LINE = re.compile(r"\s*(Traceback \(|File \".*\", line \d|at [\w$.]+\(.*\)$)")
_ASK = "Whoever runs the pipeline can help with this."


def steward_lines(message: str) -> list[str]:
    """The lines of a message, without a stack. Advice on commands and their options gives way to one on whom to ask."""
    lines = [line.strip() for line in message.splitlines() if not _STACK_LINE.match(line)]
    kept = [" ".join(filter(None, map(_without_command, _SENTENCE_END.split(line)))) for line in lines]
    return [*filter(None, kept), *([_ASK] if kept != lines else [])]


def _without_command(sentence: str) -> str:
    """Of a sentence that names a command, only what it says before the colon that leads to the command, if anything."""
    command = _COMMAND.search(_IN_BRACKETS.sub(lambda found: " " * len(found[0]), sentence))
    if command is None:
        return sentence
    before_colon = sentence[: command.start()].rpartition(": ")[0]
    is_whole_thought = before_colon and not sentence.startswith(("To ", "Or", "If none", "If this"))
    return f"{before_colon}." if is_whole_thought else ""
