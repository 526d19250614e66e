"""Counting how many rows passed and failed each rule, and stopping an update that has failed one.

Validation writes the rows to staged files, each with its rule results. The counts are read from those files with Arrow,
so no rule is evaluated a second time. On a cluster, the executors read large files. A *stage* is the staged rows of one
view, or of the table itself.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from medallion_assets.model.errors import Refused, bronze_command
from medallion_assets.model.node import Node
from medallion_assets.update.validation.samples import add_samples, conversion_hints
from medallion_assets.update.validation.validated_rows import StagedRows, Validation
from medallion_quality.rules.check_result import CheckResult
from medallion_quality.rules.rule import Rule
from medallion_quality.rules.rule_results import count_broken_rules
from medallion_quality.samples import as_json
from medallion_resources.delta.protocol.file_jobs import map_files
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.engines.engine import Engine


def count_all(engine: Engine, validation: Validation) -> list[CheckResult]:
    """The results of the rules of every view and of the table. A rule may have several, which `merge` adds up."""
    return [result for stage in validation.stages for result in count_results(engine, stage)]


def require_passed(node: Node, results: Iterable[CheckResult], rows_read: int) -> list[CheckResult]:
    """Return the merged results. Raises `Refused` if one of them stops the update, as a broken fail rule does."""
    merged = merge(node, results)
    stopping = [result for result in merged if result.stops]
    if not stopping:
        return merged
    quotes = [*_example_rows(stopping[0]), *stopping[0].hint.splitlines()]
    raise Refused(failure_message(node, stopping), merged, rows_read, quotes)


def failure_message(node: Node, stopping: Sequence[CheckResult]) -> str:
    """The error for the rules that stop an update. It describes the first of them, and names the others."""
    first, *others = stopping
    message = _describe_failure(node, first)
    if others:
        message += f"\n  It also failed {', '.join(repr(result.name) for result in others)}."
    return message


def count_results(engine: Engine, stage: StagedRows) -> list[CheckResult]:
    """One result for each rule of the stage, with its counts, examples of failed rows, and hints."""
    rule_results = stage.validated.rule_results
    rules = rule_results.rules
    if not rules:
        return []
    files = [*stage.rejected, *stage.kept]

    # Each of these is keyed by the rule's position in `rules`.
    failed: Counter[int] = Counter()
    null: Counter[int] = Counter()
    rejected: Counter[int] = Counter()
    files_with_failures: dict[int, list[StagedFile]] = {}
    columns = rule_results.columns
    counts_by_file = map_files(engine, lambda file: count_broken_rules(file.batches(columns), columns), files, columns)
    for number, (file, in_file) in enumerate(zip(files, counts_by_file, strict=True)):
        has_rejected_rows = number < len(stage.rejected)
        for (position, was_null), count in in_file.items():
            failed[position] += count
            if was_null:
                null[position] += count
            if has_rejected_rows:
                rejected[position] += count
        for position in {position for position, _ in in_file}:
            files_with_failures.setdefault(position, []).append(file)

    rows = sum(file.rows for file in files)
    results = []
    for position, rule in enumerate(rules):
        result = CheckResult.of(rule, rows, failed[position], null[position])
        results.append(replace(result, rejected=rejected[position]))

    # A rule's examples come from the first file that has any.
    for file in files:
        first_failing_here = [position for position, failing in files_with_failures.items() if failing[0] is file]
        add_samples(stage, file, [(rules[position], results[position]) for position in first_failing_here])
    _add_hints(engine, stage, results, files_with_failures)
    return results


def _add_hints(
    engine: Engine, stage: StagedRows, results: Sequence[CheckResult], files_with_failures: dict[int, list[StagedFile]]
) -> None:
    """Add advice to the result of each rule that failed because values did not convert to their column's type."""
    rules = stage.validated.rule_results.rules
    type_rules = [position for position in files_with_failures if rules[position].converted_column is not None]
    failing = {id(file) for position in type_rules for file in files_with_failures[position]}
    files = [file for file in (*stage.rejected, *stage.kept) if id(file) in failing]
    for column, advice in conversion_hints(engine, stage, files):
        for position in type_rules:
            # A rule whose column is "" covers every column.
            if rules[position].converted_column in ("", column.matched_by or column.name):
                result = results[position]
                if result.hint:
                    result.hint += "\n"
                result.hint += f"{column.name}: {advice}"


