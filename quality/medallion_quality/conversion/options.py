"""The options that users give to `ma.column`: how a column's text is read, and what a bad value does to its row."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from medallion_quality.conversion import time_formats
from medallion_quality.errors import DefinitionError
from medallion_quality.rules.rule import Action, require_action
from medallion_quality.time_zones import is_known_zone

# The key under which the options are kept in a Pandera column's metadata.
METADATA_KEY = "medallion"
# In `formats`, this word stands for ISO 8601.
ISO = "iso"
TRUE_WORDS = ("true", "t", "yes", "y", "1")
FALSE_WORDS = ("false", "f", "no", "n", "0")
SPACES = " \u00a0\u202f\u2009"
APOSTROPHES = "'\u2019"

Percent = Literal["points", "fraction"]
EpochUnit = Literal["days", "seconds", "millis", "micros"]
Ambiguous = Literal["first", "second", "refuse"]
DateSystem = Literal[1900, 1904]


@dataclass(frozen=True)
class Options:
    """The options of one column, named like the keywords of `column`. Each is off by default.

    - Any column: `on_violation` is the action for its rules, `source` names the input columns to read, `null_values`
      are words that mean NULL, and `excel_text` reads `="007"` as `007`. `renamed_from` are its earlier names.
      `sensitive` marks it as personal data if True, and clears a mark that it would inherit if False.
    - Numbers: `decimal` and `thousands` are the separators. `trailing_minus` reads `5-`, `parentheses` reads `(5)`,
      `currency` reads `$5`, and `percent` reads `5%`. `base64` reads decimals as Debezium writes them.
    - Booleans: `true_values` and `false_values` are the words for each.
    - Dates and times: `formats` are Spark date patterns, and `century_start` is the first year that `yy` can mean.
      `epoch` reads a count since 1970, and `serial_dates` a spreadsheet's count of days.
    - Time zones: `timezone` is the zone of times that state none, and `zone_names` accepts a name such as Europe/Oslo
      after the time. `ambiguous` says how to read a local time that occurs twice when the clocks go back.
    """

    on_violation: Action | None = None
    formats: tuple[str, ...] = ()
    source: tuple[str, ...] = ()
    decimal: str = "."
    thousands: str | None = None
    null_values: tuple[str, ...] = ()
    true_values: tuple[str, ...] = ()
    false_values: tuple[str, ...] = ()
    trailing_minus: bool = False
    parentheses: bool = False
    currency: tuple[str, ...] = ()
    percent: Percent | None = None
    excel_text: bool = False
    epoch: EpochUnit | None = None
    serial_dates: DateSystem | None = None
    zone_names: bool = False
    timezone: str | None = None
    century_start: int | None = None
    base64: bool = False
    ambiguous: Ambiguous | None = None
    renamed_from: tuple[str, ...] = ()
    sensitive: bool | None = None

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
            if pattern != ISO and (problem := time_formats.problem(pattern)):
                raise DefinitionError(f"The format {pattern!r} {problem}. A format looks like 'dd.MM.yyyy HH:mm:ss'.")
        for name in ("trailing_minus", "parentheses", "excel_text", "zone_names", "base64"):
            if not isinstance(getattr(self, name), bool):
                raise DefinitionError(f"{name}={getattr(self, name)!r} must be True or False.")
        if not isinstance(self.sensitive, bool | None):
            raise DefinitionError(f"sensitive={self.sensitive!r} must be True or False.")
        self._check_units()
        self._check_times()

    def _check_units(self) -> None:
        if self.percent not in (None, "points", "fraction"):
            raise DefinitionError(
                f"percent={self.percent!r} must be 'points', to read 12% as 12, or 'fraction', to read it as 0.12."
            )
        for currency in self.currency:
            if re.search(r"[\d%()+\u2212-]", currency) or not currency.strip(".,_" + SPACES + APOSTROPHES):
                raise DefinitionError(
                    f"currency={currency!r} must be a sign or a code, such as '$' or 'kr', "
                    "with no digit, plus, minus, parenthesis or percent sign."
                )
        if self.base64 and (self.decimal != "." or self.thousands or self.marks_numbers):
            raise DefinitionError("base64=True reads no digits, so it cannot go with separators, signs or units.")

    def _check_times(self) -> None:
        if self.epoch not in (None, "days", "seconds", "millis", "micros"):
            raise DefinitionError(f"epoch={self.epoch!r} must be 'days', 'seconds', 'millis' or 'micros'.")
        if self.serial_dates not in (None, 1900, 1904):
            raise DefinitionError(
                f"serial_dates={self.serial_dates!r} must be the workbook's date system: 1900, the usual one, or 1904."
            )
        if self.epoch and self.serial_dates:
            raise DefinitionError("epoch and serial_dates would both read a number as a time. Choose one.")
        if self.timezone is not None and not _is_zone(self.timezone):
            raise DefinitionError(f"timezone={self.timezone!r} must name a time zone, such as 'UTC' or 'Europe/Oslo'.")
        if self.ambiguous not in (None, "first", "second", "refuse"):
            raise DefinitionError(
                f"ambiguous={self.ambiguous!r} must be 'first' or 'second', to choose between the two instants of a "
                "local time that occurs twice, or 'refuse', to let it break the column's type rule."
            )
        if self.century_start is None:
            return
        if not isinstance(self.century_start, int) or not 1000 <= self.century_start <= 9900:
            raise DefinitionError(
                f"century_start={self.century_start!r} must be the first year that yy can mean, such as 1950."
            )
        if not any(time_formats.has_short_year(pattern) for pattern in self.formats):
            raise DefinitionError("century_start needs a format with a two-digit year, such as formats='dd/MM/yy'.")

    @property
    def marks_numbers(self) -> bool:
        """Whether a number may have a unit, or a sign other than a leading one."""
        return bool(self.trailing_minus or self.parentheses or self.currency or self.percent)

    @property
    def group_marks(self) -> str:
        """The characters that may separate thousands. Any kind of space, or of apostrophe, stands for all its kinds."""
        if not self.thousands:
            return ""
        for look_alikes in (SPACES, APOSTROPHES):
            if self.thousands in look_alikes:
                return look_alikes
        return self.thousands

    @property
    def truth(self) -> dict[str, bool]:
        """The boolean for each accepted word, in lower case.

        The user's words replace the default ones, except that `true` and `false` are always accepted.
        """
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
    trailing_minus: bool = False,
    parentheses: bool = False,
    currency: str | Sequence[str] = (),
    percent: Percent | None = None,
    excel_text: bool = False,
    epoch: EpochUnit | None = None,
    serial_dates: DateSystem | None = None,
    zone_names: bool = False,
    timezone: str | None = None,
    century_start: int | None = None,
    base64: bool = False,
    ambiguous: Ambiguous | None = None,
    renamed_from: str | Sequence[str] = (),
    sensitive: bool | None = None,
) -> dict[str, Options]:
    """Say how a contract column is converted and enforced. Give the result to Pandera as `metadata=`.

        amount: T.DoubleType = pa.Field(metadata=ma.column(decimal=",", thousands=" ", currency="kr"))

    A setting that cannot apply to the column's type is refused.

    Args:
        on_violation: What happens to a row that breaks any of the column's rules.
        formats: Spark date patterns such as `"dd.MM.yyyy"`, which are tried in order, in place of ISO 8601. `"iso"`
            puts ISO 8601 in the list.
        source: The input columns that the value may come from, by their cleaned names or as the file spelled them. The
            first that has a value is used.
        decimal: The decimal mark, `"."` or `","`.
        thousands: A mark that may stand between groups of three digits. `" "` also takes no-break spaces.
        null_values: Words that mean NULL, such as `["NA"]`.
        true_values: Words for true, in place of the usual ones. `true` always counts.
        false_values: Words for false, in place of the usual ones. `false` always counts.
        trailing_minus: Read `500.00-` as -500.
        parentheses: Read `(12.50)` as -12.5.
        currency: Signs or codes that may stand before or after the number, such as `["$", "USD"]`. They are dropped, so
            list only the names of one currency.
        percent: `"points"` reads `12%` as 12. `"fraction"` reads it as 0.12, and refuses any number but zero that has
            no `%`.
        excel_text: Read `="00123"` as `00123`, before any other setting applies.
        epoch: Read a number as a time since 1970 in this unit, such as `1767225600` with `"seconds"`.
        serial_dates: Read a spreadsheet's day number, such as `46023`, in this date system. 1900 is the usual one.
        zone_names: Accept a zone's name after a time, as in `2026-01-01 10:00:00 Europe/Oslo`.
        timezone: The zone of the times that name none. By default the pipeline's.
        century_start: The first year that `yy` can mean. With 1950 it is 1950 to 2049, and by default 2000 to 2099.
        base64: Read a DECIMAL as Debezium writes it, such as `BOI=` for 12.50. The column's scale has to be the
            source's.
        ambiguous: Which instant a local time means when the clocks show it twice. By default the first, with a warning.
        renamed_from: The column's earlier name, or several. The stored column is renamed in place.
        sensitive: `True` marks the column as personal data. `False` clears a mark that it would inherit.
    """
    if isinstance(currency, bool):
        raise DefinitionError("currency= takes the signs or codes that may occur, such as '$' or ['kr', 'NOK'].")
    options = Options(
        on_violation=on_violation,
        formats=words(formats),
        source=words(source),
        decimal=decimal,
        thousands=thousands,
        null_values=words(null_values),
        true_values=words(true_values),
        false_values=words(false_values),
        trailing_minus=trailing_minus,
        parentheses=parentheses,
        currency=words(currency),
        percent=percent,
        excel_text=excel_text,
        epoch=epoch,
        serial_dates=serial_dates,
        zone_names=zone_names,
        timezone=timezone,
        century_start=century_start,
        base64=base64,
        ambiguous=ambiguous,
        renamed_from=words(renamed_from),
        sensitive=sensitive,
    )
    return {METADATA_KEY: options}


def words(given: str | Sequence[str] | None) -> tuple[str, ...]:
    """An argument that is one string or several, as a tuple of strings."""
    return (given,) if isinstance(given, str) else tuple(map(str, given or ()))


def _is_zone(name: str) -> bool:
    """Whether it is UTC or a zone with a region. Java reads abbreviations such as EST in its own way."""
    if not isinstance(name, str) or not re.fullmatch(r"UTC|GMT|[A-Z][A-Za-z]+(/[A-Z][\w+-]*)+", name):
        return False
    return is_known_zone(name)
