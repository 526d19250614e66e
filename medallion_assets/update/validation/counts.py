"""Counts, examples and the message for a failed rule, all read from the verdicts that were staged."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import pyarrow.compute as pc

from medallion_assets.analysis.branches import Branch
from medallion_assets.analysis.trace import FILE
from medallion_assets.model.errors import Refused
from medallion_assets.model.node import Node
from medallion_assets.update.validation.staging import UNCONVERTED
from medallion_assets.update.validation.validated_rows import StagedRows, Validation
from medallion_quality.contracts.contract import Column
from medallion_quality.profiling.hints import hint
from medallion_quality.python_values import python_rows
from medallion_quality.rules.check_result import CheckResult
from medallion_quality.rules.rule import Rule
from medallion_quality.samples import as_json, plain
from medallion_quality.spelling import visible
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.sources.column_names import FILE_PATH, PROVENANCE

_SAMPLES = 3
_DISTINCT_TEXTS = 2000

_WRONG_FILE = (
    "If a loaded file is wrong, take it back before you correct it: medallion withdraw PIPELINE BRONZE_TABLE FILE, "
    "or the withdraw job in Dagster."
)


def count_all(judgement: Validation) -> list[CheckResult]:
    return [result for stage in judgement.stages for result in count_results(stage)]


def require_passed(node: Node, results: Iterable[CheckResult], rows_read: int) -> list[CheckResult]:
    """The results, merged, unless one of them stops the update."""
    merged = merge(node, results)
    if stopping := [result for result in merged if result.stops]:
        message = _failure(node.checks[stopping[0].name], stopping[0])
        if stopping[1:]:
            message += f"\n  It also failed {', '.join(repr(result.name) for result in stopping[1:])}."
        raise Refused(message, merged, rows_read)
    return merged


def count_results(stage: StagedRows) -> list[CheckResult]:
    rule_results = stage.validated.rule_results
    files = [*stage.rejected, *stage.kept]
    counts: Counter[tuple[int, bool]] = Counter()
    rejected: Counter[int] = Counter()
    holders: dict[int, list[StagedFile]] = {}
    for number, file in enumerate(files if rule_results.rules else ()):
        found = sum(map(rule_results.count, file.batches(rule_results.columns)), Counter[tuple[int, bool]]())
        counts += found
        for (position, _), count in found.items() if number < len(stage.rejected) else ():
            rejected[position] += count
        for position in {position for position, _ in found}:
            holders.setdefault(position, []).append(file)
    rows = sum(file.rows for file in files)
    results = [
        replace(CheckResult.of(rule, rows, counts[n, False] + counts[n, True], counts[n, True]), rejected=rejected[n])
        for n, rule in enumerate(rule_results.rules)
    ]
    for file in files:
        _add_samples(stage, file, [(rule_results.rules[n], results[n]) for n in holders if holders[n][0] is file])
    typed = [n for n in holders if rule_results.rules[n].converted_column is not None]
    sources = [file for file in files if any(file is holder for n in typed for holder in holders[n])]
    for column, text in _hints(stage, sources, rows):
        for n in typed:
            if rule_results.rules[n].converted_column in ("", column.matched_by or column.name):
                results[n].hint += ("\n" if results[n].hint else "") + f"{column.name}: {text}"
    return results


def merge(node: Node, results: Iterable[CheckResult]) -> list[CheckResult]:
    """One result for each rule, in the table's order: a view is judged once for each stream that it reads."""
    rules = node.checks
    merged: dict[str, CheckResult] = {}
    for result in (each for each in results if each.name in rules):
        if earlier := merged.get(result.name):
            rows, failed = earlier.rows + result.rows, earlier.failed + result.failed
            both = CheckResult.of(
                rules[result.name], rows, failed, earlier.null + result.null, earlier.note or result.note
            )
            both.hint, both.samples = earlier.hint or result.hint, earlier.samples or result.samples
            result = replace(both, rejected=earlier.rejected + result.rejected)
        merged[result.name] = result
    return [merged[name] for name in rules if name in merged]


def latest(stored: Sequence[CheckResult], new: Sequence[CheckResult]) -> list[CheckResult]:
    """The results to store. A rule that judged no rows keeps its own, and rows in quarantine keep their examples."""
    results = {result.name: result for result in stored}
    for result in new:
        earlier = results.get(result.name)
        if earlier and result.action == "drop" and not result.failed:
            result = replace(result, samples=earlier.samples, hint=earlier.hint)
        if result.rows or not earlier:
            results[result.name] = result
    return list(results.values())


def _failure(rule: Rule, result: CheckResult) -> str:
    rows = result.rows
    lines = [f"failed {rule}: {' '.join(rule.text.split())}"]
    if rows > 1 or result.samples:
        beyond = f", more than its tolerance of {rule.tolerance}" if rule.tolerance else ""
        lines.append(f"{result.failed:,} of {rows:,} rows broke it{beyond}.")
    if result.samples:
        sample = result.samples[0]
        lines[-1] += f" The first, from {sample['file']}:" if sample.get("file") else " The first:"
        lines += [f"  {side:<7} {as_json(sample[side])}" for side in ("input", "output") if side in sample]
    lines += result.hint.splitlines()
    remedy = rule.remedy(has_example_rows=bool(result.samples))
    return "\n  ".join([*lines, f"Nothing was written. {remedy}, and run again.", _WRONG_FILE])


def _add_samples(stage: StagedRows, file: StagedFile, wanted: list[tuple[Rule, CheckResult]]) -> None:
    for batch in file.batches() if wanted else ():
        for rule, result in wanted:
            breakers = stage.validated.rule_results.breakers(batch, rule, _SAMPLES)
            for row in python_rows(breakers):
                result.samples.append(_sample(row, stage.validated.branches))
        wanted = [(rule, result) for rule, result in wanted if not result.samples]
        if not wanted:
            return


def _sample(row: dict[str, Any], branches: Sequence[Branch]) -> dict[str, Any]:
    source = next((each.source_row.values(row[each.source]) for each in branches if row.get(each.source)), None)
    sample = {"file": (source or row).get(FILE_PATH) or row.get(FILE)}
    if source:
        sample["input"] = plain({name: value for name, value in source.items() if name not in PROVENANCE})
    return sample | {"output": plain({name: row[name] for name in visible(list(row)) if name not in PROVENANCE})}


def _hints(stage: StagedRows, files: Sequence[StagedFile], rows: int) -> list[tuple[Column, str]]:
    columns = stage.validated.contract.columns if stage.validated.contract else ()
    counts: Counter[int] = Counter()
    texts: list[dict[str, None]] = [{} for _ in columns]
    for batch in (batch for file in files for batch in file.batches([UNCONVERTED])):
        lists = batch.column(0).drop_null()
        for n, seen in enumerate(texts if len(lists) else ()):
            failed = pc.list_element(lists, n).drop_null()
            counts[n] += len(failed)
            seen.update(dict.fromkeys(failed.unique()[: max(0, _DISTINCT_TEXTS - len(seen))].to_pylist()))
    hints = []
    for n, column in enumerate(columns):
        if counts[n] and column.kind:
            empty = sum(file.nulls(column.name) for file in (*stage.kept, *stage.rejected))
            hints.append((column, hint(list(texts[n]), counts[n], column.kind, column.options, empty < rows)))
    return hints
