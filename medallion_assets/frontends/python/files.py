"""Declaring bronze tables, and the files that they load."""

import os
from collections.abc import Sequence
from typing import Unpack

import dagster as dg

from medallion_assets.model.builder import TableArguments, blaming, build_table
from medallion_assets.model.kinds import Loaded
from medallion_assets.model.source_location import caller
from medallion_assets.model.tables import Table
from medallion_quality.conversion.options import words
from medallion_quality.errors import DefinitionError
from medallion_resources.errors import ResourceError
from medallion_resources.sources.file_settings import AUTO, FileSettings, Format, OnChange, OnRepeat, ShortRows
from medallion_resources.sources.settings import SourceSettings
from medallion_resources.storage.location import Location


def Files(
    path: str | os.PathLike[str],
    format: Format = "csv",
    *,
    encoding: str = "utf-8",
    delimiter: str | None = None,
    quote: str | None = AUTO,
    escape: str | None = None,
    comment: str | None = None,
    skip_rows: int | None = None,
    skip_footer: int | None = None,
    short_rows: ShortRows = "quarantine",
    sheet: str | int | None = None,
    records: str | None = None,
    null_values: str | Sequence[str] = (),
    header: bool | Sequence[str] = True,
    on_change: OnChange = "hold",
    on_repeat: OnRepeat | None = None,
    min_rows: float | None = None,
    strict: bool = False,
) -> FileSettings:
    """Files that land in a folder, as the source of a bronze table.

        ma.Files("landing/orders", format="csv", delimiter=";", null_values=["NA", "-"])

    Args:
        path: A folder with its subfolders, a glob or one file, on a disk or in an object store. A relative path starts
            at the file that calls `Files`.
        format: `"csv"` also reads TSV. Each of `"xlsx"`, `"xls"` and `"ods"` reads all three kinds of workbook.
        encoding: The encoding of text files, such as `"cp1252"`. It is never guessed. A byte-order mark is dropped.
        delimiter: CSV: the separator, of one or more characters. By default it is found for each file: a comma,
            semicolon, tab or pipe, or what Excel's `sep=` line says.
        quote: CSV: the character around values, or `None` if quotes are ordinary text. By default it is `"`, and a file
            whose quoting is in doubt is held back.
        escape: CSV: the character before a quote, a separator or itself, usually a backslash. Before any other
            character it is ordinary text.
        comment: Lines that start with this text, such as `"#"`, are skipped.
        skip_rows: The number of rows above the header. Blank rows count, and a `sep=` line does not.
        skip_footer: The number of rows to skip at the end, counted up to the last row that is not blank. `0` says that
            a closing total is a record.
        short_rows: CSV: what happens to a row that lacks its last fields. `"pad"` loads it, with NULL in those fields.
        sheet: Workbooks: the sheet's name, or its position from 0. By default, the only sheet that has values.
        records: JSON: the path to the array of records within a document, such as `"result.items"`.
        null_values: Words that mean NULL, such as `["NA"]`.
        header: For files without a header, and for JSON arrays as rows: the columns' names, or `False` for `c0`, `c1`
            and so on.
        on_change: What happens when the content of a loaded file changes. `"hold"` holds the file back, `"append"`
            loads it as a new delivery, `"ignore"` leaves it alone, and `"reload"` rebuilds the table from the folder.
        on_repeat: What happens to a new file whose content was loaded before. By default it is held back, unless it is
            a snapshot.
        min_rows: Hold back a file with fewer records than this count (`500`), or this share of the usual count (`0.5`).
        strict: Fail the update on a new column or a malformed record.
    """
    source_location = caller()
    if isinstance(path, dg.EnvVar):
        raise DefinitionError(
            f"ma.Files ({source_location}) takes no EnvVar. Use os.environ[{path.env_var_name!r}].", has_location=True
        )
    try:
        Location.parse(os.fspath(path))
        return FileSettings(
            path=os.fspath(path),
            base=str(source_location.folder),
            format=format,
            encoding=encoding,
            delimiter=delimiter,
            quote=quote,
            escape=escape,
            comment=comment,
            skip_rows=skip_rows,
            skip_footer=skip_footer,
            short_rows=short_rows,
            sheet=sheet,
            records=records,
            null_values=words(null_values),
            header=header if isinstance(header, bool) else words(header),
            on_change=on_change,
            on_repeat=on_repeat,
            min_rows=min_rows,
            on_new_columns="fail" if strict else "add",
            on_malformed="fail" if strict else "drop",
        )
    except (ValueError, ResourceError) as error:
        raise DefinitionError(f"ma.Files ({source_location}): {str(error).rstrip('.')}.", has_location=True) from error


def bronze(name: str, source: SourceSettings, **arguments: Unpack[TableArguments]) -> Table:
    """Declare a table that appends each landed file or message once, with every value as the text that the source had.

        raw_orders = ma.bronze("orders", ma.Files("landing/orders"))

    Args:
        name: `"table"`, which is in the schema `bronze`, `"schema.table"` or `"catalog.schema.table"`.
        source: `ma.Files(…)` or `ma.Kafka(…)`.
    """
    source_location = caller()
    with blaming(name, source_location):
        if not isinstance(source, SourceSettings):
            raise DefinitionError("its source must be ma.Files(…) or ma.Kafka(…).")
        return build_table(name, "bronze", source_location, Loaded(source), arguments)
