"""Check results, outcomes and failures as they may be shown: with the values of sensitive columns masked.

The lake's restricted storage keeps these as they are, and they are masked on their way out. So a mark also covers what
was stored before it was declared, and a user who asks can see the values.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from medallion_assets.catalog.layout.sidecar_fields import Failure
from medallion_assets.ingest.files.checks import files_loaded
from medallion_assets.ingest.files.reasons import quote_in_reason
from medallion_assets.model.builtin_checks import FILES_LOADED, quote_in_note
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import HeldBackFile, ListedRow, Outcome
from medallion_assets.update.validation.counts import failure_message
from medallion_quality.masking import MASK, Mask
from medallion_quality.rules.check_result import CheckResult
from medallion_resources.sources.column_names import FILE_PATH, RAW_TEXT, REASON, ROW_NUMBER

# The entries of a sample that say where its row has landed, and why it is malformed. A reason never quotes the record.
_WITHOUT_VALUES = ("file", FILE_PATH, ROW_NUMBER, REASON)


def masked_outcome(node: Node, outcome: Outcome, mask: Mask) -> Outcome:
    if not mask:
        return outcome
    results = [masked_result(result, mask) for result in outcome.results]
    held_back = outcome.held_back_files and masked_files(outcome.held_back_files, mask)
    if held_back:  # This check's note names every file, each with its own reason.
        results = [
            files_loaded(node, each.passed, held_back) if each.name == FILES_LOADED else each for each in results
        ]
    stopped_by = [result for result in results if result.stops and outcome.status == "failed"]
    return replace(
        outcome,
        results=results,
        message=_masked_message(node, outcome.message, outcome.quotes, stopped_by, mask),
        notes=[mask.without_quotes(note, outcome.quotes) for note in outcome.notes],
        quotes=(),
        listed_rows=[_masked_row(row, mask) for row in outcome.listed_rows],
        held_back_files=held_back,
    )


def masked_failure(node: Node, failure: Failure, mask: Mask) -> Failure:
    if not mask:
        return failure
    stopped_by = [masked_result(result, mask) for result in failure.stopped_by]
    quotes = [failure.message] if failure.quotes is None else failure.quotes
    message = _masked_message(node, failure.message, quotes, stopped_by, mask)
    return replace(failure, message=message, stopped_by=stopped_by, quotes=[])


def masked_files(files: Sequence[HeldBackFile], mask: Mask) -> list[HeldBackFile]:
    return [replace(file, reason=mask.without_quotes(file.reason, [quote_in_reason(file.reason)])) for file in files]


def masked_result(result: CheckResult, mask: Mask) -> CheckResult:
    if not mask:
        return result
    return replace(
        result,
        note=mask.without_quotes(result.note, [quote_in_note(result)]),
        hint=_masked_hint(result, mask),
        samples=[masked_sample(sample, mask) for sample in result.samples],
    )


def _masked_row(row: ListedRow, mask: Mask) -> ListedRow:
    """The text of a malformed record may have the value of any column."""

    def masked(values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: MASK if name == RAW_TEXT else value for name, value in mask.row(values).items()}

    return replace(row, values=masked(row.values), new_values=masked(row.new_values))


def masked_sample(sample: dict[str, Any], mask: Mask) -> dict[str, Any]:
    """A sample has rows under "input" and "output", or else a malformed record's text."""
    masked = {}
    for name, value in sample.items():
        if name in _WITHOUT_VALUES or value is None:
            masked[name] = value
        elif isinstance(value, dict):
            masked[name] = mask.row(value)
        else:
            masked[name] = MASK
    return masked


def _masked_hint(result: CheckResult, mask: Mask) -> str:
    """A hint on conversion has a line for each column, which starts with its name. Other hints may quote any column."""
    columns = result.samples[0].get("output", {}) if result.samples else {}
    lines = []
    for line in filter(None, result.hint.split("\n")):
        column, _, advice = line.partition(": ")
        lines.append(f"{column}: {mask.text(advice, column)}" if column in columns else mask.text(line))
    return "\n".join(lines)


def _masked_message(
    node: Node, message: str, quotes: Sequence[str], masked_stopped_by: Sequence[CheckResult], mask: Mask
) -> str:
    """The error of a broken rule is written anew from its masked example, so that the other columns still show."""
    first = masked_stopped_by[0] if masked_stopped_by else None
    if first and first.name in node.checks and first.samples and "output" in first.samples[0]:
        return f"{node.name} {failure_message(node, masked_stopped_by)}"
    return mask.without_quotes(message, quotes)
