"""The SQL of a conversion, with the intermediate values that it needs more than once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

# SQL for some intermediate values, by the names that later SQL calls them. None may name another of the same step.
Step = Mapping[str, str]


@dataclass(frozen=True)
class Conversion:
    """SQL for the converted `value` and, unless converting cannot fail, for the `text` that it is made from.

    Both may name the values of `steps`, which have to be added as columns first, in order. For a local time,
    `is_skipped` is SQL for whether the clocks skip it, and `is_repeated` for whether they show it twice.
    """

    value: str
    text: str | None = None
    steps: Sequence[Step] = ()
    is_skipped: str | None = None
    is_repeated: str | None = None
