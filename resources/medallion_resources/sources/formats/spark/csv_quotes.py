r"""Splitting a CSV record as Spark does. Its quotes are first normalised, so that Python's `csv` module can read it.

The two differ. Spark's escape character, a backslash by default, only counts within quotes. A doubled quote does not
stand for a quote. A value with text after its closing quote is taken as it stands, quotes and all.

    The file has     Spark reads
    "a\"b"           a"b
    "a""b"           "a""b"
    "a"b             "a"b

Some spellings are so odd that Spark's values are not known for certain. A record with one is *in doubt*.
"""

import csv
import re
from dataclasses import dataclass, field

from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.spark_rules import SparkRules

# Two of the characters that Unicode keeps for a program's own use. The first marks a value that had quotes, and the
# second stands in for the separator, which may be longer than `csv` allows.
_QUOTED, _SEPARATOR = "\ufdd0", "\ufdd1"
# What Java takes for white space.
WHITE_SPACE = "".join(map(chr, range(33)))


@dataclass
class Split:
    """A record's values, and what was odd about its quotes."""

    values: list[str | None] = field(default_factory=list)
    # Whether the text ends within quotes.
    is_open: bool = False
    # Whether a value has kept its quotes, because it has a quote within it that is not escaped.
    has_stray_quote: bool = False
    # Whether its quotes or its white space are so odd that Spark's values are not known for certain.
    is_in_doubt: bool = False


class Splitter:
    """Splits the text of a record into its values."""

    def __init__(self, source: FileSettings, rules: SparkRules) -> None:
        self._rules = rules
        self._delimiter, self._quote, self._escape = source.delimiter or ",", source.quote, source.escape
        quote, escape = re.escape(self._quote or _QUOTED), re.escape(self._escape or _QUOTED)
        if self._escape == self._quote:
            self._escaped = re.compile(f"{quote}({quote})")
            inside = f"{quote}{quote}|[^{quote}]"
        else:
            self._escaped = re.compile(f"{escape}([{escape}{quote}])")
            inside = f"{escape}[{escape}{quote}]|[^{quote}]"
        # A value starts the record or follows a separator. White space before its quote counts only if it is trimmed.
        start = f"(?<![^{_SEPARATOR}])"
        space = f"[^{_SEPARATOR}!-\U0010ffff]*" if rules.trims_start else ""
        # The closing quote may be missing. `after` is whatever stands between that quote and the next separator.
        closing = f"(?:{quote}(?P<after>[^{_SEPARATOR}]*))?"
        self._quoted_value = re.compile(f"{start}{space}{quote}(?P<inside>(?:{inside})*+){closing}")

    def split(self, record: str) -> Split:
        """Return the values of a record, which is given without its line end."""
        result = Split(is_in_doubt=_QUOTED in record or _SEPARATOR in record)
        record = record.replace(self._delimiter, _SEPARATOR)
        if self._quote and self._quote in record:
            normalised = self._quoted_value.sub(lambda value: self._normalised(value, result), record)
            try:
                cells = next(csv.reader([normalised], delimiter=_SEPARATOR, quotechar=self._quote))
            except csv.Error:  # A line break outside quotes.
                cells, result.is_in_doubt = [], True
        else:
            cells = record.split(_SEPARATOR)
        result.is_in_doubt = result.is_in_doubt or self._has_unclear_end(cells)
        result.values = list(map(self._value, cells))
        return result

    def _has_unclear_end(self, cells: list[str]) -> bool:
        """Whether the first or the last value is one of those that Spark does not always read alike."""
        rules, has_long_separator = self._rules, len(self._delimiter) > 1
        first, last = cells[0], cells[-1]
        if has_long_separator and rules.trims_end and last[-1:].isspace():  # It may be left untrimmed.
            return True
        # These may be read as NULL, or as an empty value in quotes.
        is_trimmed_away = (rules.trims_start or rules.trims_end) and last.isspace()
        is_beside_long_separator = has_long_separator and "" in (first, last)
        return (is_trimmed_away or is_beside_long_separator) and rules.empty_value != rules.null_value

    def _normalised(self, match: re.Match[str], result: Split) -> str:
        """Return a quoted value as `csv` spells it, and note in `result` what is odd about it."""
        quote, inside, after = self._quote or "", match["inside"], match["after"]
        value = self._escaped.sub(r"\1", inside)
        if after is None:
            result.is_open = True
            result.is_in_doubt |= self._is_open_value_in_doubt(match)
        elif after.strip(WHITE_SPACE):
            result.has_stray_quote = True
            result.is_in_doubt |= self._is_stray_quote_in_doubt(match)
            # Spark takes the value as it stands, or without its outer quotes if only more quotes follow.
            only_quotes_follow = not after.strip(quote)
            value = inside + after if only_quotes_follow else f"{quote}{value}{quote}{after}"
        if self._escape is None and quote * 2 in match[0]:
            result.is_in_doubt = True
        return quote + _QUOTED + value.replace(quote, quote * 2) + quote

    def _is_open_value_in_doubt(self, match: re.Match[str]) -> bool:
        """For a value with no closing quote: whether it is empty, ends in an escape, or may be trimmed."""
        inside = match["inside"]
        return not inside or inside.endswith(self._escape or self._quote or "") or self._may_be_trimmed(match[0])

    def _is_stray_quote_in_doubt(self, match: re.Match[str]) -> bool:
        """For a value with text after its closing quote: whether Spark may do more than take it as it stands."""
        quote, whole, after = self._quote or "", match[0], match["after"]
        has_escape = self._escape not in (None, quote) and str(self._escape) in whole
        if has_escape or self._may_be_trimmed(whole) or len(self._delimiter) > 1 or "\n" in after:
            return True
        if quote in after and after[-1] in WHITE_SPACE:  # As in `"a"b" `.
            return True
        # Spark may add a quote to a record that ends as `"a" b"c` does.
        rest = after.lstrip(quote)
        is_last_value = match.end() == len(match.string)
        return is_last_value and quote in rest and rest[0] in WHITE_SPACE

    def _may_be_trimmed(self, value: str) -> bool:
        return self._rules.trims_end and value[-1] in WHITE_SPACE

    def _value(self, cell: str) -> str | None:
        """Return the value of a cell that `csv` has split off. Only a value that had no quotes is trimmed."""
        rules = self._rules
        if cell.startswith(_QUOTED):
            value = cell[1:].replace(_SEPARATOR, self._delimiter) or rules.empty_value
            return None if value == rules.null_value else value
        if rules.trims_start:
            cell = cell.lstrip(WHITE_SPACE)
        if rules.trims_end:
            cell = cell.rstrip(WHITE_SPACE)
        return None if cell in ("", rules.null_value) else cell
