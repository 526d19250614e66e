"""Merging the outcomes of a table's updates, so that one report can stand for many."""

from dataclasses import fields, replace

from medallion_assets.model.builtin_checks import DEFINITION_UNCHANGED, FILES_LOADED, FRESH
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_quality.rules.check_result import CheckResult
from medallion_quality.rules.stable import NO_ANOMALIES

_COUNTS = [field.name for field in fields(Outcome) if field.name.startswith("rows_")]
_MOST_LINES = 50


def merged(node: Node, earlier: Outcome, later: Outcome) -> Outcome | None:
    """One outcome that stands for both, or None if they have to be reported apart.

    The counts of an incremental table add up, because each update has other rows. An update of a recomputed table
    counts all its rows anew, and so does each try of a table that keeps failing. There the later counts stand.
    """
    if earlier.status == later.status and later.status in ("failed", "skipped"):
        return later
    if not {earlier.status, later.status} <= {"updated", "unchanged"}:
        return None
    adds_up = node.table.kind.is_incremental
    if adds_up and later.status == "updated" and later.refresh == "full":  # It has read the earlier rows again.
        return None

    results = {result.name: result for result in earlier.results}
    for result in later.results:
        if adds_up and result.name in results:
            result = _merged_result(results[result.name], result)
        results[result.name] = result
    last_update = later if later.status == "updated" else earlier
    outcome = replace(
        last_update,
        results=list(results.values()),
        partitions=sorted({*earlier.partitions, *later.partitions}),
        notes=list(dict.fromkeys([*earlier.notes, *later.notes]))[-_MOST_LINES:],
        message=later.message,
        held_back_files=later.held_back_files,
    )
    if not adds_up:
        return outcome
    for name in _COUNTS:
        counts = [getattr(earlier, name), getattr(later, name)]
        outcome = replace(outcome, **{name: None if None in counts else sum(counts)})  # type: ignore[arg-type]
    return outcome


def _merged_result(earlier: CheckResult, later: CheckResult) -> CheckResult:
    if later.name == FILES_LOADED:  # Each update counts the files that are still held back.
        return replace(later, passed=earlier.passed + later.passed)
    if later.name in (DEFINITION_UNCHANGED, FRESH, NO_ANOMALIES):  # These describe the table, and not its new rows.
        return later
    notes = dict.fromkeys([*earlier.note.splitlines(), *later.note.splitlines()])
    return replace(
        later,
        passed=earlier.passed + later.passed,
        failed=earlier.failed + later.failed,
        null=earlier.null + later.null,
        rejected=earlier.rejected + later.rejected,
        note="\n".join(list(notes)[:_MOST_LINES]),
        hint=later.hint or earlier.hint,
        samples=later.samples or earlier.samples,
    )
