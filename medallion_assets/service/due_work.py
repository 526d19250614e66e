"""Whether a table has work that an automatic run should do. No engine is started to find out."""

from collections.abc import Container
from dataclasses import dataclass

from medallion_assets.catalog import last_failure
from medallion_assets.catalog.events.finding import is_event_log
from medallion_assets.catalog.layout.sidecar_fields import Failure
from medallion_assets.catalog.lineage.upstream_tables import UpstreamTables
from medallion_assets.catalog.owners.ownership import ownership_of, refused_upstream
from medallion_assets.model.fingerprint import Fingerprint
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import HeldBackFile
from medallion_assets.model.run import RefreshRequest
from medallion_assets.service.backlog import Backlog, backlog_of
from medallion_resources.delta.lake import Lake
from medallion_resources.errors import STORAGE_ERRORS
from medallion_resources.sources.files.listing import LandedFile
from medallion_resources.sources.files.settling import settled


@dataclass(frozen=True)
class DueWork:
    """The work that waits for a table, together with what went wrong in earlier runs."""

    node: Node
    backlog: Backlog
    # The table's last failure, unless it has succeeded since.
    failure: Failure | None
    held_back_files: list[HeldBackFile]
    # None if the tables upstream do not matter, as for a table that is refused.
    upstream: UpstreamTables | None
    # The name of this table, or of one that it depends on, if that belongs to another pipeline.
    refused: str | None = None

    @property
    def failed_upstream(self) -> str | None:
        """The name of a failed table that this table depends on, directly or not.

        Finding it takes a read for each table upstream, so ask only when the answer is needed.
        """
        try:
            return self.upstream.failed_before(self.node.name) if self.upstream else None
        except STORAGE_ERRORS:  # The table upstream counts the error as work.
            return None

    def ids(self, settle_seconds: float, renamed: Container[LandedFile] = ()) -> set[str]:
        """An id for each piece of work that is ready, such as a landed file that has stopped changing.

        An id stays the same until its cause changes: the file, the table's inputs or its definition. A caller that
        remembers the ids that it has tried can therefore avoid trying work that cannot succeed over and over.
        """
        backlog = self.backlog
        pieces = [f"{file.key} {file.stamp}" for file in settled(backlog.files, settle_seconds, renamed)]
        if backlog.rows or backlog.other:
            pieces.append("inputs")
        if self.failure and self.node.table.flows:
            # With the same inputs and definition, a silver or gold table would fail in the same way again.
            pieces = [] if backlog.signature == self.failure.signature else ["inputs"]
        elif self.failure and not pieces:  # The file that stopped a strict source has been taken away.
            pieces = ["no files"]
        present = {file.key for file in backlog.files}
        pieces += [f"gone {file.key}" for file in self.held_back_files if file.key not in present]
        return {Fingerprint.of(backlog.signature, backlog.detail, piece).digest[:10] for piece in pieces}


def due_work(pipeline: Pipeline, lake: Lake, node: Node, request: RefreshRequest) -> DueWork:
    if not_owned := _not_owned(pipeline, lake, node):
        return not_owned
    backlog = backlog_of(lake, node, request)
    try:
        failure, held_back_files = last_failure.failure(lake, node.name), last_failure.held_back_files(lake, node.name)
        return DueWork(node, backlog, failure, held_back_files, UpstreamTables(pipeline, lake))
    except STORAGE_ERRORS:  # The backlog counts the error as work, so that one run reports it.
        return DueWork(node, backlog, None, [], None)


def _not_owned(pipeline: Pipeline, lake: Lake, node: Node) -> DueWork | None:
    """The work of a table that another pipeline owns, or that depends on such a table. None for any other table.

    The refusal counts as one piece of work, so that it is reported by a run. What the owner does adds no other.
    """
    try:
        claim = ownership_of(lake, pipeline).refused.get(node.name)
        upstream = refused_upstream(lake, pipeline, node.name)
    except STORAGE_ERRORS:  # The backlog meets the same error.
        return None
    if claim:
        backlog = Backlog(node.fingerprint.digest, detail=claim.owner, other="it belongs to another pipeline")
        return DueWork(node, backlog, None, [], None, refused=node.name)
    return DueWork(node, Backlog(node.fingerprint.digest), None, [], None, refused=upstream) if upstream else None


def may_have_work(pipeline: Pipeline, lake: Lake, node: Node, request: RefreshRequest) -> bool:
    """Whether a scheduled run should include the table. It is left out only if it is known to have nothing to do."""
    if _not_owned(pipeline, lake, node):
        return True
    backlog = backlog_of(lake, node, request)
    try:
        needs_another_try = last_failure.failure(lake, node.name) or last_failure.held_back_files(lake, node.name)
        reads_event_log = any(is_event_log(lake, pipeline, name) for name in node.inputs)
        return bool(backlog or backlog.volatile or reads_event_log or needs_another_try or lake.open(node.name) is None)
    except STORAGE_ERRORS:
        return True
