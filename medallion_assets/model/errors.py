"""The errors of loading a pipeline and of operating on its tables."""

from collections.abc import Sequence

from medallion_assets.model.source_location import SourceLocation
from medallion_assets.model.tables import Table, View
from medallion_quality.errors import DefinitionError
from medallion_quality.rules.check_result import CheckResult


class ErrorAtLine(DefinitionError):
    """A mistake at a line of a user's file. The message starts with that line, as in `orders.sql:3: …`.

    `problem` is the message without the `location`.
    """

    def __init__(self, location: SourceLocation, problem: str) -> None:
        super().__init__(f"{location}: {problem}", has_location=True)
        self.location = location
        self.problem = problem


class Unloadable(DefinitionError):
    """A Lakeflow project has problems. The message has a line for each problem.

    `rest` are the tables and views that could be built in spite of the problems.
    """

    def __init__(self, problems: Sequence[str], rest: Sequence[Table | View] = (), has_location: bool = False) -> None:
        super().__init__("\n".join(problems), has_location=has_location)
        self.rest = rest


class Refused(Exception):
    """An operation must not go on. The message is shown after the table's name, as in "has no quarantine yet."

    If rules stopped it, `results` are the checks so far, and `rows_read` the rows that those were validated on.
    `quotes` are the parts of the message that may have values from rows, as in `Outcome`.
    """

    def __init__(
        self, message: str, results: Sequence[CheckResult] = (), rows_read: int = 0, quotes: Sequence[str] = ()
    ) -> None:
        super().__init__(message)
        self.results = list(results)
        self.rows_read = rows_read
        self.quotes = list(quotes)


class NotOwned(Exception):
    """A table belongs to another pipeline. Unlike `Refused`, this is recorded nowhere: the records are the owner's."""


def rebuild_remedy(table: str) -> str:
    """The sentence that tells a user how to rebuild the table."""
    return f"Rebuild it with a full refresh: medallion run PIPELINE --full-refresh {table}"


def bronze_command(command: str, bronze_tables: Sequence[str], arguments: str) -> str:
    """A command to advise, such as `withdraw`, for the bronze table that has loaded a row. It is one of those given."""
    table = bronze_tables[0] if len(bronze_tables) == 1 else "BRONZE_TABLE"
    choices = f" (BRONZE_TABLE is {' or '.join(bronze_tables)})" if len(bronze_tables) > 1 else ""
    return f"medallion {command} PIPELINE {table} {arguments}{choices}"
