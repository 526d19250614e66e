"""The work that waits for a table, for sensors and `medallion status`. Finding it starts no engine."""

from dataclasses import dataclass, field

from medallion_assets.catalog.layout.state_fields import CODE
from medallion_assets.catalog.renames.moving import unfinished_rename
from medallion_assets.catalog.renames.old_names import renamed_to
from medallion_assets.catalog.state import state_of
from medallion_assets.corrections import post_commit
from medallion_assets.ingest.files.reader import FileBacklog
from medallion_assets.ingest.readers import reader_of
from medallion_assets.model.errors import Refused
from medallion_assets.model.kinds import Loaded
from medallion_assets.model.node import Node
from medallion_assets.model.run import RefreshRequest
from medallion_assets.update.planning.plan import Plan
from medallion_assets.update.planning.planner import plan_update
from medallion_assets.update.planning.signature import failure_signature
from medallion_assets.update.renaming.following import has_names_to_follow
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import has_pending_commits
from medallion_resources.errors import STORAGE_ERRORS, ResourceError
from medallion_resources.sources.files.listing import LandedFile


@dataclass(frozen=True)
class Backlog:
    """The work that the next refresh of a table would do. It is false if there is none."""

    # Changes when the table's definition or its input tables do.
    signature: str
    # The landed files that are not loaded, held-back ones included.
    files: list[LandedFile] = field(default_factory=list)
    # The number of new rows in its streams, or in a source that is not files.
    rows: int = 0
    # Any other work, as a phrase for the user.
    other: str = ""
    # Changes when the work does in a way that neither `signature` nor `files` shows.
    detail: str = ""
    # Whether every run recomputes the table though nothing waits, as when its query reads the clock.
    volatile: bool = False
    # A table upstream that has to validate newer rows before this table may read them.
    gate: str | None = None

    def __bool__(self) -> bool:
        return bool(self.files or self.rows or self.other)


def backlog_of(lake: Lake, node: Node, request: RefreshRequest) -> Backlog:
    """Return the table's backlog. An error counts as work, so that a run is launched and reports it."""
    signature = failure_signature(lake, node, request.upstream_assets)
    try:
        stored = lake.open(node.name)
        if rename := unfinished_rename(lake, node):
            return Backlog(signature, detail=rename.step, other=f"the next run renames {rename.old} to {rename.new}")
        if has_names_to_follow(lake, node):
            return Backlog(
                signature, detail="renamed", other="it or an input has a new name, which the next run takes up"
            )
        for name in node.inputs:
            if new_name := renamed_to(lake, name):
                return Backlog(
                    signature, detail=new_name, other=f"it reads {name}, which has been renamed to {new_name}"
                )
        if stored and has_pending_commits(stored):
            return Backlog(signature, detail=str(stored.update), other="an interrupted update has to be finished")
        if post_commit.unfinished_retractions(lake, node) and stored:
            return Backlog(
                signature, detail=str(stored.update), other="a withdrawal, erasure or fix has to be finished"
            )
        if isinstance(node.table.kind, Loaded):
            return _of_source(lake, node, stored, signature)
        plan = plan_update(lake, node, stored, request)
    except ResourceError as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        return Backlog(signature, detail=type(error).__name__, other=f"it cannot be updated: {cause}")
    except (Refused, *STORAGE_ERRORS) as error:
        return Backlog(signature, detail=type(error).__name__, other="it cannot be updated, and a run will say why")
    if not plan.due:
        gate = plan.waits_for_gate or next(iter(plan.limited_by.values()), None)
        return Backlog(signature, volatile=plan.volatile, gate=gate)
    if _only_code_was_edited(plan):
        return Backlog(signature, other="its code was edited, and the next run checks whether that changes its rows")
    if plan.from_scratch:
        return Backlog(signature, other="the next run builds it again" if stored else "it has not been built yet")
    if rows := sum(increment.rows for increment in plan.increments.values()):
        return Backlog(signature, rows=rows)
    if plan.retractions:
        return Backlog(signature, other="rows have been removed or restored upstream")
    if plan.completeness_digest != plan.state.progress.completeness_digest:
        return Backlog(
            signature, detail=plan.completeness_digest, other="a snapshot may have become complete or incomplete"
        )
    return Backlog(signature, other="its definition or an input has changed")


def _only_code_was_edited(plan: Plan) -> bool:
    """Whether nothing has changed but a source file that the table reaches. The edit may be to another table."""
    has_new_input = any(map(plan.input_changed, plan.node.inputs)) or bool(plan.retractions)
    return plan.edited_since(plan.state.progress.definition) == [CODE] and not has_new_input


def _of_source(lake: Lake, node: Node, stored: TableVersion | None, signature: str) -> Backlog:
    waiting = reader_of(node).backlog(lake, node, state_of(stored))
    files = waiting.files if isinstance(waiting, FileBacklog) else []
    return Backlog(signature, files, waiting.rows, waiting.other, waiting.detail)