def merge(node: Node, results: Iterable[CheckResult]) -> list[CheckResult]:
    """Add up the results of each rule, and return them in the order of the table's checks.

    A rule of a view can have several results, because the view is validated once for each stream that it reads.
    """
    rules = node.checks
    merged: dict[str, CheckResult] = {}
    for result in results:
        if result.name in merged:
            merged[result.name] = _sum(rules[result.name], merged[result.name], result)
        elif result.name in rules:
            merged[result.name] = result
    return [merged[name] for name in rules if name in merged]


def _sum(rule: Rule, first: CheckResult, second: CheckResult) -> CheckResult:
    rows, failed, null = first.rows + second.rows, first.failed + second.failed, first.null + second.null
    return replace(
        CheckResult.of(rule, rows, failed, null, first.note or second.note),
        hint=first.hint or second.hint,
        samples=first.samples or second.samples,
        rejected=first.rejected + second.rejected,
    )


def latest(stored: Sequence[CheckResult], new: Sequence[CheckResult]) -> list[CheckResult]:
    """The results to keep in the table's state: for each rule the `new` one, in place of the `stored` one.

    A rule that has validated no rows in this update keeps its stored result. A drop rule that no new row broke keeps
    its stored hint, because those rows are still in quarantine.
    """
    results = {result.name: result for result in stored}
    for result in new:
        earlier = results.get(result.name)
        if earlier and result.action == "drop" and not result.failed:
            result = replace(result, hint=earlier.hint)
        if result.rows or not earlier:
            results[result.name] = result
    return list(results.values())


def _describe_failure(node: Node, result: CheckResult) -> str:
    """The error for a rule that stops the update: the rule, how many rows broke it, one example, and what to do."""
    rule, rows = node.checks[result.name], result.rows
    lines = [f"failed {rule}: {' '.join(rule.text.split())}"]
    if rows > 1 or result.samples:
        beyond = f", more than its tolerance of {rule.tolerance}" if rule.tolerance else ""
        lines.append(f"{result.failed:,} of {rows:,} rows broke it{beyond}.")
    if result.samples:
        sample = result.samples[0]
        lines[-1] += f" The first, from {sample['file']}:" if sample.get("file") else " The first:"
        lines += [f"  {row}" for row in _example_rows(result)]
    lines += result.hint.splitlines()
    remedy = rule.remedy(has_example_rows=bool(result.samples))
    return "\n  ".join([*lines, f"Nothing was written. {remedy}, and run again.", _way_to_take_back(node, result)])


def _example_rows(result: CheckResult) -> list[str]:
    """The lines that show the first row that broke the rule: as it came in, and as it came out."""
    sample = result.samples[0] if result.samples else {}
    return [f"{side:<7} {as_json(sample[side])}" for side in ("input", "output") if side in sample]


def _way_to_take_back(node: Node, result: CheckResult) -> str:
    """How to get rid of the input that broke the rule. A file can be withdrawn, and a Kafka message only erased."""
    origin = (result.samples[0].get("file") or "") if result.samples else ""
    if not origin.startswith("kafka://"):
        command = bronze_command("withdraw", node.bronze_sources, "FILE")
        advice = "If a loaded file is wrong, take it back before you correct it"
        return f"{advice}: {command}, or the withdraw job in Dagster."
    command = bronze_command("erase", node.bronze_sources, f"--where \"source_file_path = '{origin}'\" --reason TEXT")
    return f"If the message is wrong, erase it, which cannot be undone: {command}"
