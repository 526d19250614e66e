"""A fast path for Spark's CSV, through Arrow's reader. It takes the *plain* lines, which Arrow reads as Spark does.

A plain line is one whole record. It is not blank or a comment, and its quotes only enclose whole values.
"""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.formats import text
from medallion_resources.sources.formats.records import one_array
from medallion_resources.sources.formats.spark.csv_quotes import WHITE_SPACE
from medallion_resources.sources.spark_rules import SparkRules


def are_plain(lines: Any, source: FileSettings, rules: SparkRules, line_end: str) -> Any:
    """Return a NumPy array that says which lines are plain. `line_end` is how the file's first line ends."""
    if len((source.delimiter or ",").encode()) > 1 or source.quote != '"':
        return np.zeros(len(lines), bool)
    ending = re.escape(line_end) if rules.multi_line else r"\r?\n"
    value = f"(?:{_quoted_value(source, rules)}|{_bare_value(source, rules)})"
    record = rf"\A{value}(?:{_escaped(source.delimiter or ',')}{value})*(?:{ending})?\z"
    # A blank line, a byte-order mark, which Arrow would drop, and a comment.
    exceptions = [r"\A[\x00- ]*\z", r"\A\x{feff}", *([rf"\A{_escaped(source.comment)}"] if source.comment else [])]
    if (rules.trims_start or rules.trims_end) and rules.empty_value != rules.null_value:
        # Spark may read a last value of white space as either of the two.
        exceptions.append(r"(?:[\x00-\x09\x0b\x0c\x0e- \x{85}]|\pZ)[\r\n]*\z")
    is_plain = pc.match_substring_regex(lines, record)
    for exception in exceptions:
        is_plain = pc.and_not(is_plain, pc.match_substring_regex(lines, exception))
    return is_plain.to_numpy(zero_copy_only=False)


def read(lines: Any, width: int, source: FileSettings, rules: SparkRules) -> tuple[list[Any], Any]:
    """Return the columns of those plain lines that have `width` values, and a NumPy array that says which do."""
    fits = np.ones(len(lines), bool)
    if not len(lines):
        return [pa.array([], pa.string())] * width, fits

    def leave_out(row: Any) -> str:
        fits[row.number - 1] = False
        return "skip"

    data, names = text.joined(lines), [str(n) for n in range(width)]
    table = arrow_csv.read_csv(
        pa.BufferReader(data),
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        arrow_csv.ParseOptions(delimiter=source.delimiter or ",", invalid_row_handler=leave_out),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    return [_values(one_array(column), rules) for column in table.columns], fits


def _values(cells: Any, rules: SparkRules) -> Any:
    """Return a column's cells trimmed as the read asks, with NULL for those that are empty or stand for NULL."""
    if rules.trims_start:
        cells = pc.ascii_ltrim(cells, WHITE_SPACE)
    if rules.trims_end:
        cells = pc.ascii_rtrim(cells, WHITE_SPACE)
    is_null = pc.equal(cells, "")
    if rules.null_value:
        is_null = pc.or_(is_null, pc.equal(cells, rules.null_value))
    return pc.if_else(is_null, None, cells) if is_null.true_count else cells


def _quoted_value(source: FileSettings, rules: SparkRules) -> str:
    """A regular expression for a value in quotes that Arrow reads rightly.

    Arrow does not say which values had quotes. So the value must not be one that `_values` would trim, nor be empty,
    unless that means NULL.
    """
    escape = _escaped(source.escape or '"')
    doubled_quote = '|""' if source.escape == '"' else ""
    character = rf'(?:[^"\r\n{escape}]{doubled_quote})'
    inside = f"{character}+"
    if rules.trims_start or rules.trims_end:
        visible = rf'(?:[^"\x00- {escape}]{doubled_quote})'
        inside = f"{visible}(?:{character}*{visible})?"
    may_be_empty = source.escape and rules.null_value == rules.empty_value == ""
    return f'"(?:{inside})?"' if may_be_empty else f'"{inside}"'


def _bare_value(source: FileSettings, rules: SparkRules) -> str:
    """A regular expression for a value that does not start with a quote, even after it has been trimmed."""
    separator = _escaped(source.delimiter or ",")
    rest = rf"[^\r\n{separator}]*"
    if not rules.trims_start:
        return rf'(?:[^"\r\n{separator}]{rest})?'
    return rf'[^!-\x{{10ffff}}\r\n{separator}]*(?:[^"\x00- {separator}]{rest})?'


def _escaped(characters: str) -> str:
    return "".join(rf"\x{{{ord(character):x}}}" for character in characters)
