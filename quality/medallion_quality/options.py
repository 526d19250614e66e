"""How one column's text is read and enforced: the settings of `ma.column`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from medallion_quality.errors import DefinitionError
from medallion_quality.rules import Action, require_action

METADATA_KEY = "medallion"
ISO = "iso"
TRUE_WORDS = ("true", "t", "yes", "y", "1")
FALSE_WORDS = ("false", "f", "no", "n", "0")
SPACES = " \u00a0\u202f\u2009"
APOSTROPHES = "'\u2019"


@dataclass(frozen=True)
class Options:
    on_violation: Action | None = None
    formats: tuple[str, ...] = ()
    source: tuple[str, ...] = ()
    decimal: str = "."
    thousands: str | None = None
    null_values: tuple[str, ...] = ()
    true_values: tuple[str, ...] = ()
    false_values: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.on_violation is not None:
            require_action(self.on_violation)
        if self.decimal not in (".", ","):
            raise DefinitionError(f"decimal={self.decimal!r} must be '.' or ','.")
        if self.thousands is not None and self.thousands not in set(".,_" + SPACES + APOSTROPHES) - {self.decimal}:
            raise DefinitionError(
                f"thousands={self.thousands!r} must be a comma, point, space, apostrophe or underscore, "
                f"and differ from decimal={self.decimal!r}."
            )
        if both := {word.lower() for word in self.true_values} & {word.lower() for word in self.false_values}:
            raise DefinitionError(f"{min(both)!r} is in both true_values and false_values.")
        for pattern in self.formats:
            if pattern != ISO and (problem := _pattern_problem(pattern)):
                raise DefinitionError(f"The format {pattern!r} {problem}. A format looks like 'dd.MM.yyyy HH:mm:ss'.")

    @property
    def group_marks(self) -> str:
        """Marks that look alike stand for each other."""
        mark = self.thousands or ""
        return next((alike for alike in (SPACES, APOSTROPHES) if mark and mark in alike), mark)

    @property
    def truth(self) -> dict[str, bool]:
        """Words of one's own replace the usual ones; `true` and `false` always count."""
        true = [*(self.true_values or TRUE_WORDS), "true"]
        false = [*(self.false_values or FALSE_WORDS), "false"]
        own = dict.fromkeys(self.true_values, True) | dict.fromkeys(self.false_values, False)
        words = dict.fromkeys(true, True) | dict.fromkeys(false, False) | own
        return {word.strip().lower(): value for word, value in words.items()}


def column(
    *,
    on_violation: Action | None = None,
    formats: str | Sequence[str] = (),
    source: str | Sequence[str] = (),
    decimal: str = ".",
    thousands: str | None = None,
    null_values: str | Sequence[str] = (),
    true_values: str | Sequence[str] = (),
    false_values: str | Sequence[str] = (),
) -> dict[str, Options]:
    """Say how a contract column is converted and enforced. Give the result to Pandera as `metadata=`."""
    options = Options(
        on_violation,
        words(formats),
        words(source),
        decimal,
        thousands,
        words(null_values),
        words(true_values),
        words(false_values),
    )
    return {METADATA_KEY: options}


def words(given: str | Sequence[str] | None) -> tuple[str, ...]:
    """One word or several. A bare string is a word, not its letters."""
    return (given,) if isinstance(given, str) else tuple(map(str, given or ()))


def _pattern_problem(pattern: str) -> str | None:
    """Spark would read most of these without complaint, and give the wrong time."""
    letters = re.sub(r"'[^']*'", "", pattern)
    if "%" in letters:
        return "is a strftime format, and Spark's patterns are needed"
    if "'" in letters or letters.count("[") != letters.count("]"):
        return "leaves a quote or bracket open"
    if odd := re.search(r"(?![yMdHhmsSaXxZ])[A-Za-z{}#]|y{5}|M{5}|[dHhms]{3}(?<=ddd|HHH|hhh|mmm|sss)|aa", letters):
        return f"has {odd[0]!r}, which cannot be read (the year is yyyy, the day dd, and plain letters go in quotes)"
    if "y" not in letters or "M" not in letters:
        return "lacks a year (yyyy) or a month (MM; mm is minutes)"
    if "h" in letters and "a" not in letters:
        return "has a 12-hour clock (hh) but no AM or PM (a); the 24-hour clock is HH"
    if "m" in letters and not {"H", "h"} & set(letters):
        return "has minutes (mm) but no hour; the month is MM"
    return None
