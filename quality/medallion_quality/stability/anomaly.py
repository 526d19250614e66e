"""An anomaly, and the sentences that report the anomalies of one delivery."""

from collections.abc import Sequence
from dataclasses import dataclass

from medallion_quality.stability.settings import AnomalyKind

MAIN_ANOMALIES = 3


@dataclass(frozen=True)
class Anomaly:
    """One way in which a delivery differs from a table's history. `column` is None for the number of rows.

    `sentence` gives the figures, and may quote values of a column that is not sensitive. `sentence_without_values`
    holds no value from any row, so it can be sent in an alert.
    """

    column: str | None
    kind: AnomalyKind
    sentence: str
    sentence_without_values: str


def summary_of(anomalies: Sequence[Anomaly], *, with_values: bool) -> str:
    """Return the sentences of a delivery's main anomalies, which come first, and name the columns of the others."""
    main, others = anomalies[:MAIN_ANOMALIES], anomalies[MAIN_ANOMALIES:]
    sentences = [anomaly.sentence if with_values else anomaly.sentence_without_values for anomaly in main]
    if others:
        names = [anomaly.column or "the number of rows" for anomaly in others]
        rest = f" and {len(names) - 5} more" if len(names) > 5 else ""
        sentences.append(f"Also unusual: {', '.join(names[:5])}{rest}")
    return ". ".join(sentences)
