"""How many rows a quarantine holds and has released, in all and for each rule. They are counted without an engine."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.quarantine.table import BROKEN_RULES, RELEASED_AT
from medallion_resources.delta.files import DataFile, StagedFile
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.snapshot import Snapshot

_NOTE = "counts"


@dataclass(frozen=True)
class Counts:
    """The rows of a quarantine's `files`. A row counts under every rule that it broke."""

    files: list[str] = field(default_factory=list)
    held: int = 0
    released: int = 0
    held_by_rule: dict[str, int] = field(default_factory=dict)
    released_by_rule: dict[str, int] = field(default_factory=dict)


def counts_of(lake: Lake, quarantine: Snapshot | None, remember: bool = False) -> Counts:
    """A data file never changes, so those that a note has counted are not read again. `remember` renews that note."""
    if quarantine is None or not quarantine.files or BROKEN_RULES not in quarantine.schema.names:
        return Counts()
    known = Counts(**lake.recall(quarantine.name, _NOTE))
    counted = set(known.files)
    if not counted <= {file.path for file in quarantine.files}:
        known, counted = Counts(), set()
    new = [file for file in quarantine.files if file.path not in counted]
    counts = _with_files(known, quarantine, new)
    if remember and new:
        lake.remember(quarantine.name, _NOTE, vars(counts))
    return counts


def _with_files(known: Counts, quarantine: Snapshot, files: Sequence[DataFile]) -> Counts:
    quarantine.require_plain()
    quarantine.require_whole(files)
    held, released = known.held, known.released
    held_by_rule, released_by_rule = Counter(known.held_by_rule), Counter(known.released_by_rule)
    for file in files:
        for batch in StagedFile.at(quarantine.locate(file)).batches([BROKEN_RULES, RELEASED_AT]):
            # Bronze's files lack the column, since nothing is released from them.
            released_at = batch[RELEASED_AT] if RELEASED_AT in batch.schema.names else pa.nulls(len(batch))
            is_held = released_at.is_null()
            held += released_at.null_count
            released += len(batch) - released_at.null_count
            held_by_rule += _by_rule(batch[BROKEN_RULES].filter(is_held))
            released_by_rule += _by_rule(batch[BROKEN_RULES].filter(pc.invert(is_held)))
    paths = [*known.files, *(file.path for file in files)]
    return Counts(paths, held, released, dict(held_by_rule), dict(released_by_rule))


def _by_rule(broken_rules: Any) -> Counter[str]:
    return Counter({each["values"]: each["counts"] for each in pc.value_counts(broken_rules.flatten()).to_pylist()})
