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
    """A folder with its subfolders, a glob or one file. A relative path starts at the file that calls this.

    `header` is False, or the columns' names, for files without one. `records` is the path to the array in a JSON
    document. `on_change` says what to do with a loaded file whose content changes, and `on_repeat` with a new file
    whose content was loaded before: by default it is held back, unless it is a snapshot. A file with fewer rows than
    `min_rows`, a count or a share of the usual, is held back. A `strict` source fails on new columns and malformed
    records. With `short_rows="pad"`, a CSV row may leave out its last fields, which are then NULL.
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
    """A table that appends each landed file or message once, with every value as the text that the source had."""
    source_location = caller()
    with blaming(name, source_location):
        if not isinstance(source, SourceSettings):
            raise DefinitionError("its source must be ma.Files(…) or ma.Kafka(…).")
        return build_table(name, "bronze", source_location, Loaded(source), arguments)
