"""What continuous mode prints: a line for each update, and anything else only when it is news."""

import re
from collections import defaultdict
from typing import NamedTuple

from medallion_assets.model.builtin_checks import DEFINITION_UNCHANGED, FILES_LOADED
from medallion_assets.model.outcome import Outcome
from medallion_assets.service.continuous.tries import may_pass
from medallion_quality.rules.stable import NO_ANOMALIES

_RARE_COUNTS = ("quarantined", "superseded", "deleted", "filtered", "skipped", "released", "removed")
# These checks keep failing whatever the new rows are, so each gets a sentence once and no count on every line.
_CHECKS_TOLD_AS_NOTES = (FILES_LOADED, DEFINITION_UNCHANGED, NO_ANOMALIES)


class Line(NamedTuple):
    text: str
    is_problem: bool = False


class UpdateLines:
    """Turns each outcome into lines. It remembers what it has said of each table, so as not to say that again."""

    def __init__(self) -> None:
        self._stopped_for: dict[str, str] = {}
        self._last_notes: dict[str, list[Line]] = defaultdict(list)

    def of(self, outcome: Outcome, seconds: float) -> list[Line]:
        if outcome.status == "failed" or outcome.is_held_back:
            return self._of_stopped(outcome)
        table, lines = outcome.table, []
        if self._stopped_for.pop(table, None) is not None:
            lines.append(Line(f"{table} has resumed."))
        if outcome.status == "updated":
            lines.append(Line(f"{table}: {_counts(outcome)} in {seconds:.2f} s{_broken_rules(outcome)}"))
        notes = [Line(f"{table}: {note}") for note in (outcome.message, *outcome.notes) if note]
        for result in outcome.results:
            if result.name == DEFINITION_UNCHANGED and result.failed:
                notes.append(Line(f"{table}: {result.note}"))
            if result.name == NO_ANOMALIES:
                notes += [Line(f"{table}: {line}", is_problem=True) for line in result.note.splitlines()]
        for held_back in outcome.held_back_files or ():
            notes.append(Line(f"{table} holds back {held_back.file}: {held_back.reason}.", is_problem=True))
        lines += [note for note in notes if note not in self._last_notes[table]]
        self._last_notes[table] = notes
        return lines

    def _of_stopped(self, outcome: Outcome) -> list[Line]:
        table, reason = outcome.table, _reason(outcome)
        if self._stopped_for.get(table) == reason:
            return []
        self._stopped_for[table] = reason
        if outcome.is_held_back:
            return [Line(f"{table} is {outcome.message.removesuffix('.')}.", is_problem=True)]
        if may_pass(outcome):
            what_next = "It is tried again, with growing pauses"
        else:
            what_next = "It is tried again after a correction, an edit of the code, or new input"
        return [Line(f"{table} has stopped. {what_next}.\n{outcome.message}", is_problem=True)]


def _reason(outcome: Outcome) -> str:
    """Why a table is stopped, without the counts and ids that differ from one try to the next."""
    if outcome.is_held_back:
        return outcome.message
    rules = [result.name for result in outcome.results if result.stops]
    return " ".join(rules) or re.sub(r"[\w,-]*\d[\w,-]*", "", outcome.message.partition("\n")[0])


def _counts(outcome: Outcome) -> str:
    counts = [f"{outcome.rows_written:,} {'row' if outcome.rows_written == 1 else 'rows'} written"]
    counts += [f"{count:,} {name}" for name in _RARE_COUNTS if (count := getattr(outcome, f"rows_{name}"))]
    return ", ".join(counts)


def _broken_rules(outcome: Outcome) -> str:
    broken = [result for result in outcome.results if result.failed and result.name not in _CHECKS_TOLD_AS_NOTES]
    listed = ", ".join(f"{result.name} {result.failed:,} ({result.action})" for result in broken)
    return f"; failed rules: {listed}" if listed else ""
