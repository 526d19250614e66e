"""The error that stops an operation on a table before anything is committed."""

from collections.abc import Sequence

from medallion_quality.rules.check_result import CheckResult


class Refused(Exception):
    """An operation must not go on. The message is shown after the table's name, as in "has no quarantine yet."

    If rules stopped it, `results` are the checks so far, and `rows_read` the rows that those were validated on.
    """

    def __init__(self, message: str, results: Sequence[CheckResult] = (), rows_read: int = 0) -> None:
        super().__init__(message)
        self.results = list(results)
        self.rows_read = rows_read


def rebuild_remedy(table: str) -> str:
    """The sentence that tells a user how to rebuild the table."""
    return f"Rebuild it with a full refresh: medallion run PIPELINE --full-refresh {table}"
