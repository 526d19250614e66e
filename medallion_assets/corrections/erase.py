"""Erasing rows from a bronze table, so that no trace of them is left in the lake.

The erasure is stored as a *retraction* in bronze's state. Each table downstream follows it in its next update, and then
removes its own old table versions.
"""

from collections.abc import Sequence

from pyspark.sql import functions as F

from medallion_assets.analysis.resolving import resolver_for
from medallion_assets.analysis.trace import TRACE, traced_bronze
from medallion_assets.catalog.decisions import Decisions, Signature, decision_writes
from medallion_assets.catalog.layout.columns import shown
from medallion_assets.catalog.layout.state_fields import Retraction
from medallion_assets.catalog.quarantine import read_quarantine
from medallion_assets.catalog.state import state_of, table_number
from medallion_assets.corrections import post_commit, selecting
from medallion_assets.corrections.bronze_rows import BronzeRemoval
from medallion_assets.corrections.erase_malformed import MOST_ROWS, matching_records
from medallion_assets.corrections.reach import require_downstream_can_apply
from medallion_assets.ingest.erasures import entries_for, record_erasure
from medallion_assets.model.errors import Refused
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.run import Run
from medallion_assets.update.commit import Change, commit_change
from medallion_assets.update.inputs.active_corrections import ActiveCorrections
from medallion_assets.update.retries import with_retries
from medallion_resources.delta.protocol.row_ids import ROW, RowIds, batch_and_place
from medallion_resources.delta.update import Update
from medallion_resources.sources.column_names import RAW_TEXT, ROW_NUMBER

_MOST_FILES = 20
_POSITION = "position"
_OUT_OF_REACH = (
    "Not erased: Dagster runs with samples, logs or errors of these rows, or with a form that names them; "
    "sheets and reports that were exported; backups; and copies that your own assets or other tools made."
)


def erase(run: Run, node: Node, where: str, signature: Signature, rebuild: bool = False) -> Outcome:
    """Erase the rows and malformed records that match the SQL condition `where`.

    The audit record gets each row's id and its file, and the lake's record of erased rows a hash that keeps the row
    out. Neither gets a value or the condition. With `rebuild`, a table that cannot trace its rows may be rebuilt.
    """

    def operate(update: Update) -> Outcome:
        if update.before is None:
            raise Refused("has loaded nothing yet.")
        state, number = state_of(update.before), table_number(update.before)
        positions = _matching(update, run, node, where)
        # Withdrawn files cannot be searched, so every erasure removes all that is left of them.
        erased_before = {batch for each in state.retractions if each.erases for batch in each.removed.deliveries}
        withdrawn = [each for each in state.loads.withdrawn if each.batch not in erased_before]
        if not positions and not withdrawn:
            return Outcome(node.name, "unchanged", "erase", message="no row matches")
        if not positions and where.strip().upper() != "FALSE":
            raise Refused(
                f"is left as it was: no loaded row matches, and withdrawn files such as {withdrawn[-1].shown} cannot "
                "be searched. Their rows are still in old versions. To erase all of those, give --where FALSE."
            )

        ids = RowIds(number, [each.batch for each in withdrawn], positions)
        removal = BronzeRemoval.stage(update, node, ids)
        erased = entries_for(removal.rows.deleted_rows, ROW, state.loads, where)
        erased += entries_for(
            removal.malformed.deleted_rows if removal.malformed else (), ROW_NUMBER, state.loads, where
        )
        batches = {batch_and_place(each)[0] for each in positions}
        # Only the ledger of a file source says when a batch was loaded. Any other batch may be of any age.
        loaded_at = {each.batch: each.loaded_at for each in state.loads.deliveries}
        since = min((loaded_at.get(batch, 0) for batch in batches), default=update.id // 1000)
        retraction = Retraction(node.name, update.id, since, removed=ids, erases=True, may_rebuild=rebuild)
        notes = [
            *require_downstream_can_apply(run, retraction),
            _landed_files([*(each.file for each in erased), *(each.shown for each in withdrawn)]),
            _OUT_OF_REACH,
        ]
        notes += _other_tables(run, node)
        record_erasure(run.lake, erased, withdrawn)
        decisions = [signature.decide("erase", each.id, each.file) for each in erased]
        decisions += [signature.decide("erase_withdrawn", None, each.shown) for each in withdrawn]
        message = f"rows erased: {removal.count:,}"
        if withdrawn:
            message += ", as well as the remaining rows of withdrawn files"
        change = Change(
            Outcome(node.name, "updated", "erase", rows_removed=removal.count, message=message, notes=notes),
            removal.write,
            removal.with_retraction(state, retraction),
            [*removal.companions(update, node), *decision_writes(update, node, decisions, [ids])],
        )
        return commit_change(update, run, node, change)

    return post_commit.run_pending_tasks(run, node, with_retries(run, node, "erase", operate))


def _matching(update: Update, run: Run, node: Node, where: str) -> list[int]:
    """Return the positions of the rows that match, either as they landed or as a table downstream has fixed them.

    A *position* is a row's batch number and its row number in that batch, as one integer.
    """
    stored = update.before
    assert stored
    resolver = resolver_for(state_of(stored).loads.headers)
    rows = traced_bronze(table_number(stored), stored.read(run.engine), shown(stored.schema).names)
    versions = [rows]
    for reader in (each for each in run.pipeline.nodes.values() if node.name in each.inputs):
        if (decisions := Decisions.of(run.lake, reader)).fixes:
            versions.append(ActiveCorrections(update, run.engine, reader, decisions).fixed(rows, is_bronze=True))
    found = set()
    for frame in versions:
        frame = frame if RAW_TEXT in frame.columns else frame.withColumn(RAW_TEXT, F.lit(None).cast("string"))
        matches = frame.filter(selecting.condition(frame, where, resolver))
        found |= {row[_POSITION] for row in selecting.collect(matches, {_POSITION: F.col(TRACE)["id"]}, MOST_ROWS)}
    if None in found:
        raise Refused("is left as it was: some of these rows came from no landed file. Delete those with SQL first.")
    quarantine = run.lake.open(node.quarantine_name)
    if quarantine and quarantine.rows:
        records = read_quarantine(run.engine, quarantine)
        found |= matching_records(update, run.engine, records, shown(stored.schema).names, where, resolver)
    return sorted(found)


def _landed_files(files: Sequence[str]) -> str:
    """A note that names the landed files which still have the erased rows."""
    names = sorted(set(files))
    more = f", and {len(names) - _MOST_FILES:,} more that the record lists" if names[_MOST_FILES:] else ""
    return f"Not erased: the landed files that had these rows or are withdrawn: {', '.join(names[:_MOST_FILES])}{more}."


def _other_tables(run: Run, node: Node) -> list[str]:
    """A note on the lake's tables that were made from these rows, and that the pipeline does not keep."""
    affected, others = set(run.pipeline.downstream([node.name])), []
    for name in (name for name in run.lake.tables() if name not in run.pipeline.nodes):
        progress = state_of(run.lake.open(name)).progress
        if affected & {*progress.upstream, *progress.inputs}:
            others.append(name)
    return (
        [f"Not erased from these tables until their own pipeline runs, or they are dropped: {', '.join(others)}."]
        if others
        else []
    )
