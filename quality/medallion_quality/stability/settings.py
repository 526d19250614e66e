"""The settings with which a table's deliveries are compared with its history."""

from dataclasses import dataclass
from typing import Literal, get_args

AnomalyKind = Literal["rows", "nulls", "duplicates", "constant", "scale", "shift", "format", "values"]
# The kinds, from the one that is reported first to the one that is reported last.
KINDS: tuple[AnomalyKind, ...] = get_args(AnomalyKind)


@dataclass(frozen=True)
class Stability:
    """How strictly deliveries are compared.

    `tolerance` multiplies every margin: 2 allows a delivery to be twice as far from the usual. `ignore` names columns
    that are not compared, and `skip` names kinds of anomaly that are not looked for. No delivery has an anomaly
    until there are `min_history` others to compare it with.
    """

    tolerance: float = 1.0
    ignore: tuple[str, ...] = ()
    skip: tuple[AnomalyKind, ...] = ()
    min_history: int = 5
