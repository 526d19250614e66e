"""Recognising the errors of Spark, Sail and Arrow. No other module searches the text of an error.

Spark gives most errors a *condition*, a fixed name such as `DIVIDE_BY_ZERO`. Sail and Arrow give only text. `fault_of`
turns either into a `Fault`, and callers branch on that:

    if Fault.SYNTAX in fault_of(error):
        ...
"""

import enum
import re

from pyspark.errors import ParseException, PySparkException


class Fault(enum.Flag):
    """The kinds of engine error that we treat specially. An error can be of several kinds, or of none."""

    SYNTAX = enum.auto()
    UNKNOWN_COLUMN = enum.auto()
    UNKNOWN_FUNCTION = enum.auto()
    # A query asks a text for a field. Sail says the same of any unknown name with a dot in it.
    FIELD_OF_TEXT = enum.auto()
    # A name such as `catalog.schema.function` has more parts than Spark's own catalog allows.
    UNKNOWN_CATALOG = enum.auto()
    MISSING_PATH = enum.auto()
    # The bytes of a Parquet file could not be decoded.
    UNDECODABLE_FILE = enum.auto()
    # Any error that is about a cast.
    FAILED_CAST = enum.auto()
    # Sail could not cast a text to another type. Spark reports this as `ANSI_VIOLATION`.
    UNCASTABLE_TEXT = enum.auto()
    # A value that would give NULL, or overflow in silence, if ANSI mode were off, as in a division by zero.
    ANSI_VIOLATION = enum.auto()
    # Types that the engine would convert by itself if ANSI mode were off, as in a text divided by a text.
    ANSI_TYPE_MISMATCH = enum.auto()
    # One of our corrections failed the query at a value for which Sail may not give Spark's answer.
    DIFFERS_ON_SAIL = enum.auto()


# Patterns for the start of Spark's condition.
_CONDITIONS = {
    Fault.UNKNOWN_COLUMN: "UNRESOLVED_COLUMN",
    Fault.UNKNOWN_FUNCTION: "UNRESOLVED_ROUTINE",
    Fault.UNKNOWN_CATALOG: "REQUIRES_SINGLE_PART_NAMESPACE",
    Fault.MISSING_PATH: "PATH_NOT_FOUND",
    Fault.ANSI_VIOLATION: (
        "CAST_|(DIVIDE|REMAINDER)_BY_ZERO|(BINARY_)?ARITHMETIC_OVERFLOW|NUMERIC_VALUE_OUT_OF_RANGE|INVALID_ARRAY_INDEX"
        "|CANNOT_PARSE_TIMESTAMP|DATETIME_FIELD_OUT_OF_BOUNDS|INVALID_FRACTION_OF_SECOND|ILLEGAL_DAY_OF_WEEK|INVALID_URL"
    ),
}
# Patterns for the result of `engine_message`, where there may be no condition.
_MESSAGES = {
    Fault.UNKNOWN_COLUMN: r'Identifier\(".+?"\).* is missing',
    Fault.FIELD_OF_TEXT: r'INVALID_EXTRACT_BASE_FIELD_TYPE.* got "STRING"|Identifier\(".+?"\), Identifier.* is missing',
    Fault.UNKNOWN_FUNCTION: r"unknown function: \w",
    Fault.FAILED_CAST: "(?i)cast",
    Fault.UNCASTABLE_TEXT: "Cannot cast string",
    Fault.DIFFERS_ON_SAIL: "--engine",
    # These are Sail's words.
    Fault.ANSI_VIOLATION: (
        r"^(Division|Divide|Remainder) by zero|Can't cast value|too large to store in a Decimal|Overflow while"
        r"|^expected .*datetime|^invalid timestamp|value '-?\d+' is out of range|invalid input for Spark `make_"
        r"|index is out of bounds|^Illegal input for day of week"
    ),
    Fault.ANSI_TYPE_MISMATCH: (
        r'BINARY_OP_WRONG_TYPE.* not "STRING"|BINARY_OP_DIFF_TYPES.* = .*"BOOLEAN"|CAST_WITH_(CONF|FUNC)_SUGGESTION'
        r"|Cannot coerce arithmetic expression .*Utf8"
    ),
}
# This is searched for in the whole text, because it can be at any depth among the causes.
_UNDECODABLE = re.compile("FAILED_READ_FILE|Parquet error|deserialize thrift|Corrupt snappy")
# Sail's messages that are known to have no value, and to have one only in the group. Spark has conditions for these.
_WITHOUT_VALUE = re.compile(r"(Division|Divide|Remainder) by zero( error)?")
_UNCASTABLE_VALUE = re.compile(r"(?:Cast error: )?Cannot cast string ('.*') to value of \w+ type")
# Where Spark and Sail name an unknown column, and then an unknown function.
_UNKNOWN_NAME = re.compile(
    r'UNRESOLVED_COLUMN.*? name `(.+?)` cannot|Identifier\("(.+?)"\).* is missing'
    r"|UNRESOLVED_ROUTINE.*?`(.+?)`|unknown function: (\w+)"
)


