"""Mistakes that a user can make, each with a message that needs no stack."""

import difflib
import re
from collections.abc import Iterable

from pyspark.errors import ParseException


class QualityError(Exception):
    """The base of the mistakes in this module."""


class DefinitionError(QualityError):
    """A table, rule or query is wrong, whatever the data."""


class ColumnMismatch(QualityError):
    """The data's columns are not what a definition needs."""


def nearest(name: str, candidates: Iterable[str]) -> str:
    """A sentence that suggests the closest name, or lists them."""
    by_folded = {candidate.lower(): candidate for candidate in candidates}
    if close := difflib.get_close_matches(name.lower(), by_folded, n=1, cutoff=0.5):
        return f"Did you mean {by_folded[close[0]]!r}?"
    listed = ", ".join(list(by_folded.values())[:20]) + (", …" if len(by_folded) > 20 else "")
    return f"There are: {listed}." if listed else ""


def engine_message(error: BaseException) -> str:
    """What an engine's error says, without its Java stack, query plan or SQL state."""
    text = str(error).strip()
    if "Traceback (most recent call last)" in text:
        raised = re.findall(r"^\s*([\w.]+(?:Error|Exception|Exit): .*)$", text.partition("Traceback")[2], re.MULTILINE)
        if raised:
            return str(raised[0])
    # Py4J wraps the cause in layers that say only which call failed.
    if text.startswith("An error occurred while calling") or re.match(r"\[(TASK_WRITE_FAILED|FAILED_READ_FILE)", text):
        causes = re.findall(r"^(?:Caused by)?: [\w.$]+: (.*)$", text, re.MULTILINE)
        text = causes[-1] if causes else text
    text = re.split(r"\s*SQLSTATE: |\n== |\n\s*JVM stacktrace|\n\s+at |;\n", text)[0]
    text = re.sub(r" If necessary set \"spark\.sql\.ansi\.enabled\".*", "", text)
    return " ".join(text.split())[:800]


def failed_expression(error: BaseException) -> str | None:
    """The piece of SQL that Spark underlines in its error, if it does."""
    marked = re.findall(r"^(.*)\n( *)(\^+)$", str(error).partition("== SQL")[2].partition("\n\tat ")[0], re.MULTILINE)
    return " ".join(line[len(indent) : len(indent) + len(marks)].strip() for line, indent, marks in marked) or None


def is_syntax_error(error: BaseException) -> bool:
    """Whether the engine could not parse some SQL. Sail raises no ParseException."""
    return isinstance(error, ParseException) or str(error).startswith("invalid argument: found ")
