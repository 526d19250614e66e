"""Compacting and vacuuming a pipeline's tables, where that loses nothing that a reader still needs."""

from collections.abc import Iterator

from medallion_assets.catalog.decisions import is_recorded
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
    """Each table with what was done to it, or with why it failed. Tables that it only reads are left alone."""
    unsettled = False
    remove_abandoned(lake)
    for node in pipeline.nodes.values():
        for name in [*node.stores, *([node.fixes_name] if _has_decisions(lake, node) else [])]:
            result = _tidy(lake, name, _reason_to_wait(pipeline, lake, node) if name == node.name else None)
            yield name, result
            if isinstance(result, str) and name == node.name:
                unsettled = True  # It may owe its companions files, which would look as if nobody wanted them.
                break
    if not unsettled:
        yield RULE_RESULTS, _tidy(lake, RULE_RESULTS, None)


def _has_decisions(lake: Lake, node: Node) -> bool:
    try:
        return is_recorded(lake, node)
    except STORAGE_ERRORS:
        return True  # Tidying it says what is wrong.


def _tidy(lake: Lake, name: str, reason_to_wait: str | None) -> Tidied | str:
    try:
        tidied = tidy(lake, name, compact=reason_to_wait is None, keeps_unlisted=_has_groups(lake, name))
    except STORAGE_ERRORS as error:
        return str(error) if isinstance(error, DamagedTable) else " ".join(str(error).split())
    if reason_to_wait:
        tidied.note = f"not compacted: {reason_to_wait}"
    return tidied


def _has_groups(lake: Lake, name: str) -> bool:
    """Whether its next update may go by the keys and verdicts that its files have beside their rows."""
    return bool(state_of(lake.open(name)).progress.groups.keys)


def _reason_to_wait(pipeline: Pipeline, lake: Lake, node: Node) -> str | None:
    """Why the table must not be compacted yet, if it must not."""
    if not node.table.flows:
        return None  # Bronze rows say when they arrived. Of any other table, only its files do.
    for reader in pipeline.stream_readers(node.name):
        if pipeline.needs_arrival_order(reader.name):
            return f"its files hold the order of arrival that a key or unique rule at or after {reader.name} needs"
        try:
            stored = lake.open(reader.name)
            plan = plan_update(lake, reader, stored, RefreshRequest(Engine()))
            unread = any(new.rows for (_, read), new in plan.increments.items() if read.name == node.name)
            behind = stored is not None and (
                plan.has_to_wait or node.name in plan.limited_by or (unread and not plan.from_scratch)
            )
        except (*STORAGE_ERRORS, Refused):
            behind = True
        if behind:
            return f"{reader.name} has not read all its rows yet"
    return None
