"""Taking one delivery back out of bronze and its quarantine, for good."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.model.graph import Node
from medallion_assets.model.kinds import Loaded
from medallion_assets.refresh import gate
from medallion_assets.refresh.attempts import attempt
from medallion_assets.refresh.gate import Change
from medallion_assets.refresh.outcome import Outcome, Refused, Run
from medallion_assets.refresh.state import state_of
from medallion_quality.errors import nearest
from medallion_resources.delta.files import DataFile, StagedFile
from medallion_resources.delta.increments import BATCH
from medallion_resources.delta.snapshot import Snapshot
from medallion_resources.delta.update import Update, Write
from medallion_resources.landing.archives import is_zip
from medallion_resources.landing.ledger import Delivery
from medallion_resources.landing.parquet_sink import Sink
from medallion_resources.storage import Location


def withdraw(run: Run, node: Node, file: str) -> Outcome:
    """Take a file's rows back. Tables downstream see that in the state, and rebuild on their next update."""

    def operate(update: Update) -> Outcome:
        return gate.publish(update, run, node, _stage(update, run, node, file))

    return attempt(run, node, "withdraw", operate)


def require_loaded(node: Node, stored: Snapshot | None, file: str) -> list[Delivery]:
    """The deliveries of a file that the table holds or, if there are none, those that were withdrawn from it."""
    assert isinstance(node.table.kind, Loaded)
    base, loads = node.table.kind.source.base, state_of(stored).loads
    found = _named(loads.deliveries, file, base) or _named(loads.withdrawn, file, base)
    if not found:
        raise Refused(f"has loaded no file {file!r}. {nearest(file, [each.shown for each in loads.deliveries])}")
    return found


def _stage(update: Update, run: Run, node: Node, file: str) -> Change:
    stored, state = update.before, state_of(update.before)
    ledger, taken = state.loads.deliveries, require_loaded(node, stored, file)
    if stored is None or taken[0] not in ledger:
        return Change(Outcome(node.name, "unchanged", "withdraw", message=f"{taken[0].shown} is withdrawn already"))
    for name in run.pipeline.downstream([node.name])[1:]:
        table = run.pipeline.nodes[name].table
        if table.kind.is_incremental and not table.allow_full_refresh:
            raise Refused(
                f"keeps {taken[0].shown}: {name} would have to be rebuilt without it, and forbids a full refresh."
            )

    batches = [delivery.batch for delivery in taken]
    holding = [each for each, low, high in stored.bounds(BATCH) if any((low or n) <= n <= (high or n) for n in batches)]
    write = Write(node.name, stored.schema, _without(update, stored, holding, batches), holding)
    rows = sum(each.rows for each in holding) - sum(each.rows for each in write.files)
    companions = []
    if (held := run.lake.open(node.quarantine_name)) and held.rows:
        left = _without(update, held, held.files, batches)
        companions.append(Write(held.name, held.schema, left, replace=True))
        rows += held.rows - sum(each.rows for each in left)
    kept = [delivery for delivery in ledger if delivery not in taken]
    state = replace(
        state,
        loads=replace(state.loads, deliveries=kept, withdrawn=[*state.loads.withdrawn, *taken]),
        newest=max((delivery.loaded_at for delivery in kept), default=None),
        results=[],
        epoch=update.id,
        purged=update.id,
    )
    withdrawn = taken[0].shown if len({delivery.key for delivery in taken}) == 1 else file
    outcome = Outcome(node.name, "updated", "withdraw", message=f"{withdrawn} was withdrawn, with its {rows:,} rows")
    return Change(outcome, write, state, companions)


def _named(ledger: Sequence[Delivery], file: str, base: str) -> list[Delivery]:
    """The deliveries of a file: by the path that its rows show, its path in the source or from here, or its name."""
    typed = Location.parse(file)
    found = [each for each in ledger if file == each.key]
    found = found or [each for each in ledger if file == each.shown or typed == Location.parse(each.shown, base)]
    found = found or [each for each in ledger if typed.address.endswith(f"/{each.key}") and "/" in each.key]
    found = found or [each for each in ledger if file == each.key.rpartition("/")[2]]
    if not found and is_zip(file):
        return _members(ledger, file, typed, base)
    if len(keys := sorted({each.key for each in found})) > 1:
        raise Refused(f"has loaded several files that {file!r} could mean: {', '.join(keys[:10])}. Give one of these.")
    return found


def _members(ledger: Sequence[Delivery], archive: str, typed: Location, base: str) -> list[Delivery]:
    """The deliveries that came in a zip archive."""
    found = [each for each in ledger if each.key.startswith(f"{archive}/") or each.shown.startswith(f"{archive}/")]
    return found or [each for each in ledger if Location.parse(each.shown, base).address.startswith(f"{typed}/")]


def _without(update: Update, table: Snapshot, files: Sequence[DataFile], batches: Sequence[int]) -> list[StagedFile]:
    """Staged copies of the files, without the rows of these deliveries."""
    table.require_plain()
    staged: list[StagedFile] = []
    for file in files:
        sink = Sink(update.scratch())
        for rows in StagedFile.at(table.locate(file)).batches():
            sink.add(pa.table(rows.filter(pc.invert(pc.is_in(rows[BATCH], pa.array(batches, pa.int64()))))))
        staged += map(StagedFile.at, sink.close())
    return staged
