"""Which part of the reason for holding a file back may quote the file's content.

A reason is stored as text, and a column may be marked as sensitive later. So this goes by the reason's words. One that
is not listed here counts as a quote from start to end.
"""

import re

# How the reasons start that go on with only numbers, names of files, settings and advice.
_WITHOUT_QUOTE = re.compile(
    "|".join(
        [
            "a file of its name was withdrawn",
            r"a quote joins rows \d+ to \d+",
            r"a quote that opens on row \d+ is never closed",
            "it cannot be unpacked: it has a password$",
            "it has changed since it was loaded",
            r"it has no header in its first [\d,]+ rows",
            "it has the same content as ",
            r"it has [\d,]+ columns, and the limit is ",
            "it is not an Avro file",
            "it is not text[.,]",
            r"it is not [\w-]+ text\. Set encoding=",
            "it looks like JSON",
            "it shares no column with its table",
            "it starts with the content of ",
            "it unpacks (past|to more than) the limit of ",
            "it was still being written while it was read",
            r"its cell \w+ is a formula with no saved value",
            "its header does not have the names of the schema",
            r"its row \d+ was loaded while it was half written",
            r"its row count is [\d,]+, and min_rows is ",
        ]
    )
)
# The reasons that have a quote in a known place.
_WITH_QUOTE = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        r"it cannot be (?:unpacked|read|read as \w+): (?P<quote>.+)",
        r"it is not [\w-]+ text \((?P<quote>byte 0x\w+)\)\. Set encoding=.*",
        r"it is not valid JSON: (?P<quote>.+), on line \d+\. It may be cut off",
    )
]


def quote_in_reason(reason: str) -> str:
    """The part of the reason that may have values from the file. It is empty if no part can."""
    if _WITHOUT_QUOTE.match(reason):
        return ""
    for pattern in _WITH_QUOTE:
        if found := pattern.fullmatch(reason):
            return found["quote"]
    return reason
