"""Telling a message's own words from the user's text in it, for the screens that reword its command-line advice.

A message has a value in quotes, and somebody's reason in brackets. Either may say anything, such as "see --all".
"""

import re

# An apostrophe within a word neither opens nor closes a quotation. A bracket may close on a later line.
_USERS_TEXT = re.compile(r"""(?<!\w)(['"])(\\.|[^\\])*?\1(?!\w)|\((\([^()]*\)|[^)])*\)?""")
# An option of the command line. The end of a file's name, as in "orders --new.csv", is none.
OPTION = re.compile(r"(?<![\w'\"-])--(?P<name>[a-z][a-z-]+)(?![\w-]|\.\w)")


def own_words(line: str) -> str:
    """The line with a # for each character of the user's text. What is found in it has the same place in the line."""
    return _USERS_TEXT.sub(lambda found: "#" * len(found[0]), line)
