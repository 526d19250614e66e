"""Making the messages of an update fit for a steward, who has no command line."""

import re

_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z])|(?<=\.) (?=medallion )")
_COMMAND = re.compile(
    r"(?<![\w'\"-])--[a-z]{2}|\bmedallion (accept|adopt|dismiss|erase|fix|maintain|replay|run|sql|status|withdraw)\b"
    r"|\bgive this command\b"
)
_STACK_LINE = re.compile(r"\s*(Traceback \(|File \".*\", line \d|at [\w$.]+\(.*\)$)")
_ASK = "Whoever runs the pipeline can help with this."


def steward_lines(message: str) -> list[str]:
    """The lines of a message, without a stack and without its advice on commands and their options.

    What a sentence says before the colon that leads to a command is kept. It may name a table that needs attention.
    """
    lines, has_lost_advice = [], False
    for line in message.splitlines():
        sentences = []
        for sentence in [] if _STACK_LINE.match(line) else _SENTENCE_END.split(line.strip()):
            if command := _COMMAND.search(sentence):
                has_lost_advice = True
                before_colon = sentence[: command.start()].rpartition(": ")[0]
                sentences += [f"{before_colon}."] if before_colon and not sentence.startswith(("To ", "Or")) else []
            else:
                sentences.append(sentence)
        lines.append(" ".join(sentences))
    return [*filter(None, lines), *([_ASK] if has_lost_advice else [])]
