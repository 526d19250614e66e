"""Maintenance: compacting a pipeline's small files, and removing files that are no longer needed.

A table is not compacted while that would lose something that a table downstream still needs.
"""

from collections.abc import Collection, Iterator

from medallion_assets.catalog.counts.caching import cache_row_counts
from medallion_assets.catalog.decision_counts import cache_decision_counts
from medallion_assets.catalog.decisions import has_decisions
from medallion_assets.catalog.hidden_values import clear_hidden_values
from medallion_assets.catalog.lineage.unfinished_erasures import stores_left
from medallion_assets.catalog.migrating import migrate
from medallion_assets.catalog.owners.ownership import ownership_of
from medallion_assets.catalog.rule_history import RULE_RESULTS
from medallion_assets.catalog.state import state_of
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.node import Node
from medallion_assets.update.planning.readers import lagging_reader, reader_needing_order
from medallion_resources.delta.dry_run import remove_abandoned
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.maintenance.tidying import Tidied, tidy
from medallion_resources.delta.update import has_pending_commits
from medallion_resources.errors import STORAGE_ERRORS, DamagedTable


def maintain(pipeline: Pipeline, lake: Lake, only: Collection[str] = ()) -> Iterator[tuple[str, Tidied | str]]:
    """Maintain each of the pipeline's own tables, and the companion tables of each, such as its quarantine.

    Yields each table's name, with what was done to the table or with a text that says why that failed. If `only`
    names tables, the pipeline's other tables are left alone.
    """
    has_failed_table = False
    migrate(lake)
    remove_abandoned(lake)
    for node in pipeline.nodes.values():
        lake.latest_record()
        if only and node.name not in only:
            has_failed_table |= _may_have_pending_commits(lake, node)
            continue
        if node.name in (ownership := ownership_of(lake, pipeline)).refused:
            yield node.name, ownership.refusal(node.name)
            has_failed_table = True
            continue
        for name in _stores_of(lake, node):
            result = _tidy_own_table(pipeline, lake, node) if name == node.name else _tidy(lake, name, None)
            yield name, result
            if isinstance(result, str) and name == node.name:
                # The table may have pending commits to its companions and to the table of rule results. The files of
                # those commits would look abandoned and be removed, so those tables are left alone.
                has_failed_table = True
                break
        # Compaction has replaced the files that the cached counts describe.
        cache_row_counts(lake, node)
        cache_decision_counts(lake, node)
    if not has_failed_table:
        yield RULE_RESULTS, _tidy(lake, RULE_RESULTS, None)


def _may_have_pending_commits(lake: Lake, node: Node) -> bool:
    try:
        stored = lake.open(node.name)
        return stored is not None and has_pending_commits(stored)
    except STORAGE_ERRORS:
        return True


def _stores_of(lake: Lake, node: Node) -> list[str]:
    """The table's stores, itself first. Those of an earlier definition count too, such as a quarantine that it had."""
    earlier = [name for name in stores_left(lake, node.name) if name != node.fixes_name]
    fixes = [node.fixes_name] if _has_decisions(lake, node) else []
    return list(dict.fromkeys([*node.stores, *earlier, *fixes]))


def _has_decisions(lake: Lake, node: Node) -> bool:
    try:
        return has_decisions(lake, node)
    except STORAGE_ERRORS:
        return True  # Tidying the table of fixes then reports the error.


def _tidy_own_table(pipeline: Pipeline, lake: Lake, node: Node) -> Tidied | str:
    """Maintain the table that `node` defines. Hidden values go first, so that compaction does not copy them."""
    try:
        lagging, needing_order = lagging_reader(pipeline, lake, node), reader_needing_order(pipeline, lake, node)
        is_cleared = clear_hidden_values(lake, node, has_unread_rows=lagging is not None)
    except STORAGE_ERRORS as error:
        return _as_text(error)
    reason_to_wait = None
    if needing_order:
        rule = f"a key or unique rule at or after {needing_order}"
        reason_to_wait = f"its files hold the order of arrival that {rule} needs"
    elif lagging:
        reason_to_wait = f"{lagging} has not read all its rows yet"
    tidied = _tidy(lake, node.name, reason_to_wait)
    if isinstance(tidied, Tidied) and not is_cleared:
        warning = "its older files still hide values that it does not publish: run the pipeline, then maintain again"
        tidied.note = "; ".join(filter(None, [tidied.note, warning]))
    return tidied


def _tidy(lake: Lake, name: str, reason_to_wait: str | None) -> Tidied | str:
    try:
        is_streamed = state_of(lake.open(name)).kind_name == "incremental"
        tidied = tidy(lake, name, reason_to_wait is None, _has_groups(lake, name), is_streamed)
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
