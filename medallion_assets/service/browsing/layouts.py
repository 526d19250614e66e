"""Which cells a quarantine's rows have, and which of those each rule is about.

A rule names columns of the table, while quarantine usually has the source row, from before the query. So a rule's
columns are followed back through the contract and the lineage of the columns.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from medallion_assets.analysis.resolving import resolver_for
from medallion_assets.catalog.layout.quarantine_columns import REJECT_FIELDS, SCHEMA_NUMBER
from medallion_assets.catalog.layout.state_fields import QuarantineSchema
from medallion_assets.catalog.lineage.graph import Lineage
from medallion_assets.catalog.state import state_of
from medallion_assets.corrections.open_quarantine import fixable_columns_of
from medallion_assets.model.builtin_checks import WELL_FORMED, in_words
from medallion_assets.model.marks.columns import column_key
from medallion_assets.model.node import Node
from medallion_assets.service.browsing.results import BrokenRule
from medallion_assets.service.browsing.stored import StoredTable
from medallion_assets.update.inputs.active_corrections import WAS_DISMISSED
from medallion_quality.contracts.contract import Contract
from medallion_quality.masking import Mask
from medallion_quality.rules.rule import Rule
from medallion_quality.rules.wording import Wording, columns_of
from medallion_quality.spelling import visible
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.marks import ANY_COLUMN, OWN_STEP, Source
from medallion_resources.sources.column_names import FILE_DETAILS, PROVENANCE, RAW_TEXT, REASON

# The number of the layout for rows that have no quarantine schema, or one that the table's state does not list.
NO_SCHEMA = -1
_NOT_CELLS = {*PROVENANCE, *FILE_DETAILS, *(field.name for field in REJECT_FIELDS)}


@dataclass(frozen=True)
class Layout:
    """How the rows of one quarantine schema are shown. All columns have the names that they have in quarantine."""

    columns: Sequence[str]
    masked: Sequence[str]
    # For each column that a fix can change: the name under which a fix records it.
    fixable: Mapping[str, str]
    # For each rule: the columns that it is about, and those by whose values its rows are grouped.
    offending: Mapping[str, Sequence[str]]
    grouped_by: Mapping[str, Sequence[str]]


def layouts_of(lake: Lake, stored: StoredTable, mask: Mask) -> dict[int, Layout]:
    """The layout of each quarantine schema by its number, and the one for `NO_SCHEMA`."""
    if stored.quarantine is None:
        return {}
    names = stored.quarantine.schema.names
    if SCHEMA_NUMBER not in names:  # Malformed records. Their text may have any column, and their reason quotes none.
        masked = [RAW_TEXT] if mask else []
        fixable = {RAW_TEXT: RAW_TEXT}
        return {
            NO_SCHEMA: Layout([RAW_TEXT, REASON], masked, fixable, {WELL_FORMED: [RAW_TEXT]}, {WELL_FORMED: [REASON]})
        }

    all_cells = [name for name in visible(names) if name not in _NOT_CELLS]
    layouts = {NO_SCHEMA: Layout(all_cells, [*filter(mask.covers, all_cells)], {}, {}, {})}
    finder = _OffendingColumns(lake, stored.node)
    drop_rules = [rule for rule in stored.node.checks.values() if rule.action == "drop"]
    for number, schema in enumerate(state_of(stored.table).progress.quarantine_schemas):
        stored_names = {name: stored_name for name, stored_name, _ in schema.columns if stored_name in all_cells}
        masked = [each for name, each in stored_names.items() if mask.covers(name) or mask.covers(each)]
        offending = {
            rule.name: [stored_names[name] for name in finder.of(rule, schema, list(stored_names))]
            for rule in drop_rules
        }
        fixable = fixable_columns_of(stored.node, schema)
        layouts[number] = Layout(list(stored_names.values()), masked, fixable, offending, offending)
    return layouts


def broken_rule(node: Node, name: str) -> BrokenRule:
    """The rule of this name, in words."""
    if name not in node.checks:
        is_dismissal = name == WAS_DISMISSED.name
        return BrokenRule(name, "The row was dismissed" if is_dismissal else f"The table no longer has the rule {name}")
    rule = node.checks[name]
    _, contract = _declared_on(node, rule)
    types = {column.name.lower(): column.kind for column in (*contract.columns, *contract.patterns)}
    return BrokenRule(name, in_words(rule, Wording(types)), only_warns=rule.action == "warn")


def _declared_on(node: Node, rule: Rule) -> tuple[str, Contract]:
    """The view that has the rule, or else `OWN_STEP` for the table itself, with its contract."""
    view = next((view for view, rules in node.view_rules.items() if rule in rules), None)
    contract = view.contract if view else node.table.contract
    return view.name if view else OWN_STEP, contract if isinstance(contract, Contract) else Contract(())


class _OffendingColumns:
    """Finds the columns of a stored row that one of a table's rules is about."""

    def __init__(self, lake: Lake, node: Node) -> None:
        self._lake, self._node = lake, node
        self._lineage = Lineage(lake).entry(node.name).column_lineage
        headers: dict[str, str] = {}
        for name in node.data_inputs:
            headers |= state_of(lake.open(name)).loads.headers
        self._resolver = resolver_for(headers)

    def of(self, rule: Rule, schema: QuarantineSchema, columns: Sequence[str]) -> list[str]:
        """Those of `columns` that the rule is about. They are the columns of a row of this `schema`."""
        step, contract = _declared_on(self._node, rule)
        found = []
        for name in columns_of(rule):
            sources = self._made_from(name, step, schema, columns)
            found += self._named(name, contract, columns) if sources is None else sources
        return list(dict.fromkeys(found))

    def _named(self, name: str, contract: Contract, columns: Sequence[str]) -> list[str]:
        """The columns that have this name, or that the contract reads for its column or pattern of this name."""
        if any(pattern.name == name for pattern in contract.patterns):
            return [column for column in columns if re.match(name, column)]
        declared = [column for column in contract.columns if column.name.lower() == name.lower()]
        wanted = declared[0].source_names(columns, self._resolver) if declared else [name]
        return [*filter(None, (self._resolver.find_source(each, columns) for each in wanted))]

    def _made_from(self, name: str, step: str, schema: QuarantineSchema, columns: Sequence[str]) -> list[str] | None:
        """The columns of a source row that the column `name` is made from. None if the lineage does not say."""
        reads = [read for read in self._node.all_reads() if read.key == schema.key and not read.view]
        if self._lineage is None or schema.output or not reads:
            return None
        sources = list(self._lineage.input_columns(Source(column_key(name), step=step), set()))
        if not sources or any(source.column == ANY_COLUMN for source in sources):
            return None
        table = self._lake.names.full_name(reads[0].name)
        keys = {source.column for source in sources if source.table == table}
        made_from = [column for column in columns if column_key(column) in keys]
        # The lineage has one key for `id` and `id__2`, which only their names tell apart.
        return [name] if len(keys) == 1 and name in made_from else made_from
