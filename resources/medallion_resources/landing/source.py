"""Where files land and how they are written."""

import codecs
from dataclasses import dataclass
from typing import Literal, get_args

Format = Literal["csv", "json", "parquet", "xlsx"]
OnChange = Literal["hold", "append", "ignore", "reload"]


@dataclass(frozen=True)
class Source:
    path: str
    base: str
    format: Format = "csv"
    encoding: str = "utf-8"
    delimiter: str | None = None
    skip_rows: int | None = None
    sheet: str | int | None = None
    null_values: tuple[str, ...] = ()
    header: bool | tuple[str, ...] = True
    on_change: OnChange = "hold"
    on_new_columns: Literal["add", "fail"] = "add"
    on_malformed: Literal["drop", "fail"] = "drop"

    def __post_init__(self) -> None:
        for setting, allowed in (("format", get_args(Format)), ("on_change", get_args(OnChange))):
            if getattr(self, setting) not in allowed:
                raise ValueError(f"{setting}={getattr(self, setting)!r} is not one of {', '.join(allowed)}")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise ValueError(f"encoding={self.encoding!r} is unknown; try 'utf-8', 'cp1252' or 'utf-16'") from None
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise ValueError(f"delimiter={self.delimiter!r} must be one character, and not a quote or line break")
        if self.skip_rows is not None and (not isinstance(self.skip_rows, int) or self.skip_rows < 0):
            raise ValueError(f"skip_rows={self.skip_rows!r} must be a whole number, 0 or more")
        given = {
            "delimiter": (self.delimiter is not None, ("csv",)),
            "sheet": (self.sheet is not None, ("xlsx",)),
            "skip_rows": (self.skip_rows is not None, ("csv", "xlsx")),
            "header": (self.header is not True, ("csv", "xlsx")),
        }
        for setting, (is_set, formats) in given.items():
            if is_set and self.format not in formats:
                raise ValueError(f"{setting} does not apply to format={self.format!r}")
