"""Triggers: what starts a bundle's job without a person."""

from dataclasses import dataclass

from medallion_resources.storage.location import Location

# The keys of a job that each give it a trigger.
TRIGGER_SETTINGS = ("schedule", "trigger", "continuous")


@dataclass(frozen=True)
class Schedule:
    """A run at fixed times, such as each day at 06:00. `cron` has the five fields of Unix cron.

    Quartz has two more fields: the `second` of the minute at which a run starts, and its `years` (None for all).
    """

    cron: str
    timezone: str
    second: int = 0
    years: frozenset[int] | None = None


@dataclass(frozen=True)
class Periodic:
    """A run each time that so many seconds have passed since the last."""

    seconds: int


@dataclass(frozen=True)
class Waits:
    """How long a trigger waits, in seconds: since the run that it last started, and since the last change."""

    between_runs: int = 0
    after_last_change: int = 0


@dataclass(frozen=True)
class FileArrival:
    """A run when a file with a new name has arrived in the `folder`, or in a folder inside it."""

    folder: Location
    waits: Waits


@dataclass(frozen=True)
class TableUpdate:
    """A run when any of the `tables` has been updated, or with `needs_all` when each of them has."""

    tables: tuple[str, ...]
    needs_all: bool
    waits: Waits


@dataclass(frozen=True)
class RefusedTrigger:
    """A trigger that cannot be followed exactly, and so starts nothing. `reason` names its file and line."""

    reason: str


When = Schedule | Periodic | FileArrival | TableUpdate | RefusedTrigger


@dataclass(frozen=True)
class Trigger:
    """One of a job's triggers. `setting` is its key in the job: `schedule`, `trigger` or `continuous`."""

    setting: str
    when: When
    is_paused: bool
