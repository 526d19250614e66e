"""What the tables that stream from a table still need of its present files, so that compaction has to wait.

The pipeline's own readers are known from their definitions. Those of other pipelines are known from the lake's record
and from their states.
"""

import contextlib
import time

from medallion_assets.catalog.lineage.graph import Lineage
from medallion_assets.catalog.owners.ownership import ownership_of
from medallion_assets.catalog.state import state_of
from medallion_assets.model.errors import Refused
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.node import Node
from medallion_assets.model.run import RefreshRequest
from medallion_assets.update.planning.plan import streamed_by
from medallion_assets.update.planning.planner import plan_update
from medallion_resources.delta.increments import Cursor, changed
from medallion_resources.delta.lake import Lake
from medallion_resources.engines.engine import Engine
from medallion_resources.errors import STORAGE_ERRORS, DamagedTable

# Another pipeline's table that has not been updated for this long is no longer waited for. It can still find its unread
# rows in compacted files, if it runs again.
_PATIENCE_NANOSECONDS = 7 * 24 * 3600 * 10**9


def lagging_reader(pipeline: Pipeline, lake: Lake, node: Node) -> str | None:
    """A table that has yet to read some of the present files of `node`. Readers of bronze never need those files."""
    if not node.table.flows:
        return None
    for reader in pipeline.stream_readers(node.name):
        if _is_behind(lake, reader, node):
            return reader.name
    for name, cursor in _other_stream_readers(pipeline, lake, node).items():
        stored, source = lake.open(name), lake.open(node.name)
        is_active = stored and time.time_ns() - (stored.update or 0) < _PATIENCE_NANOSECONDS
        if is_active and source and changed(source, cursor):
            return name
    return None


def reader_needing_order(pipeline: Pipeline, lake: Lake, node: Node) -> str | None:
    """A table that streams from `node`, where that table or one downstream has to know which row came first."""
    if not node.table.flows:
        return None  # A bronze row says when it arrived. In other tables, only the files record the order of arrival.
    lineage = Lineage(lake)
    own_readers = [reader.name for reader in pipeline.stream_readers(node.name)]
    for reader in (*own_readers, *_other_stream_readers(pipeline, lake, node)):
        if reader in pipeline.nodes and pipeline.needs_arrival_order(reader):
            return reader
        for name in lineage.downstream([reader]) - pipeline.nodes.keys():
            if lineage.entry(name).needs_arrival_order and _is_kept_by_another(pipeline, lake, name):
                return reader
    return None


def _other_stream_readers(pipeline: Pipeline, lake: Lake, node: Node) -> dict[str, Cursor]:
    """The tables of other pipelines that streamed from `node` in their last update, each with how far it has read."""
    source, found = lake.open(node.name), {}
    for name in Lineage(lake).readers(node.name):
        if source and name not in pipeline.nodes and _is_kept_by_another(pipeline, lake, name):
            # Such a table may have another name for the source, so the Delta table's id is compared.
            with contextlib.suppress(DamagedTable):  # It has to be rebuilt, and then reads all rows.
                state = state_of(lake.open(name))
                for input_name, cursor in state.progress.inputs.items():
                    if cursor.table == source.id and input_name in streamed_by(state):
                        found[name] = cursor
    return found


def _is_kept_by_another(pipeline: Pipeline, lake: Lake, name: str) -> bool:
    """Whether a table that the pipeline does not define exists, and may still be defined by another pipeline."""
    has_owner = Lineage(lake).entry(name).owner is not None
    is_given_up = has_owner and not ownership_of(lake, pipeline).is_defined(lake.names.full_name(name))
    return lake.has_log(name) and not is_given_up


def _is_behind(lake: Lake, reader: Node, source: Node) -> bool:
    """Whether `reader` may still have to read some of the present files of `source`. If unsure, the answer is yes."""
    try:
        stored = lake.open(reader.name)
        plan = plan_update(lake, reader, stored, RefreshRequest(Engine()))
        has_unread_rows = any(new.rows for (_, read), new in plan.increments.items() if read.name == source.name)
        if stored is None:
            return False
        return bool(plan.has_to_wait or source.name in plan.limited_by or (has_unread_rows and not plan.from_scratch))
    except (*STORAGE_ERRORS, Refused):
        return True
