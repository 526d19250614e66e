"""Trying one file against a pipeline's rules, by loading it into a temporary lake.

Each table is refreshed as in any run, so the verdict is that of a real first load. The tables and rules that need other
data are left out, and the report names them.
"""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from medallion_assets.model import builtin_checks as checks
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.run import RefreshRequest, Run
from medallion_assets.service.refresh import refresh
from medallion_assets.service.suppliers.columns import MISSING_COLUMN, column_findings
from medallion_assets.service.suppliers.landing import name_pattern, with_only_this_file
from medallion_assets.service.suppliers.masking import masked_report
from medallion_assets.service.suppliers.problems import problem_of, refusal
from medallion_assets.service.suppliers.records import LoadedRecords
from medallion_assets.service.suppliers.report import Cell, FileReport, Finding, NotChecked, TableCounts
from medallion_assets.service.suppliers.rows import broken_rows
from medallion_assets.service.suppliers.scope import has_rules, loading_table, on_its_own, rules_not_checked
from medallion_assets.update.flows.evaluation import Transformed
from medallion_assets.update.planning.planner import plan_update
from medallion_assets.update.read import Batch, read
from medallion_assets.update.retries import with_retries
from medallion_assets.update.transform import transform
from medallion_assets.update.work import Work
from medallion_resources.delta.update import Update
from medallion_resources.engines.engine import Engine
from medallion_resources.sources.file_settings import TYPED_FORMATS, WORKBOOKS, FileSettings
from medallion_resources.storage.location import Location

_Found = TypeVar("_Found")


def validate_file(
    pipeline: Pipeline, table: str, file: Path, engine: Engine, show_sensitive: bool = False
) -> FileReport:
    """Report what a load of `file` into `table` would do. Neither the lake nor the landing folder is touched."""
    declared = loading_table(pipeline, table)
    with tempfile.TemporaryDirectory(prefix="medallion-validate-") as folder:
        bronze = with_only_this_file(declared, file, Path(folder, "files"))
        assert bronze.file_source
        lake = pipeline.lake_at(Location(str(Path(folder, "lake"))))
        run = Run(pipeline.with_nodes([bronze]), lake, engine, "validate", wants_column_lineage=True)
        attempt = _Attempt(run, bronze)
        tables = [pipeline.nodes[name] for name in pipeline.downstream([bronze.name])]
        for node in tables[1:]:
            attempt.try_table(node)
        findings = sorted(attempt.findings, key=lambda each: (each.place.file, each.place.line) if each.place else ())
        unit = _unit_of(bronze.file_source, file)
        is_untried = any(map(has_rules, tables)) and not attempt.has_tried_rules
        report = FileReport(file.name, unit, attempt.tables, findings, attempt.not_checked, attempt.notes, is_untried)
        return report if show_sensitive else masked_report(report, lake)


