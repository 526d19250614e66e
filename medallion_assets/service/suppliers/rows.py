"""Listing every row that breaks a rule, with its place in the file and its cells.

An update keeps only counts and a few examples, and nothing at all if a rule fails it. So the rows go through the first
steps of the update pipeline once more, as far as the staged files that have each row with its rule results.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from medallion_assets.analysis.trace import TRACE
from medallion_assets.model.node import Node
from medallion_assets.service.suppliers.problems import problem_of
from medallion_assets.service.suppliers.records import LoadedRecords
from medallion_assets.service.suppliers.report import Cell, Finding
from medallion_assets.update.flows.evaluation import Transformed
from medallion_assets.update.read import Batch
from medallion_assets.update.validate import stage_with_results
from medallion_assets.update.validation.staging import UNCONVERTED
from medallion_assets.update.validation.validated_rows import StagedRows
from medallion_assets.update.work import Work
from medallion_quality.contracts.contract import Contract
from medallion_quality.contracts.local_time_rules import CAUSE_MARK
from medallion_quality.python_values import python_rows
from medallion_quality.resolver import Resolver
from medallion_quality.rules.rule import Rule
from medallion_quality.rules.wording import Wording, columns_of, type_in_words
from medallion_quality.samples import plain
from medallion_quality.spelling import visible
from medallion_resources.delta.protocol.row_ids import SOURCE_POSITION


def broken_rows(work: Work, batch: Batch, transformed: Transformed, records: LoadedRecords) -> list[Finding]:
    """A finding for each row and each rule that it breaks, in the table or in a view on the way."""
    batch.inputs.passes_on_source_rows = True  # So that a row which only gets a warning has its line too.
    findings: list[Finding] = []
    for stage in [*transformed.views, stage_with_results(work, batch, transformed)]:
        lister = _StageLister.of(work.node, stage, records)
        for rule in stage.validated.rule_results.rules:
            findings += lister.findings(rule)
    return findings


@dataclass(frozen=True)
class _StageLister:
    """Lists the broken rules in the staged rows of one view or table.

    `sources` has, for each column of those rows, the file's columns that it is read from. It is empty for a column that
    a query has made.
    """

    node: Node
    stage: StagedRows
    resolver: Resolver
    records: LoadedRecords
    contract: Contract
    sources: Mapping[str, Sequence[str]]

    @classmethod
    def of(cls, node: Node, stage: StagedRows, records: LoadedRecords) -> "_StageLister":
        contract, resolver = stage.validated.contract or Contract(()), records.resolver
        wanted = {column.name: column.source_names(records.columns, resolver) for column in contract.columns}
        sources = {}
        for name in visible(stage.validated.columns.names):
            found = (resolver.find_source(each, records.columns) for each in wanted.get(name, [name]))
            sources[name] = [*filter(None, found)]
        return cls(node, stage, resolver, records, contract, sources)

    def findings(self, rule: Rule) -> Iterator[Finding]:
        about = self._columns_of(rule)
        rows = self._rows_that_broke(rule, about)
        if not rows:
            return
        types = {field.name.lower(): field.dataType for field in self.stage.validated.columns}
        names = {name.lower(): self.resolver.header_of(found[0]) for name, found in self.sources.items() if found}
        problem = problem_of(self.node, rule, Wording(types, names))
        positions = {position for position in map(_position, rows) if position is not None}
        in_file = self.records.values(positions, {source for name in about for source in self.sources[name]})
        for row in rows:
            position = _position(row)
            place = None if position is None else self.records.place(position)
            values = {} if position is None else in_file.get(position, {})
            if rule.converted_column is None:
                cells = {name: self._cell(name, row[name], values) for name in about}
                lost = [cell.column for name, cell in cells.items() if row[name] is None and cell.value]
                detail = f"The pipeline reads no value from {' or '.join(lost)}" if lost else ""
                yield Finding(problem, place, [*cells.values()], detail)
                continue
            for column, unconverted in zip(self.contract.columns, row[UNCONVERTED], strict=True):
                if unconverted is not None and column.name in about:
                    text, _, cause = unconverted.partition(CAUSE_MARK)
                    # A rule that covers all columns does not say which type this one has.
                    wanted = "" if rule.converted_column else f"is not {type_in_words(column.kind)}"
                    detail = f"It {cause or wanted}" if cause or wanted else ""
                    yield Finding(problem, place, [self._cell(column.name, text, values)], detail)

    def _columns_of(self, rule: Rule) -> list[str]:
        """The columns of the staged rows that the rule is about. The rule of a pattern is about all that match."""
        if rule.converted_column == "":
            return [name for name in self.contract.names if name in self.sources]
        named = columns_of(rule)
        matching = [column.name for column in self.contract.columns if column.matched_by in named]
        return matching or [*dict.fromkeys(filter(None, (self.resolver.find(name, self.sources) for name in named)))]

    def _rows_that_broke(self, rule: Rule, about: Sequence[str]) -> list[dict[str, Any]]:
        results, rows = self.stage.validated.rule_results, []
        for file in (*self.stage.rejected, *self.stage.kept):
            wanted = [*about, *results.columns, UNCONVERTED, SOURCE_POSITION, f"{TRACE}.{SOURCE_POSITION}"]
            for batch in file.batches(wanted):
                rows += python_rows(results.breaking_rows(batch, rule, len(batch)))
        return rows

    def _cell(self, name: str, value: object, in_file: Mapping[str, Any]) -> Cell:
        """The file's cell behind a column, or else the column itself with the `value` that the rule has seen."""
        sources = [source for source in self.sources[name] if source in in_file]
        if not sources:
            value = plain(value)
            return Cell(name, value if value is None or isinstance(value, str) else json.dumps(value))
        source = next((each for each in sources if in_file[each] is not None), sources[0])
        return Cell(self.resolver.header_of(source), in_file[source])


def _position(row: Mapping[str, Any]) -> int | None:
    """The position of a staged row's bronze row, if it is known. The rows that a view keeps have it in their trace."""
    position: int | None = row.get(SOURCE_POSITION) or (row.get(TRACE) or {}).get(SOURCE_POSITION)
    return position
