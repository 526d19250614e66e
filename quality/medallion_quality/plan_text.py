"""A query's plan as the engine prints it."""

import contextlib
import io
import re
import threading

from pyspark.sql import DataFrame

_BARE = "current_date|current_time|current_timestamp|current_user|localtimestamp|session_user"
_CALLED = (
    f"{_BARE}|curdate|getdate|(?:timestamp_)?now|user|randn?|random|randstr|uniform|uuid|shuffle|reflect|java_method"
)
# A column may be named like one of these functions, so it is the call that counts.
_CALL = re.compile(rf"(?<![\w.#])({_CALLED})\s*\(|\b(to_)?unix_timestamp\(\s*\)", re.IGNORECASE)
_BARE_CALL = re.compile(rf"(?<![\w.])({_BARE})\b", re.IGNORECASE)
TEXT_OR_COMMENT = r"""(?s:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|--[^\n]*|/\*.*?\*/)"""
_printing = threading.Lock()


def reads_clock(sql: str) -> bool:
    """Whether SQL text calls a function that gives another value each time, such as the time or a random number."""
    code = re.sub(f"{TEXT_OR_COMMENT}|`[^`]*`", " _ ", sql)
    return calls_clock(code) or _BARE_CALL.search(code) is not None


def calls_clock(plan: str) -> bool:
    return _CALL.search(plan) is not None


def analysed(frame: DataFrame) -> str:
    """A line of the result's columns, and then the analysed plan. Only Spark's own JVM gives that alone."""
    if (in_jvm := vars(frame).get("_jdf")) is not None:
        return f"\n{in_jvm.queryExecution().analyzed().toString()}"
    return plan_text(frame).partition("== Analyzed Logical Plan ==\n")[2].partition("\n== Optimized")[0]


def plan_text(frame: DataFrame) -> str:
    """`explain` is the one view of a plan that Spark, Spark Connect and Sail all give."""
    printed = io.StringIO()
    with _printing, contextlib.redirect_stdout(printed):
        frame.explain(extended=True)
    return printed.getvalue()
