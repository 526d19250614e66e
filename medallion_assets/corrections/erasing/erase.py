"""Erasing rows from a bronze table, so that no trace of them is left in the lake.

The erasure is stored as a *retraction* in bronze's state. Each table downstream follows it in its next update, and then
removes its own old table versions.
"""

from collections.abc import Mapping, Sequence

from medallion_assets.catalog.decisions import Signature, decision_writes, listed_rows
from medallion_assets.catalog.layout.state_fields import Retraction, State
from medallion_assets.catalog.lineage.graph import Lineage
from medallion_assets.catalog.lineage.unfinished_erasures import LakeErasures
from medallion_assets.catalog.state import state_of, table_number
from medallion_assets.corrections import post_commit
from medallion_assets.corrections.bronze_rows import BronzeRemoval
from medallion_assets.corrections.erasing.malformed import MOST_ROWS
from medallion_assets.corrections.erasing.matching import matching_positions, other_tables_with_matches
from medallion_assets.corrections.erasing.preview import rows_with_values
from medallion_assets.corrections.picked import NOTHING_PICKED, Picked
from medallion_assets.corrections.reach import require_downstream_can_apply
from medallion_assets.ingest.erasures import entries_for, record_erasure
from medallion_assets.model.errors import Refused
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.run import Run
from medallion_assets.update.commit import Change, commit_change
from medallion_assets.update.retries import with_retries
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.row_ids import ROW, RowIds, batch_and_place
from medallion_resources.delta.update import Update
from medallion_resources.sources.column_names import ROW_NUMBER
from medallion_resources.sources.files.ledger import Delivery

_MOST_FILES = 20
_OUT_OF_REACH = (
    "Not erased: Dagster runs with samples, logs or errors of these rows, or with a form that names them; "
    "sheets and reports that were exported; backups; and copies that your own assets or other tools made."
)


