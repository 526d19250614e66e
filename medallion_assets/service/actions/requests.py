"""What a steward can ask for, as frozen values. None has SQL in it: every name and value is plain text."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from medallion_assets.catalog import decisions
from medallion_assets.service.browsing.results import RowFilter

# The ids of ticked rows, or all held rows that meet a filter.
Rows = tuple[str, ...] | RowFilter


@dataclass(frozen=True)
class FixRows:
    """Give held rows new `values`, by column. None is NULL. It edits one row's cells, or replaces a value in many."""

    rows: Rows
    values: Mapping[str, str | None] = field(repr=False)


@dataclass(frozen=True)
class DismissRows:
    rows: Rows


@dataclass(frozen=True)
class ReplayRows:
    """Validate held rows again. The default is all of them."""

    rows: Rows = field(default_factory=RowFilter)


@dataclass(frozen=True)
class ApplySheet:
    """Apply an uploaded sheet. `name` is the uploaded file's, and its ending says how to read the `content`."""

    name: str
    content: bytes = field(repr=False)


@dataclass(frozen=True)
class AcceptFiles:
    """Accept the anomalies of these deliveries."""

    files: tuple[str, ...]


@dataclass(frozen=True)
class WithdrawFile:
    """Withdraw a loaded file. With `rebuild`, here and below, a table that cannot trace its rows may be rebuilt."""

    file: str
    rebuild: bool = False


@dataclass(frozen=True)
class EraseValue:
    """Erase the rows of a bronze table in which `column` has exactly this `value`.

    A malformed record has no columns. `malformed` says what to do with those that have the value in their text.
    """

    column: str
    value: str = field(repr=False)
    malformed: Literal["ask", "erase", "keep"] = "ask"
    rebuild: bool = False


@dataclass(frozen=True)
class EraseSources:
    """Erase the bronze rows that these rows of a quarantine were made from."""

    rows: Rows
    rebuild: bool = False


@dataclass(frozen=True)
class Undo:
    """Take back the decisions of the entry in the table's history that has this `update` and `action`."""

    update: int
    action: decisions.Action
    rebuild: bool = False


Request = (
    FixRows | DismissRows | ReplayRows | ApplySheet | AcceptFiles | WithdrawFile | EraseValue | EraseSources | Undo
)
