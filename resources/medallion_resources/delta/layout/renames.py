"""The renames of tables that a lake's record keeps, and what a name from before a rename means today.

A rename copies a table's folders, and then deletes the old ones. The record says which step it has reached:

    copying    the table is in its old folders, and is found there under both names
    copied     the table is in its new folders, and is found there under both names
    done       only the new name finds the table

All names here are full names. Times and the ids of updates are in nanoseconds since 1970.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Rename:
    """One rename of the table `old` to `new`."""

    old: str
    new: str
    # The new name of each Delta table that moves, by its old name: the table itself, its quarantine, and so on.
    stores: dict[str, str]
    step: Literal["copying", "copied", "done"] = "copying"
    # The id of the table's last update under its old name, once it has been copied.
    last_update: int = 0
    # When the old name was given to a table again. From then on, it means that table.
    reused_at: int | None = None


def stored_under(renames: Sequence[Rename]) -> dict[str, str]:
    """Where to find the tables of unfinished renames: a new name leads to the old while copying, then the reverse."""
    names: dict[str, str] = {}
    for rename in renames:
        if rename.step == "copying":
            names |= {new: old for old, new in rename.stores.items()}
        elif rename.step == "copied":
            names |= rename.stores
    return names


def name_today(renames: Sequence[Rename], name: str, written_at: int) -> str:
    """What the table is called now that had this name at that time. `renames` are oldest first."""
    for rename in renames:
        if rename.step != "copying" and (rename.reused_at is None or written_at < rename.reused_at):
            name = rename.stores.get(name, name)
    return name


def name_at(renames: Sequence[Rename], name: str, update: int) -> str:
    """What the table that has this name now was called when it had this update."""
    for rename in reversed(renames):
        if rename.new == name and update <= rename.last_update:
            name = rename.old
    return name


def was_renamed(renames: Sequence[Rename], old: str, new: str) -> bool:
    """Whether the table that is called `new` once had the name `old`."""
    return any(
        rename.old == old and name_today(renames[number + 1 :], rename.new, rename.last_update) == new
        for number, rename in enumerate(renames)
    )
