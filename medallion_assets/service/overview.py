"""The overview of a pipeline: for each table, its status, the work that waits for it, and its state in a word."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from medallion_assets.catalog.integrity import require_intact
from medallion_assets.catalog.lineage.missing_inputs import missing_inputs, waiting_in_vain
from medallion_assets.catalog.lineage.upstream_tables import UpstreamTables
from medallion_assets.catalog.owners.ownership import ownership_of, refused_upstream
from medallion_assets.catalog.renames.renaming import preview_rename
from medallion_assets.catalog.state import state_of
from medallion_assets.model.errors import Refused
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.node import Node
from medallion_assets.model.run import RefreshRequest
from medallion_assets.service import freshness
from medallion_assets.service.backlog import Backlog, backlog_of
from medallion_assets.service.status import Corrections, TableStatus, corrections_of, status_of
from medallion_resources.delta.lake import Lake
from medallion_resources.engines.engine import Engine
from medallion_resources.errors import STORAGE_ERRORS


@dataclass(frozen=True)
class Entry:
    """One table in the overview."""

    node: Node
    status: TableStatus
    backlog: Backlog
    # The name of a failed table upstream, which holds this table back.
    waits_for: str | None
    is_stale: bool
    corrections: Corrections
    # Why the pipeline may not write the table, if another pipeline owns it. The entry then has no counts.
    refusal: str | None = None
    # Whether the table that it `waits_for` has not failed, but belongs to another pipeline.
    waits_for_refused: bool = False
    # Says which inputs it waits for that do not exist and that no pipeline defines, if there are any.
    missing_input: str | None = None

    @property
    def new_files(self) -> list[str]:
        """The landed files that have not been loaded yet, without those that are held back."""
        held_back = {file.key for file in self.status.held_back_files}
        return [file.shown for file in self.backlog.files if file.key not in held_back]

    @property
    def state(self) -> str:
        """The most serious thing that is true of the table."""
        if self.refusal:
            return "refused"
        if self.status.failure:
            return "failed"
        if self.missing_input:
            return "input missing"
        if self.status.held_back_files:
            return "files held back"
        if self.status.anomalies:
            return "anomalies"
        if self.waits_for or self.backlog or self.backlog.gate or self.corrections.has_withdrawn_rows:
            return "waiting"
        if self.status.rows is None:
            return "empty"
        return "stale" if self.is_stale else "ok"

    @property
    def needs_attention(self) -> bool:
        """Whether the table's last update failed or held back a file, it lacks an input, or it is another's."""
        return bool(self.refusal or self.missing_input or self.status.failure or self.status.held_back_files)


def entries(
    pipeline: Pipeline,
    lake: Lake,
    engine: Engine,
    only: Sequence[str],
    made_elsewhere: Collection[str] = (),
    show_sensitive: bool = False,
) -> Iterator[Entry]:
    """An entry for each table that `only` names, or for every table if it is empty. The engine is not started.

    `made_elsewhere` names the tables that other Dagster assets make.
    """
    stale = {name for name, result in freshness.of_all(pipeline, lake) if result.failed}
    ownership, upstream = ownership_of(lake, pipeline), UpstreamTables(pipeline, lake)
    for name, node in pipeline.nodes.items():
        if only and name not in only:
            continue
        if name in ownership.refused:
            refusal = ownership.refusal(name)
            yield Entry(node, TableStatus(name), Backlog(""), None, False, Corrections(), refusal)
            continue
        require_intact(lake, node, thorough=False)
        status = status_of(lake, node, show_sensitive=show_sensitive)
        corrections = corrections_of(lake, node, upstream)
        if refused := refused_upstream(lake, pipeline, name):
            yield Entry(node, status, Backlog(""), refused, name in stale, corrections, waits_for_refused=True)
            continue
        # Only Dagster knows whether the user's own assets have changed, so they count as unchanged.
        upstream_assets = state_of(lake.open(name)).progress.upstream_assets or ""
        backlog = backlog_of(lake, node, RefreshRequest(engine, upstream_assets=upstream_assets))
        if refusal_of_name := _refusal_of_name(pipeline, lake, node):
            backlog = replace(backlog, other=refusal_of_name)
        waits_for = upstream.failed_before(name)
        missing = waiting_in_vain(lake, pipeline, missing_inputs(lake, pipeline, node, made_elsewhere))
        yield Entry(node, status, backlog, waits_for, name in stale, corrections, missing_input=missing or None)


def _refusal_of_name(pipeline: Pipeline, lake: Lake, node: Node) -> str | None:
    """Why the next run will refuse the table because of a rename, be that declared or not. None if it will not."""
    try:
        preview_rename(lake, pipeline, node)
    except Refused as refusal:
        return f"the next run will refuse it. It {str(refusal).removesuffix('.')}"
    except STORAGE_ERRORS:
        pass  # The backlog counts the error as work.
    return None
