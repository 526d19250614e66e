"""A query's plan as the engine prints it."""

import contextlib
import io
import re
import threading

from pyspark.sql import DataFrame

_CLOCK = re.compile(
    r"\b(current_(date|time|timestamp|user)|curdate|getdate|now|localtimestamp|randn?|random|randstr|uniform|uuid"
    r"|shuffle)\b|\bunix_timestamp\(\s*\)",
    re.IGNORECASE,
)
_printing = threading.Lock()


def reads_clock(text: str) -> bool:
    return _CLOCK.search(text) is not None


def plan_text(frame: DataFrame) -> str:
    """`explain` is the one view of a plan that Spark, Spark Connect and Sail all give."""
    printed = io.StringIO()
    with _printing, contextlib.redirect_stdout(printed):
        frame.explain(extended=True)
    return printed.getvalue()
