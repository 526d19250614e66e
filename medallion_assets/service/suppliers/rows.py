"""Listing every row that breaks a rule, with its place in the file and its cells.

An update keeps only counts and a few examples, and nothing at all if a rule fails it. So the rows go through the first
steps of the update pipeline once more, as far as the staged files that have each row with its rule results.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from medallion_assets.analysis.trace import TRACE
from medallion_assets.catalog.lineage.graph import Lineage
from medallion_assets.model.marks.columns import column_key
from medallion_assets.model.node import Node
from medallion_assets.model.run import Run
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
from medallion_resources.delta.layout.marks import ANY_COLUMN, OWN_STEP, Source
from medallion_resources.delta.protocol.row_ids import SOURCE_POSITION


def broken_rows(work: Work, batch: Batch, transformed: Transformed, records: LoadedRecords) -> list[Finding]:
    """A finding for each row and each rule that it breaks, in the table or in a view on the way."""
    batch.inputs.passes_on_source_rows = True  # So that a row which only gets a warning has its line too.
    findings: list[Finding] = []
    for stage in [*transformed.views, stage_with_results(work, batch, transformed)]:
        lister = _StageLister.of(work, stage, records)
        for rule in stage.validated.rule_results.rules:
            findings += lister.findings(rule)
    return findings


@dataclass(frozen=True)
class _StageLister:
    """Lists the broken rules in the staged rows of one view or table.

    `sources` has, for each column of those rows, the file's columns that it is made from. `headers` has the file's name
    for each column that no query has renamed, by its name in lower case.
    """

    node: Node
    stage: StagedRows
    resolver: Resolver
    records: LoadedRecords
    contract: Contract
    sources: Mapping[str, Sequence[str]]
    headers: Mapping[str, str]

    @classmethod
    def of(cls, work: Work, stage: StagedRows, records: LoadedRecords) -> "_StageLister":
        contract, resolver = stage.validated.contract or Contract(()), records.resolver
        wanted = {column.name: column.source_names(records.columns, resolver) for column in contract.columns}
        read_key = stage.validated.branches[0].output_key
        step = next((read.name for read in work.node.all_reads() if read.key == read_key), OWN_STEP)
        sources, headers = {}, {}
        for name in visible(stage.validated.columns.names):
            found = (resolver.find_source(each, records.columns) for each in wanted.get(name, [name]))
            by_name = [*filter(None, found)]
            keys = set(_made_from(work.run, work.node.name, Source(column_key(name), step=step)))
            if by_name and (not keys or keys.issuperset(map(column_key, by_name))):
                sources[name], headers[name.lower()] = by_name, resolver.header_of(by_name[0])
            else:
                sources[name] = [column for column in records.columns if column_key(column) in keys]
        return cls(work.node, stage, resolver, records, contract, sources, headers)

    def findings(self, rule: Rule) -> Iterator[Finding]:
        about = self._columns_of(rule)
        rows = self._rows_that_broke(rule, about)
        if not rows:
            return
        types = {field.name.lower(): field.dataType for field in self.stage.validated.columns}
        problem = problem_of(self.node, rule, Wording(types, self.headers))
        positions = {position for position in map(_position, rows) if position is not None}
        in_file = self.records.values(positions, {source for name in about for source in self.sources[name]})
        for row in rows:
            position = _position(row)
            place = None if position is None else self.records.place(position)
            values = {} if position is None else in_file.get(position, {})
            if rule.converted_column is None:
                cells = [cell for name in about for cell in self._cells(name, row[name], values)]
                lost = [cell.column for cell in cells if row[cell.goes_into] is None and cell.value]
                detail = f"The pipeline takes {' and '.join(lost)} as empty" if lost else ""
                yield Finding(problem, place, cells, detail)
                continue
            for column, unconverted in zip(self.contract.columns, row[UNCONVERTED], strict=True):
                if unconverted is not None and column.name in about:
                    text, _, cause = unconverted.partition(CAUSE_MARK)
                    # A rule that covers all columns does not say which type this one has.
                    wanted = "" if rule.converted_column else f"is not {type_in_words(column.kind)}"
                    detail = f"It {cause or wanted}" if cause or wanted else ""
                    yield Finding(problem, place, self._cells(column.name, text, values), detail)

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

    def _cells(self, name: str, value: object, in_file: Mapping[str, Any]) -> list[Cell]:
        """The file's cells behind a column, or else the column itself with the `value` that the rule has seen."""
        sources = [source for source in self.sources[name] if source in in_file]
        if not sources:
            value = plain(value)
            return [Cell(name, value if value is None or isinstance(value, str) else json.dumps(value), name)]
        return [Cell(self.resolver.header_of(source), in_file[source], name) for source in sources]


def _made_from(run: Run, table: str, column: Source) -> Iterator[str]:
    """The keys of the bronze columns that a column is made from, as far as the lake's record knows them."""
    if table in run.pipeline.bronze:
        yield column.column
    elif lineage := Lineage(run.lake).entry(table).column_lineage:
        for source in lineage.input_columns(column, set()):
            if source.table and source.column != ANY_COLUMN:
                yield from _made_from(run, run.lake.names.local_name(source.table), Source(source.column))


def _position(row: Mapping[str, Any]) -> int | None:
    """The position of a staged row's bronze row, if it is known. The rows that a view keeps have it in their trace."""
    position: int | None = row.get(SOURCE_POSITION) or (row.get(TRACE) or {}).get(SOURCE_POSITION)
    return position
