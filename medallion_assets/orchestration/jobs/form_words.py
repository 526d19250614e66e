"""Errors in the words of a job's form, which has fields where the command line has options."""

from medallion_assets.service.own_words import OPTION, own_words

_FIELDS = {"where", "set", "export", "from", "undo", "replace", "reason", "rebuild", "all", "by"}


def with_field_names(message: str) -> str:
    """The message with `reason` for --reason, and so on. A command that it advises is left as it has to be typed."""
    return "\n".join(map(_line_with_field_names, message.split("\n")))


def _line_with_field_names(line: str) -> str:
    before_command = own_words(line).partition("medallion ")[0]
    # The last option is replaced first, so that the others keep their places.
    for option in reversed(list(OPTION.finditer(before_command))):
        if option["name"] in _FIELDS:
            line = f"{line[: option.start()]}`{option['name']}`{line[option.end() :]}"
    return line