class _Attempt:
    """One load of the file into the temporary lake. Making it loads the bronze table."""

    def __init__(self, run: Run, bronze: Node) -> None:
        assert bronze.file_source
        self._run = run
        self._loaded: list[str] = []
        self.tables: list[TableCounts] = []
        self.findings: list[Finding] = []
        self.has_tried_rules = False
        self.not_checked = [*rules_not_checked(bronze)]

        outcome = refresh(run, bronze, derives_next=True)
        self._records = LoadedRecords(bronze.file_source, run.lake.open(bronze.name))
        self.notes = [*outcome.notes]
        not_loaded = [*_why_not_loaded(bronze, bronze.file_source, outcome)]
        self._record(bronze, outcome, [*not_loaded, *self._malformed_records(bronze)], is_refused=bool(not_loaded))

    def try_table(self, declared: Node) -> None:
        """Refresh a table downstream with the file's rows, or note why that cannot be done."""
        refused = [each.table for each in self.tables if each.is_refused and each.table not in self._loaded]
        if stopped := set(refused) & set(self._run.pipeline.upstream([declared.name])):
            self.not_checked.append(NotChecked(declared.name, None, f"the file does not get past {min(stopped)}"))
            return
        node = on_its_own(declared, self._loaded)
        if isinstance(node, NotChecked):
            self.not_checked.append(node)
            return
        self._run = replace(self._run, pipeline=self._run.pipeline.with_nodes([node]))
        # Without its contract, the query also runs if a column is missing.
        uncontracted = replace(node, table=replace(node.table, contract=None))
        parts = self._look(uncontracted, lambda work, batch, transformed: transformed.parts) or ()
        if not node.table.kind.is_incremental:
            # The first contract on the rows' way says how the file has to be written, so it is tried in any case.
            before = (self._run.pipeline.nodes[name] for name in self._run.pipeline.upstream(node.inputs))
            has_first_contract = node.table.contract and not any(each.table.contract for each in before)
            is_traced = all(part.branch.traced for part in parts)
            if not (is_traced or has_first_contract):
                self.not_checked.append(NotChecked(node.name, None, "it is computed from the rows of all deliveries"))
                return
            if not is_traced or any(part.branch.effects.batch_dependent for part in parts):
                reason = "it was computed from this file alone, and other deliveries may change its rows"
                self.not_checked.append(NotChecked(node.name, None, reason))
        self.not_checked += rules_not_checked(declared)

        findings: list[Finding] = []
        for given in dict.fromkeys(part.branch.query_columns for part in parts):
            findings += column_findings(node, given, self._records)
        outcome = refresh(self._run, node)
        if outcome.status == "skipped":
            self.not_checked.append(NotChecked(node.name, None, f"it is {outcome.message}"))
            return
        if any(result.failed for result in outcome.results):
            findings += self._look(node, partial(broken_rows, records=self._records)) or ()
        self._record(node, outcome, findings)

    def _look(self, node: Node, look: Callable[[Work, Batch, Transformed], _Found]) -> _Found | None:
        """Read and transform all rows of a table, and return what `look` finds. Nothing is committed.

        If a step fails the result is None. The table's refresh meets the same error, and reports it.
        """
        run, found = self._run, []

        def operate(update: Update) -> Outcome:
            plan = plan_update(run.lake, node, update.before, RefreshRequest(run.engine, full_refresh=True))
            work = Work(update, run, plan, commits=False)
            batch = read(work)
            found.append(look(work, batch, transform(work, batch)))
            return Outcome(node.name, "unchanged")

        with_retries(run, node, "full_refresh", operate, only_reads=True)
        return found[0] if found else None

    def _malformed_records(self, bronze: Node) -> Iterator[Finding]:
        for file in self._records.files.values():
            if file.malformed:
                problem = problem_of(bronze, bronze.checks[checks.WELL_FORMED])
                for record in file.malformed:
                    yield Finding(problem, file.place(record.number), [Cell("", record.text)], record.reason)
            if file.flaws and checks.RECORDS_INTACT in bronze.checks:
                problem = problem_of(bronze, bronze.checks[checks.RECORDS_INTACT])
                yield from (Finding(problem, file.place(line), detail=flaw) for line, flaw in file.flaws.items())

    def _record(self, node: Node, outcome: Outcome, findings: Sequence[Finding], is_refused: bool = False) -> None:
        """Keep a table's counts and findings. A failure that no finding explains gets one of its own."""
        self.findings += findings
        self.has_tried_rules |= has_rules(node)
        listed = {finding.problem.rule for finding in findings}
        for result in outcome.results:
            rule = node.checks[result.name]
            if result.stops and rule.tolerance:
                words = f"{result.failed:,} of {result.rows:,} rows are bad, and at most {rule.tolerance} may be"
                self.findings.append(Finding(refusal(node, rule.name, words)))
            elif result.failed and rule.name not in listed:
                detail = result.note or result.hint or f"{result.failed:,} of {result.rows:,} broke the rule"
                self.findings.append(Finding(problem_of(node, rule), detail=detail))
        has_failed = outcome.status == "failed"
        if has_failed and not (MISSING_COLUMN in listed or any(result.stops for result in outcome.results)):
            problem = refusal(node, "update_failed", f"{node.name} must be able to load it")
            self.findings.append(Finding(problem, detail=outcome.message))
        counts = outcome.rows_read, outcome.rows_written, outcome.rows_quarantined
        self.tables.append(TableCounts(node.name, has_failed or is_refused, *counts))
        if outcome.status == "updated":
            self._loaded.append(node.name)


def _why_not_loaded(bronze: Node, source: FileSettings, outcome: Outcome) -> Iterator[Finding]:
    """The findings for a file that a load would hold back or pass over."""
    problem = refusal(bronze, checks.FILES_LOADED, "The file must be one that can be loaded")
    for held_back in outcome.held_back_files or ():
        yield Finding(problem, detail=f"{held_back.key} would be held back: {held_back.reason}")
    if outcome.status == "unchanged" and not outcome.held_back_files:
        pattern = name_pattern(source) or (source.spark and source.spark.name_filter)
        name = f"does not match {pattern}, or is" if pattern else "is"
        words = f"It would be passed over: it is empty, or its name {name} that of a hidden or temporary file"
        yield Finding(replace(problem, words=words))


def _unit_of(source: FileSettings, file: Path) -> str:
    """What a record's number counts. In JSON that is lines, unless the records are the items of an array."""
    if source.format in WORKBOOKS:
        return "row"
    if source.format == "json":
        with file.open("rb") as stream:
            return (
                "record" if source.records or stream.read(1000).lstrip(b"\xef\xbb\xbf \t\r\n")[:1] == b"[" else "line"
            )
    return "record" if source.format in TYPED_FORMATS else "line"
