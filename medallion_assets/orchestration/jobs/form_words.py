"""Errors in the words of a job's form, which has fields where the command line has options."""

import re

_OPTION_WITH_A_FIELD = re.compile(r"(?<![\w-])--(where|set|export|from|undo|replace|reason|rebuild|all|by)(?![\w-])")
_COMMAND = "medallion "


def with_field_names(message: str) -> str:
    """The message with `reason` for --reason, and so on. A command that it advises is left as it has to be typed."""
    lines = []
    for line in message.split("\n"):
        words, command, arguments = line.partition(_COMMAND)
        lines.append(_OPTION_WITH_A_FIELD.sub(r"`\1`", words) + command + arguments)
    return "\n".join(lines)
