"""The columns file: the names and types of a project's sources, committed beside the pipeline.

    bronze.orders:
      Order ID: STRING
    crm.customers:
      id: BIGINT

Only `medallion check` uses the file, for sources that have no data where it runs. A run never opens it.
"""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml
from pyspark.sql import types as T

from medallion_assets.frontends.yaml_files import COLUMNS_FILE, Section, read_yaml
from medallion_assets.model.source_location import SourceLocation
from medallion_quality.errors import DefinitionError
from medallion_quality.spelling import type_name

_HEADING = (
    "# The columns of each source, so that `medallion check` needs no data. A run does not use this file.\n"
    "# `medallion columns` updates it, and you may edit it. Commit it with the code.\n"
)
_FROM_FOLDER = " FROM FOLDER"


@dataclass(frozen=True)
class ListedColumn:
    """One line of the file. For a bronze table, `name` is the header as the files spell it.

    A column is `from_folder` if a Lakeflow read takes it from the name of a folder, such as `day=2026-01-01`.
    """

    name: str
    kind: T.DataType
    from_folder: bool = False

    @property
    def type_text(self) -> str:
        return type_name(self.kind) + (_FROM_FOLDER if self.from_folder else "")


# The columns of each table, by the name under which the file lists the table.
Listing = Mapping[str, Sequence[ListedColumn]]


def columns_file_of(pipeline: Path) -> Path:
    """The columns file for a pipeline's file or folder. The pipelines of one folder share it."""
    return (pipeline if pipeline.is_dir() else pipeline.parent) / COLUMNS_FILE


def read_listing(file: Path) -> Listing:
    """What the file lists, which is nothing if there is no file. Raises `DefinitionError` with the line at fault."""
    if not file.exists():
        return {}
    tables = read_yaml(file, "a list of tables and their columns", "bronze.orders")
    _require_no_repeats(tables)
    listing = {}
    for table, columns in tables.items():
        if not isinstance(columns, Section) or not columns:
            raise DefinitionError(
                f"{_line_of(tables, table)}: {table} needs its columns below it, each on a line like `id: STRING`."
            )
        _require_no_repeats(columns)
        listing[table.lower()] = [_read_column(columns, name) for name in columns]
    return listing


def listing_text(listing: Listing) -> str:
    """The text of a file that lists these tables, in the order of their names."""
    parts = [_HEADING]
    for table in sorted(listing):
        columns = {column.name: column.type_text for column in listing[table]}
        parts.append(yaml.safe_dump({table: columns}, sort_keys=False, allow_unicode=True, width=sys.maxsize))
    return "\n".join(parts)


def _read_column(columns: Section, name: str) -> ListedColumn:
    # These import sqlglot, which is slow, and which most commands do not need.
    from medallion_assets.analysis.sql.tokens import Tokens
    from medallion_assets.frontends.column_lists import read_type

    line, text = _line_of(columns, name), str(columns[name] or "")
    from_folder = text.upper().endswith(_FROM_FOLDER)
    try:
        kind = read_type(Tokens.of(text[: -len(_FROM_FOLDER)] if from_folder else text, line))
    except DefinitionError:
        raise DefinitionError(
            f"{line}: the column {name!r} has {text!r} as its type. Write a Spark SQL type, such as STRING or BIGINT."
        ) from None
    return ListedColumn(name, kind, from_folder)


def _require_no_repeats(mapping: Section) -> None:
    for key in mapping.repeated:
        raise DefinitionError(f"{_line_of(mapping, key)}: {key!r} is listed twice. Remove one.")


def _line_of(mapping: Section, key: str) -> SourceLocation:
    place = mapping.places[key]
    return SourceLocation(place.file, place.line)