def fault_of(error: BaseException) -> Fault:
    """Every kind that the error is of. The result is empty for an error that is not recognised."""
    text, message = str(error), engine_message(error)
    # A cause that Py4J or a failed task has wrapped has its condition only in its text, in square brackets.
    conditions = re.findall(r"\[([A-Z_]+)[\w.]*\]", message)
    if isinstance(error, PySparkException) and (condition := error.getCondition()):
        conditions.append(condition)

    fault = Fault(0)
    for kind, pattern in _CONDITIONS.items():
        if any(re.match(pattern, each) for each in conditions):
            fault |= kind
    for kind, pattern in _MESSAGES.items():
        if re.search(pattern, message):
            fault |= kind
    # A failed write ends in a cause of Java's own, such as a DateTimeParseException. The condition is further out.
    if re.search(rf"\[({_CONDITIONS[Fault.ANSI_VIOLATION]})[\w.]*\]", text):
        fault |= Fault.ANSI_VIOLATION
    if isinstance(error, ParseException) or text.startswith("invalid argument: found "):  # The latter is Sail's.
        fault |= Fault.SYNTAX
    if _UNDECODABLE.search(text):
        fault |= Fault.UNDECODABLE_FILE
    return fault


def unknown_name(error: BaseException) -> str | None:
    """The name of the unknown column or function, if the error gives it."""
    found = _UNKNOWN_NAME.search(engine_message(error))
    return next(filter(None, found.groups())) if found else None


def unknown_column(error: BaseException) -> list[str]:
    """The parts of the name of the unknown column, such as `o` and `id` for `o.id`. Empty for any other error."""
    message = engine_message(error)
    if on_spark := re.search(r"UNRESOLVED_COLUMN.*? name `(.+?)` cannot", message):
        return on_spark[1].split("`.`")
    on_sail = re.search(r"attribute ObjectName\(\[(.+?)\]\) is missing from the schema", message)
    return re.findall(r'Identifier\("(.+?)"\)', on_sail[1]) if on_sail else []


def with_plain_names(message: str) -> str:
    """The message, with Sail's words for an unknown column replaced by a sentence that names the column."""
    found = re.search(r"attribute ObjectName\(\[(.+?)\]\) is missing from the schema.*", message)
    if not found:
        return message
    name = ".".join(re.findall(r'Identifier\("(.+?)"\)', found[1]))
    return message.replace(found[0], f"there is no column or field `{name}`.")


def quote_in_message(message: str) -> str:
    """The part of an engine's message that may have a value from a row. It is empty if no part can.

    Unless the message is a known one, that is all it says after Spark's condition, such as `[CAST_INVALID_INPUT]`.
    """
    if _WITHOUT_VALUE.fullmatch(message):
        return ""
    if found := _UNCASTABLE_VALUE.fullmatch(message):
        return found[1]
    return re.sub(r"^\[[A-Z_.]+\] ", "", message)


def uncastable_literal(error: BaseException) -> tuple[str, str] | None:
    """The value and the type, if Spark could not cast a literal in a VALUES list."""
    found = re.search(r'INVALID_INLINE_TABLE.* "CAST\((.*) AS (.*)\)"', engine_message(error))
    return (found[1], found[2]) if found else None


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
