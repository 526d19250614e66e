"""What a writer is given, what it returns, and the four methods that it has."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from pyspark.sql import types as T

from medallion_assets.analysis.groups import Grouping
from medallion_assets.catalog.layout.state_fields import Groups, KnownSnapshot, QuarantineSchema
from medallion_assets.update.inputs.removals import Removal
from medallion_assets.update.inputs.tables import StoredInputs
from medallion_assets.update.planning.plan import Plan
from medallion_assets.update.validation.unconverted_texts import publishable_files
from medallion_assets.update.validation.validated_rows import ValidatedFrame, Validation
from medallion_quality.rules.check_result import CheckResult
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.update import Update, Write


@dataclass(frozen=True)
class StagedQuarantine:
    """The quarantine rows that an update has staged, in the layouts that `schemas` lists.

    If they are `all_rows`, they replace the stored quarantine. Otherwise they are added to it.
    """

    files: Sequence[StagedFile]
    schemas: Sequence[QuarantineSchema]
    all_rows: bool


@dataclass(frozen=True)
class ValidRows:
    """The rows that have passed a table's rules, in staged files, with all that a writer may need to store them."""

    update: Update
    plan: Plan
    inputs: StoredInputs
    validation: Validation
    quarantine: StagedQuarantine
    # The stored rows that the same update takes out.
    removal: Removal
    # For each input of a recomputed table: the keys by which the table's rows follow a change there.
    groupings: dict[str, Grouping]
    # The write that would add the staged files to the table as they are.
    append: Write

    def stored_as_staged(self) -> "Written":
        """The write that makes the staged files the table's own, and deletes the rows that the update takes out."""
        append = replace(self.append, files=publishable_files(self.update, self.validation.table))
        delete = self.removal.rows
        write = delete.added_to(append) if delete else append
        return Written(write, rows_written=sum(file.rows for file in self.append.files))


@dataclass(frozen=True)
class Written:
    """The writes that store the valid rows: one to the table, and any to its `companions`. None is committed yet."""

    write: Write
    rows_written: int
    rows_superseded: int = 0
    rows_deleted: int = 0
    companions: Sequence[Write] = ()
    # The results of the built-in checks that only the writer can work out.
    results: Sequence[CheckResult] = ()
    notes: Sequence[str] = ()
    # The parts of the notes that have values from rows.
    quotes: Sequence[str] = ()
    # What the writer needs to know in the next update. It is stored in the table's state.
    groups: Groups = field(default_factory=Groups)
    snapshots: dict[str, KnownSnapshot] = field(default_factory=dict)


class Writer(Protocol):
    """How one table stores its valid rows. In each method, `validated` are the rows as its rules have seen them."""

    def table_columns(self, validated: ValidatedFrame) -> T.StructType:
        """The columns of the table."""

    def staged_partitions(self, validated: ValidatedFrame) -> list[str]:
        """The columns to split the staged rows by, so that their files can become the table's own."""

    def quarantine_keys(self, validated: ValidatedFrame) -> list[T.StructField]:
        """The columns whose validated values quarantine has to keep, hidden, beside each rejected row."""

    def write(self, rows: ValidRows) -> Written:
        """Stage whatever else storing these rows takes, and return the writes."""
