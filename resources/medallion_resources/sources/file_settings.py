"""The settings of a file source: where its files land, and how they are written."""

import codecs
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, get_args

from medallion_resources.sources.settings import SourceSettings
from medallion_resources.sources.spark_rules import SparkRules

Format = Literal["csv", "json", "parquet", "avro", "orc", "text", "xlsx", "xls", "ods"]
OnChange = Literal["hold", "append", "ignore", "reload"]
OnRepeat = Literal["hold", "load", "ignore"]
ShortRows = Literal["quarantine", "pad"]

# The formats whose files state the type of each column.
TYPED_FORMATS = ("parquet", "avro", "orc")
WORKBOOKS = ("xlsx", "xls", "ods")
# The default of `quote`: a double quote, unless the file shows that its double quotes are plain text.
AUTO = "auto"

_CHOICES = {
    "format": get_args(Format),
    "on_change": get_args(OnChange),
    "on_repeat": get_args(OnRepeat),
    "short_rows": get_args(ShortRows),
}
# The settings that apply to some formats only.
_ONLY_FOR = {
    "delimiter": ("csv",),
    "quote": ("csv",),
    "escape": ("csv",),
    "short_rows": ("csv",),
    "comment": ("csv", *WORKBOOKS),
    "skip_rows": ("csv", *WORKBOOKS),
    "skip_footer": ("csv", *WORKBOOKS),
    "header": ("csv", "json", *WORKBOOKS),
    "sheet": WORKBOOKS,
    "records": ("json",),
}


@dataclass(frozen=True)
class FileSettings(SourceSettings):
    """The settings of `ma.Files`. A relative `path` starts at the folder `base`."""

    path: str
    base: str
    format: Format = "csv"
    encoding: str = "utf-8"
    delimiter: str | None = None
    quote: str | None = AUTO
    escape: str | None = None
    comment: str | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    short_rows: ShortRows = "quarantine"
    sheet: str | int | None = None
    records: str | None = None
    null_values: tuple[str, ...] = ()
    header: bool | tuple[str, ...] = True
    on_change: OnChange = "hold"
    # None means "load" if the files are snapshots, which may well be equal, and "hold" otherwise.
    on_repeat: OnRepeat | None = None
    # A file with fewer records is held back: a count, or a share of what the recent files had.
    min_rows: float | None = None
    on_new_columns: Literal["add", "fail"] = "add"
    on_malformed: Literal["drop", "fail"] = "drop"
    # For a Lakeflow read of files: Spark's rules, which it follows in place of ours.
    spark: SparkRules | None = None

    def __post_init__(self) -> None:
        for setting, allowed in _CHOICES.items():
            value = getattr(self, setting)
            is_unset = setting == "on_repeat" and value is None
            if value not in allowed and not is_unset:
                raise ValueError(f"{setting}={value!r} is not one of {', '.join(allowed)}")
        for field in fields(self):
            is_set = getattr(self, field.name) != field.default
            if is_set and self.format not in _ONLY_FOR.get(field.name, (self.format,)):
                raise ValueError(f"{field.name} does not apply to format={self.format!r}")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise ValueError(f"encoding={self.encoding!r} is unknown; try 'utf-8', 'cp1252' or 'utf-16'") from None
        for name, rows in (("skip_rows", self.skip_rows), ("skip_footer", self.skip_footer)):
            if rows is not None and (not isinstance(rows, int) or rows < 0):
                raise ValueError(f"{name}={rows!r} must be a whole number, 0 or more")
        if self.records is not None and not (isinstance(self.records, str) and self.records):
            raise ValueError(f"records={self.records!r} must be the path to an array, like 'data' or 'result.items'")
        is_count = type(self.min_rows) is int and self.min_rows >= 0
        is_share = isinstance(self.min_rows, float) and 0 < self.min_rows < 1
        if not (self.min_rows is None or is_count or is_share):
            raise ValueError(f"min_rows={self.min_rows!r} must be a whole number, or a share between 0 and 1 like 0.5")
        self._require_distinct_marks()

    def definition(self) -> dict[str, Any]:
        """Return the settings that differ from their defaults. `base` is blank, so that a project can be moved."""
        given = _without_defaults(replace(self, base=""))
        return given | {"spark": _without_defaults(self.spark)} if self.spark else given

    @property
    def is_text(self) -> bool:
        return self.format in ("csv", "json", "text")

    @property
    def quote_character(self) -> str | None:
        return '"' if self.quote == AUTO else self.quote

    def _require_distinct_marks(self) -> None:
        """Refuse a quote, escape, delimiter or comment mark that a CSV reader could not recognise."""
        characters = {"quote": self.quote_character, "escape": self.escape}
        for name, mark in {**characters, "delimiter": self.delimiter, "comment": self.comment}.items():
            if mark is None:
                continue
            if not isinstance(mark, str) or not mark or "\r" in mark or "\n" in mark:
                raise ValueError(f"{name}={mark!r} must be text without a line break")
            if name in characters and len(mark) > 1:
                raise ValueError(f"{name}={mark!r} must be one character, or None")
            if name in characters and mark in (self.delimiter or ""):
                raise ValueError(f"delimiter={self.delimiter!r} must not hold the {name} {mark!r}")


def _without_defaults(settings: FileSettings | SparkRules) -> dict[str, Any]:
    values = {field: getattr(settings, field.name) for field in fields(settings)}
    return {field.name: value for field, value in values.items() if value != field.default}
