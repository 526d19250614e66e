"""Counting a quarantine's rows without an engine, in all and for each rule.

A row is *released* (a replay or a fix moved it to its table), *dismissed* (by a person), or otherwise *held*. The
counts are cached in a sidecar file, with the names of the data files that they cover.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.catalog.layout.quarantine_columns import BROKEN_RULES, DISMISSED_AT, RELEASED_AT, SCHEMA_NUMBER
from medallion_assets.catalog.layout.sidecar_fields import Counts
from medallion_assets.catalog.sidecars import QUARANTINE_COUNTS
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.files import DataFile, StagedFile
from medallion_resources.delta.table_version import TableVersion

# So many files are enough to find a rule's examples in.
_FILES_PER_RULE = 3


def counts_of(
    lake: Lake, quarantine: TableVersion | None, write_sidecar: bool = False, without_schemas: Sequence[int] = ()
) -> Counts:
    """Count a quarantine's rows. A data file never changes, so those that the sidecar has counted are not read again.

    With `write_sidecar`, the new counts are stored for the next reader. The rows of the quarantine schemas in
    `without_schemas` are left out, and such counts are not cached.
    """
    if quarantine is None or not quarantine.files or BROKEN_RULES not in quarantine.schema.names:
        return Counts()
    if without_schemas:
        return _add_counts_of_files(Counts(), quarantine, quarantine.files, without_schemas)
    known = QUARANTINE_COUNTS.read(lake, quarantine.name) or Counts()
    counted = set(known.files)
    has_removed_file = not counted <= {file.path for file in quarantine.files}
    if has_removed_file or known.held_by_rule.keys() != known.first_files_by_rule.keys():
        known, counted = Counts(), set()
    new = [file for file in quarantine.files if file.path not in counted]
    counts = _add_counts_of_files(known, quarantine, new)
    if write_sidecar and new:
        QUARANTINE_COUNTS.write(lake, quarantine.name, counts)
    return counts


def is_held_in(batch: Any) -> Any:
    """Which rows of an Arrow batch of a quarantine are neither released nor dismissed."""
    return pc.invert(pc.or_(_has_value(batch, RELEASED_AT), _has_value(batch, DISMISSED_AT)))


def _add_counts_of_files(
    known: Counts, quarantine: TableVersion, files: Sequence[DataFile], without_schemas: Sequence[int] = ()
) -> Counts:
    files = sorted(files, key=lambda file: (file.modified, file.path))
    quarantine.require_plain()
    quarantine.require_files_intact(files)
    rows = Counter(held=known.held, released=known.released, dismissed=known.dismissed)
    by_rule = {
        "held": Counter(known.held_by_rule),
        "released": Counter(known.released_by_rule),
        "dismissed": Counter(known.dismissed_by_rule),
    }
    first_files = dict(known.first_files_by_rule)
    columns = [BROKEN_RULES, RELEASED_AT, DISMISSED_AT, SCHEMA_NUMBER]
    for file in files:
        held_before = by_rule["held"].copy()
        for batch in StagedFile.at(quarantine.locate(file)).batches(columns):
            if without_schemas:
                batch = batch.filter(~pc.field(SCHEMA_NUMBER).isin(without_schemas))
            is_released, is_dismissed = _has_value(batch, RELEASED_AT), _has_value(batch, DISMISSED_AT)
            for status, mask in {"held": is_held_in(batch), "released": is_released, "dismissed": is_dismissed}.items():
                rows[status] += mask.true_count
                by_rule[status] += _count_by_rule(batch[BROKEN_RULES].filter(mask))
        for rule in by_rule["held"] - held_before:
            first_files[rule] = [*first_files.get(rule, []), file.path][:_FILES_PER_RULE]
    return Counts(
        files=[*known.files, *(file.path for file in files)],
        held=rows["held"],
        released=rows["released"],
        dismissed=rows["dismissed"],
        held_by_rule=dict(by_rule["held"]),
        released_by_rule=dict(by_rule["released"]),
        dismissed_by_rule=dict(by_rule["dismissed"]),
        first_files_by_rule=first_files,
    )


def _has_value(batch: Any, column: str) -> Any:
    """Which rows have a value in a column that their file may lack."""
    return batch[column].is_valid() if column in batch.schema.names else pa.repeat(False, len(batch))


def _count_by_rule(broken_rules: Any) -> Counter[str]:
    return Counter({each["values"]: each["counts"] for each in pc.value_counts(broken_rules.flatten()).to_pylist()})
