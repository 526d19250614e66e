"""The format of a sheet: a header, and then one line for each held row.

A line has the row's values, and around them the sheet's own columns. Their names start with an underscore, so that they
differ from a table's `decision` or `comment`. The reader goes by the headers, and needs only `_row_id`.
"""

import re
from typing import Literal

from medallion_assets.catalog.layout.quarantine_columns import BROKEN_RULES
from medallion_quality.errors import DefinitionError
from medallion_resources.delta.protocol.row_ids import ROW_ID
from medallion_resources.sources.column_names import FILE_PATH

Format = Literal["xlsx", "csv"]
WORKSHEET = "held"

# The two that a person fills in. A row whose values are edited is fixed, also if its decision is left empty.
DECISION, COMMENT = "_decision", "_comment"
DECISIONS = ("fix", "dismiss")
LINE = "_line"
# Two tables that read the same bronze table have the same row ids, so each line says which table it is from.
TABLE = "_table"
# The time of the row's latest decision when the sheet was made, if it had any. A later one has overtaken the sheet.
LAST_DECIDED_AT = "_last_decided_at"
# Sheets of earlier releases have the time at which they were made instead, which serves the same purpose.
EXPORTED_AT = "_exported_at"

BEFORE_VALUES = (DECISION, COMMENT, BROKEN_RULES)
AFTER_VALUES = (FILE_PATH, LINE, ROW_ID, TABLE, LAST_DECIDED_AT)
OWN_COLUMNS = (*BEFORE_VALUES, *AFTER_VALUES, EXPORTED_AT)

# A spreadsheet that expects semicolons or tabs between cells starts a new cell within a value of a CSV file: after one
# of those, or after a line break. Where that cell would be a formula, the file has an apostrophe before it.
_AFTER_SEPARATOR, _BEFORE_FORMULA = r"(?<=[;\t\r\n])", r"""(?=['" ]*[=+@-])"""
_LIKE_OWN_COLUMN = re.compile(f"({'|'.join(OWN_COLUMNS)})_*", re.IGNORECASE)


def header_of(column: str) -> str:
    """The header for a column of the table. One that is named like a column of the sheet gets a `_` at its end."""
    header = column.strip()
    return f"{header}_" if _LIKE_OWN_COLUMN.fullmatch(header) else header


def with_inner_apostrophes(value: str) -> str:
    """A value as a CSV file has it, such as `a;'=1` for `a;=1`."""
    return re.sub(f"{_AFTER_SEPARATOR}{_BEFORE_FORMULA}", "'", value)


def without_inner_apostrophes(cell: str) -> str:
    """The value that `with_inner_apostrophes` was given."""
    return re.sub(f"{_AFTER_SEPARATOR}'{_BEFORE_FORMULA}", "", cell)


def format_of(file_name: str) -> Format:
    """The format that the ending of a file's name stands for."""
    if file_name.lower().endswith(".xlsx"):
        return "xlsx"
    if file_name.lower().endswith(".csv"):
        return "csv"
    raise DefinitionError(f"{file_name} has to end in .xlsx or .csv. Save the sheet in one of those formats.")
