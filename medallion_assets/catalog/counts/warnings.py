"""Counting a table's rows that broke a warning, without an engine.

Each row is stored with a hidden column for each of its table's warnings, which is true if the row broke it. The column
is named after the rule's name and wording, so it keeps its meaning when other rules are added, edited or removed. It is
NULL or missing for a row that the warning has never validated in that wording.

A data file never changes, so the counts of each are cached in a sidecar file.
"""

from dataclasses import dataclass, field

from medallion_assets.catalog.layout.sidecar_fields import FlagCounts, WarningCounts
from medallion_assets.catalog.sidecars import WARNING_COUNTS
from medallion_assets.model.fingerprint import Fingerprint
from medallion_assets.model.node import Node
from medallion_quality.rules.rule import Rule
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.files import DataFile, StagedFile
from medallion_resources.delta.protocol.row_ids import FLAG
from medallion_resources.delta.table_version import TableVersion


@dataclass(frozen=True)
class WarnedRows:
    """How many stored rows a warning has `validated`, how many of those `broke` it, and the `files` that have them.

    The newest file is first.
    """

    validated: int = 0
    broke: int = 0
    files: list[DataFile] = field(default_factory=list)


def flag_columns(node: Node) -> dict[Rule, str]:
    """The name of the hidden column for each warning that the table validates on its own rows."""
    warnings = [rule for rule in node.row_level_rules if rule.action == "warn" and rule.is_row_level]
    return {rule: f"{FLAG}{Fingerprint.of(rule.name, rule.text).digest}" for rule in warnings}


def warned_rows(lake: Lake, node: Node, write_sidecar: bool = False) -> dict[str, WarnedRows]:
    """The stored rows of each of the table's warnings, by its name. A keyed table's replaced rows are among them.

    With `write_sidecar`, the counts of new files are stored for the next reader.
    """
    columns = flag_columns(node)
    store = lake.open(node.accepted_store) if columns else None
    if store is None:
        return {}
    by_file = _counts_by_file(lake, store, write_sidecar)
    newest_first = sorted(store.files, key=lambda file: (file.modified, file.path), reverse=True)
    found = {}
    for rule, column in columns.items():
        counted = [(file, by_file[file.path].get(column, FlagCounts())) for file in newest_first]
        found[rule.name] = WarnedRows(
            validated=sum(counts.validated for _, counts in counted),
            broke=sum(counts.broke for _, counts in counted),
            files=[file for file, counts in counted if counts.broke],
        )
    return found


def _counts_by_file(lake: Lake, store: TableVersion, write_sidecar: bool) -> dict[str, dict[str, FlagCounts]]:
    cached = (WARNING_COUNTS.read(lake, store.name) or WarningCounts()).by_file
    by_file = {file.path: cached[file.path] for file in store.files if file.path in cached}
    if new := [file for file in store.files if file.path not in cached]:
        store.require_files_intact(new)
        by_file |= {file.path: _count_flags(StagedFile.at(store.locate(file))) for file in new}
        if write_sidecar:
            WARNING_COUNTS.write(lake, store.name, WarningCounts(by_file))
    return by_file


def _count_flags(file: StagedFile) -> dict[str, FlagCounts]:
    broke = {name: 0 for name in file.schema.names if name.startswith(FLAG)}
    for batch in file.batches(list(broke)) if broke else ():
        for name in broke:
            broke[name] += batch[name].true_count
    return {name: FlagCounts(file.rows - file.nulls(name), rows) for name, rows in broke.items()}
