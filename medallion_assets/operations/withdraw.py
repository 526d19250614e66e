"""Taking one delivery back out of bronze and its quarantine, for good."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.model.graph import Node
from medallion_assets.refresh import gate
from medallion_assets.refresh.outcome import Outcome, Refused, Run
from medallion_assets.refresh.state import state_of
from medallion_quality.errors import nearest
from medallion_resources.delta.features import require_readable
from medallion_resources.delta.files import DataFile, StagedFile
from medallion_resources.delta.increments import BATCH
from medallion_resources.delta.snapshot import Snapshot
from medallion_resources.delta.update import Update, Write
from medallion_resources.landing.archives import is_zip
from medallion_resources.landing.ledger import Delivery
from medallion_resources.landing.parquet_sink import Sink
from medallion_resources.storage import Location


def withdraw(update: Update, run: Run, node: Node, file: str, outcome: Outcome) -> None:
    """Tables downstream see the withdrawal in the table's state, and rebuild themselves on their next update."""
    before, state = update.before, state_of(update.before)
    ledger = state.loads.deliveries
    taken = _named(ledger, file, node)
    if not (before and taken):
        if earlier := _named(state.loads.withdrawn, file, node):
            outcome.message = f"{earlier[0].shown} is withdrawn already"
            return
        raise Refused(f"has loaded no file {file!r}. {nearest(file, [delivery.shown for delivery in ledger])}")
    for name in run.pipeline.downstream([node.name])[1:]:
        if (table := run.pipeline.nodes[name].table).incremental and not table.allow_full_refresh:
            raise Refused(
                f"keeps {taken[0].shown}: {name} would have to be rebuilt without it, and forbids a full refresh."
            )

    batches = [delivery.batch for delivery in taken]
    bounded = zip(before.files, before.bounds(BATCH), strict=True)
    holding = [file for file, (low, high) in bounded if any((low or n) <= n <= (high or n) for n in batches)]
    write = Write(node.name, before.schema, _without(update, before, holding, batches), holding)
    rows = sum(f.rows for f in holding) - sum(f.rows for f in write.files)
    others = []
    if (held := run.lake.open(node.quarantine_name)) and held.rows:
        others.append(Write(held.name, held.schema, _without(update, held, held.files, batches), replace=True))
        rows += held.rows - sum(f.rows for f in others[0].files)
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
    outcome.status, outcome.message = "updated", f"{withdrawn} was withdrawn, with its {rows:,} rows"
    gate.publish(update, run, node, outcome, write, state, others)


def _named(ledger: Sequence[Delivery], file: str, node: Node) -> list[Delivery]:
    """By the path that its rows show, its path in the source, a path from here, or else its bare name."""
    assert node.table.source
    base, typed = node.table.source.base, Location.parse(file)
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
    require_readable(table.name, table.delta)
    staged: list[StagedFile] = []
    for file in files:
        sink = Sink(update.scratch())
        for rows in StagedFile.at(table.locate(file)).batches():
            sink.add(pa.table(rows.filter(pc.invert(pc.is_in(rows[BATCH], pa.array(batches, pa.int64()))))))
        staged += map(StagedFile.at, sink.close())
    return staged
