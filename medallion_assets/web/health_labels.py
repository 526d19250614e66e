"""The words and the colours in which the pages show a table's health."""

from dataclasses import dataclass

from medallion_assets.service.health.table_health import Problem, TableHealth

_WORDS = {
    Problem.UNREADABLE: "Cannot be read",
    Problem.REFUSED: "Owned elsewhere",
    Problem.FAILED: "Failed",
    Problem.INPUT_MISSING: "Input missing",
    Problem.FILES_HELD_BACK: "Files held back",
    Problem.ERASURE_UNFINISHED: "Erasure unfinished",
    Problem.ANOMALIES: "Anomalies",
    Problem.BLOCKED: "Blocked",
    Problem.STALE: "Stale",
    Problem.HAS_WITHDRAWN_ROWS: "Has withdrawn rows",
    Problem.ROWS_HELD: "Rows held",
    Problem.NEVER_RUN: "Never run",
}


@dataclass(frozen=True)
class Label:
    """A few words, and the CSS class of their colour."""

    text: str
    tone: str


def health_labels(health: TableHealth) -> list[Label]:
    """A label for each of the table's problems, worst first, or one that says that it is healthy."""
    labels = [Label(_WORDS[problem], "bad" if problem.is_serious else "warn") for problem in health.problems]
    return labels or [Label("Healthy", "good")]
