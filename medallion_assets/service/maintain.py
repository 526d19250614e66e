"""Maintenance: compacting a pipeline's small files, and removing files that are no longer needed.

A table is not compacted while that would lose something that a table downstream still needs.
"""

from collections.abc import Iterator

from medallion_assets.catalog.decisions import has_decisions
from medallion_assets.catalog.hidden_values import clear_hidden_values
from medallion_assets.catalog.registration import migrate
from medallion_assets.catalog.rule_history import RULE_RESULTS
from medallion_assets.catalog.state import state_of
from medallion_assets.model.errors import Refused
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.node import Node
from medallion_assets.model.run import RefreshRequest
from medallion_assets.update.planning.planner import plan_update
from medallion_resources.delta.dry_run import remove_abandoned
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.maintenance.tidying import Tidied, tidy
from medallion_resources.engines.engine import Engine
from medallion_resources.errors import STORAGE_ERRORS, DamagedTable


def maintain(pipeline: Pipeline, lake: Lake) -> Iterator[tuple[str, Tidied | str]]:
    """Maintain each of the pipeline's own tables, and the companion tables of each, such as its quarantine.

    Yields each table's name, with what was done to the table or with a text that says why that failed.
    """
    has_failed_table = False
    migrate(lake)
    remove_abandoned(lake)
    for node in pipeline.nodes.values():
        for name in [*node.stores, *([node.fixes_name] if _has_decisions(lake, node) else [])]:
            result = _tidy_own_table(pipeline, lake, node) if name == node.name else _tidy(lake, name, None)
            yield name, result
            if isinstance(result, str) and name == node.name:
                # The table may have pending commits to its companions and to the table of rule results. The files of
                # those commits would look abandoned and be removed, so those tables are left alone.
                has_failed_table = True
                break
    if not has_failed_table:
        yield RULE_RESULTS, _tidy(lake, RULE_RESULTS, None)


def _has_decisions(lake: Lake, node: Node) -> bool:
    try:
        return has_decisions(lake, node)
    except STORAGE_ERRORS:
        return True  # Tidying the table of fixes then reports the error.


def _tidy_own_table(pipeline: Pipeline, lake: Lake, node: Node) -> Tidied | str:
    """Maintain the table that `node` defines. Hidden values go first, so that compaction does not copy them."""
    lagging_reader = _lagging_reader(pipeline, lake, node)
    try:
        is_cleared = clear_hidden_values(lake, node, has_unread_rows=lagging_reader is not None)
    except STORAGE_ERRORS as error:
        return _as_text(error)
    tidied = _tidy(lake, node.name, _reason_to_wait(pipeline, node, lagging_reader))
    if isinstance(tidied, Tidied) and not is_cleared:
        warning = "its older files still hide values that it does not publish: run the pipeline, then maintain again"
        tidied.note = "; ".join(filter(None, [tidied.note, warning]))
    return tidied


def _tidy(lake: Lake, name: str, reason_to_wait: str | None) -> Tidied | str:
    try:
        tidied = tidy(lake, name, compact=reason_to_wait is None, keeps_unlisted=_has_groups(lake, name))
    except STORAGE_ERRORS as error:
        return _as_text(error)
    if reason_to_wait:
        tidied.note = f"not compacted: {reason_to_wait}"
    return tidied


def _as_text(error: BaseException) -> str:
    return str(error) if isinstance(error, DamagedTable) else " ".join(str(error).split())


def _has_groups(lake: Lake, name: str) -> bool:
    """Whether the table is updated group by group, from keys and rule results that its files hold in hidden columns."""
    return bool(state_of(lake.open(name)).progress.groups.keys)


def _reason_to_wait(pipeline: Pipeline, node: Node, lagging_reader: Node | None) -> str | None:
    """Why the table must not be compacted yet, if it must not."""
    if not node.table.flows:
        return None  # A bronze row says when it arrived. In other tables, only the files record the order of arrival.
    for reader in pipeline.stream_readers(node.name):
        if pipeline.needs_arrival_order(reader.name):
            return f"its files hold the order of arrival that a key or unique rule at or after {reader.name} needs"
    return f"{lagging_reader.name} has not read all its rows yet" if lagging_reader else None


def _lagging_reader(pipeline: Pipeline, lake: Lake, node: Node) -> Node | None:
    """A table that still needs the present files of `node` to find its new rows. Readers of bronze never do."""
    readers = pipeline.stream_readers(node.name) if node.table.flows else []
    return next((reader for reader in readers if _is_behind(lake, reader, node)), None)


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
