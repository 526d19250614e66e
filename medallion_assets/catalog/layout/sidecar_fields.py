"""What the sidecar files hold, as types. `catalog/sidecars.py` lists the files.

A sidecar file lies beside a table, and is written outside its commits. Each is stored as JSON under the names of its
fields. A field with a default can be added freely.
"""

import datetime as dt
from dataclasses import dataclass, field, replace
from typing import Any

from medallion_assets.analysis.plan_digest import PlanDigest
from medallion_assets.model.outcome import AnomalousDelivery, HeldBackFile
from medallion_quality.rules.check_result import CheckResult


@dataclass(frozen=True)
class Failure:
    """A refresh that failed. Until a later refresh succeeds, it holds back the tables downstream.

    `signature` is a digest of the definition and the inputs that the refresh was tried with. `stopped_by` are the
    rules and constraints that stopped it, and is empty after any other error. `quotes` are the parts of the
    `message` that may have values from rows. It is None if an earlier release stored the failure: any part may then.
    """

    signature: str
    at: dt.datetime
    run_id: str
    message: str
    stopped_by: list[CheckResult]
    quotes: list[str] | None = None


@dataclass(frozen=True)
class HeldBackFiles:
    """The landed files that the last refresh of a bronze table did not load."""

    files: list[HeldBackFile]


@dataclass(frozen=True)
class BlockedDeliveries:
    """The deliveries whose anomalies have stopped the table's last update. Their sentences quote no row."""

    deliveries: list[AnomalousDelivery]


@dataclass(frozen=True)
class FinishedRetractions:
    """The retractions (withdrawals, erasures and fixes) whose tasks after the commit are `done`.

    Each is given by the id of the update that made it.
    """

    done: list[int]


@dataclass(frozen=True)
class WaitingRun:
    """A run that has been overtaken, and asks continuous runs to start no update of the table `until` this time."""

    until: dt.datetime


@dataclass(frozen=True)
class ClearedTable:
    """The Delta id of a table whose data files are known to hide no values, so that maintenance need not open them."""

    table_id: str


@dataclass(frozen=True)
class Counts:
    """How many rows in these `files` of a quarantine are held, released and dismissed.

    A row counts under every rule that it broke. `first_files_by_rule` has the first few files with held rows of each.
    """

    files: list[str] = field(default_factory=list)
    held: int = 0
    released: int = 0
    held_by_rule: dict[str, int] = field(default_factory=dict)
    released_by_rule: dict[str, int] = field(default_factory=dict)
    dismissed: int = 0
    dismissed_by_rule: dict[str, int] = field(default_factory=dict)
    first_files_by_rule: dict[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class FlagCounts:
    """How many rows of one data file a warning has `validated`, and how many of those `broke` it."""

    validated: int = 0
    broke: int = 0


@dataclass(frozen=True)
class WarningCounts:
    """By the path of each data file of a table: the counts of each warning, by the name of its hidden column."""

    by_file: dict[str, dict[str, FlagCounts]] = field(default_factory=dict)


@dataclass(frozen=True)
class DecisionCounts:
    """How many rows have an active fix, and how many were erased, by these `files` of a table of decisions."""

    files: list[str] = field(default_factory=list)
    fixed: int = 0
    erased: int = 0


@dataclass(frozen=True)
class QueryInputs:
    """All that a query's plan depends on besides its code: its inputs' schemas, as JSON, and the software."""

    schemas: list[dict[str, Any]]
    headers: dict[str, str]
    software: str


@dataclass(frozen=True)
class KnownQuery:
    """What is known of one flow's query, to tell whether an edit has changed it.

    `objects` is a digest of its Python functions and their values. `plan` is a digest of its query plan on these
    `inputs`, or None if the query cannot be built without rows.
    """

    objects: str | None
    inputs: QueryInputs | None = None
    plan: PlanDigest | None = None


@dataclass(frozen=True)
class CodeVersion:
    """All the states of the user's code that are known to compute the same rows for a table."""

    name: str
    # The `code_digest` of each state.
    digests: list[str]
    # The part "transform" of the table's definition, which all of the states share.
    transform: str
    # Of the latest state: its source files, the releases that loaded them, and one query for each of `Node.code`.
    source: str
    releases: str
    queries: list[KnownQuery]


@dataclass(frozen=True)
class CodeVersions:
    """The versions of the user's code that a table's stored rows were made by, and today's.

    `baseline` names the version that stands for rows which were stored without one.
    """

    versions: list[CodeVersion] = field(default_factory=list)
    baseline: str | None = None

    def having(self, digest: str) -> CodeVersion | None:
        """The version that the code with this digest belongs to, if that is known."""
        return next((version for version in self.versions if digest in version.digests), None)

    def with_version(self, version: CodeVersion) -> "CodeVersions":
        """These versions and the given one, which replaces any of the same name."""
        return replace(self, versions=[*(each for each in self.versions if each.name != version.name), version])


@dataclass(frozen=True)
class ExistingFiles:
    """The files that a source with `includeExistingFiles = false` had at its first run."""

    # The modification time of each, in nanoseconds since 1970, by its path within the source.
    modified: dict[str, int]


@dataclass(frozen=True)
class StartingOffset:
    """Where a Kafka source was at its last run, for as long as it has had no message to create its table with."""

    # The source's setting `start`, as text. The offset does not hold for another setting.
    start: str
    offset: Any