def erase(
    run: Run, node: Node, where: str, signature: Signature, rebuild: bool = False, picked: Picked = NOTHING_PICKED
) -> Outcome:
    """Erase the rows and malformed records that are `picked`, or else those that match the SQL condition `where`.

    The audit record gets each row's id and its file, and the lake's record of erased rows a hash that keeps the row
    out. Neither gets a value or the condition. With `rebuild`, a table that cannot trace its rows may be rebuilt.
    """

    def operate(update: Update) -> Outcome:
        if update.before is None and Lineage(run.lake).entry(node.name).dropped_at:
            raise Refused(
                "was dropped, and other tables may still have its rows. Put its files back in the landing folder, "
                "run the pipeline, and give this command again."
            )
        if update.before is None:
            raise Refused("has loaded nothing yet.")
        state, number = state_of(update.before), table_number(update.before)
        positions = list(picked.positions) or matching_positions(update, run, node, where)
        if len(positions) > MOST_ROWS:
            raise Refused(f"is left as it was: one erasure can take at most {MOST_ROWS:,} rows. Erase them in parts.")
        batches = {batch_and_place(each)[0] for each in positions}
        also_loaded_by = other_tables_with_matches(update, run, node, where, batches)
        # Withdrawn files cannot be searched, so every erasure removes all that is left of them.
        erased_before = {batch for each in state.retractions if each.erases for batch in each.removed.deliveries}
        withdrawn = [each for each in state.loads.withdrawn if each.batch not in erased_before]
        matched = picked.require_same_matches([*positions, *(each.id for each in withdrawn)], "rows or withdrawn files")
        if not positions:
            unsearchable = _why_not_searchable(run.lake, node, state, withdrawn)
            if unsearchable and where.strip().upper() != "FALSE":
                raise Refused(
                    f"is left as it was: no loaded row matches, and {unsearchable} cannot be searched. "
                    "Their rows may still be in old versions. To erase all of those, give --where FALSE."
                )
            if not (unsearchable or _changes_what_is_left(run.lake, node, also_loaded_by)):
                return Outcome(node.name, "unchanged", "erase", message="no row matches")

        ids = RowIds(number, [each.batch for each in withdrawn], positions)
        removal = BronzeRemoval.stage(update, node, ids)
        erased = entries_for(removal.rows.deleted_rows, ROW, state.loads, where)
        erased += entries_for(
            removal.malformed.deleted_rows if removal.malformed else (), ROW_NUMBER, state.loads, where
        )
        # Only the ledger of a file source says when a batch was loaded. Any other batch may be of any age.
        loaded_at = {each.batch: each.loaded_at for each in state.loads.deliveries}
        since = min((loaded_at.get(batch, 0) for batch in batches), default=update.id // 1000)
        retraction = Retraction(
            node.name,
            update.id,
            since,
            removed=ids,
            erases=True,
            may_rebuild=rebuild,
            also_loaded_by=list(also_loaded_by),
            rows_elsewhere=[rows for rows in also_loaded_by.values() if rows],
        )
        notes = require_downstream_can_apply(run, retraction)
        if files := [*(each.file for each in erased), *(each.shown for each in withdrawn)]:
            notes.append(_landed_files(files))
        notes.append(_OUT_OF_REACH)
        record_erasure(run.lake, erased, withdrawn)
        decisions = [signature.decide("erase", each.id, each.file) for each in erased]
        decisions += [signature.decide("erase_withdrawn", None, each.shown) for each in withdrawn]
        message = f"rows erased: {removal.count:,}"
        if withdrawn:
            message += ", as well as the remaining rows of withdrawn files"
        listed = rows_with_values(removal, erased) if run.is_dry else listed_rows(decisions)
        change = Change(
            Outcome(
                node.name,
                "updated",
                "erase",
                rows_removed=removal.count,
                listed_rows=listed,
                matched=matched,
                message=message,
                notes=notes,
            ),
            removal.write,
            removal.with_retraction(state, retraction),
            [*removal.companions(update, node), *decision_writes(update, node, decisions, [ids])],
        )
        return commit_change(update, run, node, change)

    return post_commit.run_pending_tasks(run, node, with_retries(run, node, "erase", operate))


def _why_not_searchable(lake: Lake, node: Node, state: State, withdrawn: Sequence[Delivery]) -> str | None:
    """Which rows the table has lost since its last erasure. Those may still be in old versions, here or downstream."""
    last_erasure = max((each.update for each in state.retractions if each.erases), default=0)
    loads = state.loads
    if withdrawn:
        return f"withdrawn files such as {withdrawn[-1].shown}"
    if Lineage(lake).entry(node.name).dropped_at > last_erasure:
        return "the rows that it had before it was dropped"
    was_rebuilt = state.epoch != loads.table_number and (state.epoch or 0) > last_erasure
    if was_rebuilt and loads.folder and len(loads.deliveries) + len(loads.withdrawn) < loads.last_batch:
        return "the files that were gone at its last full refresh"
    return None


def _changes_what_is_left(lake: Lake, node: Node, also_loaded_by: Mapping[str, RowIds]) -> bool:
    """Whether an erasure that matches no row of the table has to be recorded all the same.

    Recording it changes which erasures are unfinished in two cases. Either another table's erasure is waiting for an
    erasure from this table, or this erasure finds rows in another bronze table, and no erasure has found those yet.
    """
    remainders = LakeErasures(lake).remainders()
    is_awaited = any(each.table == node.name and each.problem == "loaded_same_files" for each in remainders)
    newly_found = set(also_loaded_by) - {each.source for each in remainders}
    known_rows = [rows for each in state_of(lake.open(node.name)).retractions for rows in each.rows_elsewhere]
    has_new_rows = any(rows and rows not in known_rows for rows in also_loaded_by.values())
    return is_awaited or bool(newly_found) or has_new_rows


def _landed_files(files: Sequence[str]) -> str:
    """A note that names the landed files or messages which still have the erased rows."""
    names = sorted(set(files))
    more = f", and {len(names) - _MOST_FILES:,} more that the record lists" if names[_MOST_FILES:] else ""
    listed = ", ".join(names[:_MOST_FILES])
    return f"Not erased: the files or messages that had these rows or are withdrawn: {listed}{more}."
