"""Sidecar files: small JSON files about a table, which are written outside any commit.

A sidecar holds what can be worked out again, or what no commit exists for, such as a failed refresh. So one that is
missing, or that a crash has torn, reads as None. Each is `_medallion/<name>.json.gz` in the table's
restricted folder, since some quote rows.
"""

from functools import cached_property
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter, ValidationError

from medallion_assets.catalog.layout.sidecar_fields import (
    BlockedDeliveries,
    ClearedTable,
    CodeVersions,
    Counts,
    DecisionCounts,
    ExistingFiles,
    Failure,
    FinishedRetractions,
    HeldBackFiles,
    StartingOffset,
    WaitingRun,
    WarningCounts,
)
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.manifests import OWN_FOLDER, Manifest
from medallion_resources.errors import UnreadableManifest
from medallion_resources.sources.files.ledger import FileHashCache
from medallion_resources.storage.location import Location

Content = TypeVar("Content")
_FORMAT = 3


class Sidecar(Generic[Content]):
    """One kind of sidecar file: its name, and the type of what it holds."""

    def __init__(self, name: str, content_type: type[Content]) -> None:
        self._name = name
        self._content_type = content_type

    def read(self, lake: Lake, table: str) -> Content | None:
        try:
            stored = Manifest.read(self._location(lake, table)).content_if_known(_FORMAT, table)
            return self._json.validate_python(stored) if stored else None
        except (FileNotFoundError, UnreadableManifest, ValidationError):
            return None

    def write(self, lake: Lake, table: str, content: Content) -> None:
        self._store(lake, table, self._json.dump_python(content, mode="json"))

    def clear(self, lake: Lake, table: str) -> None:
        """Empty the file, so that it reads as None."""
        self._store(lake, table, {})

    def _store(self, lake: Lake, table: str, content: dict[str, Any]) -> None:
        """A table in a read-only catalog keeps the sidecars that its own lake has written."""
        if not lake.is_read_only(table):
            Manifest(_FORMAT, content).write(self._location(lake, table))

    def _location(self, lake: Lake, table: str) -> Location:
        return lake.folders(table).restricted / OWN_FOLDER / f"{self._name}.json.gz"

    @cached_property
    def _json(self) -> TypeAdapter[Content]:
        return TypeAdapter(self._content_type)


LAST_FAILURE = Sidecar("failure", Failure)
HELD_BACK_FILES = Sidecar("held_files", HeldBackFiles)
BLOCKED_DELIVERIES = Sidecar("blocked_deliveries", BlockedDeliveries)
FILE_HASHES = Sidecar("sightings", FileHashCache)
EXISTING_FILES = Sidecar("existing_files", ExistingFiles)
STARTING_OFFSET = Sidecar("starting_offset", StartingOffset)
QUARANTINE_COUNTS = Sidecar("counts", Counts)
WARNING_COUNTS = Sidecar("warning_counts", WarningCounts)
DECISION_COUNTS = Sidecar("decision_counts", DecisionCounts)
FINISHED_RETRACTIONS = Sidecar("aftercare", FinishedRetractions)
CODE_VERSIONS = Sidecar("code_versions", CodeVersions)
HIDDEN_VALUES_CLEARED = Sidecar("hidden_values_cleared", ClearedTable)
WAITING_RUN = Sidecar("waiting_run", WaitingRun)
