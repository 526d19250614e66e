"""Examples of the rows that broke each rule, read from the rows that are stored now.

An example has the form of a check result's sample: the landed "file", and the row as "input" or as "output".
"""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow.compute as pc

from medallion_assets.analysis.trace import FILE
from medallion_assets.catalog.counts.quarantine import is_held_in
from medallion_assets.catalog.counts.warnings import WarnedRows, flag_columns
from medallion_assets.catalog.layout.quarantine_columns import BROKEN_RULES, LANDED_FILE, SCHEMA_NUMBER
from medallion_assets.catalog.layout.sidecar_fields import Counts
from medallion_assets.catalog.layout.state_fields import QuarantineSchema
from medallion_assets.catalog.state import state_of
from medallion_assets.model.builtin_checks import UNMATCHED
from medallion_assets.model.node import Node
from medallion_assets.service.masking.results import masked_sample
from medallion_quality.masking import Mask
from medallion_quality.python_values import python_rows
from medallion_quality.samples import plain
from medallion_quality.spelling import visible
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.sources.column_names import FILE_PATH, PROVENANCE, RAW_TEXT, REASON, ROW_NUMBER

Example = dict[str, Any]
_PER_RULE = 3


def examples_by_rule(
    lake: Lake, node: Node, counts: Counts, warned: Mapping[str, WarnedRows], mask: Mask
) -> dict[str, list[Example]]:
    """Up to three masked rows for each rule: first published rows that broke it, and then the oldest held rows.

    `counts` and `warned` say which files have such rows, so no other file is opened.
    """
    published, held = _published_examples(lake, node, warned), _held_examples(lake, node, counts, mask)
    examples = {}
    for name in [*published, *held]:
        rows = [*published.get(name, []), *held.get(name, [])]
        examples[name] = [masked_sample(row, mask) for row in rows[:_PER_RULE]]
    return examples


def _published_examples(lake: Lake, node: Node, warned: Mapping[str, WarnedRows]) -> dict[str, list[Example]]:
    store = lake.open(node.accepted_store) if warned else None
    if store is None:
        return {}
    columns = [name for name in visible(store.schema.names) if name not in PROVENANCE]
    examples = {}
    for rule, flag in flag_columns(node).items():
        rows: list[dict[str, Any]] = []
        files = [StagedFile.at(store.locate(file)) for file in warned[rule.name].files[:_PER_RULE]]
        for batch in (batch for file in files for batch in file.batches()):
            rows += python_rows(batch.filter(batch[flag]).slice(0, _PER_RULE))
            if len(rows) >= _PER_RULE:
                break
        examples[rule.name] = [
            {
                "file": row.get(FILE_PATH) or row.get(FILE),
                "output": plain({name: row[name] for name in columns if name in row}),
            }
            for row in rows
        ]
    return examples


def _held_examples(lake: Lake, node: Node, counts: Counts, mask: Mask) -> dict[str, list[Example]]:
    quarantine = lake.open(node.quarantine_name) if counts.held else None
    if quarantine is None:
        return {}
    schemas = state_of(lake.open(node.name)).progress.quarantine_schemas
    stored = {file.path: file for file in quarantine.files}
    rows: dict[str, list[dict[str, Any]]] = {name: [] for name in counts.first_files_by_rule}
    for path in (path for path in counts.files if path in stored):
        wanted = [name for name, paths in counts.first_files_by_rule.items() if path in paths]
        for batch in StagedFile.at(quarantine.locate(stored[path])).batches() if wanted else ():
            held = batch.filter(is_held_in(batch))
            for name in wanted:
                rows[name] += python_rows(_rows_that_broke(held, name).slice(0, _PER_RULE))
            wanted = [name for name in wanted if len(rows[name]) < min(_PER_RULE, counts.held_by_rule[name])]
            if not wanted:
                break
    return {name: [_held_example(row, schemas, mask) for row in found] for name, found in rows.items()}


def _rows_that_broke(batch: Any, rule: str) -> Any:
    names = pc.list_flatten(batch[BROKEN_RULES])
    # The name is looked up as an Arrow value. To make one of Python's text, Arrow would import pandas, which is slow.
    wanted = next((name for name in pc.unique(names) if name.as_py() == rule), None)
    if wanted is None:
        return batch.slice(0, 0)
    return batch.take(pc.list_parent_indices(batch[BROKEN_RULES]).filter(pc.equal(names, wanted)))


def _held_example(row: dict[str, Any], schemas: Sequence[QuarantineSchema], mask: Mask) -> Example:
    """A row of a quarantine as an example. In bronze, that is a malformed record."""
    if SCHEMA_NUMBER not in row:
        return {name: plain(row.get(name)) for name in (FILE_PATH, ROW_NUMBER, REASON, RAW_TEXT)}
    example = {"file": row.get(FILE_PATH) or row.get(LANDED_FILE)}
    number = row[SCHEMA_NUMBER]
    # A row that an inner join has dropped shows no values, because the join may be a consent filter.
    if UNMATCHED in row[BROKEN_RULES] or number is None or number >= len(schemas):
        return example
    schema = schemas[number]
    values = {name: mask.value(stored, row.get(stored)) for name, stored, _ in schema.columns if name not in PROVENANCE}
    return example | {"output" if schema.output else "input": plain(values)}
