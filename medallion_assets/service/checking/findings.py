"""What `medallion check` finds, and the reasons for which it may leave something unchecked."""

from collections.abc import Sequence
from dataclasses import dataclass

from medallion_assets.frontends.yaml_files import COLUMNS_FILE


@dataclass(frozen=True)
class Unchecked:
    """Why something could not be checked in full, and what the user can do about that."""

    reason: str
    remedy: str


@dataclass(frozen=True)
class Finding:
    """What `check` found in one table or view."""

    table: str
    # A fault that would fail a run.
    error: str | None = None
    unchecked: Unchecked | None = None
    # How the table will be refreshed, where that may be unexpected.
    note: str | None = None
    # What fails no run but looks wrong, such as code that has no effect.
    warning: str | None = None
    # How the columns file differs from the data.
    difference: str | None = None


def without_columns(reason: str) -> Unchecked:
    """For a source that has no data here, and that the columns file does not list."""
    remedy = f"List its columns in {COLUMNS_FILE}: run `medallion columns` where it has data, or write them by hand."
    return Unchecked(reason, remedy)


def with_unreadable_file(reason: str) -> Unchecked:
    return Unchecked(reason, "Correct or remove that file, or change the settings with which it is read.")


def behind_unknown_columns(inputs: Sequence[str]) -> Unchecked:
    names = ", ".join(inputs)
    return Unchecked(
        f"the columns of {names} are not known yet",
        f"Mend what is reported for {names}, or list the columns in {COLUMNS_FILE}.",
    )


def needing_rows(table: str, reason: str) -> Unchecked:
    """For a table whose Python code cannot be followed to its end without rows."""
    return Unchecked(reason, f"Test it with rows of your own, and then give --allow {table}.")


def failing_without_rows(table: str, error: str) -> Unchecked:
    """For a function that raises an error on empty inputs. That may be a bug, or only come from the lack of rows."""
    return Unchecked(
        f"its function fails on empty inputs ({error})",
        f"Correct it. If it fails only for lack of rows, test it with rows of your own, and give --allow {table}.",
    )


def unread_view() -> Unchecked:
    return Unchecked("no table reads this view, so its query was not analysed", "Read it in a table, or remove it.")
