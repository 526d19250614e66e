"""The fixes that an erasure has to delete although they do not name an erased bronze row.

The record of a fix has the whole row. If that row came from a recomputed table, a keyed table or a join, nothing says
which bronze rows gave it its values. But the table's inputs have followed the erasure. So a fix whose row is still in
an input has no erased value, and stays. One whose row is gone may have, and no longer applies to anything.
"""

from collections.abc import Sequence

from medallion_assets.catalog.decisions import Decision, Decisions
from medallion_assets.catalog.layout.state_fields import Retraction
from medallion_assets.catalog.lineage.graph import Lineage
from medallion_assets.model.node import Node
from medallion_assets.model.run import RefreshRequest, Run
from medallion_assets.update.inputs.active_corrections import ActiveCorrections
from medallion_assets.update.inputs.lost_decisions import row_ids_in
from medallion_assets.update.inputs.tables import StoredInputs
from medallion_assets.update.planning.planner import plan_update
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.protocol.row_ids import NO_BRONZE, ROW_ID
from medallion_resources.delta.update import Update


def stale_fixes(update: Update, run: Run, node: Node, erasures: Sequence[Retraction]) -> list[str]:
    """The row ids of the table's fixes, undone ones too, that may have values which these erasures have removed."""
    lineage = Lineage(run.lake)
    has_joined_input = any(map(lineage.joins, lineage.upstream(node.name) - {node.name}))
    dropped_at = max(lineage.entry(each.table).dropped_at for each in erasures)

    def has_unknown_sources(fix: Decision) -> bool:
        """Whether the fix may have values from bronze rows that its record does not name."""
        if fix.decided_at.timestamp() * 10**9 < dropped_at:
            return True  # Its row may not have been loaded again, and then no condition has been tested on it.
        has_bronze_row = fix.source_row is not None and fix.source_row[0] != NO_BRONZE
        return not fix.is_about_bronze_row and (has_joined_input or not has_bronze_row)

    history = Decisions.of(run.lake, node).history
    fixes = [each for each in history if each.action == "fix" and has_unknown_sources(each)]
    stale = {each.row_id for each in fixes if each.row_id}
    if stale and (quarantine := run.lake.open(node.quarantine_name)):
        files = [StagedFile.at(quarantine.locate(file)) for file in quarantine.files]
        stale -= row_ids_in([file for file in files if file.has([ROW_ID])])
    if stale and node.table.flows:
        stale -= _with_rows_in_inputs(update, run, node, Decisions(fixes))
    return sorted(stale)


def _with_rows_in_inputs(update: Update, run: Run, node: Node, fixes: Decisions) -> set[str]:
    """The row ids of the fixes that find their rows in the table's inputs."""
    plan = plan_update(run.lake, node, update.before, RefreshRequest(run.engine))
    inputs = StoredInputs(run, plan, ActiveCorrections(update, run.engine, node, fixes))
    for name in {read.name for read in node.all_reads()} & plan.inputs.keys():
        inputs.fixed(name, inputs.followed(name))
    return inputs.corrections.applied_fixes()
