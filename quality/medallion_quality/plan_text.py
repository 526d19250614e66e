"""A query's plan as the engine prints it, and whether a plan or some SQL reads the clock.

To read the clock is to call any function that may give another value each time: the time, the user or a random number.
"""

import re

from pyspark.sql import DataFrame

from medallion_quality.pyspark_internals import ClassicPlan, explained, is_classic

# The functions that SQL can call without brackets, and then all of them.
_BARE = "current_date|current_time|current_timestamp|current_user|localtimestamp|session_user"
_CALLED = (
    f"{_BARE}|curdate|getdate|(?:timestamp_)?now|user|randn?|random|randstr|uniform|uuid|shuffle|reflect|java_method"
)
# A column may be named like one of these functions, so it is the call that counts.
_CALL = re.compile(rf"(?<![\w.#])({_CALLED})\s*\(|\b(to_)?unix_timestamp\(\s*\)", re.IGNORECASE)
_BARE_CALL = re.compile(rf"(?<![\w.])({_BARE})\b", re.IGNORECASE)
# A pattern for a string in quotes or a comment, in SQL.
TEXT_OR_COMMENT = r"""(?s:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|--[^\n]*|/\*.*?\*/)"""


def reads_clock(sql: str) -> bool:
    """Whether SQL text calls a function that gives another value each time, such as the time or a random number."""
    code = re.sub(f"{TEXT_OR_COMMENT}|`[^`]*`", " _ ", sql)
    return calls_clock(code) or _BARE_CALL.search(code) is not None


def calls_clock(plan: str) -> bool:
    """Whether a printed plan calls such a function. In a plan every call has brackets."""
    return _CALL.search(plan) is not None


def analysed(frame: DataFrame) -> str:
    """Return the frame's analysed plan, after one line that is no part of it: the result's columns, or an empty line.

    Classic Spark can print that plan alone. The other engines print all their plans, and it is cut out of those.
    """
    if is_classic(frame):
        return f"\n{ClassicPlan(frame).printed()}"
    return plan_text(frame).partition("== Analyzed Logical Plan ==\n")[2].partition("\n== Optimized")[0]


def plan_text(frame: DataFrame) -> str:
    """Return what `explain` prints. That is the one view of a plan that Spark, Spark Connect and Sail all give."""
    return f"{explained(frame)}\n"
